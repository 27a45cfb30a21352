// The frame around every view: navigation, heading, the detail beside it, and the slider.

import { write } from "./actions/mail.js";
import { addTask } from "./actions/task_form.js";
import { viewOf, VIEWS } from "./catalog.js";
import { h } from "./dom.js";
import { clock } from "./format.js";
import { dialog, remedyButton } from "./forms.js";
import { icon } from "./icons.js";
import { may, model, presentNow } from "./model.js";
import { navigation } from "./navigation.js";
import { panel } from "./panel.js";
import { button, loaded, withCode } from "./parts.js";
import { here } from "./route.js";
import { deadLink } from "./sign_in.js";
import { slider } from "./slider.js";

export function title() {
  const needs = VIEWS.home.count(model.present);
  return `${needs ? `(${needs}) ` : ""}${model.present.name} · Tallyboard`;
}

function trouble() {
  const seen = `This is the board as it was at ${clock(model.present.now, presentNow())}.`;
  return h("p.banner", { key: "trouble", role: "alert" }, withCode(`${model.trouble.message} ${seen}`));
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
      may("work") && button([icon("mail"), "Send mail"], () => write(), { class: "brief" }),
      may("work") && button([icon("plus"), "New task"], addTask, { class: "primary" }),
    ),
    model.present.warning && h("p.banner", { role: "alert" }, withCode(model.present.warning)),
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
    navigation(),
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
