import assert from "node:assert/strict";
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";

import { freePorts, LOOPBACK } from "./ports.js";
import { until } from "./until.js";

const NODES = 3;
const LISTENERS = ["native", "amqp", "mqtt", "stomp", "http", "management", "metrics", "peer"];

export interface Node {
  pid: number;
  address: string;
  http: string;
  stomp: string;
  management: string;
}

/** A `postern dev` of three nodes. It restarts one that ends after 5 s, under another pid. */
class Cluster {
  readonly login = { username: "admin", password: `secret-${randomUUID()}` };
  #nodes: Node[] = [];
  #process?: ChildProcess;
  #ended?: Promise<unknown>;
  #folder?: string;

  /** Counts from 1. */
  node(id: number): Node {
    const node = this.#nodes[id - 1];
    assert.ok(node, "the cluster is not running");
    return node;
  }

  async start(settings: Record<string, string> = {}): Promise<void> {
    const path = program();
    this.#folder = await mkdtemp(join(tmpdir(), "postern-node-"));
    const first = await freePorts(LISTENERS.length * NODES);
    const ports = LISTENERS.map((name, index) => `--${name}-addr=${LOOPBACK}:${first + index * NODES}`);
    const { username, password } = this.login;
    const env = environment({ POSTERN_ADMIN_USER: username, POSTERN_ADMIN_PASSWORD: password, ...settings });
    const child = spawn(path, ["dev", `--nodes=${NODES}`, `--data-dir=${this.#folder}`, ...ports], { env });
    this.#process = child;
    this.#ended = new Promise((done) => child.on("close", done));
    // For a run that ends without its hooks.
    process.once("exit", () => child.kill());
    process.once("SIGTERM", () => process.exit(1));

    let banner = "";
    let log = "";
    child.stdout.on("data", (chunk: Buffer) => (banner += chunk.toString()));
    child.stderr.on("data", (chunk: Buffer) => (log += chunk.toString()));
    child.on("error", (error) => (log += error.message));
    const isReady = (): boolean => {
      assert.equal(child.exitCode ?? child.signalCode, null, `postern dev ended:\n${log}`);
      return banner.includes("Ready.");
    };
    await until("the cluster's banner", isReady, 150_000);
    this.#nodes = readBanner(banner);
  }

  async stop(): Promise<void> {
    this.#process?.kill();
    await this.#ended;
    if (this.#folder) await rm(this.#folder, { recursive: true, force: true });
  }

  /** Runs a command such as `vhosts add shop` as the administrator. */
  async administer(words: string[], input = ""): Promise<void> {
    const env = environment({
      POSTERN_MANAGEMENT_URL: `http://${this.node(1).management}`,
      POSTERN_USER: this.login.username,
      POSTERN_PASSWORD: this.login.password,
    });
    const running = promisify(execFile)(program(), words, { env });
    running.child.stdin?.end(input);
    await running;
  }

  /** Runs statements in the cluster's database, and returns their rows. */
  async sql(statements: string): Promise<string> {
    assert.ok(this.#folder, "the cluster is not running");
    const database = ["-h", join(this.#folder, "postgresql/server"), "-p", "5432", "-U", "postern", "-d", "postgres"];
    return (await promisify(execFile)("psql", ["-XqAt", ...database, "-c", statements])).stdout.trim();
  }
}

export const cluster = new Cluster();

function program(): string {
  const path = process.env.POSTERN_PROGRAM;
  assert.ok(path, "set POSTERN_PROGRAM to the path of a built postern");
  return path.includes("/") ? resolve(path) : path;
}

/** Leaves out the developer's own settings, which could name a real database. */
function environment(settings: Record<string, string>): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("POSTERN_"));
  return { ...Object.fromEntries(inherited), ...settings };
}

function readBanner(banner: string): Node[] {
  const rows = banner.split("\n").map((line) => line.trim().split(/\s+/));
  const headerIndex = rows.findIndex((row) => row.includes("pid") && row.includes("native"));
  return rows.slice(headerIndex + 1, headerIndex + 1 + NODES).map((row) => {
    const cell = (column: string): string =>
      row[rows[headerIndex]?.indexOf(column) ?? -1] ?? assert.fail(`no ${column} in the banner:\n${banner}`);
    const pid = Number(cell("pid"));
    assert.ok(pid > 1, `no pid in the banner:\n${banner}`);
    return { pid, address: cell("native"), http: cell("http"), stomp: cell("stomp"), management: cell("management") };
  });
}
