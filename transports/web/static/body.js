// Text that an agent or a person wrote, with its Markdown formatted or as written.

import { h } from "./dom.js";
import { looksLikeMarkdown, markdown } from "./markdown.js";
import { redraw } from "./model.js";
import { stored } from "./stored.js";
import { asWritten } from "./text.js";

// Longer texts would make too many elements.
const LAID_OUT_CHARS = 100_000;
const KEPT_CHARS = 2_000_000;

const wantsSource = stored("source");
// The page is drawn every second, and a text is laid out once.
const kept = new Map();
let keptChars = 0;

function layouts(given) {
  if (!kept.has(given)) {
    if (keptChars > KEPT_CHARS) {
      kept.clear();
      keptChars = 0;
    }
    const text = given.replaceAll("\r\n", "\n");
    const fits = text.length <= LAID_OUT_CHARS;
    kept.set(given, {
      source: h(".written", fits ? asWritten(text) : h("pre.code", text)),
      formatted: fits && looksLikeMarkdown(text) && h(".formatted", markdown(text)),
    });
    keptChars += given.length;
  }
  return kept.get(given);
}

function turn() {
  wantsSource.set(wantsSource.get() ? null : "yes");
  redraw();
}

// A digest, reason or answer. Most are a line, but some hold a traceback or a table.
export const remark = (text) => text && (text.trim().includes("\n") ? body(text) : h("p.remark", text));

// `plain` is for logs, diffs and JSON, which are never Markdown. `key` tells one body from its neighbours.
export function body(text, { plain = false, key } = {}) {
  if (!text) return null;
  if (plain) return h("pre.body.fixed", { key, dir: "ltr", tabindex: 0 }, text);
  const { source, formatted } = layouts(text);
  const isSource = !formatted || wantsSource.get();
  return h(
    ".body",
    { key },
    isSource ? source : formatted,
    formatted &&
      h("button.plain.turn", { type: "button", onclick: turn }, isSource ? "Show formatted" : "Show as written"),
  );
}
