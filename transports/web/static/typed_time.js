// A moment as a person types or pastes it, in words that mean the same on any machine and at any later time.

import { Refused } from "./api.js";
import { MONTHS } from "./format.js";

const FIXED = /^(\d{1,16}(\.[0-9a-f]{12})?|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z)$/;
const LONGEST_CHARS = 80;
const UNITS_S = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };
const LENGTH = /(\d+(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)(?![a-z]) ?/g;
const DATES = [
  /^(?<year>\d{4})-(?<month>\d\d)-(?<day>\d\d)t?/,
  /^(?<day>\d\d?) (?<name>[a-z]{3})[a-z]*(?: (?<year>\d{4}))?/,
  /^(?<name>[a-z]{3})[a-z]* (?<day>\d\d?)(?![\d:])(?: (?<year>\d{4}))?/,
  /^(?<word>today|yesterday)/,
  /^/,
];
const TIME = /^(?:(\d\d?):(\d\d)(?::(\d\d)(\.\d+)?)? ?([ap]m)?)? ?(z|utc|gmt)?(?:([+-])(\d\d?):?(\d\d)?)?$/;

// `shownMs` is the moment on the page, whose day and year the page leaves out of the times that it shows.
export function fixedMoment(typed, nowMs, shownMs = nowMs) {
  if (FIXED.test(typed)) return typed;
  const words = typed.toLowerCase().replace(/[\s,]+/g, " ").trim();
  const [, position] = /^(?:event )?(\d[\d ]*)$/.exec(words) ?? [];
  if (position) return position.replaceAll(" ", "");
  const atMs = words.length > LONGEST_CHARS ? NaN : (before(words, nowMs) ?? dated(words, nowMs, shownMs));
  if (!(atMs > 0 && atMs < 1e14)) {
    const advice = "Use one such as 120, 14:05, 2h ago or 1 Mar, 14:05:30.";
    throw new Refused("invalid", `"${typed.slice(0, LONGEST_CHARS)}" is not a position or a time. ${advice}`);
  }
  return new Date(atMs).toISOString().replace(".000", "");
}

function before(words, nowMs) {
  if (/^(just )?now$/.test(words)) return nowMs;
  const length = words.replace(/ ago$/, "");
  if (!length || length.replace(LENGTH, "")) return null;
  const seconds = [...length.matchAll(LENGTH)].reduce((sum, [, n, unit]) => sum + n * UNITS_S[unit[0]], 0);
  return Math.floor(nowMs / 1000 - seconds) * 1000;
}

function dated(words, nowMs, shownMs) {
  const date = DATES.map((form) => form.exec(words)).find(Boolean);
  const time = TIME.exec(words.slice(date[0].length).trim());
  if (!time || !(date[0] || time[1])) return NaN;
  const [, hour = 0, minute = 0, second = 0, fraction = 0, half, utc, sign, zoneHours, zoneMinutes = 0] = time;
  if (hour > (half ? 12 : 23) || minute > 59 || second > 59) return NaN;
  const ofDay = [half ? (hour % 12) + 12 * (half === "pm") : +hour, +minute, +second, Math.round(fraction * 1000)];
  const eastMs = sign ? `${sign}1` * (zoneHours * 60 + +zoneMinutes) * 60_000 : utc ? 0 : null;
  const on = (...day) => (eastMs === null ? +new Date(...day, ...ofDay) : Date.UTC(...day, ...ofDay) - eastMs);
  const { word, name, ...given } = date.groups ?? {};
  const [year, month, day] = calendarDay(word ? nowMs : shownMs, eastMs);
  if (word) return on(year, month, day - (word === "yesterday"));
  // Without its day or year, a time that is still to come means the one before.
  if (!given.day) return on(year, month, day - (on(year, month, day) > nowMs));
  const ownMonth = name ? MONTHS.findIndex((one) => one.toLowerCase() === name) : given.month - 1;
  const ownYear = Number(given.year ?? year - (on(year, ownMonth, +given.day) > nowMs));
  const exists = new Date(Date.UTC(ownYear, ownMonth, given.day)).getUTCMonth() === ownMonth;
  return exists ? on(ownYear, ownMonth, +given.day) : NaN;
}

function calendarDay(atMs, eastMs) {
  const date = new Date(atMs + (eastMs ?? -new Date(atMs).getTimezoneOffset() * 60_000));
  return [date.getUTCFullYear(), date.getUTCMonth(), date.getUTCDate()];
}
