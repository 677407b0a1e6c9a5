// The shell: logs in, and shows the page that the address names.

import { logins, token } from "./api.js";
import { brokersPage } from "./brokers.js";
import { h, patch, svg } from "./dom.js";
import { noRights } from "./guides.js";
import { currentPlace } from "./links.js";
import { loginForm } from "./login.js";
import { messagesPage } from "./messages.js";
import { firstNamespace } from "./namespaces.js";
import { overviewPage } from "./overview.js";
import { Pulse } from "./pulse.js";
import { offerThemes } from "./theme.js";
import { topicPage } from "./topic.js";
import { topicsPage } from "./topics.js";
import { tracePage } from "./trace.js";
import { tracesPage } from "./traces.js";
import { heading, notice } from "./widgets.js";

const SECTIONS = [
  { name: "", title: "Overview", icon: "M2 10h3.5l2.5-6 4 12 2.5-6H18" },
  { name: "traces", title: "Traces", icon: "M3 4.5h14M6 10h6M10 15.5h7" },
  {
    name: "topics",
    title: "Topics",
    icon: "M10 2.5l7.5 4-7.5 4-7.5-4zM2.5 10.2l7.5 4 7.5-4M2.5 13.8l7.5 4 7.5-4",
  },
  {
    name: "brokers",
    title: "Brokers",
    icon: "M3 3h14v6H3zM3 11h14v6H3zM6 6h.1M6 14h.1",
    isForSupers: true,
  },
];

const [view, sections, identity, outage, signOut, theme] = [
  "view",
  "sections",
  "identity",
  "outage",
  "sign-out",
  "theme",
].map((id) => document.getElementById(id));
let pulse, recentNamespace;
// Aborting one ends the requests and timers of the login, or of the page.
let [login, visit] = [new AbortController(), new AbortController()];

const unknownPage = () => [
  heading({ title: "No such page" }),
  notice("This address leads nowhere", h("a", { href: "#/" }, "Go to the overview")),
];

function pageAt({ section, namespace, rest }) {
  if (section === "") return overviewPage;
  if (section === "brokers") return brokersPage;
  if (section !== "topics" && section !== "traces") return unknownPage;
  if (!namespace)
    return () => [heading({ title: section === "topics" ? "Topics" : "Traces" }), noRights()];
  if (section === "traces") return rest.length ? tracePage : tracesPage;
  return rest[1] === "messages" ? messagesPage : rest.length ? topicPage : topicsPage;
}

function showPage() {
  if (login.signal.aborted || !pulse.broker) return;
  visit.abort();
  visit = new AbortController();
  const [place, { broker }] = [currentPlace(), pulse];
  recentNamespace = place.namespace ??= firstNamespace(broker, recentNamespace);
  const focused = view.contains(document.activeElement) && document.activeElement.name;
  const context = {
    ...place,
    broker,
    pulse,
    signal: AbortSignal.any([visit.signal, login.signal]),
  };
  view.replaceChildren(h("div.stack", pageAt(place)(context)));
  showShell();
  scrollTo(0, 0);
  // A search keeps the focus in its field.
  const field = [...view.querySelectorAll("[name]")].find(({ name }) => name === focused);
  (field ?? view).focus({ preventScroll: true });
}

function showShell() {
  const [{ broker }, { section }] = [pulse, currentPlace()];
  const link = ({ name, title, icon }) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === section && "page" },
      svg("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: icon })),
      title,
    );
  patch(sections, SECTIONS.filter(({ isForSupers }) => broker.isSuper || !isForSupers).map(link));
  patch(
    identity,
    broker.role && h("div.clip", "Signed in as ", h("strong", broker.role)),
    h("div.clip.muted", `${broker.cluster} · v${broker.version}`),
  );
  signOut.hidden = !token.get();
  outage.hidden = true;
}

function showOutage({ detail: { status, message } }) {
  const cause = status
    ? `The broker answers with an error: ${message}`
    : "The broker does not answer";
  patch(outage, `${cause.replace(/\.$/, "")}. What you see may be out of date. Trying again…`);
  outage.hidden = false;
}

function connect() {
  login.abort();
  [login, pulse] = [new AbortController(), new Pulse()];
  pulse.addEventListener("beat", showPage, { once: true });
  pulse.addEventListener("beat", showShell);
  pulse.addEventListener("lost", showOutage);
  pulse.start(login.signal);
}

function askForToken(objection) {
  login.abort();
  token.forget();
  [sections, identity].forEach((element) => element.replaceChildren());
  signOut.hidden = outage.hidden = true;
  view.replaceChildren(
    loginForm(objection, (text) => {
      token.set(text);
      connect();
    }),
  );
  view.querySelector("input").focus();
}

logins.addEventListener("refused", ({ detail }) => askForToken(token.get() && detail));
signOut.addEventListener("click", () => {
  askForToken();
  // The next login may have no right to this page.
  history.replaceState(null, "", "#/");
});
addEventListener("hashchange", showPage);
offerThemes(theme);
connect();
