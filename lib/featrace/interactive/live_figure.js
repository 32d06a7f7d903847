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

async function render({ model, el }) {
  const Plotly = await (globalThis.featracePlotly ??= loadPlotly(model));
  const { data, layout: { height, ...base }, config } = JSON.parse(model.get("base"));
  const frame = el.appendChild(document.createElement("div"));
  const [plot, line, row] = [0, 1, 2].map(() => frame.appendChild(document.createElement("div")));
  frame.style.cssText = `position: relative; height: ${height}px; contain: strict`;
  plot.style.height = "100%";

  function draw() {
    const values = JSON.parse(model.get("values"));
    const traces = data.map((trace, i) => merged(trace, values.traces[i]));
    return Plotly.react(plot, traces, merged(base, values.layout), config);
  }

  // Plain elements, because plotly computes the whole map again to move a shape.
  function drawMark() {
    const { x = null, y = null, yaxis, color } = model.get("mark");
    const { xaxis: across, [yaxis]: down, _size: area } = plot._fullLayout;
    const place = (element, visible, left, top, width, height) => {
      element.style.cssText = `position: absolute; pointer-events: none; box-shadow: 0 0 0 1px ${color}, inset 0 0 0 1px ${color};
        left: ${left}px; top: ${top}px; width: ${width}px; height: ${height}px`;
      element.hidden = !visible;
    };
    if (!down) return;
    const inside = (axis, value) => value !== null && axis.l2p(value) >= 0 && axis.l2p(value) <= axis._length;
    const [top, bottom] = [down.l2p(y - 0.5), down.l2p(y + 0.5)];
    place(line, inside(across, x), across._offset + across.l2p(x), area.t, 0, area.h);
    place(row, inside(down, y), across._offset, down._offset + top, across._length, bottom - top);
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
  model.on("change:mark", soon(drawMark));
  plot.on("plotly_afterplot", drawMark);
  drawMark();
  plot.on("plotly_click", ({ points: [{ curveNumber, x, y }] }) => model.send({ trace: curveNumber, x, y }));
  const resize = () => plot.clientWidth && plot.clientWidth !== plot._fullLayout.width
    && Plotly.relayout(plot, { autosize: true });
  const observer = new ResizeObserver(soon(resize));
  observer.observe(plot);
  return () => {
    observer.disconnect();
    waiting.clear();
    Plotly.purge(plot);
  };
}

export default { render };
