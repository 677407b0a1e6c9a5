// What to do next where there is nothing to show, with this broker's own addresses.

import { h } from "./dom.js";
import { TRACES_TOPIC, route } from "./links.js";
import { notice } from "./widgets.js";

const quoted = (word) => (/^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const absolute = (path) => new URL(path, location.href).href;
const fullName = (namespace, topic) =>
  namespace === "public/default" ? topic : `persistent://${namespace}/${topic}`;

/** `secure` and `plain` are the schemes by which the door's clients know it. */
function doorUrl({ doors }, door, secure, plain) {
  const [scheme, port] = doors[`${door}+ssl`]
    ? [secure, doors[`${door}+ssl`]]
    : [plain, doors[door]];
  return port && `${scheme}://${location.hostname}:${port}`;
}

export function addresses(broker) {
  const all = [
    ["Pulsar", doorUrl(broker, "pulsar", "pulsar+ssl", "pulsar")],
    ["Kafka", doorUrl(broker, "kafka", "kafka+ssl", "kafka")],
    ["OTLP over gRPC", doorUrl(broker, "otlp-grpc", "https", "http")],
    ["OTLP over HTTP", doorUrl(broker, "otlp-http", "https", "http")],
    ["HTTP", absolute(".").slice(0, -1)],
  ];
  return all.filter(([, url]) => url);
}

/** It finds its text when pressed, since a refresh may have changed that. */
async function copy({ target }) {
  const text = target.previousElementSibling;
  try {
    await navigator.clipboard.writeText(text.textContent);
    target.textContent = "Copied";
  } catch {
    // Only secure pages have a clipboard.
    getSelection().selectAllChildren(text);
  }
}

const command = (title, text) =>
  h(
    "div.command",
    h("span", title),
    h("div", h("pre", text), h("button.small", { type: "button", onclick: copy }, "Copy")),
  );

function exporter(broker, namespace, topic) {
  const endpoint = doorUrl(broker, "otlp-http", "https", "http") ?? absolute(".").slice(0, -1);
  const name = fullName(namespace, topic);
  const headers = [
    name !== TRACES_TOPIC && `swarmlog-topic=${encodeURIComponent(name).replaceAll("'", "%27")}`,
    broker.role && "authorization=Bearer%20$SWARMLOG_TOKEN",
  ].filter(Boolean);
  return command(
    "Point an OpenTelemetry exporter at this broker",
    [
      `export OTEL_EXPORTER_OTLP_ENDPOINT=${endpoint}`,
      "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
      ...(headers.length ? [`export OTEL_EXPORTER_OTLP_HEADERS="${headers.join(",")}"`] : []),
    ].join("\n"),
  );
}

function publisher(broker, namespace, topic) {
  const login = broker.role ? ' -H "Authorization: Bearer $SWARMLOG_TOKEN"' : "";
  const url = quoted(absolute(route.messages(namespace, topic)));
  return command(
    "Publish a message",
    `curl${login} -d '{"key": "run-1", "value": "hello"}' ${url}`,
  );
}

const demo = () => command("Or stop this broker, and watch simulated agents", "swarmlog demo");

export const firstSteps = (broker, namespace) =>
  notice(
    "Nothing has arrived yet",
    "Topics are made on first use. This page fills as soon as there is one.",
    exporter(broker, namespace, TRACES_TOPIC),
    publisher(broker, namespace, "hello"),
    !broker.role && demo(),
  );

export const noTopics = (broker, namespace) =>
  notice(
    "No topics yet",
    `A topic in ${namespace} is made when a client first uses it, by Pulsar, Kafka, OTLP or HTTP.`,
    publisher(broker, namespace, "hello"),
  );

export const noMessages = (broker, namespace, topic) =>
  notice(
    "No messages yet",
    "They appear here as they are published.",
    publisher(broker, namespace, topic),
  );

export const noTraces = (broker, namespace, topic) =>
  notice(
    "No traces yet",
    "Spans with OpenInference's attributes, or OpenTelemetry's for GenAI, show their prompts, tool calls and tokens.",
    exporter(broker, namespace, topic),
    !broker.role && demo(),
  );

export function noSubscriptions(broker, namespace, topic) {
  const url = doorUrl(broker, "pulsar", "pulsar+ssl", "pulsar");
  const name = quoted(fullName(namespace, topic));
  return notice(
    "No subscriptions yet",
    "A subscription remembers what its consumers have acknowledged.",
    url && command("Start one", `swarmlog consume ${name} --subscription first --url ${url}`),
  );
}

export const noRights = () =>
  notice(
    "Nothing is granted to this login",
    "Ask an admin of your tenant for the right to consume a namespace or a topic.",
  );
