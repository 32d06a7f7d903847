// Draws a LiveFigure: its base, with its latest values and marks laid over it.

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

async function render({ model, el }) {
  const Plotly = await (globalThis.featracePlotly ??= loadPlotly(model));
  const { data, layout: { height, ...base }, config } = JSON.parse(model.get("base"));
  const plot = el.appendChild(document.createElement("div"));
  plot.style.height = `${height}px`;

  function draw() {
    const values = JSON.parse(model.get("values"));
    const layout = merged(base, values.layout);
    layout.shapes = (base.shapes ?? []).map((shape, i) => merged(shape, model.get("marks")[i]));
    return Plotly.react(plot, data.map((trace, i) => merged(trace, values.traces[i])), layout, config);
  }

  function mark() {
    const changes = model.get("marks").flatMap((shape, i) =>
      Object.entries(shape).map(([key, value]) => [`shapes[${i}].${key}`, value]));
    return Plotly.relayout(plot, Object.fromEntries(changes));
  }

  // While a slider is dragged, only the latest state is drawn.
  const waiting = new Set();
  const soon = (task) => () => {
    if (waiting.has(task)) return;
    waiting.add(task);
    requestAnimationFrame(() => waiting.delete(task) && task());
  };

  draw();
  model.on("change:values", soon(draw));
  model.on("change:marks", soon(mark));
  plot.on("plotly_click", ({ points: [{ curveNumber, x, y }] }) => model.send({ trace: curveNumber, x, y }));
  const resize = () => plot.clientWidth && Plotly.relayout(plot, { autosize: true });
  const observer = new ResizeObserver(soon(resize));
  observer.observe(plot);
  return () => {
    observer.disconnect();
    waiting.clear();
    Plotly.purge(plot);
  };
}

export default { render };
