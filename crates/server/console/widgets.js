// The parts that pages are made of.

import { repeat } from "./api.js";
import { h, patch } from "./dom.js";
import { count } from "./format.js";

const FOLDED_CHARS = 1200;
const FOLDED_LINES = 24;
/** Laying out megabytes at once would freeze the tab. */
const UNFOLDED_CHARS = 200_000;

export function heading({ title, crumbs, about, controls }) {
  document.title = `${title.slice(0, 100)} · swarmlog`;
  const crumb = ([text, href]) => h("a", { href }, text);
  return h(
    "div.heading",
    h(
      "div",
      crumbs && h("nav.crumbs", { "aria-label": "Path" }, crumbs.map(crumb)),
      h("h1", title.slice(0, 300)),
      about && h("p", about),
    ),
    controls && h("div.controls", controls),
  );
}

export const card = (title, aside, ...body) =>
  h("section.card", h("header", h("h2", title), aside && h("span.muted", aside)), body);

export const badge = (text, tone = "muted") => h(`span.badge.${tone}`, text);
export const dash = () => h("span.muted", "–");
export const backlog = (number) => (number ? h("span.warn", count(number)) : "0");

export const meter = (share) =>
  h("span.meter", h("span", { style: `width: ${(100 * share || 0).toFixed(1)}%` }));

export const figures = (entries) =>
  h(
    "dl.card.figures",
    entries.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

export const column = (title, cell) => ({ title, cell, style: "" });
export const numbers = (title, cell) => ({ title, cell, style: ".number" });

export const table = (columns, rows) =>
  h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(({ title, style }) => h(`th${style}`, { scope: "col" }, title)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            columns.map(({ cell, style }) => h(`td${style}`, cell(row) ?? dash())),
          ),
        ),
      ),
    ),
  );

export const notice = (title, text, ...more) =>
  h("section.card.notice", h("div", h("h2", title), h("p", text)), more);

const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");

export function problem({ status, message }) {
  const [title, advice] = {
    0: ["No connection", "The console keeps trying."],
    403: [
      "This login may not see that",
      "Sign in with another token, or ask an admin of the tenant for the right to consume.",
    ],
    404: ["Not found", ""],
    503: ["The broker is busy", "The console keeps trying."],
  }[status] ?? ["That did not work", ""];
  const element = notice(title, `${sentence(message)} ${advice}`.trim());
  element.role = "alert";
  return element;
}

/** An element that shows what `render` gives, again and again. `null` leaves it as it is. */
export function live(signal, pauseMillis, render, explain = problem) {
  const element = h("div.stack", h("p.muted", "Loading…"));
  let hasShown = false;
  const refresh = async () => {
    const content = await render();
    if (content) patch(element, content);
    hasShown = true;
  };
  // The shell reports a lost broker, and the last figures are better than none.
  repeat(signal, pauseMillis, refresh, (refusal) => {
    if (refusal.status || !hasShown) patch(element, explain(refusal));
  });
  return element;
}

/** A long text shows its start, and more on request. */
export function folded(selector, text) {
  const lines = text.slice(0, FOLDED_CHARS).split("\n");
  let shown = lines.slice(0, FOLDED_LINES).join("\n").length;
  if (text.length - shown < 100) return h(selector, text);
  const body = h(selector, text.slice(0, shown));
  const label = () => `Show more (${count(text.length - shown)} characters left)`;
  const unfold = () => {
    body.append(text.slice(shown, (shown += UNFOLDED_CHARS)));
    if (shown >= text.length) button.remove();
    else button.textContent = label();
  };
  const button = h("button.small", { type: "button", onclick: unfold }, label());
  return h("div.folded", body, button);
}

export const pairs = (entries) =>
  h(
    "dl.pairs",
    entries.map(([name, value]) => [
      h("dt", name),
      h("dd", typeof value === "string" ? folded("pre", value) : value),
    ]),
  );

/** `onSubmit` gets the values of the fields by their names. */
export function form(selector, onSubmit, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(Object.fromEntries(new FormData(event.target)));
  };
  return h(selector, { onsubmit }, fields);
}

export const choice = (attributes, options, chosen) =>
  h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
