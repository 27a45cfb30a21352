// The half of a sign-in that is not the cookie. Other ports of this host get the cookie, but not this storage.

const NAME = "key";

// Where storage is switched off, a sign-in lasts until the page is closed.
let unstored = null;

export function keepKey(key) {
  try {
    if (key) localStorage.setItem(NAME, key);
    else localStorage.removeItem(NAME);
    unstored = null;
  } catch {
    unstored = key;
  }
}

// Read each time, since another tab may have signed in again.
export function keyHeader() {
  let key = unstored;
  try {
    key ??= localStorage.getItem(NAME);
  } catch {
    // The server then asks for a sign-in.
  }
  return { "Tallyboard-Page-Key": key ?? "" };
}

// A sign-in link leads to /#key=...
export function takeKeyFromAddress() {
  const [, key] = /^#key=([0-9a-f]+)$/.exec(location.hash) ?? [];
  if (!key) return;
  keepKey(key);
  history.replaceState(null, "", "/");
}
