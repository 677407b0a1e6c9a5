// Follows server-sent events by fetch, since an EventSource can send no token in a header.

import { Refusal, repeat, request } from "./api.js";

const RETRY_MILLIS = 500;
/** Three of the broker's heartbeats. */
const SILENCE_MILLIS_MAX = 15_000;
/** The topic was deleted and made again, or has lost its end. */
const STALE_CURSOR = [410, 416];

export class Stream {
  #lastId = "";

  /** The listener has `onOpen()`, `onData(text)`, `onBreak(refusal)` and `onReset()`. */
  constructor(path, listener) {
    this.path = path;
    this.listener = listener;
  }

  /** Each connection, also of a later call, begins after the last event that was passed on. */
  follow(signal) {
    return repeat(
      signal,
      RETRY_MILLIS,
      () => this.#connect(signal),
      (refusal) => {
        if (!STALE_CURSOR.includes(refusal.status)) return this.listener.onBreak(refusal);
        this.#lastId = "";
        this.listener.onReset();
      },
    );
  }

  async #connect(signal) {
    const silence = new AbortController();
    const watch = () => setTimeout(() => silence.abort(), SILENCE_MILLIS_MAX);
    const headers = { accept: "text/event-stream", "last-event-id": this.#lastId };
    const lost = () => new Refusal(0, "The connection was lost.");
    let watchdog = watch();
    try {
      const { body } = await request(this.path, AbortSignal.any([signal, silence.signal]), headers);
      const reader = body.pipeThrough(new TextDecoderStream()).getReader();
      let [unfinished, event] = ["", {}];
      for (;;) {
        const { value } = await reader.read().catch(() => ({}));
        if (value === undefined) throw lost();
        clearTimeout(watchdog);
        watchdog = watch();
        const lines = value.split("\n");
        lines[0] = unfinished + lines[0];
        unfinished = lines.pop();
        for (const line of lines) {
          if (signal.aborted) return;
          if (line.startsWith("id: ")) event.id = line.slice(4);
          else if (line.startsWith("data: ")) event.data = line.slice(6);
          else if (line === "") {
            this.#pass(event);
            event = {};
          }
        }
      }
    } finally {
      clearTimeout(watchdog);
    }
  }

  #pass({ id, data }) {
    this.#lastId = id ?? this.#lastId;
    if (data === undefined) this.listener.onOpen();
    else this.listener.onData(data);
  }
}
