import assert from "node:assert/strict";
import { after, before, it } from "node:test";

import type { Page } from "playwright-core";

import { call, cluster, declareQueue, eventually, expectPayloads, queuePath } from "../support/broker.js";
import { goTo, refresh, visit, visitAs } from "../support/browser.js";
import { newOnlooker } from "../support/messages.js";
import {
  buttonLabels,
  complete,
  dialog,
  expectColumn,
  fill,
  follow,
  press,
  see,
  seeNotice,
} from "../support/screen.js";

const CARD = "5500005555555559";
const REAL = `{"card":"${CARD}"}`;
const HARMLESS = '{"amount":3}';
const MASKED_ROWS = [/^Masked.*\{"card":"••••"\}$/, /^\{"amount":3\}$/];
const PARKING = queuePath("parking");

async function expectMasked(page: Page): Promise<void> {
  const cells = page.getByRole("table", { name: "Messages" }).locator("td.wide");
  for (const [index, hasText] of MASKED_ROWS.entries()) await cells.nth(index).filter({ hasText }).waitFor();
  assert.ok(!(await page.locator("table").innerHTML()).includes(CARD));
}

async function reasonsOfUnmaskedReads(): Promise<string[]> {
  const records = await call<{ reason: string }[]>("GET", "/audit?action=read.unmasked&object=parking");
  return records.map(({ reason }) => reason);
}

export function revealing(): void {
  let unmasking: { id: string };
  before(async () => {
    await declareQueue("till", {}, [REAL, HARMLESS]);
    await declareQueue("parking");
    const fields = [{ in: "json", name: "$.card", method: "redact" }];
    await call("PUT", "/masking-rules/%2F/tills", { queues: ["till", "till-log"], fields });
    const entitlement = { user: cluster.login.username, right: "messages.read.unmasked" };
    unmasking = await call("POST", "/grants", entitlement);
    await call("POST", "/moves", { vhost: "/", queue: "till", to_queue: "parking", reason: "for later" });
    await expectPayloads("till", []);
  });
  after(() => call("DELETE", `/grants/${unmasking.id}`));

  it("asks before it shows, takes or searches real values, in a queue that they were moved to", async (test) => {
    const page = await visit(test, `${PARKING}/browse`);
    await expectMasked(page);
    await follow(page, "Read");
    await fill(page, { Messages: "2" });
    await press(page, "Read and requeue");
    await expectMasked(page);
    await goTo(page, `${PARKING}/search?text=${CARD}`);
    await see(page, "No message matches");
    assert.deepEqual(await reasonsOfUnmaskedReads(), []);

    await page.getByLabel("Show real values").check();
    await seeNotice(page, "warning", "You will see real values");
    await fill(page, { Reason: "to find it" });
    await press(page, "Search");
    await see(page.getByRole("table"), CARD);

    await follow(page, "Browse");
    await press(page, "Show real values…");
    await seeNotice(dialog(page), "warning", /You will see real values.*audit/);
    await press(dialog(page), "Cancel");
    await complete(page, "Show real values…", { Reason: "to check it" }, "Show real values");
    await see(page.getByRole("table"), CARD);
    assert.equal(await page.getByText("Unmasked", { exact: true }).count(), 1);
    await press(page, "Mask them again");
    await expectMasked(page);
    await eventually(reasonsOfUnmaskedReads, ["to check it", "to find it"]);
  });

  it("reads a stream masked until real values are asked for", async (test) => {
    await declareQueue("till-log", { "x-queue-type": "stream" }, [REAL, HARMLESS]);
    const page = await visit(test, "/streams/%2F/till-log/read");
    await press(page, "Read stream");
    await expectMasked(page);
    await page.getByLabel("Show real values").check();
    await press(page, "Read stream");
    await see(page.getByRole("table"), CARD);
  });

  it("offers a user who may only browse nothing else, and follows a change of rights", async (test) => {
    const page = await visitAs(test, await newOnlooker("onlooker", "messages.browse"), `${PARKING}/browse`);
    const main = page.locator("main");
    await expectMasked(page);
    assert.deepEqual(await buttonLabels(main), ["Reload", "Previous", "Next"]);
    await goTo(page, `/search?text=${CARD}`);
    await see(page, "No message matches");
    assert.equal(await page.getByLabel("Show real values").count(), 0);
    await goTo(page, "/queues");
    assert.equal(await page.getByRole("button", { name: "New queue" }).count(), 0);

    await goTo(page, `${PARKING}/read`);
    await seeNotice(page, "info", /may not take deliveries.*messages\.read/);
    const grant = await call<{ id: string }>("POST", "/grants", { user: "onlooker", right: "messages.read" });
    await refresh(page);
    await eventually(
      () => page.getByLabel("Mode").locator("option").allInnerTexts(),
      ["Requeue by ack", "Requeue by reject"],
    );
    await press(page, "Read and requeue");
    await expectColumn(page, "Messages", "Outcome", ["returned"]);
    await call("DELETE", `/grants/${grant.id}`);
    await refresh(page);
    await expectColumn(page, "Messages", "Outcome", []);
  });
}
