// Reading what the page shows, again whenever the board may have changed.

import { call, followWakes, Refused } from "./api.js";
import { DETAILS, viewOf } from "./catalog.js";
import { model, redraw } from "./model.js";
import { changed, here, opened, replace } from "./route.js";
import { isNewPerson } from "./sign_in.js";
import { fixedMoment } from "./typed_time.js";

// Renewals wake nobody, so time left is read again this often.
const POLL_MS = 10_000;
const RETRY_MS = 2000;
const PAUSE_MS = 300;
// A read that takes this long may be slow work or a frozen server. A small one beside it tells which.
const SLOW_MS = 3000;
const SILENT_MS = 5000;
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
  const watching = new AbortController();
  watchForSilence(watching.signal);
  try {
    do {
      wanted = false;
      await readAll();
      redraw();
    } while (wanted);
  } finally {
    running = false;
    watching.abort();
    const goesOn = model.view?.data?.unfinished && !model.trouble && !document.hidden;
    // A busy board must not keep its server busy with this page.
    const restMs = Math.min(LONGEST_PAUSE_MS, Math.max(PAUSE_MS, 3 * (performance.now() - began)));
    restUntil = performance.now() + (goesOn ? 0 : restMs);
    listen();
    if (!model.signedOut) loadIn(goesOn ? 0 : model.trouble ? RETRY_MS : POLL_MS);
  }
}

function watchForSilence(ended) {
  const probe = async () => {
    if (ended.aborted) return;
    const limit = AbortSignal.any([ended, AbortSignal.timeout(SILENT_MS)]);
    const error = await call("head", {}, limit).then(
      () => null,
      (refused) => refused,
    );
    if (ended.aborted) return;
    if (error?.code === "offline") model.trouble = error;
    else if (model.trouble?.code === "offline") model.trouble = null;
    redraw();
    watchForSilence(ended);
  };
  setTimeout(probe, SLOW_MS);
}

export function loadIn(delayMs) {
  // An earlier wish stands. Its timer is set again, since the browser may have held it back.
  const at = Math.max(Math.min(timerAt, performance.now() + delayMs), restUntil);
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
  const at = () => params.at && fixedMoment(params.at, model.present.now);
  const read = async (name, given) => call(name, { ...given, at: at() }, signal);
  try {
    const present = await call("overview");
    if (isNewPerson(present)) return;
    Object.assign(model, { present, heardAt: Date.now(), signedOut: null, trouble: null });
    if (location.hash !== loadedFor) return void (wanted = true);
    // "5m ago" in an address would name another moment at each read.
    const fixed = await attempt("", at);
    if (fixed.data && fixed.data !== params.at) return replace(changed({ at: fixed.data }));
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
      trouble: null,
    });
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    if (signal?.aborted) return;
    if (error.code === "damaged") model.damage = error.message;
    if (error.status !== 401) model.trouble = error;
    else Object.assign(model, { signedOut: error.message, trouble: null, view: null, detail: null });
  }
}

// A refusal of one part is shown in its place. Losing the server or the sign-in concerns the whole page.
async function attempt(key, work) {
  try {
    return { key, data: await work() };
  } catch (error) {
    if (!(error instanceof Refused) || error.status === 401 || error.code === "offline") throw error;
    if (error.code === "damaged") model.damage = error.message;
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
