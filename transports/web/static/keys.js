// The keyboard.

import { write } from "./actions/mail.js";
import { addTask } from "./actions/task_form.js";
import { VIEWS } from "./catalog.js";
import { h } from "./dom.js";
import { openDialog } from "./forms.js";
import { may, model } from "./model.js";
import { currentStop } from "./panel.js";
import { closing, go, opened, to } from "./route.js";
import { step, toPresent } from "./slider.js";

const VIEW_KEYS = {
  1: "home",
  2: "tasks",
  3: "graph",
  4: "agents",
  5: "timeline",
  6: "paths",
  7: "entries",
  8: "threads",
  9: "journal",
  r: "review",
  q: "landing",
  g: "schedules",
  o: "report",
  s: "spend",
};

const KEYS = {
  j: ["Next row", () => move(1)],
  k: ["Previous row", () => move(-1)],
  "/": ["Filter or search", () => document.querySelector(".filter")?.focus()],
  n: ["New task", () => may("work") && addTask()],
  m: ["Send mail", () => may("work") && write()],
  "[": ["One event back", () => step(-1)],
  "]": ["One event on", () => step(1)],
  l: ["Back to live", toPresent],
  "?": ["These keys", showKeys],
};

function move(by) {
  const stops = [...document.querySelectorAll("main .stop")];
  const from = [document.activeElement, currentStop()].map((one) => stops.indexOf(one)).find((at) => at >= 0);
  stops[from === undefined ? 0 : from + by]?.focus();
}

export function showKeys() {
  const rows = [
    ["Enter", "Open the row"],
    ["Esc", "Close, or leave a field"],
    ...Object.entries(KEYS).map(([key, [what]]) => [key, what]),
    ["Ctrl Enter", "Send a form"],
  ];
  const views = Object.entries(VIEW_KEYS).map(([key, name]) => [key, VIEWS[name]?.title]);
  const list = (pairs) =>
    h(
      "dl.facts",
      pairs.map(([key, what]) => [h("dt", h("kbd", key)), h("dd", what)]),
    );
  const content = h(".key-lists", list(views), list(rows));
  openDialog({ id: "keys", title: "Keyboard", content });
}

export function onKey(event) {
  const isChord =
    event.metaKey || (event.ctrlKey && !event.altKey) || (event.altKey && /^\d$/.test(event.key));
  if (isChord || event.isComposing || model.dialog || model.signedOut || !model.shown) return;
  const isTyping = event.target.matches("input:not([type=range]), textarea, select");
  const view = Object.hasOwn(VIEW_KEYS, event.key) && VIEW_KEYS[event.key];
  if (event.key === "Escape" && isTyping) event.target.blur();
  else if (isTyping) return;
  else if (event.key === "Escape" && opened()) go(closing());
  else if (view) go(to(view));
  else if (Object.hasOwn(KEYS, event.key)) KEYS[event.key][1]();
  else return;
  event.preventDefault();
}
