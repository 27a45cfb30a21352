// Forms that send one operation. What is typed is kept until it has been sent, also if the form is closed.

import { isSending, send } from "./actions/sending.js";
import { Refused } from "./api.js";
import { h } from "./dom.js";
import { model, redraw, reload } from "./model.js";
import { button } from "./parts.js";
import { picker } from "./picker.js";
import { go, to } from "./route.js";

const NOTICE_MS = 4000;

const formStates = new Map();

export function tell(text, isError = false, action = null) {
  const notice = (model.notice = { text, isError, action });
  const end = () => {
    if (model.notice === notice) model.notice = null;
    redraw();
  };
  setTimeout(end, isError ? 3 * NOTICE_MS : NOTICE_MS);
  redraw();
}

// For an action that needs no more input.
export async function perform(spec) {
  if (isSending(spec)) return;
  const sending = send(spec);
  redraw();
  try {
    tell(spec.told(await sending));
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    tell(error.message, true, error.action);
  }
  reload();
}

// What a refusal offers: an operation to call, or a view to open.
export function remedyButton(action, dismiss) {
  if (!action) return null;
  const { label, operation, view, arguments: given } = action;
  const id = `remedy ${label}`;
  const onclick = () => {
    dismiss();
    closeDialog();
    if (operation) return perform({ id, operation, given: () => given, told: () => `${label}: done.` });
    go(to(view, given));
    reload();
  };
  return button(label, onclick, { "data-action": id });
}

// What has been typed in a form and not sent, by field.
export const draftOf = (id) => formStates.get(id)?.typed ?? {};

export const dropDraft = (id) => formStates.delete(id);

function stateOf(spec) {
  if (!formStates.has(spec.id)) formStates.set(spec.id, { typed: {}, was: {} });
  return formStates.get(spec.id);
}

// A field that nobody has touched follows the board.
const valuesOf = (spec) => ({
  ...Object.fromEntries(spec.fields.map((one) => [one.name, one.initial ?? ""])),
  ...draftOf(spec.id),
});

async function submit(spec, state) {
  if (isSending(spec)) return;
  if (spec.isIdle?.()) {
    dropDraft(spec.id);
    return closeDialog();
  }
  state.error = null;
  const sending = send(spec, valuesOf(spec));
  redraw();
  try {
    const reply = await sending;
    dropDraft(spec.id);
    if (model.dialog === spec) closeDialog();
    tell(spec.told(reply));
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    state.error = error;
  }
  redraw();
  reload();
}

function field(one, spec, value, isFirst) {
  const { name, label, kind, options, hint, required, half, rows = 5 } = one;
  const { typed, was } = stateOf(spec);
  const change = (text) => {
    was[name] ??= one.initial;
    typed[name] = text;
  };
  const oninput = ({ target }) => change(kind === "checkbox" ? target.checked : target.value);
  if (kind === "checkbox")
    return h("label.check", { key: name }, h("input", { type: kind, checked: Boolean(value), oninput }), label);
  const props = {
    ...one.number,
    name,
    value,
    oninput,
    rows: kind && rows,
    required,
    placeholder: hint,
    readonly: isSending(spec),
    autofocus: isFirst,
  };
  const control = () => {
    if (one.pick) return picker({ ...one, id: `${spec.id} ${name}` }, props, change);
    if (!options) return h(kind ?? "input", { ...props, autocomplete: "off", dir: "auto" });
    return h(
      "select",
      props,
      options.map(([own, text]) => h("option", { value: own }, text)),
    );
  };
  const overtaken =
    was[name] !== undefined &&
    was[name] !== one.initial &&
    h("small.overtaken", `Changed on the board since you typed this, to: ${one.initial || "nothing"}`);
  return h("label.field", { key: name, class: half && "half" }, h("span", label), control(), overtaken);
}

// actions/core.js says what a `spec` has.
export function form(spec, ...otherButtons) {
  const [state, values] = [stateOf(spec), valuesOf(spec)];
  const onsubmit = (event) => {
    event.preventDefault();
    submit(spec, state);
  };
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
  };
  return h(
    "form.form",
    { key: spec.id, onsubmit, onkeydown },
    spec.fields.map((one, index) => field(one, spec, values[one.name], model.dialog === spec && index === 0)),
    state.error &&
      h(
        "p.error",
        { role: "alert" },
        state.error.inForm(spec.fields),
        remedyButton(state.error.action, () => (state.error = null)),
      ),
    h(
      ".buttons",
      otherButtons,
      h(
        "button.button",
        { key: "send", class: spec.isGrave ? "grave" : "primary", "data-action": `send ${spec.id}` },
        spec.verb,
      ),
    ),
  );
}

export function openDialog(spec) {
  // A refusal was of the board as it stood then.
  if (spec) Object.assign(stateOf(spec), { error: null, isResumed: Object.keys(draftOf(spec.id)).length > 0 });
  model.dialog = spec;
  redraw();
}

// Through the element, which gives the focus back to where it was.
function closeDialog() {
  document.querySelector("dialog")?.close();
  openDialog(null);
}

export function dialog() {
  const spec = model.dialog;
  if (!spec) return null;
  const onclose = () => model.dialog === spec && openDialog(null);
  const close = button("Close", closeDialog);
  const discard = () => {
    dropDraft(spec.id);
    redraw();
  };
  const afresh = stateOf(spec).isResumed && button("Discard draft", discard, { key: "discard", class: "quiet" });
  return h(
    "dialog.dialog",
    { key: spec.id, "aria-labelledby": "dialog-title", mounted: (node) => node.showModal(), onclose },
    h("h2", { id: "dialog-title" }, spec.title),
    spec.about && h(".about", spec.about),
    spec.content ? [spec.content, h(".buttons", close)] : form(spec, afresh, close),
  );
}
