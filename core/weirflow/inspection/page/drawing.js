// Makes the SVG. Whatever comes from a graph goes in as text, never as markup.

const placeOf = new WeakMap(); // By the rectangle that is clicked.

function addShape(parent, tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

function curveThrough(points) {
  const at = ({ x, y }) => `${x.toFixed(1)},${y.toFixed(1)}`;
  const bends = points.slice(1, -1).map((point, index) => {
    const next = points[index + 2];
    return `Q${at(point)} ${at({ x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 })}`;
  });
  return `M${at(points[0])}${bends.join("")}L${at(points.at(-1))}`;
}

// Draws what is inside an open box. Each item that shows gets an `element`.
function drawContents(parent, box, totalTime) {
  const { places, paths } = layOut(box);
  for (const { points, isData } of paths) {
    addShape(parent, "path", { class: isData ? "edge" : "edge order", d: curveThrough(points) });
  }
  for (const place of places) {
    const { item, isPort, x, y, width, height, lines } = place;
    const isOpen = item.isOpen && !isPort;
    const classes = `${isPort ? "port" : item.kind}${isOpen ? " open" : ""}`;
    const group = addShape(parent, "g", { class: classes, transform: `translate(${x},${y})` });
    const frame = addShape(group, "rect", { width, height, rx: isPort ? 11 : 5 });
    const handle = isOpen && addShape(group, "rect", { class: "handle", width, height: LINE + PADDING });
    placeOf.set(handle || frame, place);
    if (item.nanoseconds && !isOpen && !isPort) {
      frame.style.fill = `hsl(18 95% ${98 - 30 * Math.sqrt(item.nanoseconds / totalTime)}%)`;
    }
    lines.forEach((line, index) => {
      const position = { x: PADDING, y: (index + 1) * LINE + 1 };
      addShape(group, "text", { ...position, class: index || isPort ? "" : "first" }).textContent = line;
    });
    if (!isPort) item.element = group;
    if (isOpen) drawContents(group, item, totalTime);
  }
}
