import { api } from "../api/client.js";
import { h } from "../lib/dom.js";
import { errorText } from "../lib/format.js";
import { morph } from "../lib/morph.js";
import { path } from "../lib/url.js";
import { button } from "../ui/button.js";
import { notice } from "../ui/notice.js";
import { code } from "../ui/text.js";

/**
 * Offers to cancel a delayed message that has just been published, and then says how that went.
 * @param {string} vhost
 * @param {string} id
 */
export function cancellationOffer(vhost, id) {
  const region = h("div", { class: "stack" });

  async function cancel() {
    // The second half of a double click would be refused, and hide that the first had worked.
    if (region.ariaBusy) return;
    region.ariaBusy = "true";
    try {
      await api.delete(path`/delayed/${vhost}/${id}`);
      morph(region, notice("success", "Cancelled", ["Message ", code(id), " will not be delivered."]));
    } catch (error) {
      morph(region, [offer(), notice("error", errorText(error))]);
    }
    region.ariaBusy = null;
  }

  function offer() {
    const text = ["Message ", code(id), " can be cancelled until half a second before it is due."];
    return notice("info", "Delayed", text, button("Cancel the message", cancel, { kind: "destructive" }));
  }

  region.append(offer());
  return region;
}
