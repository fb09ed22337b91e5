// What is shown: the window of time, the moment, the rank, the lanes and the selection.
// Runs whose times have one unit share a view, so they have the same scales and move together.

const LANES_MAX = 20;
/** A run with more calls than this, alone or beside another, opens on a rank's last few before the violation. */
const OPENING_CALLS_MAX = { alone: 120, compared: 1000 }, OPENING_CALLS_OF_RANK = 8;
const WINDOW_MIN = 4;

class View {
  /** Each is called after a change, and told whether only the window or the first lane has moved. */
  listeners = [];

  /** `suffix` ends this view's names in the address. */
  constructor(runs, suffix) {
    Object.assign(this, { runs, suffix });
    this.ranks = Math.max(...runs.map((run) => run.ranks));
    this.span = [Math.min(...runs.map((run) => run.span[0])), Math.max(...runs.map((run) => run.span[1]))];
    // Margins keep the first and the last mark off the edges, but nothing is known beyond a cut.
    const margin = (side, share) => (runs.some((run) => run.cut[side]) ? 0 : (this.span[1] - this.span[0]) * share);
    this.whole = [this.span[0] - margin(0, 0.02), this.span[1] + margin(1, runs.some((run) => run.finding) ? 0.1 : 0.02)];
    const faulty = runs.filter((run) => run.showsFault);
    for (const run of runs) Object.assign(run, { suspect: lastChoice(run), waits: run.showsFault ? run.waitsFor() : [] });
    const involved = faulty.flatMap((run) => {
      const { story, repeats } = run.finding;
      const senders = [run.suspect?.taken, ...(run.suspect?.others ?? [])].map((message) => run.messages.from[message]);
      return [...run.blamed, ...[...story, ...repeats].map((line) => line.rank), ...run.waits.flat(), ...senders];
    });
    this.involved = [...new Set(involved)].filter((rank) => rank < this.ranks).sort((a, b) => a - b);
    this.opening = faulty.length > 0 ? this.onFault(faulty[0]) : this.onWhole();
    this.set(this.opening);
  }

  onWhole() {
    const [from, to] = this.whole;
    const rank = this.runs[0].focus;
    return { from, to, at: this.span[0], rank, lanes: "all", top: rank < LANES_MAX ? 0 : rank - LANES_MAX / 2, mark: null, packets: true };
  }

  /** The state that shows a run's violation. */
  onFault(run) {
    const { at_ns: at, notes, property } = run.finding;
    const isUnfair = property === "bypass" || property === "starvation";
    const rank = (isUnfair ? run.suspect?.rank : notes[0]?.rank) ?? run.focus;
    const state = { ...this.onWhole(), at, rank };
    const last = run.lastCall(rank, at);
    if (run.calls.length > OPENING_CALLS_MAX[this.runs.length > 1 ? "compared" : "alone"] && last !== null) {
      const first = Math.max(last - OPENING_CALLS_OF_RANK, run.callsOf(rank)[0]);
      const from = Math.min(run.calls.start_ns[first], run.suspect?.at ?? NONE, run.repeats?.[0] ?? NONE);
      Object.assign(state, { from: from - (at - from) / 20, to: at + (at - from) / 5 });
    }
    const [low, high] = [this.involved[0] ?? rank, this.involved.at(-1) ?? rank];
    if (high - low < LANES_MAX) return { ...state, top: Math.ceil((low + high - LANES_MAX) / 2) };
    const lanes = this.involved.length < this.ranks ? "finding" : "all";
    return { ...state, lanes, top: this.involved.indexOf(rank) - LANES_MAX / 2 };
  }

  /** The rank whose steps alone are taken, or null. */
  get followed() {
    return this.lanes === "follow" ? this.rank : null;
  }

  /** The ranks that have lanes, of which those from `top` on are in view. */
  listLanes() {
    if (this.lanes === "finding" && this.involved.length > 0) return this.involved;
    if (this.lanes !== "follow") return Array.from({ length: this.ranks }, (_, rank) => rank);
    const peers = new Set([this.rank]);
    for (const { from, to } of this.runs.flatMap((run) => [run.messages, run.packets])) {
      for (const index of rowsWith(from, this.rank)) peers.add(to[index]);
      for (const index of rowsWith(to, this.rank)) peers.add(from[index]);
    }
    return [...peers].sort((a, b) => a - b);
  }

