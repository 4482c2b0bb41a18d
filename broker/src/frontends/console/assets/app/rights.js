import { api, apiEvents } from "../api/client.js";
import { h } from "../lib/dom.js";
import { morph } from "../lib/morph.js";
import { Feed, keepPolling } from "./feed.js";

/**
 * @import { PermissionKind, User } from "../api/admin-types.js"
 * @import { Child } from "../lib/dom.js"
 * @import { Page } from "./page.js"
 */

const rightsEvents = new EventTarget();

/**
 * Keeps `user` as the broker has it, for as long as the session lasts.
 * @param {User} user
 * @param {AbortSignal} session
 * @param {() => void} onNewRole Called when the tags change, or another tab has logged in as someone else.
 */
export function followRights(user, session, onNewRole) {
  /** @type {Feed<User>} */
  const feed = new Feed(() => api.get("/whoami", { rights: true }));
  const role = () => JSON.stringify([user.name, user.tags]);
  feed.subscribe(() => {
    if (!feed.data || session.aborted) return;
    const before = role();
    Object.assign(user, feed.data);
    if (role() === before) rightsEvents.dispatchEvent(new Event("known"));
    else onNewRole();
  });
  keepPolling(feed, session);
  for (const event of ["changed", "forbidden"]) {
    apiEvents.addEventListener(event, () => feed.refresh(), { signal: session });
  }
}

/**
 * The vhosts in which the user has a permission on some name.
 * @param {User} user
 * @param {PermissionKind} permission
 */
export function vhostsWhere({ vhosts }, permission) {
  return vhosts.filter((vhost) => vhost[permission]).map(({ name }) => name);
}

/**
 * Shows a control only while the user's rights allow what it does.
 * @param {Page} page
 * @param {(user: User) => boolean} isAllowed
 * @param {Child} control
 */
export function whileAllowed(page, isAllowed, control) {
  const region = h("div", { class: "contents" });
  const update = () => morph(region, isAllowed(page.user) && control);
  rightsEvents.addEventListener("known", update, { signal: page.signal });
  update();
  return region;
}

/**
 * Shows a control only while the user has a permission in some vhost.
 * @param {Page} page
 * @param {PermissionKind} permission
 * @param {Child} control
 */
export function ifPermitted(page, permission, control) {
  return whileAllowed(page, (user) => vhostsWhere(user, permission).length > 0, control);
}
