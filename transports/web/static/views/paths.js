// Path claims, and who is queueing for them.

import { pathButton } from "../actions/paths.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { badge, empty, filter, left, link, onward, openable, rowLink, table } from "../parts.js";
import { changed } from "../route.js";
import { counter } from "../turning.js";

const BUDGET_TOKENS = 6000;

const shared = (one) => one.shared && badge("shared", "ready");

// The place that the agent was told: only waiters for the same paths count.
export const placeOf = ({ place, behind }) => `Place ${place}${behind ? `, behind ${behind.join(", ")}` : ""}`;

export const wanted = (one) => [
  one.paths.map((path) => [link("path", path), " "]),
  one.more_paths && h("span.soft", `and ${number(one.more_paths)} more`),
  shared(one),
];

const reason = ["soft wide-only", (one) => one.reason];

const CLAIMS = {
  Path: ["code wraps", (one) => [rowLink("path", one.path, one.path), shared(one)]],
  Holder: ["w-name wraps", (one) => one.agent],
  Reason: reason,
  "Time left": ["w-time end wraps", (one) => left(one.expires_in_s) ?? h("span.soft", "until done")],
  Release: ["w-button end unheaded mid-only", pathButton],
};
const QUEUE = {
  "Waits for": ["", (one) => [h(".line", wanted(one)), h("p.aside", placeOf(one))]],
  Agent: ["w-name wraps", (one) => one.agent],
  Reason: reason,
  "Time left": ["w-time unheaded", () => null],
  Release: ["w-button unheaded mid-only", () => null],
};

export default {
  title: "Paths",
  controls: () => filter("path", "Overlapping a path"),
  load: (read, params) =>
    read("status", {
      view: "paths",
      path: params.path?.trim(),
      holder: params.holder,
      page: params.page,
      budget_tokens: BUDGET_TOKENS,
    }),
  render({ paths = [], queue = [], omitted = 0, next_page: next }, params) {
    const before = counter(/^paths\.(\d+)$/.exec(params.page)?.[1]) ?? 0;
    const total = before + paths.length + omitted;
    const range = paths.length < total ? `${number(before + 1)}–${number(before + paths.length)} of ` : "";
    const all = h("a", { href: changed({ holder: null, page: null }) }, "Show all claims");
    if (!paths.length && !queue.length && !params.page && !params.holder) {
      return empty(
        "paths",
        params.path ? "Nobody holds that path" : "No path is claimed",
        "Agents claim files and folders before they edit them.",
      );
    }
    const band = (heading, count, rows) =>
      h(
        "section.band",
        { key: heading, "aria-label": heading },
        h("h2", heading, h("span.count", count)),
        rows,
      );
    return [
      params.holder && h("p.note", `Only the claims of ${params.holder}. `, all),
      queue.length > 0 &&
        band(
          "Queue",
          number(queue.length),
          table(QUEUE, queue, (one) => ({ key: one.agent })),
        ),
      paths.length > 0 &&
        band(
          "Claims",
          range + number(total),
          table(CLAIMS, paths, (one) => ({ key: `${one.agent} ${one.path}`, ...openable("path", one.path) })),
        ),
      onward(next),
    ];
  },
};
