// The message browser: a topic's tail, or the messages of a key or a session, as they come.

import { h, patch } from "./dom.js";
import { count, plural } from "./format.js";
import { noMessages } from "./guides.js";
import { page, route } from "./links.js";
import { messageHeads, messageRow } from "./message.js";
import { Stream } from "./stream.js";
import { topicHeading } from "./topic.js";
import { choice, form, notice, problem } from "./widgets.js";

const TERMS = [
  ["key", "Key"],
  ["session", "Session"],
  ["key_base64", "Key in base64"],
];
/** Of each partition. */
const TAIL_MESSAGES = 50;
const ROWS_MAX = 300;
const KEPT_CHARS_MAX = 32 << 20;
const JOINED_CHARS_MAX = 20_000;
const DRAW_MILLIS = 100;

export function messagesPage({ broker, namespace, rest: [topic], query, signal }) {
  const [by] = TERMS.find(([name]) => query.get(name)) ?? TERMS[0];
  const [term, since] = [query.get(by), query.get("since")];
  const path = route.messages(namespace, topic, {
    [by]: term,
    since,
    last: !term && !since && TAIL_MESSAGES,
  });
  const search = (fields) =>
    location.assign(
      page.messages(namespace, topic, {
        [fields.by]: fields.term,
        since: fields.since && new Date(fields.since).toISOString(),
      }),
    );
  const browser = new Browser(path, signal, {
    row: (message) => messageRow(message, namespace, topic),
    empty: () =>
      term || since
        ? notice(
            "No message matches so far",
            "The search covers the archive too, and takes whole keys and sessions. New matches appear here.",
          )
        : noMessages(broker, namespace, topic),
    joins: Boolean(term) && by === "key",
    readsInPages: Boolean(since),
  });
  return [
    topicHeading(namespace, topic, "Messages"),
    form(
      "form.controls",
      search,
      choice({ name: "by", "aria-label": "Search by" }, TERMS, by),
      h("input.wide", {
        name: "term",
        type: "search",
        value: term,
        placeholder: "A whole key or session id",
        "aria-label": "Key or session",
      }),
      h(
        "label",
        "Since",
        h("input", { name: "since", type: "datetime-local", step: 1, value: localTime(since) }),
      ),
      h("button.primary", { name: "search" }, "Search"),
      (term || since) && h("a.button", { href: page.messages(namespace, topic) }, "Clear"),
    ),
    browser.elements,
  ];
}

function localTime(text) {
  const date = new Date(text ?? NaN);
  return isNaN(date)
    ? null
    : new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

class Browser {
  /** Oldest first. One has only its `text` until it is drawn, so that a flood costs little. */
  #kept = [];
  #keptChars = 0;
  #received = 0;
  #sinceResumed = { messages: 0, chars: 0 };
  #state = "Connecting";
  #refusal = null;
  #connection = null;
  #timer = null;

  #status = h("span.status", { role: "status" });
  #title = h("h2");
  #toggle = h("button.small", {
    type: "button",
    onclick: () => (this.#connection ? this.#pause() : this.#resume()),
  });
  #rows = h("div");
  #heads = messageHeads();
  #remark = h("div.stack");
  #joinedText = h("div.prose");
  #joined = h(
    "details.card.joined",
    { hidden: true },
    h("summary", "The values joined, in order"),
    this.#joinedText,
  );

  constructor(path, signal, options) {
    Object.assign(this, { signal, options, stream: new Stream(path, this) });
    const header = h("header", this.#title, h("div.controls", this.#status, this.#toggle));
    this.elements = [
      this.#joined,
      h("section.card", header, this.#heads, this.#rows),
      this.#remark,
    ];
    // An open message would be pushed out of sight, and then out of the list.
    this.#rows.addEventListener("toggle", ({ target }) => target.open && this.#pause(), true);
    this.#resume();
  }

  onOpen() {
    this.#enter("Live");
  }

  onBreak(refusal) {
    this.#enter("Reconnecting", refusal.status ? refusal : null);
    if (refusal.status === 400) return false;
  }

  onReset() {
    [this.#kept, this.#keptChars, this.#received] = [[], 0, 0];
    this.#enter("Reconnecting");
  }

  onData(text) {
    this.#kept.push({ text });
    this.#keptChars += text.length;
    this.#received++;
    while (
      this.#kept.length > ROWS_MAX ||
      (this.#keptChars > KEPT_CHARS_MAX && this.#kept.length > 1)
    ) {
      this.#keptChars -= this.#kept.shift().text.length;
    }
    this.#enter("Live");
    const read = this.#sinceResumed;
    [read.messages, read.chars] = [read.messages + 1, read.chars + text.length];
    if (this.options.readsInPages && (read.messages >= ROWS_MAX || read.chars > KEPT_CHARS_MAX / 2))
      this.#pause();
  }

  #resume() {
    this.#connection = new AbortController();
    this.#sinceResumed = { messages: 0, chars: 0 };
    this.stream.follow(AbortSignal.any([this.signal, this.#connection.signal]));
    this.#state = "Connecting";
    this.#draw();
  }

  #pause() {
    this.#connection?.abort();
    this.#connection = null;
    this.#enter("Paused");
  }

  #enter(state, refusal = null) {
    [this.#state, this.#refusal] = [state, refusal];
    this.#timer ??= setTimeout(() => {
      this.#timer = null;
      this.#draw();
    }, DRAW_MILLIS);
  }

  #draw() {
    const [kept, state] = [this.#kept, this.#state];
    const fresh = kept.filter((one) => !one.message);
    fresh.forEach((one) => (one.message = JSON.parse(one.text)));
    // Partitions are read one after another.
    fresh.sort((one, next) => one.message.publish_time - next.message.publish_time);
    this.#rows.prepend(...fresh.map(({ message }) => this.options.row(message)).reverse());
    while (this.#rows.childElementCount > kept.length) this.#rows.lastChild.remove();
    const isCut = this.#received > kept.length;
    patch(
      this.#title,
      isCut && `The latest ${count(kept.length)} of `,
      plural(this.#received, "message"),
    );
    patch(this.#status, state);
    this.#status.classList.toggle("live", state === "Live");
    patch(this.#toggle, this.#connection ? "Pause" : "Resume");
    this.#heads.hidden = !kept.length;
    patch(
      this.#remark,
      this.#refusal
        ? problem(this.#refusal)
        : !kept.length && state === "Live" && this.options.empty(),
    );
    this.#joined.hidden = !this.options.joins || kept.length < 2;
    if (this.#joined.hidden) return;
    const values = kept
      .map(({ message }) => message.value?.slice(-JOINED_CHARS_MAX) ?? "")
      .join("");
    patch(
      this.#joinedText,
      (isCut || values.length > JOINED_CHARS_MAX) && "…",
      values.slice(-JOINED_CHARS_MAX),
    );
  }
}
