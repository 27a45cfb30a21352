// What a person can do is one ordinary operation, described by a spec:
//
//   id         tells it from other actions, and names its draft
//   verb       on the button that sends it
//   operation  and `given(values)`, which makes its arguments
//   expects    the arguments that name the state which the person saw. The board checks them in the write.
//   along      more arguments, which the action itself changes. A second try sends those of the first.
//   told       (reply) => what to say afterwards
//   title      opens a dialog, with any `about` and `fields`, in place of sending at once
//   prepare    async () => more of the spec, for what has to be read when the button is pressed
//   isIdle     () => whether there is nothing to send
//   isGrave    for what takes something away

import { Refused } from "../api.js";
import { openDialog, perform, tell } from "../forms.js";
import { model, reload } from "../model.js";
import { button } from "../parts.js";
import { isSending } from "./sending.js";

const preparing = new Set();

async function begin(spec) {
  if (preparing.has(spec.id)) return;
  preparing.add(spec.id);
  try {
    const whole = spec.prepare ? { ...spec, ...(await spec.prepare()) } : spec;
    // Another dialog may have been opened while this one was being read.
    if (!whole.title) perform(whole);
    else if (!spec.prepare || !model.dialog) openDialog(whole);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    tell(error.message, true, error.action);
    reload();
  } finally {
    preparing.delete(spec.id);
  }
}

// The button of an action. Its `expects` is {} only where no change on the board could make it wrong.
export function action(label, spec, props = {}) {
  if (!spec.expects) throw new Error(`${spec.id} does not say what it expects`);
  return button(label, () => begin({ fields: [], verb: label, ...spec }), {
    key: spec.id,
    "data-action": spec.id,
    "aria-busy": isSending(spec) && "true",
    ...props,
  });
}

export const list = (text, separator = ",") =>
  text
    .split(separator)
    .map((one) => one.trim())
    .filter(Boolean);

export const isNow = (name) => (reply) => [`${name} is ${reply.state}.`, reply.warning].filter(Boolean).join(" ");
