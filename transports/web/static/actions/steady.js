// A click must reach the action that the person aimed at, though the page changes under the pointer.

import { redraw } from "../model.js";

// About as long as it takes to notice a change and hold a click back.
const SETTLE_MS = 600;
// The page hears of no release if a menu of the browser's opens.
const LONGEST_PRESS_MS = 2000;

let pointer = null;
let pressedUntil = 0;
let isDrawingOwed = false;
const timers = new WeakMap();

function places() {
  const place = (node) => [node, { action: node.dataset.action, box: node.getBoundingClientRect() }];
  return new Map([...document.querySelectorAll("[data-action]")].map(place));
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

function unsettle(node) {
  clearTimeout(timers.get(node));
  node.setAttribute("aria-disabled", "true");
  timers.set(
    node,
    setTimeout(() => node.removeAttribute("aria-disabled"), SETTLE_MS),
  );
}

// A button that `draw` brings under the pointer, or to where another was, takes no click for a moment.
export function steadily(draw) {
  // One that moved between the press and the release would lose its click.
  isDrawingOwed = performance.now() < pressedUntil;
  if (isDrawingOwed) return;
  const before = places();
  draw();
  const aims = [pointer, ...[...before.values()].map((one) => one.box)].filter(Boolean);
  for (const [node, { action, box }] of places()) {
    const was = before.get(node)?.action === action ? before.get(node).box : null;
    const wasAt = (aim) => was && aim && overlap(was, aim);
    if (wasAt(pointer) && overlap(box, pointer)) continue;
    if (aims.some((aim) => overlap(box, aim) && !wasAt(aim))) unsettle(node);
  }
}

function point({ clientX: x, clientY: y }) {
  pointer = { left: x, right: x + 1, top: y, bottom: y + 1 };
}

function press(event) {
  point(event);
  if (event.target.closest("a, button")) pressedUntil = performance.now() + LONGEST_PRESS_MS;
}

function release() {
  pressedUntil = 0;
  // After the click, which follows this event.
  if (isDrawingOwed) setTimeout(redraw);
}

function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("[data-action]")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("pointermove", point, true);
addEventListener("pointerdown", press, true);
addEventListener("pointerup", release, true);
addEventListener("pointercancel", release, true);
addEventListener("click", ignoreSecondClick, true);
// A key that is held down would press the button, and then confirm its dialog.
addEventListener(
  "keydown",
  (event) => event.repeat && event.key === "Enter" && !event.target.matches("textarea") && event.preventDefault(),
  true,
);
