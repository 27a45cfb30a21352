// Numbers and times as people read them.

const NUMBER = new Intl.NumberFormat();
export const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

export const number = NUMBER.format;

// Times are in the browser's zone, and in one form for every locale, which typed_time.js reads back.
const two = (count) => String(count).padStart(2, "0");
const ofDate = (write) => (atMs) => write(new Date(atMs));
const year = ofDate((date) => date.getFullYear());

export const minute = ofDate((date) => `${two(date.getHours())}:${two(date.getMinutes())}`);
export const second = ofDate((date) => `${minute(date)}:${two(date.getSeconds())}`);
export const day = ofDate((date) => `${date.getDate()} ${MONTHS[date.getMonth()]}`);

export const zone = ofDate((date) => {
  const east = -date.getTimezoneOffset();
  const [hours, minutes] = [Math.floor(Math.abs(east) / 60), Math.abs(east) % 60];
  return east ? `UTC${east > 0 ? "+" : "-"}${hours}${minutes ? `:${two(minutes)}` : ""}` : "UTC";
});

export const moment = (atMs) => `${day(atMs)} ${year(atMs)}, ${second(atMs)} ${zone(atMs)}`;

export function clock(atMs, nowMs) {
  if (year(atMs) !== year(nowMs)) return `${day(atMs)} ${year(atMs)}, ${second(atMs)}`;
  return day(atMs) === day(nowMs) ? second(atMs) : `${day(atMs)}, ${second(atMs)}`;
}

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
