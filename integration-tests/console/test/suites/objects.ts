import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { it } from "node:test";

import { call, connected, declareQueue, exchangePath, exists, inbox, queuePath, until } from "../support/broker.js";
import { goTo, visit } from "../support/browser.js";
import { complete, dialog, expectColumn, fill, follow, press, see, seeNotice } from "../support/screen.js";

/** The objects at a path whose field has a value. */
async function listed(path: string, field: string, value: string): Promise<Record<string, unknown>[]> {
  return (await call<Record<string, unknown>[]>("GET", path)).filter((object) => object[field] === value);
}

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
    await complete(page, "Set permission", { User: "grace", Vhost: "annex", Write: "^out" }, "Save permission");
    assert.equal((await listed("/permissions", "user", "grace"))[0].write, "^out");
    await complete(page, "Revoke grace in annex", {}, "Revoke permission");

    await follow(page, "Grants");
    await complete(page, "New grant", { User: "grace", Vhost: "annex", Queues: "^in" }, "Grant");
    assert.equal((await listed("/grants", "user", "grace"))[0].pattern, "^in");
    await complete(page, "Revoke messages.read from grace", {}, "Revoke grant");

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
    await complete(page, "Delete short", {}, "Delete policy");

    await goTo(page, "/masking");
    await complete(page, "New rule", { Name: "pins", "Queue names": "atm.*\nbank", Field: "$.pin" }, "Save rule");
    await press(page, "New rule");
    await fill(dialog(page), { Name: "pins", "Queue names": "other", Field: "$.other" });
    await press(dialog(page), "Save rule");
    await seeNotice(dialog(page), "error", "The name pins is taken");
    await press(dialog(page), "Cancel");
    await complete(page, "Edit pins", { Method: "last4" }, "Save rule");
    const [{ queues, fields }] = await listed("/masking-rules", "name", "pins");
    assert.deepEqual([queues, fields], [["atm.*", "bank"], [{ in: "json", name: "$.pin", method: "last4" }]]);
    await complete(page, "Delete pins", {}, "Delete masking rule");
    assert.deepEqual(
      [await listed("/policies", "name", "short"), await listed("/masking-rules", "name", "pins")],
      [[], []],
    );
  });

  it("leads from a consumer to its connection, and closes that", async (test) => {
    await declareQueue("watched");
    const client = await connected(test);
    let isDisconnected = false;
    client.on("disconnect", () => (isDisconnected = true));
    await inbox(client, "watched", { prefetch: 7 });

    const page = await visit(test, queuePath("watched"));
    await expectColumn(page, "Consumers", "Prefetch", ["7"]);
    await page.getByRole("table", { name: "Consumers" }).locator("a[href^='#/connections']").click();
    await complete(page, "Close…", { Reason: "it misbehaves" }, "Close connection");
    await until("the client to be disconnected", () => isDisconnected);
  });

  it("imports definitions, names what it skipped, and exports them", async (test) => {
    const page = await visit(test, "/definitions");
    const upload = async (text: string): Promise<void> => {
      await page
        .getByLabel("File")
        .setInputFiles({ name: "file.json", mimeType: "application/json", buffer: Buffer.from(text) });
      await press(page, "Import");
    };
    await upload("{");
    await page.getByRole("alert").waitFor();
    const queues = [{ vhost: "/", name: "imported", durable: true, auto_delete: false, arguments: {} }];
    const parameters = [{ vhost: "/", component: "federation-upstream", name: "abroad", value: {} }];
    await upload(JSON.stringify({ queues, parameters }));
    await seeNotice(page, "warning", "Imported all but 1 item");
    await see(page.getByRole("table"), "abroad");

    const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
    const exported = JSON.parse(await readFile(await download.path(), "utf8")) as { queues: { name: string }[] };
    assert.ok(exported.queues.some(({ name }) => name === "imported"));
  });
}
