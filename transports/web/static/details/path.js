// One path: who holds it, who waits for it, and who has held it.

import { pathButton } from "../actions/paths.js";
import { h } from "../dom.js";
import { badge, left, section } from "../parts.js";
import { readStory, story } from "./story.js";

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
    h("p", one.reason),
    h(".buttons", pathButton(one)),
  );

const waiter = (one, index) =>
  h(
    ".record",
    { key: one.agent },
    h(".line", `${index + 1}.`, h("b", one.agent), h("span.code", one.paths.join(" "))),
    h("p", one.reason),
  );

export default {
  load: (read, path) => Promise.all([read("status", { view: "paths", path }), readStory(read, "path", path)]),
  render: ([{ paths = [], queue, omitted }, told], path) => [
    h("h2", path),
    section(
      "Held by",
      paths.length ? paths.map(claim) : h("p.soft", "Nobody."),
      omitted && h("p.soft", `and ${omitted} more`),
    ),
    section("Queue", queue?.map(waiter)),
    story(told),
  ],
};
