// One run's column: its parts, its buttons and its keys.

const KEYS_HELP = [
  ["← →", "a step back or forward"], ["[ ]", "the last or next choice"], ["↑ ↓", "another rank"], ["Enter", "select the rank's call, then its messages"],
  ["F", "follow the rank"], ["+ −", "zoom"], ["Shift ← →", "pan"], ["Home End", "the start or the end"], ["Esc", "clear the selection"],
];

class Panel {
  /** `leadsWithTime` puts the analysis of time before the chart. */
  constructor(run, view, leadsWithTime) {
    Object.assign(this, { run, view, sequence: new Sequence(run, view), depths: new Depths(run, view), service: new Service(run, view) });
    this.inspector = h("aside", { className: "inspector", tabIndex: -1, ariaLive: "polite" });
    const [explorer, time] = [this.explorer(), run.time ? h("section", { className: "card time" }, h("h2", {}, "Where the time goes")) : h("div", {})];
    const report = h("details", { className: "card" }, h("summary", {}, "The report in words"), h("pre", {}, run.explanation));
    this.element = h("article", {}, heading(this), findingCards(this), leadsWithTime ? [time, explorer] : [explorer, time], report);
    this.timeCard = time;
    view.listeners.push(({ onlyMoved }) => this.show(onlyMoved));
  }

  /** Draws the analysis of time, once the column is on the page. */
  showTime() {
    if (!this.run.time) return;
    drawTime(this.timeCard.appendChild(h("div", {})), this.run.time, ({ rank, at }) => {
      this.view.go({ rank: rank ?? this.view.rank, at: at ?? this.view.at, mark: null }, true);
      this.sequence.canvas.scrollIntoView({ block: "center" });
    });
  }

  explorer() {
    const { run, view, sequence } = this;
    const button = (name, title, text, onclick) => h("button", { name, title, ariaLabel: title, onclick }, text);
    const group = (...children) => h("span", { className: "group" }, children);
    const hasChoices = adjacentChoice(run, run.span[0] - 1, 1, null) !== null;
    // A browser would fill these in again after Back, but the address says what they are.
    const input = (properties) => h("input", { autocomplete: "off", ...properties });
    const chooseRank = ({ target }) => target.value !== "" && target.validity.valid && view.change({ rank: target.valueAsNumber, mark: null });
    const lanes = [["all", "All ranks"], view.involved.length > 0 && ["finding", "Ranks of the finding"], ["follow", "Follow this rank"]].filter(Boolean);
    this.controls = {
      rank: input({ name: "rank", type: "number", min: 0, max: view.ranks - 1, oninput: chooseRank, onchange: () => this.show(true) }),
      lanes: h("select", { name: "lanes", autocomplete: "off", ariaLabel: "Lanes", onchange: ({ target }) => this.chooseLanes(target.value) },
        lanes.map(([value, text]) => h("option", { value }, text))),
      packets: input({ name: "packets", type: "checkbox", onchange: ({ target }) => view.change({ packets: target.checked }) }),
      at: input({ name: "at", type: "range", min: view.span[0], max: view.span[1], ariaLabel: "The moment", oninput: ({ target }) => view.go({ at: target.valueAsNumber }) }),
      top: input({ name: "top", type: "range", min: 0, ariaLabel: "The first lane in view", oninput: ({ target }) => view.change({ top: target.valueAsNumber }) }),
    };
    const { controls } = this;
    const tools = h("div", { className: "tools" },
      group(button("back", "A step back", "◂ Back", () => this.step(-1)), button("forward", "A step forward", "Step ▸", () => this.step(1))),
      hasChoices && group(button("last-choice", "The last choice", "◂", () => this.stepToChoice(-1)), button("next-choice", "The next choice", "Choice ▸", () => this.stepToChoice(1))),
      run.showsFault && group(button("fault", "Go to the violation", "Fault", () => view.change(view.onFault(run), true))),
      group(button("in", "Zoom in", "+", () => view.zoom(0.5)), button("out", "Zoom out", "−", () => view.zoom(2)), button("whole", "Show the whole run", "Whole run", () => view.zoom(NONE))),
      h("label", {}, "Rank ", controls.rank), controls.lanes,
      run.packets.length + run.datagrams.length > 0 && h("label", {}, controls.packets, " Packets"));
    const key = (colour, text, shape = "") => h("span", {}, h("i", { className: `swatch ${shape}`, style: `--c: var(--${colour})` }), text);
    const legend = h("p", { className: "legend" }, CALL_KINDS.slice(0, 5).map((name, kind) => key(`call${kind}`, name)),
      run.stuck.size > 0 && key("alarm", "never returns"), key("faint", "waits for a receive", "dotted"), hasChoices && key("choice", "a choice", "ring"));
    const help = h("details", { className: "legend" }, h("summary", {}, "Mouse, touch and keys"),
      h("p", {}, "Click or tap a call or an arrow to select it, and a rank's name to choose it; once more to follow it. Drag to pan. Pinch, or turn the wheel with Ctrl, to zoom."),
      h("p", {}, KEYS_HELP.map(([keys, action]) => h("span", {}, h("kbd", {}, keys), ` ${action}`))));
    const chart = h("div", { className: "chart" }, tools, h("div", { className: "lanes" }, sequence.canvas, controls.top), controls.at, legend, h("p", { className: "legend" }, sequence.caption), help);
    return h("section", { className: "card explorer" }, chart, h("div", { className: "beside" }, this.inspector), this.receiver());
  }

