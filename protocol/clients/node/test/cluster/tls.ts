import assert from "node:assert/strict";
import { it } from "node:test";

import { PosternConnectionError, type PosternOptions } from "../../src/index.js";
import { connected, disconnect, inbox, newClient, newQueue, send } from "../support/clients.js";
import { cluster } from "../support/cluster.js";
import { LOOPBACK } from "../support/ports.js";
import { newIdentity, TlsFront } from "../support/tls-front.js";

export function tls(): void {
  it("keeps to TLS on a learned node and on its way back, with SNI for names only", async (test) => {
    const identity = await newIdentity(`DNS:localhost,IP:${LOOPBACK}`);
    const given = await TlsFront.to(test, cluster.node(1).address, identity);
    const learned = await TlsFront.to(test, cluster.node(2).address, identity);
    given.advertise(cluster.node(2).address, learned.address);
    const byName = `localhost:${given.port}`;
    const client = await connected(test, { hosts: [byName], tls: { ca: identity.cert } });
    const queue = await newQueue(await connected(test, { tls: false }));
    const received = await inbox(client, queue);

    // Nodes 1 and 3 are advertised by their plain ports, which the client must pass over.
    for (const [index, [front, next]] of ([[given, learned.address], [learned, byName]] as const).entries()) {
      await disconnect(client, () => front.cut());
      await send(client, queue, next);
      assert.equal(client.address, next);
      const message = await received.at(index);
      assert.equal(message.body, next);
      await message.ack();
    }
    assert.deepEqual(given.serverNames, ["localhost", "localhost"]);
    assert.deepEqual(learned.serverNames, [false]);
    await client.close();
  });

  it("checks the TLS certificate against the host or servername, and gives a failure's cause", async (test) => {
    const identity = await newIdentity("DNS:mq.test,IP:192.0.2.1");
    const front = await TlsFront.to(test, cluster.node(1).address, identity);
    const [hosts, ca] = [[front.address], identity.cert];
    const failures: [PosternOptions["tls"], string][] = [
      [true, "DEPTH_ZERO_SELF_SIGNED_CERT"],
      [{ ca }, "ERR_TLS_CERT_ALTNAME_INVALID"],
      [{ ca, servername: "other.test" }, "ERR_TLS_CERT_ALTNAME_INVALID"],
    ];
    for (const [tls, code] of failures) {
      await assert.rejects(newClient(test, { hosts, tls }).connect(), (error) => {
        assert.ok(error instanceof PosternConnectionError);
        assert.equal((error.cause as NodeJS.ErrnoException).code, code);
        return true;
      });
    }

    for (const [servername, sent] of [["mq.test", "mq.test"], ["192.0.2.1", false]] as const) {
      const client = await connected(test, { hosts, tls: { ca, servername } });
      assert.equal(front.serverNames.at(-1), sent);
      await client.close();
    }

    for (const mistake of ["hunter2", ca, { minVersion: "hunter2" }]) {
      const tls = mistake as PosternOptions["tls"];
      assert.throws(() => newClient(test, { tls }), { name: "TypeError", message: /^tls (?!.*hunter2)/ });
    }
  });
}
