// Calls to the board. They are the operations that agents and the command line use.

import { keyHeader } from "./key.js";

const ANSWER_MS = 120_000;

// `labels` has the form's own names for the arguments.
function worded({ cause, effect, remedy, field = [], where, also = [] }, labels) {
  const name = field.findLast((step) => typeof step === "string");
  const subject = labels.get(name) ?? where ?? name?.replaceAll("_", " ");
  const said = subject ? `${subject}${/^\p{Ll}/u.test(cause) ? "" : ":"} ${cause}` : cause;
  const others = also.map((other) => worded(other, labels));
  return [said, effect, remedy?.page ?? remedy?.text, ...others].filter(Boolean).join(" ");
}

export class Refused extends Error {
  constructor(code, message, status, parts = { cause: message }) {
    super(worded(parts, new Map()));
    Object.assign(this, { code, status, parts, action: parts.remedy?.action });
  }

  inForm(fields) {
    return worded(this.parts, new Map(fields.map(({ name, label }) => [name, label])));
  }
}

export async function request(path, options) {
  let response, reply;
  try {
    const signal = AbortSignal.any([AbortSignal.timeout(ANSWER_MS), options.signal].filter(Boolean));
    const headers = { ...options.headers, ...keyHeader(), "Tallyboard-Refusal-Parts": "1" };
    response = await fetch(path, { ...options, headers, signal });
    reply = await response.json();
  } catch {
    throw new Refused("offline", "The server does not answer. If it has stopped, run `tallyboard web`.");
  }
  if (!reply.ok) throw new Refused(reply.error, reply.message, response.status, reply.refusal_parts);
  return reply;
}

export function call(name, given = {}, signal = null) {
  const headers = { "Content-Type": "application/json" };
  return request(`/v1/tools/${name}`, { method: "POST", headers, body: JSON.stringify(given), signal });
}

// Calls `onWake` for each wake after the cursor, until the stream ends. An EventSource could not send the key.
export async function followWakes(cursor, signal, onWake) {
  try {
    const response = await fetch(`/v1/wake?after=${cursor}`, { headers: keyHeader(), signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const lines = (unfinished + read.value).split("\n");
      unfinished = lines.pop();
      if (lines.includes("event: wake")) onWake();
    }
  } catch {
    // The next read of the board shows what is wrong.
  }
}
