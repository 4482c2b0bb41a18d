import assert from "node:assert/strict";
import { it } from "node:test";

import { call, declareQueue, queuePath } from "../support/broker.js";
import { visit } from "../support/browser.js";
import { expectColumn, fill, see } from "../support/screen.js";

const RECORDS = "Audit records";

export function auditing(): void {
  it("answers who purged a queue, how many went, and what was refused", async (test) => {
    await declareQueue("ledger-east", {}, ["a", "b", "c"]);
    await declareQueue("ledger-west", {}, ["a", "b"]);
    await assert.rejects(call("DELETE", `${queuePath("ledger-east")}?if-empty=true&reason=tidying`));
    await call("DELETE", `${queuePath("ledger-east")}/contents?reason=Bad%20batch`);
    await call("DELETE", `${queuePath("ledger-west")}/contents`);

    const page = await visit(test, "/audit");
    await fill(page, { "Search the audit trail": "LEDGER-" });
    await expectColumn(page, RECORDS, "Action", ["queue.purge", "queue.purge", "queue.delete"]);
    await expectColumn(page, RECORDS, "Count", ["2", "3", ""]);
    await fill(page, { Outcome: "refused" });
    await expectColumn(page, RECORDS, "Reason", ["tidying"]);
    await see(page.getByRole("table"), /empty/);

    await fill(page, { Outcome: "done", Action: "queue.purge", Object: "west" });
    await expectColumn(page, RECORDS, "Count", ["2"]);
    await fill(page, { Object: "", Reason: "bad" });
    await expectColumn(page, RECORDS, "Count", ["3"]);
    await expectColumn(page, RECORDS, "Who", ["admin"]);
  });

  it("finds records by a time in the browser's zone, and keeps it in the URL", async (test) => {
    await declareQueue("timed");
    await call("DELETE", queuePath("timed"));
    const page = await visit(test, "/audit?object=timed");
    const shown = await page.getByRole("table").locator("time").innerText();
    const minute = shown.replace(" ", "T").slice(0, -3);

    await fill(page, { Until: "2001-01-01T00:00" });
    await see(page, "No such records");
    await fill(page, { Until: minute, From: minute });
    await page.waitForURL(/^(?!.*until=200).*since=/);
    await page.reload();
    await expectColumn(page, RECORDS, "Action", ["queue.delete"]);
    for (const label of ["From", "Until"]) assert.equal(await page.getByLabel(label).inputValue(), minute);
  });
}
