import { api, ApiError, apiEvents } from "./api/client.js";
import { loginScreen } from "./app/login.js";
import { followRights } from "./app/rights.js";
import { startRouter } from "./app/router.js";
import { applySavedTheme } from "./app/theme.js";
import { toast, toastArea } from "./ui/toast.js";

/** @import { User } from "./api/admin-types.js" */

const COOKIE_OUTLIVES =
  "You are logged out in this browser, but the cluster could not end the session. " +
  "A copy of its cookie would work until it expires, or until your password is changed.";

/** @param {User} user */
function enter(user) {
  const session = new AbortController();
  /** @param {string} [note] */
  const leave = (note) => {
    session.abort();
    showLogin(note);
  };
  apiEvents.addEventListener("unauthorized", () => leave("Your session has ended. Log in to go on."), session);
  followRights(user, session.signal, () => {
    session.abort();
    enter(user);
    toast(`Your rights have changed. ${user.name} now has ${user.tags.join(", ") || "no tags"}.`, "info");
  });
  show(startRouter(user, () => endSession().then(leave), session.signal));
}

/** Gives a warning if only this browser has forgotten the session. */
async function endSession() {
  try {
    await api.delete("/session");
  } catch (error) {
    if (error instanceof ApiError && error.status === 503) return COOKIE_OUTLIVES;
    throw error;
  }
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
api.get("/whoami", { rights: true }).then(enter, (error) => showLogin(error.status === 401 ? undefined : error.message));
