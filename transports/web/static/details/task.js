// One task, whole.

import { editingButtons, prioritySelect, taskButtons } from "../actions/tasks.js";
import { h } from "../dom.js";
import { readWork, workSections } from "../evidence/work.js";
import { number, stateOf } from "../format.js";
import { stateIcon } from "../icons.js";
import { badge, body, explained, facts, left, link, onward, reference, remark, section, since, tags } from "../parts.js";
import { to } from "../route.js";
import { readStory, story } from "./story.js";

const BUDGET_TOKENS = 8000;

function report(one) {
  const work = [one.branch, one.commit].filter(Boolean).join(" @ ");
  return [remark(one.digest), one.results?.map(reference), work && h("p.code.soft", work)];
}

const relative = (one) =>
  h(
    ".record",
    one.state
      ? h(
          ".line",
          stateIcon(one.state),
          link("task", one.id),
          h("span.aside", [stateOf(one), one.agent].filter(Boolean).join(" · ")),
        )
      : one.id,
    report(one),
  );

const ENDS = { blocked: "parked", returned: "given up", taken: "taken away" };

// Only the latest attempt at a task that is done is the one that did it.
function attempt(one, stands) {
  const tone = one.outcome.startsWith("done") ? (stands ? "done" : "other") : one.outcome;
  const text = one.outcome === "done" && !stands ? "handed in" : (ENDS[one.outcome] ?? one.outcome);
  return h(
    ".record",
    h(".line", h("b", one.agent), badge(text, tone), h("span.aside", `attempt ${one.attempt}`)),
    report(one),
  );
}

const answer = (one) =>
  h(
    ".record",
    remark(one.question),
    h(".line", h("b", one.by), one.task && [h("span.soft", "on"), link("task", one.task)]),
    remark(one.answer),
  );

const waiter = (one) =>
  h(
    ".record",
    h(
      ".line",
      stateIcon(one.state),
      link("task", one.id),
      h("span.aside", [one.state, one.holder].filter(Boolean).join(" · ")),
    ),
    h("p", one.title),
  );

function holdsUp(task, { holds_up: first, holds_up_total: total }) {
  const all = h("a", { href: to("tasks", { held_up_by: task.id }) }, `Show all ${number(total)}`);
  return section(task.state === "done" ? "Comes before" : "Holds up", first.map(waiter), total > first.length && all);
}

const REVIEWS = {
  needed: () => "needed",
  waiting: () => "waits for a verdict",
  approved: (by) => `approved by ${by}`,
  sent_back: (by) => `sent back by ${by}`,
  passed_over: () => "not reviewed",
};

function progress(task, noted) {
  const isEarlier = task.holder && noted?.by !== task.holder;
  return section(
    "Progress",
    task.progress && [
      noted && h("p.aside", `From ${noted.by}`, isEarlier && ", an earlier holder", " · ", since(noted.at)),
      body(task.progress),
    ],
  );
}

// In a narrow window the panel would leave little of the graph to see.
const inGraph = (id) => to("graph", { around: id, open: matchMedia("(width >= 1100px)").matches && `task:${id}` });

const input = (one) =>
  h(
    ".record",
    one.version
      ? [h(".line", link("entry", `${one.uri}@${one.version}`), badge(one.status)), h("p", one.digest)]
      : h("span.code", one.uri),
  );

const review = (one) =>
  h(
    ".record",
    h(".line", h("b", one.agent), badge(one.verdict === "endorse" ? "approved" : "sent back", one.verdict)),
    remark(one.reason),
    one.evidence?.map(reference),
  );

const notLanded = (one) =>
  h(
    ".record",
    h("p", one.why),
    one.check && h("p.code", one.check),
    one.files?.map((path) => h(".line", link("path", path))),
    body(one.output, { plain: true }),
    one.log && reference(one.log),
  );

function heading(task, standing) {
  return [
    h("h2", task.title),
    h(
      ".buttons",
      taskButtons(task),
      editingButtons(task, standing.waits),
      h("a.button", { href: inGraph(task.id) }, "Show in graph"),
    ),
    facts({
      State: [
        badge(task.state),
        task.unchanged && h("span.soft", "changed nothing"),
        task.why && explained(task),
      ],
      Holder: task.holder && [h("b", task.holder), left(task.expires_in_s)],
      "Lands on": task.target && h("span.code", `${task.target} ← ${task.commit}`),
      "Landed as": task.landed && h("span.code", task.landed),
      Priority: prioritySelect(task),
      Topic: task.topic,
      Assignee: task.assignee,
      Labels: tags(task.labels),
      Gates: task.gates?.map((name) => link("gate", name)),
      "Part of": task.parent && link("task", task.parent),
      "Added by": task.author,
      Attempts: `${task.attempts_spent} of ${task.max_attempts} spent`,
      Review: standing.review && REVIEWS[standing.review.state](standing.review.by),
      "Doubted inputs": task.doubted_inputs && [
        task.doubted_inputs.map((uri) => link("entry", uri)),
        task.more_doubted && h("span.soft", `and ${task.more_doubted} more`),
      ],
    }),
  ];
}

// `status` pages for agents. A person gets the heading with every page, and the body in one piece.
async function readTask(read, id, part) {
  const page = (from) => read("status", { id, page: from, budget_tokens: BUDGET_TOKENS });
  const [first, later] = await Promise.all([page(), part && page(part)]);
  const head = { ...first.task, body: null, progress: null, paths: null };
  const shown = later ? { ...later, task: { ...head, ...later.task } } : first;
  if (shown.next_page?.startsWith("body.")) shown.task.body = (await read("task_fields", { id })).body;
  // The panel shows nothing that comes after the body.
  if (/^(body|parent_\w+)\./.test(shown.next_page)) shown.next_page = null;
  return shown;
}

export default {
  async load(read, id, params) {
    const [shown, told] = await Promise.all([readTask(read, id, params.part), readStory(read, "task", id)]);
    const [standing, evidence] = await Promise.all([read("task_standing", { id }), readWork(read, shown.task.id)]);
    // With an earlier cursor, the board would refuse actions for changes that the panel shows.
    shown.task.cursor = standing.cursor;
    return [shown, told, evidence, standing];
  },
  render: ([{ task, ...rest }, told, evidence, standing]) => [
    heading(task, standing),
    workSections(evidence),
    section("Details", task.body?.trim() && body(task.body)),
    section("Answers and notes", rest.answers?.map(answer)),
    section("Did not land", rest.not_landed?.map(notLanded)),
    progress(task, standing.progress),
    section(
      "Paths",
      task.paths?.map((path) => h(".line", link("path", path))),
    ),
    section("Comes after", rest.prerequisites?.map(relative)),
    holdsUp(task, standing),
    section("Parts", rest.children?.map(relative)),
    section("Inputs", rest.inputs?.map(input)),
    section(
      "Attempts",
      rest.attempts?.map((one, index) => attempt(one, index === 0 && task.state === "done")),
    ),
    section("Reviews", rest.reviews?.map(review)),
    onward(rest.next_page, "part", "Read on"),
    story(told),
  ],
};
