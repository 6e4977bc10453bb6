// The picture of the samples: drawing it, and moving about in it.

import { allRows } from "./data.js";
import { shortened } from "./dom.js";

const MARGIN = 16; // pixels around the points
const REACH = 24; // pixels from a tap within which a point is chosen: about a fingertip
const DRAG = 5; // pixels that a press must move to be a drag
const MOST_ZOOM = 32; // past which the points show the grid that they were rounded to
const DIMMED = [222, 226, 231];
const GRID = 24; // cells along a side, in the fullest of which a topic's name stands
const LONGEST_NAME = 26; // letters, of a topic in the picture
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const FONT = "system-ui, sans-serif";

const channels = (hex) => [1, 3, 5].map((at) => Number.parseInt(hex.slice(at, at + 2), 16));
const meet = (a, b) => a.left < b.right + 6 && b.left < a.right + 6 && Math.abs(a.y - b.y) < 16;
const largest = (values) => values.reduce((a, b) => Math.max(a, b));

/** The pixels of a disc with a soft edge, as offsets in an image's bytes, each with its opacity. */
function disc(radius, imageWidth) {
  const [pixels, reach] = [[], Math.ceil(radius)];
  for (let dy = -reach; dy <= reach; dy++) {
    for (let dx = -reach; dx <= reach; dx++) {
      const cover = Math.min(1, radius + 0.5 - Math.hypot(dx, dy));
      if (cover > 0.1) pixels.push({ offset: 4 * (dy * imageWidth + dx), opacity: 0.8 * cover });
    }
  }
  return pixels;
}

export class Picture {
  /** `on.point(row)` and `on.name(place)` hear of a choice, and `on.hover(row)` of the mouse. */
  constructor(canvas, on) {
    Object.assign(this, { canvas, on, context: canvas.getContext("2d"), names: [] });
    canvas.addEventListener("pointerdown", (event) => this.press(event, false));
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerleave", () => on.hover(null));
    canvas.addEventListener("click", (event) => this.click(event));
    canvas.addEventListener("dblclick", (event) => this.zoomBy(2, event.offsetX, event.offsetY));
    canvas.addEventListener("keydown", (event) => this.key(event));
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  /** Lay the points out as a view says. */
  setView({ x, y }) {
    this.points = { x, y, width: largest(x), height: largest(y) };
    this.zoom = 1;
    this.centre = [this.points.width / 2, this.points.height / 2];
  }

  /** Say what to draw: `rows` in colour and the others dimmed, with rings around `marked`. */
  show(scene) {
    this.scene = scene;
    this.draw();
  }

  /** Return a function from a sample's row to its place on the canvas, in CSS pixels. */
  placing() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const { x, y, width: across, height: up } = this.points;
    const fit = Math.min((width - 2 * MARGIN) / (across || 1), (height - 2 * MARGIN) / (up || 1));
    const scale = fit * this.zoom;
    const [left, top] = [width / 2 - scale * this.centre[0], height / 2 + scale * this.centre[1]];
    return { scale, x: (row) => left + scale * x[row], y: (row) => top - scale * y[row] };
  }

  /** Draw with `ratio` pixels of the canvas to a CSS pixel. */
  draw(ratio = Math.min(2, window.devicePixelRatio)) {
    const { canvas, context, scene } = this;
    canvas.width = ratio * canvas.clientWidth;
    canvas.height = ratio * canvas.clientHeight;
    canvas.classList.toggle("zoomed", this.zoom > 1);
    if (!canvas.width) return;
    // A path for each of 100,000 points would take a second, so the pixels are set directly.
    const image = context.createImageData(canvas.width, canvas.height);
    image.data.fill(255);
    const colors = scene.coloring.colors.map(channels);
    if (scene.rows.length < allRows.length) this.paint(image, ratio, allRows, () => DIMMED);
    this.paint(image, ratio, scene.rows, (row) => colors[scene.coloring.classes[row]]);
    context.putImageData(image, 0, 0);
    context.scale(ratio, ratio);
    this.drawNames();
    this.drawRings();
  }

