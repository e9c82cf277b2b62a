// Cross-sections: the anatomy or the velocity, with the mask's outline over it.

const { side: SIDE, levels: LEVELS } = scan.sections;
const [MAGNITUDE, VELOCITY, OWN_MASK, OTHER_MASK] = [0, 1, 2, 3];
const SHADES = [
  [[0, 0, 0], [255, 255, 255]],
  [[170, 225, 255], [30, 110, 220], [12, 12, 16], [215, 60, 40], [255, 215, 170]],
].map((stops) => Array.from({ length: LEVELS + 1 }, (_, level) => blend(stops, level / LEVELS)));
const OUTLINES = [[OTHER_MASK, [90, 220, 170]], [OWN_MASK, [255, 213, 74]]];

let sectionCount = 0;
for (const branch of scan.branches) {
  branch.firstSection = sectionCount;
  sectionCount += branch.planes.point.length;
}

/** One channel of a section, interpolated to `size` × `size`. */
function enlarged(branch, plane, channel, size) {
  const start = ((branch.firstSection + plane) * 4 + channel) * SIDE * SIDE;
  const step = (SIDE - 1) / size;
  return new Float32Array(size * size).map((_, index) => {
    const x = (index % size + 0.5) * step, y = (Math.floor(index / size) + 0.5) * step;
    const at = start + Math.floor(y) * SIDE + Math.floor(x), u = x % 1, v = y % 1;
    const row = (from) => pixels[from] * (1 - u) + pixels[from + 1] * u;
    return row(at) * (1 - v) + row(at + SIDE) * v;
  });
}

function drawSection(canvas, branch, plane, channel, withMask) {
  const size = canvas.width, image = new ImageData(size, size);
  image.data.fill(255);
  enlarged(branch, plane, channel, size).forEach((level, index) =>
    image.data.set(SHADES[channel][Math.round(level)], 4 * index));
  const width = Math.ceil(size / 160);
  for (const [mask, rgb] of withMask ? OUTLINES : []) {
    const inside = enlarged(branch, plane, mask, size).map((level) => level > LEVELS / 2);
    inside.forEach((here, index) => {
      const right = index % size + width < size ? inside[index + width] : here;
      const below = inside[index + width * size] ?? here;
      if (right !== here || below !== here) image.data.set(rgb, 4 * index);
    });
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}
