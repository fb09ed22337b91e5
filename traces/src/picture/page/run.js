// One run's data, the window of time that is shown, and words for both. `marks.rs` describes the rows.

const count = (number) => number.toLocaleString("en");

class Run {
  constructor(data) {
    Object.assign(this, data);
    // A margin keeps the first and the last mark off the edges.
    const margin = (this.span[1] - this.span[0]) / 50;
    this.whole = [this.span[0] - margin, this.span[1] + margin];
    [this.from, this.to] = this.whole;
    this.stuck = new Set(this.stuck);
    this.plots = [];
  }

  /** Shows `length` of time from `from`, as nearly as the run allows. */
  show(from, length) {
    const [first, last] = this.whole;
    length = Math.min(Math.max(length, 4), last - first);
    this.from = Math.min(Math.max(from, first), last - length);
    this.to = this.from + length;
    this.draw();
  }

  /** Scales the window, keeping still the point that is `share` of the way across. */
  zoom(factor, share = 0.5) {
    const before = this.to - this.from;
    const after = Math.min(Math.max(before * factor, 4), this.whole[1] - this.whole[0]);
    this.show(this.from + (before - after) * share, after);
  }

  pan(share) {
    this.show(this.from + (this.to - this.from) * share, this.to - this.from);
  }

  draw() {
    for (const plot of this.plots) plot.redraw();
  }

  label(rank) {
    return `${this.roles[rank] || "rank"} ${rank}`;
  }

  /** A time, precise enough to tell it from one that is `step` away. */
  time(ns, step = ns / 100) {
    if (this.untimed) return count(Math.round(ns));
    const [unit, size] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => ns >= size) ?? ["ns", 1];
    const digits = Math.ceil(Math.log10(size / Math.max(step, 1)));
    return `${(ns / size).toFixed(Math.max(digits, 0))} ${unit}`;
  }

  duration(ns) {
    return this.time(ns) + (this.untimed ? " steps" : "");
  }

  /** From when to when a message waited at its receiver; nothing if it never got there. */
  wait([, , [sent, arrived, given]]) {
    const since = this.from_arrival ? arrived : sent;
    return since === null ? null : [since, given ?? this.whole[1]];
  }

  describe(message) {
    const [from, to, [, , given], tag, size, site, bypassed] = message;
    const wait = this.wait(message);
    const fate = given === null ? "never received" : `waited ${this.duration(wait ? wait[1] - wait[0] : 0)}`;
    return `${this.label(from)} → ${this.label(to)}: ${count(size)} B, tag ${tag}\n${this.sites[site]}\n${fate}`
      + (bypassed ? `, passed over ${count(bypassed)} times` : "");
  }
}

/** The index of the last row that starts by `time`, or 0. */
function rowAt(rows, time) {
  let [low, high] = [0, rows.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (rows[middle][0] <= time) low = middle;
    else high = middle;
  }
  return low;
}

