// One gate, and the tasks behind it.

import { addGateButton, gateButton, removeGateButton } from "../actions/gates.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { stateIcon } from "../icons.js";
import { badge, facts, link, onward, section, time } from "../parts.js";
import { counter } from "../turning.js";
import { gateTone } from "../views/schedules.js";
import { readStory, story } from "./story.js";

const PAGE = 100;

const row = (name, task) =>
  h(
    ".record.weighed",
    { key: task.id },
    h(".line", stateIcon(task.state), link("task", task.id), h("span.aside", task.state), task.title),
    task.names_it ? removeGateButton("Take off", name, [task.id]) : h("span.aside", "through its parent"),
  );

export default {
  async load(read, name, params) {
    const offset = counter(params.part) ?? 0;
    const shown = await read("behind_gate", { name, offset, limit: PAGE });
    return { ...shown, offset, told: shown.gate.seq ? await readStory(read, "gate", name) : {} };
  },
  render({ gate, tasks, offset, told }, name) {
    const own = tasks.filter((task) => task.names_it).map((task) => task.id);
    const isWhole = tasks.length === gate.tasks;
    return [
      h("h2", name),
      h(".buttons", gateButton(gate), addGateButton(name), removeGateButton(isWhole ? "Remove" : "Take off these", name, own)),
      facts({
        State: badge(gate.state, gateTone(gate)),
        Changed: gate.by && [gate.by, time(gate.at)],
        Reason: gate.reason,
      }),
      section(
        `Behind it: ${number(gate.tasks)}`,
        tasks.map((task) => row(name, task)),
        onward(offset + PAGE < gate.tasks && offset + PAGE, "part"),
      ),
      story(told),
    ];
  },
};
