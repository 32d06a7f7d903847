// Draws a LiveFigure: its base, with its latest values laid over it, and its mark on top.

async function loadPlotly(model) {
  const library = await model.widget_manager.get_model(model.get("library").replace("IPY_MODEL_", ""));
  const url = URL.createObjectURL(new Blob([library.get("value")], { type: "text/javascript" }));
  await import(url);
  URL.revokeObjectURL(url);
  return globalThis.Plotly;
}

const isObject = (value) => value?.constructor === Object;

// A copy, because plotly writes into what it is given. Arrays of values are shared.
function merged(base, changes = {}) {
  const result = { ...base, ...changes };
  for (const [key, value] of Object.entries(result)) {
    if (isObject(value)) result[key] = merged(base?.[key], changes[key]);
    else if (key === "range") result[key] = [...value];
  }
  return result;
}

// A line through all panels, and a frame round one row of the map. As shapes they lie below the hover box.
function marks({ x = null, y = null, yref, color }) {
  const line = { color, width: 2 };
  return [
    x !== null && { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line },
    y !== null && { type: "rect", xref: "x domain", x0: 0, x1: 1, yref, y0: y - 0.5, y1: y + 0.5, line },
  ].filter(Boolean);
}

async function render({ model, el }) {
  const Plotly = await (globalThis.featracePlotly ??= loadPlotly(model).catch((error) => {
    delete globalThis.featracePlotly; // the next figure tries again
    throw error;
  }));
  const { data, layout: { height, ...base }, config } = JSON.parse(model.get("base"));
  const frame = el.appendChild(document.createElement("div"));
  const plot = frame.appendChild(document.createElement("div"));
  frame.style.cssText = `height: ${height}px; contain: strict`;
  plot.style.height = "100%";
  // Under a finger, dragging must scroll the page, and no tap may rescale an axis.
  if (matchMedia("(pointer: coarse)").matches) {
    Object.assign(config, { displayModeBar: false, doubleClick: false, showAxisDragHandles: false });
    base.dragmode = false;
  }

  let text, values, width, open = true;
  async function draw() {
    if (text !== model.get("values")) values = JSON.parse((text = model.get("values")));
    const layout = merged(base, values.layout);
    layout.shapes = [...(layout.shapes ?? []), ...marks(model.get("mark"))];
    layout.width = width = plot.clientWidth || undefined;
    await Plotly.react(plot, data.map((trace, i) => merged(trace, values.traces[i])), layout, config);
  }

  // One drawing at a time, and while a slider is dragged, only of the latest state.
  let drawing = draw(), waiting = false;
  function soon() {
    if (waiting) return;
    waiting = true;
    const again = () => {
      waiting = false;
      return open && draw();
    };
    drawing = drawing.then(again, again);
  }

  model.on("change:values", soon);
  model.on("change:mark", soon);
  model.send({ ready: true });
  plot.on("plotly_click", ({ points: [{ curveNumber, x, y }] }) => model.send({ trace: curveNumber, x, y }));
  const observer = new ResizeObserver(() => plot.clientWidth && plot.clientWidth !== width && soon());
  observer.observe(plot);
  return () => {
    open = false;
    observer.disconnect();
    Plotly.purge(plot);
  };
}

export default { render };
