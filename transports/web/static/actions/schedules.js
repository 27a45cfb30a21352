// Adding, editing and removing schedules.

import { call } from "../api.js";
import { moment } from "../format.js";
import { may } from "../model.js";
import { action } from "./core.js";
import { fields, filledIn, shownOf } from "./task_form.js";

const UNITS = [
  ["1", "Seconds"],
  ["60", "Minutes"],
  ["3600", "Hours"],
  ["86400", "Days"],
];
const NAME = { name: "name", label: "Name", hint: "triage", required: true };
const NOT_REPEATED = ["parent", "delay_s"];

function timingFields({ every_ms: ms, cron, tz = Intl.DateTimeFormat().resolvedOptions().timeZone }) {
  const unit = ms ? (UNITS.findLast(([seconds]) => ms % (seconds * 1000) === 0) ?? UNITS[0])[0] : "3600";
  return [
    { name: "every_s", label: "Every", hint: "6", initial: ms && String(ms / 1000 / unit), half: true },
    { name: "unit", label: "Unit", options: UNITS, initial: unit, half: true },
    { name: "cron", label: "Or by cron", hint: "0 6 * * mon", initial: cron, half: true },
    { name: "tz", label: "Cron's time zone", initial: tz, half: true },
  ];
}

function taskFields(task) {
  const changes = { title: { label: "Title of each task", half: true }, body: { rows: 2 }, priority: { initial: "2" } };
  const own = fields([]).filter((one) => !NOT_REPEATED.includes(one.name));
  own.splice(1, 0, { name: "topic", label: "Topic", hint: "general", pick: "topic", half: true });
  // Those of several lines stand side by side.
  const place = (one) => (one.kind && one.name !== "body" ? 1 : 0);
  own.sort((one, other) => place(one) - place(other));
  return own.map((one) => ({ ...one, ...changes[one.name], ...(one.name in task && { initial: shownOf(task, one) }) }));
}

function form(known, timing, task) {
  const own = taskFields(task);
  const given = ({ name = known, every_s: every, unit, cron, tz, ...values }) => ({
    name,
    // What is no number goes as it is, for the board to refuse.
    every_s: every.trim() && (Number.isFinite(Number(every)) ? every * unit : every),
    cron,
    tz: cron && tz,
    task: filledIn(own, values),
  });
  return {
    fields: [...(known ? [] : [NAME]), ...timingFields(timing), ...own],
    operation: "add_schedule",
    given,
    told: (reply) => `The next turn of ${reply.schedule} is at ${moment(reply.next_at)}.`,
  };
}

export const addScheduleButton = () =>
  may("plan") &&
  action("Add a schedule", {
    ...form(null, {}, {}),
    id: "add schedule",
    title: "Add a schedule",
    verb: "Add schedule",
    expects: {},
  });

async function editing(name) {
  const [one] = (await call("browse_schedules", { name })).schedules;
  const { timing, title, body, topic } = one;
  if (!timing) return { content: "Its task names others outside your topics, so you cannot edit it." };
  return { ...form(name, timing, { ...one.fields, title, body, topic }), expects: { replace_seq: one.seq } };
}

export const editScheduleButton = ({ schedule }) =>
  may("plan") &&
  action("Edit", {
    id: `edit schedule ${schedule}`,
    title: `Edit the schedule ${schedule}`,
    about: "Tasks that it has already added stay as they are.",
    verb: "Save",
    // It comes with the fields.
    expects: {},
    prepare: () => editing(schedule),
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
