import { api } from "../api/client.js";
import { h, uniqueId } from "../lib/dom.js";
import { path } from "../lib/url.js";
import { options, textField } from "./fields.js";

const MOST_SUGGESTIONS = 20;

/**
 * A field for the name of a queue or an exchange, which suggests existing ones as the user types.
 * @param {string} name
 * @param {string} label
 * @param {"queues" | "exchanges"} kind
 * @param {import("./fields.js").FieldOptions & { vhost?: string }} settings Without `vhost`, the form's field of that name.
 */
export function nameField(name, label, kind, { vhost, ...attributes }) {
  const suggestions = h("datalist", { id: uniqueId() });

  /** @param {{ target: HTMLInputElement }} event */
  async function suggest({ target }) {
    const typed = target.value;
    const within = vhost ?? String(target.form && new FormData(target.form).get("vhost"));
    /** @type {{ items: { name: string }[] }} */
    const { items } = await api
      .get(path`/${kind}/${within}`, { page: 1, page_size: MOST_SUGGESTIONS, name: typed })
      .catch(() => ({ items: [] }));
    if (typed === target.value) suggestions.replaceChildren(...options(items.map((item) => item.name)));
  }

  return [
    textField(name, label, { ...attributes, list: suggestions.id, onfocus: suggest, oninput: suggest }),
    suggestions,
  ];
}
