// Signing in with a token and out again, and keeping one person's page from the next.

import { Refused, request } from "./api.js";
import { h } from "./dom.js";
import { tell } from "./forms.js";
import { keepKey } from "./key.js";
import { model, redraw, reload } from "./model.js";
import { button } from "./parts.js";
import { stored } from "./stored.js";

// The server leaves the page at a link's address only if the link did not work.
let problem = location.pathname === "/" ? null : "That link has been used, or has expired.";
if (problem) history.replaceState(null, "", "/");

// Who has used this page since it was loaded.
let person = null;
let isLeaving = false;
// Where this tab was when its sign-in ended, and for whom, since a link arrives with no address of its own.
const lastPlace = stored("place", "sessionStorage");

// The page's memory has drafts and what was read, so another person gets a fresh page. Nothing is drawn meanwhile.
export function isNewPerson({ name, you }) {
  const arrived = JSON.stringify([name, you.grant, you.role, you.topics]);
  if (person && person !== arrived) startAfresh();
  if (isLeaving) return true;
  const [whose, hash] = JSON.parse(lastPlace.get()) ?? [];
  if (hash && whose !== arrived && hash === location.hash) history.replaceState(null, "", "/");
  if (hash && whose === arrived && !location.hash) history.replaceState(null, "", hash);
  lastPlace.set(null);
  person = arrived;
  return false;
}

export function keepPlace() {
  if (person) lastPlace.set(JSON.stringify([person, location.hash]));
}

function startAfresh() {
  isLeaving = true;
  person = model.shown = model.signedOut = null;
  document.getElementById("app").replaceChildren();
  lastPlace.set(null);
  history.replaceState(null, "", "/");
  location.reload();
}

// Whoever followed a dead link would otherwise take the sign-in that was there for their own.
export function deadLink() {
  const dismiss = () => {
    problem = null;
    redraw();
  };
  const { name, grant } = model.present.you;
  const text = `${problem} You are still signed in as ${grant ?? name}.`;
  return problem && h("p.banner", { key: "link", role: "alert" }, text, button("Dismiss", dismiss));
}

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
    startAfresh();
  } catch (error) {
    tell(error.message, true);
  }
}

export function signIn() {
  const ended = model.present && model.signedOut;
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

// In place of the whole page, when there is no earlier reading of the board to show.
export const unreadable = ({ code, message }) =>
  h(
    "main.sign-in",
    { key: "trouble" },
    h("img", { src: "/static/icon.svg", alt: "", width: 36, height: 36 }),
    h("h1", code === "damaged" ? "The board is damaged" : "The board cannot be read"),
    h("p.error", { role: "alert" }, message),
    h("p", "This page keeps trying."),
  );
