import assert from "node:assert/strict";
import { it } from "node:test";

import { cluster, declareQueue, eventually, newOperator, queuePath, statusWith } from "../support/broker.js";
import { goTo, visitAs } from "../support/browser.js";
import { fill, follow, press, see, seeNotice, tile } from "../support/screen.js";

export function loggingIn(): void {
  it("refuses a wrong password, opens the view that was asked for, and logs out", async (test) => {
    const page = await visitAs(test, null, "/exchanges");
    await fill(page, { "User name": cluster.login.username, Password: "wrong" });
    await press(page, "Log in");
    await page.getByRole("alert").waitFor();

    await fill(page, { Password: cluster.login.password });
    await page.keyboard.press("Enter");
    await page.getByRole("heading", { name: "Exchanges" }).waitFor();
    assert.equal(await page.evaluate(() => document.cookie), "", "a script can read the session's cookie");

    const [{ name, value }] = await page.context().cookies();
    const copy = `${name}=${value}`;
    assert.equal(await statusWith(copy, "/whoami"), 200);
    await press(page, "Log out");
    await see(page, "Log in to the console");
    await eventually(() => statusWith(copy, "/whoami"), 401);
    await page.reload();
    await see(page, "Log in to the console");
  });

  it("says so when only this browser could be logged out", async (test) => {
    const page = await visitAs(test, cluster.login, "/queues");
    await page.route("**/api/session", (route) => route.fulfill({ status: 503, json: { reason: "no quorum" } }));
    await press(page, "Log out");
    await seeNotice(page, "warning", "A copy of its cookie would work");
  });

  it("returns to the login when the session ends", async (test) => {
    const page = await visitAs(test, cluster.login, "/queues");
    await page.context().clearCookies();
    await follow(page, "Exchanges");
    await seeNotice(page, "warning", "Your session has ended");
  });

  it("explains what a user without a grant or a tag cannot see, and shows the rest", async (test) => {
    await declareQueue("private", {}, ["a secret"]);
    const page = await visitAs(test, await newOperator("visitor"), `${queuePath("private")}/browse`);
    await seeNotice(page, "info", "messages.browse");
    assert.equal(await tile(page, "Ready"), "1");
    await goTo(page, `${queuePath("private")}/read`);
    await seeNotice(page, "info", "messages.read");
    assert.doesNotMatch(await page.content(), /a secret/);

    await goTo(page, "/overview");
    await see(page, "They need the monitoring tag");
    assert.equal(await page.getByRole("link", { name: "Audit" }).count(), 0);
    await goTo(page, "/audit");
    await seeNotice(page, "info", "administrator tag");
  });
}