  paint({ data: bytes, width, height }, ratio, rows, colorOf) {
    const spacing = (this.canvas.clientWidth * this.zoom) / Math.sqrt(rows.length);
    const radius = ratio * Math.max(0.8, Math.min(5, 0.6 * spacing ** 0.6));
    const [pixels, edge, place] = [disc(radius, width), Math.ceil(radius), this.placing()];
    for (const row of rows) {
      const x = Math.round(ratio * place.x(row));
      const y = Math.round(ratio * place.y(row));
      if (x < edge || y < edge || x >= width - edge || y >= height - edge) continue;
      const color = colorOf(row);
      for (const { offset, opacity } of pixels) {
        const at = 4 * (y * width + x) + offset;
        for (let c = 0; c < 3; c++) bytes[at + c] += opacity * (color[c] - bytes[at + c]);
      }
    }
  }

  /** For each topic in sight, a point of its fullest cell. A chosen topic comes first. */
  fullestCells() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const [{ classes, legend }, place] = [this.scene.topics, this.placing()];
    const counts = new Uint32Array(legend.length * GRID * GRID);
    const fullest = legend.map((_, topic) => ({ topic, count: 0 }));
    for (const row of allRows) {
      const [x, y, topic] = [place.x(row), place.y(row), classes[row]];
      if (x < 0 || y < 0 || x >= width || y >= height) continue;
      const cell = Math.floor((GRID * y) / height) * GRID + Math.floor((GRID * x) / width);
      const count = ++counts[topic * GRID * GRID + cell];
      if (count > fullest[topic].count) fullest[topic] = { topic, count, x, y };
    }
    const rank = (cell) => (cell.topic === this.scene.topic ? Infinity : cell.count);
    return fullest.filter((cell) => cell.count).sort((a, b) => rank(b) - rank(a));
  }

  /** Write the topics' names, but none over another. */
  drawNames() {
    const { context, scene } = this;
    this.names = [];
    if (!scene.topics) return;
    const isNarrow = this.canvas.clientWidth < 500;
    Object.assign(context, { font: `600 ${isNarrow ? 11 : 12}px ${FONT}`, textBaseline: "middle" });
    Object.assign(context, { lineWidth: 4, lineJoin: "round", strokeStyle: "#ffffffe6" });
    for (const { topic, x, y } of this.fullestCells()) {
      const [first, ...rest] = scene.topics.legend[topic].split(", ");
      const two = [first, ...rest.slice(0, 1)].join(", ");
      const text = isNarrow || two.length > LONGEST_NAME ? shortened(first, LONGEST_NAME) : two;
      const { width } = context.measureText(text);
      const left = Math.max(2, Math.min(x - width / 2, this.canvas.clientWidth - width - 2));
      const boxes = [-10, -26, 10].map((dy) => ({ topic, left, right: left + width, y: y + dy }));
      const box = boxes.find((own) => own.y > 8 && !this.names.some((other) => meet(own, other)));
      if (!box) continue;
      this.names.push(box);
      const isFaint = scene.rows.length < allRows.length && topic !== scene.topic;
      context.fillStyle = isFaint ? "#77828f" : "#1d2733";
      if (!isFaint) context.strokeText(text, left, box.y);
      context.fillText(text, left, box.y);
    }
  }

  /** Ring the chosen sample, and more thinly its neighbours. */
  drawRings() {
    const [{ context }, place] = [this, this.placing()];
    context.strokeStyle = "#111111";
    for (const [rank, row] of this.scene.marked.entries()) {
      context.lineWidth = rank ? 1 : 3;
      context.beginPath();
      context.arc(place.x(row), place.y(row), rank ? 5.5 : 9, 0, 2 * Math.PI);
      context.stroke();
    }
  }

  /** The sample in colour whose offset from (x, y) costs least, if that is under `limit`. */
  nearest(x, y, limit = REACH, cost = (dx, dy) => Math.sqrt(dx * dx + dy * dy)) {
    const place = this.placing();
    let [best, least] = [null, limit];
    for (const row of this.scene.rows) {
      const own = cost(place.x(row) - x, place.y(row) - y);
      if (own < least) [best, least] = [row, own];
    }
    return best;
  }

  /** Zoom about a point of the canvas: by default the chosen sample, or else the middle. */
  zoomBy(factor, ...about) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const [place, [chosen]] = [this.placing(), this.scene.marked];
    const usual =
      chosen === undefined ? [width / 2, height / 2] : [place.x(chosen), place.y(chosen)];
    const [x, y] = about.length ? about : usual;
    const zoom = Math.max(1, Math.min(MOST_ZOOM, this.zoom * factor));
    const grown = zoom / this.zoom - 1;
    this.zoom = zoom;
    this.pan(grown * (width / 2 - x), grown * (height / 2 - y));
  }

  /** Move the points by so many pixels, but not out of sight. */
  pan(dx, dy) {
    const { scale } = this.placing();
    const moved = [this.centre[0] - dx / scale, this.centre[1] + dy / scale];
    this.centre = [this.points.width, this.points.height].map((size, axis) =>
      this.zoom > 1 ? Math.max(0, Math.min(size, moved[axis])) : size / 2,
    );
    this.draw();
  }

  /** Bring a sample into sight. */
  reveal(row) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const [dx, dy] = [width / 2 - this.placing().x(row), height / 2 - this.placing().y(row)];
    if (Math.abs(dx) > width / 2 || Math.abs(dy) > height / 2) this.pan(dx, dy);
  }

  press(event, isDrag) {
    this.pressed = { x: event.clientX, y: event.clientY, isDrag };
  }

  move(event) {
    if (!event.buttons || !this.pressed) {
      if (event.pointerType === "mouse") this.on.hover(this.nearest(event.offsetX, event.offsetY));
      return;
    }
    const [dx, dy] = [event.clientX - this.pressed.x, event.clientY - this.pressed.y];
    if (this.zoom === 1 || (!this.pressed.isDrag && Math.hypot(dx, dy) < DRAG)) return;
    this.press(event, true);
    this.pan(dx, dy);
  }

  click({ offsetX: x, offsetY: y }) {
    if (this.pressed?.isDrag) return;
    const name = this.names.find((box) => box.left < x && x < box.right && Math.abs(box.y - y) < 5);
    if (name && this.scene.rows.length === allRows.length) this.on.name(name.topic);
    else this.on.point(this.nearest(x, y));
  }

  /** The wheel scrolls the page. With Ctrl, as a pinch on a touchpad gives it, it zooms. */
  wheel(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    this.zoomBy(2 ** Math.max(-1, Math.min(1, -event.deltaY / 50)), event.offsetX, event.offsetY);
  }

  key(event) {
    const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(factor || ARROWS[event.key])) return;
    event.preventDefault();
    if (factor) this.zoomBy(factor);
    else this.step(...ARROWS[event.key]);
  }

  /** Choose the next sample in a direction; at first, the one nearest the middle. */
  step(right, down) {
    const [place, [chosen]] = [this.placing(), this.scene.marked];
    const cost = (dx, dy) => {
      const ahead = dx * right + dy * down;
      return ahead > 0 ? ahead + 3 * Math.abs(dx * down + dy * right) : Infinity;
    };
    const row =
      chosen === undefined
        ? this.nearest(this.canvas.clientWidth / 2, this.canvas.clientHeight / 2, Infinity)
        : this.nearest(place.x(chosen), place.y(chosen), Infinity, cost);
    if (row !== null) this.on.point(row);
  }
}
