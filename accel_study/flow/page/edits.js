// The user's changes, kept as world points so that they outlast a new mask.

const givenNames = new Map(Object.entries(scan.edits.names));
const automaticNames = scan.vessels.map((row) => row.vessel).filter((name) => !givenNames.has(name));
const sameName = (a, b) => a.toLowerCase() === b.toLowerCase();
for (const branch of scan.branches) {
  branch.measured = { names: [...branch.names], rejected: [...branch.planes.rejected] };
}

const isRenamed = (branch) => branch.names.join() !== branch.measured.names.join();
const changedPlanes = (branch) =>
  branch.planes.rejected.filter((rejected, plane) => rejected !== branch.measured.rejected[plane]);

/** Give `branch` the name `text`, which any other branch loses. Empty text removes its name. */
function rename(branch, text) {
  const typed = text.replace(/\p{C}/gu, "").replace(/\s+/g, " ").trim();
  const name = scan.known_names.find((known) => sameName(known, typed)) ?? typed;
  for (const other of scan.branches) other.names = other.names.filter((old) => !sameName(old, name));
  branch.names = name ? [name] : [];
}

const changeCount = () =>
  scan.branches.reduce((sum, branch) => sum + isRenamed(branch) + changedPlanes(branch).length, 0);

/** The file that `accel-study flow --edits` takes. JSON's strings and lists are YAML too. */
function editsFile() {
  const names = new Map(givenNames);
  const renamed = scan.branches.filter(isRenamed);
  for (const name of renamed.flatMap((branch) => branch.measured.names)) names.set(name, null);
  for (const branch of renamed) {
    for (const name of branch.names) {
      for (const old of names.keys()) if (sameName(old, name)) names.delete(old);
      names.set(name, branch.middle);
    }
  }
  const rejected = scan.branches.flatMap(({ line, planes }) =>
    planes.point.filter((_, plane) => planes.rejected[plane]).map((point) => line.points[point]));
  const json = JSON.stringify;
  return [
    "# For accel-study flow --edits. Points are x, y, z in mm; null takes a name away.",
    `format_version: ${scan.edits.format_version}`,
    `scan: ${json(scan.edits.scan)}`,
    "names:",
    ...[...names].map(([name, point]) => `  ${json(name)}: ${json(point)}`),
    "rejected_planes:",
    ...rejected.map((point) => `  - ${json(point)}`),
    "",
  ].join("\n");
}

let savedFile = editsFile();
const hasUnsavedEdits = () => editsFile() !== savedFile;

function saveEdits(name) {
  savedFile = editsFile();
  const href = URL.createObjectURL(new Blob([savedFile], { type: "application/yaml" }));
  element("a", { href, download: name }).click();
}
