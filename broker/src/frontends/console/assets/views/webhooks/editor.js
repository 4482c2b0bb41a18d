import { api } from "../../api/client.js";
import { path } from "../../lib/url.js";
import { formDialog } from "../../ui/dialog.js";
import { fieldRow, menuField, reasonField, textField } from "../../ui/fields.js";
import { nameField } from "../../ui/name-field.js";

/** @param {string[]} vhosts */
export function newWebhook(vhosts) {
  formDialog({
    title: "New webhook",
    fields: [
      fieldRow(nameField("topic", "Topic", "queues", { required: true }), menuField("vhost", "Vhost", vhosts)),
      textField("url", "URL", { required: true, help: "Its host must be in the setting outbound_hosts." }),
      textField("secret", "Secret", {
        type: "password",
        autocomplete: "new-password",
        help: "With it, each call is signed. It is not shown again.",
      }),
      fieldRow(
        textField("concurrency", "Calls at once", { type: "number", min: 1, max: 100, value: "8", required: true }),
        textField("timeout", "Timeout", { placeholder: "10s" }),
      ),
      reasonField(),
    ],
    action: "Create webhook",
    submit: async ({ vhost, topic, url, secret, concurrency, timeout, reason }) => {
      const body = { url, secret, concurrency: Number(concurrency), timeout };
      await api.post(path`/webhooks/${vhost}/${topic.trim()}`, body, { reason, if_new: true });
      return `Later messages of ${topic.trim()} go to the webhook.`;
    },
  });
}
