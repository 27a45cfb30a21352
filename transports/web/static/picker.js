// A text field that completes ids and names from the board. What is typed need not be among them.

import { call, Refused } from "./api.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { redraw } from "./model.js";
import { here } from "./route.js";

const TYPING_MS = 120;

// Only the field that has the focus shows choices: {id, choices, total, partial, active}.
let open = null;
let timer = null;
let asked = 0;

function close() {
  clearTimeout(timer);
  asked++;
  if (!open) return;
  open = null;
  // A field also loses the focus while the page is being drawn.
  queueMicrotask(redraw);
}

async function ask(id, kind, q, without) {
  const own = ++asked;
  try {
    const { choices, total, partial } = await call("complete", { kind, q, without, at: here().params.at });
    const isTyped = choices.some((one) => one.value === q) && total === 1;
    if (own === asked) open = choices.length && !isTyped ? { id, choices, total, partial, active: -1 } : null;
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    if (own === asked) open = null;
  }
  redraw();
}

// `pick` is task, agent, topic, label, gate or entry. It completes the last line of a textarea, and with `many`
// the last of a list with commas.
export function picker({ id, label, kind, pick, many, without = [] }, props, change) {
  const separator = kind ? "\n" : many ? ", " : "";
  const own = open?.id === id ? open : null;
  const listId = "picker-choices";
  const items = (text) => (separator ? text.split(separator[0]) : [text]).map((one) => one.trim());
  const suggest = ({ target: { value } }) => {
    const earlier = items(value);
    const q = earlier.pop();
    clearTimeout(timer);
    asked++;
    if (open) open.active = -1;
    timer = setTimeout(() => ask(id, pick, q, [...without, ...earlier.filter(Boolean)]), TYPING_MS);
  };
  const choose = (input, { value }) => {
    input.value = [...items(input.value).slice(0, -1), value].join(separator) + separator;
    change(input.value, true);
    close();
  };
  const oninput = (event) => {
    change(event.target.value);
    suggest(event);
  };
  const onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || (kind && !own)) return;
    if (step && !own) suggest(event);
    else if (step) own.active = (Math.max(own.active, -Math.max(step, 0)) + step + own.choices.length) % own.choices.length;
    else if (event.key === "Enter" && own?.active >= 0) choose(event.target, own.choices[own.active]);
    else if (event.key === "Escape" && own) close();
    else return;
    event.preventDefault();
    event.stopPropagation();
    redraw();
  };
  const option = (one, index) =>
    h(
      "li",
      {
        key: one.value,
        id: `${listId}-${index}`,
        role: "option",
        "aria-selected": String(index === own.active),
        onclick: (event) => choose(event.target.closest(".picker").firstChild, one),
      },
      h("span.code", one.value),
      one.hint && h("span.soft", { dir: "auto" }, one.hint),
    );
  const rest = own && own.total - own.choices.length;
  return h(
    ".picker",
    { key: id },
    h(kind ?? "input", {
      ...props,
      role: !kind && "combobox",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      "aria-label": label,
      "aria-autocomplete": "list",
      "aria-expanded": !kind && String(Boolean(own)),
      "aria-controls": own && listId,
      "aria-activedescendant": own?.active >= 0 && `${listId}-${own.active}`,
      oninput,
      onkeydown,
      onclick: suggest,
      onblur: close,
    }),
    own &&
      h(
        ".choices",
        {
          // The field keeps the focus.
          onmousedown: (event) => event.preventDefault(),
          onclick: (event) => event.preventDefault(),
          mounted: (node) => node.scrollIntoView({ block: "nearest" }),
        },
        h("ul", { id: listId, role: "listbox", "aria-label": "Choices" }, own.choices.map(option)),
        rest > 0 && h("p.aside", `${number(rest)} more. Type to narrow them.`),
        own.partial && h("p.aside", "Older ones are not all searched."),
      ),
  );
}
