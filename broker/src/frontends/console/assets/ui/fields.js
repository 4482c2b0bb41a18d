import { h, uniqueId } from "../lib/dom.js";

/**
 * @import { Attributes, Child } from "../lib/dom.js"
 * @typedef {string | [value: string, label: string]} Choice
 * @typedef {Attributes & { help?: string }} FieldOptions The control's attributes, and the text under it.
 */

/**
 * @param {string} name
 * @param {string} label
 * @param {FieldOptions} [options]
 */
export function textField(name, label, { help, ...attributes } = {}) {
  return field(label, h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes }), help);
}

/**
 * @param {string} name
 * @param {string} label
 * @param {FieldOptions & { value?: string }} [options]
 */
export function textArea(name, label, { help, value, ...attributes } = {}) {
  return field(label, h("textarea", { name, rows: 2, spellcheck: "false", ...attributes }, value), help);
}

/**
 * @param {string} name
 * @param {string} label
 * @param {Choice[]} choices
 * @param {{ value?: string, help?: string }} [settings]
 */
export function menuField(name, label, choices, { value, help } = {}) {
  return field(label, h("select", { name }, options(choices, value)), help);
}

/**
 * @param {string} name
 * @param {string} label
 * @param {FieldOptions} [options]
 */
export function checkbox(name, label, { help, ...attributes } = {}) {
  const words = h("span", {}, label, help && h("small", {}, help));
  return h("label", { class: "check" }, h("input", { type: "checkbox", name, ...attributes }), words);
}

/** Why something is done, for the audit trail. */
export function reasonField(required = false) {
  return textField("reason", "Reason", {
    required,
    placeholder: `${required ? "Required" : "Optional"}, for the audit trail`,
  });
}

/** @param {Child[]} fields */
export function fieldRow(...fields) {
  return h("div", { class: "field-row" }, fields);
}

/**
 * @param {Choice[]} choices
 * @param {string} [chosen]
 */
export function options(choices, chosen) {
  return choices.map((choice) => {
    const [value, label] = typeof choice === "string" ? [choice, choice] : choice;
    return h("option", { value, selected: value === chosen }, label);
  });
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [help]
 */
function field(label, control, help) {
  control.id = uniqueId();
  const helpId = `${control.id}-help`;
  if (help) control.setAttribute("aria-describedby", helpId);
  const parts = [h("label", { for: control.id }, label), control, help && h("small", { id: helpId }, help)];
  return h("div", { class: "field" }, parts);
}

/**
 * The two fields that identify an object. Those of one that exists, and so has a name, cannot be changed.
 * @param {string[]} vhosts
 * @param {{ name?: string, vhost?: string }} [object]
 */
export function nameAndVhost(vhosts, { name, vhost } = {}) {
  const exists = name !== undefined;
  return fieldRow(
    textField("name", "Name", { required: true, value: name, readonly: exists }),
    menuField("vhost", "Vhost", exists ? vhosts.filter((one) => one === vhost) : vhosts, { value: vhost }),
  );
}
