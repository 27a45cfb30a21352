// One schedule, and the task that it adds.

import { editScheduleButton, removeScheduleButton } from "../actions/schedules.js";
import { h } from "../dom.js";
import { badge, body, facts, link, priority, section, tags } from "../parts.js";
import { nextTurn } from "../views/schedules.js";
import { readStory, story } from "./story.js";

export default {
  load: (read, name) => Promise.all([read("browse_schedules", { name }), readStory(read, "schedule", name)]),
  render([{ schedules }, told]) {
    const [one] = schedules;
    const { fields } = one;
    return [
      h("h2", one.title),
      h(".buttons", editScheduleButton(one), removeScheduleButton(one)),
      facts({
        When: one.when,
        "Next turn": h("span", nextTurn(one)),
        "Last task": one.last && [link("task", one.last), badge(one.state)],
        "Set by": one.by,
        Topic: one.topic,
        Priority: fields.priority !== undefined && priority(fields.priority),
        Assignee: fields.assignee,
        After: fields.after?.map((id) => link("task", id)),
        Gates: fields.gates?.map((name) => link("gate", name)),
        Paths: fields.paths?.map((path) => link("path", path)),
        Inputs: fields.inputs?.map((name) => h("span.code", name)),
        Labels: tags(fields.labels),
        Attempts: fields.max_attempts,
        Review: fields.review && "needed",
      }),
      section("Details", one.body && body(one.body)),
      story(told),
    ];
  },
};
