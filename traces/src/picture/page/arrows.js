// Which arrows the sequence chart has, and where. Each has its `mark`, its `ends` in pixels and a `colour`.

const ARROWS_MAX = 2500, PACKETS_MAX = 160;
/** With at most so many messages in view, each has a label, and a line for its wait at the receiver. */
const LABELLED_MAX = 40;

/**
 * The messages in view, or a sample of them: every sender and receiver keep their share, spread evenly over the time.
 * Also gives how many are in view, and some that arrived earlier and still wait.
 */
function messagesInView({ run, view }, concerns) {
  const { from, to, sent_ns } = run.messages;
  const [all, waiting] = [[], []];
  const pair = (message) => from[message] * view.ranks + to[message];
  for (let message = 0; message < sent_ns.length && sent_ns[message] <= view.to; message++) {
    if (!concerns(from[message], to[message])) continue;
    const landed = run.landed(message);
    if ((landed === NONE ? sent_ns[message] : landed) >= view.from) all.push(message);
    else if (waiting.length < LABELLED_MAX && landed !== NONE && run.matched(message) >= view.from) waiting.push(message);
  }
  if (all.length <= ARROWS_MAX) return { shown: all, total: all.length, waiting };
  // A pair shows its first message in each slice of time. The pairs' slices are staggered, or the sample would look like bursts.
  const pairs = new Map([...new Set(all.map(pair))].map((key, place) => [key, { place, slice: null }]));
  const length = ((view.to - view.from) * pairs.size) / ARROWS_MAX;
  const shown = all.filter((message) => {
    const sampled = pairs.get(pair(message));
    const before = sampled.slice;
    sampled.slice = Math.floor(sent_ns[message] / length + sampled.place / pairs.size);
    return sampled.slice !== before;
  });
  return { shown, total: all.length, waiting };
}

/** The packets or the datagrams in view, or null if there are too many to draw. */
function linkRowsInView({ view }, { from, to, sent_ns, at_ns }, concerns) {
  const rows = [];
  for (let index = 0; index < at_ns.length; index++) {
    if (at_ns[index] >= view.from && sent_ns[index] <= view.to && concerns(from[index], to[index]) && rows.push(index) > PACKETS_MAX) return null;
  }
  return rows;
}

/** The ends of an arrow from the edge of one rank's calls to the edge of another's. */
function endsOf(chart, from, to, start, end) {
  const edge = (Math.sign(chart.y(to) - chart.y(from)) * chart.barHeight) / 2;
  return [chart.x(start), chart.y(from) + edge, chart.x(end), chart.y(to) - edge];
}

const halved = ([x0, y0, x1, y1]) => [x0, y0, (x0 + x1) / 2, (y0 + y1) / 2];

/** A message that never arrives has a broken arrow that stops short. `packet` names the one that carried its envelope. */
function messageArrow(chart, index, packet) {
  const { run } = chart;
  const { from, to, sent_ns, tag, site } = run.messages;
  const [isOwn, landed] = [tag[index] !== NONE, run.landed(index)];
  const ends = endsOf(chart, from[index], to[index], sent_ns[index], landed === NONE ? sent_ns[index] : landed);
  if (landed === NONE) ends.splice(2, 2, ends[0] + 24, ends[1] + (ends[3] - ends[1]) * 0.8);
  const { line } = run.sites[site[index]];
  return {
    mark: { kind: "messages", index }, ends, isBroken: landed === NONE,
    colour: isOwn ? chart.senderColour(from[index]) : chart.colour("packet"),
    label: isOwn ? [packet, run.contents(index), line && `line ${line}`].filter(Boolean).join(", ") : "collective",
    waitsUntil: isOwn && landed !== NONE && run.matched(index) > landed ? chart.x(run.matched(index)) : null,
  };
}

function packetArrow(chart, index) {
  const { from, to, sent_ns, at_ns, kind } = chart.run.packets;
  const ends = endsOf(chart, from[index], to[index], sent_ns[index], at_ns[index]);
  return { mark: { kind: "packets", index }, ends, colour: chart.colour("packet"), label: chart.run.words[kind[index]], isMinor: true };
}

/** A lost datagram's arrow stops half way, and a timeout is a tick across its rank's lane. */
function datagramArrow(chart, index) {
  const { words, datagrams: { from, to, sent_ns, at_ns, event, header } } = chart.run;
  const [name, ends] = [words[event[index]], endsOf(chart, from[index], to[index], sent_ns[index], at_ns[index])];
  const arrow = { mark: { kind: "datagrams", index }, colour: chart.colour(name === "arrived" ? "packet" : "alarm"), isMinor: true };
  if (header[index] === NONE) return { ...arrow, ends: [ends[2], chart.y(to[index]) - 16, ends[2], chart.y(to[index]) + 16], label: name, isHeadless: true };
  const label = words[header[index]] + (name === "arrived" ? "" : ` ${name}`);
  return { ...arrow, ends: name === "lost" ? halved(ends) : ends, label, isHeadless: name === "lost" };
}

/** The chart's arrows, and a sentence about them. The messages of `always` are among them even where others are left out. */
function arrowsOf(chart, always) {
  const { run, view } = chart;
  const [listed, inView] = [new Uint8Array(view.ranks), new Uint8Array(view.ranks)];
  for (const rank of view.laneRanks) listed[rank] = 1;
  for (const rank of chart.shownRanks()) inView[rank] = 1;
  const { followed } = view;
  const concerns = (from, to) => listed[from] && listed[to] && (inView[from] || inView[to]) && (followed === null || from === followed || to === followed);
  const { shown, total, waiting } = messagesInView(chart, concerns);
  const isLabelled = total <= LABELLED_MAX;
  const kind = run.datagrams.length > 0 ? "datagrams" : "packets";
  const rows = view.packets ? linkRowsInView(chart, run[kind], concerns) : [];
  const { from, to, arrived_ns } = run.messages;
  const envelopes = new Map();
  const minor = kind === "datagrams" ? (rows ?? []).map((index) => datagramArrow(chart, index)) : (rows ?? []).flatMap((index) => {
    const { packets } = run;
    if (packets.arrived_ns[index] === NONE) return packetArrow(chart, index);
    envelopes.set(`${packets.from[index]} ${packets.to[index]} ${packets.arrived_ns[index]}`, run.words[packets.kind[index]]);
    return [];
  });
  const messages = new Set([...(isLabelled ? waiting : []), ...shown, ...always.filter((message) => listed[from[message]] && listed[to[message]])]);
  const major = [...messages].map((index) => messageArrow(chart, index, envelopes.get(`${from[index]} ${to[index]} ${arrived_ns[index]}`)));
  let caption = `${counted(total, "message")} in view`;
  if (shown.length < total) caption += `, of which ${count(shown.length)} are drawn: some between every two ranks that have any`;
  if (rows === null) caption += `. Zoom in for their ${kind}`;
  else if (minor.length > 0) caption += kind === "packets" ? ". Grey arrows are the library's own packets" : ". Thin arrows are datagrams: red if lost, duplicated or overtaken, as are timeouts";
  return { arrows: [...major, ...minor], caption: `${caption}.`, isLabelled };
}

/** How far a point is from an arrow. */
function distanceTo({ ends: [x0, y0, x1, y1] }, x, y) {
  const along = clamp(((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2 || 1), 0, 1);
  return Math.hypot(x0 + along * (x1 - x0) - x, y0 + along * (y1 - y0) - y);
}

