// A canvas with time across it: its axis, the moment, tips, and zooming and panning by mouse and by touch.

const RIGHT = 40, AXIS = 24;
/** How far, in pixels, a pointer may be from a mark that it picks, and may move during a click. */
const REACH = { mouse: 5, pen: 8, touch: 14 };
const FONT = "12px system-ui, sans-serif", SMALL_FONT = "11px system-ui, sans-serif", CODE_FONT = "11px ui-monospace, monospace";

const tip = document.getElementById("tip");

/** Shows lines near a point of the window, and wholly inside it. With no lines it hides the tip. */
function showTip(lines, x, y) {
  tip.hidden = !lines;
  if (!lines) return;
  fill(tip, lines.map((line) => h("div", {}, line)));
  Object.assign(tip.style, { left: 0, top: 0 });
  const [{ width, height }, { clientWidth, clientHeight }] = [tip.getBoundingClientRect(), document.documentElement];
  const top = y + 18 + height <= clientHeight ? y + 18 : y - 12 - height;
  tip.style.left = `${clamp(x + 12, 0, clientWidth - width - 4)}px`;
  tip.style.top = `${clamp(top, 0, clientHeight - height)}px`;
}

/** A subclass has `height()` and `draw()`, and `markAt(x, y, reach)` or `tell(x, y, reach)`. */
class Plot {
  /** Where each pointer that is down was last seen. */
  #pointers = new Map();
  #isDragging = false;
  #topAtPress = 0;
  #press = null;

