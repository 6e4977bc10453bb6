// Building elements. A user's text only ever becomes a text node or an attribute's value.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter((child) => child !== null));
  return made;
}

export function button(attributes, ...children) {
  return element("button", { type: "button", ...attributes }, ...children);
}

export const dot = (color) => element("i", { class: "dot", style: `--color: ${color}` });

/** A line with a colour, a name and a figure, over a bar whose length is from 0 to 1. */
export function barRow(attributes, color, name, figure, length) {
  const style = `--color: ${color}; --size: ${100 * length}%`;
  const parts = [dot(color), element("span", {}, name), element("small", {}, figure)];
  return element("li", {}, button({ ...attributes, style }, parts));
}

const NUMBERS = new Intl.NumberFormat("en");
export const counted = (n) => NUMBERS.format(n);
export const percent = (share) => `${(100 * share).toFixed(share < 0.01 ? 1 : 0)}%`;
export const shortened = (text, most) =>
  text.length > most ? `${text.slice(0, most - 1)}…` : text;
