import assert from "node:assert/strict";
import { it } from "node:test";

import { connected, inbox, newQueue, uniqueName } from "../support/clients.js";
import { until } from "../support/until.js";

export function schedules(): void {
  it("publishes JSON or bytes on each tick, lists the run, and deletes", async (test) => {
    const client = await connected(test);
    const extras = { headers: { own: 1 }, properties: { correlationId: "7" }, priority: 3, ttlMs: 60_000 };
    const tickWith = async (message: unknown): Promise<void> => {
      const [name, routingKey] = [uniqueName(), await newQueue(client)];
      const options = { name, interval: "1s", exchangeName: "", routingKey, message, ...extras };
      const { schedule } = await client.schedule.put(options);
      const { body, headers, properties } = await (await inbox(client, routingKey)).at(0);
      assert.deepEqual([body, headers.own, headers["x-schedule"]], [message, 1, name]);
      assert.ok(Date.parse(String(headers["x-scheduled-at"])) <= Date.parse(String(schedule.nextRun)));
      assert.deepEqual([properties.correlationId, properties.priority, properties.ttlMs], ["7", 3, 60_000]);
      await until("its run", async () =>
        (await client.schedule.list()).schedules.some((listed) => listed.name === name && listed.lastRun?.messageId),
      );
      assert.deepEqual(await client.schedule.delete(name), { deleted: true });
      assert.deepEqual(await client.schedule.delete(name), { deleted: false });
    };
    await Promise.all([{ report: "żółć" }, "text", Buffer.from([0, 255])].map(tickWith));
  });

  it("shows a cron schedule as it was put, and refuses a wrong one", async (test) => {
    const client = await connected(test);
    const timing = { cron: "30 2 1 1 *", timeZone: "Asia/Tokyo", grace: "5m", missed: "skip" } as const;
    const options = { name: uniqueName(), exchangeName: "amq.topic", routingKey: "report", ...timing };
    const { schedule } = await client.schedule.put(options);
    assert.deepEqual(schedule, { ...options, interval: null, lastRun: null, nextRun: schedule.nextRun });
    assert.match(String(schedule.nextRun), /-12-31T17:30:00/);
    for (const mistake of [{ cron: "61 * * * *" }, { zone: "UTC" }]) {
      await assert.rejects(client.schedule.put({ ...options, ...mistake }), { code: "ERR_INVALID_SCHEDULE" });
    }
    assert.deepEqual(await client.schedule.list(), { schedules: [schedule] });
  });
}
