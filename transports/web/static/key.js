// The half of a sign-in that is not the cookie. Other ports of this host get the cookie, but not this storage.

import { stored } from "./stored.js";

const key = stored("key");

export const keepKey = key.set;

export const keyHeader = () => ({ "Tallyboard-Page-Key": key.get() ?? "" });

// A sign-in link leads to /#key=...
export function takeKeyFromAddress() {
  const [, given] = /^#key=([0-9a-f]+)$/.exec(location.hash) ?? [];
  if (!given) return;
  keepKey(given);
  history.replaceState(null, "", "/");
}
