import { api } from "../api/client.js";
import { h } from "../lib/dom.js";
import { submitButton } from "../ui/button.js";
import { textField } from "../ui/fields.js";
import { form } from "../ui/form.js";
import { notice } from "../ui/notice.js";
import { brand } from "./shell.js";

/**
 * @param {(user: import("../api/admin-types.js").User) => void} onLogin
 * @param {string} [note]
 */
export function loginScreen(onLogin, note) {
  const credentials = form({
    fields: [
      textField("username", "User name", { required: true, autocomplete: "username" }),
      textField("password", "Password", { required: true, type: "password", autocomplete: "current-password" }),
    ],
    buttons: submitButton("Log in"),
    submit: async (values) => onLogin(await api.post("/session", values, { rights: true })),
  });
  const panel = [brand(), h("h1", {}, "Log in to the console"), note && notice("warning", note), credentials];
  return h("main", { class: "login" }, h("div", { class: "card stack" }, panel));
}
