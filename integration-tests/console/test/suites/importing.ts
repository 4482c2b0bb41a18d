import assert from "node:assert/strict";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { it } from "node:test";

import type { Page } from "playwright-core";

import { exists, queuePath } from "../support/broker.js";
import { visit } from "../support/browser.js";
import { dialog, press, seeNotice } from "../support/screen.js";

const queue = (name: string, queueArguments = {}): object => ({ vhost: "/", name, arguments: queueArguments });

async function offer(page: Page, definitions: object): Promise<void> {
  const buffer = Buffer.from(JSON.stringify(definitions));
  await page.getByLabel("File").setInputFiles({ name: "file.json", mimeType: "application/json", buffer });
  await press(page, "Import…");
}

export function importing(): void {
  it("rehearses a file, tells what it skips from what it warns of, and exports the result", async (test) => {
    const page = await visit(test, "/definitions");
    await offer(page, {
      queues: [queue("imported", { "max-length": 5 })],
      parameters: [{ vhost: "/", component: "federation-upstream", name: "abroad", value: {} }],
    });
    await seeNotice(dialog(page), "warning", "would import 1 queue");
    assert.equal(await exists(queuePath("imported")), false);
    await press(dialog(page), "Import");
    await dialog(page).waitFor({ state: "detached" });
    await seeNotice(page, "warning", "Imported 1 queue");
    const names = (table: string) => page.getByRole("table", { name: table }).locator("code").allInnerTexts();
    assert.deepEqual([await names("Skipped"), await names("With a caveat")], [["abroad in /"], ["imported in /"]]);

    const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
    const exported = JSON.parse(await readFile(await download.path(), "utf8")) as { queues: { name: string }[] };
    assert.ok(exported.queues.some(({ name }) => name === "imported"));
  });

  it("claims nothing for a file with nothing that it knows, or with a broken pattern", async (test) => {
    const page = await visit(test, "/definitions");
    await offer(page, { name: "some-package", dependencies: {} });
    await seeNotice(page, "error", "must have one of the lists");
    await offer(page, { queues: [], widgets: [{ name: "sprocket" }] });
    await seeNotice(page, "warning", "would import nothing");

    const policies = [{ vhost: "/", name: "broken", pattern: "(", definition: { "max-length": 1 } }];
    await offer(page, { queues: [queue("half")], policies });
    await seeNotice(page, "error", "pattern");
    assert.equal(await dialog(page).count(), 0);
    assert.equal(await exists(queuePath("half")), false);
  });

  it("says that the file changed on disk, and takes it when it is chosen again", async (test) => {
    const folder = await mkdtemp(join(tmpdir(), "postern-import-"));
    test.after(() => rm(folder, { recursive: true }));
    const file = join(folder, "edited.json");
    await writeFile(file, "{");
    const page = await visit(test, "/definitions");
    await page.getByLabel("File").setInputFiles(file);
    await press(page, "Import…");
    await page.getByRole("alert").waitFor();

    await writeFile(file, JSON.stringify({ queues: [queue("mended")] }));
    await press(page, "Import…");
    await seeNotice(page, "error", "edited.json has changed on disk");
    await page.getByLabel("File").setInputFiles(file);
    await press(page, "Import…");
    await press(dialog(page), "Import");
    await seeNotice(page, "success", "Imported 1 queue");
    assert.ok(await exists(queuePath("mended")));
  });
}
