// Draws one time of the page's data, and reads its values. What is shown depends only on `state`.
const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const {xs, ys} = data, nx = xs.length - 1, ny = ys.length - 1;
const map = $("map"), pen = map.getContext("2d");
// The view's centre and the mark are in the data's own x and y.
const state = {step: data.frames.length - 1, layer: 0, zoom: 1, x: 0, y: 0, mark: null, lines: true, coast: true, grid: true};
let shown, colouring, hover = null, drawing = false;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const number = value => Math.abs(value) >= 1 || !value ? value.toFixed(2) : value.toPrecision(2);
const element = (tag, text = "") => Object.assign(document.createElement(tag), {textContent: text});

// Geometry. An image's first row is its top, and on the Earth north is.
const downwards = data.axes === "pixels" ? 1 : -1;
const spans = [xs[nx] - xs[0], ys[ny] - ys[0]];
const scales = () => [state.zoom * map.clientWidth / spans[0], downwards * state.zoom * map.clientHeight / spans[1]];
function projection() {
  const [across, down] = scales(), [left, top] = [map.clientWidth / 2, map.clientHeight / 2];
  return ([x, y]) => [left + (x - state.x) * across, top + (y - state.y) * down];
}
function fromScreen([left, top]) {
  const [across, down] = scales();
  return [state.x + (left - map.clientWidth / 2) / across, state.y + (top - map.clientHeight / 2) / down];
}
function cellOf(edges, value) {
  let low = 0, high = edges.length - 2;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (edges[middle] <= value) low = middle; else high = middle - 1;
  }
  return low;
}
const centreOf = (column, row) => [(xs[column] + xs[column + 1]) / 2, (ys[row] + ys[row + 1]) / 2];
function keepInside() {
  state.zoom = clamp(state.zoom, 1, Math.max(Math.max(nx, ny) / 12, 2));
  const [halfX, halfY] = spans.map(span => span / state.zoom / 2);
  state.x = clamp(state.x, xs[0] + halfX, xs[nx] - halfX);
  state.y = clamp(state.y, ys[0] + halfY, ys[ny] - halfY);
}
function coordinate(value, axis, format) {
  if (data.axes !== "degrees") return `${format(value)}${data.axes === "km" ? " km" : ""}`;
  const degrees = axis ? value : (value + 900) % 360 - 180, text = format(Math.abs(degrees));
  return `${text}°${text % 180 ? ["EW", "NS"][axis][+(degrees < 0)] : ""}`;
}

