import { toNodes } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * Makes a container show new content by changing only what differs, so that focus, selection and scrolling survive.
 * An element with `data-key` is only ever matched with the one of the same key. Of handlers, `onclick` is carried over.
 * @param {HTMLElement} container
 * @param {Child} content
 */
export function morph(container, content) {
  const focused = document.activeElement;
  const hadFocus = container.contains(focused);
  morphChildren(container, toNodes(content));
  if (!hadFocus || document.activeElement === focused) return;
  if (focused instanceof HTMLElement && focused.isConnected) focused.focus({ preventScroll: true });
  else focusQuietly(container);
}

/**
 * Focuses something that is not a control, for the next Tab to go on from there.
 * @param {HTMLElement} element
 */
export function focusQuietly(element) {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/**
 * @param {Node} parent
 * @param {Node[]} wanted
 */
function morphChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const kept = wanted.map((node) => {
    const current = spare.get(identity(node))?.shift();
    return current ? update(current, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  let cursor = parent.firstChild;
  for (const node of kept) {
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
}

/**
 * @param {Node} current
 * @param {Node} wanted
 */
function update(current, wanted) {
  if (current instanceof Element && wanted instanceof Element) {
    for (const name of current.getAttributeNames()) if (!wanted.hasAttribute(name)) current.removeAttribute(name);
    for (const { name, value } of wanted.attributes) {
      if (current.getAttribute(name) !== value) current.setAttribute(name, value);
    }
    if (current instanceof HTMLElement && wanted instanceof HTMLElement) current.onclick = wanted.onclick;
    morphChildren(current, [...wanted.childNodes]);
  } else if (current.nodeValue !== wanted.nodeValue) {
    current.nodeValue = wanted.nodeValue;
  }
  return current;
}
