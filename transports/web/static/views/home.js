// What needs a person, beside who is at work and what has just happened.

import { entryButtons } from "../actions/entries.js";
import { mailButtons, threadButtons } from "../actions/mail.js";
import { taskButtons } from "../actions/tasks.js";
import { h } from "../dom.js";
import { sentence } from "../events.js";
import { counted, number } from "../format.js";
import { icon, stateIcon } from "../icons.js";
import { model } from "../model.js";
import { empty, left, link, openable, rowLink, since } from "../parts.js";
import { to } from "../route.js";

const FLOW = {
  blocked: "Blocked",
  ready: "Ready",
  claimed: "Claimed",
  review: "In review",
  landing: "Landing",
  failed: "Failed",
  done: "Done",
};
const STEPS =
  "added claimed progressed done submitted reviewed attempt_failed returned parked set_aside " +
  "answered expired cancelled reopened";
const ACTIVITY = [
  ...STEPS.split(" ").map((step) => `task.${step}`),
  "task.queued",
  "task.landed",
  "task.landing_failed",
  "task.landing_stopped",
  "entry.written",
  "trust.voted",
  "trust.settled",
  "thread.paused",
];

function item(key, [kind, name], mark, title, aside, text, buttons) {
  return h(
    "li.item",
    { key, ...openable(kind, name) },
    mark,
    h(".item-text", h(".item-head", rowLink(kind, name, title), h("span.aside", aside)), h("p", text)),
    h(".buttons", buttons),
  );
}

const HEADINGS = {
  landing: "Merge queue",
  budget: "Budgets",
  question: "Questions",
  mail: "Mail",
  paused: "Paused threads",
  failed: "Failed tasks",
  parked: "Parked tasks",
  stuck: "Holding others up",
  gate: "Gates",
  import: "Unfinished imports",
  review: "Waiting for review",
  dispute: "Disputed entries",
};

const run = (need) => h("code", need.command);

function task(need) {
  const one = need.task;
  const text = need.kind === "review" ? one.digest : need.text.replace(`${one.title}: `, "");
  return item(
    need.key,
    ["task", one.id],
    stateIcon(one.state === "blocked" ? "paused" : one.state),
    one.title,
    [h("span.code", one.id), one.agent && ` · ${one.agent}`],
    text,
    taskButtons(one),
  );
}

const message = ({ message: one }) =>
  item(
    one.id,
    ["thread", one.thread],
    icon("mail", "claimed"),
    one.subject ?? `From ${one.from}`,
    [one.from, " · ", since(one.at)],
    one.body,
    mailButtons(one),
  );

const thread = ({ thread: one }) =>
  item(
    one.thread,
    ["thread", one.thread],
    stateIcon("paused"),
    one.subject,
    counted(one.messages, "message"),
    `${one.last.from}: ${one.last.body}`,
    threadButtons(one),
  );

const entry = ({ entry: one }) =>
  item(
    one.uri,
    ["entry", one.uri],
    icon("dispute", "contested"),
    one.digest,
    h("span.code", one.uri),
    one.disputes?.map((own) => `${own.agent}: ${own.reason}`).join(" "),
    entryButtons(one),
  );

// Any other kind, a plug-in's too.
function plain(need) {
  const [first, ...rest] = need.text.split("\n");
  return h(
    "li.item",
    { key: need.key },
    need.kind === "landing" ? icon("landing", "failed") : stateIcon("blocked"),
    h(
      ".item-text",
      h(".item-head", h("b", need.id)),
      h("p", first),
      rest.length > 0 && h("pre.body", rest.join("\n")),
      h("p", run(need)),
    ),
  );
}

function draw(need) {
  if (need.task) return task(need);
  if (need.message) return message(need);
  if (need.thread) return thread(need);
  return need.entry ? entry(need) : plain(need);
}

function group(kind, { needs, partial }) {
  const found = needs.filter((need) => need.kind === kind);
  const heading = HEADINGS[kind] ?? kind;
  return h(
    "section.group",
    { key: kind, "aria-label": heading },
    h("h2", heading, h("span.count", partial.includes(kind) ? `newest ${found.length}` : number(found.length))),
    h("ul.card", found.map(draw)),
  );
}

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
  const row = ({ agent, holds: [held] }) =>
    h(
      "li.worker",
      { key: agent, ...openable("task", held.id) },
      h("b", agent),
      link("task", held.id, held.title),
      left(held.expires_in_s, held.ttl_s),
    );
  const busy = agents.filter((one) => one.holds);
  return h(
    "section.group",
    h("h2", "At work", h("a", { href: to("agents") }, `${number(working)} of ${counted(total, "agent")}`)),
    h("ul.card.workers", busy.length ? busy.map(row) : h("li.none", "Nobody holds a task.")),
  );
}

function lately({ events }) {
  const row = (event) => h("li.happening", { key: event.seq }, h("span", sentence(event)), since(event.at));
  return h(
    "section.group",
    h("h2", "Lately", h("a", { href: to("journal") }, "Journal")),
    h("ul.card", events.length ? events.map(row) : h("li.none", "Nothing has happened yet.")),
  );
}

function calm(agentList) {
  if (agentList.total || Object.keys(model.shown.counts).length) {
    return empty(
      "done",
      "Nothing needs you",
      "Questions, mail, stuck tasks, gates, reviews and disputes appear here.",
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
      read("browse_agents", { limit: 30 }),
      read("latest_events", { types: ACTIVITY, quiet: false, limit: 10 }),
    ]),
  render([attention, agentList, latest]) {
    const kinds = new Set(attention.needs.map((need) => need.kind));
    const groups = [...kinds].map((kind) => group(kind, attention));
    return h(
      ".home",
      flow(model.shown.counts),
      h(".needs", groups.length ? groups : h(".card", calm(agentList))),
      h(".beside", atWork(agentList), lately(latest)),
    );
  },
};
