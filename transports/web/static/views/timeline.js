// Who worked on what, and when: a lane for each agent.

import { h } from "../dom.js";
import { day, minute, moment, span, stateOf } from "../format.js";
import { model } from "../model.js";
import { empty, tabs } from "../parts.js";
import { isOpen, opening } from "../route.js";

const RANGES = [
  ["900", "15 min"],
  ["", "1 hour"],
  ["21600", "6 hours"],
  ["86400", "24 hours"],
  ["604800", "7 days"],
];
// Each outcome's words and colour. Hatching gives a colour a second meaning.
const OUTCOMES = {
  held: ["held", "claimed"],
  review: ["in review", "review"],
  landing: ["landing", "landing"],
  done: ["done", "done"],
  reopened: ["handed in, then reopened", "ready", "hatched"],
  deferred: ["must wait for another task", "ready"],
  contested: ["sent back", "review", "hatched"],
  rejected: ["did not land", "failed", "hatched"],
  failed: ["failed", "failed"],
  blocked: ["parked", "paused"],
  expired: ["expired", "paused", "hatched"],
  lapsed: ["never taken up", "paused", "hatched"],
  taken: ["taken away", "claimed", "hatched"],
  returned: ["given up", "cancelled"],
  cancelled: ["cancelled", "cancelled", "hatched"],
};
const DAY_MS = 86_400_000;
const STEPS_MS = [3, 10, 60, 240, 1440].map((minutes) => minutes * 60_000);
const MOST_TICKS = 8;

function ticks(from, to) {
  const step =
    STEPS_MS.find((one) => (to - from) / one <= MOST_TICKS) ??
    Math.ceil((to - from) / MOST_TICKS / DAY_MS) * DAY_MS;
  const zone = new Date(to).getTimezoneOffset() * 60_000;
  const found = [];
  for (let at = Math.ceil((from - zone) / step) * step + zone; at < to; at += step)
    found.push([at, step < DAY_MS ? minute(at) : day(at)]);
  return found;
}

function lane(agent, spans, share, to) {
  // An agent that holds several tasks at once gets a row for each.
  const ends = [];
  const bar = ({ id, title, fence, start, end = to, outcome = "held", unchanged }) => {
    const free = ends.findIndex((last) => last <= start);
    const row = free < 0 ? ends.length : free;
    ends[row] = end;
    const [words, tone, pattern] = OUTCOMES[outcome];
    const result = stateOf({ state: words, unchanged });
    const told = `${id} ${title}: ${result}, ${span((end - start) / 1000)} from ${moment(start)}`;
    const vars = { from: share(start), to: share(end), row };
    const props = {
      key: fence,
      href: opening("task", id),
      class: [pattern, isOpen("task", id) && "current"].filter(Boolean).join(" "),
      "data-tone": tone,
    };
    return h("a.bar.stop", { ...props, title: told, "aria-label": told, vars }, h("span", title, outcome !== "held" && h("i", ` · ${words}`)));
  };
  const bars = spans.map(bar);
  return h(".lane", { key: agent, vars: { rows: ends.length } }, h("b", agent), h(".track", bars));
}

// Only of what is drawn.
function legend(data) {
  const drawn = new Set(data?.spans?.map((one) => one.outcome ?? "held"));
  const item = ([, [words, tone, pattern]]) => h("span", h("i.swatch", { "data-tone": tone, class: pattern }), words);
  return h("span.legend", Object.entries(OUTCOMES).filter(([outcome]) => drawn.has(outcome)).map(item));
}

export default {
  title: "Timeline",
  controls: () => [tabs("last", RANGES, "Period"), legend(model.view?.key === "timeline" && model.view.data)],
  load: (read, params) => read("timeline", { last_s: params.last }),
  render({ spans, from, to, complete_from: completeFrom }) {
    if (!spans.length) return empty("timeline", "Nobody held a task in this period", "Choose a longer one.");
    const share = (at) => Math.max(0, Math.min(1, (at - from) / (to - from)));
    const lanes = [...Map.groupBy(spans, (one) => one.agent)].sort(([a], [b]) =>
      a.localeCompare(b, "en", { numeric: true }),
    );
    const axis = ticks(from, to);
    return [
      completeFrom &&
        h(
          "p.note",
          `Too much happened to draw it all. Claims that ended before ${moment(completeFrom)} are left out.`,
        ),
      h(
        ".timeline",
        h(
          ".axis",
          axis.map(([at, label]) => h("span", { key: at, vars: { from: share(at) } }, label)),
        ),
        h(
          ".rules",
          axis.map(([at]) => h("i", { key: at, vars: { from: share(at) } })),
        ),
        lanes.map(([agent, own]) => lane(agent, own, share, to)),
      ),
    ];
  },
};
