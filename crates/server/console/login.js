// The form that asks for a token.

import { h } from "./dom.js";
import { form } from "./widgets.js";

/** `objection` is why the last token was refused. */
export function loginForm(objection, onToken) {
  document.title = "Sign in · swarmlog";
  // A header can carry nothing else.
  const pattern = "\\s*[!-~]+\\s*";
  return form(
    "form.card.login",
    ({ token }) => onToken(token.trim()),
    h("h1", "Sign in"),
    h(
      "p.muted",
      "This broker asks for a token. Its operator makes one with ",
      h("code", "swarmlog tokens create"),
      ".",
    ),
    h(
      "label",
      "Token",
      h("input", { name: "token", type: "password", required: true, pattern, autocomplete: "off" }),
    ),
    objection && h("p.bad", { role: "alert" }, `The token was refused: ${objection}`),
    h("button.primary", "Sign in"),
    h("p.muted", "It is kept in this tab until you sign out or close it."),
  );
}
