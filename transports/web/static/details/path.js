// One path: who holds it, who waits for it, and who has held it.

import { pathButton } from "../actions/paths.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { badge, left, section } from "../parts.js";
import { to } from "../route.js";
import { placeOf, wanted } from "../views/paths.js";
import { readStory, story } from "./story.js";

const BUDGET_TOKENS = 3000;

const claim = (one) =>
  h(
    ".record",
    { key: `${one.agent} ${one.path}` },
    h(
      ".line",
      h("b", one.agent),
      h("span.code", one.path),
      one.shared && badge("shared", "ready"),
      left(one.expires_in_s),
    ),
    one.reason && h("p", one.reason),
    h(".buttons", pathButton(one)),
  );

const waiter = (one) =>
  h(
    ".record",
    { key: one.agent },
    h(".line", h("b", one.agent), h("span.aside", placeOf(one))),
    h(".line", wanted(one)),
    one.reason && h("p", one.reason),
  );

export default {
  load: (read, path) => Promise.all([read("status", { view: "paths", path, budget_tokens: BUDGET_TOKENS }), readStory(read, "path", path)]),
  render: ([{ paths = [], queue, omitted }, told], path) => [
    h("h2", path),
    section(
      "Held by",
      paths.map(claim),
      !paths.length && !omitted && h("p.soft", "Nobody."),
    ),
    section("Queue", queue?.map(waiter)),
    omitted > 0 && h("a", { href: to("paths", { path }) }, `See all, with ${number(omitted)} more`),
    story(told),
  ],
};
