// Which namespaces a login can look into, and which one a page starts with.

import { h } from "./dom.js";
import { choice } from "./widgets.js";

const USUAL = "public/default";

/** Topics that the login may read in namespaces that it may not. */
export function grantedTopics(broker) {
  return broker.grantedTopics
    .filter((name) => !name.startsWith("non-persistent:"))
    .map((name) => {
      const [tenant, namespace, ...topic] = name.replace("persistent://", "").split("/");
      return { namespace: `${tenant}/${namespace}`, topic: topic.join("/") };
    });
}

function visibleNamespaces(broker) {
  const granted = grantedTopics(broker).map(({ namespace }) => namespace);
  return [...new Set([...broker.namespaces.map(({ name }) => name), ...granted])];
}

export function firstNamespace(broker, recent) {
  const visible = visibleNamespaces(broker);
  const used = broker.namespaces.filter(({ parts }) => parts).map(({ name }) => name);
  const liked = [recent, used.includes(USUAL) ? USUAL : used[0], USUAL];
  return liked.find((name) => visible.includes(name)) ?? visible[0];
}

export function namespacePicker(broker, chosen, linkTo) {
  const names = [...new Set([...visibleNamespaces(broker), chosen])];
  const onchange = ({ target }) => location.assign(linkTo(target.value));
  return h(
    "label",
    "Namespace",
    choice(
      { name: "namespace", onchange },
      names.map((name) => [name, name]),
      chosen,
    ),
  );
}
