import assert from "node:assert/strict";
import { it } from "node:test";

import {
  bind,
  call,
  declareExchange,
  declareQueue,
  exchangePath,
  publish,
  queuePath,
  segment,
} from "../support/broker.js";
import { goTo, visit } from "../support/browser.js";
import { complete, dialog, follow, openMessage, press, see, seeNotice } from "../support/screen.js";

const HOSTILE = `"'><img class=injected src=x onerror=alert(1)></script>/?#%2F&amp;`;

export function hostileText(): void {
  it("shows markup in names, keys, headers, bodies and reasons as text", async (test) => {
    await declareExchange(HOSTILE, "direct");
    await declareQueue(HOSTILE);
    await bind(HOSTILE, HOSTILE, HOSTILE);
    const headers = { [HOSTILE]: HOSTILE, "x-death": [{ queue: HOSTILE, reason: HOSTILE }] };
    await publish(HOSTILE, HOSTILE, HOSTILE, { headers, message_id: HOSTILE });
    await call("PUT", `/users/${segment(HOSTILE)}`, { password: "a long password", tags: [] });

    const page = await visit(test, `/queues?name=${segment(HOSTILE)}`);
    const expectOnlyText = async (): Promise<void> => {
      await see(page.locator("main"), HOSTILE);
      assert.equal(await page.locator(".injected").count(), 0, page.url());
    };
    await expectOnlyText();
    await follow(page, HOSTILE);
    await page.getByRole("heading", { name: HOSTILE, exact: true }).waitFor();
    await follow(page, "Browse");
    const detail = await openMessage(page);
    assert.equal(await detail.locator("pre").first().textContent(), HOSTILE);
    assert.equal(await detail.locator("dt", { hasText: HOSTILE }).locator("+ dd").textContent(), HOSTILE);
    await expectOnlyText();
    await complete(page, "Purge…", { Reason: HOSTILE }, "Purge queue");
    await expectOnlyText();

    for (const view of [`${queuePath(HOSTILE)}/bindings`, exchangePath(HOSTILE), "/exchanges", "/users", "/audit"]) {
      await goTo(page, view);
      await expectOnlyText();
    }
  });

  it("refuses a name of dots, which a browser would resolve to another route", async (test) => {
    const page = await visit(test, "/queues");
    await press(page, "New queue");
    await dialog(page).getByLabel("Name").fill("..");
    await press(dialog(page), "Create queue");
    await seeNotice(dialog(page), "error", "cannot address");

    await goTo(page, "/queues/%2F/.");
    await seeNotice(page, "error", "cannot address");
  });
}
