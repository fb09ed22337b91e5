// What happens at the chosen rank as a receiver: the depths of its queues, and the service of its senders.

const SENDERS_MAX = 16, SENDER_PITCH = 22;

/** How many of some intervals hold each time: the `times` at which that changes, the `depths` from then on, and the `peak`. */
function depthOf(intervals) {
  const lasting = intervals.filter(([from, to]) => from < to);
  const [starts, ends] = [0, 1].map((side) => Float64Array.from(lasting, (interval) => interval[side]).sort());
  const [times, depths] = [[-NONE], [0]];
  for (let started = 0, ended = 0; ; ) {
    const time = Math.min(starts[started] ?? NONE, ends[ended] ?? NONE);
    if (time === NONE) return { times, depths, peak: depths.reduce((a, b) => Math.max(a, b)) };
    while (starts[started] === time) started++;
    while (ends[ended] === time) ended++;
    times.push(time);
    depths.push(started - ended);
  }
}

const knownDepths = new WeakMap();

/** The depths of a rank's two queues: its unexpected messages, and its posted receives. */
function queueDepths(run, rank) {
  const inbox = run.inbox(rank);
  if (!knownDepths.has(inbox)) {
    knownDepths.set(inbox, [
      depthOf(run.ownMessages(rank).map((message) => [run.waitingSince(message), run.matched(message)])),
      depthOf(inbox.receives.map((receive) => [run.receives.posted_ns[receive], run.served(receive)])),
    ]);
  }
  return knownDepths.get(inbox);
}

const rowAt = (times, time) => firstWhere(0, times.length, (row) => times[row] > time) - 1;

class Depths extends Plot {
  constructor(run, view) {
    super(run, view, "depths", "The depths of the chosen rank's queues");
  }

  height() {
    return 84;
  }

  draw() {
    const { pen, run, view } = this;
    this.most = Math.max(1, ...view.runs.flatMap((run) => queueDepths(run, view.rank)).map((queue) => queue.peak));
    const y = (depth) => 80 - (72 * depth) / this.most;
    for (const depth of [0, this.most]) this.text(count(depth), this.left - 10, y(depth), { align: "right", colour: "faint" });
    queueDepths(run, view.rank).forEach(({ times, depths }, index) => {
      const outline = new Path2D();
      outline.moveTo(this.left, y(0));
      for (let x = this.left, row = rowAt(times, view.from); x <= this.right; x++) {
        // The greatest depth within each pixel, so that no peak is lost.
        let peak = depths[row];
        for (const next = this.timeAt(x + 1); times[row + 1] <= next; ) peak = Math.max(peak, depths[++row]);
        outline.lineTo(x, y(peak));
      }
      const colour = this.senderColour(2 - index);
      Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.5 }).stroke(outline);
      outline.lineTo(this.right, y(0));
      pen.globalAlpha = 0.12;
      pen.fill(outline);
      pen.globalAlpha = 1;
    });
  }

  tell(x) {
    const [unexpected, posted] = queueDepths(this.run, this.view.rank).map(({ times, depths }) => depths[rowAt(times, this.timeAt(x))]);
    return x < this.left ? null : [`${counted(unexpected, "message")} without a receive`, `${counted(posted, "receive")} without a message`];
  }
}

class Service extends Plot {
  constructor(run, view) {
    super(run, view, "service", "When each sender to the chosen rank waited, and when it was served");
    this.table = h("table", { className: "tallies" });
  }

  /** Picks the worst served of the senders to the chosen rank, and lists them. */
  list() {
    const { run, view } = this;
    const tallies = run.service.filter((tally) => tally.receiver === view.rank)
      .sort((a, b) => b.worst_bypass - a.worst_bypass || b.longest_wait_ns - a.longest_wait_ns);
    const shown = tallies.slice(0, SENDERS_MAX).sort((a, b) => a.sender - b.sender);
    this.senders = new Map(shown.map((tally) => [tally.sender, []]));
    for (const message of run.ownMessages(view.rank)) this.senders.get(run.messages.from[message])?.push(message);
    const row = (tally) => h("tr", { className: tallies.length > 1 && tally === tallies[0] && tally.worst_bypass > 0 ? "worst" : "" }, [
      rankLink(this, tally.sender), count(tally.messages), count(tally.unreceived), tally.messages > 0 ? run.duration(tally.mean_wait_ns) : "–",
      run.duration(tally.longest_wait_ns) + (tally.longest_is_unended ? ", and not over" : ""), count(tally.worst_bypass),
    ].map((cell) => h("td", {}, cell)));
    const heads = ["sender", "received", "left waiting", "mean wait", "longest wait", "worst bypass"];
    const rest = shown.length < tallies.length && h("tr", {}, h("td", { colSpan: heads.length }, `${count(tallies.length - shown.length)} more, better served`));
    fill(this.table, h("thead", {}, h("tr", {}, heads.map((head) => h("th", {}, head)))), h("tbody", {}, shown.map(row), rest));
  }

  height() {
    return this.senders.size * SENDER_PITCH;
  }

  draw() {
    const { run, left } = this;
    const width = Math.ceil(this.width);
    const pixel = (time) => clamp(Math.floor(this.x(time) - left), -1, width) + 1;
    [...this.senders].forEach(([sender, messages], index) => {
      const y = (index + 0.5) * SENDER_PITCH;
      // For each pixel, and one beyond either edge: how many waits begin less how many end, and whether one is taken.
      const [change, taken] = [new Int32Array(width + 3), new Uint8Array(width + 2)];
      for (const message of messages) {
        const [since, until] = [pixel(run.waitingSince(message)), pixel(run.messages.received_ns[message])];
        change[Math.min(since, until)]++;
        change[until + 1]--;
        taken[until] = 1;
      }
      this.lane(sender, y);
      for (let x = 1, waiting = change[0]; x <= width; x++) {
        waiting += change[x];
        if (taken[x] || waiting > 0) this.bar(left + x - (taken[x] ? 2 : 1), left + x, y, 16, this.senderColour(sender), taken[x] ? 1 : 0.22);
      }
    });
  }

  /** The oldest message of a sender that waits at that time. */
  markAt(x, y, reach) {
    const { run } = this;
    const messages = x < this.left ? [] : [...this.senders.values()][Math.floor(y / SENDER_PITCH)] ?? [];
    const waitsNear = (slack) => messages.find((message) => this.x(run.waitingSince(message)) <= x + slack && this.x(run.messages.received_ns[message]) >= x - slack);
    const index = waitsNear(0) ?? waitsNear(reach);
    return index === undefined ? null : { kind: "messages", index };
  }
}