  /** Takes on changes, as nearly as the runs allow. */
  set(changes) {
    Object.assign(this, changes);
    const [first, last] = this.whole;
    const length = Math.min(Math.max(this.to - this.from, WINDOW_MIN), last - first);
    this.from = clamp(this.from, first, last - length);
    this.to = this.from + length;
    this.at = clamp(Math.round(this.at), ...this.span);
    this.rank = clamp(Math.round(this.rank), 0, this.ranks - 1);
    if ("rank" in changes || "lanes" in changes) {
      this.laneRanks = this.listLanes();
      if (!this.laneRanks.includes(this.rank)) {
        this.lanes = "all";
        this.laneRanks = this.listLanes();
      }
      this.laneOf = new Map(this.laneRanks.map((rank, lane) => [rank, lane]));
      const lane = this.laneOf.get(this.rank);
      if (!("top" in changes) && (lane < this.top || lane >= this.top + LANES_MAX)) this.top = lane - LANES_MAX / 2;
    }
    this.top = clamp(Math.round(this.top), 0, this.laneRanks.length - LANES_MAX);
  }

  /** `isJump` says that the browser's Back should undo it. */
  change(changes, isJump = false) {
    this.set(changes);
    const onlyMoved = Object.keys(changes).every((key) => ["from", "to", "top"].includes(key));
    for (const listener of this.listeners) listener({ onlyMoved, isJump });
  }

  /** As `change`, and pans to the moment if that is out of view. */
  go(changes, isJump = false) {
    const [at, length] = [changes.at ?? this.at, this.to - this.from];
    const window = at < this.from || at > this.to ? { from: at - length / 2, to: at + length / 2 } : {};
    this.change({ ...window, ...changes }, isJump);
  }

  /** Selects a mark of a run, and goes to it. A rank that is followed stays so, if the mark is one of its own. */
  select(run, mark) {
    const { rank, at } = run.whereIs(mark);
    const stays = this.followed !== null && run[mark.kind].from?.[mark.index] === this.rank;
    this.go({ at: clamp(at, ...run.span), rank: stays ? this.rank : rank, mark: { ...mark, run } }, true);
  }

  /** Scales the window, keeping still the point that is `share` of the way across: by default the moment, if it is in view. */
  zoom(factor, share = (this.at - this.from) / (this.to - this.from)) {
    const before = this.to - this.from;
    const after = Math.min(Math.max(before * factor, WINDOW_MIN), this.whole[1] - this.whole[0]);
    const from = this.from + (before - after) * (share >= 0 && share <= 1 ? share : 0.5);
    this.change({ from, to: from + after });
  }

  pan(share) {
    const shift = (this.to - this.from) * share;
    this.change({ from: this.from + shift, to: this.to + shift });
  }

  /** Adds the state to the parameters of an address. */
  write(parameters) {
    const { from, to, at, rank, lanes, top, mark, packets } = this;
    const selected = mark && [this.runs.indexOf(mark.run), mark.kind, mark.index].join(".");
    const state = { from: +from.toFixed(2), to: +to.toFixed(2), at, rank, lanes, top, mark: selected, packets: packets ? null : "no" };
    for (const [name, value] of Object.entries(state)) if (value !== null) parameters.set(name + this.suffix, value);
  }

  /** Takes the state from the parameters of an address. What is missing or makes no sense is as when the page opens. */
  read(parameters) {
    const get = (name) => parameters.get(name + this.suffix) ?? "";
    const state = { ...this.opening, packets: get("packets") !== "no" };
    for (const name of ["from", "to", "at", "rank", "top"]) if (Number.isFinite(parseFloat(get(name)))) state[name] = parseFloat(get(name));
    if (["all", "finding", "follow"].includes(get("lanes"))) state.lanes = get("lanes");
    if (state.rank !== this.opening.rank && !get("top")) state.top = state.rank - LANES_MAX / 2;
    const [, place, kind, index] = get("mark").match(/^(\d)\.(\w+)\.(\d+)$/) ?? [];
    const run = this.runs[place];
    if (run && MARK_KINDS.includes(kind) && +index < run[kind].length) state.mark = { run, kind, index: +index };
    this.change(state);
  }
}

