// The legend: beside the picture, and in a saved copy of it.

import { allRows, countClasses } from "./data.js";
import { barRow, byId, counted, element, shortened } from "./dom.js";
import { FONT } from "./picture.js";

const MOST_LISTED = 1000; // entries; the search finds the others
const MOST_SAVED = 60; // entries, which fill a page
const LINE = 20; // pixels of an entry in a saved picture
const WIDTH = 300; // pixels of the legend there

export function listLegend(coloring) {
  const counts = countClasses(coloring, allRows);
  const most = counts.reduce((a, b) => Math.max(a, b));
  const rows = coloring.legend.slice(0, MOST_LISTED).map((name, at) => {
    const [color, count] = [coloring.colors[at], counts[at]];
    return barRow({ "data-class": at }, color, name, counted(count), count / most);
  });
  const more = coloring.legend.length - rows.length;
  if (more) rows.push(element("li", { class: "hint" }, `Search for the other ${counted(more)}.`));
  byId("legend").replaceChildren(...rows);
  byId("about").textContent = coloring.about ?? "";
}

/** Show which entry is isolated, if any. */
export function pressEntry(isolated) {
  for (const entry of byId("legend").querySelectorAll("button")) {
    entry.setAttribute("aria-pressed", Number(entry.dataset.class) === isolated);
  }
}

/** Download the picture with its caption, and with a legend of the colours that it shows. */
export function savePicture(picture, caption) {
  const { canvas, scene } = picture;
  const [{ coloring, rows }, { clientWidth: width, clientHeight: height }] = [scene, canvas];
  const counts = countClasses(coloring, rows);
  const shown = [...counts.keys()].filter((at) => counts[at]);
  const listed = shown.slice(0, MOST_SAVED);
  const copy = document.createElement("canvas");
  const size = [
    Math.max(700, width + WIDTH),
    Math.max(height, LINE * (listed.length + 3)) + 2 * LINE,
  ];
  [copy.width, copy.height] = size.map((pixels) => 2 * pixels);
  const context = copy.getContext("2d");
  context.scale(2, 2);
  context.fillStyle = "white";
  context.fillRect(0, 0, ...size);
  picture.draw(2);
  context.drawImage(canvas, 0, 0, width, height);
  picture.draw();
  const write = (text, x, y, weight = 400) => {
    Object.assign(context, { fillStyle: "#1d2733", font: `${weight} 13px ${FONT}` });
    context.fillText(text, x, y, size[0] - x - 8);
  };
  write(coloring.name, width + 12, LINE, 600);
  for (const [line, at] of listed.entries()) {
    context.fillStyle = coloring.colors[at];
    context.fillRect(width + 12, LINE * (line + 2) - 10, 11, 11);
    write(shortened(coloring.legend[at], 40), width + 30, LINE * (line + 2));
  }
  const more = shown.length - listed.length;
  if (more) write(`and ${counted(more)} more`, width + 30, LINE * (listed.length + 2));
  write(caption, 12, size[1] - LINE / 2);
  element("a", { href: copy.toDataURL(), download: "picture.png" }).click();
}
