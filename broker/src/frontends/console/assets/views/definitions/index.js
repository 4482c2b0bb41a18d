import { request } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { withQuery } from "../../lib/url.js";
import { submitButton } from "../../ui/button.js";
import { reasonField } from "../../ui/fields.js";
import { form } from "../../ui/form.js";
import { card, pageHeader } from "../../ui/layout.js";
import { notice } from "../../ui/notice.js";
import { importForm } from "./import.js";

const FILE_NAME = "postern-definitions.json";
/** The browser may start a download some time after the click. */
const DOWNLOAD_LIFETIME_MS = 60_000;

/** @type {import("../../app/sections.js").View} */
export const definitionsView = () => [
  pageHeader(
    "Definitions",
    "Vhosts, users, permissions, queues, exchanges, bindings, policies and schedules, as one file. No messages.",
  ),
  card("Export", [
    h("p", {}, "The file holds password hashes, so keep it as you would a secret."),
    form({ inline: true, fields: reasonField(), buttons: submitButton("Download"), submit: exportFile }),
  ]),
  card("Import", [
    h(
      "p",
      {},
      "Takes a file from Postern or RabbitMQ. It adds what is missing, and replaces users, permissions, policies and schedules of the same name. An invalid file changes nothing.",
    ),
    importForm(),
  ]),
];

/** @param {import("../../ui/form.js").Values} values */
async function exportFile({ reason }) {
  const text = await request("GET", withQuery("/definitions", { reason }));
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  h("a", { href, download: FILE_NAME }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_LIFETIME_MS);
  return notice("success", `Exported as ${FILE_NAME}`);
}
