// Starts the page.

import { steadily } from "./actions/steady.js";
import { direction } from "./direction.js";
import { patch } from "./dom.js";
import { takeKeyFromAddress } from "./key.js";
import { onKey } from "./keys.js";
import { load, loadIn } from "./loading.js";
import { isPast, model, signals } from "./model.js";
import { afterDrawing } from "./panel.js";
import { shell, title } from "./shell.js";
import { keepPlace, signIn, unreadable } from "./sign_in.js";
import { applyTheme } from "./theme.js";

function draw() {
  const app = document.getElementById("app");
  if (model.signedOut || (model.trouble && !model.shown)) {
    document.title = "Tallyboard";
    patch(app, [model.signedOut ? signIn() : unreadable(model.trouble)]);
  } else if (model.shown) {
    document.title = title();
    const content = document.activeElement.closest(".content");
    const region = content?.closest(".detail") ? ".detail" : "main";
    steadily(() => patch(app, [shell()]));
    const isStale = afterDrawing();
    // Turning a page takes away the link that had the focus.
    if (content && !content.isConnected && document.activeElement === document.body)
      document.querySelector(`${region} > .content`)?.focus({ preventScroll: true });
    if (isStale) draw();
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
addEventListener("input", ({ target }) => target.dir && (target.dir = direction(target.value)));
addEventListener("pagehide", keepPlace);
// Another tab has signed in or out, or chosen a theme.
addEventListener("storage", () => {
  applyTheme();
  load();
});
document.addEventListener("visibilitychange", load);
setInterval(tick, 1000);
load();
