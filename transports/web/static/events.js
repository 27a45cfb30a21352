// An event in a few words. Types that are not listed, such as a plug-in's, are shown by name.

import { h } from "./dom.js";
import { link } from "./parts.js";

const VERBS = {
  "agent.joined": "joined",
  "board.created": "made the board",
  "call.refused": (data) => `was refused ${data.operation} (${data.error})`,
  "content.erased": "erased text",
  "entry.handed_over": "was handed the inputs of",
  "entry.linked": "linked",
  "entry.written": "wrote",
  "grant.issued": (data) => `granted ${data.role} to`,
  "grant.revoked": "revoked",
  "lease.renewed": "renewed",
  "mail.copied": "sent a blind copy in",
  "mail.marked": (data) => `marked ${data.id} ${data.mark} in`,
  "mail.sent": (data) => `wrote to ${data.to.join(", ") || "others"} in`,
  "paths.claimed": "claimed",
  "paths.handed_over": (data) => `passed to ${data.holder}`,
  "paths.left_queue": (data) => `took ${data.agent} out of the queue`,
  "paths.queued": "queued for",
  "paths.released": (data) =>
    ["expired", "forced"].includes(data.why) ? `took from ${data.holder}` : "released",
  "task.added": "added",
  "task.attempt_failed": "failed an attempt at",
  "task.blocked": "blocked",
  "task.cancelled": "cancelled",
  "task.checks_taken": "checked a batch of waiting tasks",
  "task.claimed": "claimed",
  "task.deferred": "had to defer",
  "task.done": "finished",
  "task.edited": "edited",
  "task.expired": (data) => `ended ${data.holder}'s claim on`,
  "task.failed": "used the last attempt at",
  "task.parked": "parked",
  "task.progressed": "reported on",
  "task.ready": "readied",
  "task.reopened": "reopened",
  "task.returned": "returned",
  "task.reviewed": (data) => (data.verdict === "endorse" ? "approved" : "sent back"),
  "task.submitted": "asked for review of",
  "thread.closed": "closed",
  "thread.confirmed": "confirmed",
  "thread.paused": "reached the limit of",
  "thread.resumed": "resumed",
  "trust.doubted": "cast doubt on what rests on",
  "trust.settled": (data) => data.verdict ?? "withdrew the verdict on",
  "trust.voted": (data) =>
    ({ endorse: "endorsed", contest: "contested", withdraw: "withdrew a vote on" })[data.vote],
};
const OPENS = ["task", "entry", "thread", "path"];
const NAMED_PATHS = 2;

function subject({ type, about = "", data }) {
  if (type.startsWith("paths.") && data.paths) {
    const rest = data.paths.length - NAMED_PATHS;
    return [
      data.paths.slice(0, NAMED_PATHS).map((path) => [link("path", path), " "]),
      rest > 0 && `and ${rest} more`,
    ];
  }
  const [, kind, name] = /^(\w+):(.+)$/s.exec(about) ?? [];
  if (kind === "agent" || kind === "paths") return null;
  return OPENS.includes(kind) ? link(kind, name) : name && h("span.code", name);
}

export function sentence(event) {
  const verb = VERBS[event.type] ?? event.type;
  return [h("b", event.actor), ` ${typeof verb === "function" ? verb(event.data) : verb} `, subject(event)];
}

export function words({ text, erased }) {
  if (erased) return "[erased]";
  return text && (text.title ?? text.digest ?? text.progress ?? text.subject ?? text.reason ?? text.body);
}
