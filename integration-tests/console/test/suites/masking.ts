import assert from "node:assert/strict";
import { before, it } from "node:test";

import {
  bind,
  browse,
  call,
  cluster,
  declareExchange,
  declareQueue,
  eventually,
  listed,
  type Login,
  newOperator,
  publish,
  queuePath,
} from "../support/broker.js";
import { goTo, refresh, visit, visitAs } from "../support/browser.js";
import {
  buttonNamed,
  complete,
  dialog,
  expectColumn,
  fill,
  follow,
  openMessage,
  press,
  see,
  seeNotice,
} from "../support/screen.js";

const CARD = "4111111111111234";
const SECRETS = new RegExp(`${CARD}|tiger|ada@example`);

export function masking(): void {
  let support: Login;
  let investigator: Login;

  before(async () => {
    support = await newOperator("support", "messages.read");
    investigator = await newOperator("investigator", "messages.read.unmasked");
    await declareQueue("payments");
    await declareQueue("elsewhere");
    const payment = JSON.stringify({ card: CARD, email: "ada@example.com", amount: 12 });
    await publish("amq.default", "payments", payment, { headers: { token: "tiger" } });
    await publish("amq.default", "payments", `not JSON: ${CARD}`);
    const fields = [
      { in: "json", name: "$.card", method: "last4" },
      { in: "json", name: "$.email", method: "redact" },
      { in: "header", name: "token", method: "redact" },
    ];
    await call("PUT", "/masking-rules/%2F/cards", { queues: ["payments"], fields });
  });

  it("shows masked values under a badge that explains them, and offers no move", async (test) => {
    const page = await visitAs(test, support, `${queuePath("payments")}/browse`);
    await page.getByText("Masked", { exact: true }).hover();
    await see(page.getByRole("tooltip"), "json $.card: last4, by rule cards");
    await page.getByText("Body hidden", { exact: true }).hover();
    await see(page.getByRole("tooltip"), "The whole body is hidden");

    const detail = await openMessage(page);
    assert.deepEqual(JSON.parse(await detail.locator("pre").innerText()), {
      card: "••••1234",
      email: "••••",
      amount: 12,
    });
    assert.match(await detail.innerText(), /Masked.*token\s+••••/s);
    assert.doesNotMatch(await page.content(), SECRETS);

    await follow(page, "Read");
    await press(page, "Read and requeue");
    await see(page.getByRole("table"), /^Masked$/);
    assert.doesNotMatch(await page.content(), SECRETS);
    assert.equal(await buttonNamed(page, "Move…").count(), 0);
  });

  it("shows real values only when asked, and the audit trail has that one read", async (test) => {
    const page = await visitAs(test, investigator, `${queuePath("payments")}/browse`);
    await press(page, "Show real values…");
    await seeNotice(dialog(page), "warning", "You will see real values");
    assert.doesNotMatch(await page.content(), SECRETS);
    await fill(dialog(page), { Reason: "a disputed charge" });
    await press(dialog(page), "Show real values");
    await see(page, /^Unmasked$/);
    assert.match(await (await openMessage(page)).innerText(), new RegExp(`Unmasked.*${CARD}.*tiger`, "s"));

    const audit = await visit(test, "/audit?object=payments");
    await fill(audit, { Action: "read.unmasked" });
    await expectColumn(audit, "Audit records", "Who", ["investigator"]);
    await expectColumn(audit, "Audit records", "Reason", ["a disputed charge"]);
    assert.doesNotMatch(await audit.content(), SECRETS);
  });

  it("shows what a rule would cover and hide before it is saved, on a phone", async (test) => {
    await declareExchange("visits", "topic");
    await declareQueue("clinic");
    await bind("visits", "clinic", "#");
    await publish("visits", "patient.ada", '{"ward": 4, "illness": "gout"}');
    const page = await visitAs(test, cluster.login, "/masking");
    await page.setViewportSize({ width: 390, height: 800 });
    await press(page, "New rule");
    const form = dialog(page);
    await fill(form, { Name: "health", "Applies to": "Whatever is bound to an exchange", Exchange: "vists" });
    await seeNotice(form, "warning", "vists");
    await fill(form, { Exchange: "visits", Field: "$.ilness" });
    await seeNotice(form, "info", "1 queue: clinic");
    await seeNotice(form, "warning", "$.ilness");
    assert.ok(((await form.getByLabel("Field").boundingBox())?.width ?? 0) > 150, "Field has collapsed");
    assert.ok(await form.evaluate((element) => element.scrollWidth <= element.clientWidth), "it scrolls sideways");

    await fill(form, { Field: "$.illness" });
    await press(form, "Add a field");
    await form.getByLabel("Kind").last().selectOption("Routing key");
    await form.getByLabel("Try it on a sample").check();
    const sample = form.getByRole("region", { name: "Masked sample" });
    await see(sample, /first message in clinic/);
    assert.match(await sample.innerText(), /"ward": 4,\s+"illness": "••••".*Routing key\s+••••/s);
    await fill(form, { "Sample body": '{"ward": 9, "illness": "flu"}' });
    await see(sample, /"ward": 9,\s+"illness": "••••"/);
    assert.deepEqual(await listed("/masking-rules", "name", "health"), []);

    await press(form, "Save rule");
    const row = page.getByRole("row", { name: "health" });
    await see(row, "1 queue: clinic");
    const [{ fields }] = await listed("/masking-rules", "name", "health");
    assert.deepEqual(
      (fields as { in: string }[]).map((field) => field.in),
      ["json", "routing_key"],
    );

    await call("DELETE", "/bindings/%2F/e/visits/q/clinic/%2523");
    await refresh(page);
    await see(row, "since they once were: clinic");
    await goTo(page, `${queuePath("clinic")}/browse`);
    await see(page, /^Masked$/);
    assert.doesNotMatch(await page.content(), /gout|patient\.ada/);
  });

  it("keeps moved messages masked until the rule is deleted", async (test) => {
    const mover = await visitAs(test, investigator, queuePath("payments"));
    await press(mover, "Move…");
    await fill(dialog(mover), { Queue: "elsewhere", Reason: "parked" });
    await press(dialog(mover), "Start the move");
    await eventually(async () => (await browse("elsewhere")).length, 2);

    const page = await visit(test, `${queuePath("elsewhere")}/browse`);
    await see(page, /^Masked$/);
    await openMessage(page);
    assert.doesNotMatch(await page.content(), SECRETS);

    await goTo(page, "/masking");
    await complete(page, "Delete cards", {}, "Delete masking rule");
    await goTo(page, `${queuePath("elsewhere")}/browse`);
    await see(page, CARD);
  });
}
