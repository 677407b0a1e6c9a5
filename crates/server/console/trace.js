// One trace: its waterfall, the chosen step, and where the tokens went.

import { get, repeat, request } from "./api.js";
import { h, patch } from "./dom.js";
import { count, micros, moment } from "./format.js";
import { TRACES_TOPIC, page, route } from "./links.js";
import { stepPane } from "./step.js";
import { outcome } from "./traces.js";
import { Waterfall } from "./waterfall.js";
import {
  card,
  column,
  figures,
  heading,
  meter,
  notice,
  numbers,
  problem,
  table,
} from "./widgets.js";

const INTERVAL_MILLIS = 2000;
/** Polls without a new span before we stop. The root usually comes last. */
const QUIET_POLLS = { withRoot: 3, withoutRoot: 60 };

export function tracePage({ namespace, rest: [id], query, signal }) {
  const topic = query.get("topic") || TRACES_TOPIC;
  const crumbs = [
    ["Traces", page.traces()],
    [namespace, page.traces(namespace, topic)],
  ];
  const top = h("div.stack", heading({ title: "Trace", crumbs, about: h("code", id) }));
  const [remark, tokens] = [h("div.stack", h("p.muted", "Loading…")), h("div.stack")];
  const pane = h("aside.card.step", { "aria-label": "Chosen span", tabindex: 0 });
  const waterfall = new Waterfall(query.get("span"), (step, trace, isByUser) => {
    pane.replaceChildren(...stepPane(step, trace));
    pane.scrollTop = 0;
    if (isByUser) history.replaceState(null, "", page.trace(namespace, topic, id, step.spanId));
  });
  const body = h("div.trace", { hidden: true }, waterfall.element, pane, tokens);
  // On a narrow screen the pane lies below the waterfall, maybe out of sight.
  waterfall.element.addEventListener("click", ({ target }) => {
    if (target.closest(".span") && getComputedStyle(pane).position === "static")
      pane.scrollIntoView();
  });
  const report = (refusal) => patch(remark, problem(refusal));
  const save = () =>
    download(route.trace(namespace, topic, id), `${id}.json`, signal).catch(report);

  let [spans, quietPolls] = [0, 0];
  const refresh = async () => {
    const trace = await get(route.trace(namespace, topic, id, "steps"), signal);
    patch(remark);
    if (trace.spans === spans)
      return ++quietPolls < QUIET_POLLS[trace.hasRoot ? "withRoot" : "withoutRoot"];
    [spans, quietPolls, body.hidden] = [trace.spans, 0, false];
    const about = [
      h("code", trace.traceId),
      trace.service && ` · ${trace.service}`,
      ` · ${moment(trace.startMicros / 1000)}`,
    ];
    const controls = [
      trace.session &&
        h(
          "a.button",
          { href: page.traces(namespace, topic, trace.session), title: trace.session },
          "Session",
        ),
      h("a.button", { href: page.messages(namespace, topic, { key: trace.traceId }) }, "Messages"),
      h("button", { type: "button", onclick: save }, "Save as OTLP"),
    ];
    top.replaceChildren(
      heading({ title: trace.name || "Trace", crumbs, about, controls }),
      summary(trace),
    );
    waterfall.show(trace);
    patch(tokens, trace.tokens.length > 0 && tokenTable(trace));
  };
  repeat(signal, INTERVAL_MILLIS, refresh, (refusal) => {
    if (refusal.status === 404) {
      patch(
        remark,
        notice(
          "No such trace",
          `No span in the topic ${topic} has this trace id. Exporters send in batches, so a new run can take some seconds to arrive.`,
        ),
      );
      return ++quietPolls < QUIET_POLLS.withoutRoot;
    }
    if (refusal.status || !spans) report(refusal);
    return ![400, 422].includes(refusal.status);
  });
  return [top, remark, body];
}

/** A plain link could not carry the token. */
async function download(path, name, signal) {
  const href = URL.createObjectURL(await (await request(path, signal)).blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const summary = (trace) =>
  figures([
    ["Status", outcome(trace)],
    ["Duration", micros(trace.durationMicros)],
    ["Spans", count(trace.spans)],
    ["Model calls", count(trace.tokens.reduce((sum, { calls }) => sum + calls, 0))],
    ["Tokens in", count(trace.inputTokens)],
    ["Tokens out", count(trace.outputTokens)],
  ]);

function tokenTable(trace) {
  const total = (one) => one.inputTokens + one.outputTokens;
  return card(
    "Tokens by agent and model",
    null,
    table(
      [
        column("Agent", (one) => one.agent),
        column("Model", (one) => one.model),
        numbers("Calls", (one) => count(one.calls)),
        numbers("In", (one) => count(one.inputTokens)),
        numbers("Out", (one) => count(one.outputTokens)),
        numbers("Share", (one) => meter(total(one) / total(trace))),
      ],
      trace.tokens.toSorted((one, other) => total(other) - total(one)),
    ),
  );
}
