// The bar that shows the whole board at any past position.

import { Refused } from "./api.js";
import { h } from "./dom.js";
import { moment, number, zone } from "./format.js";
import { tell } from "./forms.js";
import { icon } from "./icons.js";
import { isPast, model, now, presentNow } from "./model.js";
import { button } from "./parts.js";
import { changed, here, replace } from "./route.js";
import { fixedMoment } from "./typed_time.js";

// Browsers refuse a page that changes its address many times a second.
const DRAG_MS = 350;
const TROUBLES = { offline: "Offline", damaged: "Damaged" };

let dragged = null;
let timer = null;

function position() {
  const { at } = here().params;
  return dragged ?? (/^\d+$/.test(at) ? Number(at) : at ? model.shown.seq : model.present.seq);
}

const show = (at) => replace(changed({ at, page: null, part: null, story: null }));

function settle() {
  clearTimeout(timer);
  const seq = position();
  dragged = timer = null;
  show(seq < model.present.seq ? seq : null);
}

function moveTo(seq) {
  dragged = Math.max(1, Math.min(model.present.seq, seq));
  if (timer) return;
  settle();
  timer = setTimeout(() => (dragged === null ? (timer = null) : settle()), DRAG_MS);
}

export const step = (by) => moveTo(position() + by);

export const toPresent = () => moveTo(Infinity);

function jump(event) {
  event.preventDefault();
  const input = event.target.elements.at;
  const typed = input.value.trim();
  try {
    const at = typed && fixedMoment(typed, presentNow(), now());
    // A move that is still to settle would undo this one.
    dragged = null;
    show(at);
    input.value = "";
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    tell(error.message, true);
  }
}

function standing() {
  if (model.trouble) return [TROUBLES[model.trouble.code] ?? "Stale", "failed"];
  return isPast() ? ["Past", "paused"] : ["Live", "done"];
}

function whereabouts(head) {
  if (!isPast()) return `Event ${number(head)}`;
  // Until the first reply, the page still shows the present.
  if (!model.shown.at && model.loadedFor !== location.hash) return "Reading the journal up to there…";
  if (!model.shown.at) return model.damage ? "That moment cannot be read" : "No such moment";
  return `Event ${number(model.shown.seq)} of ${number(head)} · ${moment(model.shown.now)}`;
}

export function slider() {
  const head = model.present.seq;
  const state = standing();
  const where = whereabouts(head);
  return h(
    "footer.slider",
    { class: isPast() && "past" },
    h("span.pulse", { "data-tone": state[1] }, state[0]),
    button(icon("back"), () => step(-1), { class: "quiet", "aria-label": "One event back" }),
    h("input", {
      type: "range",
      min: 1,
      max: head,
      value: position(),
      vars: { share: head > 1 ? (position() - 1) / (head - 1) : 1 },
      "aria-label": "Position in the journal",
      "aria-valuetext": where,
      oninput: ({ target }) => moveTo(Number(target.value)),
    }),
    button(icon("on"), () => step(1), { class: "quiet", "aria-label": "One event on" }),
    // Its width is fixed, or the track would change under the pointer that drags it.
    h(
      ".whereabouts",
      h("span.where", where),
      isPast() && button("Back to live", toPresent, { key: "live" }),
      h(
        "form",
        { onsubmit: jump },
        h("input", {
          name: "at",
          autocomplete: "off",
          placeholder: "Go to 14:05, 2h ago",
          title: `Times are in your zone, ${zone(now())}`,
          "aria-label": "Go to a time",
        }),
      ),
    ),
  );
}
