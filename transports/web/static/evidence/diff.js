// A task's diff, as the server's git gives it.

import { Refused } from "../api.js";
import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { isPast, redraw } from "../model.js";
import { badge, button } from "../parts.js";
import { ask } from "./machine.js";

// The target can move without any event on the board.
const FRESH_MS = 30_000;
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const WHOLE_ID = /\b([0-9a-f]{12})[0-9a-f]{28,52}\b/g;
const KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "remark" };
const TONES = { added: "done", deleted: "failed", renamed: "ready" };

let kept = {};

// The same object for as long as nothing in it has changed, so that files which were opened stay so.
export async function readDiff({ id, claim, state }) {
  const key = `${claim} ${state} ${id}`;
  if (kept.key !== key || Date.now() - kept.at > FRESH_MS) {
    const reply = await ask("diff", { id, claim });
    const text = JSON.stringify([id, claim, reply.files]);
    const files = kept.text === text ? kept.diff.files : reply.files;
    kept = { key, text, at: Date.now(), diff: { ...reply, files, id, claim } };
  }
  return kept.diff;
}

async function readAlone(diff, file) {
  try {
    const reply = await ask("diff", { id: diff.id, claim: diff.claim, file: file.path });
    Object.assign(file, { lines_cut: 0, lines_shortened: 0, isAlone: true, trouble: reply.absent });
    Object.assign(file, reply.files?.[0]);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    file.trouble = error.message;
  }
  redraw();
}

// The page is drawn every second, and a diff has thousands of lines.
const drawn = new WeakMap();

function rows(lines) {
  let [before, after] = [0, 0];
  const row = (line) => {
    const kind = KINDS[line[0]];
    if (kind === "hunk") [before, after] = HUNK.exec(line)?.slice(1).map(Number) ?? [0, 0];
    const numbers = {
      "data-before": (!kind || kind === "removed") && before++,
      "data-after": (!kind || kind === "added") && after++,
    };
    return h(".diff-line", { class: kind, ...numbers }, h("span", line));
  };
  if (!drawn.has(lines)) drawn.set(lines, h(".diff-lines", lines.map(row)));
  return drawn.get(lines);
}

const counts = ({ added, removed }) =>
  added === undefined
    ? h("span.aside", "not shown")
    : h("span.diff-counts", h("span.added", `+${number(added)}`), " ", h("span.removed", `−${number(removed)}`));

function remarks(diff, file) {
  const said = [
    file.added === undefined && "It is binary or over 4 MB, so its content is not shown.",
    file.added === 0 && file.removed === 0 && "No line has changed.",
    file.lines_cut > 0 && `Not shown: ${counted(file.lines_cut, "changed line")}.`,
    file.lines_shortened > 0 && `Cut at the end: ${counted(file.lines_shortened, "long line")}.`,
    file.trouble,
  ].filter(Boolean);
  const canShowMore = file.lines_cut > 0 && !file.isAlone;
  return (
    said.length > 0 &&
    h("p.diff-remark", said.join(" "), canShowMore && button("Show more", () => readAlone(diff, file)))
  );
}

const oneFile = (diff) => (file, index) =>
  h(
    "details.card.diff-file",
    { key: file.path, id: `file-${index}`, open: true },
    h(
      "summary.stop",
      h("span.code.diff-name", file.old_path && [h("span", file.old_path), " → "], h("span", file.path)),
      file.status !== "changed" && badge(file.status, TONES[file.status]),
      file.kind && h("span.tag", file.kind),
      diff.conflicts.includes(file.path) && badge("conflicts", "failed"),
      diff.outside_paths.includes(file.path) && badge("outside its paths", "paused"),
      counts(file),
    ),
    file.lines && rows(file.lines),
    remarks(diff, file),
  );

function meaning({ basis }, { target, state }) {
  const when = isPast() ? " Git shows the present." : "";
  const told = {
    merge: `What ${target} gains if this ${state === "review" ? "is approved and " : ""}lands now.`,
    conflict: `What it has changed since it left ${target}.`,
    landed: `What ${target} gained when this landed.`,
    present: `${target} has this commit already, so landing adds nothing.`,
    claim: "What was committed in its checkout from the claim to the release. The board merges none of it.",
  };
  return told[basis] + when;
}

const wholeOf = (diff) => h("p.soft", "All of it, in a terminal: ", h("code.command", diff.command.replace(WHOLE_ID, "$1")));

export function changes(diff, work) {
  if (diff.absent) return [h("p", `The diff is not shown. ${diff.absent}`), wholeOf(diff)];
  const unlisted = diff.file_count - diff.files.length;
  const partial = diff.files.filter((one) => one.lines_cut || one.lines_shortened || one.added === undefined);
  const cuts = [
    partial.length > 0 && `${counted(partial.length, "file is", "files are")} not shown whole.`,
    unlisted > 0 && `${counted(unlisted, "more file is", "more files are")} not listed.`,
  ].filter(Boolean);
  return [
    h("p.diff-total", h("b", counted(diff.file_count, "file")), counts(diff), h("span.soft", meaning(diff, work))),
    diff.conflict_count > 0 &&
      h(
        "p.error",
        `It conflicts with ${work.target} in ${counted(diff.conflict_count, "file")}: `,
        `${diff.conflicts.join(", ")}. Landing would hand it back to be merged.`,
      ),
    cuts.length > 0 && h("p.caution", cuts.join(" ")),
    diff.files.map(oneFile(diff)),
    diff.file_count > 0 && wholeOf(diff),
  ];
}

function show(index) {
  const file = document.getElementById(`file-${index}`);
  file.open = true;
  file.scrollIntoView();
  file.firstChild.focus({ preventScroll: true });
}

export const fileList = (diff) =>
  diff.files.map((file, index) =>
    h(
      "button.plain.file-row",
      { key: file.path, type: "button", onclick: () => show(index) },
      h("span.code", file.path),
      counts(file),
    ),
  );

export const commitList = (diff) => [
  diff.commit_count > diff.commits.length &&
    h("p.aside", `The newest ${number(diff.commits.length)} of ${number(diff.commit_count)}`),
  diff.commits.map((one) =>
    h("p.commit", { key: one.id }, h("span.code.soft", one.id.slice(0, 8)), h("span", { title: one.author }, one.subject)),
  ),
];
