// Text that an agent or a person wrote.

import { h } from "./dom.js";

// `plain` is for logs, diffs and JSON, which are never Markdown. `key` tells one body from its neighbours.
export function body(text, { plain = false, key } = {}) {
  return text && h("pre.body", { key, class: plain && "code" }, text);
}
