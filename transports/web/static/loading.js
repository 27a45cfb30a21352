// Reading what the page shows, again whenever the board may have changed.

import { call, followWakes, Refused } from "./api.js";
import { DETAILS, viewOf } from "./catalog.js";
import { model, redraw } from "./model.js";
import { here, opened } from "./route.js";

// Renewals wake nobody, so time left is read again this often.
const POLL_MS = 10_000;
const PAUSE_MS = 300;
const LONGEST_PAUSE_MS = 5000;

let running = false;
let wanted = false;
let timer = null;
let timerAt = Infinity;
let restUntil = 0;
let stream = null;
// Ends a read of the past, the first of which can take minutes.
let leavePast = null;

export async function load() {
  if (running) {
    wanted = true;
    if (!here().params.at) leavePast?.abort();
    return;
  }
  running = true;
  clearTimeout(timer);
  timerAt = Infinity;
  const began = performance.now();
  try {
    do {
      wanted = false;
      await readAll();
      redraw();
    } while (wanted);
  } finally {
    running = false;
    // A busy board must not keep its server busy with this page.
    restUntil = performance.now() + Math.min(LONGEST_PAUSE_MS, Math.max(PAUSE_MS, 3 * (performance.now() - began)));
    listen();
    if (!model.signedOut) loadIn(POLL_MS);
  }
}

export function loadIn(delayMs) {
  const at = Math.max(performance.now() + delayMs, restUntil);
  // A timer that is overdue may have been held back by the browser, and is set again.
  if (at >= timerAt && timerAt > performance.now()) return;
  clearTimeout(timer);
  timerAt = at;
  timer = setTimeout(() => {
    timerAt = Infinity;
    if (running) loadIn(PAUSE_MS);
    else load();
  }, at - performance.now());
}

async function readAll() {
  const { view, params } = here();
  const [open, loadedFor] = [opened(), location.hash];
  leavePast = params.at ? new AbortController() : null;
  const signal = leavePast?.signal;
  const read = (name, given) => call(name, { ...given, at: params.at }, signal);
  try {
    model.present = await call("overview");
    model.signedOut = model.trouble = null;
    // In the background only the count in the tab's title is seen.
    if (document.hidden && model.view) return;
    const [shown, main, detail] = await Promise.all([
      params.at ? attempt("", () => read("overview")) : { data: model.present },
      attempt(view, () => viewOf(view).load(read, params)),
      open && Object.hasOwn(DETAILS, open.kind)
        ? attempt(params.open, () => DETAILS[open.kind].load(read, open.name, params))
        : null,
    ]);
    Object.assign(model, {
      shown: shown.data ?? model.present,
      view: main,
      detail,
      loadedAt: Date.now(),
      loadedFor,
    });
    if (main.data?.unfinished) loadIn(0);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    if (signal?.aborted) return;
    if (error.status === 401) Object.assign(model, { signedOut: error.message, view: null, detail: null });
    else model.trouble = error.message;
  }
}

// A refusal of one part is shown in its place. Losing the server or the sign-in concerns the whole page.
async function attempt(key, work) {
  try {
    return { key, data: await work() };
  } catch (error) {
    if (!(error instanceof Refused) || error.status === 401 || error.code === "offline") throw error;
    return { key, error: error.message };
  }
}

// Browsers allow a server few connections, so a tab in the background gives its stream up.
function listen() {
  const isWanted = !model.signedOut && !document.hidden;
  if (!isWanted) stream?.abort();
  if ((stream && !stream.signal.aborted) || !isWanted || model.trouble) return;
  const own = (stream = new AbortController());
  followWakes(model.present.cursor, own.signal, () => loadIn(0)).then(() => {
    if (own.signal.aborted) return;
    own.abort();
    loadIn(1000);
  });
}