  constructor(run, view, className, ariaLabel) {
    const canvas = h("canvas", { className, ariaLabel, role: "img", tabIndex: 0 });
    Object.assign(this, { run, view, canvas, pen: canvas.getContext("2d") });
    // The wheel alone scrolls the page. A pinch on a touchpad comes as the wheel with Ctrl.
    canvas.addEventListener("wheel", (event) => {
      const zooms = event.ctrlKey || event.metaKey;
      if (!zooms && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
      event.preventDefault();
      if (zooms) view.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.shareAt(event.clientX));
      else view.pan(event.deltaX / this.width);
    }, { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      [this.#press, this.#topAtPress, this.#isDragging] = [event, view.top, this.#pointers.size > 0];
      this.#pointers.set(event.pointerId, event.clientX);
    });
    canvas.addEventListener("pointermove", (event) => this.#pointers.size === 0 && this.#hover(event));
    canvas.addEventListener("pointerleave", (event) => event.pointerType === "touch" || showTip(null));
    addEventListener("pointermove", (event) => this.#pointers.has(event.pointerId) && this.#drag(event));
    addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    addEventListener("pointerup", (event) => {
      if (!this.#pointers.delete(event.pointerId) || this.#isDragging) return;
      const point = this.#pointOf(event);
      const lines = this.tell(...point);
      this.click(...point);
      showTip(lines, event.clientX, event.clientY);
    });
  }

  #pointOf({ clientX, clientY, pointerType }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [clientX - left, clientY - top, REACH[pointerType] ?? REACH.mouse];
  }

  #hover(event) {
    showTip(this.tell(...this.#pointOf(event)), event.clientX, event.clientY);
  }

  #drag({ pointerId, pointerType, clientX, clientY }) {
    const [down, across] = [clientY - this.#press.clientY, clientX - this.#press.clientX];
    this.#isDragging ||= Math.hypot(across, down) > (REACH[pointerType] ?? REACH.mouse);
    if (!this.#isDragging) return;
    const before = this.#pointers.get(pointerId);
    const [, other] = [...this.#pointers].find(([id]) => id !== pointerId) ?? [];
    this.#pointers.set(pointerId, clientX);
    showTip(null);
    if (other !== undefined) {
      const gap = (x) => Math.max(Math.abs(x - other), 20);
      return this.view.zoom(gap(before) / gap(clientX), this.shareAt(other));
    }
    const shift = ((before - clientX) / this.width) * (this.view.to - this.view.from);
    const top = this.pitch && pointerType === "mouse" ? this.#topAtPress - down / this.pitch : this.view.top;
    this.view.change({ from: this.view.from + shift, to: this.view.to + shift, top });
  }

  markAt() {
    return null;
  }

  tell(x, y, reach) {
    const mark = this.markAt(x, y, reach);
    return mark && this.run.describe(mark);
  }

  /** Selects what is there, or else moves the moment. */
  click(x, y, reach) {
    const mark = this.markAt(x, y, reach);
    if (mark) this.view.select(this.run, mark);
    else if (x >= this.left) this.view.change({ at: this.timeAt(x), mark: null });
  }

  shareAt(clientX) {
    return clamp((clientX - this.canvas.getBoundingClientRect().left - this.left) / this.width, 0, 1);
  }

  x(time) {
    return this.left + ((time - this.view.from) * this.width) / (this.view.to - this.view.from);
  }

  timeAt(x) {
    return this.view.from + ((x - this.left) * (this.view.to - this.view.from)) / this.width;
  }

  colour(name) {
    return (this.colours[name] ??= getComputedStyle(this.canvas).getPropertyValue(`--${name}`));
  }

  senderColour(rank) {
    return this.colour(`sender${rank % 8}`);
  }

  text(text, x, y, { align = "left", colour = "ink", font = FONT, room, halo } = {}) {
    const { pen } = this;
    Object.assign(pen, { fillStyle: this.colour(colour), textAlign: align, font });
    if (halo) {
      Object.assign(pen, { strokeStyle: this.colour("card"), lineWidth: 4, lineJoin: "round" });
      pen.strokeText(text, x, y, room);
    }
    pen.fillText(text, x, y, room);
  }

  /** A rank's name, and a rule across the plot. */
  lane(rank, y, colour = "ink", weight = "") {
    this.text(this.run.label(rank), this.left - 10, y, { align: "right", colour, font: `${weight} ${FONT}`, room: this.left - 14 });
    this.bar(this.left, this.right, y, 1, this.colour("rule"));
  }

  /** A bar at least a pixel wide, cut at the plot's edges. */
  bar(from, to, y, height, colour, alpha = 1) {
    [from, to] = [Math.max(from, this.left), Math.min(Math.max(to, from + 1), this.right)];
    Object.assign(this.pen, { fillStyle: colour, globalAlpha: alpha });
    if (from < to) this.pen.fillRect(from, y - height / 2, to - from, height);
    this.pen.globalAlpha = 1;
  }

  /** Draws with all that lies outside a rectangle cut off. */
  clipped([left, top, right, bottom], draw) {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(left, top, right - left, bottom - top);
    this.pen.clip();
    draw();
    this.pen.restore();
  }

  redraw() {
    const { canvas, pen, run, view } = this;
    const height = this.height();
    canvas.style.height = `${height + AXIS}px`;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, (height + AXIS) * devicePixelRatio];
    this.left = canvas.clientWidth < 500 ? 72 : 104;
    this.width = Math.max(canvas.clientWidth - this.left - RIGHT, 1);
    this.right = this.left + this.width;
    this.colours = {};
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";
    const rough = Math.max(((view.to - view.from) * 90) / this.width, 1);
    const unit = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].map((times) => times * unit).find((step) => step >= rough);
    for (let nth = Math.max(Math.ceil(view.from / step), 0), left = 100; nth * step <= view.to && left--; nth++) {
      const x = this.x(nth * step);
      this.bar(x, x, height / 2, height, this.colour("rule"), 0.6);
      this.text(run.instant(nth * step, step), x, height + AXIS / 2, { align: "center", colour: "faint", font: SMALL_FONT });
    }
    if (run.repeats) this.bar(this.x(run.repeats[0]), this.x(run.repeats[1]), height / 2, height, this.colour("alarm"), 0.08);
    this.draw();
    this.bar(this.x(view.at) - 0.75, this.x(view.at) + 0.75, height / 2, height, this.colour("accent"));
  }
}

