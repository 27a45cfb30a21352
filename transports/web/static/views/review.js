// The work that waits for review, and one task's work with all its evidence.

import { taskButtons } from "../actions/tasks.js";
import { h } from "../dom.js";
import { changes, commitList, fileList, readDiff } from "../evidence/diff.js";
import { output } from "../evidence/output.js";
import { checksSoFar, failure, pageOf, readWork, short, spent } from "../evidence/work.js";
import { counted, number } from "../format.js";
import { stateIcon } from "../icons.js";
import { badge, body, empty, facts, link, offsetOf, pager, reference, section, since } from "../parts.js";
import { to } from "../route.js";
import { group, item } from "../sheet.js";

const PAGE = 50;
const BUDGET_TOKENS = 8000;

const waiting = (work) =>
  item({
    key: work.id,
    mark: stateIcon("review"),
    title: h("a.stop", { href: pageOf(work.id) }, work.title),
    aside: [[work.id, work.agent, work.cost].filter(Boolean).join(" · "), work.at && [" · ", since(work.at)]],
    text: work.digest,
    buttons: h("a.button", { href: pageOf(work.id), "aria-label": `Review ${work.id}` }, "Review"),
  });

function list({ rows, total }) {
  if (!total) {
    const landed = h("a.link", { href: to("landing", { of: "landed" }) }, "See what has landed");
    return empty("review", "Nothing waits for review", "Finished work that needs a second look comes here. ", landed);
  }
  const cards = h("ul.card", rows.map(waiting));
  return h(".sheet", group("Waiting for review", { aside: number(total) }, cards, pager(total, PAGE)));
}

async function readOne(read, id) {
  // In this order, so that a verdict's fence is never newer than anything that is shown.
  const evidence = await readWork(read, id);
  const [status, diff, queue] = await Promise.all([
    read("status", { id, budget_tokens: BUDGET_TOKENS }),
    evidence.has_diff && readDiff(evidence.work),
    read("browse_reviews", { limit: 2 }),
  ]);
  const task = evidence.work ? { ...status.task, state: evidence.work.state, fence: evidence.fence } : status.task;
  return { task, isCut: Boolean(status.next_page), evidence, diff, next: queue.rows.find((row) => row.id !== id) };
}

const bar = (task, next) =>
  h(
    "header.review-bar",
    h(".review-title", h("h2", { title: task.title }, task.title), badge(task.state), link("task", task.id)),
    h(
      ".buttons",
      taskButtons(task),
      next && task.state !== "claimed" && h("a.button", { key: "next", href: pageOf(next.id) }, "Next to review"),
    ),
  );

const verdict = (one) =>
  h(
    ".record",
    h("p", h("b", one.agent), one.approves ? " approved " : " sent back ", one.is_earlier ? "earlier work" : "this work"),
    body(one.reason),
  );

const recorded = (work) =>
  !work.failure && work.files?.map((path) => h("p.code", { key: path }, path));

function aside({ task, evidence, diff }) {
  const { work } = evidence;
  const hasDiff = diff && !diff.absent;
  const unlisted = evidence.earlier_count - (evidence.earlier?.length ?? 0);
  return h(
    ".review-facts",
    { tabindex: 0, role: "group", "aria-label": "Evidence" },
    facts({
      By: [h("b", work.agent), h("span.soft", `attempt ${work.attempt}`)],
      Commit: work.commit && h("span.code", short(work.commit)),
      Branch: work.branch && h("span.code", work.branch),
      [work.merge_commit ? "Landed on" : "Lands on"]: work.target && h("span.code", work.target),
      "Landed as": work.file_count > 0 && work.merge_commit && h("span.code", short(work.merge_commit)),
      Waits: task.state === "landing" && h("a", { href: to("landing") }, "in the landing queue"),
      Cost: spent(evidence.task_spend) ?? h("span.soft", "not reported"),
      "This attempt": spent(evidence.attempt_spend),
      "Its paths": task.paths?.map((path) => h("span.code", path)),
    }),
    section("Checks", checksSoFar(evidence)),
    section("Results", evidence.results?.map(reference)),
    section("Changed files", hasDiff ? fileList(diff) : recorded(work)),
    section(
      "Outside its paths",
      (work.outside_paths ?? diff?.outside_paths)?.map((path) => h("p.code", path)),
    ),
    section("Commits", hasDiff && commitList(diff)),
    section("Reviews", evidence.verdicts?.map(verdict)),
    section(
      "Earlier attempts",
      evidence.earlier?.map((one) => h(".record", { key: one.claim }, failure(one))),
      unlisted > 0 && h("p", link("task", task.id, `${counted(unlisted, "more attempt")} in its history`)),
    ),
  );
}

function one(data) {
  const { task, evidence, diff, next, isCut } = data;
  const { work } = evidence;
  if (!work) return [bar(task, next), empty("review", "Nobody has worked on this yet", "Its work will show here.")];
  const live = output(work, "page");
  const nothing = task.state === "claimed" ? "It has handed nothing in yet." : "This attempt handed in no commit.";
  return [
    bar(task, next),
    h(
      ".review",
      { key: `${work.claim} ${task.id}` },
      h(
        ".review-words",
        section(
          "Asked for",
          body(task.body, { key: "asked" }),
          isCut && h("p", link("task", task.id, "The task has more than is shown here")),
        ),
        section(`What ${work.agent} says`, body(work.digest ?? task.progress, { key: "said" })),
      ),
      aside(data),
      h(
        ".review-changes",
        live ? section("Output", live) : section("Changes", diff ? changes(diff, work) : h("p.soft", nothing)),
      ),
    ),
  ];
}

export default {
  title: "Review",
  count: (overview) => overview.counts.review,
  load: (read, params) =>
    params.task ? readOne(read, params.task) : read("browse_reviews", { offset: offsetOf(params, PAGE), limit: PAGE }),
  render(data, params) {
    // What was read for another address must not stand under this one.
    if (data.task?.id !== params.task) return h("p.loading", "Loading…");
    return data.task ? one(data) : list(data);
  },
};
