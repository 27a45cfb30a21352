// Adding and removing schedules.

import { moment } from "../format.js";
import { may } from "../model.js";
import { action, list } from "./core.js";
import { PRIORITIES } from "./tasks.js";

const UNITS = [
  ["60", "Minutes"],
  ["3600", "Hours"],
  ["86400", "Days"],
];

function given({ name, every_s: every, unit, cron, tz, ...task }) {
  // What is no number goes as it is, for the board to refuse.
  const interval = every.trim() && (Number.isFinite(Number(every)) ? every * unit : every);
  const lists = Object.fromEntries(["labels", "paths", "gates"].map((one) => [one, list(task[one])]));
  return { name, every_s: interval, cron, tz: cron && tz, task: { ...task, ...lists } };
}

export const addScheduleButton = () =>
  may("plan") &&
  action("Add a schedule", {
    id: "add schedule",
    title: "Add a schedule",
    fields: [
      { name: "name", label: "Name", hint: "triage", required: true, half: true },
      { name: "title", label: "Title of each task", required: true, half: true },
      { name: "every_s", label: "Every", hint: "6", half: true },
      { name: "unit", label: "Unit", options: UNITS, initial: "3600", half: true },
      { name: "cron", label: "Or by cron", hint: "0 6 * * mon", half: true },
      { name: "tz", label: "Cron's time zone", initial: Intl.DateTimeFormat().resolvedOptions().timeZone, half: true },
      { name: "body", label: "Details", kind: "textarea", rows: 2 },
      { name: "topic", label: "Topic", hint: "general", half: true, pick: "topic" },
      { name: "priority", label: "Priority", options: PRIORITIES, initial: "2", half: true },
      { name: "assignee", label: "Assignee", hint: "anyone", half: true, pick: "agent" },
      { name: "gates", label: "Gates", half: true, pick: "gate", many: true },
      { name: "paths", label: "Paths", half: true },
      { name: "labels", label: "Labels", half: true, pick: "label", many: true },
      { name: "review", label: "Done only after another agent's review", kind: "checkbox" },
    ],
    verb: "Add schedule",
    operation: "add_schedule",
    given,
    expects: {},
    told: (reply) => `The next turn of ${reply.schedule} is at ${moment(reply.next_at)}.`,
  });

export const removeScheduleButton = ({ schedule, seq }) =>
  may("plan") &&
  action("Remove", {
    id: `remove schedule ${schedule} ${seq}`,
    title: `Remove the schedule ${schedule}`,
    about: "It adds no more tasks. Those that it has added stay.",
    operation: "remove_schedule",
    given: () => ({ name: schedule }),
    expects: { if_seq: seq },
    told: () => `${schedule} is removed.`,
    isGrave: true,
  });
