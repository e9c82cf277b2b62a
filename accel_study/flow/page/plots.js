// The flat plots.

const PLOT_CONFIG = { displayModeBar: false, responsive: true };
const FLOW_AXIS = "Flow (mL/s)";
const FONT = { color: colour("quiet"), size: 11, family: "system-ui, sans-serif" };
const LINE_COLOURS = ["#56b4e9", "#e69f00", "#2fc79b", "#f0e442", "#ff7a6b", "#cc79a7", "#b8c0cc"];

const axis = (text, more) => ({
  title: { text, standoff: 6 }, gridcolor: colour("line"), zerolinecolor: colour("line"),
  fixedrange: true, automargin: true, ...more,
});

function plot(id, traces, x, y, more) {
  byId(id).hidden = false;
  return Plotly.react(id, traces, {
    xaxis: axis(x), yaxis: axis(y, { rangemode: "tozero" }), font: FONT, showlegend: false,
    margin: { l: 46, r: 8, t: 6, b: 34 }, paper_bgcolor: "#0000", plot_bgcolor: "#0000", ...more,
  }, PLOT_CONFIG);
}

const TIME_AXIS = scan.cycle_s ? "Time after the trigger (ms)" : "Share of the cycle";
const cycleLength = scan.cycle_s ? 1000 * scan.cycle_s : 1;
const overTime = (y, more) => ({
  x: y.map((_, frame) => (frame + 0.5) / y.length * cycleLength), y, mode: "lines", ...more,
});
const LEGEND = { showlegend: true, legend: { x: 1, y: 1, xanchor: "right", bgcolor: "#0000" } };

function plotWaveform(branch, plane) {
  if (!isCine) return void (byId("waveform").hidden = true);
  const hovertemplate = "%{y:.2f} mL/s<extra></extra>";
  plot("waveform", [
    overTime(branch.planes.waveform[plane],
      { name: "This plane", line: { color: colour("own"), width: 1 }, hovertemplate }),
    overTime(branch.waveform,
      { name: "Vessel", mode: "lines+markers", line: { color: colour("accent") }, hovertemplate }),
  ], TIME_AXIS, FLOW_AXIS, LEGEND);
}

function plotAlong(branch, plane) {
  const { distance_mm: x, flow_ml_s: y, rejected, pulsatility_index } = branch.planes;
  const shade = (index) => colour(rejected[index] ? "bad" : index === plane ? "own" : "accent");
  const marker = {
    color: x.map((_, index) => shade(index)), size: x.map((_, index) => index === plane ? 10 : 6),
    symbol: rejected.map((out) => out ? "x" : "circle"), line: { width: 0 }, opacity: 1,
  };
  const traces = [{ x, y, marker, mode: "markers", hovertemplate: "%{y:.2f} mL/s<extra></extra>" }];
  const span = (values) => [1.2 * Math.min(0, ...values), 1.2 * Math.max(0, ...values)];
  const [flow, reach] = [netFlow(branch), branch.figures.net_flow_uncertainty_ml_s];
  const band = { type: "rect", xref: "paper", x0: 0, x1: 1, y0: flow - reach, y1: flow + reach };
  const layout = {
    yaxis: axis(FLOW_AXIS, { range: span(y) }),
    shapes: reach ? [{ ...band, fillcolor: "#56b4e930", line: { width: 0 }, layer: "below" }] : [],
  };
  if (isCine) {
    const line = { color: "#cc79a7", width: 1.5 }, range = span(pulsatility_index).map((v) => 1.5 * v);
    traces.push({ x, y: pulsatility_index, yaxis: "y2", mode: "lines", line, hoverinfo: "skip" });
    layout.yaxis2 = axis("", {
      overlaying: "y", side: "right", showgrid: false, zeroline: false, range, tickmode: "auto",
      title: { text: "Pulsatility index", standoff: 6, font: line }, tickfont: line,
    });
  }
  return plot("along", traces, "Distance downstream (mm)", FLOW_AXIS, layout);
}

/** The waveforms of `branches`, or with one frame their flows. */
function plotAll(branches) {
  const names = branches.map((branch) => inert(label(branch)));
  if (isCine) {
    const traces = branches.map((branch, index) => overTime(branch.waveform, {
      name: names[index], hovertemplate: "%{y:.2f} mL/s",
      line: {
        color: LINE_COLOURS[index % LINE_COLOURS.length], width: 1.5,
        dash: ["solid", "dot", "dash", "dashdot"][Math.floor(index / LINE_COLOURS.length) % 4],
      },
    }));
    return plot("all-flows", traces, TIME_AXIS, FLOW_AXIS, { showlegend: true });
  }
  const array = branches.map((branch) => branch.figures.net_flow_uncertainty_ml_s);
  plot("all-flows", [{
    type: "bar", x: names, y: branches.map(netFlow), marker: { color: branches.map(flowColour) },
    error_y: { array, color: colour("text"), thickness: 1 },
    hovertemplate: "%{y:.2f} mL/s<extra></extra>",
  }], "", FLOW_AXIS, { xaxis: axis("", { type: "category", dtick: 1 }) });
}

function plotArrivals() {
  if (!scan.arrivals) return void (byId("arrivals").hidden = true);
  const { distance_mm: x, delay_ms: y, weight } = scan.arrivals;
  const marker = { color: colour("accent"), size: weight.map((w) => 2 + 6 * Math.sqrt(w)), line: { width: 0 } };
  const traces = [{ x, y, marker, mode: "markers", hoverinfo: "skip" }];
  const speed = scan.summary.pulse_wave_velocity_m_s, ends = [0, Math.max(...x)];
  const line = { color: colour("own"), width: 1.5 };
  if (speed) traces.push({ x: ends, y: ends.map((mm) => mm / speed), mode: "lines", line, hoverinfo: "skip" });
  plot("arrivals", traces, "Distance from the inlet (mm)", "Delay (ms)");
}
