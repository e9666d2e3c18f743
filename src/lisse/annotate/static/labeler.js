// This tab's position in the queue, and its undo history. The next row shows at once, from the prefetched
// ones; a label counts as saved only when the server has replied.

const HISTORY_KEY = `history ${location.pathname}`;
const MAX_HISTORY_LENGTH = 50;

export class Labeler {
  state = null;
  /** Only an action replaces it, so that a key never labels a row that the person has not seen. */
  row = null;
  text = "";
  tags = new Set();
  /** Entries of `{row, values, label, isSaved}`. `values` is null for a skip. */
  history = JSON.parse(sessionStorage.getItem(HISTORY_KEY)) ?? [];
  unsaved = [];
  /** Entries that the server refused, with their `error`. Their rows are asked again first. */
  rejected = [];
  error = "";
  #connection;

  constructor(connection) {
    this.#connection = connection;
  }

  get canAct() {
    return Boolean(this.row) && !this.#connection.isOffline;
  }

  get canUndo() {
    return this.history.length > 0 && !this.#connection.isOffline;
  }

  get upcomingRows() {
    const answeredKeys = new Set(this.unsaved.map((entry) => entry.row.key));
    return this.state.rows.filter((row) => !answeredKeys.has(row.key));
  }

  /** With the new ones that the server has not confirmed yet. */
  get names() {
    if (this.state.task === "regress") return [];
    const unsavedNames = this.unsaved.flatMap((entry) => entry.values ?? []);
    return [...new Set([...this.state.classes.map(({ name }) => name), ...unsavedNames, ...this.tags])];
  }

  setState(state) {
    const hasNewTask = this.state && this.state.task !== state.task;
    this.state = state;
    if (!this.row || hasNewTask) return this.#showNextRow();
    const latest = state.rows.find((row) => row.key === this.row.key);
    if (!latest) return;
    // A suggestion that is showing stays, or Enter could accept another one than the person read.
    const suggestion = latest.isAudit ? undefined : (this.row.suggestion ?? latest.suggestion);
    this.row = { ...this.row, isAudit: latest.isAudit, suggestion };
  }

  /** For a tab that regains the focus, while another tab may have answered its row. */
  dropAnsweredRow() {
    const isPending = this.state?.rows.some((row) => row.key === this.row?.key);
    if (this.row && !isPending && !this.row.label && !this.#hasDraft && !this.#connection.isBusy) {
      this.#showNextRow();
    }
  }

  /** Labels the row with a class, or toggles a tag. */
  chooseName(name) {
    if (!this.canAct) return;
    if (this.state.task === "classify") this.saveLabel([name]);
    else if (!this.tags.delete(name)) this.tags.add(name);
  }

  /** What Enter does: it takes the typed text, or else the chosen tags, or else the suggestion. */
  submit() {
    if (!this.canAct) return;
    const text = this.text.trim();
    const name = this.names.find((other) => other.toLowerCase() === text.toLowerCase()) ?? text;
    if (text && this.state.task === "multilabel") {
      this.tags.add(name);
      this.text = "";
    } else if (text) {
      this.saveLabel([name], text);
    } else if (this.tags.size) {
      this.saveLabel([...this.tags]);
    } else if (this.row.suggestion && this.state.task !== "regress") {
      this.saveLabel(this.row.suggestion.names);
    }
  }

  saveLabel(values, text = "") {
    if (!this.canAct) return;
    const { key, label } = this.row;
    const ordered = [...new Set([...this.names, ...values])].filter((name) => values.includes(name));
    this.#answer({ values: ordered, text }, "save-label", { key, values: ordered, expected: label });
  }

  skip() {
    if (!this.canAct) return;
    if (!this.row.label) return this.#answer({ values: null }, "set-skipped", { key: this.row.key, is_skipped: true });
    this.#dropRejection();
    this.#showNextRow();
  }

  undo() {
    if (!this.canUndo) return;
    const entry = this.history.pop();
    const { key, label } = entry.row;
    const [name, getArguments] = entry.values
      ? ["replace-label", () => ({ key, label, expected: entry.label })]
      : ["set-skipped", () => ({ key, is_skipped: false })];
    this.#connection.send(name, () => (entry.isSaved ? getArguments() : null), (reply) => {
      if (reply.error) this.#reject({ row: { ...entry.row, label: entry.label ?? "" }, values: null }, reply);
      this.#storeHistory();
    });
    this.showRow({ ...entry.row, suggestion: undefined });
    this.setState(this.state);
  }

  showRow(row) {
    const entry = this.rejected.find((other) => other.row.key === row?.key);
    this.row = entry?.row ?? row;
    this.text = entry?.text ?? "";
    this.tags = new Set(this.state.task === "multilabel" ? (entry?.values ?? row?.names) : []);
    this.error = "";
  }

  /** For an action that is about no row. */
  sendAction(name, body = {}, onSuccess = () => {}) {
    this.#connection.send(name, () => body, (reply) => {
      this.error = reply.error ?? "";
      if (!reply.error) onSuccess();
    });
  }

  get #hasDraft() {
    return this.text !== "" || this.tags.size > 0;
  }

  #answer(answer, name, body) {
    const entry = { ...answer, row: this.row, isSaved: false };
    this.#dropRejection();
    this.history = [...this.history, entry].slice(-MAX_HISTORY_LENGTH);
    this.unsaved.push(entry);
    this.#connection.send(name, () => body, (reply) => {
      this.unsaved = this.unsaved.filter((other) => other !== entry);
      // A refused skip loses nothing, and must get the person past a row that is no longer listed.
      if (reply.error && entry.values) this.#reject(entry, reply);
      else Object.assign(entry, { label: reply.result, isSaved: !reply.error });
      this.#storeHistory();
    });
    this.#showNextRow();
  }

  #reject(entry, { error, label }) {
    const isLatestAction = !this.#connection.isBusy && !this.#hasDraft;
    this.history = this.history.filter((other) => other !== entry);
    this.rejected.push({ ...entry, error, row: { ...entry.row, label: label ?? entry.row.label } });
    if (isLatestAction || !this.row || this.row.key === entry.row.key) this.showRow(entry.row);
  }

  #dropRejection() {
    this.rejected = this.rejected.filter((entry) => entry.row.key !== this.row.key);
  }

  #showNextRow() {
    this.showRow(this.rejected[0]?.row ?? this.upcomingRows[0] ?? null);
  }

  #storeHistory() {
    try {
      sessionStorage.setItem(HISTORY_KEY, JSON.stringify(this.history.filter((entry) => entry.isSaved)));
    } catch {
      sessionStorage.removeItem(HISTORY_KEY); // over the quota: undo then lasts only until a reload
    }
  }
}
