const NUMBER = new Intl.NumberFormat();
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const TIME = new Intl.DateTimeFormat(undefined, { ...CLOCK, second: "2-digit" });
const HOUR = new Intl.DateTimeFormat(undefined, CLOCK);
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const FULL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

export const count = (number) => NUMBER.format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (part, whole) => (whole ? `${+((100 * part) / whole).toFixed(1)}%` : "–");
export const words = (name) => String(name ?? "").replaceAll("_", " ");
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** A machine's name, short enough to leave room beside it. Such names often differ only at the end. */
export const brief = (name) => (name?.length > 20 ? `${name.slice(0, 9)}…${name.slice(-10)}` : name);
export const hour = (stamp) => HOUR.format(new Date(stamp));
export const dayAndHour = (stamp) => `${date(stamp)}, ${hour(stamp)}`;
const date = (stamp) => (new Date(stamp).getFullYear() === new Date().getFullYear() ? DAY : DATE).format(new Date(stamp));
export const day = (stamp) => DAY.format(new Date(stamp));
export const fullTime = (stamp) => (Number.isNaN(Date.parse(stamp)) ? "–" : FULL.format(new Date(stamp)));

export function time(stamp) {
  const moment = new Date(stamp);
  return `${moment.toDateString() === new Date().toDateString() ? "" : `${date(stamp)} `}${TIME.format(moment)}`;
}

export function ago(stamp) {
  const minutes = (Date.now() - Date.parse(stamp)) / 60000;
  if (Number.isNaN(minutes)) return "–";
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${Math.floor(minutes)} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

export function duration(ms) {
  if (ms === null) return "–";
  if (ms < 1000) return `${ms < 10 ? ms.toFixed(1) : Math.round(ms)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(1)} s`;
  const hours = ms / 3_600_000;
  return hours < 2 ? `${Math.round(60 * hours)} min` : hours < 48 ? `${hours.toFixed(1)} h` : `${Math.round(hours / 24)} days`;
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${+(bytes / 1000 ** power).toFixed(1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
