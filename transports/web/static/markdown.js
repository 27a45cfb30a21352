// The Markdown that agents write, as elements. HTML stays text, no image is fetched, and no word is dropped.

import { direction } from "./direction.js";
import { h } from "./dom.js";
import { fixedWidth, isAligned } from "./text.js";

const DEEPEST = 8;
const MOST_COLUMNS = 40;
const FENCE = /^ {0,3}(`{3,}|~{3,}) ?(\w[\w +#./=:"-]{0,80})?$/;
const HEADING = /^(#{1,6}) +(\S.*)$/;
const RULE = /^(?:-{3,}|\*{3,}) *$/;
const QUOTE = /^> ?/;
const ITEM = /^( {0,3})([-*+]|\d{1,9}[.)]) +(?=\S)/;
const DIVIDER = /^ *:?-+:? *$/;
// Every repeat is bounded, so no text can make it slow. There is no __bold__, since Python has __init__.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[*`|[\]])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>.{1,400}?)(?<!`)\k<ticks>(?!`)/,
    /(?<image>!?)\[(?<label>[^[\]\n]{0,200})\]\((?<url>https?:\/\/(?:[^\s()]|\([^\s()]{0,80}\)){1,1000})\)/,
    /(?<![\w*/])\*\*(?![\s/.,])(?<strong>.{1,400}?)(?<![\s/])\*\*(?![\w/])/,
    /(?<![\w*/])(?<mark>[*_])(?![\s*_/.,])(?<em>[^*_\n]{1,400})(?<![\s/.])\k<mark>(?![\w*/])/,
    /(?<!~)~~(?![\s~])(?<del>[^~\n]{1,400})~~(?!~)/,
  ]
    .map((one) => one.source)
    .join("|"),
  "g",
);

export function looksLikeMarkdown(text) {
  const lines = text.split("\n");
  const isMarked = (line, at) => FENCE.test(line) || HEADING.test(line) || beginsTable(lines, at);
  if (lines.some(isMarked) || lines.filter((line) => ITEM.test(line)).length > 1) return true;
  return [...text.matchAll(INLINE)].some(({ groups }) => groups.code ?? groups.strong ?? groups.url);
}

export const markdown = (text) => blocks(text.split("\n"), 0);

function inline(text, depth = 0) {
  const parts = [];
  let from = 0;
  for (const { 0: whole, index, groups } of depth < DEEPEST ? text.matchAll(INLINE) : []) {
    parts.push(text.slice(from, index), span(groups, depth + 1) ?? whole);
    from = index + whole.length;
  }
  return [...parts, text.slice(from)];
}

function span({ escaped, code, image, label, url, ...marked }, depth) {
  if (escaped) return escaped;
  if (code) return h("code", { dir: "ltr" }, code);
  if (url) return outward(image ? `Image: ${label}` : label, url);
  const tag = ["strong", "em", "del"].find((name) => marked[name]);
  return h(tag, inline(marked[tag], depth));
}

// The label is the writer's own, so the host stands beside it.
function outward(label, address) {
  if (!URL.canParse(address)) return null;
  const { href, host } = new URL(address);
  const props = { href, title: href, target: "_blank", rel: "noopener noreferrer" };
  return h("a.outward", props, label, h("span.aside", ` (${host})`));
}

const directed = (tag, text, props) => h(tag, { dir: direction(text), ...props }, inline(text));

// Each reader takes the lines from `at`, and gives its element and where it ends, or nothing.
function blocks(lines, depth) {
  const found = [];
  const readers = depth < DEEPEST ? [fenced, heading, rule, table, quote, list, paragraph] : [paragraph];
  for (let at = 0; at < lines.length; ) {
    if (!lines[at].trim()) at++;
    else
      for (const reader of readers) {
        const read = reader(lines, at, depth + 1);
        if (!read) continue;
        found.push(read[0]);
        at = read[1];
        break;
      }
  }
  return found;
}

function until(lines, from, ends) {
  let at = from;
  while (at < lines.length && !ends(lines[at], at)) at++;
  return at;
}

function fenced(lines, at) {
  const [, marks, language] = FENCE.exec(lines[at]) ?? [];
  if (!marks) return null;
  const end = until(lines, at + 1, (line) => line.trim().startsWith(marks) && /^[`~]+$/.test(line.trim()));
  const code = fixedWidth(lines.slice(at + 1, end).join("\n"));
  return [h("div", language && h("span.aside", language), code), end + 1];
}

// Not an h1 to h6: an agent's headings are no part of the page's outline.
function heading(lines, at) {
  const [, marks, text] = HEADING.exec(lines[at]) ?? [];
  return marks && [directed("p.text-heading", text, { "data-level": marks.length }), at + 1];
}

const rule = (lines, at) => RULE.test(lines[at]) && [h("hr"), at + 1];

const cells = (line) =>
  line
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/);

function beginsTable(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return false;
  const dividers = cells(lines[at + 1]);
  return dividers.length <= MOST_COLUMNS && dividers.every((cell) => DIVIDER.test(cell));
}

function table(lines, at) {
  if (!beginsTable(lines, at)) return null;
  const end = until(lines, at + 2, (line) => !line.includes("|"));
  const sides = cells(lines[at + 1]).map((cell) => /^(:?)-+:$/.exec(cell.trim()));
  const side = (column) => sides[column] && (sides[column][1] ? "middle" : "end");
  const row = (tag) => (line) =>
    h(
      "tr",
      cells(line).map((cell, column) => directed(tag, cell.trim(), { class: side(column) })),
    );
  const rows = [h("thead", row("th")(lines[at])), h("tbody", lines.slice(at + 2, end).map(row("td")))];
  return [h(".text-table", { tabindex: 0 }, h("table", rows)), end];
}

function quote(lines, at, depth) {
  if (!/^>( |$)/.test(lines[at])) return null;
  const end = until(lines, at, (line) => !QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return [h("blockquote", { dir: direction(inner.join(" ")) }, blocks(inner, depth)), end];
}

function list(lines, from, depth) {
  const isNumbered = (match) => /\d/.test(match[2]);
  const first = ITEM.exec(lines[from]);
  if (!first) return null;
  const items = [];
  let at = from;
  for (let match = first; match && isNumbered(match) === isNumbered(first); match = ITEM.exec(lines[at] ?? "")) {
    const end = until(lines, at + 1, (line) => line.trim() && !line.startsWith(`${match[1]}  `));
    const indent = new RegExp(`^ {0,${match[0].length}}`);
    const words = lines[at].slice(match[0].length).replace(/^\[([ xX])\] /, (_, x) => (x === " " ? "☐ " : "☑ "));
    const inner = [words, ...lines.slice(at + 1, end).map((line) => line.replace(indent, ""))];
    // Each keeps its own number and its own sign, which in a pasted diff is the meaning.
    const sign = isNumbered(match) ? match[2] : { "+": "+", "-": "–", "*": "•" }[match[2]];
    items.push(h("li", { dir: direction(words), "data-sign": sign }, h("div", blocks(inner, depth))));
    at = end;
  }
  return [h(isNumbered(first) ? "ol" : "ul", items), at];
}

function paragraph(lines, at) {
  const begins = (line, index) =>
    [FENCE, HEADING, ITEM].some((mark) => mark.test(line)) || beginsTable(lines, index);
  const end = until(lines, at + 1, (line, index) => !line.trim() || begins(line, index));
  const own = lines.slice(at, end);
  if (isAligned(own.join("\n"))) return [fixedWidth(own.join("\n")), end];
  const line = (text) => directed("span.text-line", `${text}\n`);
  return [h("p", own.map(line)), end];
}
