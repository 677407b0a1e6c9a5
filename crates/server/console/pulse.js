// Polls the broker's overview on every page, and turns its counters into recent rates.

import { get, repeat, sleep } from "./api.js";

const INTERVAL_MILLIS = 1000;
/** A broker that is slow to answer, for its many namespaces or its load, is asked less often. */
const REST_FACTOR = 4;
const REST_MILLIS_MAX = 8000;
const PATIENCE_MILLIS = 10_000;
export const HISTORY_MILLIS = 120_000;
/** Few commits fall into one interval, and their percentiles would jump about. */
const LATENCY_INTERVALS = 5;
/** Polls that lie further apart have a gap between them in the charts. */
const GAP_MILLIS = 15_000;

/** Says "beat" after each answer, and "lost" for each poll without one. */
export class Pulse extends EventTarget {
  broker = null;
  samples = [];
  #polls = [];

  start(signal) {
    const poll = async () => {
      const limit = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MILLIS)]);
      const askedAt = Date.now();
      this.broker = await get("api/v1/overview", limit);
      this.#note({ time: Date.now(), ...this.broker });
      this.dispatchEvent(new Event("beat"));
      await sleep(Math.min(REST_FACTOR * (Date.now() - askedAt), REST_MILLIS_MAX));
    };
    repeat(signal, INTERVAL_MILLIS, poll, (refusal) => {
      this.#polls = [];
      this.dispatchEvent(new CustomEvent("lost", { detail: refusal }));
    });
  }

  #note(now) {
    if (now.time - this.#polls.at(-1)?.time > GAP_MILLIS) this.#polls = [];
    const [earliest, before] = [this.#polls[0], this.#polls.at(-1)];
    this.#polls = [...this.#polls, now].slice(-LATENCY_INTERVALS);
    const sample = before && { ...rates(before, now), ...latencies(earliest, now) };
    this.samples = this.samples.filter(({ time }) => now.time - time <= HISTORY_MILLIS);
    this.samples.push({ time: now.time, ...sample });
  }
}

/** A counter falls when its topic is deleted or moves, which is no negative traffic. */
function rates(before, now) {
  const seconds = Math.max(now.time - before.time, 1) / 1000;
  const earlier = new Map(before.namespaces.map((one) => [one.name, one]));
  const perSecond = (way, unit) => {
    const growth = (one) => one[way][unit] - (earlier.get(one.name) ?? one)[way][unit];
    return now.namespaces.reduce((sum, one) => sum + Math.max(0, growth(one)), 0) / seconds;
  };
  return {
    messagesIn: perSecond("in", "messages"),
    bytesIn: perSecond("in", "bytes"),
    messagesOut: perSecond("out", "messages"),
    bytesOut: perSecond("out", "bytes"),
  };
}

/** Each is the end of the bucket that it falls into. */
function latencies(before, now) {
  if (!before.commitLatency || !now.commitLatency) return {};
  const counts = now.commitLatency.map(([, count], index) =>
    Math.max(0, count - before.commitLatency[index][1]),
  );
  const total = counts.reduce((sum, count) => sum + count, 0);
  const percentile = (share) => {
    let seen = 0;
    return now.commitLatency[counts.findIndex((count) => (seen += count) >= total * share)][0];
  };
  return total ? { p50: percentile(0.5), p99: percentile(0.99) } : {};
}
