// Adding a task, and editing any of its fields.

import { call } from "../api.js";
import { draftOf, openDialog } from "../forms.js";
import { action, list } from "./core.js";

export const PRIORITIES = ["urgent", "high", "normal", "low", "lowest"].map((name, level) => [
  String(level),
  `P${level} ${name}`,
]);

// How a field's value is shown, and how what is typed is sent.
const commas = { many: true, shown: (all) => all.join(", "), sent: (text) => list(text) };
const lines = { kind: "textarea", rows: 2, shown: (all) => all.join("\n"), sent: (text) => list(text, "\n") };
const orNobody = { sent: (text) => text.trim() || "*" };
const minutes = {
  shown: (seconds) => (seconds ? String(Math.ceil(seconds / 60)) : ""),
  sent: (text) => Number(text) * 60,
};
// The board would give its limit in seconds.
const DELAY = { type: "number", min: 0, max: 366 * 24 * 60, step: "any" };

export const fields = (id) => [
  { name: "title", label: "Title", required: true },
  {
    name: "body",
    label: "Details",
    kind: "textarea",
    hint: "All that a worker with no other context needs",
    // An empty string would leave it as it is.
    sent: (text) => text || " ",
  },
  { name: "priority", label: "Priority", options: PRIORITIES, half: true },
  { name: "assignee", label: "Assignee", hint: "anyone", pick: "agent", half: true, ...orNobody },
  { name: "after", label: "After", hint: "Ids or titles", pick: "task", without: id, half: true, ...commas },
  { name: "parent", label: "Part of", hint: "no task", pick: "task", without: id, half: true, ...orNobody },
  { name: "labels", label: "Labels", pick: "label", half: true, ...commas },
  { name: "gates", label: "Gates", pick: "gate", half: true, ...commas },
  { name: "paths", label: "Paths", hint: "Files that it changes, one a line", half: true, ...lines },
  { name: "inputs", label: "Inputs", hint: "What it builds on, one a line", pick: "entry", half: true, ...lines },
  { name: "max_attempts", label: "Attempts", number: { inputmode: "numeric", pattern: "[0-9]+" }, half: true },
  { name: "delay_s", label: "Delay in minutes", number: DELAY, half: true, ...minutes },
  { name: "review", label: "Done only after another agent's review", kind: "checkbox" },
];

export const shownOf = (task, { name, kind, shown = String }) => (kind === "checkbox" ? task[name] : shown(task[name]));

const sent = (chosen, values) =>
  Object.fromEntries(chosen.map(({ name, sent: read = (value) => value }) => [name, read(values[name])]));

// What is left empty is left to the board.
export const filledIn = (chosen, values) => sent(chosen.filter((one) => String(values[one.name]).trim()), values);

export function addTask() {
  const own = fields([]);
  own.find((one) => one.name === "priority").options = [["", "As its parent, else P2"], ...PRIORITIES];
  own.splice(
    2,
    0,
    { name: "topic", label: "Topic", hint: "As its parent, else general", pick: "topic", half: true },
    { name: "id", label: "Id", hint: "Made up if left empty", half: true },
  );
  openDialog({
    id: "add",
    title: "New task",
    fields: own,
    verb: "Add task",
    operation: "add_tasks",
    given: (values) => ({ tasks: [filledIn(own, values)] }),
    told: (reply) => [`Added ${reply.ids[0]}.`, reply.warning].filter(Boolean).join(" "),
  });
}

async function editing(id, draftId) {
  const task = await call("task_fields", { id });
  const own = fields([id])
    .filter((one) => one.name !== "delay_s" || ["ready", "blocked"].includes(task.state))
    .map((one) => ({ ...one, initial: shownOf(task, one), required: one.required || one.name === "max_attempts" }));
  // Only what the person changed, so that the holder is not told of more.
  const changed = () => own.filter((one) => (draftOf(draftId)[one.name] ?? one.initial) !== one.initial);
  return {
    fields: own,
    about: task.state === "claimed" && "Its holder keeps the claim, and is told of changes to the work.",
    given: (values) => ({ ...sent(changed(), values), id }),
    isIdle: () => !changed().length,
    expects: { if_state: task.state, unchanged_since: task.cursor },
  };
}

export const editButton = ({ id }) =>
  action("Edit", {
    id: `edit ${id}`,
    title: `Edit ${id}`,
    verb: "Save",
    operation: "edit_task",
    // It comes with the fields.
    expects: {},
    prepare: () => editing(id, `edit ${id}`),
    told: (reply) => [`Saved. ${id} is ${reply.state}.`, reply.warning].filter(Boolean).join(" "),
  });
