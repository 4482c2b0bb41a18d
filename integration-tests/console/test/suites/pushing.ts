import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { it } from "node:test";

import type * as Stomp from "@stomp/stompjs";

import { call, cluster, declareQueue, eventually, publish } from "../support/broker.js";
import { refresh, visit, visitSite } from "../support/browser.js";
import { column, complete, dialog, expectColumn, fill, press, see, seeNotice } from "../support/screen.js";
import { site } from "../support/site.js";

/** What the library's bundle gives a page. */
declare const StompJs: typeof Stomp;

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

  it("lets @stomp/stompjs send and receive text and bytes over a WebSocket", async (test) => {
    const page = await visitSite(test, site.origin);
    await page.addScriptTag({ path: createRequire(import.meta.url).resolve("@stomp/stompjs") });
    const received = await page.evaluate(
      async ([address, login, passcode]) => {
        const headers = (given: Record<string, string>): Stomp.StompHeaders => Object.assign(new StompJs.StompHeaders(), given);
        const client = new StompJs.Client();
        client.brokerURL = `ws://${address}/ws`;
        client.connectHeaders = headers({ login, passcode });
        const messages = await new Promise<Stomp.IMessage[]>((resolve, reject) => {
          const destination = "/topic/prices.eu";
          const both: Stomp.IMessage[] = [];
          client.onStompError = (frame) => reject(new Error(frame.body));
          client.onConnect = () => {
            client.subscribe(destination, (message) => both.push(message) === 2 && resolve(both), headers({ ack: "client" }));
            client.publish({ destination, body: "7 €", headers: headers({ note: "a:b" }) });
            client.publish({ destination, binaryBody: new Uint8Array(200_000).fill(255) });
          };
          client.activate();
        });
        messages[1].ack();
        await client.deactivate();
        return [messages[0].body, messages[0].headers.note, messages[1].binaryBody.filter((byte) => byte === 255).length];
      },
      [cluster.node(3).stomp, cluster.login.username, cluster.login.password],
    );
    assert.deepEqual(received, ["7 €", "a:b", 200_000]);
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
