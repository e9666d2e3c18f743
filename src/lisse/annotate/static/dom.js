// Building elements. Strings become text nodes, so no cell is ever parsed as markup.

export const getElement = (id) => document.getElementById(id);

/** `selector` is a tag with its classes, as in "p.quiet". A child that is false, null or "" is left out. */
export function createElement(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const signatures = new Map();

/** Rebuilds only if `data` has changed, so that a poll does not reset the scroll offset or a selection. */
export function renderElement(id, data, createChildren) {
  const signature = JSON.stringify(data);
  if (signatures.get(id) === signature) return;
  signatures.set(id, signature);
  getElement(id).replaceChildren(...[createChildren()].flat(2).filter(Boolean));
  getElement(id).scrollTop = 0;
}

export const formatCount = (count) => count.toLocaleString("en-US");
export const formatQuantity = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
