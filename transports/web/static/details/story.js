// What `why` tells of a task, entry or path: what it rests on, and who did what under which rule.

import { h } from "../dom.js";
import { badge, link, onward, remark, section, time } from "../parts.js";
import { changed, here } from "../route.js";

const BUDGET_TOKENS = 6000;

export const readStory = (read, kind, name) =>
  read("why", { target: `${kind}:${name}`, page: here().params.story, budget_tokens: BUDGET_TOKENS });

const foundation = (one) =>
  h(
    ".record",
    h(
      ".line",
      link("entry", `${one.uri}@${one.version}`),
      badge(one.status),
      one.latest && h("span.aside", `now at version ${one.latest}`),
    ),
    h("p", one.digest),
  );

const landing = (one) =>
  h(
    ".record",
    h(".line", link("task", one.task), h("span.aside", `${one.merge_commit.slice(0, 12)} on ${one.target}`)),
    h("p", one.files?.join(", ") ?? "It changed nothing."),
    one.checks.map((check) => h("p.aside", `${check.result}: ${check.command}`)),
    one.reviewer && h("p.aside", `reviewed by ${one.reviewer}`),
  );

function step({ seq, at, actor, what, said, rule, via }) {
  const then = h(
    "a",
    { href: changed({ at: seq, story: null }), title: "Show the board as it was then" },
    time(at),
    ` · event ${seq}`,
  );
  return h(
    "li.step",
    { key: seq },
    h("b", actor),
    ` ${what}`,
    remark(said),
    h("p.aside", then, rule && ` · rule ${rule}`, via && ` · via ${via}`),
  );
}

export const story = (told) => [
  section("Landed", told.landed?.map(landing)),
  section("Rests on", told.rests_on?.map(foundation)),
  section(
    "Story",
    told.story?.length > 0 && h("ul", told.story.map(step)),
    onward(told.next_page, "story", "Later"),
  ),
];
