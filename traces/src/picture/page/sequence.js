// The sequence chart: a lane of calls for each rank, arrows between them, and the violation.

const TOP = 22;
/** With more arrows than this, they are thin and have no heads. */
const HEADED_MAX = 250;
/** With more arrows than this, packets and datagrams have no labels. */
const MINOR_LABELS_MAX = 28;

class Sequence extends Plot {
  constructor(run, view) {
    super(run, view, "sequence", "Calls and messages. The arrow keys step through the run and choose a rank.");
    this.caption = h("span", { className: "detail" });
  }

  shownRanks() {
    return this.view.laneRanks.slice(this.view.top, this.view.top + LANES_MAX);
  }

  height() {
    const lanes = this.shownRanks().length;
    this.pitch = clamp(Math.floor(340 / lanes), 19, 110);
    this.barHeight = Math.min(this.pitch - 7, 22);
    return TOP + lanes * this.pitch;
  }

  y(rank) {
    return TOP + (this.view.laneOf.get(rank) - this.view.top + 0.5) * this.pitch;
  }

  rankAt(y) {
    return this.shownRanks()[Math.floor((y - TOP) / this.pitch)];
  }

  /** The selected mark, if it is this run's. */
  get selected() {
    return this.view.mark?.run === this.run ? this.view.mark : null;
  }

  draw() {
    const { run, view, selected } = this;
    const bottom = this.height();
    const choices = [run.suspect, ...choicesAt(run, view.at).slice(0, LANES_MAX)].filter((choice) => choice && view.laneOf.has(choice.rank));
    const chosen = selected?.kind === "calls" ? run.messagesOf(selected.index) : selected?.kind === "messages" ? [selected.index] : [];
    const inChoices = choices.flatMap(({ taken, others }) => [taken, ...others.slice(0, LISTED_MAX)]).filter(Number.isInteger);
    const { arrows, caption, isLabelled } = arrowsOf(this, [...chosen, ...inChoices]);
    [this.arrows, this.labels, this.caption.textContent] = [arrows, [], caption];
    for (const rank of this.shownRanks()) if (rank < run.ranks) this.drawLane(rank);
    this.clipped([this.left, TOP - 4, this.right, bottom], () => {
      const isChosen = ({ mark }) => (mark.kind === "messages" ? chosen.includes(mark.index) : mark.kind === selected?.kind && mark.index === selected.index);
      const isNamed = (arrow) => isChosen(arrow) || (arrow.mark.kind === "messages" && choices.some(({ taken }) => taken === arrow.mark.index));
      const [strong, plain] = [arrows.filter(isNamed), arrows.filter((arrow) => !isNamed(arrow))];
      const alpha = selected ? 0.3 : arrows.length > HEADED_MAX ? 0.6 : 1;
      for (const arrow of plain) this.drawArrow(arrow, { alpha, width: arrows.length > HEADED_MAX ? 0.6 : arrow.isMinor ? 0.8 : 1.3, withWait: isLabelled });
      for (const arrow of strong) this.drawArrow(arrow, { alpha: 1, width: 2.6, withWait: true });
      if (run.showsFault) this.drawNotes();
      for (const choice of choices) this.drawChoice(choice);
      const isWorthLabel = (arrow) => isLabelled && this.pitch > 30 && (!arrow.isMinor || arrows.length <= MINOR_LABELS_MAX);
      for (const arrow of [...strong, ...plain.filter(isWorthLabel)]) this.drawLabel(arrow);
    });
    if (run.repeats && this.x(run.repeats[1]) > this.left) {
      this.text("this part repeats for ever", Math.max(this.x(run.repeats[0]), this.left) + 4, TOP / 2, { colour: "alarm", font: SMALL_FONT });
    }
    if (view.to >= run.span[1]) this.clipped([this.right, 0, this.right + RIGHT, bottom], () => this.drawWaits());
    const x = this.x(view.at);
    if (x >= this.left - 1 && x <= this.right + 1) this.drawHead(x, 9, Math.PI / 2, this.colour("accent"), 11);
  }

