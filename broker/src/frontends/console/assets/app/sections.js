import { accessView } from "../views/access/index.js";
import { auditView } from "../views/audit/index.js";
import { connectionView } from "../views/connections/connection.js";
import { connectionsView } from "../views/connections/list.js";
import { definitionsView } from "../views/definitions/index.js";
import { exchangeView } from "../views/exchanges/exchange.js";
import { exchangesView } from "../views/exchanges/list.js";
import { maskingRulesView } from "../views/masking/list.js";
import { outboxView } from "../views/outbox/index.js";
import { overviewView } from "../views/overview/index.js";
import { policiesView } from "../views/policies.js";
import { queuesView, streamsView } from "../views/queues/list.js";
import { queueView } from "../views/queues/queue.js";
import { schedulesView } from "../views/schedules/list.js";
import { searchView } from "../views/search.js";
import { shovelsView } from "../views/shovels.js";
import { vhostsView } from "../views/vhosts.js";
import { webhooksView } from "../views/webhooks/list.js";

/**
 * @typedef {(page: import("./page.js").Page, ...segments: string[]) => import("../lib/dom.js").Child} View
 * @typedef {object} Section
 * @property {import("../ui/icons.js").IconName} id The first segment of its URLs.
 * @property {string} title
 * @property {string} group
 * @property {import("./tags.js").Tag} needs
 * @property {(View | null)[]} views By the number of segments that follow the first.
 */

const everyone = /** @type {const} */ ({ group: "Messaging", needs: "management" });
const administrators = /** @type {const} */ ({ group: "Administration", needs: "administrator" });

/** @type {Section[]} */
export const SECTIONS = [
  { id: "overview", title: "Overview", ...everyone, group: "", views: [overviewView] },
  { id: "queues", title: "Queues", ...everyone, views: [queuesView, null, queueView, queueView] },
  { id: "streams", title: "Streams", ...everyone, views: [streamsView, null, queueView, queueView] },
  { id: "exchanges", title: "Exchanges", ...everyone, views: [exchangesView, null, exchangeView] },
  { id: "connections", title: "Connections", ...everyone, views: [connectionsView, connectionView] },
  { id: "search", title: "Find a message", ...everyone, views: [searchView] },
  { id: "shovels", title: "Shovels", ...everyone, views: [shovelsView] },
  { id: "schedules", title: "Schedules", ...everyone, views: [schedulesView] },
  { id: "webhooks", title: "Webhooks", ...everyone, views: [webhooksView] },
  { id: "outbox", title: "Outbox", ...everyone, needs: "monitoring", views: [outboxView] },
  { id: "policies", title: "Policies", ...administrators, needs: "policymaker", views: [policiesView] },
  { id: "users", title: "Users and grants", ...administrators, views: [accessView, accessView] },
  { id: "vhosts", title: "Vhosts", ...administrators, views: [vhostsView] },
  { id: "masking", title: "Masking rules", ...administrators, views: [maskingRulesView] },
  { id: "audit", title: "Audit", ...administrators, views: [auditView] },
  { id: "definitions", title: "Definitions", ...administrators, views: [definitionsView] },
];
