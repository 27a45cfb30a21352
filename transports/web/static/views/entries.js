// Entries, newest first or by search.

import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { age, badge, empty, filter, meter, onward, openable, rowLink, table, tabs } from "../parts.js";
import { counter, numbered, turning } from "../turning.js";

const BUDGET_TOKENS = 6000;
const FOUND_PER_PAGE = 10;
// A search ranks no more than this for any one word.
const MOST_RANKED = 500;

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
  Author: ["w-name wraps wide-only", (one) => one.author],
  Written: ["w-time soft mid-only", (one) => age(one.age_s)],
};

const entriesIn = (count) => counted(count, "entry", "entries");

const which = ({ hidden }) => (hidden === "logs" ? { kind: "output" } : { hidden: hidden === "true" });

function searched({ found, partial, unsearched, partly_searched: partly, warning }) {
  const count = found > MOST_RANKED ? `Over ${MOST_RANKED} entries` : entriesIn(found);
  return [
    partial ? `No entry has all of that. ${count} came close.` : `${count} found.`,
    unsearched && `This search of the past left out ${entriesIn(unsearched)}.`,
    partly && `This search covered only part of ${counted(partly, "large entry", "large entries")}.`,
    !partly && warning,
  ];
}

function listed({ entries = [], omitted }, { page }) {
  if (!page) return [entriesIn(entries.length + (omitted ?? 0)), omitted && `(the newest ${entries.length} here)`];
  return [`${entriesIn(entries.length)} here`, omitted && `and ${number(omitted)} older`];
}

function foundPages({ found, entries = [] }, page) {
  const first = page * FOUND_PER_PAGE;
  const where = entries.length > 0 && `${number(first + 1)}–${number(first + entries.length)} of ${number(found)}`;
  return turning("Pages", "page", where, numbered(page, Math.ceil(found / FOUND_PER_PAGE)));
}

export default {
  title: "Entries",
  count: (overview) => overview.entries,
  controls: () => [
    tabs(
      "hidden",
      [
        ["", "Current"],
        ["true", "Refuted, superseded, archived"],
        ["logs", "Logs"],
      ],
      "Which",
    ),
    filter("q", "Search entries"),
  ],
  load(read, params) {
    const { q, page } = params;
    if (!q?.trim()) return read("list_keys", { mode: "table", ...which(params), page, budget_tokens: BUDGET_TOKENS });
    const from = `entries.${(counter(page) ?? 0) * FOUND_PER_PAGE}`;
    return read("search_keys", { q, only: "entries", ...which(params), page: from, budget_tokens: 3 * BUDGET_TOKENS });
  },
  render(reply, params) {
    const { entries = [] } = reply;
    const isSearch = reply.found !== undefined;
    const tally = (isSearch ? searched(reply) : listed(reply, params)).filter(Boolean).join(" ");
    const advice = isSearch
      ? "A search covers only the tab that is chosen."
      : "Agents store findings, decisions and results as entries.";
    return [
      (isSearch || entries.length > 0) && h("p.tally", { role: isSearch && "status" }, tally),
      entries.length
        ? table(isSearch ? FOUND : LISTED, entries, (one) => ({ key: one.uri, ...openable("entry", one.uri) }))
        : empty("entries", isSearch ? "No entry matches" : "No entries here", advice),
      isSearch ? foundPages(reply, counter(params.page) ?? 0) : onward(reply.next_page, "page", "Older"),
    ];
  },
};
