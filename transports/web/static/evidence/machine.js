// What the server reads from its own machine, and not from the board.

import { request } from "../api.js";

export function ask(what, given) {
  const headers = { "Content-Type": "application/json" };
  return request(`/page/${what}`, { method: "POST", headers, body: JSON.stringify(given) });
}
