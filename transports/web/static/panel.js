// What opens beside a view. The keyboard goes there and comes back, and a long one keeps its heading.

import { DETAILS } from "./catalog.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { model, redraw } from "./model.js";
import { button, loaded } from "./parts.js";
import { closing, here, opened } from "./route.js";

// In heights of the panel.
const LONG = 1.5;

let opener = null;
// As last measured: whether it is long, and its heading if that has scrolled away.
let extent = { isLong: false, heading: null };

const scroller = () => document.querySelector(".detail > .content");

export const currentStop = () => document.querySelector("main .current .stop, main .current.stop");

function mounted(node) {
  const from = document.activeElement;
  opener = from.closest("main") ? from : (opener ?? document.body);
  node.focus({ preventScroll: true });
  document.querySelector("main .node.current")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function measure() {
  const content = scroller();
  const title = content?.querySelector("h2");
  const isAway = title && title.getBoundingClientRect().bottom < content.getBoundingClientRect().top;
  const before = extent;
  extent = {
    isLong: Boolean(content) && content.scrollHeight > LONG * content.clientHeight,
    heading: isAway ? title.textContent : null,
  };
  return extent.isLong !== before.isLong || extent.heading !== before.heading;
}

// True if the page has to be drawn again.
export function afterDrawing() {
  if (scroller() && opener?.closest("main") === null) opener = currentStop() ?? opener;
  if (!scroller() && opener) {
    const back = opener.isConnected && opener.closest("main") ? opener : document.querySelector("main");
    if (document.activeElement === document.body) back.focus({ preventScroll: true });
    opener = null;
  }
  return measure();
}

const jump = (label, name, share) =>
  button(icon(name), () => scroller().scrollTo(0, share * scroller().scrollHeight), {
    key: name,
    class: "quiet",
    title: label,
    "aria-label": label,
  });

export function panel() {
  const open = opened();
  if (!open || !Object.hasOwn(DETAILS, open.kind)) return null;
  const { params } = here();
  return h(
    "aside.detail",
    { key: params.open, "aria-label": "Detail", tabindex: -1, mounted },
    h(
      "header.heading",
      h("span.kind", open.kind),
      extent.heading ? h("b.subject", extent.heading) : h("span.subject.code", open.name),
      extent.isLong && [jump("To the top", "top", 0), jump("To the end", "end", 1)],
      h("a.button.quiet", { href: closing(), "aria-label": "Close the detail" }, icon("close")),
    ),
    h(
      ".content",
      { key: params.part, tabindex: 0, onscroll: () => measure() && redraw() },
      loaded(model.detail, params.open, (data) => DETAILS[open.kind].render(data, open.name)),
    ),
  );
}
