// What a person can say of an entry. The board says which of these are open to them.

import { may } from "../model.js";
import { action, list } from "./core.js";

// Each is a label, the verdict that it sends, and what follows from it.
const CHOICES = {
  verify: ["Verify", "endorse", "This overrides the votes, and counts in the records of its author and voters."],
  refute: [
    "Refute",
    "contest",
    "It leaves lists and searches. What rests on it comes into doubt, and those who built on it are told.",
  ],
  endorse: ["Endorse", "endorse", "Your vote raises its trust. You can withdraw it."],
  contest: ["Contest", "contest", "Unless it is verified, it and what rests on it come into doubt."],
  withdraw_verdict: ["Withdraw verdict", "withdraw", "The votes decide its trust again."],
  withdraw_vote: ["Withdraw vote", "withdraw", "Your vote no longer counts."],
};

const EVIDENCE = { name: "evidence", label: "Evidence", hint: "Entries, files or links, with commas between" };

// With the version, so that a verdict cannot land on one that was written meanwhile.
export function entryButtons({ uri, version, status, choices = [] }) {
  if (!may("work")) return [];
  const name = `${uri}@${version}`;
  return choices.map((choice) => {
    const [verb, verdict, about] = CHOICES[choice];
    const reason = { name: "reason", label: "Reason", kind: "textarea", rows: 3, required: verdict === "contest" };
    return action(verb, {
      id: `${choice} ${name}`,
      title: `${verb}: ${name}`,
      about,
      fields: verdict === "withdraw" ? [] : [reason, EVIDENCE],
      operation: "review",
      given: (own) => ({ ...own, evidence: list(own.evidence ?? ""), verdict }),
      expects: { target: `bb://board/${name}`, if_status: status },
      told: (reply) => reply.note ?? `${name} is ${reply.status}.`,
      isGrave: verdict === "contest",
    });
  });
}
