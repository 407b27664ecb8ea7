// The controls: views, folding, search, the side panel, panning and zooming.

const MOST_LISTED = 100;
const HELP = [
  "Click a node to see more, and a box's title to fold or unfold it.",
  "Drag or scroll to move. Pinch, or scroll with Ctrl, to zoom.",
  "Dashed red edges are control edges. Dashed outlines stand for nodes outside the box.",
];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("canvas");
let view, model, camera, selected, matches;

function add(parent, tag, text, onclick = null) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, onclick }));
}

// Views

function showView(chosen) {
  const isNew = !chosen.model;
  view = chosen;
  model = view.model ??= new Model(view.items ?? [{ kind: "graph", title: "" }]);
  camera = view.camera ??= { x: 0, y: 0, scale: 1 };
  for (const each of data.views) each.button.setAttribute("aria-pressed", each === view);
  byId("note").textContent = view.note;
  selected = null;
  search();
  redraw();
  showDetails();
  if (isNew) fit(0.55);
  else moveCamera();
}

function redraw() {
  for (const item of model.items) item.element = null;
  byId("scene").replaceChildren();
  drawContents(byId("scene"), model.root, model.root.nanoseconds);
  mark();
}

// A match inside a folded box marks the box.
function mark() {
  for (const element of canvas.querySelectorAll(".match, .selected")) {
    element.classList.remove("match", "selected");
  }
  for (let item of matches) {
    while (item && !item.element) item = item.parent;
    item?.element.classList.add("match");
  }
  selected?.element?.classList.add("selected");
}

// The box's corner stays where it is on the screen.
function toggle(box) {
  const before = boundsOf(box);
  model.setOpen(box, !box.isOpen);
  const after = boundsOf(box);
  moveCamera((before.x - after.x) * camera.scale, (before.y - after.y) * camera.scale);
  redraw();
}

function setAllOpen(isOpen) {
  for (const item of model.items) model.setOpen(item, isOpen);
  redraw();
  fit(0.3);
}

// Selection and search

function select(item) {
  selected = item;
  mark();
  showDetails();
}

function goTo(item) {
  model.reveal(item);
  if (!item.element) redraw();
  select(item);
  const { x, y, width, height } = boundsOf(item);
  camera.scale = Math.max(camera.scale, 0.9);
  const centre = (start, size, room) => room / 2 - (start + Math.min(size, room) / 2) * camera.scale;
  camera.x = centre(x, width, canvas.clientWidth);
  camera.y = centre(y, height, canvas.clientHeight);
  moveCamera();
}

function search() {
  const query = byId("search").value;
  matches = model.search(query);
  byId("matches").replaceChildren();
  if (query.trim()) addSection(byId("matches"), `${matches.length.toLocaleString("en")} found`, matches.map(linkTo));
}

function linkTo(item) {
  return { item, text: item.name === undefined ? item.title : `${item.name} (${item.title})` };
}

// Each entry is text, or { text, item } for a link.
function addSection(parent, heading, entries) {
  add(parent, "h3", heading);
  for (const entry of entries.slice(0, MOST_LISTED)) {
    if (entry.item) add(parent, "button", entry.text, () => goTo(entry.item));
    else add(parent, "p", entry);
  }
  if (entries.length > MOST_LISTED) add(parent, "p", `and ${entries.length - MOST_LISTED} more`);
}

function showDetails() {
  const panel = byId("details");
  panel.replaceChildren();
  if (selected) {
    add(panel, "h2", selected.title);
    add(panel, "p", selected.name ?? "");
  }
  for (const [heading, entries] of Object.entries(selected ? sectionsOf(selected) : overview())) {
    if (entries?.some(Boolean)) addSection(panel, heading, entries.filter(Boolean));
  }
}

function overview() {
  const timed = model.items.filter((item) => item.time?.[0]).sort((a, b) => b.time[1] - a.time[1]);
  const link = (item) => ({ item, text: `${formatTime(item.time[1])} ${linkTo(item).text}` });
  return { "Dearest nodes": timed.slice(0, 12).map(link), "How to": HELP };
}

function sectionsOf(item) {
  const share = ((100 * item.nanoseconds) / model.root.nanoseconds).toFixed(1);
  const input = ({ from, output, text, name }) =>
    from ? { item: from, text: `${from.name}, ${from.outputs[output]}` } : `${name} = ${text}`;
  return {
    "Made at": [item.line],
    Device: [item.device],
    Time: [
      item.nanoseconds && `${formatTime(item.nanoseconds)}, ${share}% of all`,
      item.time && plural(item.time[0], "call"),
    ],
    Attributes: item.attributes,
    Inputs: item.inputs.map(input),
    "Runs after": item.controls.map(linkTo),
    Outputs: item.outputs,
    "Used by": [...item.users].map(linkTo),
  };
}

// The camera

function moveCamera(dx = 0, dy = 0) {
  camera.x += dx;
  camera.y += dy;
  byId("scene").setAttribute("transform", `translate(${camera.x},${camera.y}) scale(${camera.scale})`);
}

// What does not fit at the `least` scale is shown from the top.
function fit(least = 0) {
  const { width, height } = layOut(model.root);
  const [roomX, roomY] = [canvas.clientWidth || 800, canvas.clientHeight || 600];
  camera.scale = Math.max(least, Math.min(1.2, (roomX - 20) / width, (roomY - 20) / height));
  camera.x = (roomX - width * camera.scale) / 2;
  camera.y = Math.max(10, (roomY - height * camera.scale) / 2);
  moveCamera();
}

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  if (!event.ctrlKey && !event.metaKey) return moveCamera(-event.deltaX, -event.deltaY);
  const corner = canvas.getBoundingClientRect();
  const step = Math.max(-40, Math.min(40, event.deltaY));
  const factor = Math.min(Math.exp(-step / 150), 4 / camera.scale);
  camera.scale *= factor;
  moveCamera(
    (event.clientX - corner.left - camera.x) * (1 - factor),
    (event.clientY - corner.top - camera.y) * (1 - factor),
  );
}, { passive: false });

let dragged = 0; // Pixels since the button went down. The end of a drag is not a click.
canvas.onpointerdown = () => { dragged = 0; };
canvas.onpointermove = (event) => {
  if (!event.buttons) return;
  dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  moveCamera(event.movementX, event.movementY);
};
canvas.onclick = (event) => {
  if (dragged > 4) return;
  const { item = null, isPort } = placeOf.get(event.target) ?? {};
  if (isPort) return goTo(item);
  if (item?.isBox) toggle(item);
  select(item);
};

byId("search").oninput = () => { search(); mark(); };
byId("search").onkeydown = (event) => {
  if (event.key === "Enter" && matches.length) goTo(matches[(matches.indexOf(selected) + 1) % matches.length]);
};
byId("unfold").onclick = () => setAllOpen(true);
byId("fold").onclick = () => setAllOpen(false);
byId("fit").onclick = () => fit();

document.title = byId("title").textContent = data.title;
for (const each of data.views) {
  const count = each.items ? ` (${plural(each.nodes, "node")})` : "";
  each.button = add(byId("views"), "button", each.title + count, () => showView(each));
}
showView(data.views.find((each) => each.isProfiled) ?? data.views[0]);
