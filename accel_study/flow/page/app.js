// What is selected, and the panels that show it.

// The file holds no path, since paths can name patients. Its folder's name is read only here.
const title = scan.subject ?? decodeURIComponent(location.pathname.split("/").at(-2) || "flow");
const editsName = `${title}_edits.yaml`;
let chosen = null, plane = 0, treeTimer = null;

const nameRank = ({ names: [name] }) => scan.known_names.indexOf(name) + 1 || Infinity;
const namedBranches = () => scan.branches.filter((branch) => branch.names.length)
  .sort((a, b) => nameRank(a) - nameRank(b) || a.number - b.number);
const otherBranches = () => scan.branches.filter((branch) => !branch.names.length)
  .sort((a, b) => (netFlow(b) ?? 0) - (netFlow(a) ?? 0));
const plusMinus = (reach) => `± ${fixed(reach)} mL/s`;

const qualityTitle = (key) => key.slice("quality_".length).replace(/^[sv]nr$/, (word) => word.toUpperCase())
  .replace(/_cm_s$/, " (cm/s)")
  .replace(/_bpm$/, " (bpm)").replaceAll("_", " ").replace(/^./, (letter) => letter.toUpperCase());

function showList() {
  const entry = (branch) => {
    const dot = element("i", { style: `background: ${flowColour(branch)}` });
    const className = isRenamed(branch) || changedPlanes(branch).length ? "changed" : "";
    return element("button", { ariaCurrent: branch === chosen, onclick: () => choose(branch) },
      dot, element("span", { className }, label(branch)), element("small", {}, fixed(netFlow(branch))));
  };
  const group = (heading, branches) =>
    branches.length ? [element("h3", {}, heading), ...branches.map(entry)] : [];
  byId("list").replaceChildren(
    element("button", { ariaCurrent: !chosen, onclick: () => choose(null) }, "The whole scan"),
    ...group("Named", namedBranches()), ...group("Unnamed", otherBranches()));
  byId("list").querySelector("[aria-current=true]").scrollIntoView({ block: "nearest" });
  const count = changeCount();
  byId("save").disabled = !count && !hasUnsavedEdits();
  byId("save").textContent = count ? `Save ${count} edit${count > 1 ? "s" : ""}` : "Save edits";
  if (hasUnsavedEdits()) byId("saved").hidden = true;
}

function showHeader() {
  const s = scan.summary;
  document.title = `${title} · flow`;
  byId("title").textContent = title;
  byId("notice").textContent = scan.notice;
  showFigures(byId("totals"), [
    ["Total cerebral flow", fixed(s.total_cerebral_flow_ml_s), plusMinus(s.total_cerebral_flow_uncertainty_ml_s)],
    [`Venous outflow, ${s.venous_outflow_from}`, fixed(s.venous_outflow_ml_s), plusMinus(s.venous_outflow_uncertainty_ml_s)],
    ["Pulse wave velocity", fixed(s.pulse_wave_velocity_m_s, 1),
      `(${fixed(s.pulse_wave_velocity_low_m_s, 1)} to ${fixed(s.pulse_wave_velocity_high_m_s, 1)}) m/s`],
    ["Imbalance at junctions", fixed(s.junction_imbalance_percent, 1), "%"],
    ["Heart rate", fixed(scan.cycle_s ? 60 / scan.cycle_s : null, 0), "bpm"],
  ]);
  Object.assign(byId("flags"), { textContent: `Check this scan: ${s.flags}.`, hidden: !s.flags });
  byId("withheld").textContent = s.pulse_wave_withheld && `No velocity is given: ${s.pulse_wave_withheld}.`;
  const quality = Object.entries(s).filter(([key, value]) => /^quality_(?!flags)/.test(key) && value !== null);
  byId("quality").append(...quality.map(([key, value]) => element("tr", {},
    element("td", {}, qualityTitle(key)),
    element("td", {}, String(typeof value === "number" ? +value.toPrecision(3) : value)))));
  byId("names").append(...scan.known_names.map((value) => element("option", { value })));
}

function showVessel() {
  const f = chosen.figures, named = scan.vessels.find((row) => row.branch === chosen.number) ?? {};
  const isAutomatic = automaticNames.includes(chosen.names[0]) && !isRenamed(chosen);
  const source = isAutomatic ? `${fixed(100 * named.name_confidence, 0)}% sure of the name` : "your name";
  const partOf = chosen.part_of.length && !isRenamed(chosen) && `also ${chosen.part_of.join("+")}`;
  byId("name").value = chosen.names.join("+");
  byId("origin").textContent = [`Branch ${chosen.number}`, chosen.names.length ? source : partOf].filter(Boolean).join(" · ");
  showFigures(byId("figures"), [
    ["Net flow", fixed(f.net_flow_ml_s), plusMinus(f.net_flow_uncertainty_ml_s)],
    ["Peak velocity", fixed(f.peak_velocity_cm_s, 0), "cm/s"],
    ["Area", fixed(f.area_mm2, 1), "mm²"],
    ["Pulsatility index", fixed(f.pulsatility_index)],
    ["Time of peak", fixed(f.time_of_peak_s && 1000 * f.time_of_peak_s, 0), "ms"],
    [`Damping from ${named.upstream}`, fixed(named.damping_factor)],
  ]);
  byId("strip").replaceChildren(...chosen.planes.point.map((_, index) => {
    const canvas = element("canvas", { width: 56, height: 56, onclick: () => showPlane(index) });
    drawSection(canvas, chosen, index, MAGNITUDE, true);
    return canvas;
  }));
}

