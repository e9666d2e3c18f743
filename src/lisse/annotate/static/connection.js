// Requests go one at a time, so that actions keep their order and no older state replaces a newer one.

const POLL_INTERVAL_MS = 1000;

export class Connection {
  isOffline = false;
  #actions = [];
  #isStopped = false;
  #wake = () => {};

  /**
   * `getArguments` is called when the action's turn comes, and cancels it by returning null.
   * `onReply` gets `{result}`, or `{error}` if the server refused. Without a reply, the action is sent again.
   */
  send(name, getArguments = () => ({}), onReply = () => {}) {
    this.#actions.push({ name, getArguments, onReply });
    this.#wake();
  }

  get isBusy() {
    return this.#actions.length > 0;
  }

  stop() {
    this.#isStopped = true;
  }

  async run(onState, onChange) {
    while (!this.#isStopped) {
      const action = this.#actions[0];
      const body = action?.getArguments();
      if (body === null) {
        this.#actions.shift();
        continue;
      }
      const reply = await fetchReply(action?.name ?? "state", body);
      this.isOffline = !reply;
      if (reply?.state) onState(reply.state);
      if (reply && action) this.#actions.shift().onReply(reply);
      onChange();
      if (this.isOffline || !this.isBusy) await this.#sleep();
    }
  }

  #sleep() {
    return new Promise((resolve) => {
      this.#wake = resolve;
      setTimeout(resolve, POLL_INTERVAL_MS);
    });
  }
}

/** Null if this run's server does not answer. */
async function fetchReply(name, body) {
  try {
    const response = await fetch(`api/${name}`, body && { method: "POST", body: JSON.stringify(body) });
    if (response.status === 403) return null;
    const isJson = response.headers.get("content-type") === "application/json";
    return isJson ? await response.json() : { error: `the server failed with status ${response.status}` };
  } catch {
    return null;
  }
}
