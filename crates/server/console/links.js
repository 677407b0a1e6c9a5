// Addresses of the console's pages and of the broker's routes. A namespace is "tenant/name".

function address(base, namespace, rest, query = {}) {
  const segments = [...(namespace?.split("/") ?? []), ...rest].map(encodeURIComponent);
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return [base, ...segments].join("/") + (given.size ? `?${given}` : "");
}

export const TRACES_TOPIC = "traces";
const unlessUsual = (topic) => (topic === TRACES_TOPIC ? null : topic);

export const page = {
  topics: (namespace) => address("#/topics", namespace, []),
  topic: (namespace, topic) => address("#/topics", namespace, [topic]),
  messages: (namespace, topic, query) => address("#/topics", namespace, [topic, "messages"], query),
  traces: (namespace, topic, session) =>
    address("#/traces", namespace, [], { topic: unlessUsual(topic), session }),
  trace: (namespace, topic, id, span) =>
    address("#/traces", namespace, [id], { topic: unlessUsual(topic), span }),
};

// They are relative, so that the console also works under a proxy's prefix.
export const route = {
  topics: (namespace) => address("api/v1/topics", namespace, []),
  topic: (namespace, topic) => address("api/v1/topics", namespace, [topic]),
  messages: (namespace, topic, query) =>
    address("api/v1/topics", namespace, [topic, "messages"], query),
  traces: (namespace, topic, session) =>
    address("api/v1/traces", namespace, [], { topic, session }),
  trace: (namespace, topic, id, view) => address("api/v1/traces", namespace, [id], { topic, view }),
};

function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

export function currentPlace() {
  const [path, ...query] = location.hash.slice(1).split("?");
  const [section = "", tenant, name, ...rest] = path.split("/").filter(Boolean).map(decoded);
  const namespace = name && `${tenant}/${name}`;
  return { section, namespace, rest, query: new URLSearchParams(query.join("?")) };
}
