// The topics of a namespace.

import { get } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, plural, rate } from "./format.js";
import { noTopics } from "./guides.js";
import { page, route } from "./links.js";
import { grantedTopics, namespacePicker } from "./namespaces.js";
import { backlog, badge, card, column, heading, live, numbers, table } from "./widgets.js";

const INTERVAL_MILLIS = 2000;

export function topicsPage({ broker, namespace, signal }) {
  const granted = grantedTopics(broker).filter((one) => one.namespace === namespace);
  const load = () =>
    granted.length ? loadGranted(granted, signal) : get(route.topics(namespace), signal);
  const render = async () => {
    const { list, isComplete } = await load();
    return list.length ? topicTable(namespace, list, isComplete) : noTopics(broker, namespace);
  };
  return [
    heading({
      title: "Topics",
      about: "Hot bytes are not archived yet. The backlog is summed over subscriptions.",
      controls: namespacePicker(broker, namespace, page.topics),
    }),
    live(signal, INTERVAL_MILLIS, render),
  ];
}

/** A right may be granted on a topic that does not exist yet. */
async function loadGranted(granted, signal) {
  const load = ({ namespace, topic }) =>
    get(route.topic(namespace, topic), signal).catch((refusal) => {
      if (refusal.status !== 404) throw refusal;
    });
  return { list: (await Promise.all(granted.map(load))).filter(Boolean), isComplete: true };
}

function topicTable(namespace, topics, isComplete) {
  const aside = !isComplete && "Only those with the most backlog and traffic";
  return card(
    plural(topics.length, "topic"),
    aside,
    table(
      [
        column("Name", ({ name, parts }) => [
          h("a", { href: page.topic(namespace, name), title: name }, name),
          parts > 1 && [" ", badge(plural(parts, "partition"))],
        ]),
        numbers("In/s", (one) => rate(one.in.messagesPerSecond)),
        numbers("Out/s", (one) => rate(one.out.messagesPerSecond)),
        numbers("Subscriptions", (one) => count(one.subscriptions)),
        numbers("Backlog", (one) => backlog(one.backlog)),
        numbers("Hot", (one) => bytes(one.hotBytes)),
        numbers("Archived", (one) => bytes(one.archivedBytes)),
        numbers("Messages", ({ name }) =>
          h("a", { href: page.messages(namespace, name) }, "Browse"),
        ),
      ],
      topics,
    ),
  );
}
