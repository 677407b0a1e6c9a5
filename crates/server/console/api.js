// Requests to the broker, with the login's token.

const TOKEN_ITEM = "swarmlog-token";

/** Says "refused" when the broker wants a login, or another one. */
export const logins = new EventTarget();

export const token = {
  get: () => sessionStorage.getItem(TOKEN_ITEM),
  set: (text) => sessionStorage.setItem(TOKEN_ITEM, text),
  forget: () => sessionStorage.removeItem(TOKEN_ITEM),
};

/** Its status is 0 if the broker gave no answer. */
export class Refusal extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

function unanswered() {
  throw new Refusal(0, "The broker does not answer.");
}

export async function request(path, signal, headers = {}) {
  if (token.get()) headers = { ...headers, authorization: `Bearer ${token.get()}` };
  const response = await fetch(path, { signal, headers, cache: "no-store" }).catch(unanswered);
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const reason = answer?.reason ?? `The answer was HTTP ${response.status}.`;
  if (response.status === 401 && !signal?.aborted) {
    logins.dispatchEvent(new CustomEvent("refused", { detail: reason }));
  }
  throw new Refusal(response.status, reason);
}

export async function get(path, signal) {
  return (await request(path, signal)).json().catch(unanswered);
}

export const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

/** Repeats `work` until it returns false or `signal` aborts. A hidden tab rests. */
export async function repeat(signal, pauseMillis, work, onRefusal) {
  while (!signal.aborted) {
    try {
      if ((await work()) === false) return;
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Refusal)) throw error;
      if (onRefusal(error) === false) return;
    }
    do await sleep(pauseMillis);
    while (document.hidden && !signal.aborted);
  }
}
