// Forms that send one operation. What is typed is kept until it has been sent, also if the form is closed.

import { call, Refused } from "./api.js";
import { h } from "./dom.js";
import { model, redraw, reload } from "./model.js";
import { button } from "./parts.js";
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
export async function act(name, given, told) {
  try {
    tell(told(await call(name, given)));
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    tell(error.message, true, error.action);
  }
  reload();
}

// What a refusal offers: an operation to call, or a view to open.
export function remedyButton(action, dismiss) {
  if (!action) return null;
  return button(action.label, () => {
    dismiss();
    closeDialog();
    if (action.operation) return act(action.operation, action.arguments, () => `${action.label}: done.`);
    go(to(action.view, action.arguments));
    reload();
  });
}

function stateOf(spec) {
  if (!formStates.has(spec.id)) {
    formStates.set(spec.id, {
      values: Object.fromEntries(spec.fields.map((one) => [one.name, one.initial ?? ""])),
    });
  }
  return formStates.get(spec.id);
}

async function submit(spec, state) {
  if (state.isSending) return;
  // The same key until something is changed, so that sending again after a lost reply does nothing twice.
  state.key ??= `web-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
  Object.assign(state, { isSending: true, error: null });
  redraw();
  try {
    const reply = await call(spec.operation, { ...spec.given(state.values), key: state.key });
    formStates.delete(spec.id);
    if (model.dialog === spec) closeDialog();
    tell(spec.told(reply));
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    state.error = error;
  } finally {
    state.isSending = false;
  }
  redraw();
  reload();
}

function field({ name, label, kind, options, hint, required, half, rows = 5 }, state, isFirst) {
  const oninput = ({ target }) => {
    state.values[name] = kind === "checkbox" ? target.checked : target.value;
    state.key = null;
  };
  const value = state.values[name];
  if (kind === "checkbox")
    return h("label.check", h("input", { type: kind, checked: Boolean(value), oninput }), label);
  const props = {
    name,
    value,
    oninput,
    required,
    placeholder: hint,
    readonly: state.isSending,
    autofocus: isFirst,
  };
  const control = options
    ? h(
        "select",
        props,
        options.map(([own, text]) => h("option", { value: own }, text)),
      )
    : h(kind ?? "input", { ...props, rows: kind && rows, autocomplete: "off" });
  return h("label.field", { class: half && "half" }, h("span", label), control);
}

// `spec` has an id, fields, an operation, `given` to make its arguments, a verb, and `told` for its reply.
export function form(spec, ...otherButtons) {
  const state = stateOf(spec);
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
    spec.fields.map((one, index) => field(one, state, model.dialog === spec && index === 0)),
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
      h("button.button", { key: "send", class: spec.isGrave ? "grave" : "primary" }, spec.verb),
    ),
  );
}

export function openDialog(spec) {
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
  return h(
    "dialog.dialog",
    { key: spec.id, "aria-labelledby": "dialog-title", mounted: (node) => node.showModal(), onclose },
    h("h2", { id: "dialog-title" }, spec.title),
    spec.about && h("p.about", spec.about),
    spec.content ? [spec.content, h(".buttons", close)] : form(spec, close),
  );
}
