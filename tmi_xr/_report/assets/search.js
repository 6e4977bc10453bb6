// Finding samples by their names and keywords, and by their likeness to a sample or to words.

import { allRows, data } from "./data.js";

const LETTER = /[\p{L}\p{N}]/u;
const N_STATES = 12; // that are offered, which fill two or three lines
const { nDims, nKeywords, vectors } = data;
const lower = (text) => text.toLowerCase();
const stateNames = data.states.map(lower);
const sampleNames = allRows.map((row) => lower(`${data.titles?.[row] ?? ""} ${data.labels[row]}`));

/** The states' vectors follow the samples'. */
const vectorAt = (row) => vectors.subarray(row * nDims, (row + 1) * nDims);

/** Each sample's cosine with a vector, but for a factor that all share. */
function likeness(vector) {
  const scores = new Float32Array(allRows.length);
  for (let row = 0; row < scores.length; row++) {
    let product = 0;
    let square = 0;
    for (let i = 0; i < nDims; i++) {
      const value = vectors[row * nDims + i];
      product += value * vector[i];
      square += value * value;
    }
    scores[row] = product / Math.sqrt(square);
  }
  return scores;
}

/** The n rows of the highest scores, falling. */
function highest(scores, rows, n) {
  const best = [];
  for (const row of rows) {
    if (best.length === n && scores[row] <= scores[best[n - 1]]) continue;
    best.splice(best.findLastIndex((other) => scores[other] >= scores[row]) + 1, 0, row);
    best.length = Math.min(n, best.length);
  }
  return best;
}

export function neighbours(row, n) {
  const others = allRows.filter((other) => other !== row);
  return highest(likeness(vectorAt(row)), others, n);
}

function startsWord(text, term) {
  for (let at = text.indexOf(term); at >= 0; at = text.indexOf(term, at + 1)) {
    if (at === 0 || !LETTER.test(text[at - 1])) return true;
  }
  return false;
}

/** The places of the names in which a word starts with the term; failing any, that hold it. */
export function matching(names, term) {
  const holding = [];
  for (let at = 0; at < names.length; at++) if (names[at].includes(term)) holding.push(at);
  const starting = holding.filter((at) => startsWord(names[at], term));
  return starting.length ? starting : holding;
}

/** The samples that have one of these states as a keyword. */
function holding(states) {
  const wanted = new Uint8Array(stateNames.length + 1);
  for (const state of states) wanted[state + 1] = 1;
  const rows = [];
  for (let at = 0; at < data.keywords.length; at++) {
    if (wanted[data.keywords[at]]) rows.push(Math.floor(at / nKeywords));
  }
  return rows;
}

/** A query is one state's name, or else words, of which those that were not counted say nothing. */
function termsOf(query) {
  const whole = lower(query.trim());
  if (stateNames.includes(whole)) return [whole];
  const words = [...new Set(whole.split(/[\s,?!"]+/))].filter(Boolean);
  const telling = words.filter((word) => !data.stopWords.includes(word));
  return telling.length ? telling : words;
}

/**
 * Return the `states` that match a query, the samples that have all its terms (`hits`), and the n
 * others that are most like it (`related`). Samples with more of the terms come first, and titles
 * count for more than keywords.
 */
export function search(query, n) {
  const terms = termsOf(query);
  const [found, inName] = [new Uint8Array(allRows.length), new Uint8Array(allRows.length)];
  const [direction, offered] = [new Float32Array(nDims), []];
  for (const term of terms) {
    const stem = term.replace(/^(.{4,})s$/, "$1"); // so that a plural finds its singular
    const [states, rows] = [matching(stateNames, stem), matching(sampleNames, stem)];
    const has = new Uint8Array(allRows.length);
    for (const row of rows) inName[row]++;
    for (const row of [...rows, ...holding(states)]) has[row] = 1;
    for (const row of allRows) found[row] += has[row];
    offered.push(...states.slice(0, Math.ceil(N_STATES / terms.length)));
    // The states are sorted by how common they are, so the first is the likeliest to be meant.
    const meant = states.find((state) => stateNames[state] === term) ?? states[0];
    if (meant === undefined) continue;
    for (const [i, value] of vectorAt(allRows.length + meant).entries()) direction[i] += value;
  }
  const [scores, length] = [likeness(direction), Math.hypot(...direction) || 1];
  for (const row of allRows) scores[row] = scores[row] / length + found[row] / 2 + inName[row] / 4;
  const needed = Math.max(1, terms.length);
  const hits = allRows.filter((row) => found[row] === needed);
  const others = allRows.filter((row) => found[row] < needed && (offered.length || found[row]));
  return {
    states: Array.from(new Set(offered), (state) => data.states[state]),
    hits: hits.sort((a, b) => scores[b] - scores[a]),
    related: highest(scores, others, n),
  };
}
