// One view's items, which `outlines.py` makes. An item has a `kind` and a `title`, and may have:
//   name, line, device: text              attributes, outputs: lists of text
//   inputs: [item, output] pairs, or for a constant [text, name]
//   controls, children: lists of items    time: [calls, nanoseconds]
// In the data an item is its position in the list. Here it becomes the item itself.

const OPEN_AT_FIRST = 120; // Loops and branches start unfolded until this many items show,
const TOO_FEW = 12; // and other boxes until this many do.

class Model {
  constructor(items) {
    this.items = items;
    this.root = items[0];
    for (const item of items) {
      item.children = (item.children ?? []).map((number) => items[number]);
      item.controls = (item.controls ?? []).map((number) => items[number]);
      item.inputs = (item.inputs ?? []).map(([first, second]) =>
        typeof first === "string" ? { text: first, name: second } : { from: items[first], output: second });
      item.isBox = ["graph", "group", "control"].includes(item.kind);
      item.users = new Set();
      item.edges = new Map(); // Of a box: from child to child to whether data flows.
      item.ports = new Map(); // Of a box: the same, from items outside it.
    }
    this.measure(this.root, null);
    for (const item of items) {
      for (const { from } of item.inputs) if (from) this.connect(from, item, true);
      for (const from of item.controls) this.connect(from, item, false);
    }
    this.openFirstLoops();
  }

  measure(item, parent) {
    item.parent = parent;
    item.depth = parent ? parent.depth + 1 : 0;
    item.count = item.name === undefined ? 0 : 1;
    item.nanoseconds = item.time?.[1] ?? 0;
    for (const child of item.children) {
      this.measure(child, item);
      item.count += child.count;
      item.nanoseconds += child.nanoseconds;
    }
  }

  // An edge is drawn in the innermost box that holds both ends, between the children that hold them.
  connect(from, to, isData) {
    from.users.add(to);
    let [a, b] = [from, to];
    while (a.parent !== b.parent) {
      if (a.depth >= b.depth) a = a.parent;
      else b = b.parent;
    }
    if (a !== b) addEdge(a.parent.edges, a, b, isData);
    if (b !== to) addEdge(to.parent.ports, from, to, isData);
  }

  openFirstLoops() {
    let shown = this.root.children.length;
    this.root.isOpen = true;
    const pending = [...this.root.children];
    for (const item of pending) {
      const isControl = item.kind === "control";
      if (!isControl && (!item.isBox || shown >= TOO_FEW)) continue;
      const inside = isControl ? item.children.flatMap((graph) => graph.children) : item.children;
      if (shown + inside.length > OPEN_AT_FIRST) continue;
      shown += inside.length;
      this.setOpen(item, true);
      pending.push(...inside);
    }
  }

  // A loop or branch opens with its graphs.
  setOpen(item, isOpen) {
    if (!item.isBox || item === this.root || Boolean(item.isOpen) === isOpen) return;
    item.isOpen = isOpen;
    for (let box = item; box; box = box.parent) box.layout = null;
    if (isOpen && item.kind === "control") for (const graph of item.children) this.setOpen(graph, true);
  }

  reveal(item) {
    for (let box = item.parent; box; box = box.parent) this.setOpen(box, true);
  }

  search(query) {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    return this.items.filter((item) => {
      if (!words.length || item.name === undefined) return false;
      item.haystack ??= [
        item.name, item.title, item.line, item.device, item.attributes, item.outputs,
        item.inputs.map((constant) => constant.name),
      ].flat().join(" ").toLowerCase();
      return words.every((word) => item.haystack.includes(word));
    });
  }
}

function addEdge(edges, from, to, isData) {
  if (!edges.has(from)) edges.set(from, new Map());
  edges.get(from).set(to, isData || edges.get(from).get(to) === true);
}

function formatTime(nanoseconds) {
  for (const [unit, size] of [["s", 1e9], ["ms", 1e6], ["µs", 1e3]]) {
    if (nanoseconds >= size) return `${(nanoseconds / size).toFixed(2)} ${unit}`;
  }
  return `${nanoseconds} ns`;
}

function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
