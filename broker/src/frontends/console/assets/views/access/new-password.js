import { api } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { path } from "../../lib/url.js";
import { formDialog } from "../../ui/dialog.js";
import { checkbox, reasonField } from "../../ui/fields.js";
import { code } from "../../ui/text.js";
import { silentNodesNotice } from "../connections/silent-nodes.js";

/**
 * @import { ApiKey } from "../../api/admin-types.js"
 * @import { Paged } from "../../api/types.js"
 */

/**
 * After a new password, offers to end what was got with the old one, if there is any.
 * @param {string} user
 */
export async function offerToEndAccess(user) {
  const connectionsPath = path`/connections/username/${user}`;
  /** @type {[Paged<unknown>, ApiKey[]]} */
  const [connections, keys] = await Promise.all([api.get(connectionsPath, { page: 1, page_size: 1 }), keysOf(user)]);
  const mayBeConnected = connections.filtered_count > 0 || Boolean(connections.silent_nodes?.length);
  if (!mayBeConnected && keys.length === 0) return;

  formDialog({
    title: "End connections and keys",
    fields: [
      h("p", {}, code(user), " has a new password, but these go on working without it."),
      silentNodesNotice(connections),
      mayBeConnected &&
        checkbox("connections", `Close ${plural(connections.filtered_count, "connection")}`, {
          checked: true,
          help: "Unacknowledged messages go back to their queues. A client needs the new password to come back.",
        }),
      keys.length > 0 &&
        checkbox("keys", `Revoke ${plural(keys.length, "API key")}`, {
          checked: true,
          help: keys.map(({ name }) => name).join(", "),
        }),
      reasonField(),
    ],
    action: "End them",
    kind: "danger",
    dismissal: "Leave them working",
    submit: async ({ reason, ...ticked }) => {
      const done = [];
      if (ticked.keys) done.push(`Revoked ${plural(await revoke(user, keys, reason), "API key")}.`);
      if (ticked.connections) {
        await api.delete(connectionsPath, { reason });
        done.push(`Closed every connection of ${user}.`);
      }
      return done.join(" ") || "Ended nothing.";
    },
  });
}

/** @param {string} user */
async function keysOf(user) {
  /** @type {ApiKey[]} */
  const keys = await api.get("/keys");
  return keys.filter((key) => key.user === user);
}

/**
 * Revokes those of the keys that are left, so that it can be tried again after a failure, and gives their number.
 * @param {string} user
 * @param {ApiKey[]} shown
 * @param {string} reason
 */
async function revoke(user, shown, reason) {
  const left = (await keysOf(user)).filter(({ id }) => shown.some((key) => key.id === id));
  for (const { id } of left) await api.delete(path`/keys/${id}`, { reason });
  return left.length;
}
