// Calls to the board. They are the operations that agents and the command line use.

import { keyHeader } from "./key.js";

const ANSWER_MS = 120_000;

export class Refused extends Error {
  constructor(code, message, status) {
    super(message);
    Object.assign(this, { code, status });
  }
}

export async function request(path, options) {
  let response, reply;
  try {
    const signal = AbortSignal.any([AbortSignal.timeout(ANSWER_MS), options.signal].filter(Boolean));
    response = await fetch(path, { ...options, headers: { ...options.headers, ...keyHeader() }, signal });
    reply = await response.json();
  } catch {
    throw new Refused("offline", "The server does not answer. If it has stopped, run `tallyboard web`.");
  }
  if (!reply.ok) throw new Refused(reply.error, reply.message, response.status);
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
