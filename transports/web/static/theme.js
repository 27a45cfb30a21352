// Light, dark, or as the system has it.

import { stored } from "./stored.js";

const THEMES = ["auto", "light", "dark"];
const chosen = stored("theme");

export const theme = () => (THEMES.includes(chosen.get()) ? chosen.get() : "auto");

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

export function nextTheme() {
  chosen.set(THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  applyTheme();
}
