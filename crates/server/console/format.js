// Numbers, times and JSON as people read them.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const INDENTED_CHARS_MAX = 200_000;
const INDENTS_MAX = 20;

export const count = (number) => WHOLE.format(number);
export const rate = (number) => (number >= 100 ? count(number) : String(+number.toFixed(1)));
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function bytes(number) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; number >= 1000 && unit < units.length - 1; unit++) number /= 1024;
  return `${(unit ? ROUGH : WHOLE).format(number)} ${units[unit]}`;
}

export function duration(millis) {
  if (millis === 0) return "0";
  if (millis < 0.1) return `${count(millis * 1000)} µs`;
  const units = [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
  ];
  const [size, unit] = units.find(([size]) => millis >= size) ?? [1, "ms"];
  return `${ROUGH.format(millis / size)} ${unit}`;
}

export const micros = (number) => duration(number / 1000);

export function age(time) {
  const seconds = Math.max(0, Math.round((Date.now() - time) / 1000));
  const units = [
    [86_400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${count(Math.floor(seconds / size))} ${unit}`;
}

const padded = (number, digits = 2) => String(number).padStart(digits, "0");

export function clock(time) {
  const date = new Date(time);
  const parts = [date.getHours(), date.getMinutes(), date.getSeconds()];
  return `${parts.map((part) => padded(part)).join(":")}.${padded(date.getMilliseconds(), 3)}`;
}

export function day(time) {
  const date = new Date(time);
  return `${date.getFullYear()}-${padded(date.getMonth() + 1)}-${padded(date.getDate())}`;
}

export const moment = (time) => `${day(time)} ${clock(time).slice(0, 8)}`;

/** `undefined` for what is no JSON. */
export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Only moves white space, since parsing and printing would round long numbers. */
export function indented(text) {
  if (text.length > INDENTED_CHARS_MAX || !/^\s*[[{]/.test(text) || !parsed(text)) return text;
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, INDENTS_MAX))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[[\]{},:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    if (token === ",") return token + line();
    return token === ":" ? ": " : token.trim();
  });
}