  drawLane(rank) {
    const { run, view, pen, barHeight } = this;
    const [{ start_ns, end_ns, kind, site }, y, [first, end]] = [run.calls, this.y(rank), run.callsOf(rank)];
    if (rank === view.rank) {
      Object.assign(pen, { fillStyle: this.colour("accent"), globalAlpha: 0.08 });
      pen.fillRect(0, y - Math.min(this.pitch / 2, 19), this.right, Math.min(this.pitch, 38));
      pen.globalAlpha = 1;
    }
    this.lane(rank, y, run.showsFault && run.blamed.has(rank) ? "alarm" : "ink", rank === view.rank ? "600" : "");
    const letter = Object.assign(pen, { font: CODE_FONT }).measureText("0").width;
    const lastBy = (time, low) => Math.max(firstWhere(low, end, (call) => start_ns[call] > time) - 1, low);
    for (let call = lastBy(view.from, first); call < end && start_ns[call] <= view.to; ) {
      const [from, to, isStuck] = [this.x(start_ns[call]), this.x(end_ns[call]), run.isStuck(call)];
      const colour = this.colour(isStuck ? "alarm" : `call${kind[call]}`);
      this.bar(from, Math.max(to - 1, from + (end - first < 200 ? 3 : 1)), y, barHeight, colour, to === NONE && !isStuck ? 0.55 : 1);
      const [left, right] = [Math.max(from, this.left) + 5, Math.min(to, this.right) - 4];
      const room = Math.floor((right - left) / letter);
      if (room >= 5 && (isStuck || rank === view.rank || this.pitch > 30)) {
        const { text, line } = run.sites[site[call]];
        const whole = line ? `${line}: ${text}` : text;
        this.text(whole.length > room ? `${whole.slice(0, room - 1)}…` : whole, left, y + 0.5, { colour: isStuck ? "card" : "ink", font: CODE_FONT });
      }
      // Calls within the pixel just painted cannot be seen.
      call = call + 1 < end ? lastBy(this.timeAt(from + 1), call + 1) : end;
    }
    if (this.selected?.kind === "calls" && run.calls.rank[this.selected.index] === rank) this.outline(this.selected.index, "accent");
  }

  outline(call, colour) {
    const { start_ns, end_ns, rank } = this.run.calls;
    const [from, to] = [Math.max(this.x(start_ns[call]), this.left), Math.min(this.x(end_ns[call]), this.right)];
    Object.assign(this.pen, { strokeStyle: this.colour(colour), lineWidth: 2 });
    if (from <= to) this.pen.strokeRect(from - 1, this.y(rank[call]) - this.barHeight / 2 - 1, Math.max(to - from, 3) + 1, this.barHeight + 2);
  }

  /** Outlines a call that the verdict names, if it is its rank's last. A place that is no call, such as an assertion, gets a cross. */
  drawNotes() {
    const { run } = this;
    for (const { rank, site } of run.finding.notes.filter(({ rank, site }) => site !== null && this.view.laneOf.has(rank))) {
      const last = run.lastCall(rank, run.finding.at_ns);
      if (last !== null && run.calls.site[last] === site) this.outline(last, "alarm");
      if (last !== null && run.callAtSite(last, site, -1) !== null) continue;
      const [x, y] = [this.x(run.finding.at_ns), this.y(rank)];
      this.line([x - 6, y - 6, x + 6, y + 6], this.colour("alarm"), 3);
      this.line([x - 6, y + 6, x + 6, y - 6], this.colour("alarm"), 3);
      this.text(run.place(site), x + 8, y - Math.min(this.pitch / 2, 20), { align: "right", colour: "alarm", font: `600 ${FONT}`, halo: true });
    }
  }

  /** Rings the place of a choice, and joins it to the sends of the messages that it could have taken. */
  drawChoice({ rank, at, others }) {
    const { pen, run } = this;
    const colour = this.colour("choice");
    const rivals = others.slice(0, LISTED_MAX).filter((message) => this.view.laneOf.has(run.messages.from[message]));
    for (const message of rivals) {
      const ends = endsOf(this, run.messages.from[message], rank, run.messages.sent_ns[message], at);
      this.line(ends, colour, 2, [6, 4]);
      if (rivals.length <= 3 && this.pitch > 30) this.drawLabel({ ends, label: "could have been taken" }, "choice");
    }
    Object.assign(pen, { strokeStyle: colour, lineWidth: 2.5 });
    pen.beginPath();
    pen.arc(this.x(at), this.y(rank), this.barHeight / 2 + 3, 0, 2 * Math.PI);
    pen.stroke();
  }

  line([x0, y0, x1, y1], strokeStyle, lineWidth, dashes = []) {
    const pen = Object.assign(this.pen, { strokeStyle, lineWidth });
    pen.setLineDash(dashes);
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    pen.stroke();
    pen.setLineDash([]);
  }

