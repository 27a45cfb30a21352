// Threads, the latest to be written in first.

import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { badge, empty, offsetOf, openable, pager, rowLink, since, table } from "../parts.js";

const PAGE = 50;

const COLUMNS = {
  Thread: [
    "",
    (one) => [
      h(".line", rowLink("thread", one.thread, one.subject)),
      h("p.aside", `${one.last.from}: `, one.last.body),
    ],
  ],
  State: ["w-status", (one) => badge(one.state)],
  Agents: ["w-path soft wide-only", (one) => one.agents.join(", ")],
  Messages: ["w-time end soft mid-only", (one) => number(one.messages)],
  Latest: ["w-time end soft mid-only", (one) => since(one.last.at)],
};

export default {
  title: "Threads",
  load: (read, params) => read("conversations", { offset: offsetOf(params, PAGE), limit: PAGE }),
  render: ({ threads, total }) =>
    total
      ? [
          h("p.tally", counted(total, "thread")),
          table(COLUMNS, threads, (one) => ({ key: one.thread, ...openable("thread", one.thread) })),
          pager(total, PAGE),
        ]
      : empty("threads", "No threads", "Mail that you may read appears here. Looking marks nothing as read."),
};
