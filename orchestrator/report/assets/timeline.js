// When each GPU did what: a chart for each run, since runs may be hours or machines apart.

const BAR_HEIGHT = 24;
// A narrower bar has no room for text, and laying out thousands of labels is slow.
const NARROW_PERCENT = 1;

function timeline(cells) {
  const hosts = new Map(data.hosts);
  const bars = cells.flatMap((cell) => cell.attempts.flatMap((attempt, index) => {
    const last = index === cell.attempts.length - 1;
    const status = last ? cell.status : attempt.cause ? "failed" : "passed";
    const devices = attempt.gpus.length ? attempt.gpus : ["CPU"];
    const nodeOf = (place) => attempt.nodes[Math.floor((place * attempt.nodes.length) / devices.length)] ?? attempt.node;
    const lanes = devices.map((device, place) => (attempt.node ? `${nodeOf(place)} ${device}` : device));
    return attempt.started ? lanes.map((lane) => ({ ...attempt, cell, lane, status })) : [];
  })).sort((a, b) => a.started - b.started);
  if (!bars.length) return el("p.card", {}, "No attempt recorded its time.");
  return [...groupBy(bars, (bar) => bar.origin)].map(([origin, members]) => chart(hosts.get(origin), members));
}

function chart(host, bars) {
  const start = bars[0].started;
  const span = bars.reduce((most, bar) => Math.max(most, bar.started + bar.seconds - start), 0.01);
  const lanes = [...groupBy(bars, (bar) => bar.lane)].sort(([a], [b]) => naturally(a, b));
  const ticks = [0, 1, 2, 3, 4].map((step) => el("span", {}, step ? duration((span * step) / 4) : "0"));
  return el("section.card", {},
    el("div.row", {}, el("h2", {}, host), el("span.faint", {}, new Date(start * 1000).toUTCString())),
    lanes.map(([name, members]) => lane(name, members, start, span)),
    el("div.lane", {}, el("span", {}), el("div.ticks", {}, ticks)));
}

// Cells that share a device at one time are stacked.
function lane(name, bars, start, span) {
  const ends = [];
  let busy = 0;
  const drawn = bars.map((bar) => {
    const end = bar.started + bar.seconds;
    busy += Math.max(0, end - Math.max(bar.started, ...ends));
    const free = ends.findIndex((until) => until <= bar.started);
    const level = free < 0 ? ends.length : free;
    ends[level] = end;
    const [left, width] = [bar.started - start, bar.seconds].map((seconds) => (100 * seconds) / span);
    const label = width > NARROW_PERCENT && `${looks.get(bar.status).symbol} ${bar.cell.id}`;
    return button(toned(bar.status), () => go({ cell: bar.cell.id }), label, {
      title: `${bar.cell.id}: ${bar.cause ?? bar.status}, ${duration(bar.seconds)}`,
      style: `left: ${left}%; width: ${width}%; top: ${level * BAR_HEIGHT}px`,
    });
  });
  return el("div.lane", {},
    el("div", {}, name, el("span.faint", {}, ` · ${Math.round((100 * busy) / span)}% busy`)),
    el("div.track", { style: `height: ${ends.length * BAR_HEIGHT}px` }, drawn));
}
