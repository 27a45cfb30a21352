// What a planner can do with gates.

import { counted, number } from "../format.js";
import { may, model } from "../model.js";
import { action, list } from "./core.js";

const IN_FLIGHT = { claimed: "claimed", review: "in review", landing: "waiting to land" };
const REASON = { name: "reason", label: "Reason", hint: "Optional" };
const TASKS = { name: "add", label: "Tasks", hint: "t1, t2", required: true, pick: "task", many: true };

const behind = (reply) => `${reply.gate} is ${reply.state}, with ${counted(reply.tasks, "task")} behind it.`;

function closing({ tasks, states }) {
  const taken = Object.entries(IN_FLIGHT).filter(([state]) => states[state]);
  const held = `It holds ${counted(tasks, "unfinished task")}, and any that get it later.`;
  if (!taken.length) return held;
  const which = taken.map(([state, words]) => `${number(states[state])} ${words}`).join(", ");
  return `${held} Work under way (${which}) keeps its report, and is offered again once the gate opens.`;
}

// A gate is the whole board's, so a grant for some topics moves none.
export function gateButton(gate) {
  if (!may("plan") || model.present.you.topics !== "**") return null;
  const isOpen = gate.state === "open";
  const verb = isOpen ? "Close gate" : "Open gate";
  return action(verb, {
    id: `${verb} ${gate.gate}`,
    title: `${verb}: ${gate.gate}`,
    about: isOpen
      ? closing(gate)
      : `It no longer holds ${counted(gate.tasks, "unfinished task")}, and stays open for later ones.`,
    fields: [REASON],
    operation: isOpen ? "close_gate" : "open_gate",
    given: (own) => ({ ...own, name: gate.gate }),
    expects: { if_seq: gate.seq },
    told: behind,
    isGrave: isOpen,
  });
}

export const addGateButton = (name) =>
  may("plan") &&
  action(name ? "Add tasks" : "Add a gate", {
    id: `add gate ${name ?? ""}`,
    title: name ? `Put tasks behind ${name}` : "Add a gate",
    about: "While a gate is closed, these tasks and those below them neither start nor finish. A new gate is closed.",
    fields: name ? [TASKS] : [{ name: "name", label: "Name", hint: "deploy", required: true, pick: "gate" }, TASKS],
    verb: name ? "Add tasks" : "Add gate",
    operation: "edit_gate",
    given: (own) => ({ name, ...own, add: list(own.add) }),
    expects: {},
    told: behind,
  });

// It names the tasks that were seen, so one that has got the gate since keeps it.
export const removeGateButton = (label, name, ids) =>
  may("plan") &&
  ids.length > 0 &&
  action(label, {
    id: `${label} ${name} ${ids}`,
    title: `Take ${name} off ${ids.length === 1 ? ids[0] : counted(ids.length, "task")}`,
    about: `The gate no longer holds ${ids.join(", ")}, nor the tasks below.`,
    operation: "edit_gate",
    given: () => ({ name }),
    expects: { remove: ids },
    told: behind,
    isGrave: true,
  });
