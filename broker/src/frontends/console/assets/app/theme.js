const STORAGE_KEY = "postern.theme";

/** Until the user chooses, the style sheet follows the system. */
export function applySavedTheme() {
  const saved = localStorage.getItem(STORAGE_KEY);
  if (saved) document.documentElement.dataset.theme = saved;
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const current = document.documentElement.dataset.theme ?? system;
  localStorage.setItem(STORAGE_KEY, current === "dark" ? "light" : "dark");
  applySavedTheme();
}
