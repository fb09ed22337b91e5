// A canvas with time across it: its axis, zooming, panning and tips.

const LEFT = 120, RIGHT = 44, AXIS = 22;
const tip = document.getElementById("tip");

class Plot {
  constructor(run, canvas) {
    Object.assign(this, { run, canvas, pen: canvas.getContext("2d") });
    run.plots.push(this);
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) run.pan(event.deltaX / this.width);
      else run.zoom(Math.exp(event.deltaY / 300), Math.max(event.offsetX - LEFT, 0) / this.width);
    }, { passive: false });
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointerleave = () => (tip.hidden = true);
    canvas.onpointermove = (event) => {
      if (event.buttons) run.pan(-event.movementX / this.width);
      tip.textContent = event.buttons ? "" : this.tell(event.offsetX, event.offsetY);
      tip.hidden = !tip.textContent;
      tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24)}px`;
      tip.style.top = `${event.clientY + 16}px`;
    };
    const keys = {
      "+": () => run.zoom(0.5), "=": () => run.zoom(0.5), "-": () => run.zoom(2),
      ArrowLeft: () => run.pan(-0.2), ArrowRight: () => run.pan(0.2),
    };
    canvas.onkeydown = (event) => keys[event.key]?.();
  }

  x(time) {
    return LEFT + ((time - this.run.from) * this.width) / (this.run.to - this.run.from);
  }

  timeAt(x) {
    return this.run.from + ((x - LEFT) * (this.run.to - this.run.from)) / this.width;
  }

  colour(name) {
    return (this.colours[name] ??= getComputedStyle(this.canvas).getPropertyValue(`--${name}`));
  }

  senderColour(rank) {
    return this.colour(`sender${rank % 8}`);
  }

  text(text, x, y, align = "right", colour = "ink", room = undefined) {
    Object.assign(this.pen, { fillStyle: this.colour(colour), textAlign: align });
    this.pen.fillText(text, x, y, room);
  }

  /** A rank's name, and a rule across the plot. */
  lane(rank, y) {
    this.text(this.run.label(rank), LEFT - 8, y, "right", "ink", LEFT - 8);
    this.bar(LEFT, LEFT + this.width, y, 1, this.colour("rule"));
  }

  /** A bar at least a pixel wide, cut at the plot's edges. */
  bar(from, to, y, height, colour) {
    [from, to] = [Math.max(from, LEFT), Math.min(Math.max(to, from + 1), LEFT + this.width)];
    this.pen.fillStyle = colour;
    if (from < to) this.pen.fillRect(from, y - height / 2, to - from, height);
  }

  /** Draws with all that lies beside the plot cut off. */
  clipped(draw) {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(LEFT, 0, this.width, this.height());
    this.pen.clip();
    draw();
    this.pen.restore();
  }

  redraw() {
    const { canvas, pen, run } = this;
    const height = this.height();
    canvas.style.height = `${height + AXIS}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = (height + AXIS) * devicePixelRatio;
    this.width = Math.max(canvas.clientWidth - LEFT - RIGHT, 1);
    this.colours = {};
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
    const rough = Math.max(((run.to - run.from) * 100) / this.width, 1);
    const unit = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].map((times) => times * unit).find((step) => step >= rough);
    for (let nth = Math.max(Math.ceil(run.from / step), 0), left = 100; nth * step <= run.to && left--; nth++) {
      const x = this.x(nth * step);
      this.bar(x, x, height / 2, height, this.colour("rule"));
      this.text((run.untimed ? "step " : "") + run.time(nth * step, step), x, height + AXIS / 2, "center", "faint");
    }
    if (run.repeats) {
      pen.globalAlpha = 0.1;
      this.bar(this.x(run.repeats[0]), this.x(run.repeats[1]), height / 2, height, this.colour("alarm"));
      pen.globalAlpha = 1;
    }
    this.draw();
  }
}

