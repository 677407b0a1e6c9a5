// A trace's steps as bars on one axis of time. The arrow keys move the choice.

import { h } from "./dom.js";
import { count, micros } from "./format.js";

const PAGE_ROWS = 500;

export const kindBadge = ({ kind }) => h("span.badge.kind", kind ?? "SPAN");

export class Waterfall {
  element = h("section.card.waterfall");
  #rows = h("div", {
    role: "listbox",
    "aria-label": "Spans",
    onkeydown: (event) => this.#move(event),
  });
  #more = h("button.small", {
    type: "button",
    onclick: () => this.#reveal(this.#rows.childElementCount),
  });
  #trace;
  #wantedSpan;
  #shownSpan;

  /** `onChoice` gets the step, its trace, and whether the user chose it. */
  constructor(wantedSpan, onChoice) {
    this.#wantedSpan = wantedSpan;
    this.onChoice = onChoice;
  }

  /** Again whenever the trace has grown. */
  show(trace) {
    const hadFocus = this.#rows.contains(document.activeElement);
    const ticks = [0, 0.5, 1].map((share) => h("span", micros(trace.durationMicros * share)));
    this.#trace = trace;
    this.#rows.replaceChildren();
    this.element.replaceChildren(
      h("div.axis", h("h2", "Spans"), h("div.ticks", ticks)),
      this.#rows,
      this.#more,
    );
    if (!trace.steps.length) return;
    const index = Math.max(
      0,
      trace.steps.findIndex(({ spanId }) => spanId === this.#wantedSpan),
    );
    this.#choose(index, false);
    if (hadFocus) this.#rows.children[index].focus({ preventScroll: true });
  }

  #reveal(index) {
    const [{ steps }, shown] = [this.#trace, this.#rows.childElementCount];
    if (index < shown) return;
    const added = steps.slice(shown, index + PAGE_ROWS);
    added.forEach((step, at) => this.#rows.append(this.#row(step, shown + at)));
    const left = steps.length - shown - added.length;
    this.#more.hidden = !left;
    this.#more.textContent = `Show more (${count(left)} spans left)`;
  }

  #row(step, index) {
    const percent = (part) => `${(100 * Math.max(0, part)) / (this.#trace.durationMicros || 1)}%`;
    const bar = `left: ${percent(step.startMicros - this.#trace.startMicros)}; width: ${percent(step.durationMicros)}`;
    const [name, hasFailed] = [step.name.slice(0, 200), step.error != null];
    const onclick = () => this.#choose(index, true);
    return h(
      hasFailed ? "div.span.failed" : "div.span",
      {
        role: "option",
        "aria-selected": "false",
        tabindex: -1,
        "data-kind": step.kind ?? "",
        onclick,
      },
      h(
        "span.label",
        { title: name },
        h("span.indent", { style: `--depth: ${step.depth}` }),
        kindBadge(step),
        h("span.clip", name, hasFailed && " (failed)"),
      ),
      h("span.took", micros(step.durationMicros)),
      h("span.track", h("span.bar", { style: bar })),
    );
  }

  #choose(index, isByUser) {
    this.#reveal(index);
    const [step, row] = [this.#trace.steps[index], this.#rows.children[index]];
    const old = this.#rows.querySelector('[aria-selected="true"]');
    if (old) Object.assign(old, { ariaSelected: "false", tabIndex: -1 });
    Object.assign(row, { ariaSelected: "true", tabIndex: 0 });
    if (isByUser) {
      this.#wantedSpan = step.spanId;
      row.focus();
    }
    if (isByUser || step.spanId !== this.#shownSpan) this.onChoice(step, this.#trace, isByUser);
    this.#shownSpan = step.spanId;
  }

  #move(event) {
    const [at, last] = [
      [...this.#rows.children].indexOf(event.target),
      this.#trace.steps.length - 1,
    ];
    const next = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      Home: 0,
      End: this.#rows.childElementCount - 1,
    }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    this.#choose(Math.min(Math.max(next, 0), last), true);
  }
}
