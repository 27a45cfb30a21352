// Tasks by state: the first of each, or one state page by page.

import { h } from "../dom.js";
import { number } from "../format.js";
import { stateIcon } from "../icons.js";
import { model } from "../model.js";
import {
  empty,
  filter,
  left,
  offsetOf,
  openable,
  pager,
  priority,
  rowLink,
  table,
  tabs,
  tags,
} from "../parts.js";
import { changed } from "../route.js";

const STATES = {
  claimed: "Claimed",
  review: "In review",
  landing: "Landing",
  failed: "Failed",
  ready: "Ready",
  blocked: "Blocked",
  done: "Done",
  cancelled: "Cancelled",
};
const FIRST = 30;
const FIRST_WAITING = 10;
const PAGE = 100;

function who(task) {
  if (["ready", "blocked"].includes(task.state)) return task.assignee && `for ${task.assignee}`;
  return task.last_holder;
}

const COLUMNS = {
  Priority: ["w-mark", (task) => priority(task.priority)],
  Id: ["w-id code", (task) => task.id],
  Title: [
    "",
    (task) => [
      rowLink("task", task.id, task.title),
      tags(task.labels),
      task.unchanged && h("span.aside", "changed nothing"),
      task.why && h("span.aside", task.why),
    ],
  ],
  Topic: ["w-name soft wide-only", (task) => task.topic],
  Agent: ["w-name mid-only", who],
  "Time left": ["w-time end", (task) => left(task.expires_in_s)],
};

function group({ state, total, tasks }, params) {
  const shown = params.state || state === "claimed" ? tasks : tasks.slice(0, FIRST_WAITING);
  const more = !params.state && total > shown.length;
  return h(
    "section.band",
    { key: state, "aria-label": STATES[state] },
    h(
      "h2",
      stateIcon(state),
      STATES[state],
      h("span.count", number(total)),
      more && h("a", { href: changed({ state, page: null }) }, `Show all ${number(total)}`),
    ),
    table(COLUMNS, shown, (task) => ({ key: task.id, ...openable("task", task.id) })),
    params.state && pager(total, PAGE),
  );
}

export default {
  title: "Tasks",
  count: ({ counts }) =>
    Object.entries(counts).reduce(
      (sum, [state, count]) => sum + (["done", "cancelled"].includes(state) ? 0 : count),
      0,
    ),
  controls(params) {
    const tab = ([state, label]) => [state, [label, h("span.count", number(model.shown.counts[state] ?? 0))]];
    return [
      tabs(
        "state",
        [
          ["", "All"],
          ...Object.entries(STATES)
            .filter(([state]) => model.shown.counts[state] || state === params.state)
            .map(tab),
        ],
        "State",
      ),
      filter("q", "Filter tasks"),
    ];
  },
  load: (read, params) =>
    read("browse_tasks", {
      state: params.state,
      q: params.q,
      ...(params.state ? { offset: offsetOf(params, PAGE), limit: PAGE } : { limit: FIRST }),
    }),
  render({ groups, partial }, params) {
    const note = partial && h("p.note", "The filter read only the first tasks of a very long list.");
    if (groups.length) return [note, groups.map((one) => group(one, params))];
    return params.q || params.state
      ? [note, empty("tasks", "No task matches", "Try other words, or another state.")]
      : empty(
          "tasks",
          "No tasks yet",
          "Add one here, with ",
          h("code", "tallyboard task add"),
          ", or have a planner do it.",
        );
  },
};
