// Judging a task's work.

import { may } from "../model.js";
import { action } from "./core.js";

// With the fence, so that a verdict cannot land on work that was handed in meanwhile.
export function verdictButtons({ id, fence }) {
  if (!may("work")) return [];
  const verdict = (verb, verdict) =>
    action(verb, {
      id: `${verdict} ${id}`,
      title: `${verb}: ${id}`,
      fields: [{ name: "reason", label: "Reason", kind: "textarea", rows: 3, required: verdict === "contest" }],
      operation: "review",
      given: (own) => ({ ...own, target: id, verdict }),
      expects: { fence },
      told: (reply) => reply.note ?? `${id} is ${reply.status}.`,
      isGrave: verdict === "contest",
    });
  return [verdict("Approve", "endorse"), verdict("Send back", "contest")];
}
