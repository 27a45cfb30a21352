// Where the person is, as in #/tasks?state=ready&open=task:t1&at=120, so that links and Back work.

export function here() {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { view: view || "home", params: Object.fromEntries(new URLSearchParams(query)) };
}

export function to(view, params = {}) {
  const given = Object.entries({ at: here().params.at, ...params }).filter(([, value]) => value);
  return `#/${view}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

export const changed = (params) => to(here().view, { ...here().params, ...params });

export const opening = (kind, name) => changed({ open: `${kind}:${name}`, part: null, versions: null, story: null });

export const closing = () => changed({ open: null, part: null, versions: null, story: null });

export function opened() {
  const [, kind, name] = /^(\w+):(.+)$/s.exec(here().params.open ?? "") ?? [];
  return kind ? { kind, name } : null;
}

export const isOpen = (kind, name) => here().params.open === `${kind}:${name}`;

export function go(hash) {
  location.hash = hash;
}

// For what changes with every keystroke, and should not fill the history.
export function replace(hash) {
  location.replace(hash);
}
