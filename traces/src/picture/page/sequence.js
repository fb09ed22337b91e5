// The sequence chart: a lane of calls for each rank, with messages between them, or packets once they fit.

const LANES_MAX = 64, ARROWS_MAX = 3000, PACKETS_MAX = 160, PACKET_LABELS_MAX = 40, TOP = 16;

class Sequence extends Plot {
  constructor(run, canvas, detail) {
    super(run, canvas);
    this.detail = detail;
    this.lanes = Math.min(run.roles.length, LANES_MAX);
    this.pitch = Math.min(Math.max(Math.floor(360 / this.lanes), 13), 64);
    this.first = Math.min(run.cycle[0] ?? run.focus, run.roles.length - this.lanes);
  }

  height() {
    return TOP + this.lanes * this.pitch;
  }

  y(rank) {
    return TOP + (rank - this.first + 0.5) * this.pitch;
  }

  draw() {
    const { run } = this;
    const shown = (rank) => rank >= this.first && rank < this.first + this.lanes;
    for (let rank = this.first; shown(rank); rank++) this.drawCalls(rank);
    const packets = run.packets.filter(([from, to, at, age]) =>
      at >= run.from && at - age <= run.to && (shown(from) || shown(to)));
    [this.arrows, this.labels] = [[], []];
    const datagrams = run.datagrams.filter(([from, to, sent, at]) =>
      at >= run.from && sent <= run.to && (shown(from) || shown(to)));
    if (datagrams.length > 0 && datagrams.length <= PACKETS_MAX) {
      this.addDatagrams(datagrams);
    } else if (packets.length > 0 && packets.length <= PACKETS_MAX && datagrams.length === 0) {
      for (const [from, to, at, age, kind, size] of packets) {
        const tell = () => `${kind} from ${run.label(from)} to ${run.label(to)}: ${count(size)} B of payload`;
        this.addArrow(from, to, at - age, at, tell, packets.length <= PACKET_LABELS_MAX && kind);
      }
      this.detail.textContent = `Arrows are the engine's ${count(packets.length)} packets.`;
    } else {
      this.addMessages(shown);
      if (datagrams.length > 0) this.detail.textContent += " Zoom in for their datagrams.";
      else if (packets.length > 0) this.detail.textContent += " Zoom in for their packets.";
    }
    this.clipped(() => {
      for (const arrow of this.arrows) this.drawArrow(arrow);
      if (run.repeats) this.text("repeats for ever", Math.max(this.x(run.repeats[0]), LEFT) + 4, TOP / 2, "left", "alarm");
    });
    this.drawCycle();
  }

  drawCalls(rank) {
    const { run } = this;
    const [calls, y, height] = [run.calls[rank], this.y(rank), Math.min(this.pitch - 4, 14)];
    this.lane(rank, y);
    for (let index = rowAt(calls, run.from); index < calls.length && calls[index][0] <= run.to; ) {
      const [start, length, , kind] = calls[index];
      const [from, to] = [this.x(start), this.x(start + length)];
      this.bar(from, to - 0.5, y, height, this.colour(`call${kind}`));
      // Calls within the pixel just painted cannot be seen.
      index = Math.max(index + 1, rowAt(calls, this.timeAt(from + 1)));
    }
    if (run.stuck.has(rank) && calls.length > 0) {
      this.bar(this.x(calls.at(-1)[0]), LEFT + this.width, y, height, this.colour("alarm"));
    }
  }

  addMessages(shown) {
    const { run } = this;
    const end = ([sent, arrived, given]) => arrived ?? given ?? Math.max(sent, run.span[1]);
    const messages = run.messages.filter(([from, to, times]) =>
      times[0] <= run.to && end(times) >= run.from && (shown(from) || shown(to)));
    const stride = Math.max(Math.ceil(messages.length / ARROWS_MAX), 1);
    for (let index = 0; index < messages.length; index += stride) {
      const [from, to, times] = messages[index];
      this.addArrow(from, to, times[0], end(times), () => run.describe(messages[index]));
    }
    this.detail.textContent = `Arrows are ${stride > 1 ? `one in ${count(stride)} of ` : ""}${count(messages.length)} messages.`;
  }

