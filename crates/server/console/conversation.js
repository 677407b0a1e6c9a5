// Reads a model call's messages from a span's attributes. Each becomes a turn, `{role, parts}`,
// and a part is `{text}` or `{tool, input}`.

import { parsed } from "./format.js";

const textOf = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** `way` is "input" or "output". */
export function turnsOf({ attributes, events }, way) {
  const flattened = listAt(attributes, `llm.${way}_messages.`).map(openInferenceTurn);
  if (flattened.length) return flattened;
  // GenAI's conventions allow the messages on an event too.
  const sources = [attributes, ...events.map((event) => event.attributes)];
  const find = (name) => sources.find((source) => source[name])?.[name];
  const [instructions, messages] = [
    find("gen_ai.system_instructions"),
    find(`gen_ai.${way}.messages`),
  ];
  const system =
    way === "input" && instructions
      ? [{ role: "system", parts: genAiParts(parsed(instructions) ?? instructions) }]
      : [];
  if (!messages) return system;
  // Exporters cut long attributes short, and what is left is no JSON.
  const list = parsed(messages);
  return [
    ...system,
    ...(Array.isArray(list) ? list.map(genAiTurn) : [{ role: way, parts: [{ text: messages }] }]),
  ];
}

/** Turns `prefix0.a`, `prefix0.b` and `prefix1.a` into `[{a, b}, {a}]`. */
function listAt(fields, prefix) {
  const items = new Map();
  for (const [name, value] of Object.entries(fields)) {
    const [, digits, field] =
      (name.startsWith(prefix) && /^(\d+)\.(.+)/.exec(name.slice(prefix.length))) || [];
    if (!digits) continue;
    if (!items.has(+digits)) items.set(+digits, {});
    items.get(+digits)[field] = value;
  }
  return [...items].sort(([one], [other]) => one - other).map(([, item]) => item);
}

function openInferenceTurn(fields) {
  const content = (one) => ({
    text: one["message_content.text"] ?? `[${one["message_content.type"] ?? "content"}]`,
  });
  const call = (one) => ({
    tool: one["tool_call.function.name"] ?? "",
    input: one["tool_call.function.arguments"] ?? "",
  });
  const [text, tool] = [fields["message.content"], fields["message.function_call_name"]];
  const parts = [
    text && { text },
    ...listAt(fields, "message.contents.").map(content),
    tool && { tool, input: fields["message.function_call_arguments_json"] ?? "" },
    ...listAt(fields, "message.tool_calls.").map(call),
  ];
  return {
    role: fields["message.role"] ?? "message",
    name: fields["message.name"],
    parts: parts.filter(Boolean),
  };
}

function genAiTurn(message) {
  return {
    role: textOf(message?.role ?? "message"),
    parts: genAiParts(message?.parts ?? message?.content ?? message),
  };
}

function genAiParts(parts) {
  return [parts].flat().map((part) => {
    if (part?.type === "tool_call")
      return { tool: textOf(part.name), input: textOf(part.arguments) };
    if (part?.type === "tool_call_response") return { text: textOf(part.response ?? part.result) };
    if (part?.type === "blob") return { text: `[${textOf(part.mime_type ?? "data")}]` };
    return { text: textOf(part?.content ?? part?.text ?? part) };
  });
}
