// What the board knows of a task's work: its checks, its files and its cost.

import { h } from "../dom.js";
import { counted, number, span } from "../format.js";
import { badge, body, link, section } from "../parts.js";
import { to } from "../route.js";
import { output } from "./output.js";

const NAMED_IN_FAILURE = 3;
const TONES = { passed: "done", flaky: "paused", failed: "failed" };

export const short = (commit) => commit?.slice(0, 12);

export const pageOf = (id) => to("review", { task: id });

export const readWork = (read, id) => read("task_evidence", { id });

const checks = (work) =>
  work.checks?.map((check) =>
    h(
      ".check-run",
      badge(check.result, TONES[check.result]),
      h("span.code", check.command),
      h("span.aside", span(check.seconds)),
      check.log && link("entry", check.log, "Log"),
    ),
  );

// One word for all of them.
export function checked({ checks: runs }) {
  if (!runs) return null;
  const worst = ["failed", "flaky", "passed"].find((result) => runs.some((run) => run.result === result));
  return worst ? badge(worst, TONES[worst]) : badge("no checks", "cancelled");
}

export const failure = (work) => [
  h("p", h("b", `Attempt ${work.attempt}`), ` did not land: ${work.failure}.`),
  work.files?.length > NAMED_IN_FAILURE && h("p.code", work.files.join(", ")),
  checks(work),
  work.checks?.length > 0 && body(work.output, { plain: true, key: `output ${work.claim}` }),
];

export function checksSoFar({ work, needs_checks: needsChecks }) {
  if (work.failure) return failure(work);
  if (work.checks?.length) return checks(work);
  if (work.checks) return h("p.soft", work.file_count ? "It landed with no check." : "It changed nothing to check.");
  if (!work.target || !["review", "landing"].includes(work.state)) return null;
  const which = needsChecks ? "The checks run" : "If the lander has checks, they run";
  return h("p.soft", `Not checked yet. ${which} on the merged result${work.state === "review" ? ", after approval" : ""}.`);
}

export const spent = (figures) =>
  figures && [
    h("b", figures.cost),
    figures.tokens > 0 && h("span.soft", `${figures.partial ? "at least " : ""}${number(figures.tokens)} tokens`),
  ];

// For the task's panel.
export function workSections(evidence) {
  const { work } = evidence;
  if (!work) return null;
  const label = work.state === "review" ? "Review the changes" : "See the changes";
  const isRunning = work.state === "claimed";
  const live = output(work, "panel");
  return [
    section("Output", live, live && h("p", h("a", { href: pageOf(work.id) }, "Follow it in a wider view"))),
    section(
      "Work",
      !work.failure && checksSoFar(evidence),
      work.file_count > 0 && h("p", `${counted(work.file_count, "file")} changed`),
      evidence.task_spend && h(".line", spent(evidence.task_spend)),
      !isRunning && evidence.has_diff && h(".buttons", h("a.button", { href: pageOf(work.id) }, label)),
    ),
  ];
}
