// The way through what is read in pages, to either end.

import { h } from "./dom.js";
import { changed } from "./route.js";

// `turns` maps a label to the value that it gives `param`, or to false where it leads nowhere.
export function turning(label, param, where, turns) {
  const links = Object.entries(turns)
    .filter(([, value]) => value !== false)
    .map(([text, value]) => h("a.button", { key: text, href: changed({ [param]: value?.toString() }) }, text));
  return links.length > 0 && h("nav.pager.turning", { key: label, "aria-label": label }, h("span", where), links);
}

// For pages that are counted from 0.
export const numbered = (page, pages, [first, back, on, last] = ["First", "Previous", "Next", "Last"]) => ({
  [first]: page > 1 && 0,
  [back]: page > 0 && page - 1,
  [on]: page < pages - 1 && page + 1,
  [last]: page < pages - 2 && pages - 1,
});

// A number from the address, which anyone may have typed.
export const counter = (text) => (/^[0-9]{1,9}$/.test(text ?? "") ? Number(text) : undefined);
