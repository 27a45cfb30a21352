// The frame around every view: navigation, heading, the detail beside it, and the slider.

import { write } from "./actions/mail.js";
import { addTask } from "./actions/tasks.js";
import { viewOf, VIEWS } from "./catalog.js";
import { h } from "./dom.js";
import { clock, number } from "./format.js";
import { dialog, remedyButton } from "./forms.js";
import { icon } from "./icons.js";
import { showKeys } from "./keys.js";
import { may, model, presentNow, redraw } from "./model.js";
import { panel } from "./panel.js";
import { button, loaded } from "./parts.js";
import { here, to } from "./route.js";
import { deadLink, signOut } from "./sign_in.js";
import { slider } from "./slider.js";
import { nextTheme, theme } from "./theme.js";

export function title() {
  const needs = VIEWS.home.count(model.present);
  return `${needs ? `(${needs}) ` : ""}${model.present.name} · Tallyboard`;
}

function sidebar() {
  const { you, name } = model.present;
  const item = ([key, view]) => {
    const count = view.count?.(model.shown);
    return h(
      "a",
      { key, href: to(key), "aria-current": view === viewOf(here().view) && "page" },
      icon(key),
      h("span", view.title),
      count > 0 && h("span.count", { class: key === "home" && "urgent" }, number(count)),
    );
  };
  const turnTheme = () => {
    nextTheme();
    redraw();
  };
  const who = you.grant ?? you.name;
  const role = [who !== you.role && you.role, you.topics !== "**" && you.topics]
    .filter(Boolean)
    .join(" · ");
  return h(
    "header.sidebar",
    button("Skip to the view", () => document.querySelector("main").focus(), { key: "skip", class: "skip" }),
    h(
      ".brand",
      h("img", { src: "/static/icon.svg", alt: "Tallyboard", width: 22, height: 22 }),
      h("b", name),
    ),
    h("nav.views", { "aria-label": "Views" }, Object.entries(VIEWS).map(item)),
    h(
      ".account",
      h(".you", h("b", who), h("span", role)),
      button(`Theme: ${theme()}`, turnTheme, { class: "quiet" }),
      button("Keys", showKeys, { class: "quiet keys" }),
      button("Sign out", signOut, { class: "quiet" }),
    ),
  );
}

function trouble() {
  const seen = `This is the board as it was at ${clock(model.present.now, presentNow())}.`;
  return h("p.banner", { key: "trouble", role: "alert" }, `${model.trouble.message} ${seen}`);
}

function main() {
  const { view: name, params } = here();
  const view = viewOf(name);
  const controls = view.controls?.(params);
  return h(
    "main.main",
    { key: name, tabindex: -1 },
    h(
      "header.heading",
      h("h1", view.title),
      may("work") && button([icon("mail"), "Send mail"], () => write()),
      may("work") && button([icon("plus"), "New task"], addTask, { class: "primary" }),
    ),
    model.present.warning && h("p.banner", { role: "alert" }, model.present.warning),
    model.trouble && trouble(),
    deadLink(),
    controls && h(".controls", controls),
    // Another page begins at its top, and live updates leave the scroll position alone.
    h(
      ".content",
      { key: `${params.page} ${params.state}`, tabindex: 0 },
      loaded(model.view, name, (data) => view.render(data, params)),
    ),
  );
}

export function shell() {
  const { notice } = model;
  return h(
    ".shell",
    sidebar(),
    h(".stage", { "aria-busy": String(model.loadedFor !== location.hash) }, main(), panel()),
    slider(),
    h(
      ".notices",
      { role: "status" },
      notice &&
        h(
          "p.notice",
          { class: notice.isError && "bad" },
          notice.text,
          remedyButton(notice.action, () => (model.notice = null)),
        ),
    ),
    dialog(),
  );
}
