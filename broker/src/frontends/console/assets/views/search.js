import { withQuery } from "../lib/url.js";
import { searchPanel } from "../messages/search-panel.js";
import { filterMenu } from "../ui/filters.js";
import { pageHeader } from "../ui/layout.js";
import { empty } from "../ui/notice.js";

/** @type {import("../app/sections.js").View} */
export function searchView(page) {
  const { vhosts } = page.user;
  const title = "Find a message";
  if (vhosts.length === 0) return [pageHeader(title), empty("No vhost to search", "You have a permission in none.")];

  const vhost = page.query.vhost ?? vhosts[0].name;
  const names = [...new Set([...vhosts.map(({ name }) => name), vhost])];
  /** @type {[string, string][]} */
  const choices = names.map((name) => [name, `In vhost ${name}`]);
  const menu = filterMenu("Vhost", choices, vhost, (chosen) =>
    location.assign(withQuery("#/search", { ...page.query, vhost: chosen })),
  );
  const mayUnmask = vhosts.some((one) => one.name === vhost && one.read_unmasked);
  return [
    pageHeader(title, "Searches every queue and stream of the vhost that you may browse, and changes nothing.", menu),
    searchPanel(page, { vhost, mayUnmask }),
  ];
}
