// What the page knows of the samples. page.py packs the arrays.

const ARRAYS = { int8: Int8Array, uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array };

async function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return Promise.all(value.map(unpack));
  if (!value.gzip) {
    const entries = Object.entries(value).map(async ([key, part]) => [key, await unpack(part)]);
    return Object.fromEntries(await Promise.all(entries));
  }
  const text = atob(value.gzip);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = text.charCodeAt(i);
  const content = new Response(
    new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")),
  );
  return value.type === "json"
    ? content.json()
    : new ARRAYS[value.type](await content.arrayBuffer());
}

export const data = await unpack(JSON.parse(document.getElementById("data").textContent));
export const { nouns } = data;
export const allRows = Array.from(data.labels.keys());

const EXPLAINED = new Map([
  ["misfit", `Misfit is how badly the model fits a ${nouns.sample}. Odd and small ones are high.`],
  [nouns.depth, `A ${nouns.sample}'s ${nouns.depth} is ${nouns.depth_is} in it.`],
]);

for (const coloring of data.colorings) {
  coloring.about = EXPLAINED.get(coloring.name);
  coloring.classes = Uint32Array.from(coloring.codes, (code) => coloring.classOfValue[code]);
}

/** The names of the states that most set a sample apart. */
export function keywordsOf(row) {
  const own = data.keywords.slice(row * data.nKeywords, (row + 1) * data.nKeywords);
  return Array.from(own.filter(Boolean), (state) => data.states[state - 1]);
}

/** A sample's title. Without one it is the label, and any keywords. */
export function nameOf(row) {
  if (data.titles) return data.titles[row];
  const words = keywordsOf(row);
  const isText = nouns.state === "word" && words.length > 0;
  return isText ? `${data.labels[row]}: ${words.slice(0, 6).join(", ")}` : data.labels[row];
}

/** Colours by each sample's leading topic, if there are topics. */
export const byTopic = data.shares && {
  name: nouns.topic,
  kind: "topic",
  classes: Uint16Array.from(allRows, (row) => data.shares.places[row * data.shares.n]),
  legend: data.topics.map((topic) => topic.name),
  colors: data.topics.map((topic) => topic.color),
};

const plain = {
  name: "nothing",
  kind: "category",
  classes: new Uint8Array(allRows.length),
  legend: [`all ${nouns.sample}s`],
  colors: ["#1f77b4"],
};

export const colorings = byTopic ? [byTopic, ...data.colorings] : [...data.colorings, plain];

/** How many of these samples are in each class of a colouring. */
export function countClasses(coloring, rows) {
  const counts = new Array(coloring.legend.length).fill(0);
  for (const row of rows) counts[coloring.classes[row]]++;
  return counts;
}
