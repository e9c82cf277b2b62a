// The vessels in 3D, as tubes of their own radius that are coloured by their flow.

const SIDES = 8;
const FLOW_STOPS = [[62, 74, 168], [44, 130, 190], [40, 184, 160], [140, 214, 84], [253, 231, 60]];
const topFlow = Math.max(...scan.branches.map((branch) => netFlow(branch) ?? 0));
// On a linear scale all but the few largest vessels would look alike.
const flowShare = (flow) => Math.sqrt(Math.max(flow ?? 0, 0) / topFlow);
const flowColour = (branch) => `rgb(${blend(FLOW_STOPS, flowShare(netFlow(branch))).map(Math.round)})`;

const VIEWS = {
  Front: [[0, 1, 0], [0, 0, 1]],
  Oblique: [[0.55, 0.72, 0.42], [0, 0, 1]],
  Left: [[-1, 0, 0], [0, 0, 1]],
  Top: [[0, 0, 1], [0, 1, 0]],
};
const xyz = ([x, y, z]) => ({ x, y, z });

/** `count` points round the centreline's `point`, at `scale` times its radius. */
function ring(line, point, scale, count, middle = line.points[point]) {
  const [before, after] = [point - 1, point + 1].map((p) => line.points[p] ?? line.points[point]);
  const t = after.map((value, a) => value - before[a]), u = line.across[point];
  const v = [1, 2, 0].map((a) => (t[a] * u[(a + 1) % 3] - t[(a + 1) % 3] * u[a]) / (Math.hypot(...t) || 1));
  return Array.from({ length: count }, (_, step) => {
    const angle = 2 * Math.PI * step / count, radius = scale * line.radius[point];
    return middle.map((c, a) => c + radius * (u[a] * Math.cos(angle) + v[a] * Math.sin(angle)));
  });
}

/** One mesh of { line, branch } parts. Its `places` give each ring's branch and point. */
function tubes(parts, scale, look) {
  const mesh = { x: [], y: [], z: [], i: [], j: [], k: [] }, places = [];
  for (const { line, branch } of parts) {
    // Each end tapers into its junction, or is closed.
    const [start, end] = [0, line.points.length - 1].map((point, side) =>
      line.junctions[side] ? [point, 0.7, line.junctions[side]] : [point, 0.01]);
    [start, ...line.points.map((_, point) => [point, 1]), end].forEach(([point, share, middle], row) => {
      const first = mesh.x.length;
      places.push({ branch, point });
      ring(line, point, share * scale, SIDES, middle).forEach(([x, y, z], step) => {
        mesh.x.push(x), mesh.y.push(y), mesh.z.push(z);
        if (!row) return;
        const [a, b] = [first + step, first + (step + 1) % SIDES];
        mesh.i.push(a - SIDES, a - SIDES), mesh.j.push(b - SIDES, b), mesh.k.push(b, a);
      });
    });
  }
  const lighting = { ambient: 0.45, diffuse: 0.6, specular: 0.15, vertexnormalsepsilon: 0, facenormalsepsilon: 0 };
  const lit = { lighting, lightposition: { x: 0, y: 0, z: 0 } }; // at the eye
  return { type: "mesh3d", ...mesh, ...lit, meta: { places: () => places }, hoverinfo: "none", ...look };
}

const asPart = (branch) => ({ line: branch.line, branch });
const ticks = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]
  .filter((flow) => flow < 0.8 * topFlow && flow > topFlow / 60).concat(+topFlow.toPrecision(2));

function colouredTubes(branches) {
  const mesh = tubes(branches.map(asPart), 1, {
    cmin: 0, cmax: 1,
    colorscale: FLOW_STOPS.map((rgb, index) => [index / (FLOW_STOPS.length - 1), `rgb(${rgb})`]),
    colorbar: {
      title: { text: "mL/s" }, ticktext: ticks.map(String),
      tickvals: ticks.map((flow) => Math.min(flowShare(flow), 1)),
      thickness: 10, len: 0.35, x: 0.98, xanchor: "right", y: 0.02, yanchor: "bottom", outlinewidth: 0,
    },
  });
  const shades = ({ branch }) => Array(SIDES).fill(flowShare(netFlow(branch)));
  return { ...mesh, intensity: mesh.meta.places().flatMap(shades) };
}

const vesselMesh = colouredTubes(scan.branches);
const linkMesh = tubes(scan.links.map((line) => ({ line })), 1, { color: "#66707d", hoverinfo: "skip" });

