// The landing queue: how each target stands, what waits, what has landed and what did not.

import { action } from "../actions/core.js";
import { h } from "../dom.js";
import { checked, pageOf, short } from "../evidence/work.js";
import { counted, number } from "../format.js";
import { stateIcon } from "../icons.js";
import { may, model } from "../model.js";
import { badge, empty, leadingTo, link, offsetOf, pager, since, table, tabs, withCode } from "../parts.js";

const PAGE = 50;
const LISTS = { waiting: "Queue", landed: "Landed", failed: "Did not land" };
const CAUSES = {
  target_red: "A check fails on the target alone",
  check_broken: "A check cannot start, or times out",
  source_conflict: "Your branch conflicts with the target",
  checkout_dirty: "Local changes are in the way",
  push_refused: "The remote refused the push",
  remote_unreachable: "The remote does not answer",
  git_failed: "Git gave an error",
};

export const cause = (stopped) => (Object.hasOwn(CAUSES, stopped) ? CAUSES[stopped] : stopped);

const listOf = (params) => (Object.hasOwn(LISTS, params.of) ? params.of : "waiting");

const addFix = (target) =>
  may("work") &&
  action(
    "Add a task to fix it",
    {
      id: `fix ${target.fix_id}`,
      title: `Fix ${target.target}`,
      about: "It is urgent, and lands ahead of the queue if it makes the checks pass.",
      fields: [
        { name: "title", label: "Title", required: true, initial: `Make the checks pass on ${target.target}` },
        { name: "body", label: "Details", kind: "textarea", rows: 6, initial: target.detail ?? "" },
      ],
      verb: "Add task",
      operation: "add_tasks",
      given: (own) => {
        const where = { id: target.fix_id, topic: target.fix_topic, labels: target.fix_labels };
        return { tasks: [{ ...own, ...where, priority: 0, inputs: [target.log].filter(Boolean) }] };
      },
      // The board gives that id to one task only.
      expects: {},
      told: () => `Added ${target.fix_id}.`,
    },
    { class: "primary" },
  );

const toStart = (lead) => [
  `${lead} `,
  h("code", "tallyboard land"),
  " with your checks, or keep ",
  h("code", "tallyboard supervise"),
  " running.",
];

const stopped = (target) => [
  h("p", h("b", cause(target.stopped))),
  h("p.stop-detail", target.detail && withCode(target.detail)),
  target.fix_task && h("p", link("task", target.fix_task), " is to fix it."),
  h(
    ".buttons",
    target.fix_id && addFix(target),
    target.log && link("entry", target.log, "Read the check's log"),
  ),
  h("p.soft", "No task is blamed. A running lander goes on by itself once the cause is gone. ", toStart("If there is none, run")),
];

function standing(target) {
  const among = model.present.you.topics === "**" ? "" : " in your topics";
  const waits = (target.waiting ? counted(target.waiting, "task waits", "tasks wait") : "nothing waits") + among;
  const [word, tone, more] = target.stopped
    ? ["stopped", "failed", stopped(target)]
    : target.unserved
      ? ["nobody is landing", "paused", h("p.soft", toStart("Run"))]
      : target.waiting
        ? [`${target.lander} is landing`, "landing"]
        : ["clear", "done"];
  return h(
    "section.card.target",
    { key: target.target, "aria-label": target.target, "data-tone": tone, class: more && "needy" },
    h(
      ".target-head",
      stateIcon(tone),
      h("h2.code", target.target),
      badge(word, tone),
      h("span.aside", waits, target.stopped_at && [" · reported ", since(target.stopped_at)]),
    ),
    more,
  );
}

const TASK = ["", (work) => [h("a.stop", { href: pageOf(work.id) }, work.title), h("span.aside", work.id)]];
const AGENT = ["w-name soft wide-only", (work) => work.agent];
const WHEN = ["w-clock end soft mid-only", (work) => work.at && since(work.at)];
const COST = ["w-name end soft wide-only", (work) => work.cost];
const commit = (name) => ["w-id code mid-only", (work) => short(work[name])];

const COLUMNS = {
  waiting: {
    Place: ["w-place soft", (work) => number(work.place)],
    Task: ["", (work) => [TASK[1](work), work.begun && badge("checks passed", "done")]],
    Agent: AGENT,
    Commit: commit("commit"),
    Queued: WHEN,
  },
  landed: {
    Task: ["", (work) => [TASK[1](work), work.outside_count && badge("outside its paths", "paused")]],
    Agent: AGENT,
    Checks: ["w-time", (work) => work.file_count > 0 && checked(work)],
    Files: ["w-time end soft mid-only", (work) => (work.file_count ? number(work.file_count) : "no change")],
    Cost: COST,
    Merge: ["w-id code mid-only", (work) => work.file_count > 0 && short(work.merge_commit)],
    Landed: WHEN,
  },
  failed: {
    Task: ["", (work) => [TASK[1](work), h("p.soft.wraps", work.failure)]],
    Agent: AGENT,
    "It is now": ["w-time", (work) => badge(work.state)],
    Failed: WHEN,
  },
};
const NOTHING = {
  waiting: ["Nothing waits to land", "A task with code joins the queue when it is finished and approved."],
  landed: ["Nothing has landed yet", "Work lands once the checks have passed on the merged result."],
  failed: ["No work is held back", "Work that conflicts or fails a check shows here until it is handed in again."],
};

const opens = (work) => ({ key: `${work.claim} ${work.id}`, ...leadingTo(() => pageOf(work.id)) });

export default {
  title: "Landing",
  count: (overview) => overview.counts.landing,
  async load(read, params) {
    const of = listOf(params);
    return { of, ...(await read("browse_landings", { of, offset: offsetOf(params, PAGE), limit: PAGE })) };
  },
  render({ of, targets, counts, rows, total }) {
    const choices = Object.entries(LISTS).map(([name, text]) => [
      name === "waiting" ? "" : name,
      [text, h("span.count", number(counts[name]))],
    ]);
    const columns = targets.length > 1 ? { ...COLUMNS[of], Target: ["w-type code mid-only", (work) => work.target] } : COLUMNS[of];
    return [
      targets.length > 0 && h(".targets", targets.map(standing)),
      h(".landing-tabs", tabs("of", choices, "Lists")),
      total ? table(columns, rows, opens) : empty("landing", ...NOTHING[of]),
      pager(total, PAGE),
    ];
  },
};
