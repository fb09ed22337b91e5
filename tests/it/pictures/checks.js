// What a user sees and does on the page. `browsers.rs` makes the pages, and reads the results from the console.

const checks = [];
const check = (name, body) => checks.push({ name, body });

function same(found, expected) {
  if (JSON.stringify(found) !== JSON.stringify(expected)) throw new Error(`${JSON.stringify(found)} is not ${JSON.stringify(expected)}`);
}

function says(text, ...parts) {
  for (const part of parts) if (!text.includes(part)) throw new Error(`"${part}" is not in "${text}"`);
}

const once = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

async function until(holds) {
  for (let tries = 0; !holds(); tries++) {
    if (tries === 6000) throw new Error(`never so: ${holds}`);
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

const errors = [];

/** A page in a frame of its own, with ways to look at it and to act on it. */
class Page {
  static async open(name, { hash = "", width = 1400, height = 900 } = {}) {
    const frame = Object.assign(document.createElement("iframe"), { src: `${name}.html${hash}`, width, height });
    document.body.replaceChildren(frame);
    await once(frame, "load");
    return new Page(frame);
  }

  constructor(frame) {
    const { runs: [run], views: [view], panels: [panel], views, panels } = frame.contentWindow.rendez;
    Object.assign(this, { frame, window: frame.contentWindow, run, view, views, panel, panels, chart: panel.sequence });
    this.window.addEventListener("error", (event) => errors.push(event.message));
  }

  async reload() {
    this.window.location.reload();
    await once(this.frame, "load");
    return new Page(this.frame);
  }

  all(selector) {
    return [...this.window.document.querySelectorAll(selector)];
  }

  text(selector) {
    return this.all(selector).map((part) => part.textContent).join("\n");
  }

  press(name) {
    this.all(`[name=${name}]`)[0].click();
  }

  type(name, value, type) {
    Object.assign(this.all(`[name=${name}]`)[0], { value }).dispatchEvent(new this.window.Event(type));
  }

  keys(...keys) {
    for (const key of keys) this.chart.canvas.dispatchEvent(new this.window.KeyboardEvent("keydown", { key, bubbles: true }));
  }

  /** Sends an event at a point of the chart, and says whether the page left it to the browser. */
  send(type, [x, y], more = {}) {
    const { left, top } = this.chart.canvas.getBoundingClientRect();
    const Kind = type === "wheel" ? this.window.WheelEvent : this.window.PointerEvent;
    const details = { clientX: left + x, clientY: top + y, pointerType: "mouse", bubbles: true, cancelable: true, ...more };
    return this.chart.canvas.dispatchEvent(new Kind(type, details));
  }

  tap(point, pointerType) {
    for (const type of ["pointerdown", "pointerup"]) this.send(type, point, { pointerType });
  }

  isInView(element) {
    const { left, top, right, bottom, width } = element.getBoundingClientRect();
    return width > 0 && left >= 0 && top >= 0 && right <= this.window.innerWidth && bottom <= this.window.innerHeight;
  }

  /** The ranks whose lanes are red at the right edge. */
  redAtEdge() {
    const { chart, window: { devicePixelRatio: scale } } = this;
    const alarm = chart.colour("alarm").trim();
    const colour = (rank) => chart.pen.getImageData((chart.right - 2) * scale, (chart.y(rank) + 3) * scale, 1, 1).data.slice(0, 3);
    return chart.shownRanks().filter((rank) => `#${[...colour(rank)].map((part) => part.toString(16).padStart(2, "0")).join("")}` === alarm);
  }

  arrows(kind = "messages") {
    return this.chart.arrows.filter(({ mark }) => mark.kind === kind);
  }

  state() {
    const { from, to, at, rank, lanes, top, mark } = this.view;
    return [Math.round(from), Math.round(to), at, rank, lanes, top, mark?.kind, mark?.index];
  }
}

const middle = ({ ends: [x0, y0, x1, y1] }) => [(x0 + x1) / 2, (y0 + y1) / 2];

check("a failed assertion opens on its line, the receive that went wrong and its alternative", async () => {
  const page = await Page.open("next");
  says(page.text(".fault"), "rank 0 stops here", "next_round.c:23", "assert(theirs == round);");
  says(page.text(".suspect"), "next_round.c:21");
  says(page.text(".suspect .taken"), "from rank 1");
  says(page.text(".suspect .others"), "from rank 2", "and waiting");
  same(page.run.suspect.taken, page.run.messages.from.lastIndexOf(1));
  same(page.all(".fault, .suspect, .sequence, .current").map((part) => page.isInView(part)), [true, true, true, true]);
  says(page.text(".current.wrong"), "23assert");
  says(page.text(".state .stack"), "in main at");
  says(page.chart.labels.map(({ label }) => label).join(), "tag 0, 4 B, line 17", "could have been taken");
});

check("steps go back and forward through the same moments, and stop at each choice", async () => {
  const page = await Page.open("next");
  const walk = (button) => {
    const moments = [];
    while (moments.at(-1) !== page.view.at) moments.push(page.view.at), page.press(button);
    return moments;
  };
  const back = walk("back");
  same([back.length > 10, back.at(-1)], [true, 0]);
  same(walk("forward"), back.reverse());
  page.keys("[");
  says(page.text(".moment .others"), "from rank 2");
  says(page.text(".current"), "21MPI_Recv");
  says(page.text(".unexpected"), "1 message without a receive", "from rank 2");
  page.press("fault");
  same(page.view.at, page.run.finding.at_ns);
});

check("a step shows the credits, and a wait for any request its alternatives", async () => {
  let page = await Page.open("credits");
  says(page.text(".credits"), "flow control for rank 1: 80 of 100 bytes of credits spent");
  says(page.text(".unexpected"), "3 messages without a receive");
  page.keys("Home");
  says(page.text(".credits"), "40 of 100 bytes");
  says(page.text(".moment"), "eagerly");
  page = await Page.open("waitany");
  says(page.text(".suspect .taken"), "request 0");
  says(page.text(".suspect .others"), "request 1");
});

check("a call that never returns is red up to the edge, and no other is", async () => {
  same((await Page.open("ack")).redAtEdge(), [0, 1]);
  const page = await Page.open("cut");
  says(page.text(".cut"), "the violation is outside this part");
  const { calls } = page.run;
  for (const top of [0, 20, 44]) {
    page.view.change({ top });
    same(page.redAtEdge(), page.chart.shownRanks().filter((rank) => calls.end_ns[page.run.lastCall(rank, Infinity)] === Infinity));
  }
});

check("a starved sender is the worst in the table, and a first breach says so", async () => {
  says((await Page.open("loop")).text(".worst"), "server 2", "steps, and not over");
  const page = await Page.open("sm");
  says(page.text("header"), "3 times in a row", "first breach", "40 times");
  same(page.all(".worst td").at(-1).textContent, "40");
});

check("a sample of a long exchange has both ways, and a collective's messages are not the program's", async () => {
  let page = await Page.open("pong");
  const senders = page.arrows().map(({ mark }) => page.run.messages.from[mark.index]);
  same([senders.length < 4000, ...[0, 1].map((rank) => senders.filter((from) => from === rank).length > 900)], [true, true, true]);
  page = await Page.open("stored");
  const inner = page.arrows().find(({ mark }) => page.run.messages.tag[mark.index] === Infinity);
  const told = page.run.describe(inner.mark);
  says(told.join(), "part of a collective", "The library sent it");
  same(/tag \d|Not received/.test(told[0] + told[2]), false);
});

check("a hang among many ranks opens on its rank, whose messages can be followed alone", async () => {
  const page = await Page.open("wide");
  same([page.redAtEdge(), page.chart.shownRanks().includes(151), page.isInView(page.chart.canvas)], [[150], true, true]);
  page.keys("f");
  same([page.chart.shownRanks(), page.arrows().length], [[149, 150, 151], 6]);
  page.keys("Home", "ArrowRight", "ArrowRight");
  same([page.view.rank, page.text(".moment > ul > li > .link")], [150, "rank 150"]);
});

check("a rank's name heads its own data, after a rank that does not exist and after Back", async () => {
  const page = await Page.open("sm");
  const shown = () => [page.all("[name=rank]")[0].value, page.text(".receiver h2"), page.text(".state h3"), page.all(".tallies tbody tr").length];
  const first = ["0", "Queues at compositor 0", "compositor 0", 3];
  for (const value of ["99", "-1", "1.5", ""]) {
    for (const type of ["input", "change"]) page.type("rank", value, type);
    same(shown(), first);
  }
  page.all(".tallies tbody .link")[1].click();
  same(shown(), ["2", "Queues at server 2", "server 2", 0]);
  page.window.history.back();
  await until(() => page.view.rank === 0);
  same(shown(), first);
});

check("the address keeps the view, and nonsense in it is passed over", async () => {
  const page = await Page.open("wide");
  const opening = page.state();
  page.tap(middle(page.arrows()[7]), "mouse");
  page.keys("f", "+", "ArrowRight");
  const [state, told] = [page.state(), page.text(".inspector")];
  same(state.slice(4, 7), ["follow", 0, "messages"]);
  await until(() => page.window.location.hash.includes(`at=${page.view.at}&`));
  const again = await page.reload();
  same([again.state(), again.text(".inspector")], [state, told]);
  same((await Page.open("wide", { hash: "#at=x&from=NaN&lanes=7&mark=0.calls.999999&top=Infinity" })).state(), opening);
});

check("compared runs share their scales and move together, unless their units differ", async () => {
  let page = await Page.open("compared");
  const [left, right] = page.panels;
  const scales = ({ sequence, depths }) => [sequence.x(0), sequence.x(1e6), sequence.y(3), sequence.canvas.getBoundingClientRect().top, depths.most].map(Math.round);
  const before = scales(left);
  same(scales(right), before);
  page.all("[name=in]")[1].click();
  page.keys("ArrowDown");
  same([scales(right), scales(left)[1] === before[1], page.text(".state h3")], [scales(left), false, "server 1\nserver 1"]);
  page = await Page.open("unlike");
  same([page.views.length, page.all(".title")[0].textContent, page.all("img, b, i:not(.swatch)").length], [2, MARKUP, 0]);
  same([page.run.waits, page.redAtEdge()], [[[0, 1], [1, 2], [2, 0]], [0, 1, 2]]);
});

check("a tip tells of the nearest arrow, and a message can be followed down to its packets", async () => {
  const page = await Page.open("compared");
  const close = page.arrows().filter(({ mark }) => page.run.messages.from[mark.index] === 3).slice(8, 12);
  for (const arrow of close) same(page.chart.markAt(...middle(arrow), 40), arrow.mark);
  page.send("pointermove", middle(close[2]));
  says(page.text("#tip"), "server 3 → compositor 0: tag 0, 32 KiB", "compositor.toml:28", "Received");
  page.tap(middle(close[2]), "mouse");
  same(page.view.mark.index, close[2].mark.index);
  says(page.text(".selection"), "its receive is posted", "compositor.toml:15", "is given to the program");
  for (const text of ["next →", "Zoom to it"]) page.all(".selection .link").find((link) => link.textContent === text).click();
  same(page.view.mark.index, close[3].mark.index);
  says(page.chart.arrows.map(({ label }) => label).join(), "RNDV, tag 0, 32 KiB, line 28", "ACK", "FRAG");
});

check("the wheel scrolls the page unless Ctrl is held, and a drag pans", async () => {
  const page = await Page.open("pong");
  const length = () => Math.round(page.view.to - page.view.from);
  const whole = length();
  same([page.send("wheel", [400, 100], { deltaY: -100 }), length()], [true, whole]);
  same([page.send("wheel", [400, 100], { deltaY: -100, ctrlKey: true }), length() < whole], [false, true]);
  const time = page.chart.timeAt(400);
  page.send("pointerdown", [400, 100]);
  for (const type of ["pointermove", "pointerup"]) page.send(type, [350, 100]);
  same([Math.round(page.chart.x(time)), page.view.mark], [350, null]);
});

check("keys and touch show tips, which stay on a small screen, and a pinch zooms", async () => {
  const page = await Page.open("next", { width: 380, height: 600 });
  const [tip] = page.all("#tip");
  same(page.window.document.documentElement.scrollWidth <= 380, true);
  page.chart.canvas.scrollIntoView({ block: "end" });
  page.keys("ArrowDown", "ArrowDown", "Enter");
  says(tip.textContent, "A call of rank 2", "MPI_Send");
  same(page.isInView(tip), true);
  page.keys("Enter");
  says(tip.textContent, "rank 2 → rank 0", "Not received");
  page.keys("Escape");
  same([tip.hidden, page.view.mark], [true, null]);
  page.tap([page.chart.right - 4, page.chart.y(2) + 8], "touch");
  same([page.isInView(tip), page.view.mark.kind], [true, "calls"]);
  const length = page.view.to - page.view.from;
  const finger = (type, pointerId, x) => page.send(type, [x, 60], { pointerType: "touch", pointerId });
  finger("pointerdown", 1, 120), finger("pointerdown", 2, 170), finger("pointermove", 2, 220);
  same(Math.round(length / (page.view.to - page.view.from)), 2);
});

(async () => {
  for (const { name, body } of checks) {
    try {
      await body();
      same(errors.splice(0), []);
      console.log("CHECK PASSED");
    } catch (error) {
      console.log(`failed: ${name}: ${error.message} ${error.stack}`.replaceAll("\n", " "));
    }
  }
  console.log("CHECKS OVER");
})();
