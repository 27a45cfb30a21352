// Light, dark, or as the system has it.

const THEMES = ["auto", "light", "dark"];

export const theme = () => document.documentElement.dataset.theme;

export function applyTheme(chosen) {
  try {
    if (chosen) localStorage.setItem("theme", chosen);
    chosen = localStorage.getItem("theme");
  } catch {
    // Where storage is switched off, the choice lasts until the page is closed.
  }
  document.documentElement.dataset.theme = THEMES.includes(chosen) ? chosen : "auto";
}

export const nextTheme = () => applyTheme(THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
