import { svg } from "../lib/dom.js";

const RING = "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15z";

const OUTLINES = {
  overview: "M2.5 10.5h3l2.5-6 4 11 2.5-5h3",
  queues: "M3 5.5h14v9H3zM7.7 5.5v9M12.3 5.5v9",
  streams: "M2.5 6c3-3 5 2 7.5 0s5-2 7.5 0M2.5 10.5c3-3 5 2 7.5 0s5-2 7.5 0M2.5 15c3-3 5 2 7.5 0s5-2 7.5 0",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM13 13l4 4",
  exchanges: "M2.5 10h5c3 0 2-5 5-5H17M7.5 10c3 0 2 5 5 5H17M15 3l2 2-2 2M15 13l2 2-2 2",
  connections: "M7.5 2.5v4M12.5 2.5v4M5 6.5h10V9a5 5 0 0 1-10 0zM10 14v3.5",
  shovels: "M7 4.5H3v11h4M7.5 10H17M13.5 6.5 17 10l-3.5 3.5",
  schedules: `${RING}M10 5.5V10l3 2`,
  webhooks: "M17 3 8.5 11.5M17 3l-5 14-3.5-5.5L3 8z",
  outbox: "M3 11.5v5h14v-5M10 12.5v-9M6.5 7 10 3.5 13.5 7",
  policies: "M3 6h14M3 14h14M7.5 3.5v5M12.5 11.5v5",
  users: "M10 3a3.2 3.2 0 1 0 0 6.4A3.2 3.2 0 0 0 10 3zM3.5 17c.5-6 12.5-6 13 0",
  vhosts: "M10 3l7.5 4-7.5 4-7.5-4zM2.5 12.5l7.5 4 7.5-4",
  masking: "M10 2.5 16.5 5v5c0 4-3 6.5-6.5 7.5C6.5 16.5 3.5 14 3.5 10V5zM7.5 10h5",
  audit: "M4.5 2.5h11v15h-11zM7.5 6.5h5M7.5 10h5M7.5 13.5h2.5",
  definitions: "M6.5 16V4M3.5 7l3-3 3 3M13.5 4v12M10.5 13l3 3 3-3",
  theme: `${RING}M10 2.5v15M10 6.5h6.5M10 10h7.5M10 13.5h6.5`,
  logout: "M8 3.5H4v13h4M9 10h8M14 7l3 3-3 3",
  chevron: "M8 5.5l4.5 4.5L8 14.5",
  info: `${RING}M10 9.5v4M10 6.5v.1`,
  success: `${RING}M6.8 10.2l2.2 2.3 4.2-4.7`,
  warning: "M10 3l8 13.5H2zM10 8.5v3.5M10 14.2v.1",
  error: `${RING}M7.5 7.5l5 5M12.5 7.5l-5 5`,
};

/** @typedef {keyof typeof OUTLINES} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: OUTLINES[name] }));
}
