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

// A failure would otherwise reach only the browser's console, and leave an old picture or none.
async function render({ model, el }) {
  const alert = el.appendChild(document.createElement("p"));
  alert.setAttribute("role", "alert");
  const report = (error) => {
    alert.textContent = error ? `This figure is not up to date: ${error.message ?? error}` : "";
    alert.style.cssText = error ? "border-left: 3px solid #D55E00; padding-left: 8px" : "margin: 0";
  };
  report(null);
  model.on("comm_live_update", (widget) => report(widget?.comm_live ? null : "its kernel is gone. Run the cell again."));
  return start(model, el, report).catch(report);
}

async function start(model, el, report) {
  const Plotly = await (globalThis.featracePlotly ??= loadPlotly(model).catch((error) => {
    delete globalThis.featracePlotly; // the next figure tries again
    throw error;
  }));
  const { data, layout: base, config } = JSON.parse(model.get("base"));
  const frame = el.appendChild(document.createElement("div"));
  const plot = frame.appendChild(document.createElement("div"));
  // The layout keeps its height: plotly would take 450 px for that of an element that is not on the page yet.
  frame.style.cssText = `height: ${base.height}px; contain: strict`;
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
  const attempt = () => draw().then(() => report(null), report);
  let drawing = attempt(), waiting = false;
  function soon() {
    if (waiting) return;
    waiting = true;
    drawing = drawing.then(() => {
      waiting = false;
      return open && attempt();
    });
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
