// What the page knows. Whoever changes it calls `redraw`.

import { here } from "./route.js";

export const model = {
  // The overview of the present, and of the moment that is shown.
  present: null,
  shown: null,
  // Each is {key, data} or {key, error}.
  view: null,
  detail: null,
  loadedAt: 0,
  // The address that they were read for.
  loadedFor: null,
  // When the present was last read, by this machine's clock.
  heardAt: 0,
  // Why the person is signed out, and the refusal that keeps the board from being read.
  signedOut: null,
  trouble: null,
  // The latest damage that any read has met.
  damage: null,
  dialog: null,
  notice: null,
};

export const signals = new EventTarget();
export const redraw = () => signals.dispatchEvent(new Event("redraw"));
export const reload = () => signals.dispatchEvent(new Event("reload"));

export const isPast = () => Boolean(here().params.at || model.shown?.at);
export const has = (right) => model.present.you.rights.includes(right);
export const may = (right) => !isPast() && has(right);

// Time stands still in the past. In the present it runs on from the board's clock, not from this machine's.
export const elapsedS = () => (isPast() ? 0 : Math.max(0, Date.now() - model.loadedAt) / 1000);
export const now = () => model.shown.now + elapsedS() * 1000;
export const presentNow = () => model.present.now + Math.max(0, Date.now() - model.heardAt);
