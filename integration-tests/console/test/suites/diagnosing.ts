import assert from "node:assert/strict";
import { it } from "node:test";

import { call, declareQueue, eventually } from "../support/broker.js";
import { goTo, visit } from "../support/browser.js";
import { numbered } from "../support/messages.js";
import { column, complete, dialog, expectColumn, fill, press, seeNotice } from "../support/screen.js";

export function diagnosing(): void {
  it("warns of a new queue's missing dead-letter exchange, and does not take an old queue for new", async (test) => {
    const page = await visit(test, "/queues");
    await complete(page, "New queue", { Name: "leaky", "Dead-letter exchange": "misspelt" }, "Create queue");
    await page.locator(".notice:is(.warning, .error)", { hasText: "misspelt" }).waitFor();

    await goTo(page, "/queues");
    await press(page, "New queue");
    await fill(dialog(page), { Name: "leaky ", "Dead-letter exchange": "misspelt" });
    await press(dialog(page), "Create queue");
    await seeNotice(dialog(page), "error", "exists already");
  });

  it("puts the worst queues on the overview, however young, and links to the rest", async (test) => {
    for (const name of numbered("unheeded", 7)) await declareQueue(name, {}, ["waiting"]);
    await declareQueue("stuffed", { "x-max-length-bytes": 4, "x-overflow": "reject-publish" }, ["four"]);
    const listed = await call<{ name: string; attention: number }[]>("GET", "/queues");
    const attention = new Map(listed.map((queue) => [queue.name, queue.attention]));
    const worstFirst = [...attention.values()].filter(Boolean).sort((one, other) => other - one);
    const shown = async (table: string): Promise<unknown[]> =>
      (await column(page, table, "Name")).map((name) => attention.get(name));

    const page = await visit(test, "/");
    await eventually(() => shown("Queues that need a look"), worstFirst.slice(0, 6));
    await page.getByRole("link", { name: `And ${worstFirst.length - 6} more` }).click();
    await eventually(() => shown("Queues"), worstFirst);
    const names = await column(page, "Queues", "Name");
    assert.ok(names.indexOf("stuffed") < names.indexOf("unheeded 1"), names.join());
    await fill(page, { "Search queues": "stuffed" });
    await expectColumn(page, "Queues", "State", ["fullno consumer"]);
  });
}
