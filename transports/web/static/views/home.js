// What needs a person, beside who is at work and what has just happened.

import { budgetName } from "../actions/budgets.js";
import { h } from "../dom.js";
import { sentence } from "../events.js";
import { counted, number } from "../format.js";
import { stateIcon } from "../icons.js";
import { model } from "../model.js";
import { empty, left, link, openable, since } from "../parts.js";
import { to } from "../route.js";
import { group } from "../sheet.js";
import { needGroups } from "./home/needs.js";
import { budgetBar } from "./spend.js";

const FLOW = {
  blocked: "Blocked",
  ready: "Ready",
  claimed: "Claimed",
  review: "In review",
  landing: "Landing",
  failed: "Failed",
  done: "Done",
};
const LATELY = 10;
const STEPS =
  "added claimed progressed done submitted reviewed attempt_failed returned parked set_aside " +
  "answered expired cancelled reopened";
const ACTIVITY = [
  ...STEPS.split(" ").map((step) => `task.${step}`),
  "task.gate_opened",
  "task.gate_closed",
  "task.queued",
  "task.landed",
  "task.landing_failed",
  "task.landing_stopped",
  "entry.written",
  "trust.voted",
  "trust.settled",
  "thread.paused",
];

function flow(counts) {
  const tile = ([state, label]) =>
    h(
      "a.tile",
      { key: state, href: to("tasks", { state }) },
      h("span", stateIcon(state), label),
      h("b", { class: !counts[state] && "none" }, number(counts[state] ?? 0)),
    );
  // Many boards never land anything.
  const shown = Object.entries(FLOW).filter(([state]) => state !== "landing" || counts.landing);
  return h("nav.flow.card", { "aria-label": "Tasks by state" }, shown.map(tile));
}

function atWork({ agents, total, working }) {
  const row = ({ agent, holds: [held, ...others] }) =>
    h(
      "li.worker",
      { key: agent, ...openable("task", held.id) },
      h("b", { title: agent }, agent),
      h("span", others.length > 0 && h("span.aside", "Among others: "), link("task", held.id, held.title)),
      left(held.expires_in_s, held.ttl_s),
    );
  const busy = agents.filter((one) => one.holds);
  const all = h("a", { href: to("agents") }, `${number(working)} of ${counted(total, "agent")}`);
  return group(
    "At work",
    { aside: busy.length < working && `the first ${busy.length}`, end: all },
    h("ul.card.workers", busy.length ? busy.map(row) : h("li.none", "Nobody holds a task.")),
  );
}

function spending({ budgets }) {
  const row = (one) =>
    h(
      "li.worker",
      { key: `${one.unit} ${one.topic}` },
      h("b", { title: budgetName(one) }, one.topic ?? "Today"),
      budgetBar(one),
      h("span.left", `${one.used_text} of ${one.limit_text}`),
    );
  const end = h("a", { href: to("spend") }, "Charts");
  return budgets.length > 0 && group("Spend", { end }, h("ul.card.workers.spending", budgets.map(row)));
}

// The Journal has the rest: the logs that runners file, a lander's retries, and each step's bookkeeping.
function lately(latest) {
  const events = latest.events
    .filter(({ type, about }) => !(type === "entry.written" && /^[^/]+\/output\//.test(about)))
    .filter((one, index, all) => one.type !== "task.landing_stopped" || one.what !== all[index - 1]?.what)
    .slice(0, LATELY);
  const brief = (event) => ({ ...event, what: event.what.replace(/ \((attempt|results|inputs|tokens) .*\)$/, "") });
  const row = (event) => h("li.happening", { key: event.seq }, h("span", sentence(brief(event))), since(event.at));
  return group(
    "Lately",
    { end: h("a", { href: to("journal") }, "Journal") },
    h("ul.card", events.length ? events.map(row) : h("li.none", "Nothing has happened yet.")),
  );
}

function calm(agentList) {
  const { counts } = model.shown;
  if (counts.ready && !counts.claimed) {
    const ready = `${counted(counts.ready, "task is", "tasks are")} ready, but no agent is at work. `;
    return empty("agents", "Nothing needs you", ready, h("code", "tallyboard work"), " starts some.");
  }
  if (agentList.total || Object.keys(counts).length) {
    return empty(
      "done",
      "Nothing needs you",
      "Questions, mail, stuck tasks, gates, budgets, reviews and disputes appear here.",
    );
  }
  return empty(
    "agents",
    "No agent has joined yet",
    "Run ",
    h("code", "tallyboard install"),
    " to connect your agents, then add a task.",
  );
}

export default {
  title: "Needs you",
  count: (overview) => Object.values(overview.needs).reduce((sum, count) => sum + count, 0),
  load: (read) =>
    Promise.all([
      read("attention"),
      read("browse_agents", { limit: 12 }),
      read("latest_events", { types: ACTIVITY, quiet: false, limit: 4 * LATELY }),
    ]),
  render([attention, agentList, latest]) {
    const groups = needGroups(attention);
    return h(
      ".home",
      flow(model.shown.counts),
      h(".needs", groups.length ? groups : h(".card", calm(agentList))),
      h(".beside", atWork(agentList), spending(attention), lately(latest)),
    );
  },
};
