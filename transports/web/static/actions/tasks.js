// What a person can do with a task.

import { h } from "../dom.js";
import { openDialog, perform } from "../forms.js";
import { may, model } from "../model.js";
import { action, isNow, list } from "./core.js";
import { verdictButtons } from "./verdicts.js";

export const PRIORITIES = ["urgent", "high", "normal", "low", "lowest"].map((name, level) => [
  String(level),
  `P${level} ${name}`,
]);

export function addTask() {
  openDialog({
    id: "add",
    title: "New task",
    fields: [
      { name: "title", label: "Title", required: true },
      {
        name: "body",
        label: "Details",
        kind: "textarea",
        hint: "All that a worker with no other context needs",
      },
      { name: "topic", label: "Topic", hint: "general", half: true, pick: "topic" },
      { name: "priority", label: "Priority", options: PRIORITIES, initial: "2", half: true },
      { name: "after", label: "After", hint: "t1, t2", half: true, pick: "task", many: true },
      { name: "assignee", label: "Assignee", hint: "anyone", half: true, pick: "agent" },
      { name: "paths", label: "Paths", hint: "src/api/, README.md", half: true },
      { name: "labels", label: "Labels", half: true },
      { name: "review", label: "Done only after another agent's review", kind: "checkbox" },
    ],
    verb: "Add task",
    operation: "add_tasks",
    given: (own) => ({
      tasks: [{ ...own, after: list(own.after), paths: list(own.paths), labels: list(own.labels) }],
    }),
    told: (reply) => `Added ${reply.ids[0]}.`,
  });
}

// Planners steer any task, and other workers their own.
const steers = (task) => may("plan") || (may("work") && task.author === model.present.you.name);

const asSeen = (task) => ({ if_state: task.state, unchanged_since: model.shown.cursor });

export function prioritySelect(task) {
  if (!steers(task) || ["done", "cancelled"].includes(task.state)) return PRIORITIES[task.priority][1];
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

export function taskButtons(task) {
  const { id, state } = task;
  const isParked = task.why?.startsWith("parked");
  const isStuck = ["failed", "cancelled", "done"].includes(state) || isParked;
  const steer = (verb, operation, given, about, more) =>
    action(verb, {
      id: `${verb} ${id}`,
      title: about && `${verb}: ${id}`,
      about,
      operation,
      given: (own) => ({ ...own, ...given, id }),
      expects: asSeen(task),
      told: isNow(id),
      isGrave: true,
      ...more,
    });
  return [
    state === "review" && verdictButtons(task),
    state === "landing" &&
      steers(task) &&
      steer("Reopen", "edit_task", { state: "open" }, "Its commit leaves the merge queue, and the task is offered again."),
    may("plan") &&
      isParked &&
      steer("Answer", "edit_task", {}, task.why, {
        fields: [{ name: "note", label: "What later holders are told", kind: "textarea", required: true }],
        isGrave: false,
      }),
    steers(task) && isStuck && steer("Reopen", "edit_task", { state: "open" }),
    may("plan") &&
      state === "claimed" &&
      steer(
        "Force release",
        "take_back_task",
        { holder: task.holder },
        `${task.holder} loses the claim, and the task goes back in the queue.`,
      ),
    steers(task) &&
      !["done", "cancelled", "review"].includes(state) &&
      steer("Cancel task", "edit_task", { state: "cancelled" }, "Tasks that come after it stay blocked. It can be reopened."),
  ];
}
