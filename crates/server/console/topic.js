// One topic: its subscriptions, their consumers, and what holds each one back.

import { get } from "./api.js";
import { h } from "./dom.js";
import { age, bytes, count, plural, rate } from "./format.js";
import { noSubscriptions } from "./guides.js";
import { page, route } from "./links.js";
import { backlog, badge, card, column, figures, heading, live, numbers, table } from "./widgets.js";

const INTERVAL_MILLIS = 1500;
/** A message that has waited this long is pointed out. */
const LATE_MILLIS = 10_000;
const SUBSCRIPTIONS_MAX = 200;
const CONSUMERS_MAX = 100;

export function topicHeading(namespace, topic, current) {
  const tab = (title, href) => h("a", { href, "aria-current": title === current && "page" }, title);
  return [
    heading({
      title: topic,
      crumbs: [
        ["Topics", page.topics()],
        [namespace, page.topics(namespace)],
      ],
    }),
    h(
      "nav.tabs",
      { "aria-label": "Topic" },
      tab("Subscriptions", page.topic(namespace, topic)),
      tab("Messages", page.messages(namespace, topic)),
    ),
  ];
}

export function topicPage({ broker, namespace, rest: [name], signal }) {
  const render = async () => {
    const topic = await get(route.topic(namespace, name), signal);
    const shown =
      topic.list.length > SUBSCRIPTIONS_MAX
        ? topic.list
            .toSorted((one, other) => other.backlog - one.backlog)
            .slice(0, SUBSCRIPTIONS_MAX)
        : topic.list;
    return [
      figures([
        ["Messages kept", count(topic.messages)],
        topic.parts > 1 && ["Partitions", count(topic.parts)],
        ["In per second", rate(topic.in.messagesPerSecond)],
        ["Out per second", rate(topic.out.messagesPerSecond)],
        ["Backlog", backlog(topic.backlog)],
        ["Hot", bytes(topic.hotBytes)],
        ["Archived", bytes(topic.archivedBytes)],
      ]),
      shown.length
        ? shown.map((one) => subscription(one, topic.parts))
        : noSubscriptions(broker, namespace, name),
      shown !== topic.list &&
        h(
          "p.muted",
          `Of ${plural(topic.list.length, "subscription")}, these have the most backlog.`,
        ),
    ];
  };
  return [topicHeading(namespace, name, "Subscriptions"), live(signal, INTERVAL_MILLIS, render)];
}

function subscription(one, partitions) {
  const title = [
    one.name,
    " ",
    one.type && badge(one.type),
    " ",
    !one.isDurable && badge("not durable"),
  ];
  const aside = one.backlog
    ? ["Backlog of ", backlog(one.backlog), ` · ${bytes(one.backlogBytes)}`]
    : "No backlog";
  // As in Pulsar, only the shared types count what each consumer holds.
  const isShared = /shared/i.test(one.type);
  const consumers = table(
    [
      column("Consumer", ({ name }) => name || null),
      column("Address", ({ address }) => address && h("code", address)),
      numbers("Out/s", ({ out }) => rate(out.messagesPerSecond)),
      numbers("Delivered", ({ out }) => count(out.messages)),
      numbers("Unacknowledged", ({ unacknowledged }) =>
        unacknowledged || isShared ? count(unacknowledged) : null,
      ),
    ],
    one.consumers.slice(0, CONSUMERS_MAX),
  );
  const unlisted = one.consumers.length - CONSUMERS_MAX;
  return card(
    title,
    aside,
    holder(one.oldest, partitions),
    one.consumers.length ? consumers : h("p.remark", "No consumer is connected."),
    unlisted > 0 && h("p.remark", `And ${count(unlisted)} more.`),
  );
}

function holder(oldest, partitions) {
  if (!oldest) return h("p.holder.muted", "Every message is acknowledged.");
  const place = `offset ${oldest.offset}${partitions > 1 ? ` of partition ${oldest.partition}` : ""}`;
  return h(
    Date.now() - oldest.arrivedAt > LATE_MILLIS ? "p.holder.late" : "p.holder",
    `The oldest unacknowledged message, at ${place}, is `,
    h("strong", age(oldest.arrivedAt)),
    " old and ",
    oldest.holder == null
      ? "waits to be delivered"
      : ["is held by ", h("strong", oldest.holder || "a consumer without a name")],
    ".",
  );
}
