// Charts of spend, as SVG. Across they are in per cent, so that they fit any width and their text keeps its size.

import { h } from "./dom.js";
import { number } from "./format.js";

const HEIGHT = 170;
const UNKNOWN_HEIGHT = 22;
const MOST_LABELS = 8;
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 }).format;

// `size` is undefined where nothing is known, and `isFloor` says that more was used than is known.
export const MEASURES = {
  usd: {
    name: "Cost",
    size: (spend) => spend.cost_usd,
    isFloor: (spend) => Boolean(spend.partial || spend.unpriced_tokens),
    words: (spend) => spend.cost,
    tick: (value) => `$${COMPACT(value)}`,
  },
  tokens: {
    name: "Tokens",
    size: (spend) => spend.tokens,
    isFloor: (spend) => Boolean(spend.partial),
    words: ({ tokens, partial }) =>
      tokens === undefined ? "unknown" : `${partial ? "at least " : ""}${number(tokens)}`,
    tick: COMPACT,
  },
};

const percent = (share) => `${(100 * share).toFixed(3)}%`;

// Round values from 0 to the first that is no less than `most`.
function ticks(most) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = power * [1, 2, 5, 10].find((one) => 4 * one * power >= most * 0.999999);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

// `bars` are {label, name, spend}, with no spend where nobody worked. `limit` is {value, label}.
export function columns(bars, measure, { label, limit }) {
  const sizes = bars.map(({ spend }) => spend && measure.size(spend));
  const most = Math.max(0, ...sizes.filter(Boolean), limit?.value ?? 0);
  const marks = most ? ticks(most) : [];
  const y = (value) => HEIGHT * (1 - value / (marks.at(-1) ?? 1));
  const each = 1 / bars.length;
  const width = Math.min(0.7 * each, 0.06);
  const every = Math.ceil(bars.length / MOST_LABELS);

  const rule = (value) => [
    h("line.rule", { key: value, x2: "100%", y1: y(value), y2: y(value) }),
    h("text.tick", { key: value, x: -8, y: y(value) + 4 }, measure.tick(value)),
  ];
  const column = ({ label: under, name, spend }, index) => {
    const [size, middle] = [sizes[index], (index + 0.5) * each];
    const across = { x: percent(middle - width / 2), width: percent(width), rx: 2 };
    const top = size ? Math.min(y(size), HEIGHT - 2) : HEIGHT;
    const fromEnd = bars.length - 1 - index;
    return h(
      "g.column",
      { key: name },
      h("title", `${name}: ${spend ? measure.words(spend) : "no usage"}`),
      h("rect.slot", { x: percent(index * each), width: percent(each), height: HEIGHT }),
      size > 0 && h("rect.known", { ...across, y: top, height: HEIGHT - top }),
      spend &&
        (size === undefined || measure.isFloor(spend)) && [
          h("rect.unknown", { ...across, y: top - UNKNOWN_HEIGHT, height: UNKNOWN_HEIGHT - 1 }),
          h("text.doubt", { x: percent(middle), y: top - 7 }, "?"),
        ],
      fromEnd % every === 0 &&
        h("text.under", { x: percent(middle), y: HEIGHT + 18, class: (fromEnd / every) % 2 ? "spare" : null }, under),
    );
  };
  return h(
    "svg.columns",
    { role: "img", "aria-label": label, height: HEIGHT },
    marks.map(rule),
    h("line.base", { x2: "100%", y1: HEIGHT, y2: HEIGHT }),
    bars.map(column),
    limit && [
      h("line.limit", { x2: "100%", y1: y(limit.value), y2: y(limit.value) }),
      h("text.limit", { x: 4, y: y(limit.value) - 6 }, limit.label),
    ],
  );
}

// One bar, for a row that gives its figure in words beside it. A dashed outline stands for what is unknown.
export function bar(share, { isUnsure, tone, hasTrack } = {}) {
  const known = Math.min(1, share);
  return h(
    "svg.share",
    { "aria-hidden": "true", height: 10, "data-tone": tone ?? "claimed" },
    hasTrack && h("rect.whole", { width: "100%", height: 10, rx: 2 }),
    known > 0 && h("rect.known", { width: percent(Math.max(known, 0.005)), height: 10, rx: 2 }),
    isUnsure && h("rect.unknown", { x: percent(known), y: 0.5, width: 16, height: 9, rx: 2 }),
  );
}

// `rows` are {name, spend}, and `named` makes the first cell.
export function shares(heading, rows, measure, named) {
  const most = Math.max(0, ...rows.map(({ spend }) => measure.size(spend) ?? 0));
  const row = (one) => {
    const size = measure.size(one.spend);
    return h(
      "tr",
      { key: one.name },
      h("th", { scope: "row" }, named(one)),
      h("td.plot", bar(size ? size / most : 0, { isUnsure: size === undefined || measure.isFloor(one.spend) })),
      h("td.end", { class: size === undefined && "soft" }, measure.words(one.spend)),
    );
  };
  return h(
    "table.shares",
    h(
      "thead",
      h("tr", h("th", { scope: "col" }, heading), h("td.plot"), h("th.end", { scope: "col" }, measure.name)),
    ),
    h("tbody", rows.map(row)),
  );
}
