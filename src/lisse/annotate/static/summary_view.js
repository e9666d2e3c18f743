// What the labels amount to: the progress, the estimate, the suspect labels and the labeled file.

import { formatAnswer } from "./answer_view.js";
import { createElement, formatCount, formatQuantity, getElement, renderElement } from "./dom.js";

const RECENT_COUNT = 6;

export function renderSidebar(labeler) {
  const { state } = labeler;
  const { labeledCount, labeledAuditCount, rowCount, skippedCount, skippedAuditCount, summary, suspects, notes } = state;
  renderElement("progress", [labeledCount, labeledAuditCount, rowCount, skippedCount, skippedAuditCount], () => [
    createElement("h2", {}, "Labeled"),
    createElement("p", {},
      createElement("span.figure", { id: "labeled-count" }, formatCount(labeledCount)),
      createElement("span.quiet", {}, ` of ${formatQuantity(rowCount, "row")} · ${formatCount(labeledAuditCount)} audit`)),
    skippedCount && createElement("p", {}, `${formatQuantity(skippedCount, "row")} skipped. `,
      createElement("button.link", { onclick: () => labeler.sendAction("clear-skipped") }, "Ask again")),
    skippedAuditCount && createElement("p.warning", {},
      `${formatQuantity(skippedAuditCount, "skipped audit row")} will count against the estimate until labeled.`),
  ]);

  const isUpdating = state.activeJobs.includes("evaluate");
  const missingAuditCount = summary?.estimate || state.isExhausted ? 0 : state.minAuditCount - labeledAuditCount;
  renderElement("estimate", [summary, isUpdating, state.errors.evaluate, missingAuditCount], () => [
    createElement("h2", {}, summary?.estimate?.title ?? "Estimate"),
    state.errors.evaluate && createElement("p.warning", {}, `Cannot fit the model: ${state.errors.evaluate}`),
    missingAuditCount > 0 && createElement("p", {},
      `Keep labeling: audit rows give an estimate, and this page will ask ${missingAuditCount} more of them.`),
    summary && createEstimate(summary),
    createElement("p.quiet", {}, summary
      ? [`Fitted on ${summary.labeledCount ? formatQuantity(summary.labeledCount, "label") : "the class names"}. `, isUpdating && "Refitting…"]
      : isUpdating ? "Fitting the first model…" : "A model is fitted once two rows have different labels."),
  ]);

  const createItem = (number, row, ...children) =>
    createElement("button.item", { disabled: !row, onclick: () => labeler.showRow(row) },
      createElement("span.quiet", {}, `${state.rowNoun} ${number}`), ...children);
  renderElement("suspects", suspects, () => suspects.length && [
    createElement("h2", {}, "Labels that look wrong"),
    suspects.map(({ number, given, suggested, row }) =>
      createItem(number, row, createElement("span", {}, createElement("bdi", {}, given), " → ", createElement("bdi", {}, suggested), "?"))),
    suspects.some(({ row }) => !row) && createElement("p.quiet", {}, `Correct the dimmed ones in ${state.inputName}.`),
  ]);

  const latestEntries = new Map(labeler.history.map((entry) => [entry.row.key, entry]));
  const recent = labeler.history.filter((entry) => latestEntries.get(entry.row.key) === entry).slice(-RECENT_COUNT).reverse();
  renderElement("recent", recent.map((entry) => [entry.row.key, entry.values, entry.isSaved]), () => recent.length && [
    createElement("h2", {}, "Recent"),
    recent.map((entry) =>
      createItem(entry.row.number, entry.isSaved && { ...entry.row, label: entry.label ?? "", names: entry.values, suggestion: undefined },
        createElement(entry.values ? "bdi" : "span.quiet", {}, formatAnswer(entry)),
        entry.values && createElement(entry.isSaved ? "span.saved" : "span.saving", {}, entry.isSaved ? "saved" : "saving…"))),
  ]);

  renderElement("notes", notes, () => notes.length && createElement("details", {},
    createElement("summary", {}, "How the file was read"), notes.map((note) => createElement("p.quiet", {}, note))));
}

export function renderResult(state, isBusy) {
  const isWriting = isBusy || state.activeJobs.includes("write");
  const summary = state.outputSummary;
  getElement("quit").disabled = isWriting;
  renderElement("result-content", [isWriting, state.errors.write, summary], () => {
    if (isWriting) return [createElement("h2", {}, "Writing the labeled file…"), createElement("p.quiet", {}, "The model is being fitted on all labels.")];
    if (state.errors.write) return [createElement("h2", {}, "The labeled file was not written"), createElement("p.alert", {}, state.errors.write)];
    return summary && [
      createElement("h2", {}, `Wrote ${summary.output}`),
      createElement("p.quiet", {}, `${formatQuantity(summary.labeledCount, "label")} and ${formatQuantity(summary.predictedCount, "prediction")}.`),
      summary.estimate && createElement("h3", {}, summary.estimate.title),
      createEstimate(summary),
      summary.findings.map(({ title, figure, qualifier, explanation }) =>
        createElement("p", {}, createElement("b", {}, `${title}: ${figure}`), createElement("span.quiet", {}, ` (${qualifier}). ${explanation}`))),
    ];
  });
}

function createEstimate({ estimate, headline, verdict, caveats, saturation }) {
  return [
    estimate && createElement("p", {},
      createElement("span.figure", {}, estimate.figure), " ", createElement("span.quiet.qualifier", {}, estimate.qualifier)),
    createElement(`p.verdict.${verdict}`, {}, headline),
    saturation && createElement("p.verdict.better", {}, saturation),
    createElement("p.quiet", {}, [estimate?.explanation, ...caveats].filter(Boolean).join(" ")),
  ];
}
