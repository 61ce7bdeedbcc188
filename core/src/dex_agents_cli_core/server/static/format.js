// Short words for numbers, times and states.

import { h } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function ago(moment) {
  const minutes = Math.floor((Date.now() / 1000 - moment) / 60);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h`;
  return new Date(moment * 1000).toLocaleDateString([], { month: "short", day: "numeric" });
}

export const when = (moment) =>
  new Date(moment * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export function usage({ input, output, costUsd }) {
  const cost = costUsd ? ` · $${costUsd.toFixed(costUsd < 0.1 ? 4 : 2)}` : "";
  return input + output ? `${compact.format(input)} in · ${compact.format(output)} out${cost}` : "";
}

export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export const folderName = (path) => path.split("/").pop() || path;

const BADGES = {
  waiting: ["warn", "Needs you"],
  running: ["busy", "Running"],
  queued: ["", "Queued"],
  interrupted: ["warn", "Interrupted"],
  failed: ["bad", "Failed"],
  rejected: ["bad", "Rejected"],
  outcome_unknown: ["warn", "Outcome unknown"],
};

export function badge(status) {
  const [tone, words] = BADGES[status] ?? [];
  return words && h("span", { class: `badge ${tone}` }, words);
}
