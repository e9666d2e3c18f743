// The current row: its images, texts and other cells.

import { createElement, getElement, renderElement } from "./dom.js";

const PRELOADED_ROW_COUNT = 3;
let imagesByUrl = new Map();

export function renderRow({ row, state, upcomingRows, unsaved }) {
  preloadImages([row, ...upcomingRows.slice(0, PRELOADED_ROW_COUNT + 1)].filter(Boolean));
  getElement("row").dataset.number = row?.number ?? "";
  getElement("row").classList.toggle("audit", Boolean(row?.isAudit));
  renderElement("row-heading", [row?.number, row?.isAudit], () => row && [
    createElement("h2", {}, `${state.rowNoun} ${row.number}`),
    createElement("span.badge", {}, row.isAudit ? "Audit" : "Query"),
    createElement("span.quiet", {}, row.isAudit ? "drawn at random, to measure the model" : "chosen to teach the model"),
  ]);
  const message = row ? null : describeEmptyQueue(state, unsaved);
  renderElement("cells", [row?.key, message], () => (row ? createCells(row) : createElement("p.empty", {}, message)));
}

function describeEmptyQueue(state, unsaved) {
  if (unsaved.length) return "Saving…";
  if (!state.isExhausted) return "Choosing the next rows…";
  return state.skippedCount ? "Only skipped rows are left." : "Every row has a label.";
}

function createCells(row) {
  const cells = row.cells.map((cell, index) => ({ ...cell, url: getImageUrl(row, index) }));
  const [images, texts, values] = ["image", "text", "value"].map((kind) => cells.filter((c) => c.kind === kind));
  const createValue = (selector, text) =>
    text.trim() ? createElement(selector, { dir: "auto" }, text) : createElement(`${selector}.missing`, {}, "empty");
  return [
    images.length && createElement("div.images", {}, images.map(({ url, text }) =>
      createElement("figure", {}, imagesByUrl.get(url), createElement("figcaption.quiet", {}, text)))),
    texts.map(({ name, text }) =>
      createElement("dl.text", {}, createElement("dt", {}, name), createValue("dd", text))),
    values.length && createElement("dl.values", {}, values.map(({ name, text }) =>
      createElement(text.length > 40 ? "div.wide" : "div", {}, createElement("dt", {}, name), createValue("dd", text)))),
  ];
}

const getImageUrl = (row, cellIndex) => `api/image/${cellIndex}?${new URLSearchParams({ key: row.key })}`;

/** The elements are kept, as the server forbids caching. */
function preloadImages(rows) {
  const urls = rows.flatMap((row) => row.cells.flatMap((c, index) => (c.kind === "image" ? getImageUrl(row, index) : [])));
  imagesByUrl = new Map(urls.map((url) => [url, imagesByUrl.get(url) ?? createImage(url)]));
}

function createImage(url) {
  const onerror = () => Object.assign(image, { alt: "This image cannot be read.", className: "unreadable" });
  const image = createElement("img", { src: url, alt: "", onerror });
  return image;
}
