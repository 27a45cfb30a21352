// Sending an action to the board: with the state that it expects, and once.

import { call } from "../api.js";

// By action: what was last sent without success, and under which key.
const unsettled = new Map();
const underWay = new Set();

export const isSending = (spec) => underWay.has(spec.id);

const newKey = () => `web-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;

// The same arguments go under the same key, so that sending again after a lost reply does nothing twice.
export async function send(spec, values = {}) {
  const given = { ...(spec.given ? spec.given(values) : values), ...spec.expects };
  const asked = JSON.stringify([spec.operation, given]);
  if (unsettled.get(spec.id)?.asked !== asked) unsettled.set(spec.id, { asked, more: { ...spec.along, key: newKey() } });
  underWay.add(spec.id);
  try {
    const reply = await call(spec.operation, { ...given, ...unsettled.get(spec.id).more });
    unsettled.delete(spec.id);
    return reply;
  } finally {
    underWay.delete(spec.id);
  }
}
