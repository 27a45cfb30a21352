// What a person can do is one ordinary operation, described by a spec:
//
//   id         tells it from other actions, and names its draft
//   verb       on the button that sends it
//   operation  and `given(values)`, which makes its arguments
//   expects    the arguments that name the state which the person saw. The board checks them in the write.
//   along      more arguments, which the action itself changes. A second try sends those of the first.
//   told       (reply) => what to say afterwards
//   title      opens a dialog, with any `about` and `fields`, in place of sending at once
//   isGrave    for what takes something away

import { openDialog, perform } from "../forms.js";
import { button } from "../parts.js";
import { isSending } from "./sending.js";

// The button of an action. Its `expects` is {} only where no change on the board could make it wrong.
export function action(label, spec, props = {}) {
  if (!spec.expects) throw new Error(`${spec.id} does not say what it expects`);
  const whole = { fields: [], verb: label, ...spec };
  return button(label, () => (spec.title ? openDialog(whole) : perform(whole)), {
    key: spec.id,
    "data-action": spec.id,
    "aria-busy": isSending(spec) && "true",
    ...props,
  });
}

export const list = (text) =>
  text
    .split(",")
    .map((one) => one.trim())
    .filter(Boolean);

export const isNow = (name) => (reply) => [`${name} is ${reply.state}.`, reply.warning].filter(Boolean).join(" ");