// The data.
async function inflate(text) {
  const bytes = new Blob([Uint8Array.from(atob(text), letter => letter.charCodeAt(0))]);
  return new Uint8Array(await new Response(bytes.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
}
async function unpack({low, step, codes}, k) {
  const bytes = await inflate(codes), values = new Float64Array(nx * ny);
  for (let n = 0; n < values.length; n++) {
    const code = bytes[n] + 256 * bytes[values.length + n];
    values[n] = code ? low + (code - 1) * step : NaN;
  }
  return data.layers[k].log ? values.map(Math.exp) : values;
}
async function load() {
  const frame = data.frames[state.step];
  if (shown?.frame !== frame) {
    const [status, ...maps] = await Promise.all([inflate(frame.status), ...frame.maps.map(unpack)]);
    if (frame !== data.frames[state.step]) return;  // a later call has taken over
    shown = {frame, status, maps};
    describeFrame(frame);
  }
  if (!drawing) requestAnimationFrame(draw);
  drawing = true;
}

// The canvas.
const packed = colours => new Uint32Array(Uint8Array.from(colours.flatMap(rgb => [...rgb, 255])).buffer);
function cellColours() {
  const layer = data.layers[state.layer], values = shown.maps[state.layer];
  if (colouring?.values !== values) {
    const scale = layer.log ? Math.log : value => value, [low, high] = layer.limits.map(scale);
    const colours = packed(layer.colours), beneath = packed(data.statuses.map(status => status.colour));
    const cells = new Uint32Array(values.length).map((_, n) => isNaN(values[n])
      ? beneath[shown.status[n]] : colours[clamp(Math.round(255 * (scale(values[n]) - low) / (high - low)), 0, 255)]);
    colouring = {values, cells};
    describeLayer(layer, colours);
  }
  return colouring.cells;
}
function drawCells(density) {
  const {width, height} = map, image = pen.createImageData(width, height), pixels = new Uint32Array(image.data.buffer);
  const [left, top] = fromScreen([0, 0]), [across, down] = scales().map(scale => scale * density), cells = cellColours();
  const columns = new Int32Array(width).map((_, k) => cellOf(xs, left + (k + .5) / across));
  for (let line = 0, at = 0; line < height; line++) {
    const start = nx * cellOf(ys, top + (line + .5) / down);
    for (let k = 0; k < width; k++) pixels[at++] = cells[start + columns[k]];
  }
  pen.putImageData(image, 0, 0);
}
function stroke(points, colour, width, dashes = []) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  Object.assign(pen, {strokeStyle: colour, lineWidth: width, lineJoin: "round"}).setLineDash(dashes);
  pen.stroke();
}
function write(text, [left, top], textAlign, textBaseline, font = "12px") {
  Object.assign(pen, {font: `${font} system-ui, sans-serif`, textAlign, textBaseline, fillStyle: "#1d2327", strokeStyle: "#fff", lineWidth: 3});
  pen.setLineDash([]);
  pen.strokeText(text, left, top);
  pen.fillText(text, left, top);
}
function drawGraticule(onScreen) {
  const size = [map.clientWidth, map.clientHeight], corners = [fromScreen([0, 0]), fromScreen(size)];
  for (const axis of [0, 1]) {
    const least = 70 / Math.abs(scales()[axis]), power = 10 ** Math.floor(Math.log10(least));
    const digits = data.axes === "degrees" && power === 10 ? [1, 2, 3, 6, 9] : [1, 2, 5, 10];
    const step = power * (digits.find(digit => digit * power >= least) ?? 9);
    const ends = corners.map(corner => corner[axis] / step);
    for (let k = Math.ceil(Math.min(...ends)); k <= Math.max(...ends); k++) {
      const at = onScreen([k * step, k * step])[axis];
      const line = axis ? [[0, at], [size[0], at]] : [[at, 0], [at, size[1]]];
      stroke(line, "#ffffff60", 1);
      stroke(line, "#00000060", 1, [2, 3]);
      const text = coordinate(k * step, axis, value => String(+value.toFixed(6)));
      if (axis && at > 8 && at < size[1] - 22) write(text, [3, at], "left", "middle");
      if (!axis && at > 20 && at < size[0] - 20) write(text, [at, size[1] - 2], "center", "bottom");
    }
  }
}
function drawFeatures({bands, tracks, strokes, labels}, onScreen) {
  const thick = Math.min(map.clientWidth / 350, 1.7);
  for (const [kind, points] of bands) {
    stroke(points.map(onScreen), `${data.pens[kind].colour}70`, .6);
    pen.fillStyle = data.bandColour;
    pen.fill();
  }
  for (const [kind, points] of tracks) {
    stroke(points.map(onScreen), "#ffffffb0", 3);
    stroke(points.map(onScreen), data.pens[kind].colour, 1.5, [1.5, 2]);
  }
  const lines = strokes.map(line => ({...line, ...data.pens[line.kind], points: line.points.map(onScreen)}));
  for (const {points, width} of lines) stroke(points, "#ffffffb0", thick * width + 1.5);
  for (const {points, colour, width, observed} of lines) stroke(points, colour, thick * width, observed ? [] : [6, 4]);
  for (const [text, ...centre] of labels) write(text, onScreen(centre), "center", "middle", "600 13px");
}
function drawMark([left, top]) {
  // The value stands beside the mark too, since on a phone the full reading may be out of sight.
  const value = shown.maps[state.layer][cellOf(ys, state.mark[1]) * nx + cellOf(xs, state.mark[0])];
  const side = left > map.clientWidth / 2 ? -1 : 1, beside = [left + 10 * side, top + (top < 30 ? 16 : -16)];
  if (!isNaN(value)) write(`${number(value)} ${data.layers[state.layer].units}`, beside, side < 0 ? "right" : "left", "middle", "600 14px");
  for (const [colour, width] of [["#fff", 5], ["#000", 2]])
    for (const [across, down] of [[1, 0], [-1, 0], [0, 1], [0, -1]])
      stroke([5, 14].map(reach => [left + reach * across, top + reach * down]), colour, width);
}
function draw() {
  drawing = false;
  const density = Math.min(devicePixelRatio, 2), onScreen = projection();
  [map.width, map.height] = [map.clientWidth, map.clientHeight].map(side => Math.max(Math.round(side * density), 1));
  drawCells(density);
  pen.scale(density, density);
  if (state.coast) for (const line of data.coast) stroke(line.map(onScreen), data.coastColour, 1);
  if (state.grid) drawGraticule(onScreen);
  if (state.lines) drawFeatures(shown.frame, onScreen);
  if (state.mark) drawMark(onScreen(state.mark));
  report();
}

// The words.
function describeLayer(layer, colours) {
  $("bar").getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(colours.buffer), 256), 0, 0);
  const [low, high] = layer.limits, middle = layer.log ? Math.sqrt(low * high) : (low + high) / 2;
  for (const [id, value] of Object.entries({low, middle, high})) $(id).textContent = `${+number(value)} ${layer.units}`;
  $("meaning").textContent = `${layer.meaning} Values beyond the scale take its end colours.`;
  map.setAttribute("aria-label", `Map: ${layer.title}`);
}
function describeFrame(frame) {
  $("caption").textContent = frame.caption && `${frame.caption}:`;
  $("time").setAttribute("aria-valuetext", frame.caption);
  $("age").dataset.time = frame.time;
  showAges();
  $("notes").textContent = frame.notes.join(". ");
  $("notes").hidden = !frame.notes.length;
  $("features").replaceChildren(...frame.descriptions.map(text => element("li", `${text}.`)));
}
function nearestLine(point) {
  const onScreen = projection(), [left, top] = onScreen(point);
  let nearest = 16, found = [];
  for (const {name, observed, points, errors} of state.lines ? shown.frame.strokes : []) {
    const corners = points.map(onScreen);
    for (let k = 1; k < corners.length; k++) {
      const [[x, y], [nextX, nextY]] = [corners[k - 1], corners[k]], [dx, dy] = [nextX - x, nextY - y];
      const along = clamp(((left - x) * dx + (top - y) * dy) / (dx * dx + dy * dy || 1), 0, 1);
      const distance = Math.hypot(x + along * dx - left, y + along * dy - top), error = errors[k - (along < .5)];
      if (distance >= nearest) continue;
      nearest = distance;
      found = [`${name}: ${observed ? "observed" : "inferred"}${error === null ? "" : `, position error ${error} km (1 s.d.)`}`];
    }
  }
  return found;
}
function reading(point) {
  if (!point) return ["Point at the map, tap it, or use the arrow keys on it, to read its values."];
  const column = cellOf(xs, point[0]), row = cellOf(ys, point[1]), n = row * nx + column;
  const [x, y] = centreOf(column, row).map((value, axis) => coordinate(value, axis, value => value.toFixed(2)));
  const values = data.layers.flatMap((layer, k) => {
    if (!isNaN(shown.maps[k][n])) return `${layer.title}: ${number(shown.maps[k][n])} ${layer.units}`;
    return layer.name === "observation_age" && data.statuses[shown.status[n]].estimated ? "Not seen within the time window" : [];
  });
  const place = data.axes === "degrees" ? `${y} ${x}` : `x ${x}, y ${y}`;
  return [`${place}: ${data.statuses[shown.status[n]].name}`, ...values, ...nearestLine(point)];
}
function report() {
  if (!shown) return;
  const lines = reading(state.mark ?? hover);
  if (lines.join("") !== $("readout").textContent) $("readout").replaceChildren(...lines.map(line => element("div", line)));
}
function explainColours() {
  const key = (style, text, symbol) => {
    const item = $("keys").appendChild(element("li"));
    item.appendChild(element("b", symbol)).style.cssText = style;
    item.append(element("span", text));
  };
  const patch = colour => `height: .9em; background: ${colour}; border: 1px solid #8a9199`;
  const line = (style, colour) => `align-self: center; border-top: 3px ${style} ${colour}`;
  const has = part => data.frames.some(frame => frame[part].length);
  for (const [text, colour] of data.grounds) key(patch(colour), text);
  for (const {name, colour} of Object.values(data.pens)) key(line("solid", colour), name);
  if (has("strokes")) key(line("dashed", "#666"), "Inferred under cloud; solid where observed");
  if (has("bands")) key(patch(`linear-gradient(#888 25%, ${data.bandColour} 0 75%, #888 0) #888`), data.bandMeaning);
  if (has("tracks")) key(line("dotted", "#666"), "The path of a ring's centre so far");
  if (has("labels")) key("", "W is a warm ring and C a cold one. A ring keeps its number; ? marks one that has not yet lasted.", "C1");
}
