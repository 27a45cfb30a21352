// The frame around every view: navigation, heading, the detail beside it, and the slider.

import { write } from "./actions/mail.js";
import { addTask } from "./actions/tasks.js";
import { DETAILS, viewOf, VIEWS } from "./catalog.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { dialog, remedyButton } from "./forms.js";
import { icon } from "./icons.js";
import { showKeys } from "./keys.js";
import { may, model, redraw } from "./model.js";
import { button } from "./parts.js";
import { closing, here, opened, to } from "./route.js";
import { signOut } from "./sign_in.js";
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
  const role = [you.name !== you.role && you.role, you.topics !== "**" && you.topics]
    .filter(Boolean)
    .join(" · ");
  return h(
    "header.sidebar",
    h(
      ".brand",
      h("img", { src: "/static/icon.svg", alt: "Tallyboard", width: 22, height: 22 }),
      h("b", name),
    ),
    h("nav.views", { "aria-label": "Views" }, Object.entries(VIEWS).map(item)),
    h(
      ".account",
      h(".you", h("b", you.name), h("span", role)),
      button(`Theme: ${theme()}`, turnTheme, { class: "quiet" }),
      button("Keys", showKeys, { class: "quiet keys" }),
      button("Sign out", signOut, { class: "quiet" }),
    ),
  );
}

function loaded(part, key, render) {
  if (part?.key !== key) return h("p.loading", "Loading…");
  return part.error ? h("p.error", { role: "alert" }, part.error) : render(part.data);
}

function main() {
  const { view: name, params } = here();
  const view = viewOf(name);
  const controls = view.controls?.(params);
  return h(
    "main.main",
    { key: name },
    h(
      "header.heading",
      h("h1", view.title),
      may("work") && button([icon("mail"), "Send mail"], () => write()),
      may("work") && button([icon("plus"), "New task"], addTask, { class: "primary" }),
    ),
    model.present.warning && h("p.banner", { role: "alert" }, model.present.warning),
    model.trouble &&
      h("p.banner", { role: "alert" }, model.trouble, " This is the board as it was last seen."),
    controls && h(".controls", controls),
    // Another page begins at its top, and live updates leave the scroll position alone.
    h(
      ".content",
      { key: `${params.page} ${params.state}` },
      loaded(model.view, name, (data) => view.render(data, params)),
    ),
  );
}

function detail() {
  const open = opened();
  if (!open || !Object.hasOwn(DETAILS, open.kind)) return null;
  const { params } = here();
  const mounted = (node) => {
    // Where it covers the view, the keyboard has to come along. Elsewhere it must not hide what was opened.
    if (getComputedStyle(node).position === "absolute") node.focus();
    else
      document.querySelector("main .node.current")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  return h(
    "aside.detail",
    { key: params.open, "aria-label": "Detail", tabindex: -1, mounted },
    h(
      "header.heading",
      h("span.kind", open.kind),
      h("span.code", open.name),
      h("a.button.quiet", { href: closing(), "aria-label": "Close the detail" }, icon("close")),
    ),
    h(
      ".content",
      { key: params.part },
      loaded(model.detail, params.open, (data) => DETAILS[open.kind].render(data, open.name)),
    ),
  );
}

export function shell() {
  const { notice } = model;
  return h(
    ".shell",
    sidebar(),
    h(".stage", { "aria-busy": String(model.loadedFor !== location.hash) }, main(), detail()),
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
