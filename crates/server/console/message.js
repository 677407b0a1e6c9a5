// One message as a row, which opens to all that it holds.

import { h } from "./dom.js";
import { clock, day, indented, moment } from "./format.js";
import { page } from "./links.js";
import { folded, pairs } from "./widgets.js";

const PREVIEW_CHARS = 240;
const SESSION_PROPERTY = "session.id";

export const messageHeads = () =>
  h(
    "div.message-heads",
    ["Published", "Offset", "Key", "Value"].map((title) => h("span", title)),
  );

export function messageRow(message, namespace, topic) {
  const {
    publish_time: time,
    offset,
    key,
    key_base64: binaryKey,
    value,
    value_base64: binary,
  } = message;
  const partition = message.id.split(":")[2];
  const preview = (text, encoded, absent) =>
    text
      ? h("span.clip", text.slice(0, PREVIEW_CHARS))
      : h(
          "span.clip.muted",
          encoded ? `base64 ${encoded.slice(0, PREVIEW_CHARS)}` : text === "" ? "empty" : absent,
        );
  const row = h(
    "details.message",
    h(
      "summary.mono",
      h(
        "span.muted",
        { title: moment(time) },
        day(time) === day(Date.now()) ? clock(time) : day(time),
      ),
      h("span.muted.clip", partition === "-1" ? String(offset) : `${partition}:${offset}`),
      preview(key, binaryKey, "no key"),
      preview(value, binary, "null"),
    ),
  );
  row.addEventListener("toggle", () => row.append(details(message, namespace, topic)), {
    once: true,
  });
  return row;
}

function details(message, namespace, topic) {
  const { key, key_base64: binaryKey, value, value_base64: binary, properties = {} } = message;
  const search = (by, text) =>
    h("a.mono", { href: page.messages(namespace, topic, { [by]: text }) }, text);
  const isSpan = /^[0-9a-f]{32}$/.test(key) && value?.slice(0, 100).includes('"resource');
  return h(
    "div.stack",
    folded("pre.value", binary ?? indented(value ?? "null")),
    pairs(
      [
        key && ["Key", search("key", key)],
        binaryKey && ["Key in base64", search("key_base64", binaryKey)],
        ["Id", message.id],
        ["Published", `${day(message.publish_time)} ${clock(message.publish_time)}`],
        message.event_time && ["Event time", moment(message.event_time)],
        ...Object.entries(properties).map(([name, text]) => [
          name,
          name === SESSION_PROPERTY ? search("session", text) : text,
        ]),
      ].filter(Boolean),
    ),
    isSpan && h("p", h("a", { href: page.trace(namespace, topic, key) }, "Open this span's trace")),
  );
}
