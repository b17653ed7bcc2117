// Pointer, touch and keyboard all change `state`. The address keeps it, for Back and for the site's other pages.
const SWITCHES = ["lines", "coast", "grid"];
const neighbours = {};
let player, saving;

function address(more) {
  const kept = {layer: data.layers[state.layer].name, off: SWITCHES.filter(name => !state[name]).join(), ...more};
  if (state.zoom > 1) kept.view = [state.zoom, state.x, state.y].map(value => +value.toFixed(4)).join();
  if (state.mark) kept.mark = state.mark.map(value => +value.toFixed(5)).join();
  return `#${new URLSearchParams(Object.entries(kept).filter(([, value]) => value))}`;
}
function restore() {
  const kept = new URLSearchParams(location.hash.slice(1));
  const numbers = (name, count) => {
    const values = (kept.get(name) ?? "").split(",").map(parseFloat);
    return values.length === count && values.every(Number.isFinite) ? values : null;
  };
  const layerOf = name => data.layers.findIndex(layer => layer.name === name);
  state.layer = [layerOf(kept.get("layer")), layerOf("estimate"), 0].find(k => k >= 0);
  state.step = data.frames.findIndex((frame, k) => frame.time === kept.get("time") || k === data.frames.length - 1);
  [state.zoom, state.x, state.y] = numbers("view", 3) ?? [1, 0, 0];
  state.mark = numbers("mark", 2);
  for (const name of SWITCHES) state[name] = !kept.get("off")?.includes(name);
  update();
  return kept.get("focus");
}
function save() {
  history.replaceState(null, "", address({time: data.frames.length > 1 && data.frames[state.step].time}));
}
function update(changes = {}) {
  Object.assign(state, changes);
  state.step = clamp(state.step, 0, data.frames.length - 1);
  keepInside();
  $("time").value = state.step;
  $("layer").selectedIndex = state.layer;
  for (const name of SWITCHES) $(name).checked = state[name];
  for (const [id, page] of Object.entries(neighbours)) $(id).href = page + address({focus: id});
  map.classList.toggle("zoomed", state.zoom > 1);
  load();
}
// What a user does is saved at once, but a drag or a film only a few times a second, as browsers demand.
function change(changes) {
  update(changes);
  if (saving) return;
  save();
  saving = setTimeout(() => { saving = null; save(); }, 700);
}

function zoom(factor, about = state.mark ?? [state.x, state.y]) {
  const before = state.zoom;
  state.zoom *= factor;
  keepInside();
  const kept = before / state.zoom;
  change({x: about[0] + (state.x - about[0]) * kept, y: about[1] + (state.y - about[1]) * kept});
}
function moveMark(across, down, pixels) {
  const [x, y] = state.mark ?? [state.x, state.y];
  const cells = state.mark ? Math.max(Math.round(pixels * nx / state.zoom / map.clientWidth), 1) : 0;
  const mark = centreOf(
    clamp(cellOf(xs, x) + across * cells, 0, nx - 1), clamp(cellOf(ys, y) + down * downwards * cells, 0, ny - 1));
  const follow = (centre, axis) => clamp(centre, ...[-.4, .4].map(side => mark[axis] + side * spans[axis] / state.zoom));
  change({mark, x: follow(state.x, 0), y: follow(state.y, 1)});
}
function stepTime(by) {
  const page = neighbours[by < 0 ? "earlier" : "later"];
  if (page) location.assign(page + address({focus: "map"})); else change({step: state.step + by});
}

