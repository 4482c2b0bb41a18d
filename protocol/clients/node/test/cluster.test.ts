import { after, before, describe } from "node:test";

import { backPressure } from "./cluster/back-pressure.js";
import { catalog } from "./cluster/catalog.js";
import { connecting } from "./cluster/connecting.js";
import { consuming } from "./cluster/consuming.js";
import { delays } from "./cluster/delays.js";
import { failover } from "./cluster/failover.js";
import { heartbeats } from "./cluster/heartbeats.js";
import { ordering } from "./cluster/ordering.js";
import { packaging } from "./cluster/packaging.js";
import { publishing } from "./cluster/publishing.js";
import { receipts } from "./cluster/receipts.js";
import { reconnecting } from "./cluster/reconnecting.js";
import { restoring } from "./cluster/restoring.js";
import { schedules } from "./cluster/schedules.js";
import { streams } from "./cluster/streams.js";
import { tls } from "./cluster/tls.js";
import { cluster } from "./support/cluster.js";

describe("on a cluster of three nodes", { timeout: 300_000 }, () => {
  before(() => cluster.start());
  after(() => cluster.stop());

  describe("connecting", connecting);
  describe("the catalog", catalog);
  describe("publishing", publishing);
  describe("consuming", consuming);
  describe("receipts", receipts);
  describe("order by key", ordering);
  describe("schedules", schedules);
  describe("cancelling a delayed message", delays);
  describe("streams", streams);
  describe("back-pressure", backPressure);
  describe("reconnecting", reconnecting);
  describe("restoring", restoring);
  describe("heartbeats", { concurrency: true }, heartbeats);
  describe("TLS", tls);
  describe("the package", packaging);
  // Last, since it kills a node.
  describe("failover", failover);
});
