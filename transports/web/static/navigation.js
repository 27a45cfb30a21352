// The list of views, and who is signed in. In a narrow window it folds into a menu.

import { viewOf, VIEWS } from "./catalog.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { icon } from "./icons.js";
import { showKeys } from "./keys.js";
import { model, redraw } from "./model.js";
import { button } from "./parts.js";
import { here, to } from "./route.js";
import { signOut } from "./sign_in.js";
import { nextTheme, theme } from "./theme.js";

// A view that none of them names stands at the top.
const GROUPS = {
  Work: ["tasks", "graph", "agents", "timeline", "paths", "schedules"],
  Knowledge: ["entries", "threads"],
  Record: ["report", "spend", "journal"],
};

let isUnfolded = false;

function unfold(wanted) {
  isUnfolded = wanted;
  redraw();
}

function item(key) {
  const view = VIEWS[key];
  const count = view.count?.(model.shown);
  return h(
    "a",
    { key, href: to(key), "aria-current": view === viewOf(here().view) && "page", onclick: () => unfold(false) },
    icon(key),
    h("span", view.title),
    count > 0 && h("span.count", { class: key === "home" && "urgent" }, number(count)),
  );
}

function views() {
  const grouped = Object.values(GROUPS).flat();
  const group = ([name, keys]) =>
    h("div", { key: name, role: "group", "aria-label": name }, h("p", { "aria-hidden": "true" }, name), keys.map(item));
  const first = Object.keys(VIEWS).filter((key) => !grouped.includes(key));
  return h("nav.views", { "aria-label": "Views" }, h("div", first.map(item)), Object.entries(GROUPS).map(group));
}

function account({ name, grant, role, topics }) {
  const who = grant ?? name;
  const turnTheme = () => {
    nextTheme();
    redraw();
  };
  return h(
    ".account",
    h(".you", h("b", who), h("span", [who !== role && role, topics !== "**" && topics].filter(Boolean).join(" · "))),
    button(`Theme: ${theme()}`, turnTheme, { class: "quiet" }),
    button("Keys", showKeys, { class: "quiet keys" }),
    button("Sign out", signOut, { class: "quiet" }),
  );
}

export function navigation() {
  const needs = VIEWS.home.count(model.shown);
  return h(
    "header.sidebar",
    { class: isUnfolded && "unfolded" },
    button("Skip to the view", () => document.querySelector("main").focus(), { class: "skip" }),
    h(
      ".brand",
      h("img", { src: "/static/icon.svg", alt: "Tallyboard", width: 22, height: 22 }),
      h("b", model.present.name),
      needs > 0 &&
        h("a.button.quiet.folded", { href: to("home") }, "Needs you", h("span.count.urgent", number(needs))),
      button([icon("menu"), "Menu"], () => unfold(!isUnfolded), {
        class: "folded",
        "aria-expanded": String(isUnfolded),
      }),
    ),
    views(),
    account(model.present.you),
  );
}