  /** A lost datagram's arrow stops half way, and a timeout is a tick across its rank's lane. */
  addDatagrams(datagrams) {
    const { run } = this;
    for (const [from, to, sent, at, event, header] of datagrams) {
      const [x0, y0, x1, y1] = [this.x(sent), this.y(from), this.x(at), this.y(to)];
      const name = header === null ? event : run.headers[header] + (event === "arrived" ? "" : ` ${event}`);
      const label = datagrams.length <= PACKET_LABELS_MAX && name;
      if (header === null) {
        const tell = () => `The timer of ${run.label(to)} for ${run.label(from)} fires`;
        this.arrows.push({ ends: [x1, y1 - 12, x1, y1 + 12], from: to, tell, label, alarm: true, headless: true });
      } else {
        const lost = event === "lost";
        const ends = lost ? [x0, y0, (x0 + x1) / 2, (y0 + y1) / 2] : [x0, y0, x1, y1];
        const tell = () => `${run.headers[header]} from ${run.label(from)} to ${run.label(to)}: ${event}`;
        this.arrows.push({ ends, from, tell, label, alarm: event !== "arrived", headless: lost });
      }
    }
    this.detail.textContent = "Arrows are the reliability layer's datagrams. Losses, duplicates, overtaken ones and timeouts are red.";
  }

  addArrow(from, to, start, end, tell, label) {
    this.arrows.push({ ends: [this.x(start), this.y(from), this.x(end), this.y(to)], from, tell, label });
  }

  drawArrow({ ends: [x0, y0, x1, y1], from, label, alarm, headless }) {
    const { pen } = this;
    const sparse = this.arrows.length <= 200;
    const colour = alarm ? this.colour("alarm") : this.senderColour(from);
    Object.assign(pen, { strokeStyle: colour, fillStyle: colour });
    pen.lineWidth = sparse ? 1.2 : 0.5;
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    pen.stroke();
    if (sparse && !headless) this.drawHead(x1, y1, Math.atan2(y1 - y0, x1 - x0));
    if (label) this.drawLabel(label, (x0 + 2 * x1) / 3 + 4, (y0 + 2 * y1) / 3);
  }

  /** Leaves out a label that would cover another. */
  drawLabel(label, x, y) {
    const right = x + this.pen.measureText(label).width;
    if (this.labels.some((other) => Math.abs(other.y - y) < 12 && other.x < right && x < other.right)) return;
    this.labels.push({ x, right, y });
    this.text(label, x, y, "left");
  }

  drawHead(x, y, angle) {
    this.pen.beginPath();
    this.pen.moveTo(x, y);
    for (const side of [-0.4, 0.4]) this.pen.lineTo(x - 8 * Math.cos(angle + side), y - 8 * Math.sin(angle + side));
    this.pen.fill();
  }

  /** In the right margin, an arrow from each rank of the wait-for cycle to the one that it waits for. */
  drawCycle() {
    const { pen, run } = this;
    const x = LEFT + this.width + 2;
    Object.assign(pen, { strokeStyle: this.colour("alarm"), fillStyle: this.colour("alarm"), lineWidth: 1.5 });
    run.cycle.forEach((rank, index) => {
      const [from, to] = [this.y(rank) + 3, this.y(run.cycle[(index + 1) % run.cycle.length]) - 3];
      const bend = x + (from < to ? 22 : 52);
      pen.beginPath();
      pen.moveTo(x, from);
      pen.bezierCurveTo(bend, from, bend, to, x, to);
      pen.stroke();
      this.drawHead(x, to, Math.PI);
    });
    if (run.cycle.length > 0) this.text("waits for", x + RIGHT - 2, TOP / 2, "right", "alarm");
  }

  tell(x, y) {
    const { run } = this;
    const near = this.arrows.find(({ ends: [x0, y0, x1, y1] }) => {
      const along = ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2);
      return along >= 0 && along <= 1 && Math.hypot(x0 + along * (x1 - x0) - x, y0 + along * (y1 - y0) - y) < 3;
    });
    if (near) return near.tell();
    const rank = this.first + Math.floor((y - TOP) / this.pitch);
    const calls = run.calls[rank] ?? [];
    const call = calls[rowAt(calls, this.timeAt(x + 1))];
    const stuck = run.stuck.has(rank) && call === calls.at(-1);
    if (!call || this.x(call[0]) > x + 1 || (!stuck && this.x(call[0] + call[1]) < x - 1)) return "";
    return `${run.label(rank)}, ${stuck ? "for ever" : `for ${run.duration(call[1])}`}\n${run.sites[call[2]]}`;
  }
}

