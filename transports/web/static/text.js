// Text as it was written: prose wraps, and what was lined up with spaces stays lined up.

import { direction, hasRightToLeft } from "./direction.js";
import { h } from "./dom.js";

// Indented lines, gaps that no sentence has, rules and boxes.
const ALIGNED = /^(?: {2}|\t|[|+][-=| ])|[^\s.!?:](?: {2}|\t)|\S {3}|[\u2500-\u259f]/m;
const ITEM = /^ *(?:[-*+]|\d+[.)]) /;

export const isAligned = (text) => !ITEM.test(text) && ALIGNED.test(text.replace(/(?<! ) +$/gm, ""));

// It may scroll, so the keyboard has to reach it.
export const fixedWidth = (text) => h("pre.fixed", { dir: "ltr", tabindex: 0 }, text);

function prose(text) {
  if (!hasRightToLeft(text)) return h("pre", text);
  return h(
    "pre",
    text.split("\n").map((line) => h("span.text-line", { dir: direction(line) }, `${line}\n`)),
  );
}

export function asWritten(text) {
  const runs = [];
  for (const paragraph of text.split(/\n(?=\n)/)) {
    const kind = isAligned(paragraph.replace(/^\n/, "")) ? fixedWidth : prose;
    if (runs.at(-1)?.kind === kind || (runs.length && !paragraph.trim())) runs.at(-1).parts.push(paragraph);
    else runs.push({ kind, parts: [paragraph.replace(/^\n/, "")] });
  }
  return runs.map(({ kind, parts }) => kind(parts.join("\n")));
}