function showPlane(index) {
  const { point, rejected, flow_ml_s, area_mm2 } = chosen.planes;
  plane = Math.min(Math.max(index, 0), point.length - 1);
  const captions = {
    anatomy: `Magnitude, ${fixed(chosen.width_mm, 0)} mm across`,
    velocity: `Mean velocity, ±${fixed(chosen.top_cm_s, 0)} cm/s`,
  };
  for (const [id, channel] of [["anatomy", MAGNITUDE], ["velocity", VELOCITY]]) {
    drawSection(byId(id), chosen, plane, channel, byId("outline").checked);
    byId(id).className = rejected[plane] ? "rejected" : "";
    byId(id).nextElementSibling.textContent = captions[id];
  }
  const strip = byId("strip"), thumbnails = [...strip.children];
  thumbnails.forEach((canvas, at) =>
    Object.assign(canvas, { ariaCurrent: at === plane, className: rejected[at] ? "rejected" : "" }));
  strip.scrollLeft = (plane + 0.5) * strip.scrollWidth / point.length - strip.clientWidth / 2;
  byId("plane").textContent =
    `${plane + 1} of ${point.length} · ${fixed(flow_ml_s[plane])} mL/s · ${fixed(area_mm2[plane], 1)} mm²`;
  byId("reject").textContent = rejected[plane] ? "Restore plane" : "Reject plane";
  const kept = flow_ml_s.filter((_, at) => !rejected[at]);
  byId("preview").hidden = !changedPlanes(chosen).length;
  byId("preview").textContent = kept.length
    ? `With your edits the net flow is about ${fixed(median(kept))} mL/s.`
    : "With every plane rejected, this vessel will have no figures.";
  plotWaveform(chosen, plane);
  plotAlong(chosen, plane).then((along) => {
    along.removeAllListeners("plotly_click");
    along.on("plotly_click", ({ points }) => showPlane(points[0].pointNumber));
  });
  redrawTree();
}

// A large tree is slow to draw, so it waits until the keys are at rest.
function redrawTree() {
  clearTimeout(treeTimer);
  treeTimer = setTimeout(() => drawTree(chosen, plane), 100);
}

/** Open `branch` at the plane nearest its centreline's `point`, or with null the whole scan. */
function choose(branch, point) {
  byId("name").blur();
  chosen = branch;
  byId("vessel").hidden = !branch;
  byId("overview").hidden = Boolean(branch);
  showList();
  if (!branch) {
    const named = namedBranches();
    plotAll(named.length ? named : otherBranches().slice(0, 12));
    plotArrivals();
    return redrawTree();
  }
  const points = branch.planes.point, target = point ?? points[points.length >> 1];
  const gaps = points.map((at) => Math.abs(at - target));
  showVessel();
  showPlane(gaps.indexOf(Math.min(...gaps)));
}

function step(by) {
  const order = [null, ...namedBranches(), ...otherBranches()];
  choose(order[(order.indexOf(chosen) + by + order.length) % order.length]);
}

byId("name").onchange = ({ target }) => {
  rename(chosen, target.value);
  // The list is rebuilt only after the click that may have ended the typing has reached it.
  const refresh = () => setTimeout(() => { showList(); if (chosen) showVessel(), showPlane(plane); });
  if (document.querySelector(":active:not(html, body)")) addEventListener("click", refresh, { once: true });
  else refresh();
};
byId("reject").onclick = () => {
  chosen.planes.rejected[plane] = !chosen.planes.rejected[plane];
  showList();
  showPlane(plane);
};
byId("outline").onchange = () => showPlane(plane);
byId("save").onclick = () => {
  saveEdits(editsName);
  byId("command").textContent = `--edits "${editsName}" --overwrite`;
  byId("saved").hidden = false;
};
addEventListener("beforeunload", (event) => hasUnsavedEdits() && event.preventDefault());
addEventListener("keydown", (event) => {
  if (event.target === byId("name")) {
    if (event.key === "Escape") event.target.value = chosen.names.join("+");
    return void (["Enter", "Escape"].includes(event.key) && event.target.blur());
  }
  const keys = { ArrowUp: () => step(-1), ArrowDown: () => step(1), Escape: () => choose(null) };
  if (chosen) {
    Object.assign(keys, {
      ArrowLeft: () => showPlane(plane - 1), ArrowRight: () => showPlane(plane + 1),
      r: () => byId("reject").click(), m: () => byId("outline").click(),
    });
  }
  const action = keys[event.key] ?? keys[event.key.toLowerCase()];
  if (action && !(event.ctrlKey || event.metaKey || event.altKey)) event.preventDefault(), action();
});

showHeader();
await startTree(choose, redrawTree);
choose(null);
document.body.dataset.ready = "";
