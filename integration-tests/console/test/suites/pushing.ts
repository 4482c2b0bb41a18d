import assert from "node:assert/strict";
import { it } from "node:test";

import { call, cluster, declareQueue, eventually, publish } from "../support/broker.js";
import { refresh, visit, visitSite } from "../support/browser.js";
import { column, complete, dialog, expectColumn, fill, press, see, seeNotice } from "../support/screen.js";
import { site } from "../support/site.js";

async function newKey(name: string): Promise<string> {
  return (await call<{ key: string }>("POST", "/keys", { user: cluster.login.username, name })).key;
}

export function pushing(): void {
  it("creates a webhook, shows that it fails and then works, and deletes it", async (test) => {
    const url = `${site.origin}/hook`;
    const page = await visit(test, "/webhooks");
    const expectState = (state: RegExp): Promise<void> =>
      eventually(async () => {
        await refresh(page);
        return state.test((await column(page, "webhooks", "State")).join());
      }, true);
    await press(page, "New webhook");
    await fill(dialog(page), { Topic: "bell", Vhost: "/", URL: "http://127.0.0.2/hook", Secret: "s" });
    await press(dialog(page), "Create webhook");
    await seeNotice(dialog(page), "error", "outbound_hosts");
    await fill(dialog(page), { URL: url });
    await press(dialog(page), "Create webhook");
    await expectColumn(page, "webhooks", "Calls", [`${url}Signed, 8 at a time`]);

    await press(page, "New webhook");
    await fill(dialog(page), { Topic: "bell", Vhost: "/", URL: url });
    await press(dialog(page), "Create webhook");
    await seeNotice(dialog(page), "error", "Nothing was changed");
    await press(dialog(page), "Cancel");

    site.status = 500;
    await publish("amq.default", "bell", "ring");
    await expectState(/^failing.*it answered 500/);
    site.status = 204;
    await expectState(/^working$/);
    await complete(page, `Delete the webhook of bell to ${url}`, {}, "Delete webhook");
    await see(page, "No webhooks");
  });

  it("lets a page of a listed origin publish, and receive events both ways", async (test) => {
    await declareQueue("ticker.eu");
    const page = await visitSite(test, site.origin);
    const received = await page.evaluate(
      async ([address, key]) => {
        const next = (source: EventSource | WebSocket): Promise<Record<string, string>> =>
          new Promise((resolve) => {
            source.onmessage = (event: MessageEvent<string>) => resolve(JSON.parse(event.data) as Record<string, string>);
          });
        const events = new EventSource(`http://${address}/stream/ticker.*?token=${key}`);
        const connected = await next(events);
        const socket = new WebSocket(`ws://${address}/ws?token=${key}`);
        socket.onopen = () => socket.send(JSON.stringify({ action: "subscribe", topic: "ticker.eu" }));
        const subscribed = await next(socket);
        const messages = Promise.all([next(events), next(socket)]);
        const headers = { authorization: `Bearer ${key}` };
        const answer = await fetch(`http://${address}/publish/ticker.eu`, { method: "POST", headers, body: "7 €" });
        return [connected.status, subscribed.status, answer.status, ...(await messages).map((one) => one.payload_text)];
      },
      [cluster.node(3).http, await newKey("ticker")],
    );
    assert.deepEqual(received, ["connected", "subscribed", 202, "7 €", "7 €"]);
  });

  it("gives a page of another origin nothing, even with a key", async (test) => {
    const page = await visitSite(test, `http://localhost:${site.port}`);
    const outcomes = await page.evaluate(
      ([address, key]) =>
        Promise.all(
          [new EventSource(`http://${address}/stream/t?token=${key}`), new WebSocket(`ws://${address}/ws?token=${key}`)].map(
            (source) => new Promise((resolve) => (source.onopen = source.onerror = (event: Event) => resolve(event.type))),
          ),
        ),
      [cluster.node(3).http, await newKey("stranger")],
    );
    assert.deepEqual(outcomes, ["error", "error"]);
  });
}
