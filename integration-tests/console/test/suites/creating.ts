import assert from "node:assert/strict";
import { before, it } from "node:test";

import type { Page, Route } from "playwright-core";

import { call, declareExchange, exchangePath, exists, listed, until } from "../support/broker.js";
import { goTo, visit } from "../support/browser.js";
import { buttonNamed, dialog, fill, press, seeNotice } from "../support/screen.js";

interface Kind {
  noun: string;
  view: string;
  path: string;
  /** How its row's buttons name it. */
  row: string;
  original: object;
  changed: object;
  /** What to type to create it again. */
  again: Record<string, string>;
}

const field = (name: string): object => ({ in: "json", name, method: "redact" });

/** Each needs the ones before it. */
const EDITABLE: Kind[] = [
  {
    noun: "user",
    view: "/users",
    path: "/users/first",
    row: "first",
    original: { password_hash: "", tags: ["monitoring"] },
    changed: { tags: [] },
    again: { Name: "first ", Password: "a long password" },
  },
  {
    noun: "permission",
    view: "/users/permissions",
    path: "/permissions/%2F/first",
    row: "first in /",
    original: { configure: "", write: "", read: "^a" },
    changed: { configure: "", write: "", read: "" },
    again: { User: "first", Vhost: "/" },
  },
  {
    noun: "policy",
    view: "/policies",
    path: "/policies/%2F/first",
    row: "first",
    original: { pattern: "^none$", definition: { "max-length": 1 } },
    changed: { pattern: "^none$", definition: { "max-length": 2 } },
    again: { Name: "first ", Vhost: "/", Pattern: "^other$", Definition: '{"max-length": 3}' },
  },
  {
    noun: "rule",
    view: "/masking",
    path: "/masking-rules/%2F/first",
    row: "first",
    original: { queues: ["none"], fields: [field("$.a")] },
    changed: { queues: ["none"], fields: [field("$.a"), field("$.b")] },
    again: { Name: "first ", Vhost: "/", "Queue names": "other", Field: "$.c" },
  },
];

/** What the broker holds at a path. Masking rules can only be listed. */
async function stored(path: string): Promise<unknown> {
  if (path.startsWith("/masking-rules")) return (await listed("/masking-rules", "name", "first")).at(0);
  return (await exists(path)) ? call("GET", path) : undefined;
}

/** Submits the open dialog, expects the broker to refuse it, and closes it. */
async function expectRefusal(page: Page, reason: string): Promise<void> {
  await dialog(page).locator("[type=submit]").click();
  await seeNotice(dialog(page), "error", new RegExp(`${reason}.*Nothing was changed`));
  await page.keyboard.press("Escape");
}

export function creating(): void {
  before(async () => {
    for (const { path, original } of EDITABLE) await call("PUT", path, original);
  });

  it("never replaces what has the name, even with a space after it", async (test) => {
    await call("PUT", "/vhosts/first", { description: "the first" });
    test.after(() => call("DELETE", "/vhosts/first"));
    await declareExchange("first", "direct");
    const page = await visit(test, "/users");
    for (const { noun, view, path, again } of [
      ...EDITABLE,
      { noun: "vhost", view: "/vhosts", path: "/vhosts/first", again: { Name: "first " } },
      { noun: "exchange", view: "/exchanges", path: exchangePath("first"), again: { Name: "first", Vhost: "/" } },
    ]) {
      const kept = await stored(path);
      await goTo(page, view);
      await press(page, `New ${noun}`);
      await fill(dialog(page), again);
      await expectRefusal(page, "exists already");
      assert.deepEqual(await stored(path), kept, noun);
    }
  });

  it("refuses a dialog that was opened before a change or a deletion", async (test) => {
    const page = await visit(test, "/users");
    for (const { noun, view, path, row, original, changed } of EDITABLE.toReversed()) {
      await goTo(page, view);
      for (const [verb, meanwhile] of [
        ["Edit", changed],
        [noun === "permission" ? "Revoke" : "Delete", original],
      ] as const) {
        await press(page, `${verb} ${row}`);
        await dialog(page).waitFor();
        await call("PUT", path, meanwhile);
        const kept = await stored(path);
        await expectRefusal(page, "has changed");
        assert.deepEqual(await stored(path), kept, `${verb} ${noun}`);
        await goTo(page, "/nowhere");
        await goTo(page, view);
      }

      await press(page, `Edit ${row}`);
      await dialog(page).waitFor();
      await call("DELETE", path);
      await expectRefusal(page, "has been deleted");
      assert.equal(await stored(path), undefined, noun);
      await buttonNamed(page, `Edit ${row}`).waitFor({ state: "detached" });
    }
  });

  it("opens one dialog for a double click", async (test) => {
    const page = await visit(test, "/policies");
    // Both clicks must come before the dialog, which waits for this list.
    const held: Route[] = [];
    await page.route("**/api/vhosts", (route) => void held.push(route), { times: 2 });
    await buttonNamed(page, "New policy").dblclick();
    await until("a request for each click", () => held.length === 2);
    for (const route of held) await route.fulfill({ json: [{ name: "/" }] });

    // The second half of a double click may also land on a button of the new dialog.
    await buttonNamed(dialog(page), "Cancel").hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await fill(dialog(page), { Name: "twice" });
    assert.equal(await page.locator("dialog").count(), 1);
  });
}
