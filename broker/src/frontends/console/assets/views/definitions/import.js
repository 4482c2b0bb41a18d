import { request } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { parseJson } from "../../lib/json.js";
import { morph } from "../../lib/morph.js";
import { withQuery } from "../../lib/url.js";
import { submitButton } from "../../ui/button.js";
import { formDialog } from "../../ui/dialog.js";
import { reasonField, textField } from "../../ui/fields.js";
import { form } from "../../ui/form.js";
import { notice } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { code } from "../../ui/text.js";

/** @import { ImportNote, ImportReport } from "../../api/admin-types.js" */

/** Has the broker rehearse a file, asks whether to go on, and then shows what was imported. */
export function importForm() {
  const result = h("div", { class: "stack", "aria-live": "polite" });
  const chooser = textField("file", "File", { type: "file", accept: ".json,application/json", required: true });
  const submit = async () => {
    morph(result, null);
    const contents = await read(/** @type {HTMLInputElement} */ (chooser.querySelector("input")));
    const forecast = await send(contents, { dry_run: true });
    if (Object.values(forecast.imported).every((number) => number === 0)) return report(forecast, "warning");
    confirmImport(contents, forecast, (outcome) => morph(result, report(outcome, "success")));
  };
  return [form({ inline: true, fields: chooser, buttons: submitButton("Import…"), submit }), result];
}

/**
 * Reading it here tells a fault of the file from one of the node, and what is imported is then what was rehearsed.
 * @param {HTMLInputElement} input
 */
async function read(input) {
  const [file] = input.files ?? [];
  try {
    return await file.arrayBuffer();
  } catch (cause) {
    input.value = "";
    const text = `${file.name} has changed on disk since it was chosen, or is gone. Nothing was sent. Choose it again.`;
    throw new Error(text, { cause });
  }
}

/**
 * @param {ArrayBuffer} contents
 * @param {{ dry_run?: boolean, reason?: string }} query
 * @returns {Promise<ImportReport>}
 */
async function send(contents, query) {
  const manner = { isRead: Boolean(query.dry_run), isPatient: true };
  return parseJson(await request("POST", withQuery("/definitions", query), contents, manner));
}

/**
 * @param {ArrayBuffer} contents
 * @param {ImportReport} forecast
 * @param {(outcome: ImportReport) => void} show
 */
function confirmImport(contents, forecast, show) {
  formDialog({
    title: "Import definitions",
    fields: [report(forecast, "info"), reasonField()],
    action: "Import",
    submit: async ({ reason }, close) => {
      show(await send(contents, { reason }));
      close();
    },
  });
}

/**
 * @param {ImportReport} answer
 * @param {import("../../ui/notice.js").Tone} tone For when nothing is amiss.
 */
function report({ summary, skipped, warnings }, tone) {
  return [
    notice(skipped.length + warnings.length > 0 ? "warning" : tone, summary),
    notes("Skipped", "Why it is left out", skipped),
    notes("With a caveat", "What to know", warnings),
  ];
}

/**
 * @param {string} label
 * @param {string} reasonTitle
 * @param {ImportNote[]} rows
 */
function notes(label, reasonTitle, rows) {
  /** @type {import("../../ui/table.js").Column<ImportNote>[]} */
  const columns = [
    { title: label, cell: ({ kind, name }) => [code(name), h("small", {}, kind)] },
    { title: reasonTitle, cell: (note) => note.reason },
  ];
  return table({ label, columns, rows, key: Object.values, whenEmpty: null });
}