// One finger that goes up or down the whole map scrolls the page, and the browser then cancels its pointer.
const pointers = new Map();
let travel = 0;
const where = event => {
  const box = map.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
};
function grip() {
  const [first, second = first] = pointers.values();
  return {middle: [0, 1].map(k => (first[k] + second[k]) / 2), spread: Math.hypot(first[0] - second[0], first[1] - second[1])};
}
map.onpointerdown = event => {
  if (event.button) return;
  map.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, where(event));
  travel = pointers.size > 1 ? Infinity : 0;
};
map.onpointermove = event => {
  if (!pointers.has(event.pointerId)) {
    hover = fromScreen(where(event));
    return report();
  }
  const before = grip(), held = fromScreen(before.middle);
  pointers.set(event.pointerId, where(event));
  const after = grip(), now = fromScreen(after.middle);
  travel += Math.hypot(after.middle[0] - before.middle[0], after.middle[1] - before.middle[1]);
  Object.assign(state, {x: state.x + held[0] - now[0], y: state.y + held[1] - now[1]});
  zoom(after.spread / before.spread || 1, held);
};
map.onpointerup = event => {
  if (!pointers.delete(event.pointerId) || travel > 10) return;
  const mark = fromScreen(where(event)), old = state.mark && projection()(state.mark);
  const again = old && event.pointerType === "mouse" && Math.hypot(...where(event).map((at, k) => at - old[k])) < 4;
  change({mark: again ? null : mark});
};
map.onpointercancel = event => pointers.delete(event.pointerId);
map.ondblclick = event => zoom(2, fromScreen(where(event)));
map.addEventListener("wheel", event => {
  if (event.deltaY >= 0 && state.zoom === 1 && !event.ctrlKey) return;  // nothing to zoom out of: scroll the page
  event.preventDefault();
  zoom(2 ** clamp(-event.deltaY / (event.deltaMode ? 6 : 200), -1, 1), fromScreen(where(event)));
}, {passive: false});
map.onkeydown = event => {
  const pixels = event.shiftKey ? 40 : 5;
  const action = {
    ArrowLeft: () => moveMark(-1, 0, pixels), ArrowRight: () => moveMark(1, 0, pixels),
    ArrowUp: () => moveMark(0, -1, pixels), ArrowDown: () => moveMark(0, 1, pixels),
    "+": $("in").onclick, "=": $("in").onclick, "-": $("out").onclick, 0: $("whole").onclick,
    PageUp: () => stepTime(-1), PageDown: () => stepTime(1),
    Escape: () => { hover = null; change({mark: null}); },
  }[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
$("in").onclick = () => zoom(2);
$("out").onclick = () => zoom(1 / 2);
$("whole").onclick = () => change({zoom: 1});
$("back").onclick = () => stepTime(-1);
$("forward").onclick = () => stepTime(1);
$("time").oninput = () => change({step: +$("time").value});
$("layer").onchange = () => change({layer: $("layer").selectedIndex});
for (const name of SWITCHES) $(name).onchange = () => change({[name]: $(name).checked});
$("play").onclick = () => {
  player = player ? clearInterval(player) : setInterval(() => change({step: (state.step + 1) % data.frames.length}), 400);
  $("play").textContent = player ? "Pause" : "Play";
};

// A recipe's site calls this from the script that lists its pages. Without that, the page stands alone.
function joinSite({pages, index, overdue}) {
  const own = pages.indexOf(data.site.page), last = pages.length - 1;
  if (own < 0) return;
  for (const [id, k] of Object.entries({earlier: own - 1, later: own + 1, newest: last}))
    if (pages[k] && k !== own) neighbours[id] = encodeURIComponent(pages[k]);
  if (own === last && overdue) $("age").dataset.overdue = overdue;
  Object.assign($("index"), {href: index, hidden: !index});
  $("site").style.visibility = "visible";
  showAges();
  update();
  if (focused) (focused in neighbours ? $(focused) : map).focus({preventScroll: true});
}

document.title = [data.title || "geoseg", data.site && data.frames[0].caption].filter(Boolean).join(", ");
$("title").textContent = data.title || "geoseg";
$("credit").textContent = data.credit;
document.body.style.setProperty("--proportions", data.proportions);
for (const layer of data.layers) $("layer").add(new Option(layer.title, layer.name));
$("lines").parentNode.hidden = !Object.keys(data.pens).length;
$("coast").parentNode.hidden = !data.coast.length;
$("times").hidden = data.frames.length < 2;
$("time").max = data.frames.length - 1;
explainColours();
const focused = restore();
addEventListener("hashchange", restore);
addEventListener("pageshow", () => update());
new ResizeObserver(load).observe(map);
if (data.site) {
  // The links' room is kept while they load. The query keeps a browser from using yesterday's list.
  Object.assign($("site"), {hidden: false}).style.visibility = "hidden";
  document.head.append(Object.assign(element("script"), {src: `${data.site.listing}?${Date.now()}`}));
}
