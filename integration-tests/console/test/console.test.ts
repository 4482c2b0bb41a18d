import { after, before, describe } from "node:test";

import { access } from "./suites/access.js";
import { auditing } from "./suites/auditing.js";
import { browsing } from "./suites/browsing.js";
import { connections } from "./suites/connections.js";
import { creating } from "./suites/creating.js";
import { diagnosing } from "./suites/diagnosing.js";
import { hostileText } from "./suites/hostile-text.js";
import { importing } from "./suites/importing.js";
import { loggingIn } from "./suites/logging-in.js";
import { masking } from "./suites/masking.js";
import { moving } from "./suites/moving.js";
import { navigating } from "./suites/navigating.js";
import { objects } from "./suites/objects.js";
import { ordering } from "./suites/ordering.js";
import { outbox } from "./suites/outbox.js";
import { publishing } from "./suites/publishing.js";
import { pushing } from "./suites/pushing.js";
import { reading } from "./suites/reading.js";
import { replaying } from "./suites/replaying.js";
import { revealing } from "./suites/revealing.js";
import { scheduling } from "./suites/scheduling.js";
import { searching } from "./suites/searching.js";
import { streams } from "./suites/streams.js";
import { cluster } from "./support/broker.js";
import { startBrowser, stopBrowser } from "./support/browser.js";
import { site } from "./support/site.js";

describe("the console, on a cluster of three nodes", { timeout: 600_000 }, () => {
  before(async () => {
    await startBrowser();
    await site.start();
    await cluster.start({ POSTERN_HTTP_ORIGINS: site.origin, POSTERN_OUTBOUND_HOSTS: `127.0.0.1:${site.port}` });
  });
  after(() => Promise.all([stopBrowser(), cluster.stop()]));
  after(() => site.stop());

  describe("logging in", loggingIn);
  describe("diagnosing", diagnosing);
  describe("publishing", publishing);
  describe("browsing", browsing);
  describe("reading", reading);
  describe("streams", streams);
  describe("moving", moving);
  describe("replaying", replaying);
  describe("masking", masking);
  describe("revealing", revealing);
  describe("searching", searching);
  describe("objects", objects);
  describe("access", access);
  describe("creating", creating);
  describe("auditing", auditing);
  describe("importing", importing);
  describe("ordering", ordering);
  describe("scheduling", scheduling);
  describe("outbox", outbox);
  describe("pushing", pushing);
  describe("hostile text", hostileText);
  describe("connections", connections);
  // Last, so that the views have the others' objects and some history to show, and since it stops a node.
  describe("navigating", navigating);
});
