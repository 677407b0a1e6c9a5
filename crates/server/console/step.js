// The pane that shows all of one span.

import { turnsOf } from "./conversation.js";
import { h } from "./dom.js";
import { count, indented, micros } from "./format.js";
import { kindBadge } from "./waterfall.js";
import { folded, pairs } from "./widgets.js";

/** Shorter arguments read better as they were written. */
const INLINE_CHARS_MAX = 120;

/** A longer history would push the answer out of sight. */
const OPEN_TURNS = 4;

const section = (title, ...body) => h("section", h("h3", title), body);

export function stepPane(step, trace) {
  const { attributes, events, inputTokens, outputTokens } = step;
  const since = (time) => `+${micros(Math.max(0, time - trace.startMicros))}`;
  const facts = [
    [step.agent, `took ${micros(step.durationMicros)}`, `began at ${since(step.startMicros)}`],
    [
      step.model,
      inputTokens + outputTokens > 0 &&
        `${count(inputTokens)} tokens in, ${count(outputTokens)} out`,
    ],
  ];
  const exchanged = [exchange(step, "input"), exchange(step, "output")].filter(Boolean);
  const event = (one) =>
    h(
      "div",
      h("p", h("strong", one.name), " ", h("span.muted", since(one.timeMicros))),
      pairs(Object.entries(one.attributes)),
    );
  const ids = [
    ["Span id", step.spanId],
    ["Parent", step.parentSpanId],
    ["Service", step.service],
  ];
  return [
    h(
      "header",
      { "data-kind": step.kind ?? "" },
      h("h2", kindBadge(step), step.name.slice(0, 1000)),
      facts.map((line) => h("p", line.filter(Boolean).join(" · "))),
    ),
    h(
      "div.stack",
      step.error != null &&
        section(
          "Error",
          folded("div.prose.fault", step.error || "The span failed, and gave no reason."),
        ),
      exchanged,
      events.length > 0 && section("Events", events.map(event)),
      h(
        "details",
        { open: !exchanged.length },
        h("summary", h("h3", `All attributes (${Object.keys(attributes).length})`)),
        pairs([...ids.filter(([, value]) => value), ...Object.entries(attributes)]),
      ),
    ),
  ];
}

/** What went in or came out, in the best form that the span has. */
function exchange(step, way) {
  const isInput = way === "input";
  const turns = turnsOf(step, way);
  if (turns.length) return section(isInput ? "Prompt" : "Answer", conversation(turns));
  const text =
    step.attributes[`gen_ai.tool.call.${isInput ? "arguments" : "result"}`] ??
    step.attributes[`${way}.value`];
  if (!text) return null;
  const titles = step.kind === "TOOL" ? ["Arguments", "Result"] : ["Input", "Output"];
  const shown = indented(text);
  const isCode = step.kind === "TOOL" || shown !== text;
  return section(titles[isInput ? 0 : 1], folded(isCode ? "pre.value" : "div.prose.value", shown));
}

function conversation(turns) {
  if (turns.length <= OPEN_TURNS + 1) return turns.map(turn);
  const earlier = turns.slice(0, -OPEN_TURNS);
  return [
    h(
      "details",
      h("summary", `${count(earlier.length)} earlier messages`),
      h("section", earlier.map(turn)),
    ),
    turns.slice(-OPEN_TURNS).map(turn),
  ];
}

function turn({ role, name, parts }) {
  const part = ({ text, tool, input }) =>
    text !== undefined
      ? folded("div.prose", text)
      : h(
          "div.call",
          h("code", tool),
          folded("pre", input.length > INLINE_CHARS_MAX ? indented(input) : input),
        );
  return h(
    "div.turn",
    { "data-role": role },
    h("div.role", role, name && ` · ${name}`),
    parts.map(part),
  );
}
