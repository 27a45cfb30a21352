// Entries, newest first or by search.

import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { age, badge, empty, filter, meter, onward, openable, rowLink, table, tabs } from "../parts.js";

const BUDGET_TOKENS = 6000;

const FOUND = {
  Entry: [
    "",
    (one) => [
      h(".line.code", rowLink("entry", one.uri, one.uri), h("span.soft", `@${one.version}`)),
      h("p.aside", one.digest),
      one.snippet && h("p.aside.code", one.snippet),
    ],
  ],
  Status: ["w-status", (one) => badge(one.status)],
  Trust: ["w-time mid-only", (one) => h("span.left", meter(one.trust / 100, one.status), String(one.trust))],
  Tokens: ["w-time end soft wide-only", (one) => number(one.tokens)],
};
const LISTED = {
  ...FOUND,
  Author: ["w-name wide-only", (one) => one.author],
  Written: ["w-time soft mid-only", (one) => age(one.age_s)],
};

export default {
  title: "Entries",
  count: (overview) => overview.entries,
  controls: () => [
    tabs(
      "hidden",
      [
        ["", "Current"],
        ["true", "Refuted, superseded, archived"],
      ],
      "Which",
    ),
    filter("q", "Search entries"),
  ],
  async load(read, { q, hidden, page }) {
    const paging = { page, budget_tokens: BUDGET_TOKENS };
    return q?.trim()
      ? read("search_keys", { q, only: "entries", ...paging })
      : read("list_keys", { mode: "table", hidden, ...paging });
  },
  render({ entries = [], found, unsearched, partly_searched: partly, next_page: next }) {
    const isSearch = found !== undefined;
    const gaps = [
      unsearched && `This search of the past left out ${counted(unsearched, "entry", "entries")}.`,
      partly && `This search covered only part of ${counted(partly, "large entry", "large entries")}.`,
    ].filter(Boolean);
    const note = gaps.length ? h("p.note", gaps.join(" ")) : undefined;
    if (!entries.length) {
      return [
        note,
        empty(
          "entries",
          isSearch ? "No entry matches" : "No entries here",
          "Agents store findings, decisions and results as entries.",
        ),
        onward(next),
      ];
    }
    return [
      note,
      table(isSearch ? FOUND : LISTED, entries, (one) => ({ key: one.uri, ...openable("entry", one.uri) })),
      onward(next),
    ];
  },
};
