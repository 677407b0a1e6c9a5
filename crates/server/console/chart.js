// A small live chart of the pulse's samples.

import { h, svg } from "./dom.js";
import { duration } from "./format.js";
import { HISTORY_MILLIS } from "./pulse.js";

const WINDOWS_MILLIS = [15_000, 30_000, 60_000, HISTORY_MILLIS];

function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((factor) => factor * power >= value * 0.999);
}

/** The stretches of samples that have the field. */
function stretches(samples, field) {
  const all = [[]];
  for (const sample of samples) {
    if (sample[field] === undefined) all.push([]);
    else all.at(-1).push(sample);
  }
  return all.filter((stretch) => stretch.length);
}

/** Each series has a `field` of the samples, a `tone` and a `label`. */
export function chart({ title, samples, series, format, unit = "", aside }) {
  const latest = samples.at(-1);
  const covered = latest.time - samples[0].time;
  const window = WINDOWS_MILLIS.find((millis) => millis >= covered) ?? HISTORY_MILLIS;
  const values = series.flatMap(({ field }) => samples.map((sample) => sample[field] ?? 0));
  const top = ceiling(Math.max(...values) || 1);
  const x = (sample) => (100 - (100 * (latest.time - sample.time)) / window).toFixed(2);
  const draw = ({ field, tone }) =>
    stretches(samples, field).map((stretch) => {
      const points = stretch.map(
        (one) => `${x(one)} ${(100 - (100 * one[field]) / top).toFixed(2)}`,
      );
      const line = `M${points.join("L")}h0`;
      return svg(
        "g",
        { class: `tone-${tone}` },
        svg("path", { class: "area", d: `${line}V100H${x(stretch[0])}Z` }),
        svg("path", { class: "line", d: line }),
      );
    });
  const reading = ({ field, tone, label }) =>
    h(
      `span.tone-${tone}`,
      h("strong", latest[field] === undefined ? "–" : format(latest[field])),
      h("span.key", label),
    );
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  return h(
    "section.card.chart",
    { "aria-label": title },
    h("h2", title, h("span", aside)),
    h("div.readings", series.map(reading)),
    h("div.scale", format(top), unit),
    svg(
      "svg",
      frame,
      svg("path", { class: "rules", d: "M0 0H100M0 50H100M0 100H100" }),
      series.map(draw),
    ),
    h("div.scale", h("span", `${duration(window)} ago`), h("span", "now")),
  );
}
