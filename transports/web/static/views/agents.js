// The agents, with what each holds and for how long.

import { write } from "../actions/mail.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { icon } from "../icons.js";
import { may, model, now } from "../model.js";
import { button, empty, left, link, offsetOf, pager, rowLink, since, table } from "../parts.js";
import { to } from "../route.js";

const PAGE = 100;
const ACTIVE_MS = 5 * 60_000;
const NAMED_PATHS = 2;

function name({ agent, seen_at: seenAt, grant, via }) {
  const isActive = now() - seenAt < ACTIVE_MS;
  const title = [isActive ? "active" : "idle", grant && `grant ${grant}`, via].filter(Boolean).join(", ");
  return h("b.pulse", { "data-tone": isActive ? "done" : "cancelled", title }, agent);
}

// Each time stands in its own task's line.
function holds({ agent, holds: held, hold_count: count }) {
  const one = (task) =>
    h(
      ".hold",
      { key: task.id },
      h("span", h("span.code.soft", task.id), "\u2002", rowLink("task", task.id, task.title)),
      left(task.expires_in_s, task.ttl_s),
      task.progress && h("p.aside", task.progress),
    );
  if (!held) return h("span.soft", model.present.you.topics === "**" ? "Nothing" : "Nothing in your topics");
  const all = { href: to("tasks", { state: "claimed", holder: agent }) };
  return [held.map(one), count > held.length && h("a.rest", all, `Show all ${number(count)}`)];
}

function paths({ agent, paths: held = [], path_count: count, waits_for: wanted }) {
  return [
    held.slice(0, NAMED_PATHS).map((path) => h(".line", link("path", path))),
    count > NAMED_PATHS && h("a.rest", { href: to("paths", { holder: agent }) }, `and ${number(count - NAMED_PATHS)} more`),
    wanted && h(".line.waits", "waits for ", link("path", wanted[0])),
  ];
}

const COLUMNS = {
  Agent: ["w-agent wraps", name],
  Holds: ["wraps", holds],
  Paths: ["w-path wide-only", paths],
  Record: ["w-time soft wide-only", (agent) => agent.record && `${agent.record} right`],
  Seen: ["w-time soft mid-only", (agent) => since(agent.seen_at)],
  Write: [
    "w-mark unheaded",
    ({ agent }) =>
      may("work") &&
      agent !== model.present.you.name &&
      button(icon("mail"), () => write(agent), { class: "quiet", "aria-label": `Write to ${agent}` }),
  ],
};

export default {
  title: "Agents",
  load: (read, params) => read("browse_agents", { offset: offsetOf(params, PAGE), limit: PAGE }),
  render: ({ agents, total }) =>
    total
      ? [table(COLUMNS, agents, (one) => ({ key: one.agent })), pager(total, PAGE)]
      : empty(
          "agents",
          "No agent has joined yet",
          "Run ",
          h("code", "tallyboard install"),
          " to connect your agents.",
        ),
};
