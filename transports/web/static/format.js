// Numbers and times as people read them.

const NUMBER = new Intl.NumberFormat();
const time = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options }).format;
const MINUTE = { hour: "2-digit", minute: "2-digit" };
const DAY = { month: "short", day: "numeric" };

export const number = NUMBER.format;
export const minute = time(MINUTE);
export const day = time(DAY);
export const second = time({ ...MINUTE, second: "2-digit" });
export const moment = time({ ...DAY, ...MINUTE, second: "2-digit", timeZoneName: "short" });

const dayAndMinute = time({ ...DAY, ...MINUTE });

export const clock = (atMs, nowMs) => (day(atMs) === day(nowMs) ? second(atMs) : dayAndMinute(atMs));

export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export function span(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 60) return `${whole}s`;
  const minutes = Math.floor(whole / 60);
  if (minutes < 60) return `${minutes}m`;
  const hours = Math.floor(minutes / 60);
  if (hours < 10 && minutes % 60) return `${hours}h ${minutes % 60}m`;
  return hours < 48 ? `${hours}h` : `${Math.floor(hours / 24)}d`;
}

export const ago = (seconds) => (seconds < 60 ? "just now" : `${span(seconds)} ago`);

export const stateOf = (task) => (task.unchanged ? `${task.state}, unchanged` : task.state);
