// Calls to the board. They are the operations that agents and the command line use.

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
    response = await fetch(path, { ...options, signal });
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
