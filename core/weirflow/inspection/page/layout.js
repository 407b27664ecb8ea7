// Sizes and positions. dagre lays out each open box on its own, with the boxes inside it as plain
// nodes, so a fold costs only the boxes around it, however large the graph is.

const CHARACTER = 6.7;
const LINE = 14;
const PADDING = 8;
const LONGEST = 36; // Characters in a line of a label.
const MOST_PORTS = 24; // Beyond this, a box's inputs from outside are named in the labels.
const MOST_BENDS = 100; // Rows that a box's routed edges pass, in all. dagre's time goes by these.
const MOST_ROUTED = 150;

function shortened(text, keepsEnd = false) {
  const flat = text.replace(/\s+/g, " ");
  if (flat.length <= LONGEST) return flat;
  return keepsEnd ? `…${flat.slice(1 - LONGEST)}` : `${flat.slice(0, LONGEST - 1)}…`;
}

function labelOf(item) {
  const time = item.nanoseconds ? formatTime(item.nanoseconds) : "";
  const isNamed = item.kind === "input" || item.name?.toLowerCase() !== item.title.toLowerCase();
  const name = isNamed ? shortened(item.name ?? "", true) : "";
  if (item.isBox) {
    const title = `${item.isOpen ? "▾" : "▸"} ${shortened(item.title, true)} ${name}`.trim();
    const facts = [item.isOpen ? "" : plural(item.count, "node"), time].filter(Boolean).join(", ");
    return item.isOpen ? [`${title}  ${facts}`.trim()] : [title, facts];
  }
  const hasConstants = item.inputs.some((input) => !input.from);
  const operand = ({ text = "·" }) => (text.startsWith("constant ") ? "const" : text);
  const operands = hasConstants ? `(${item.inputs.map(operand).join(", ")})` : "";
  const first = item.kind === "input" ? [name] : [shortened(item.title + operands), name];
  const steps = item.title === "_Fused" ? item.attributes[0] : "";
  const device = (item.device ?? "").replace("/device:", "/");
  const rest = [steps, (item.outputs ?? []).join(" "), device];
  if (item.parent.ports.size > MOST_PORTS) {
    const outside = [...item.parent.ports].filter(([, targets]) => targets.has(item));
    if (outside.length) rest.push(`← ${outside.map(([from]) => from.name).join(", ")}`);
  }
  if (item.time) rest.push(`${time}, ${plural(item.time[0], "call")}`);
  return [...first, ...rest.map((line) => shortened(line))].filter(Boolean);
}

function sizeOf(lines) {
  const width = Math.max(...lines.map((line) => line.length)) * CHARACTER + 2 * PADDING;
  return { lines, width, height: lines.length * LINE + PADDING };
}

// { lines, width, height }, and for an open box also `places` and `paths`, from its top left corner.
function layOut(item) {
  item.layout ??= item.isOpen ? layOutBox(item) : sizeOf(labelOf(item));
  return item.layout;
}

function layOutBox(box) {
  const places = new Map(box.children.map((item) => [item, { item, ...layOut(item) }]));
  const ports = box.ports.size <= MOST_PORTS ? box.ports : new Map();
  for (const item of ports.keys()) {
    places.set(item, { item, isPort: true, ...sizeOf([shortened(item.name, true)]) });
  }
  const paths = [...box.edges, ...ports].flatMap(([from, targets]) =>
    [...targets].map(([to, isData]) => ({ from: places.get(from), to: places.get(to), isData })));
  const inner = arrange([...places.values()], paths);
  const header = box.parent ? sizeOf(labelOf(box)) : { lines: [], width: 0, height: 0 };
  const width = Math.max(header.width, inner.width + 2 * PADDING);
  const routes = paths.flatMap((path) => path.points);
  for (const point of [...places.values(), ...routes]) {
    point.x += (width - inner.width) / 2;
    point.y += header.height + PADDING / 2;
  }
  const height = header.height + inner.height + 1.5 * PADDING;
  return { lines: header.lines, width, height, places: [...places.values()], paths };
}

// Gives each place its top left corner and each path its points. Returns the size of the whole.
function arrange(places, paths) {
  if (!places.length) return { width: 0, height: 0 };
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ nodesep: 16, ranksep: 26, edgesep: 8, marginx: 4, marginy: 4 });
  places.forEach((place, number) => {
    place.key = `n${number}`;
    place.number = number;
    graph.setNode(place.key, { width: place.width, height: place.height });
  });
  for (const { from, to } of worthRouting(paths)) graph.setEdge(from.key, to.key, {});
  dagre.layout(graph);
  for (const place of places) {
    const { x, y } = graph.node(place.key);
    Object.assign(place, { x: x - place.width / 2, y: y - place.height / 2 });
  }
  for (const path of paths) {
    const { from, to } = path;
    path.points = graph.edge(from.key, to.key)?.points.map(({ x, y }) => ({ x, y })) ?? arc(from, to);
  }
  const reach = paths.flatMap((path) => path.points).reduce((most, { x }) => Math.max(most, x), 0);
  return { width: Math.max(graph.graph().width, reach), height: graph.graph().height };
}

// All the edges, unless the box is a tangle: then the shortest.
function worthRouting(paths) {
  const rows = new Map();
  const row = (place) => rows.get(place) ?? 0;
  for (const { from, to } of [...paths].sort((a, b) => a.to.number - b.to.number)) {
    rows.set(to, Math.max(row(to), row(from) + 1));
  }
  // What has no inputs is put just above its first user.
  for (const { from, to } of [...paths].sort((a, b) => row(a.to) - row(b.to))) {
    if (!rows.has(from)) rows.set(from, row(to) - 1);
  }
  const bends = ({ from, to }) => Math.abs(row(to) - row(from) - 1);
  let total = 0;
  const shortest = [...paths].sort((a, b) => bends(a) - bends(b)).slice(0, MOST_ROUTED);
  return shortest.filter((path) => (total += bends(path)) <= MOST_BENDS);
}

// An edge that was not routed goes round by the right.
function arc(from, to) {
  const [start, end] = [from, to].map(({ x, y, width, height }) => ({ x: x + width, y: y + height / 2 }));
  const x = Math.max(start.x, end.x) + 2 * Math.sqrt(Math.abs(end.y - start.y));
  return [start, { x, y: start.y }, { x, y: end.y }, end];
}

// Where an item that shows is, in the whole drawing.
function boundsOf(item) {
  const bounds = { x: 0, y: 0, width: layOut(item).width, height: layOut(item).height };
  for (let inner = item; inner.parent; inner = inner.parent) {
    const place = layOut(inner.parent).places.find((each) => each.item === inner);
    bounds.x += place.x;
    bounds.y += place.y;
  }
  return bounds;
}
