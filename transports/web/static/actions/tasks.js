// What a person can do with a task.

import { call } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { perform } from "../forms.js";
import { stateIcon } from "../icons.js";
import { has, may, model } from "../model.js";
import { explained } from "../parts.js";
import { action, isNow } from "./core.js";
import { editButton, PRIORITIES } from "./task_form.js";
import { verdictButtons } from "./verdicts.js";

const OVER = ["done", "cancelled"];

const isParked = (task) => task.state === "blocked" && Boolean(task.why?.startsWith("parked"));

// Planners steer any task, and other workers their own.
const steers = (task) => may("plan") || (may("work") && task.author === model.present.you.name);

// An author cannot end what another has begun.
const ends = (task) =>
  may("plan") ||
  (steers(task) &&
    !isParked(task) &&
    (!["claimed", "review", "landing"].includes(task.state) || task.holder === model.present.you.name));

const steer = (verb, task, operation, given, more) =>
  action(verb, {
    id: `${verb} ${task.id}`,
    operation,
    given: (own) => ({ ...own, ...given, id: task.id }),
    expects: { if_state: task.state, unchanged_since: task.cursor ?? model.shown.cursor },
    told: isNow(task.id),
    ...more,
  });

const effect = ({ text, tasks, total }) => [
  h("p", text),
  total > 0 &&
    h(
      "ul.affected",
      tasks.map((one) =>
        h("li", stateIcon(one.state), h("span.code", one.id), h("span.title", one.title), one.holder && h("b", one.holder)),
      ),
      total > tasks.length && h("li.soft", `and ${number(total - tasks.length)} more`),
    ),
];

// It asks first wherever others are affected, and always if there is a `word` to add.
const moveTo = (state, verb, task, word) =>
  steer(
    verb,
    task,
    "edit_task",
    { state },
    {
      isGrave: true,
      async prepare() {
        const { effects } = await call("task_effects", { id: task.id, state, if_state: task.state });
        const about = [effects.map(effect), word && h("p", word)];
        return word || effects.length ? { title: `${verb}: ${task.id}`, about } : {};
      },
    },
  );

function forceRelease(task) {
  const { id, holder, assignee } = task;
  const keep = { name: "keep_assignee", label: `Keep it assigned to ${holder}`, kind: "checkbox" };
  return steer(
    "Force release",
    task,
    "take_back_task",
    { holder },
    {
      title: `Force release: ${id}`,
      about: `${holder} loses the claim, and the task goes back in the queue for ${
        assignee && assignee !== holder ? assignee : "anyone"
      }. It spends no attempt.`,
      fields: assignee === holder ? [keep] : [],
      isGrave: true,
    },
  );
}

const answer = (task) =>
  steer(
    "Answer",
    task,
    "edit_task",
    {},
    {
      title: `Answer: ${task.id}`,
      about: explained(task),
      fields: [{ name: "note", label: "What later holders are told", kind: "textarea", required: true }],
    },
  );

export function taskButtons(task) {
  const { state } = task;
  const reopens = [...OVER, "failed"].includes(state)
    ? steers(task)
    : may("plan") && (state === "landing" || isParked(task));
  return [
    state === "review" && verdictButtons(task),
    may("plan") && isParked(task) && answer(task),
    reopens && moveTo("open", "Reopen", task),
    may("plan") && state === "claimed" && forceRelease(task),
    ends(task) &&
      ![...OVER, "review"].includes(state) &&
      moveTo("cancelled", "Cancel task", task, "A cancelled task can be reopened."),
  ];
}

const addNote = (task) =>
  steer(
    "Add a note",
    task,
    "edit_task",
    {},
    {
      title: `Note on ${task.id}`,
      about: { failed: "This reopens the task.", claimed: `${task.holder} is told by mail.` }[task.state],
      fields: [{ name: "note", label: "What its holders are told", kind: "textarea", required: true }],
    },
  );

const markDone = (task) =>
  steer(
    "Mark done",
    task,
    "finish_task",
    {},
    {
      title: `Mark done: ${task.id}`,
      about: [
        "For work that was done outside the board. Tasks that come after it can start.",
        task.holder && ` ${task.holder} loses the claim.`,
        task.review && " It gets no review.",
      ],
      fields: [
        { name: "digest", label: "What came of it", kind: "textarea", rows: 3, hint: "For later tasks" },
        has("settle") && { name: "without_landing", label: "It is merged, or needs no code", kind: "checkbox" },
      ].filter(Boolean),
    },
  );

// Those that belong only where the task is shown whole. It `waits` if another task or a gate holds it back.
export function editingButtons(task, waits) {
  const isOpen = ["ready", "blocked", "claimed", "failed"].includes(task.state);
  return [
    steers(task) && editButton(task),
    may("plan") && isOpen && !isParked(task) && addNote(task),
    may("plan") && isOpen && !waits && (!task.review || has("settle")) && markDone(task),
  ];
}

export function prioritySelect(task) {
  if (!steers(task) || OVER.includes(task.state)) return PRIORITIES[task.priority][1];
  const onchange = ({ target: { value } }) => {
    task.priority = Number(value);
    perform({
      id: `priority ${task.id} ${value}`,
      operation: "edit_task",
      given: () => ({ id: task.id, priority: value }),
      expects: { if_state: task.state },
      told: () => `${task.id} is now P${value}.`,
    });
  };
  const options = PRIORITIES.map(([value, text]) => h("option", { value }, text));
  return h("select", { "aria-label": "Priority", value: task.priority, onchange }, options);
}
