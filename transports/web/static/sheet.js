// The parts of a view that is a sheet of cards: figures at its head, headed groups, and rows with actions.

import { h } from "./dom.js";
import { openable, rowLink } from "./parts.js";

// `aside` follows the heading, and `end` stands at the other end of its line.
export const group = (heading, { aside, end }, ...content) =>
  h(
    "section.group",
    { key: heading, "aria-label": heading },
    h(".group-head", h("h2", heading), aside && h("span.count", aside), end && h("span.group-end", end)),
    content,
  );

export const figure = (label, value) => h(".tile", { key: label }, h("span", label), h("b", value));

export const figures = (...tiles) => h(".flow.figures.card", tiles);

// `opens` is the kind and name of its panel, if it has one.
export function item({ key, opens, mark, title, aside, text, more, buttons }) {
  return h(
    "li.item",
    { key, ...(opens && openable(...opens)) },
    mark,
    h(
      ".item-text",
      h(".item-head", opens ? rowLink(...opens, title) : h("b", title), h("span.aside", aside)),
      h("p", text),
      more,
    ),
    h(".buttons", buttons),
  );
}
