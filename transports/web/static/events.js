// An event in the words that its type gives, with links to what it names.

import { h } from "./dom.js";
import { link } from "./parts.js";

const OPENS = ["task", "entry", "thread", "path"];

function subjects({ type, about = "", data }) {
  if (type.startsWith("paths.")) return ["path", data.paths ?? []];
  const [, kind, name] = /^(\w+):(.+)$/s.exec(about) ?? [];
  return [kind, OPENS.includes(kind) ? [name] : []];
}

// Where a name stands as a whole word. The first word is the verb, whatever a task is called.
function position(text, name) {
  for (let at = text.indexOf(` ${name}`); at >= 0; at = text.indexOf(` ${name}`, at + 1))
    if (/^($|[ ,;:@)])/.test(text.slice(at + 1 + name.length))) return at + 1;
  return -1;
}

export function sentence(event) {
  const [kind, names] = subjects(event);
  const parts = [];
  let rest = event.what;
  for (const name of names) {
    const at = position(rest, name);
    if (at < 0) break;
    parts.push(rest.slice(0, at), link(kind, name));
    rest = rest.slice(at + name.length);
  }
  const unnamed = names.length > 0 && parts.length === 0;
  return [h("b", event.actor), " ", parts, rest, unnamed && [" · ", link(kind, names[0])]];
}

export function words({ text, erased }) {
  if (erased) return "[erased]";
  return text && (text.title ?? text.digest ?? text.progress ?? text.subject ?? text.reason ?? text.body);
}
