// The scan's data, and what every part of the page uses. Text is only ever set as text.

const byId = (id) => document.getElementById(id);

function unpack(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

const scan = await unpack("data").json();
const pixels = new Uint8Array(await unpack("pixels").arrayBuffer());
const isCine = scan.branches[0].planes.waveform[0].length > 1;

const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue(`--${name}`).trim();

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const fixed = (value, digits = 2) => value?.toFixed(digits) ?? "–";
const netFlow = (branch) => branch.figures.net_flow_ml_s;
const label = (branch) => branch.names.join("+") || `Branch ${branch.number}`;

// Plotly reads a few HTML tags in its text, and turns entities back into their characters.
const inert = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The [r, g, b] at `share`, from 0 to 1, of the way through evenly spaced `stops`. */
function blend(stops, share) {
  const place = Math.min(Math.max(share, 0), 0.9999) * (stops.length - 1);
  const [low, high] = [stops[Math.floor(place)], stops[Math.floor(place) + 1]];
  return low.map((part, index) => part + (high[index] - part) * (place % 1));
}

/** Fill a list with [title, value, small print] for each figure that has a value. */
function showFigures(list, figures) {
  const known = figures.filter(([, value]) => value !== "–");
  list.replaceChildren(...known.map(([title, value, rest]) => element("div", {},
    element("dt", {}, title), element("dd", {}, value, " ", element("small", {}, rest ?? "")))));
}
