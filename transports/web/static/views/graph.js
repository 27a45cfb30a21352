// The dependency graph: around the work in flight, or around one task.

import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { stateIcon } from "../icons.js";
import { place } from "../layers.js";
import { empty, tabs } from "../parts.js";
import { picker } from "../picker.js";
import { changed, go, isOpen, opening } from "../route.js";

const [WIDTH, HEIGHT, COLUMN, ROW, MARGIN] = [200, 50, 248, 62, 20];
const BEND = (COLUMN - WIDTH) / 2;

const leftMiddle = ({ column, row }) => [MARGIN + column * COLUMN, MARGIN / 2 + row * ROW];

const aside = (task) => task.holder ?? (task.unchanged && task.state === "done" ? "unchanged" : task.state);

function edge([from, to, kind], stops, states) {
  const points = stops.map(leftMiddle);
  const legs = points
    .slice(1)
    .map(
      ([x, y], index) => `H${x - 2 * BEND}C${x - BEND} ${points[index][1]} ${x - BEND} ${y} ${x - 3} ${y}`,
    );
  const classes = [
    kind,
    states.get(from) === "done" && "met",
    (isOpen("task", from) || isOpen("task", to)) && "lit",
  ];
  const d = `M${points[0][0] + WIDTH} ${points[0][1]}${legs.join("")}h2m-4 -3l4 3l-4 3`;
  return h("path", { key: JSON.stringify([from, to, kind]), class: classes.filter(Boolean).join(" "), d });
}

function node(task, places, centre) {
  const [x, y] = leftMiddle(places.get(task.id));
  const mounted = (own) => task.id === centre && own.scrollIntoView({ block: "center", inline: "center" });
  return h(
    ".node",
    {
      key: task.id,
      class: isOpen("task", task.id) ? "current" : task.id === centre && "centre",
      "data-tone": task.state,
      vars: { x: `${x}px`, y: `${y - HEIGHT / 2}px` },
      mounted,
    },
    h(
      "a.stop",
      { href: opening("task", task.id), title: [task.title, task.holder].filter(Boolean).join(" · ") },
      h("span", stateIcon(task.state), h("span.code", task.id), h("span.aside", aside(task))),
      h("span.name", task.title),
    ),
    task.more &&
      h(
        "a.more",
        {
          href: changed({ around: task.id }),
          title: `${counted(task.more, "more neighbour")}: centre on ${task.id}`,
        },
        `+${number(task.more)}`,
      ),
  );
}

// What is typed, until it is chosen or entered.
let typed = null;

function around(params) {
  const label = "Around a task";
  const centre = (id) => {
    typed = null;
    go(changed({ around: id.trim() }));
  };
  const onsubmit = (event) => {
    event.preventDefault();
    centre(typed ?? params.around ?? "");
  };
  const props = { class: "filter", type: "search", placeholder: label, value: typed ?? params.around ?? "" };
  const change = (text, isChosen) => (isChosen || !text ? centre(text) : (typed = text));
  return h("form.around", { onsubmit }, picker({ id: "around", label, pick: "task" }, props, change));
}

export default {
  title: "Graph",
  controls: (params) => [
    tabs(
      "size",
      [
        ["", "60 tasks"],
        ["200", "200 tasks"],
      ],
      "Size",
    ),
    h(
      "span.legend",
      h("span", h("i.line"), "comes after"),
      h("span", h("i.line.inherited"), "as its parent does"),
      h("span", h("i.line.child"), "is part of"),
    ),
    around(params),
  ],
  async load(read, params) {
    const centre = params.around?.trim();
    const graph = await read("task_graph", { id: centre, limit: params.size });
    return {
      ...graph,
      ...place(
        graph.tasks.map((task) => task.id),
        graph.edges,
      ),
      centre,
    };
  },
  render({ tasks, edges, places, routes, full, centre, edges_omitted: omitted }) {
    if (!tasks.length)
      return empty(
        "graph",
        "No dependencies",
        "Tasks that come after others, or have a parent, are drawn here.",
      );
    const states = new Map(tasks.map((task) => [task.id, task.state]));
    const corners = [...new Set([...places.values(), ...routes.flat()])].map(leftMiddle);
    const width = Math.max(...corners.map(([x]) => x)) + WIDTH + MARGIN;
    const height = Math.max(...corners.map(([, y]) => y)) + HEIGHT + MARGIN;
    const inOrder = tasks.toSorted(
      (a, b) =>
        places.get(a.id).column - places.get(b.id).column || places.get(a.id).row - places.get(b.id).row,
    );
    return [
      full &&
        h(
          "p.note",
          `The ${tasks.length} tasks nearest to ${centre || "the work in flight"}. A + leads on to a task's other neighbours.`,
        ),
      omitted && h("p.note", `${counted(omitted, "more edge")} between them are not drawn.`),
      h(
        ".graph",
        {
          key: `around ${centre}`,
          vars: {
            width: `${width}px`,
            height: `${height}px`,
            "node-width": `${WIDTH}px`,
            "node-height": `${HEIGHT}px`,
          },
        },
        h(
          "svg.edges",
          { width, height, "aria-hidden": "true" },
          edges.map((one, index) => edge(one, routes[index], states)),
        ),
        inOrder.map((task) => node(task, places, centre)),
      ),
    ];
  },
};
