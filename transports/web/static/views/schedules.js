// Gates, which hold work until a person says so, and schedules, which add it.

import { addGateButton, gateButton } from "../actions/gates.js";
import { addScheduleButton, editScheduleButton, removeScheduleButton } from "../actions/schedules.js";
import { h } from "../dom.js";
import { counted, number, span } from "../format.js";
import { icon } from "../icons.js";
import { now } from "../model.js";
import { badge, link, offsetOf, pager, since, time } from "../parts.js";
import { group, item } from "../sheet.js";

const PAGE = 25;

export const gateTone = (gate) => (gate.state === "open" ? "done" : "paused");

function gate(one) {
  const waiting = one.holds?.map((id, index) => [index > 0 && ", ", link("task", id)]);
  return item({
    key: one.gate,
    opens: ["gate", one.gate],
    mark: icon("gate", gateTone(one)),
    title: one.gate,
    aside: [badge(one.state, gateTone(one)), one.by && [` by ${one.by} · `, since(one.at)]],
    text: [
      one.tasks ? `${counted(one.tasks, "task")} behind it. ` : "No unfinished task has it. ",
      waiting && ["Next in line: ", waiting, ". "],
      one.reason,
    ],
    buttons: gateButton(one),
  });
}

export const nextTurn = ({ next_at: at }) => [time(at), at > now() && `, in ${span((at - now()) / 1000)}`];

const schedule = (one) =>
  item({
    key: `${one.schedule} ${one.seq}`,
    opens: ["schedule", one.schedule],
    mark: icon("schedules", "claimed"),
    title: one.title,
    aside: [h("span.code", one.schedule), ` · ${one.when}`],
    text: ["Next turn: ", nextTurn(one), ". ", one.last && ["Its last task, ", link("task", one.last), `: ${one.state}.`]],
    buttons: [editScheduleButton(one), removeScheduleButton(one)],
  });

const cards = (rows, draw, none) => h("ul.card", rows.length ? rows.map(draw) : h("li.none", none));

export default {
  title: "Gates & schedules",
  load: (read, params) =>
    Promise.all([read("browse_gates", { offset: offsetOf(params, PAGE), limit: PAGE }), read("browse_schedules")]),
  render: ([{ gates, total }, { schedules }]) =>
    h(
      ".sheet",
      group(
        "Gates",
        { aside: number(total), end: addGateButton() },
        cards(gates, gate, "A gate holds tasks until you open it."),
        pager(total, PAGE),
      ),
      group(
        "Schedules",
        { aside: number(schedules.length), end: addScheduleButton() },
        cards(schedules, schedule, "A schedule adds a task at intervals or at set times, unless its last one is unfinished."),
      ),
    ),
};
