// What the panel beside the picture says of a choice.
// Each function returns a `title`, the panel's `parts`, and perhaps the `rows` to keep in colour.

import {
  allRows,
  byTopic,
  colorings,
  countClasses,
  data,
  keywordsOf,
  nameOf,
  nouns,
} from "./data.js";
import { barRow, button, counted, dot, element, percent } from "./dom.js";
import { matching, neighbours, search } from "./search.js";

const PAGE = 8; // samples in a list, until more are asked for
const N_RELATED = 40;
const N_TOPICS = 4; // in the mix of some samples

const heading = (text) => element("h4", {}, text);
const hint = (text) => element("p", { class: "hint" }, text);
const several = (n) => `${counted(n)} ${nouns.sample}${n === 1 ? "" : "s"}`;

function sampleItem(row) {
  const color = byTopic ? dot(byTopic.colors[byTopic.classes[row]]) : null;
  return element("li", {}, button({ class: "link", "data-sample": row }, color, nameOf(row)));
}

function sampleList(rows) {
  const list = element("ul", { class: "samples" }, rows.slice(0, PAGE).map(sampleItem));
  const more = button({ class: "more" }, "Show more");
  more.hidden = rows.length <= PAGE;
  more.addEventListener("click", () => {
    const items = rows.slice(list.children.length, list.children.length + 4 * PAGE).map(sampleItem);
    list.append(...items);
    items[0].firstChild.focus();
    more.hidden = list.children.length === rows.length;
  });
  return element("div", {}, list, more);
}

function stateChips(names) {
  const chips = names.map((name) => button({ "data-state": name }, name));
  return element("p", { class: "chips" }, chips);
}

function topicBars(shares) {
  const { colors, legend } = byTopic;
  const bar = ([topic, share]) =>
    barRow({ "data-topic": topic }, colors[topic], legend[topic], percent(share), share);
  return element("ul", { class: "rows" }, shares.filter(([, share]) => share >= 0.02).map(bar));
}

/** The topics that lead in most of these samples. */
function topicMix(rows) {
  if (!byTopic || !rows.length) return [];
  const shares = countClasses(byTopic, rows).map((count, topic) => [topic, count / rows.length]);
  shares.sort((a, b) => b[1] - a[1]);
  return [heading(`Their leading ${nouns.topic}s`), topicBars(shares.slice(0, N_TOPICS))];
}

export function ofNothing() {
  const firsts = document.querySelectorAll("#topics .chips > :first-child");
  const names = [...new Set([...firsts].map((chip) => chip.dataset.state))].slice(0, 2 * PAGE);
  const advice = `Type a name, or some ${nouns.states}, to find ${nouns.sample}s.`;
  const parts = [hint(names.length ? `${advice} For example:` : advice)];
  return { parts: [...parts, stateChips(names)] };
}

function ofTopic(topic) {
  const rows = allRows.filter((row) => byTopic.classes[row] === topic);
  const { n, percents } = data.shares;
  rows.sort((a, b) => percents[n * b] - percents[n * a]);
  const card = document.querySelectorAll("#topics .topic")[topic].cloneNode(true);
  card.querySelector("h3").remove();
  card.querySelector(".examples").before(heading(`Typical ${nouns.sample}s`));
  const typical = [...card.querySelectorAll("[data-sample]")].map((link) => link.dataset.sample);
  const others = rows.filter((row) => !typical.includes(String(row)));
  const parts = others.length ? [card, heading("The others"), sampleList(others)] : [card];
  return { title: byTopic.legend[topic], parts, rows };
}

export function ofClass(coloring, place) {
  if (coloring === byTopic) return ofTopic(place);
  const rows = allRows.filter((row) => coloring.classes[row] === place);
  const parts = [...topicMix(rows), heading(several(rows.length)), sampleList(rows)];
  return { title: `${coloring.name}: ${coloring.legend[place]}`, parts, rows };
}

export function ofSample(row) {
  const facts = data.colorings.map(({ name, values, codes }) => [name, values[codes[row]]]);
  if (data.titles) facts.unshift(["label", data.labels[row]]);
  const terms = facts.flatMap(([name, value]) => [
    element("dt", {}, name),
    element("dd", {}, value),
  ]);
  const explained = hint(data.colorings.flatMap(({ about }) => about ?? []).join(" "));
  const [parts, keywords] = [[element("dl", {}, terms), explained], keywordsOf(row).slice(0, 12)];
  if (byTopic) {
    const { n, places, percents } = data.shares;
    const own = Array.from(places.subarray(n * row, n * (row + 1)));
    const shares = own.map((topic, rank) => [topic, percents[n * row + rank] / 100]);
    parts.push(heading(`Its ${nouns.topic}s`), topicBars(shares));
  }
  if (keywords.length)
    parts.push(heading(`Its most telling ${nouns.states}`), stateChips(keywords));
  const near = neighbours(row, PAGE);
  parts.push(heading("Most like it"), sampleList(near));
  return { title: data.titles?.[row] ?? data.labels[row], parts, marked: [row, ...near] };
}

/** Links to the categories, such as authors, whose names match a query. */
function classLinks(query) {
  return colorings.flatMap((coloring, menu) => {
    if (coloring.kind !== "category" && coloring.kind !== "identifier") return [];
    coloring.lowered ??= coloring.legend.map((name) => name.toLowerCase());
    const places = matching(coloring.lowered, query.trim().toLowerCase()).slice(0, N_TOPICS);
    const name = (at) => `${coloring.name}: ${coloring.legend[at]}`;
    return places.map((at) => button({ "data-class": at, "data-menu": menu }, name(at)));
  });
}

export function ofQuery(query) {
  const [{ states, hits, related }, links] = [search(query, N_RELATED), classLinks(query)];
  const parts = [];
  if (links.length) parts.push(element("p", { class: "chips" }, links));
  if (hits.length) {
    const where = data.nKeywords ? `names and most telling ${nouns.states}` : "names";
    parts.push(
      heading(`Found in ${several(hits.length)}`),
      hint(`Among their ${where}.`),
      sampleList(hits),
    );
  }
  if (related.length) {
    parts.push(heading(hits.length ? "Others that are related" : `Related ${nouns.sample}s`));
    parts.push(sampleList(related));
  }
  const rows = hits.length ? hits : related;
  if (states.length) parts.push(heading(`Matching ${nouns.states}`), stateChips(states));
  if (!parts.length) parts.push(hint("Nothing matches. Try the start of a word, or another one."));
  return { title: `“${query.trim()}”`, parts: [...parts, ...topicMix(rows)], rows };
}
