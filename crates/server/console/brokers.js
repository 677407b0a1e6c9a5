// The cluster's brokers, and which of them owns each bundle.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { page } from "./links.js";
import { badge, card, column, heading, live, meter, notice, numbers, table } from "./widgets.js";

const INTERVAL_MILLIS = 3000;
const BUNDLES_MAX = 1000;

export function brokersPage({ broker, signal }) {
  const about = broker.isClustered
    ? "Topics belong to bundles, and each bundle has one owner at a time."
    : "This node runs alone, and owns every bundle of topics.";
  const top = heading({ title: "Brokers", about });
  if (!broker.isSuper) {
    return [
      top,
      notice(
        "This page is for super-users",
        "Sign in with a token whose role is in superUserRoles.",
      ),
    ];
  }
  const render = async () => {
    const [names, bundles] = await Promise.all(
      ["admin/v2/brokers", "api/v1/bundles"].map((path) => get(path, signal)),
    );
    return [brokerTable(names, bundles, broker.isClustered), bundleTable(bundles)];
  };
  return [top, live(signal, INTERVAL_MILLIS, render)];
}

function brokerTable(names, bundles, isClustered) {
  const owned = (name) => bundles.filter(({ owner }) => owner === name).length;
  return card(
    plural(names.length, "broker"),
    null,
    table(
      [
        column("Address", (name) => h("code", name)),
        // The oldest is listed first, and leads.
        column("Role", (name) =>
          !isClustered
            ? badge("Standalone", "good")
            : name === names[0]
              ? badge("Leader", "good")
              : badge("Member"),
        ),
        numbers("Bundles", (name) => [count(owned(name)), meter(owned(name) / bundles.length)]),
      ],
      names,
    ),
  );
}

function bundleTable(bundles) {
  if (!bundles.length)
    return notice(
      "No bundle is in use yet",
      "A bundle gets an owner when one of its topics is first used.",
    );
  return card(
    plural(bundles.length, "bundle"),
    bundles.length > BUNDLES_MAX && `The first ${count(BUNDLES_MAX)}`,
    table(
      [
        column("Bundle", ({ bundle }) => h("code", String(bundle))),
        column(
          "Namespace",
          ({ namespace }) => namespace && h("a", { href: page.topics(namespace) }, namespace),
        ),
        column("Owner", ({ owner }) => (owner ? h("code", owner) : badge("None", "warn"))),
        numbers("Epoch", ({ epoch }) => count(epoch)),
      ],
      bundles.slice(0, BUNDLES_MAX),
    ),
  );
}
