// What needs a person, beside who is at work and what has just happened.

import { entryButtons, mailButtons, taskButtons, threadButtons } from "../actions.js";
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
  "added claimed progressed done submitted reviewed attempt_failed returned parked expired cancelled reopened";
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

const task = (mark, text) => (one) =>
  item(
    one.id,
    ["task", one.id],
    mark,
    one.title,
    [h("span.code", one.id), one.agent && ` · ${one.agent}`],
    text(one),
    taskButtons(one),
  );

function stalled({ target, waiting, stopped, detail }) {
  const title = stopped ? `Landing on ${target} is stopped` : `Nobody is landing on ${target}`;
  const aside = [stopped?.replaceAll("_", " "), waiting > 0 && `${counted(waiting, "task")} waiting`];
  return h(
    "li.item",
    { key: target },
    icon("landing", stopped ? "failed" : "landing"),
    h(
      ".item-text",
      h(
        ".item-head",
        h("a", { href: to("tasks", { state: "landing" }) }, title),
        h("span.aside", aside.filter(Boolean).join(" · ")),
      ),
      detail && h("pre.body", detail),
      h("p", stopped ? "Fix that, then run " : "Run ", h("code", "tallyboard land"), " in the repository."),
    ),
  );
}

const KINDS = {
  landing: ["Merge queue", ["tasks", { state: "landing" }], stalled],
  inbox: [
    "Mail",
    ["threads"],
    (one) =>
      item(
        one.id,
        ["thread", one.thread],
        icon("mail", "claimed"),
        one.subject ?? `From ${one.from}`,
        [one.from, " · ", since(one.at)],
        one.body,
        mailButtons(one),
      ),
  ],
  paused: [
    "Paused threads",
    ["threads"],
    (one) =>
      item(
        one.thread,
        ["thread", one.thread],
        stateIcon("paused"),
        one.subject,
        counted(one.messages, "message"),
        `${one.last.from}: ${one.last.body}`,
        threadButtons(one),
      ),
  ],
  failed: ["Failed tasks", ["tasks", { state: "failed" }], task(stateIcon("failed"), (one) => one.why)],
  parked: ["Parked tasks", ["tasks", { state: "blocked" }], task(stateIcon("paused"), (one) => one.why)],
  review: [
    "Waiting for review",
    ["tasks", { state: "review" }],
    task(stateIcon("review"), (one) => one.digest),
  ],
  disputes: [
    "Disputed entries",
    ["entries"],
    (one) =>
      item(
        one.uri,
        ["entry", one.uri],
        icon("dispute", "contested"),
        one.digest,
        h("span.code", one.uri),
        one.disputes?.map((own) => `${own.agent}: ${own.reason}`).join(" "),
        entryButtons(one),
      ),
  ],
};

function group([kind, [heading, all, draw]], attention) {
  const found = attention[kind];
  const total = Math.max(found.length, model.shown.needs[kind] ?? 0);
  return (
    found.length > 0 &&
    h(
      "section.group",
      { key: kind, "aria-label": heading },
      h(
        "h2",
        heading,
        h("span.count", number(total)),
        total > found.length && h("a", { href: to(...all) }, `The first ${found.length}. See more`),
      ),
      h("ul.card", found.map(draw)),
    )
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
      "Mail, paused threads, stuck tasks, reviews and disputes appear here.",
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
    const groups = Object.entries(KINDS)
      .map((kind) => group(kind, attention))
      .filter(Boolean);
    return h(
      ".home",
      flow(model.shown.counts),
      h(".needs", groups.length ? groups : h(".card", calm(agentList))),
      h(".beside", atWork(agentList), lately(latest)),
    );
  },
};