  drawArrow({ ends, colour, isBroken, isHeadless, isMinor, waitsUntil }, { alpha, width, withWait }) {
    const [x0, y0, x1, y1] = ends;
    this.pen.globalAlpha = alpha;
    this.line(ends, colour, width, isBroken ? [3, 3] : []);
    if (width > 0.6 && !isHeadless) this.drawHead(x1, y1, Math.atan2(y1 - y0, x1 - x0), colour, isMinor ? 6 : 7 + width);
    if (withWait && waitsUntil) {
      const y = y1 + 3 * Math.sign(y0 - y1);
      this.line([Math.max(x1, this.left), y, Math.min(waitsUntil, this.right), y], colour, 2, [2, 3]);
    }
    this.pen.globalAlpha = 1;
  }

  /** Puts a label at the first of some places along its arrow where it covers no other, unless a like arrow nearby has the same. */
  drawLabel({ ends: [x0, y0, x1, y1], label, isMinor }, colour = isMinor ? "faint" : "ink") {
    if (this.labels.some((other) => other.label === label && other.y0 === y0 && Math.abs(other.x - x0) < this.width / 2)) return;
    this.pen.font = SMALL_FONT;
    const width = this.pen.measureText(label).width;
    for (const along of [0.5, 0.28, 0.72, 0.14, 0.86]) {
      const [onArrow, y] = [x0 + along * (x1 - x0), y0 + along * (y1 - y0)];
      const x = Math.min(onArrow + 6, this.right - width);
      const rank = this.rankAt(y);
      if (onArrow < this.left || onArrow > this.right || rank === undefined) continue;
      if (this.pitch > 36 && Math.abs(this.y(rank) - y) < this.barHeight / 2 + 7) continue;
      if (this.labels.some((other) => Math.abs(other.y - y) < 13 && other.x < x + width + 4 && x < other.x + other.width + 4)) continue;
      this.labels.push({ x, y, y0, width, label });
      return this.text(label, x, y, { colour, font: SMALL_FONT, halo: true });
    }
  }

  drawHead(x, y, angle, fillStyle, length = 8) {
    const pen = Object.assign(this.pen, { fillStyle });
    pen.beginPath();
    pen.moveTo(x, y);
    for (const side of [-0.42, 0.42]) pen.lineTo(x - length * Math.cos(angle + side), y - length * Math.sin(angle + side));
    pen.fill();
  }

  /** In the right margin, an arrow from each stuck rank to the one that it waits for. */
  drawWaits() {
    const { pen, run, view } = this;
    const [x, colour] = [this.right + 3, this.colour("alarm")];
    const waits = run.waits.filter((pair) => pair.every((rank) => view.laneOf.has(rank)));
    this.clipped([this.right, TOP + 4, this.right + RIGHT, this.height()], () => {
      for (const [rank, peer] of waits) {
        const [from, to] = [this.y(rank) + 3, this.y(peer) - 3];
        const bend = x + (from < to ? 22 : 44);
        Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 });
        pen.beginPath();
        pen.moveTo(x, from);
        pen.bezierCurveTo(bend, from, bend, to, x + 2, to);
        pen.stroke();
        this.drawHead(x, to, Math.PI, colour, 7);
      }
    });
    if (waits.length > 0) ["waits", "for"].forEach((word, row) => this.text(word, x + 2, 6 + 11 * row, { colour: "alarm", font: SMALL_FONT }));
  }

  /** The nearest arrow within reach, or else the call that is there. On a call, an arrow must be hit exactly. */
  markAt(x, y, reach) {
    if (x < this.left || x > this.right) return null;
    const call = this.callAt(x, y, reach);
    let [nearest, least] = [null, call === null ? reach : 2];
    for (const arrow of this.arrows) {
      const distance = distanceTo(arrow, x, y);
      if (distance < least) [nearest, least] = [arrow.mark, distance];
    }
    return nearest ?? (call === null ? null : { kind: "calls", index: call });
  }

  callAt(x, y, reach) {
    const [{ run }, rank] = [this, this.rankAt(y)];
    if (rank === undefined || Math.abs(y - this.y(rank)) > this.barHeight / 2) return null;
    const isNear = (call) => call !== null && this.x(run.calls.end_ns[call]) + 3 >= x;
    return [x, x + reach].map((x) => run.lastCall(rank, this.timeAt(x))).find(isNear) ?? null;
  }

  /** A click on a rank's name chooses the rank, and another follows it. */
  click(x, y, reach) {
    const [{ view }, rank] = [this, this.rankAt(y)];
    if (x >= this.left || rank === undefined) return super.click(x, y, reach);
    view.change(rank === view.rank ? { lanes: view.followed === null ? "follow" : "all" } : { rank, mark: null }, true);
  }
}

