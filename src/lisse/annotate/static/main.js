// The entry point: keys and clicks become actions, and every event renders the page.

import { assignKeys, renderAnswer } from "./answer_view.js";
import { Connection } from "./connection.js";
import { createElement, getElement } from "./dom.js";
import { Labeler } from "./labeler.js";
import { renderRow } from "./row_view.js";
import { renderResult, renderSidebar } from "./summary_view.js";

const connection = new Connection();
const labeler = new Labeler(connection);
const input = getElement("text");
const dialog = getElement("result");
let hasQuit = false;

/** Without a name to choose, typing needs no key first. */
const needsTyping = () => !labeler.names.length;

function renderPage() {
  const { state, unsaved, rejected } = labeler;
  if (!state || hasQuit) return;
  document.title = `${state.inputName} · lisse`;
  getElement("input-name").textContent = state.inputName;
  const hasFailed = rejected.length || (connection.isOffline && unsaved.length);
  const status = hasFailed ? "Not saved" : connection.isBusy ? "Saving…" : `Saved in ${state.annotationsName}`;
  if (getElement("save-status").textContent !== status) getElement("save-status").textContent = status;
  getElement("finish").disabled = connection.isOffline;
  renderRow(labeler);
  renderAnswer(labeler, connection.isOffline);
  renderSidebar(labeler);
  renderResult(state, connection.isBusy);
  if (needsTyping() && document.activeElement === document.body && getSelection().isCollapsed) input.focus();
}

/** The action of a key, or nothing if the browser should handle it. */
function findKeyAction({ key, target, ctrlKey, metaKey, altKey }) {
  const isTyping = target === input;
  if (isTyping && key === "Escape") return () => { labeler.text = ""; input.blur(); };
  if ((isTyping && input.value) || target.tagName === "SELECT" || altKey) return;
  if (ctrlKey || metaKey) return key === "z" && (() => labeler.undo());
  if (key === "ArrowLeft") return () => labeler.undo();
  if (key === "ArrowRight") return () => labeler.skip();
  if (isTyping) return;
  if (key === "/") return () => input.focus();
  if (key === "Enter") return !target.closest("button, summary") && (() => labeler.submit());
  if (key === "-" && labeler.state.task === "multilabel") return () => labeler.saveLabel([]);
  const name = assignKeys(labeler.names).get(key.toLowerCase());
  return name !== undefined && (() => labeler.chooseName(name));
}

function submitAnswer() {
  labeler.submit();
  if (!needsTyping()) input.blur();
}

function quitSession() {
  connection.stop();
  hasQuit = true;
  const summary = getElement("result-content");
  document.body.replaceChildren(
    createElement("div.panel.stopped", {}, summary, createElement("p", {}, "The server has stopped. You can close this tab.")));
}

const clickActions = {
  undo: () => labeler.undo(),
  skip: () => labeler.skip(),
  submit: submitAnswer,
  "no-tags": () => labeler.saveLabel([]),
  finish: () => { labeler.sendAction("request-output"); dialog.showModal(); },
  continue: () => dialog.close(),
  quit: () => labeler.sendAction("stop", {}, quitSession),
};
for (const [id, action] of Object.entries(clickActions)) getElement(id).addEventListener("click", action);

document.addEventListener("keydown", (event) => {
  if (!labeler.state || dialog.open || hasQuit || event.isComposing) return;
  const action = findKeyAction(event);
  // A held key would label rows that nobody has read.
  if (action || (event.repeat && event.key === "Enter")) event.preventDefault();
  if (action && !event.repeat) action();
  // A letter or digit that is no class's key starts a name, as the browser types it into the focused field.
  if (!action && !event.ctrlKey && !event.metaKey && /^[\p{L}\p{N}]$/u.test(event.key)) input.focus();
  renderPage();
});
// A clicked button takes no focus, as Enter would then press it again.
document.addEventListener("mousedown", (event) => {
  if (!event.target.closest("button")) return;
  event.preventDefault();
  if (labeler.state && !needsTyping()) document.activeElement.blur();
});
document.addEventListener("click", renderPage);
input.addEventListener("input", () => { labeler.text = input.value; });
getElement("entry").addEventListener("submit", (event) => {
  event.preventDefault();
  submitAnswer();
  renderPage();
});
getElement("task").addEventListener("change", ({ target }) => {
  labeler.sendAction("set-task", { task: target.value });
  target.blur();
});
window.addEventListener("focus", () => {
  labeler.dropAnsweredRow();
  renderPage();
});
window.addEventListener("beforeunload", (event) => {
  if (connection.isBusy || labeler.rejected.length) event.preventDefault();
});

connection.run((state) => {
  labeler.setState(state);
  if (!document.hasFocus()) labeler.dropAnsweredRow();
}, renderPage);
