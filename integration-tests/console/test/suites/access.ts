import assert from "node:assert/strict";
import { it } from "node:test";

import type { Page } from "playwright-core";

import {
  bind,
  call,
  cluster,
  connected,
  declareExchange,
  declareQueue,
  eventually,
  exchangePath,
  listed,
  newOperator,
  queuePath,
  until,
} from "../support/broker.js";
import { goTo, refresh, visit, visitAs } from "../support/browser.js";
import { buttonNamed, complete, dialog, fill, press, see, seeNotice } from "../support/screen.js";

/** Waits until the view offers exactly these of its actions. */
function expectOffered(page: Page, expected: string[]): Promise<void> {
  const labels = () => page.locator("main .button:visible").allInnerTexts();
  return eventually(labels, expected);
}

export function access(): void {
  it("says what a grant will match and what it lacks, and grants browsing alone", async (test) => {
    await declareQueue("wages", {}, ["a payslip"]);
    await declareQueue("wages-archive");
    const login = await newOperator("clerk");
    await call("DELETE", "/permissions/%2F/clerk");

    const page = await visit(test, "/users/grants");
    await press(page, "New grant");
    await fill(dialog(page), { User: "clerk", Vhost: "/", Queues: "wages" });
    await seeNotice(dialog(page), "info", "It matches 2 queues now");
    await seeNotice(dialog(page), "warning", "wages-archive");
    await seeNotice(dialog(page), "warning", "permission");
    assert.deepEqual(await listed("/grants", "user", "clerk"), []);

    await call("PUT", "/permissions/%2F/clerk", { configure: "", write: "", read: "" });
    await fill(dialog(page), { Queues: "^wages$" });
    await seeNotice(dialog(page), "info", "It matches 1 queue now");
    assert.equal(await dialog(page).locator(".notice.warning").count(), 0);
    await press(dialog(page), "Grant");
    await see(page, "Granted messages.browse to clerk");

    const clerk = await visitAs(test, login, `${queuePath("wages")}/browse`);
    await see(clerk, "a payslip");
    await goTo(clerk, `${queuePath("wages")}/read`);
    assert.equal(await clerk.getByRole("button", { name: /^Read/ }).count(), 0);

    await goTo(clerk, `${queuePath("wages")}/browse`);
    await see(clerk, "a payslip");
    await complete(page, "Revoke messages.browse from clerk", {}, "Revoke grant");
    await refresh(clerk);
    await clerk.getByText("a payslip").waitFor({ state: "detached" });
  });

  it("offers only what the broker allows, and follows rights as they change", async (test) => {
    await declareExchange("guarded", "fanout");
    await declareQueue("guarded");
    await bind("guarded", "guarded");
    const login = await newOperator("trainee");
    const permit = (pattern: string) =>
      call("PUT", "/permissions/%2F/trainee", { configure: pattern, write: pattern, read: pattern });
    const page = await visitAs(test, login, exchangePath("guarded"));
    await expectOffered(page, ["Publish…", "Delete…", "Bind…", "Unbind"]);
    await permit("");
    await refresh(page);
    await expectOffered(page, []);
    await see(page.getByRole("table", { name: "Bindings" }), "guarded");
    await goTo(page, "/exchanges?name=guarded");
    await expectOffered(page, []);
    await permit("^guarded$");
    await refresh(page);
    await expectOffered(page, ["New exchange"]);

    await call("PUT", "/users/trainee", { tags: ["policymaker", "monitoring"] });
    await refresh(page);
    await page.getByRole("link", { name: "Policies" }).click();
    await see(page, "Your rights have changed");
    await call("PUT", "/vhosts/foreign");
    await call("PUT", "/policies/foreign/theirs", { pattern: "^none$", definition: { "max-length": 1 } });
    await refresh(page);
    const theirs = page.getByRole("row", { name: "theirs" });
    await theirs.waitFor();
    assert.equal(await theirs.getByRole("button").count(), 0);

    await connected(test);
    await goTo(page, `/connections?name=${cluster.login.username}`);
    await page.getByRole("table").getByRole("link").first().click();
    await see(page, "Client properties");
    await expectOffered(page, []);

    await goTo(page, "/policies");
    await call("PUT", "/users/trainee", { tags: ["management"] });
    await refresh(page);
    await seeNotice(page, "info", "This page is closed to you");
    await call("DELETE", "/vhosts/foreign");
  });

  it("says that a new password leaves connections and keys working, and ends them if asked", async (test) => {
    const login = await newOperator("leaver");
    await call("PUT", "/users/leaver", { tags: ["administrator"] });
    test.after(() => call("DELETE", "/users/leaver"));
    await call("POST", "/keys", { name: "laptop", user: "leaver" });
    const client = await connected(test, login);
    let isDisconnected = false;
    client.on("disconnect", () => (isDisconnected = true));

    // One's own password is the harder case, since it also ends the session that the dialog runs in.
    const page = await visitAs(test, login, "/users");
    await press(page, "Edit leaver");
    await fill(dialog(page), { Password: "another long password" });
    await seeNotice(dialog(page), "warning", "leaves open connections and API keys working");
    await press(dialog(page), "Save user");
    await see(dialog(page), "Close 1 connection");
    await see(dialog(page), "laptop");
    assert.equal(isDisconnected, false);

    await press(dialog(page), "End them");
    await see(page, "Revoked 1 API key. Closed every connection of leaver.");
    await until("the client to be disconnected", () => isDisconnected);
    assert.deepEqual(await listed("/keys", "user", "leaver"), []);
  });

  it("keeps the last administrator", async (test) => {
    const { username } = cluster.login;
    await call("PUT", "/users/deputy", { password_hash: "", tags: ["administrator"] });
    const page = await visit(test, "/users");
    await buttonNamed(page, `Delete ${username}`).waitFor();
    await press(page, `Edit ${username}`);
    await dialog(page).getByLabel("administrator").uncheck();
    await call("DELETE", "/users/deputy");
    await press(dialog(page), "Save user");
    await seeNotice(dialog(page), "error", "administrator");
    await press(dialog(page), "Cancel");

    await refresh(page);
    await buttonNamed(page, `Delete ${username}`).waitFor({ state: "detached" });
    await press(page, `Edit ${username}`);
    assert.ok(await dialog(page).getByLabel("The last administrator keeps this tag").isDisabled());
    await press(dialog(page), "Save user");
    await see(page, `Saved ${username}`);
    assert.deepEqual((await listed("/users", "name", username))[0].tags, ["administrator"]);
  });
}
