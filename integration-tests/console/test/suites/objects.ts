import assert from "node:assert/strict";
import { it } from "node:test";

import {
  bind,
  call,
  declareExchange,
  declareQueue,
  exchangePath,
  exists,
  listed,
  queuePath,
} from "../support/broker.js";
import { goTo, refresh, visit } from "../support/browser.js";
import { complete, dialog, expectColumn, fill, follow, press, see, seeNotice } from "../support/screen.js";

export function objects(): void {
  it("creates, binds and deletes a queue, a stream and an exchange", async (test) => {
    const page = await visit(test, "/queues");
    await complete(page, "New queue", { Name: "made", Type: "quorum", "Most messages": "5" }, "Create queue");
    await page.getByRole("heading", { name: "made" }).waitFor();
    const queue = await call<{ arguments: object }>("GET", queuePath("made"));
    assert.deepEqual(queue.arguments, { "x-queue-type": "quorum", "x-max-length": 5 });

    await goTo(page, "/exchanges");
    await complete(page, "New exchange", { Name: "maker", Type: "topic" }, "Create exchange");
    await complete(page, "Bind…", { Queue: "made", "Routing key": "a.*/#" }, "Bind");
    await see(page.getByRole("figure"), "a.*/#");
    await expectColumn(page, "Bindings", "Routing key", ["a.*/#"]);
    await complete(page, "Unbind made from maker", {}, "Remove binding");
    await see(page, "No bindings");
    await complete(page, "Delete…", {}, "Delete exchange");
    await page.waitForURL(/#\/exchanges$/);

    await goTo(page, "/streams");
    await complete(page, "New stream", { Name: "log", "Keep for": "7D" }, "Create stream");
    await see(page, "x-max-age: 7D");
    await complete(page, "Delete…", {}, "Delete stream");
    await goTo(page, queuePath("made"));
    await complete(page, "Delete…", {}, "Delete queue");
    for (const path of [queuePath("made"), queuePath("log"), exchangePath("maker")])
      assert.equal(await exists(path), false, path);
  });

  it("creates and deletes a vhost, a user, a permission, a grant and a key", async (test) => {
    const page = await visit(test, "/vhosts");
    await complete(page, "New vhost", { Name: "annex" }, "Create vhost");
    await goTo(page, "/users");
    await press(page, "New user");
    await fill(dialog(page), { Name: "grace", Password: "a long password" });
    await dialog(page).getByLabel("monitoring").check();
    await press(dialog(page), "Save user");
    await see(page, "Saved grace");
    assert.deepEqual((await listed("/users", "name", "grace"))[0].tags, ["monitoring"]);

    await follow(page, "Permissions");
    await complete(page, "New permission", { User: "grace", Vhost: "annex", Write: "^out" }, "Save permission");
    assert.equal((await listed("/permissions", "user", "grace"))[0].write, "^out");
    await complete(page, "Revoke grace in annex", {}, "Revoke permission");

    await follow(page, "Grants");
    await complete(page, "New grant", { User: "grace", Vhost: "annex", Queues: "^in" }, "Grant");
    assert.equal((await listed("/grants", "user", "grace"))[0].pattern, "^in");
    await complete(page, "Revoke messages.browse from grace", {}, "Revoke grant");

    await follow(page, "API keys");
    await complete(page, "New key", { Name: "till", User: "grace" }, "Create key");
    assert.ok((await dialog(page).getByRole("textbox").inputValue()).length >= 20);
    await press(dialog(page), "Done");
    await complete(page, "Revoke till", {}, "Revoke key");
    for (const path of ["/permissions", "/grants", "/keys"])
      assert.deepEqual(await listed(path, "user", "grace"), [], path);

    await follow(page, "Users");
    await complete(page, "Delete grace", {}, "Delete user");
    await goTo(page, "/vhosts");
    await complete(page, "Delete annex", {}, "Delete vhost");
    assert.deepEqual([await exists("/users/grace"), await exists("/vhosts/annex")], [false, false]);
  });

  it("creates, edits and deletes a policy and a masking rule", async (test) => {
    const page = await visit(test, "/policies");
    await complete(
      page,
      "New policy",
      { Name: "short", Pattern: "^brief", Definition: '{"max-length": 9}' },
      "Save policy",
    );
    await complete(page, "Edit short", { Priority: "3" }, "Save policy");
    const [{ priority, definition }] = await listed("/policies", "name", "short");
    assert.deepEqual([priority, definition], [3, { "max-length": 9 }]);
    await see(page.getByRole("row", { name: "short" }), /^3$/);
    await complete(page, "Delete short", {}, "Delete policy");

    await goTo(page, "/masking");
    await complete(page, "New rule", { Name: "pins", "Queue names": "atm.*\nbank", Field: "$.pin" }, "Save rule");
    await complete(page, "Edit pins", { Method: "last4" }, "Save rule");
    const [{ queues, fields }] = await listed("/masking-rules", "name", "pins");
    assert.deepEqual([queues, fields], [["atm.*", "bank"], [{ in: "json", name: "$.pin", method: "last4" }]]);
    await see(page.getByRole("row", { name: "pins" }), "last4");
    await complete(page, "Delete pins", {}, "Delete masking rule");
    assert.deepEqual(
      [await listed("/policies", "name", "short"), await listed("/masking-rules", "name", "pins")],
      [[], []],
    );
  });

  it("keeps counting what deleting a vhost would destroy, and then says what it did", async (test) => {
    await call("PUT", "/vhosts/doomed");
    await call("PUT", "/queues/doomed/later", { durable: true });
    const page = await visit(test, "/vhosts");
    await press(page, "Delete doomed");
    await see(dialog(page), /1 queue/);
    const delayed = { routing_key: "later", payload: "soon", properties: { headers: { "x-delay": 600_000 } } };
    for (let sent = 0; sent < 3; sent++) await call("POST", "/exchanges/doomed/amq.default/publish", delayed);
    await see(dialog(page), /3 delayed/);
    await press(dialog(page), "Delete vhost");
    await see(page.getByRole("status"), /Deleted.*3 delayed/);
    assert.equal(await exists("/vhosts/doomed"), false);
  });

  it("warns of a dead-letter exchange that is missing, or about to be deleted", async (test) => {
    const page = await visit(test, "/policies");
    const policy = { Name: "graves", Pattern: "^mortal$", Definition: '{"dead-letter-exchange": "graveyard"}' };
    await complete(page, "New policy", policy, "Save policy");
    await see(page.locator(".toast.warning"), "graveyard");
    const warning = page.getByRole("row", { name: "graves" }).locator(".warning-line");
    await see(warning, "graveyard");

    await declareExchange("graveyard", "fanout");
    for (const queue of ["mortal", "buried"]) await declareQueue(queue);
    await bind("graveyard", "buried");
    await refresh(page);
    await warning.waitFor({ state: "detached" });
    await goTo(page, exchangePath("graveyard"));
    await press(page, "Delete…");
    await seeNotice(dialog(page), "warning", "mortal");
    await call("DELETE", "/policies/%2F/graves");
  });
}
