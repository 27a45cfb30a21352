// One task, whole.

import { prioritySelect, taskButtons } from "../actions/tasks.js";
import { h } from "../dom.js";
import work from "../evidence/work.js";
import { stateOf } from "../format.js";
import { stateIcon } from "../icons.js";
import { badge, facts, left, link, onward, reference, section, tags } from "../parts.js";
import { to } from "../route.js";
import { readStory, story } from "./story.js";

const BUDGET_TOKENS = 8000;

// What other features show under a task's facts. Each has `load(read, task, params)` and `render(data, task)`.
const EXTRAS = [work];

function report(one) {
  const work = [one.branch, one.commit].filter(Boolean).join(" @ ");
  return [one.digest && h("p", one.digest), one.results?.map(reference), work && h("p.code.soft", work)];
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

const attempt = (one) =>
  h(
    ".record",
    h(".line", h("b", one.agent), badge(one.outcome), h("span.aside", `attempt ${one.attempt}`)),
    report(one),
  );

const input = (one) =>
  h(
    ".record",
    one.version
      ? [h(".line", link("entry", `${one.uri}@${one.version}`), badge(one.status)), h("p", one.digest)]
      : h("span.code", one.uri),
  );

const review = (one) => h(".record", h(".line", h("b", one.agent), badge(one.verdict)), h("p", one.reason));

const notLanded = (one) =>
  h(
    ".record",
    h("p", one.why),
    one.check && h("p.code", one.check),
    one.files?.map((path) => h(".line", link("path", path))),
    one.output && h("pre.body", one.output),
    one.log && reference(one.log),
  );

function heading(task) {
  return [
    h("h2", task.title),
    h(
      ".buttons",
      taskButtons(task),
      h("a.button", { href: to("graph", { around: task.id, open: `task:${task.id}` }) }, "Show in graph"),
    ),
    facts({
      State: [
        badge(task.state),
        task.unchanged && h("span.soft", "changed nothing"),
        task.why && h("span.soft", task.why),
      ],
      Holder: task.holder && [h("b", task.holder), left(task.expires_in_s)],
      "Lands on": task.target && h("span.code", `${task.target} ← ${task.commit}`),
      "Landed as": task.landed && h("span.code", task.landed),
      Priority: prioritySelect(task),
      Topic: task.topic,
      Assignee: task.assignee,
      Labels: tags(task.labels),
      "Part of": task.parent && link("task", task.parent),
      "Added by": task.author,
      Attempts: `${task.attempts_spent} of ${task.max_attempts} spent`,
      Review: task.review && "needed",
      "Doubted inputs": task.doubted_inputs && [
        task.doubted_inputs.map((uri) => link("entry", uri)),
        task.more_doubted && h("span.soft", `and ${task.more_doubted} more`),
      ],
    }),
  ];
}

export default {
  async load(read, id, params) {
    const [shown, told] = await Promise.all([
      read("status", { id, page: params.part, budget_tokens: BUDGET_TOKENS }),
      readStory(read, "task", id),
    ]);
    const extras = shown.task.state ? EXTRAS.map((one) => one.load(read, shown.task, params)) : [];
    return [shown, told, await Promise.all(extras)];
  },
  render: ([{ task, ...rest }, told, extras]) => [
    task.state && heading(task),
    extras.map((data, index) => EXTRAS[index].render(data, task)),
    section("Details", task.body && h("pre.body", task.body)),
    section("Did not land", rest.not_landed?.map(notLanded)),
    section("Progress", task.progress && h("pre.body", task.progress)),
    section(
      "Paths",
      task.paths?.map((path) => h(".line", link("path", path))),
    ),
    section("Comes after", rest.prerequisites?.map(relative)),
    section("Parts", rest.children?.map(relative)),
    section("Inputs", rest.inputs?.map(input)),
    section("Attempts", rest.attempts?.map(attempt)),
    section("Reviews", rest.reviews?.map(review)),
    onward(rest.next_page, "part", "Read on"),
    story(told),
  ],
};
