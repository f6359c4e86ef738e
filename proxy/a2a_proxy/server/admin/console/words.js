// Words, numbers and times.

import { el } from "./elements.js";

export const number = (value) => value.toLocaleString();
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${+(ms / 1000).toFixed(1)} s`);
export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 7)}…${text.slice(-6)}` : text);
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" };
const TO_THE_SECOND = new Intl.DateTimeFormat([], { ...TIME, second: "2-digit" });
const DAY = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });
export const TO_THE_MINUTE = new Intl.DateTimeFormat([], TIME);

/** Gives a time in the reader's zone, with its day unless that is today. */
export function clock(at, format = TO_THE_SECOND) {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? format.format(date) : `${DAY.format(date)} ${format.format(date)}`;
}

export const iso = (at) => new Date(at).toISOString();
export const moment = (at) => el("time", { datetime: iso(at), title: iso(at) }, clock(at));