// A cube with fixed ranges, so that marking a plane never moves the picture.
const extent = ["x", "y", "z"].map((name) => vesselMesh[name].reduce(
  ([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]));
const halfSide = 0.6 * Math.max(...extent.map(([low, high]) => high - low));
const centre = extent.map(([low, high]) => (low + high) / 2);
const scene = { aspectmode: "cube", dragmode: "orbit" };
["xaxis", "yaxis", "zaxis"].forEach((name, a) => {
  scene[name] = { visible: false, showspikes: false, range: [centre[a] - halfSide, centre[a] + halfSide] };
});
const treeLayout = { scene, font: FONT, margin: { l: 0, r: 0, t: 0, b: 0 }, paper_bgcolor: "#0000", showlegend: false };

function lookFrom(view) {
  const { clientWidth, clientHeight } = byId("tree");
  const [towards, up] = VIEWS[view], distance = 1.35 * Math.max(1, clientHeight / clientWidth);
  scene.camera = { eye: xyz(towards.map((part) => part * distance)), up: xyz(up), center: xyz([0, 0, 0]) };
}

// Neighbours such as the MCA and the PCA line up in some views, so their labels part.
const labelLift = (branch) => branch.middle[1] > centre[1] ? -22 : 22;

function drawTree(chosen, plane) {
  const labelled = scan.branches.filter((branch) => branch.names.length || branch === chosen);
  const named = scan.branches.filter((branch) => labelled.includes(branch) || branch.part_of.length);
  const traces = byId("unnamed").checked ? [vesselMesh, linkMesh] : [colouredTubes(named)];
  if (chosen) {
    const points = ring(chosen.line, chosen.planes.point[plane], 2.2, 32);
    const [x, y, z] = [0, 1, 2].map((a) => [...points, points[0]].map((point) => point[a]));
    const line = { color: colour("bad"), width: 6 };
    traces.push(tubes([asPart(chosen)], 1.08, { color: "#ffffff" }));
    traces.push({ type: "scatter3d", mode: "lines", x, y, z, line, hoverinfo: "skip" });
  }
  scene.annotations = labelled.map((branch) => ({
    ...xyz(branch.middle), text: inert(label(branch)), name: String(branch.number),
    ax: branch.middle[0] > centre[0] ? -34 : 34, ay: labelLift(branch),
    arrowhead: 0, arrowwidth: 1,
    arrowcolor: colour("quiet"), bgcolor: branch === chosen ? colour("text") : "#0e1116cc",
    font: { size: 12, color: colour(branch === chosen ? "back" : "text") }, captureevents: true,
  }));
  return Plotly.react("tree", traces, { ...treeLayout, scene }, PLOT_CONFIG);
}

/** Draw the tree, and call `choose(branch, point)` when a vessel or its label is clicked. */
async function startTree(choose, redraw) {
  lookFrom("Front");
  const tree = await drawTree(), tip = byId("tip");
  let under = null, pressedAt = null;
  tree.on("plotly_hover", ({ points: [{ data, pointNumber }] }) => {
    under = data.meta.places()[Math.floor(pointNumber / SIDES)];
    tip.textContent = `${label(under.branch)} · ${fixed(netFlow(under.branch))} mL/s`;
    tip.hidden = false;
    tree.style.cursor = "pointer";
  });
  const leave = () => { under = null; tip.hidden = true; tree.style.cursor = ""; };
  tree.on("plotly_unhover", leave);
  tree.addEventListener("pointerleave", leave);
  tree.on("plotly_clickannotation", ({ annotation }) =>
    choose(scan.branches.find((branch) => String(branch.number) === annotation.name)));
  tree.addEventListener("pointermove", ({ clientX, clientY }) =>
    Object.assign(tip.style, { left: `${clientX + 14}px`, top: `${clientY + 14}px` }));
  // Plotly's own click in 3D also fires throughout a drag.
  tree.addEventListener("pointerdown", (event) => { pressedAt = event; }, true);
  tree.addEventListener("pointerup", (event) => {
    const moved = Math.hypot(event.clientX - pressedAt?.clientX, event.clientY - pressedAt?.clientY);
    if (under && moved < 4 && event.target.tagName === "CANVAS") choose(under.branch, under.point);
  }, true);
  byId("unnamed").onchange = redraw;
  byId("views").prepend(...Object.keys(VIEWS).map((view) =>
    element("button", { onclick() { lookFrom(view); redraw(); } }, view)));
}
