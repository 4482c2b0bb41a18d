import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { it } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { cluster } from "../support/cluster.js";

const PACKAGE_FOLDER = fileURLToPath(new URL("../../..", import.meta.url));
const run = promisify(execFile);

export function packaging(): void {
  it("runs its README's example when packed and installed elsewhere", async (test) => {
    const cwd = await mkdtemp(join(tmpdir(), "postern-example-"));
    test.after(() => rm(cwd, { recursive: true, force: true }));
    await writeFile(join(cwd, "package.json"), "{}");
    // Without scripts, since a build would remove the tests that are running.
    const packed = await run("npm", ["pack", "--ignore-scripts", "--silent", PACKAGE_FOLDER], { cwd });
    await run("npm", ["install", "--offline", "--no-audit", "--prefix", cwd, `./${packed.stdout.trim()}`], { cwd });

    const readme = await readFile(join(cwd, "node_modules/postern-client/README.md"), "utf8");
    const example = /^```js\n(.*?)^```/ms.exec(readme)?.[1];
    assert.ok(example, "the README has no example");
    await writeFile(join(cwd, "hello.mjs"), example);
    const { username, password } = cluster.login;
    const env = { POSTERN_ADDRESS: cluster.node(2).address, POSTERN_USER: username, POSTERN_PASSWORD: password };
    // It must end by itself, so the client may leave no timer or socket behind.
    const output = await run(process.execPath, ["hello.mjs"], { cwd, env, timeout: 20_000 });
    assert.deepEqual({ ...output }, { stdout: "received { id: 7 }\n", stderr: "" });
  });
}
