// Forms that send one operation. What is typed is kept until it has been sent, also if the form is closed.

import { call, Refused } from "./api.js";
import { h } from "./dom.js";
import { model, redraw, reload } from "./model.js";
import { button } from "./parts.js";

const NOTICE_MS = 4000;

const drafts = new Map();

export function tell(text, isError = false) {
  const notice = (model.notice = { text, isError });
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
    tell(error.message, true);
  }
  reload();
}

function draftOf(spec) {
  if (!drafts.has(spec.id)) {
    drafts.set(spec.id, {
      values: Object.fromEntries(spec.fields.map((one) => [one.name, one.initial ?? ""])),
    });
  }
  return drafts.get(spec.id);
}

async function submit(spec, draft) {
  if (draft.isSending) return;
  // The same key until something is changed, so that sending again after a lost reply does nothing twice.
  draft.key ??= `web-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
  Object.assign(draft, { isSending: true, error: null });
  redraw();
  try {
    const reply = await call(spec.operation, { ...spec.given(draft.values), key: draft.key });
    drafts.delete(spec.id);
    if (model.dialog === spec) closeDialog();
    tell(spec.told(reply));
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    draft.error = error.message;
  } finally {
    draft.isSending = false;
  }
  redraw();
  reload();
}

function field({ name, label, kind, options, hint, required, half, rows = 5 }, draft, isFirst) {
  const oninput = ({ target }) => {
    draft.values[name] = kind === "checkbox" ? target.checked : target.value;
    draft.key = null;
  };
  const value = draft.values[name];
  if (kind === "checkbox")
    return h("label.check", h("input", { type: kind, checked: Boolean(value), oninput }), label);
  const props = {
    name,
    value,
    oninput,
    required,
    placeholder: hint,
    readonly: draft.isSending,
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
  const draft = draftOf(spec);
  const onsubmit = (event) => {
    event.preventDefault();
    submit(spec, draft);
  };
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
  };
  return h(
    "form.form",
    { key: spec.id, onsubmit, onkeydown },
    spec.fields.map((one, index) => field(one, draft, model.dialog === spec && index === 0)),
    draft.error && h("p.error", { role: "alert" }, draft.error),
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
