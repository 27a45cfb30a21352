// Signing in with a token, and out again.

import { Refused, request } from "./api.js";
import { h } from "./dom.js";
import { tell } from "./forms.js";
import { keepKey } from "./key.js";
import { model, redraw, reload } from "./model.js";

// The server leaves the page at a link's address only if the link did not work.
let problem = location.pathname === "/" ? null : "That link has been used, or has expired.";
if (problem) history.replaceState(null, "", "/");

async function submit(event) {
  event.preventDefault();
  const token = event.target.elements.token.value.trim();
  try {
    if (!/^[!-~]+$/.test(token)) throw new Refused("invalid", "That is not a token. Tokens begin with tbk_.");
    const headers = { Authorization: `Bearer ${token}` };
    keepKey((await request("/web/session", { method: "POST", headers })).key);
    problem = null;
    reload();
  } catch (error) {
    problem = error.message;
    redraw();
  }
}

export async function signOut() {
  try {
    await request("/web/session", { method: "DELETE" });
    keepKey(null);
    // A fresh page, so that no unsent form is left for whoever signs in next.
    location.replace("/");
  } catch (error) {
    tell(error.message, true);
  }
}

export function signIn() {
  const ended = model.trouble ?? (model.present && model.signedOut);
  return h(
    "main.sign-in",
    h("img", { src: "/static/icon.svg", alt: "", width: 36, height: 36 }),
    h("h1", "Sign in to Tallyboard"),
    h(
      "p",
      "Run ",
      h("code", "tallyboard web"),
      " in your project for a one-time link, or give a grant's token.",
    ),
    h(
      "form.form",
      { onsubmit: submit },
      h(
        "label.field",
        h("span", "Token"),
        h("input", {
          name: "token",
          type: "password",
          autocomplete: "current-password",
          required: true,
          placeholder: "tbk_…",
          mounted: (node) => node.focus(),
        }),
      ),
      (problem || ended) && h("p.error", { role: "alert" }, problem || ended),
      h(".buttons", h("button.button.primary", "Sign in")),
    ),
  );
}
