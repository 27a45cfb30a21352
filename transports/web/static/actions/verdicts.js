// Judging a task's work.

import { h } from "../dom.js";
import { may, model } from "../model.js";
import { action } from "./core.js";

function approval({ target, commit, unchanged }) {
  if (!target || unchanged) return "The task is done, and what comes after it can start.";
  return `Commit ${commit} joins the queue for ${target}, and lands if it merges and passes any checks.`;
}

// With the fence, so that a verdict cannot land on work that was handed in meanwhile.
export function verdictButtons(task) {
  const { id, fence } = task;
  if (!may("work")) return [];
  if (model.present.you.own_work?.includes(id)) return [h("span.soft", "Your own work needs another's review.")];
  const verdict = (verb, verdict, about) =>
    action(verb, {
      id: `${verdict} ${id}`,
      title: `${verb}: ${id}`,
      about,
      fields: [{ name: "reason", label: "Reason", kind: "textarea", rows: 3, required: verdict === "contest" }],
      operation: "review",
      given: (own) => ({ ...own, target: id, verdict }),
      expects: { fence, if_state: "review" },
      told: (reply) => reply.note ?? `${id} is ${reply.status}.`,
      isGrave: verdict === "contest",
    });
  return [
    verdict("Approve", "endorse", approval(task)),
    verdict("Send back", "contest", "The task is offered again with your reason. No attempt is spent."),
  ];
}