  receiver() {
    const swatch = (sender) => h("i", { className: "swatch", style: `--c: var(--sender${sender})` });
    this.receiverName = h("h2", {});
    this.senders = h("div", {}, h("h3", {}, "How it serves its senders"), this.service.canvas,
      h("p", { className: "legend" }, "Pale while a message waits, dark when one is taken. A bypass is another sender served while this one waits."),
      h("div", { className: "scrolls" }, this.service.table));
    return h("section", { className: "receiver" }, this.receiverName, this.depths.canvas,
      h("p", { className: "legend" }, h("span", {}, swatch(2), "messages without a receive"), h("span", {}, swatch(1), "receives without a message")), this.senders);
  }

  chooseLanes(lanes) {
    const { view } = this;
    view.change({ lanes, rank: lanes === "finding" && !view.involved.includes(view.rank) ? view.involved[0] : view.rank }, true);
  }

  /** Goes to the next or the last moment, and to the rank that moves in it. */
  step(direction) {
    const { run, view } = this;
    const at = run.adjacentEvent(view.at, direction, view.followed);
    if (at !== null) view.go({ at, rank: this.moverAmong(run.eventsAt(at).map(([rank]) => rank)) });
  }

  stepToChoice(direction) {
    const { run, view } = this;
    const at = adjacentChoice(run, view.at, direction, view.followed);
    if (at !== null) view.go({ at, rank: this.moverAmong(choicesAt(run, at).map(({ rank }) => rank)) });
  }

  moverAmong(ranks) {
    const { rank, followed } = this.view;
    return followed !== null || ranks.includes(rank) ? rank : ranks[0] ?? rank;
  }

  /** Selects the chosen rank's call at the moment, and then each of that call's messages in turn, and shows its tip. */
  selectNext() {
    const { run, view, sequence } = this;
    const call = run.lastCall(view.rank, view.at);
    if (call === null) return;
    const marks = [{ kind: "calls", index: call }, ...run.messagesOf(call).map((index) => ({ kind: "messages", index }))];
    const mark = marks[(marks.findIndex(({ kind, index }) => kind === sequence.selected?.kind && index === sequence.selected.index) + 1) % marks.length];
    view.go({ rank: view.rank, mark: { ...mark, run } });
    const { left, top } = sequence.canvas.getBoundingClientRect();
    showTip(run.describe(mark), left + sequence.x(view.at), top + sequence.y(view.rank));
  }

  /** What a key does, if anything. Those that would scroll the page work only on a chart. */
  actionOf({ key, shiftKey, target }) {
    const { view } = this;
    const across = (direction) => () => (shiftKey ? view.pan(direction / 5) : this.step(direction));
    const lane = (direction) => () => view.change({ rank: view.laneRanks[view.laneOf.get(view.rank) + direction] ?? view.rank, mark: null });
    const anywhere = {
      ArrowLeft: across(-1), ArrowRight: across(1), "[": () => this.stepToChoice(-1), "]": () => this.stepToChoice(1),
      "+": () => view.zoom(0.5), "=": () => view.zoom(0.5), "-": () => view.zoom(2), Escape: () => view.change({ mark: null }),
      f: () => this.chooseLanes(view.followed === null ? "follow" : "all"),
    };
    const onChart = {
      ArrowUp: lane(-1), ArrowDown: lane(1), Enter: () => this.selectNext(),
      Home: () => view.go({ at: this.run.span[0] }), End: () => view.go({ at: this.run.span[1] }),
    };
    return anywhere[key === "F" ? "f" : key] ?? (target.tagName === "CANVAS" ? onChart[key] : undefined);
  }

  /** Brings every part into line with the view. */
  show(onlyMoved = false) {
    const { run, view, controls, inspector } = this;
    const hidden = view.laneRanks.length - LANES_MAX;
    Object.assign(controls.top, { max: Math.max(hidden, 0), value: view.top, hidden: hidden <= 0 });
    [controls.rank.value, controls.lanes.value, controls.at.value, controls.packets.checked] = [view.rank, view.lanes, view.at, view.packets];
    if (!onlyMoved) {
      const focused = inspector.contains(document.activeElement) && document.activeElement.textContent;
      fill(inspector, inspect(this));
      if (focused) ([...inspector.querySelectorAll("button")].find((button) => button.textContent === focused) ?? inspector).focus({ preventScroll: true });
    }
    if (this.listedRank !== view.rank) {
      this.listedRank = view.rank;
      this.receiverName.textContent = `Queues at ${run.label(view.rank)}`;
      this.service.list();
      this.senders.hidden = this.service.senders.size === 0;
    }
    for (const plot of [this.sequence, this.depths, this.service]) plot.redraw();
  }
}

