// Ties the picture, the legend and the panel to what the reader has chosen.

import { allRows, byTopic, colorings, data, nameOf, nouns } from "./data.js";
import { ofClass, ofNothing, ofQuery, ofSample } from "./details.js";
import { button, byId, counted, element, percent } from "./dom.js";
import { listLegend, pressEntry, savePicture } from "./legend.js";
import { Picture } from "./picture.js";

const TYPING = 120; // milliseconds between keys, within which a search waits for the next

/** The choices so far. Each has a `query`, a `coloring` and its `place`, or a sample's `row`. */
let choices = [];

const picture = new Picture(byId("picture"), {
  point: (row) => (row === null ? clear() : choose({ row })),
  name: (place) => choose({ coloring: byTopic, place }),
  hover,
});

const currentColoring = () => colorings[byId("menu").selectedIndex];

function describe(choice) {
  if (!choice) return ofNothing();
  if (choice.query) choice.found ??= ofQuery(choice.query);
  if (choice.coloring) choice.found ??= ofClass(choice.coloring, choice.place);
  return choice.found ?? ofSample(choice.row);
}

/** The latest choice of several samples. It stays in colour while one sample is looked at. */
const currentGroup = () => choices.findLast((choice) => choice.row === undefined);

function show() {
  const { title, parts, marked = [] } = describe(choices.at(-1));
  const back = button({ id: "back" }, choices.length > 1 ? "← Back" : "Clear");
  const head = title === undefined ? [] : [element("header", {}, element("h3", {}, title), back)];
  const hadFocus = byId("details").contains(document.activeElement);
  byId("details").replaceChildren(...head, ...parts);
  byId("details").scrollTop = 0;
  if (hadFocus) byId("details").focus({ preventScroll: true });
  byId("status").textContent = title ?? "";

  const [group, coloring] = [currentGroup(), currentColoring()];
  const { rows = allRows, title: name } = describe(group);
  pressEntry(group?.coloring === coloring ? group.place : null);
  const only = group ? `In colour: ${name} (${counted(rows.length)}). ` : "";
  byId("caption").textContent = only + captionOf(data.views[byId("view").selectedIndex]);
  const topics = coloring === byTopic || allRows.length > 500 ? byTopic : null;
  const topic = group?.coloring === byTopic ? group?.place : null;
  picture.show({ rows, coloring, marked, topics, topic });
  if (marked.length) picture.reveal(marked[0]);
  hover(marked[0] ?? null); // on a phone the panel is out of sight
}

function captionOf({ shares }) {
  if (!shares.length) return "Neighbours are alike, but the gaps between clusters mean little.";
  const [across, up] = shares.map(percent);
  return `Left to right shows ${across} of the differences found, and bottom to top ${up}.`;
}

function choose(choice) {
  choices.push(choice);
  if (choice.row === undefined) byId("search").value = choice.query ?? "";
  show();
}

function clear() {
  choices = [];
  byId("search").value = "";
  show();
}

function goBack() {
  choices.pop();
  byId("search").value = currentGroup()?.query ?? "";
  show();
}

function hover(row) {
  const tip = byId("tip");
  tip.hidden = row === null;
  if (tip.hidden) return;
  const [place, { clientWidth: width }] = [picture.placing(), picture.canvas];
  const { classes, legend } = currentColoring();
  tip.replaceChildren(nameOf(row), element("small", {}, legend[classes[row]]));
  tip.style.left = `${Math.max(0, Math.min(place.x(row) + 10, width - tip.offsetWidth))}px`;
  tip.style.top = `${place.y(row) + 12}px`;
}

function colorBy(menu) {
  byId("menu").selectedIndex = menu;
  listLegend(currentColoring());
}

/** Act on a click of any button that names a sample, a topic, a state or a class. */
function follow(link) {
  const { sample, topic, state, class: place, menu } = link.dataset;
  const isInside = link.closest(".explorer");
  if (menu) colorBy(Number(menu));
  if (sample) choose({ row: Number(sample) });
  else if (state) choose({ query: state });
  else if (topic) choose({ coloring: byTopic, place: Number(topic) });
  else if (link.getAttribute("aria-pressed") === "true") clear();
  else choose({ coloring: currentColoring(), place: Number(place) });
  if (isInside) return;
  byId("details").focus({ preventScroll: true });
  byId("explore").scrollIntoView();
  byId("details").querySelector("header").scrollIntoView({ block: "nearest" });
}

document.addEventListener("click", ({ target }) => {
  const link = target.closest("[data-sample], [data-topic], [data-state], [data-class]");
  if (link) follow(link);
  else if (target.id === "back") goBack();
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && clear());

let typing;
byId("search").addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    choices = target.value.trim() ? [{ query: target.value }] : [];
    show();
  }, TYPING);
});
byId("menu").addEventListener("change", ({ target }) => {
  colorBy(target.selectedIndex);
  show();
});
byId("view").addEventListener("change", ({ target }) => {
  picture.setView(data.views[target.selectedIndex]);
  show();
});
byId("zoom-in").addEventListener("click", () => picture.zoomBy(2));
byId("zoom-out").addEventListener("click", () => picture.zoomBy(0.5));
byId("save").addEventListener("click", () => savePicture(picture, byId("caption").textContent));
window.addEventListener("beforeprint", () => {
  for (const part of document.querySelectorAll("details")) part.open = true;
});

// Without titles, a text's keywords say more than its label.
if (nouns.state === "word") {
  for (const link of document.querySelectorAll("[data-sample]")) {
    link.textContent = nameOf(Number(link.dataset.sample));
  }
}
byId("menu").append(...colorings.map(({ name }) => element("option", {}, name)));
colorBy(byTopic && data.startsWithCoord ? 1 : 0);
picture.setView(data.views[0]);
show();
new ResizeObserver(() => picture.draw()).observe(picture.canvas);
