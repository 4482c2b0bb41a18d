import assert from "node:assert/strict";
import { it } from "node:test";

import type { Page } from "playwright-core";

import { call, declareQueue, publish, queuePath, until } from "../support/broker.js";
import { visit } from "../support/browser.js";
import { column, expectColumn, fill, openMessage, press, see, seeNotice } from "../support/screen.js";

const STREAM = { "x-queue-type": "stream" };
const KIB = 1024;

/** The browser's zone, Asia/Kolkata, is this far ahead of UTC. */
const ZONE_OFFSET_MS = 5.5 * 3_600_000;

async function readFrom(page: Page, fields: Record<string, string>, offsets: number[]): Promise<void> {
  await fill(page, fields);
  await press(page, "Read stream");
  await page.locator("form:not([aria-busy]) .outcome > *").first().waitFor();
  assert.deepEqual(await column(page, "Messages", "Offset"), offsets.map(String), JSON.stringify(fields));
  if (offsets.length === 0) await see(page, "That is normal");
}

/** As a `datetime-local` field writes it, which is without trailing zeros. */
function localTime(milliseconds: number): string {
  return new Date(milliseconds + ZONE_OFFSET_MS).toISOString().replace(/(:00)?\.000Z$|0*Z$/, "");
}

export function streams(): void {
  it("reads from each of the six starts", async (test) => {
    await declareQueue("events", STREAM, ["zero", "one"]);
    const boundary = Date.now() + 1;
    await until("the clock to pass the boundary", () => Date.now() > boundary);
    await publish("amq.default", "events", "two", { timestamp: 1_700_000_000 });
    await publish("amq.default", "events", "three");

    const page = await visit(test, "/streams/%2F/events/read");
    await seeNotice(page, "info", "other readers see no change");
    await readFrom(page, { Start: "First" }, [0, 1, 2, 3]);
    await expectColumn(page, "Messages", "Timestamp", ["", "", "2023-11-15 03:43:20", ""]);
    assert.ok((await column(page, "Messages", "Appended")).every((time) => /^\d{4}-/.test(time)));
    await readFrom(page, { Start: "Last" }, [3]);
    await readFrom(page, { Start: "Next" }, []);
    await readFrom(page, { Start: "Offset", "From offset": "1" }, [1, 2, 3]);
    await readFrom(page, { "From offset": "99" }, []);
    await readFrom(page, { Start: "Timestamp", "From local time": localTime(boundary) }, [2, 3]);
    await readFrom(page, { Start: "Relative", "Time ago": "1h" }, [0, 1, 2, 3]);
    await readFrom(page, { "Time ago": "1ms" }, []);

    assert.equal(await page.getByRole("button", { name: /Move|Purge/ }).count(), 0);
    assert.equal((await call<{ messages: number }>("GET", queuePath("events"))).messages, 4);
  });

  it("cuts a body at 256 KiB, ends a read at 4 MiB, and resumes", async (test) => {
    const total = 20;
    await declareQueue("bulky", STREAM, Array<string>(total).fill("x".repeat(300 * KIB)));
    const page = await visit(test, "/streams/%2F/bulky/read");
    await press(page, "Read stream");
    await seeNotice(page, "warning", /ended early.*4 MiB/);
    const read = (await column(page, "Messages", "Offset")).length;
    assert.equal(read, (4 * KIB) / 256);
    assert.equal(await page.getByText("Truncated at 256 KiB").count(), read);
    assert.equal((await (await openMessage(page)).locator("pre").textContent())?.length, 256 * KIB);

    await press(page, `Resume from offset ${read}`);
    await expectColumn(page, "Messages", "Offset", ["16", "17", "18", "19"]);
  });
}
