import { after, before, describe } from "node:test";

import { browsing } from "./suites/browsing.js";
import { hostileText } from "./suites/hostile-text.js";
import { loggingIn } from "./suites/logging-in.js";
import { masking } from "./suites/masking.js";
import { moving } from "./suites/moving.js";
import { navigating } from "./suites/navigating.js";
import { objects } from "./suites/objects.js";
import { publishing } from "./suites/publishing.js";
import { reading } from "./suites/reading.js";
import { streams } from "./suites/streams.js";
import { cluster } from "./support/broker.js";
import { startBrowser, stopBrowser } from "./support/browser.js";

describe("the console, on a cluster of three nodes", { timeout: 300_000 }, () => {
  before(async () => {
    await startBrowser();
    await cluster.start();
  });
  after(() => Promise.all([stopBrowser(), cluster.stop()]));

  describe("logging in", loggingIn);
  describe("publishing", publishing);
  describe("browsing", browsing);
  describe("reading", reading);
  describe("streams", streams);
  describe("moving", moving);
  describe("masking", masking);
  describe("objects", objects);
  describe("hostile text", hostileText);
  // Last, so that the views have the others' objects and some history to show, and since it stops a node.
  describe("navigating", navigating);
});
