// The first page: rates, latency and namespaces.

import { chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { bytes, count, duration, plural, rate } from "./format.js";
import { addresses, firstSteps, noRights } from "./guides.js";
import { page } from "./links.js";
import { firstNamespace, grantedTopics } from "./namespaces.js";
import { backlog, card, column, figures, heading, numbers, table } from "./widgets.js";

export function overviewPage({ broker, pulse, signal }) {
  const body = h("div.stack");
  const refresh = () => patch(body, content(pulse));
  pulse.addEventListener("beat", refresh, { signal });
  refresh();
  const about = broker.isSuper
    ? `Live traffic of the cluster “${broker.cluster}”`
    : "Live traffic of the namespaces that you may read";
  return [heading({ title: "Overview", about }), body];
}

function content({ broker, samples }) {
  const { namespaces } = broker;
  const sum = (field) => namespaces.reduce((total, one) => total + one[field], 0);
  const granted = grantedTopics(broker);
  if (!namespaces.length) return granted.length ? grants(granted) : noRights();
  return [
    !sum("parts") && firstSteps(broker, firstNamespace(broker)),
    charts(broker, samples),
    figures([
      ["Topics and partitions", count(sum("parts"))],
      ["Subscriptions", count(sum("subscriptions"))],
      ["Consumers", count(sum("consumers"))],
      ["Backlog", backlog(sum("backlog"))],
      ["Stored", bytes(sum("storedBytes"))],
      broker.isSuper && ["Connections", count(broker.connections)],
    ]),
    namespaceTable(broker),
    granted.length > 0 && grants(granted),
    card(
      "Where clients connect",
      null,
      h(
        "dl.doors",
        addresses(broker).map(([name, url]) => h("div", h("dt", name), h("dd.mono", url))),
      ),
    ),
  ];
}

function charts(broker, samples) {
  const flow = (title, tone, field, volume) =>
    chart({
      title,
      samples,
      format: rate,
      unit: "/s",
      series: [{ field, tone, label: "per second" }],
      aside: volume !== undefined && `${bytes(volume)}/s`,
    });
  return h(
    "div.charts",
    flow("Messages in", "in", "messagesIn", samples.at(-1).bytesIn),
    flow("Messages out", "out", "messagesOut", samples.at(-1).bytesOut),
    broker.commitLatency &&
      chart({
        title: "Commit latency",
        samples,
        format: duration,
        series: [
          { field: "p50", tone: "median", label: "P50" },
          { field: "p99", tone: "tail", label: "P99" },
        ],
        aside: broker.isClustered && "this broker",
      }),
  );
}

function namespaceTable({ namespaces, namespaceCount }) {
  const isCut = namespaceCount > namespaces.length;
  const aside =
    isCut &&
    `The first ${namespaces.length} of ${plural(namespaceCount, "namespace")}, as are the figures above`;
  return card(
    "Namespaces",
    aside,
    table(
      [
        column("Name", ({ name }) => h("a", { href: page.topics(name) }, name)),
        numbers("Topics and partitions", (one) => count(one.parts)),
        numbers("Messages in", (one) => count(one.in.messages)),
        numbers("Messages out", (one) => count(one.out.messages)),
        numbers("Backlog", (one) => backlog(one.backlog)),
        numbers("Stored", (one) => bytes(one.storedBytes)),
      ],
      namespaces,
    ),
  );
}

const grants = (topics) =>
  card(
    "Topics granted to you",
    null,
    table(
      [
        column("Topic", ({ namespace, topic }) =>
          h("a", { href: page.topic(namespace, topic) }, topic),
        ),
        column("Namespace", ({ namespace }) => namespace),
      ],
      topics,
    ),
  );
