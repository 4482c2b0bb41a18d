import { api, apiEvents } from "./api/client.js";
import { loginScreen } from "./app/login.js";
import { startRouter } from "./app/router.js";
import { applySavedTheme } from "./app/theme.js";
import { toastArea } from "./ui/toast.js";

/** @import { User } from "./api/types.js" */

/** @param {User} user */
function enter(user) {
  const session = new AbortController();
  /** @param {string} [note] */
  const leave = (note) => {
    session.abort();
    showLogin(note);
  };
  apiEvents.addEventListener("unauthorized", () => leave("Your session has ended. Log in to go on."), session);
  const logOut = async () => {
    await api.delete("/session");
    leave();
  };
  show(startRouter(user, logOut, session.signal));
}

/** @param {string} [note] */
function showLogin(note) {
  document.title = "Log in · Postern";
  show(loginScreen(enter, note));
  document.querySelector("input")?.focus();
}

/**
 * Replaces open dialogs and toasts too, so that nothing of one session is left for the next.
 * @param {HTMLElement} screen
 */
function show(screen) {
  toastArea.replaceChildren();
  document.body.replaceChildren(screen, toastArea);
}

applySavedTheme();
api.get("/whoami").then(enter, (error) => showLogin(error.status === 401 ? undefined : error.message));
