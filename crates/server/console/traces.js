// Recent traces, or those of a session.

import { get } from "./api.js";
import { h } from "./dom.js";
import { age, count, micros, moment, plural } from "./format.js";
import { noTraces } from "./guides.js";
import { TRACES_TOPIC, page, route } from "./links.js";
import { namespacePicker } from "./namespaces.js";
import {
  badge,
  card,
  choice,
  column,
  form,
  heading,
  live,
  meter,
  notice,
  numbers,
  problem,
  table,
} from "./widgets.js";

const INTERVAL_MILLIS = 2500;
/** Each search for a session may go to the archive. */
const SESSION_INTERVAL_MILLIS = 15_000;
const TRACE_ID = /^([0-9a-f]{32}|[\w+/-]{22}==)$/i;

export function tracesPage({ broker, namespace, query, signal }) {
  const [topic, session] = [query.get("topic") || TRACES_TOPIC, query.get("session")];
  const search = ({ by, term, topic }) => {
    term = term.trim();
    const isId = term && (by === "trace" || (by === "either" && TRACE_ID.test(term)));
    location.assign(
      isId ? page.trace(namespace, topic, term) : page.traces(namespace, topic, term),
    );
  };
  const empty = () =>
    session
      ? notice(
          "No trace has this session",
          "The search covers the archive too, and takes a whole session id.",
        )
      : noTraces(broker, namespace, topic);
  const render = async () => {
    const traces = await get(route.traces(namespace, topic, session), signal);
    // Rows must not move from under a click.
    if (list.querySelector("tbody a:hover, tbody a:focus-visible")) return null;
    return traces.length ? traceTable(traces, namespace, topic, session) : empty();
  };
  const explain = (refusal) => (refusal.status === 404 ? empty() : problem(refusal));
  const list = live(signal, session ? SESSION_INTERVAL_MILLIS : INTERVAL_MILLIS, render, explain);
  const kinds = [
    ["either", "Trace or session"],
    ["trace", "Trace"],
    ["session", "Session"],
  ];
  return [
    heading({
      title: "Traces",
      about: "The latest runs of your agents. Older ones are found by their trace id or session.",
      controls: namespacePicker(broker, namespace, (name) => page.traces(name, topic)),
    }),
    form(
      "form.controls",
      search,
      choice({ name: "by", "aria-label": "Search by" }, kinds, "either"),
      h("input.wide", {
        name: "term",
        type: "search",
        value: session,
        placeholder: "A trace id or a session id",
        "aria-label": "Trace id or session",
      }),
      h("label", "Topic", h("input.short", { name: "topic", value: topic })),
      h("button.primary", { name: "search" }, "Search"),
      session && h("a.button", { href: page.traces(namespace, topic) }, "Clear"),
    ),
    list,
  ];
}

export function outcome({ errors, hasRoot }) {
  if (hasRoot && !errors) return badge("OK", "good");
  return [
    errors > 0 && badge(plural(errors, "error"), "bad"),
    " ",
    !hasRoot && badge("No root yet"),
  ];
}

function traceTable(traces, namespace, topic, session) {
  const longest = Math.max(...traces.map((one) => one.durationMicros));
  const started = (time) => h("span.muted", { title: moment(time) }, `${age(time)} ago`);
  return card(
    plural(traces.length, "trace"),
    session ? `Of session ${session}` : "Newest first",
    table(
      [
        column("Name", (one) =>
          h(
            "a",
            { href: page.trace(namespace, topic, one.traceId) },
            one.name.slice(0, 200) || one.traceId,
          ),
        ),
        column("Status", outcome),
        column("Service", (one) => one.service),
        column(
          "Session",
          (one) =>
            one.session &&
            h("a.mono", { href: page.traces(namespace, topic, one.session) }, one.session),
        ),
        numbers("Spans", (one) => count(one.spans)),
        numbers("Tokens", (one) => count(one.inputTokens + one.outputTokens)),
        numbers("Duration", (one) => [
          micros(one.durationMicros),
          meter(one.durationMicros / longest),
        ]),
        numbers("Started", (one) => (one.startMicros ? started(one.startMicros / 1000) : null)),
      ],
      traces,
    ),
  );
}
