// What happens at one receiver: the depths of its queues, and the service of its senders.

const SENDERS_MAX = 32, SENDER_PITCH = 22;

class Depths extends Plot {
  height() {
    return 90;
  }

  draw() {
    const { pen, run } = this;
    const rows = run.depths[run.focus];
    const [first, last] = [rowAt(rows, run.from), rowAt(rows, run.to)];
    // The greatest depth within each pixel, so that no peak is lost.
    const peaks = [1, 2].map((column) => {
      const peak = new Uint32Array(Math.ceil(this.width));
      for (let index = first; index <= last && index < rows.length; index++) {
        const to = Math.min(this.x(rows[index + 1]?.[0] ?? run.to) - LEFT, peak.length - 1);
        for (let x = Math.max(Math.floor(this.x(rows[index][0]) - LEFT), 0); x <= to; x++) {
          peak[x] = Math.max(peak[x], rows[index][column]);
        }
      }
      return peak;
    });
    const most = Math.max(1, ...peaks[0], ...peaks[1]);
    const y = (depth) => 84 - (76 * depth) / most;
    for (const depth of [0, most]) this.text(count(depth), LEFT - 8, y(depth), "right", "faint");
    peaks.forEach((peak, index) => {
      Object.assign(pen, { strokeStyle: this.senderColour(2 - index), lineWidth: 1.5 });
      pen.beginPath();
      peak.forEach((depth, x) => pen.lineTo(LEFT + x, y(depth)));
      pen.stroke();
    });
  }

  tell(x) {
    const rows = this.run.depths[this.run.focus];
    const row = rows[rowAt(rows, this.timeAt(x))];
    const [, unexpected, posted] = row?.[0] <= this.timeAt(x) ? row : [0, 0, 0];
    return `${count(unexpected)} messages without a receive\n${count(posted)} receives without a message`;
  }
}

class Service extends Plot {
  constructor(run, canvas, table) {
    super(run, canvas);
    this.table = table;
    this.refocus();
  }

  /** Picks the worst served of the senders to the rank in focus, and lists them. */
  refocus() {
    const { run } = this;
    const tallies = run.service.filter((tally) => tally.receiver === run.focus)
      .sort((a, b) => b.worst_bypass - a.worst_bypass || b.longest_wait_ns - a.longest_wait_ns);
    const shown = tallies.slice(0, SENDERS_MAX).sort((a, b) => a.sender - b.sender);
    this.senders = new Map(shown.map((tally) => [tally.sender, []]));
    for (const message of run.messages) if (message[1] === run.focus) this.senders.get(message[0])?.push(message);
    const rows = shown.map((tally) => [
      run.label(tally.sender), count(tally.messages), run.duration(tally.mean_wait_ns),
      run.duration(tally.longest_wait_ns), count(tally.worst_bypass),
    ]);
    if (shown.length < tallies.length) rows.push([`${count(tallies.length - shown.length)} more, better served`]);
    this.table.replaceChildren();
    for (const cells of rows) {
      const row = this.table.insertRow();
      for (const cell of cells) row.insertCell().textContent = cell;
    }
  }

  height() {
    return this.senders.size * SENDER_PITCH;
  }

  draw() {
    const width = Math.ceil(this.width);
    const pixel = (time) => Math.min(Math.max(Math.floor(this.x(time) - LEFT), -1), width) + 1;
    [...this.senders].forEach(([sender, messages], index) => {
      const y = (index + 0.5) * SENDER_PITCH;
      // For each pixel, and one beyond either edge: how many waits begin less how many end, and whether one is taken.
      const [change, taken] = [new Int32Array(width + 3), new Uint8Array(width + 2)];
      for (const message of messages) {
        const wait = this.run.wait(message);
        if (wait) {
          change[pixel(wait[0])]++;
          change[pixel(wait[1]) + 1]--;
        }
        if (message[2][2] !== null) taken[pixel(message[2][2])] = 1;
      }
      this.lane(sender, y);
      for (let x = 1, waiting = change[0]; x <= width; x++) {
        waiting += change[x];
        this.pen.globalAlpha = taken[x] ? 1 : 0.2;
        if (taken[x] || waiting > 0) this.bar(LEFT + x - 1, LEFT + x, y, 16, this.senderColour(sender));
      }
      this.pen.globalAlpha = 1;
    });
  }

  tell(x, y) {
    const messages = [...this.senders.values()][Math.floor(y / SENDER_PITCH)] ?? [];
    const waiting = messages.find((message) => {
      const wait = this.run.wait(message);
      return wait && this.x(wait[0]) <= x + 2 && this.x(wait[1]) >= x - 2;
    });
    return waiting ? this.run.describe(waiting) : "";
  }
}

