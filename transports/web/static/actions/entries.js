// What a person can say of an entry.

import { has, may } from "../model.js";
import { action } from "./core.js";

// With the version, so that a verdict cannot land on one that was written meanwhile.
export function entryButtons({ uri, version }) {
  if (!may("work")) return [];
  const name = `${uri}@${version}`;
  const verdict = (verb, verdict) =>
    action(verb, {
      id: `${verdict} ${name}`,
      title: `${verb}: ${name}`,
      fields: [{ name: "reason", label: "Reason", kind: "textarea", rows: 3, required: verdict === "contest" }],
      operation: "review",
      given: (own) => ({ ...own, verdict }),
      expects: { target: `bb://board/${name}` },
      told: (reply) => reply.note ?? `${name} is ${reply.status}.`,
      isGrave: verdict === "contest",
    });
  const [yes, no] = has("settle") ? ["Verify", "Refute"] : ["Endorse", "Contest"];
  return [verdict(yes, "endorse"), verdict(no, "contest")];
}
