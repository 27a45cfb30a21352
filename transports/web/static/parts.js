// The small things that views are made of.

import { body, remark } from "./body.js";
import { h } from "./dom.js";
import { ago, clock, moment, number, span } from "./format.js";
import { icon } from "./icons.js";
import { elapsedS, model, now } from "./model.js";
import { changed, go, here, isOpen, opening, replace } from "./route.js";

export { body, remark };

const TYPING_MS = 200;
// Less than a runner's claim ever has between two renewals.
const SOON_S = 20;

export const link = (kind, name, ...label) =>
  h("a", { href: opening(kind, name), class: label.length ? null : "code" }, label.length ? label : name);

// The link that j and k stop at.
export const rowLink = (kind, name, ...label) => h("a.stop", { href: opening(kind, name) }, label);

export const badge = (text, tone = text) => h("span.badge", { "data-tone": tone }, text);

export const tags = (names = []) => names.map((name) => h("span.tag", name));

export const button = (label, onclick, props = {}) =>
  h("button.button", { type: "button", onclick, ...props }, label);

export const priority = (level) => h("span.priority", { "data-level": level }, `P${level}`);

export const since = (atMs) => h("time", { title: moment(atMs) }, ago((now() - atMs) / 1000));

export const age = (seconds) => since(model.shown.now - seconds * 1000);

export const time = (atMs) => h("time", { title: moment(atMs) }, clock(atMs, now()));

export const meter = (share, tone) =>
  h("span.meter", { "data-tone": tone, vars: { share: Math.max(0, Math.min(1, share)) } });

export function left(expiresInS, ttlS) {
  if (expiresInS === undefined) return null;
  const seconds = expiresInS - elapsedS();
  const urgency = seconds <= 0 ? "over" : seconds < SOON_S ? "soon" : null;
  const bar = ttlS ? meter(seconds / ttlS, urgency ? "paused" : "claimed") : null;
  return h("span.left", { class: urgency }, bar, h("span", `${span(seconds)} left`));
}

// The board's words and then an agent's, apart, since each has its own direction and layout.
export const whyOf = ({ why }) => /^(.*?: )(.*)$/s.exec(why)?.slice(1) ?? [why];

export function explained(task) {
  const [cause, said] = whyOf(task);
  return [h("span.soft", cause), remark(said)];
}

// The board's own sentences put commands in backticks.
export const withCode = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const empty = (name, heading, ...advice) => h(".empty", icon(name), h("h2", heading), h("p", advice));

export const section = (heading, ...content) =>
  content.flat(Infinity).some(Boolean) && h("section.section", { key: heading }, h("h3", heading), content);

export function facts(named) {
  const given = Object.entries(named).filter(([, value]) => value && value.length !== 0);
  return (
    given.length > 0 &&
    h(
      "dl.facts",
      given.map(([name, value]) => [h("dt", { key: name }, name), h("dd", { key: name }, value)]),
    )
  );
}

// A click anywhere in a row opens it, unless it is on a control or ends a selection.
export function leadingTo(hash, isCurrent) {
  const onclick = (event) => {
    if (!event.target.closest("a, button") && getSelection().isCollapsed) go(hash());
  };
  return { onclick, class: isCurrent ? "opens current" : "opens" };
}

export const openable = (kind, name) => leadingTo(() => opening(kind, name), isOpen(kind, name));

// `columns` maps a heading to [its classes, its cell]. `props` gives each row its key.
export function table(columns, rows, props) {
  const all = Object.entries(columns);
  return h(
    "table.table",
    h(
      "thead",
      h(
        "tr",
        all.map(([heading, [kind]]) => h("th", { class: kind, scope: "col" }, h("span", heading))),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          props(row),
          all.map(([, [kind, cell]]) => h("td", { class: kind }, cell(row))),
        ),
      ),
    ),
  );
}

export function tabs(param, choices, label) {
  const chosen = here().params[param] ?? "";
  const tab = ([value, text]) => {
    const href = changed({ [param]: value, page: null });
    return h("a", { key: value, href, "aria-current": value === chosen && "true" }, text);
  };
  return h("nav.tabs", { key: param, "aria-label": label }, choices.map(tab));
}

const typing = new Map();

export function filter(param, label) {
  const { view, params } = here();
  const key = `${view} ${param}`;
  const oninput = ({ target: { value } }) => {
    clearTimeout(typing.get(key)?.timer);
    const timer = setTimeout(() => {
      typing.delete(key);
      if (here().view === view) replace(changed({ [param]: value, page: null }));
    }, TYPING_MS);
    typing.set(key, { value, timer });
  };
  const value = typing.get(key)?.value ?? params[param] ?? "";
  return h("input.filter", { key, type: "search", placeholder: label, "aria-label": label, value, oninput });
}

export const offsetOf = (params, size) => Math.max(0, Number.parseInt(params.page, 10) || 0) * size;

export function pager(total, size) {
  const offset = offsetOf(here().params, size);
  if (total <= size && !offset) return null;
  const page = offset / size;
  const last = Math.max(0, Math.ceil(total / size) - 1);
  const turn = (label, target) => h("a.button", { key: label, href: changed({ page: target }) }, label);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h(
      "span",
      offset < total && `${number(offset + 1)}–${number(Math.min(total, offset + size))} of ${number(total)}`,
    ),
    page > 1 && turn("First", 0),
    page > 0 && turn("Previous", Math.min(page - 1, last)),
    page < last && turn("Next", page + 1),
    page + 1 < last && turn("Last", last),
  );
}

// A reply names only the next page, so the way back is the way that the person came.
const cameFrom = new Map();

// For replies that are paged by their own `next_page`.
export function onward(next, param = "page", label = "Next") {
  const { view, params } = here();
  const current = params[param];
  if (!next && !current) return null;
  const key = (page) => `${view} ${param} ${page}`;
  const turn = (text, page, onclick) =>
    h("a.button", { key: text, href: changed({ [param]: page }), onclick }, text);
  const previous = current && cameFrom.get(key(current));
  return h(
    "nav.pager",
    { key: param, "aria-label": param === "page" ? "Pages" : `Pages of the ${param}` },
    current && turn("First", null),
    previous && turn("Previous", previous),
    next && String(next) !== current && turn(label, next, () => cameFrom.set(key(next), current)),
  );
}

// `part` is the model's view or detail, which may still be that of another address.
export function loaded(part, key, render) {
  if (part?.key !== key) return h("p.loading", "Loading…");
  return part.error ? h("p.error", { role: "alert" }, part.error) : render(part.data);
}

// A result or an input is free text. It is offered as an entry where it has the form of an address.
export const reference = (name) =>
  h(
    ".line",
    /^(bb:\/\/)?[^\s/:]+\/[a-z_]+\/[^\s.]+$/.test(name) ? link("entry", name) : h("span.code", name),
  );
