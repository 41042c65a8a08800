// DOM and formatting helpers. Text is only ever assigned to textContent, so that no topic can inject markup.

const COLOR_COUNT = 8;

export const getElement = (id) => document.getElementById(id);

export const cloneTemplate = (id) => getElement(id).content.firstElementChild.cloneNode(true);

/** Assign only a changed text, so that a selection survives and a screen reader does not repeat it. */
export function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

export function createSvgElement(tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Give `parent` one child per item, in order. A child is reused while its key persists, so clicks are not lost. */
export function renderList(parent, items, getKey, createChild, updateChild) {
  const keys = items.map((item) => String(getKey(item)));
  const children = new Map();
  for (const child of [...parent.children]) {
    if (keys.includes(child.dataset.key) && !children.has(child.dataset.key)) children.set(child.dataset.key, child);
    else child.remove();
  }
  items.forEach((item, index) => {
    const child = children.get(keys[index]) ?? createChild(item);
    child.dataset.key = keys[index];
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    updateChild(child, item);
  });
}

/** Return the name of the CSS variable that holds a talker's colour. */
export const getColorVariable = (trackId) => `--talker-${trackId % COLOR_COUNT}`;

/** Format `value` with its `unit` and a true minus sign. A missing value gives an empty string. */
export function formatNumber(value, unit = "", digits = 0) {
  if (value === null || value === undefined) return "";
  return `${Number(value.toFixed(digits))}${unit}`.replace("-", "−");
}

export const joinDetails = (...details) => details.filter(Boolean).join(" · ");
