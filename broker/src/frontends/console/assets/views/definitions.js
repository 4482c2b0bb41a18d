import { request } from "../api/client.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { parseJson } from "../lib/json.js";
import { withQuery } from "../lib/url.js";
import { submitButton } from "../ui/button.js";
import { reasonField, textField } from "../ui/fields.js";
import { form } from "../ui/form.js";
import { card, pageHeader } from "../ui/layout.js";
import { notice } from "../ui/notice.js";
import { table } from "../ui/table.js";
import { code } from "../ui/text.js";

/** @import { ImportReport } from "../api/types.js" */

const FILE_NAME = "postern-definitions.json";
/** The browser may start a download some time after the click. */
const DOWNLOAD_LIFETIME_MS = 60_000;

/** @type {import("../ui/table.js").Column<ImportReport["skipped"][number]>[]} */
const SKIPPED_COLUMNS = [
  { title: "Kind", cell: (skipped) => skipped.kind },
  { title: "Name", cell: (skipped) => code(skipped.name) },
  { title: "Why it was skipped", cell: (skipped) => skipped.reason },
];

/** @type {import("../app/sections.js").View} */
export const definitionsView = () => [
  pageHeader(
    "Definitions",
    "Vhosts, users, permissions, queues, exchanges, bindings and policies, as one file. No messages.",
  ),
  card("Export", [
    h("p", {}, "The file holds password hashes, so keep it as you would a secret."),
    form({ inline: true, fields: reasonField(), buttons: submitButton("Download"), submit: exportFile }),
  ]),
  card("Import", [
    h(
      "p",
      {},
      "Takes a file from Postern or RabbitMQ. It adds what is missing, and replaces users, permissions and policies of the same name. An invalid file changes nothing.",
    ),
    form({
      inline: true,
      fields: [
        textField("file", "File", { type: "file", accept: ".json,application/json", required: true }),
        reasonField(),
      ],
      buttons: submitButton("Import"),
      submit: importFile,
    }),
  ]),
];

/** @param {import("../ui/form.js").Values} values */
async function exportFile({ reason }) {
  const text = await request("GET", withQuery("/definitions", { reason }));
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  h("a", { href, download: FILE_NAME }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_LIFETIME_MS);
  return notice("success", `Exported as ${FILE_NAME}`);
}

/** @param {import("../ui/form.js").Values} values */
async function importFile({ file, reason }) {
  /** @type {ImportReport} */
  const { imported, skipped } = parseJson(await request("POST", withQuery("/definitions", { reason }), file));
  const counts = Object.entries(imported)
    .map(([kind, number]) => `${kind.replaceAll("_", " ")}: ${count(number)}`)
    .join(", ");
  if (skipped.length === 0) return notice("success", "Imported everything", counts);
  return [
    notice("warning", `Imported all but ${plural(skipped.length, "item")}`, counts),
    table({
      label: "Skipped",
      columns: SKIPPED_COLUMNS,
      rows: skipped,
      key: (row) => [row.kind, row.name],
      whenEmpty: null,
    }),
  ];
}
