// The controls that give the current row its label, and what went wrong with earlier ones.

import { createElement, formatQuantity, getElement, renderElement } from "./dom.js";

const KEYS = [..."1234567890abcdefghijklmnopqrstuvwxyz"];
const PLACEHOLDERS = { classify: "New class, or find one", multilabel: "New tag, or find one", regress: "Type a number" };
const JOB_FAILURES = { reload: "Cannot read the files", draw: "Cannot draw rows", select: "Cannot choose rows" };

/** A name of one digit or letter gets that key if it is free. Appending a name changes no other key. */
export function assignKeys(names) {
  const namesByKey = new Map();
  for (const name of names) {
    const key = [name.toLowerCase(), ...KEYS].find((other) => KEYS.includes(other) && !namesByKey.has(other));
    if (key) namesByKey.set(key, name);
  }
  return namesByKey;
}

export const formatAnswer = ({ values }) => (values ? values.join(", ") || "no tags" : "skipped");

export function renderAnswer(labeler, isOffline) {
  const { state, row, names } = labeler;
  const [input, isNumber] = [getElement("text"), state.task === "regress"];
  Object.assign(getElement("task"), { value: state.task, hidden: state.isTaskFixed });
  Object.assign(input, { placeholder: PLACEHOLDERS[state.task], ariaLabel: PLACEHOLDERS[state.task] });
  if (input.value !== labeler.text) input.value = labeler.text;
  getElement("text-key").hidden = isNumber;
  getElement("no-tags").hidden = state.task !== "multilabel";
  getElement("submit").hidden = state.task === "classify";
  getElement("skip-text").textContent = row?.label ? "Keep" : "Skip";
  for (const id of ["no-tags", "submit", "skip"]) getElement(id).disabled = !labeler.canAct;
  getElement("undo").disabled = !labeler.canUndo;

  renderElement("names", names, () => names.map((value) => createElement("option", { value })));
  renderElement("hint", [row?.key, row?.label, row?.isAudit, row?.suggestion, state.task, names.length, labeler.tags.size],
    () => row && createHint(labeler));
  renderChoices(labeler);
  const alerts = listAlerts(labeler, isOffline);
  renderElement("alerts", alerts, () => alerts.map((text) => createElement("p.alert", {}, text)));
}

function renderChoices(labeler) {
  const { state, row, names } = labeler;
  // The buttons are updated in place, so that a long list keeps its scroll offset and the focus.
  renderElement("choices", names, () => {
    const keysByName = new Map([...assignKeys(names)].map(([key, name]) => [name, key]));
    return names.map((name) =>
      createElement("button.choice", { onclick: () => labeler.chooseName(name) },
        keysByName.has(name) && createElement("kbd", {}, keysByName.get(name)),
        createElement("bdi", {}, name),
        createElement("span.count", {})));
  });
  for (const [index, button] of [...getElement("choices").children].entries()) {
    button.disabled = !labeler.canAct;
    button.ariaPressed = state.task === "multilabel" ? labeler.tags.has(names[index]) : null;
    button.classList.toggle("suggested", Boolean(row?.suggestion?.names.includes(names[index])));
    button.lastChild.textContent = state.classes[index]?.count || "";
  }
}

function createHint({ state, row, names, tags }) {
  const createNote = (...children) => createElement("span.quiet", {}, ...children);
  const createName = (text) => createElement("bdi.name", {}, text);
  if (row.label) return ["Labeled ", createName(row.label), createNote(" · choose again to change it")];
  if (!names.length && state.task !== "regress") {
    return ["Type the first ", state.task === "classify" ? "class" : "tag", " of ", createName(state.targetName), " below"];
  }
  if (row.isAudit) {
    return [createName(state.targetName), createNote(" · no suggestion on audit rows; a skipped one counts against the estimate")];
  }
  if (!row.suggestion) return createName(state.targetName);
  const { label, detail } = row.suggestion;
  const acceptance = state.task === "regress" || tags.size ? [] : [" · ", createElement("kbd", {}, "Enter"), " accepts it"];
  return ["Suggestion: ", createName(label), createNote(` · ${detail}`, acceptance)];
}

function listAlerts({ state, unsaved, rejected, error }, isOffline) {
  const describeEntry = (entry) => `${state.rowNoun} ${entry.row.number}${entry.values ? ` (${formatAnswer(entry)})` : ""}`;
  const lost = unsaved.filter((entry) => entry.values);
  const offlineText = "The server does not answer. Run lisse annotate again, and open the URL that it prints. "
    + (lost.length
      ? `${formatQuantity(lost.length, "label")} not saved: ${lost.map(describeEntry).join(", ")}.`
      : "Every label is saved.");
  return [
    isOffline && offlineText,
    ...rejected.map((entry) => `Not saved, ${describeEntry(entry)}: ${entry.error}`),
    ...Object.entries(JOB_FAILURES).map(([job, text]) => state.errors[job] && `${text}: ${state.errors[job]}`),
    error,
  ].filter(Boolean);
}
