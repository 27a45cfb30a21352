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
  whyOf,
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
const PARKED = ["parked", "Parked"];
const FIRST = 30;
const FIRST_WAITING = 10;
const PAGE = 100;

function who(task) {
  if (["ready", "blocked"].includes(task.state)) return task.assignee && `for ${task.assignee}`;
  return task.last_holder;
}

const COLUMNS = {
  Priority: ["w-mark", (task) => priority(task.priority)],
  Id: ["w-id w-task wraps code", (task) => task.id],
  Title: [
    "wraps",
    (task) => [
      rowLink("task", task.id, task.title),
      tags(task.labels),
      task.unchanged && h("span.aside", "changed nothing"),
      task.why && h("p.aside.why", whyOf(task)),
      who(task) && h("p.aside.narrow-only", who(task), task.holder && [" · ", left(task.expires_in_s)]),
    ],
  ],
  Topic: ["w-name soft wide-only", (task) => task.topic],
  Agent: ["w-agent wraps mid-only", who],
  "Time left": ["w-time end mid-only", (task) => left(task.expires_in_s)],
};

// Parked tasks are blocked ones that wait for a person, so they have a tab too.
const isParked = (params) => params.state === "parked";

function narrowed({ holder, held_up_by: before }) {
  const all = h("a", { href: changed({ holder: null, held_up_by: null, page: null }) }, "Show all tasks");
  const text = [holder && `held by ${holder}`, before && `held up by ${before}`].filter(Boolean).join(" and ");
  return text && h("p.note", `Only the tasks ${text}. `, all);
}

function group({ state, total, tasks }, params) {
  const heading = isParked(params) ? "Parked" : STATES[state];
  const shown = params.state || state === "claimed" ? tasks : tasks.slice(0, FIRST_WAITING);
  const more = !params.state && total > shown.length;
  return h(
    "section.band",
    { key: state, "aria-label": heading },
    h(
      "h2",
      stateIcon(state),
      heading,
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
    const counts = { ...model.shown.counts, parked: model.view?.key === "tasks" && model.view.data?.parked };
    // A moment that cannot be read has only the present's counts.
    const isCounted = !params.holder && !params.held_up_by && (!params.at || Boolean(model.shown.at));
    const tab = ([state, label]) => [state, [label, isCounted && h("span.count", number(counts[state] || 0))]];
    const all = Object.entries(STATES).flatMap((one) => (one[0] === "blocked" ? [one, PARKED] : [one]));
    return [
      tabs(
        "state",
        [["", "All"], ...all.filter(([state]) => counts[state] || state === params.state).map(tab)],
        "State",
      ),
      filter("q", "Filter tasks"),
    ];
  },
  load: (read, params) =>
    read("browse_tasks", {
      ...(isParked(params) ? { parked: true } : { state: params.state }),
      holder: params.holder,
      held_up_by: params.held_up_by,
      q: params.q,
      ...(params.state ? { offset: offsetOf(params, PAGE), limit: PAGE } : { limit: FIRST }),
    }),
  render({ groups, partial }, params) {
    const note = [
      narrowed(params),
      partial && h("p.note", "The filter read only the first tasks of a very long list."),
    ];
    if (groups.length) return [note, groups.map((one) => group(one, params))];
    return params.q || params.state || narrowed(params)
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
