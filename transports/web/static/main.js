// Starts the page.

import { steadily } from "./actions/steady.js";
import { patch } from "./dom.js";
import { takeKeyFromAddress } from "./key.js";
import { onKey } from "./keys.js";
import { load, loadIn } from "./loading.js";
import { isPast, model, signals } from "./model.js";
import { shell, title } from "./shell.js";
import { signIn } from "./sign_in.js";
import { applyTheme } from "./theme.js";

function draw() {
  if (model.signedOut || (model.trouble && !model.shown)) {
    document.title = "Tallyboard";
    patch(document.getElementById("app"), [signIn()]);
  } else if (model.shown) {
    document.title = title();
    steadily(() => patch(document.getElementById("app"), [shell()]));
  }
}

function tick() {
  if (document.hidden || isPast()) return;
  draw();
  // It has either expired or been renewed, and only the board knows which.
  if (document.querySelector(".left.over")) loadIn(1000);
}

takeKeyFromAddress();
applyTheme();
signals.addEventListener("redraw", draw);
signals.addEventListener("reload", load);
addEventListener("hashchange", () => {
  draw();
  load();
});
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", load);
setInterval(tick, 1000);
load();
