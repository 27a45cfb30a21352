// The end of a running command's output, read again every second while it is on the page.

import { Refused } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { may, redraw } from "../model.js";
import { ask } from "./machine.js";

const EVERY_MS = 1000;
const WHILE_ABSENT_MS = 3000;
const AT_END_PX = 8;
const NAMES = { stdout: "Standard output", stderr: "Standard error" };

// By the claim and the place on the page.
const latest = new Map();

// Text must not move under someone who has scrolled back or is selecting it.
const isBeingRead = (node) =>
  [...node.querySelectorAll(".terminal")].some((one) => one.scrollTop < -AT_END_PX) ||
  (!getSelection().isCollapsed && node.contains(getSelection().anchorNode));

async function follow(node, key, id) {
  const own = {};
  latest.set(key, own);
  while (node.isConnected) {
    own.isPaused = isBeingRead(node);
    if (!own.isPaused && !document.hidden) {
      try {
        Object.assign(own, { reply: await ask("output", { id }), trouble: null });
      } catch (error) {
        if (!(error instanceof Refused)) throw error;
        own.trouble = error.message;
      }
      redraw();
    }
    await new Promise((done) => setTimeout(done, own.reply?.absent ? WHILE_ABSENT_MS : EVERY_MS));
  }
  if (latest.get(key) === own) latest.delete(key);
}

const stream = ({ name, text, bytes, cut }) =>
  h(
    ".stream",
    { key: name },
    h("p.aside", NAMES[name], cut && `: the end of ${number(bytes)} bytes`),
    h(".terminal", { tabindex: 0, role: "group", "aria-label": NAMES[name] }, h("pre", text)),
  );

export function output({ id, state, claim }, place) {
  if (state !== "claimed" || !may("operate")) return null;
  const key = `${place} ${claim} ${id}`;
  const { reply, trouble, isPaused } = latest.get(key) ?? {};
  const said = reply?.streams?.filter((one) => one.text) ?? [];
  return h(
    ".output",
    { key, class: !reply?.streams && "absent", mounted: (node) => queueMicrotask(() => follow(node, key, id)) },
    said.map(stream),
    reply && !said.length && h("p.soft", reply.absent ?? "It has printed nothing yet."),
    trouble && h("p.error", trouble),
    isPaused && h("p.aside", "Paused while you read. Scroll to the end to follow it again."),
  );
}
