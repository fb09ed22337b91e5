// One run's data, what was so at any time in it, and words for both. `rows.rs` describes the tables.
// A *mark* is a row of one of them: {kind: "calls", index: 7}.

/** Stands for a missing number. As a time it is later than every other. */
const NONE = Infinity;
const MARK_KINDS = ["calls", "messages", "packets", "datagrams"];
/** The values of a call's `kind`. */
const CALL_KINDS = ["send", "receive", "wait", "collective", "work", "other"];

/** Turns columns of differences into columns of numbers. */
function readTable(columns) {
  const table = {};
  for (const [name, differences] of Object.entries(columns)) {
    const numbers = (table[name] = new Float64Array(differences.length));
    for (let index = 0, last = 0; index < differences.length; index++) {
      numbers[index] = differences[index] === null ? NONE : (last += differences[index]);
    }
    table.length = differences.length;
  }
  return table;
}

/** The rows that have this value in a column. */
function rowsWith(column, value) {
  const rows = [];
  for (let index = column.indexOf(value); index >= 0; index = column.indexOf(value, index + 1)) rows.push(index);
  return rows;
}

/** The nearest time after or before `time` in some lists, each of which is a column of times and a test of a row. */
function adjacentTime(lists, time, direction, [first, last]) {
  let nearest = NONE;
  for (const [times, counts] of lists) {
    for (let index = 0; index < times.length; index++) {
      const distance = (times[index] - time) * direction;
      if (distance > 0 && distance < nearest && times[index] >= first && times[index] <= last && counts(index)) nearest = distance;
    }
  }
  return nearest === NONE ? null : time + nearest * direction;
}

class Run {
  #inboxes = new Map();

  constructor(data) {
    Object.assign(this, data);
    for (const name of [...MARK_KINDS, "receives", "probes", "picks"]) this[name] = readTable(data[name]);
    this.ranks = this.roles.length;
    this.receives.message = new Float64Array(this.receives.length).fill(NONE);
    this.messages.receive.forEach((receive, message) => {
      if (receive !== NONE) this.receives.message[receive] = message;
    });
    this.stuck = new Set(this.finding?.stuck);
    /** The ranks that the verdict names. */
    this.blamed = new Set([...(this.finding?.notes ?? []).map((note) => note.rank), ...this.stuck]);
    /** Whether the part that is drawn has the moment of the violation. */
    this.showsFault = this.finding !== null && this.finding.at_ns >= this.span[0] && this.finding.at_ns <= this.span[1];
  }

  label(rank) {
    return `${this.roles[rank] || "rank"} ${rank}`;
  }

  instant(ns, step = 1) {
    return this.untimed ? `step ${count(Math.round(ns))}` : nanoseconds(ns, Math.max(step, ns / 1e7));
  }

  duration(ns) {
    return this.untimed ? counted(Math.round(ns), "step") : nanoseconds(ns);
  }

  place(site) {
    return fileAndLine(this.sites[site].file, this.sites[site].line);
  }

  /** The first of a rank's calls, and the one after its last. */
  callsOf(rank) {
    const { calls } = this;
    return [rank, rank + 1].map((least) => firstWhere(0, calls.length, (call) => calls.rank[call] >= least));
  }

  /** The last call that a rank had made by this time, or null. */
  lastCall(rank, time) {
    const [first, end] = this.callsOf(rank);
    const next = firstWhere(first, end, (call) => this.calls.start_ns[call] > time);
    return next > first ? next - 1 : null;
  }

  /** The nearest call from `call` on, in either direction, that its rank made at this site; or null. */
  callAtSite(call, site, direction) {
    const { calls } = this;
    for (const rank = calls.rank[call]; rank !== undefined && calls.rank[call] === rank; call += direction) {
      if (calls.site[call] === site) return call;
    }
    return null;
  }

  isStuck(call) {
    return this.calls.end_ns[call] === NONE && this.stuck.has(this.calls.rank[call]);
  }

  /** The messages to a rank, in the order sent, and its receives, in the order posted. */
  inbox(rank) {
    if (!this.#inboxes.has(rank)) {
      this.#inboxes.set(rank, { messages: rowsWith(this.messages.to, rank), receives: rowsWith(this.receives.rank, rank) });
    }
    return this.#inboxes.get(rank);
  }

  waitingSince(message) {
    return this.messages[this.from_arrival ? "arrived_ns" : "sent_ns"][message];
  }

  /** When a message had its receive. A recording has no matches, so there it is when both had been started. */
  matched(message) {
    const { messages, receives } = this;
    const receive = messages.receive[message];
    if (receive === NONE) return messages.received_ns[message];
    return this.from_arrival ? receives.until_ns[receive] : Math.max(receives.posted_ns[receive], messages.sent_ns[message]);
  }

  /** When a receive had its message, or was cancelled. */
  served(receive) {
    const message = this.receives.message[receive];
    return message === NONE ? this.receives.until_ns[receive] : this.matched(message);
  }

  /** Where a message's arrow ends: at its arrival, or else where it was received. */
  landed(message) {
    return Math.min(this.messages.arrived_ns[message], this.messages.received_ns[message]);
  }

  /** The program's own messages to a rank. */
  ownMessages(rank) {
    return this.inbox(rank).messages.filter((message) => this.messages.tag[message] !== NONE);
  }

  queuesAt(rank, time) {
    const sent = this.ownMessages(rank).filter((message) => this.messages.sent_ns[message] <= time && time < this.matched(message));
    return {
      unexpected: sent.filter((message) => this.waitingSince(message) <= time),
      inFlight: sent.filter((message) => this.waitingSince(message) > time),
      posted: this.inbox(rank).receives.filter((receive) => this.receives.posted_ns[receive] <= time && time < this.served(receive)),
    };
  }

  /** The last state, by this time, of each of a rank's layers for each peer. */
  layersAt(rank, time) {
    const steps = (this.steps ?? []).filter((step) => step.rank === rank && step.at_ns <= time);
    return [...new Map(steps.flatMap((step) => step.layers).map((state) => [`${state.peer} ${state.layer}`, state])).values()];
  }

  /** The ranks that a stuck rank is known to wait for, as pairs of the two. */
  waitsFor() {
    const { receives, finding } = this;
    const pairs = new Map(finding.cycle.map((rank, index) => [rank, finding.cycle[(index + 1) % finding.cycle.length]]));
    receives.until_ns.forEach((until, receive) => {
      const rank = receives.rank[receive];
      if (until !== NONE || receives.from[receive] === NONE || !this.stuck.has(rank) || pairs.has(rank)) return;
      if (receives.posted_ns[receive] >= this.calls.start_ns[this.lastCall(rank, NONE)]) pairs.set(rank, receives.from[receive]);
    });
    return [...pairs];
  }

  /** The next or the last time at which anything happens, at one rank or at any; or null. */
  adjacentEvent(time, direction, rank) {
    const { calls, messages, receives, packets, datagrams } = this;
    const steps = this.steps ?? [];
    const lists = [
      [calls.start_ns, calls.rank], [calls.end_ns, calls.rank], [messages.arrived_ns, messages.to],
      [receives.until_ns, receives.rank], [packets.at_ns, packets.to], [datagrams.at_ns, datagrams.to],
      [steps.map((step) => step.at_ns), steps.map((step) => step.rank)],
    ].map(([times, ranks]) => [times, (index) => rank === null || ranks[index] === rank]);
    return adjacentTime([...lists, [this.span, () => true]], time, direction, this.span);
  }

  /** What happens at this very time: by rank, lines that each may have a site and a mark. */
  eventsAt(time) {
    const { calls, messages, receives } = this;
    const [byRank, told] = [new Map(), new Set()];
    const linesOf = (rank) => byRank.get(rank) ?? byRank.set(rank, []).get(rank);
    for (const step of (this.steps ?? []).filter((step) => step.at_ns === time && step.lines.length > 0)) {
      linesOf(step.rank).push(...step.lines);
      told.add(step.rank);
    }
    const add = (rank, text, site, kind, index) => told.has(rank) || linesOf(rank).push({ text, site, mark: { kind, index } });
    for (const kind of ["datagrams", "packets"]) {
      for (const index of rowsWith(this[kind].at_ns, time)) add(this[kind].to[index], this.describe({ kind, index })[0], null, kind, index);
    }
    for (const message of rowsWith(messages.arrived_ns, time)) {
      add(messages.to[message], `a message arrives: ${this.brief(message)}`, null, "messages", message);
    }
    for (const receive of rowsWith(receives.until_ns, time)) {
      const message = receives.message[receive];
      if (message !== NONE) add(receives.rank[receive], `takes the message ${this.brief(message)}`, receives.site[receive], "messages", message);
    }
    for (const call of [...new Set([...rowsWith(calls.end_ns, time), ...rowsWith(calls.start_ns, time)])].sort((a, b) => a - b)) {
      if (calls.start_ns[call] === time) add(calls.rank[call], "calls", calls.site[call], "calls", call);
      if (calls.end_ns[call] === time) add(calls.rank[call], "returns", calls.site[call], "calls", call);
    }
    return [...byRank].sort(([a], [b]) => a - b);
  }

  /** The messages that a call sent, or that a receive of its took, or that it returned. */
  messagesOf(call) {
    const { calls, messages, receives } = this;
    const [rank, site, start] = [calls.rank[call], calls.site[call], calls.start_ns[call]];
    const sent = rowsWith(messages.sent_ns, start).filter((message) => messages.from[message] === rank && messages.site[message] === site);
    const posted = (receive) => receives.posted_ns[receive] === start && receives.site[receive] === site;
    const returned = (message) => messages.received_ns[message] === calls.end_ns[call] && calls.end_ns[call] !== NONE && calls.kind[call] === CALL_KINDS.indexOf("wait");
    return [...sent, ...this.inbox(rank).messages.filter((message) => posted(messages.receive[message]) || returned(message))];
  }

  /** The rank and the time at which a mark is best seen. */
  whereIs({ kind, index }) {
    const table = this[kind];
    if (kind === "calls") return { rank: table.rank[index], at: table.start_ns[index] };
    if (kind !== "messages") return { rank: table.to[index], at: table.at_ns[index] };
    const landed = this.landed(index);
    return landed > this.span[1] ? { rank: table.from[index], at: table.sent_ns[index] } : { rank: table.to[index], at: landed };
  }

  /** A message's tag and size. One inside a collective has no tag of the program's. */
  contents(message) {
    const { tag, size, comm } = this.messages;
    if (tag[message] === NONE) return `part of a collective, ${bytes(size[message])}`;
    return `tag ${tag[message]}, ${bytes(size[message])}${comm[message] ? `, communicator ${comm[message]}` : ""}`;
  }

  brief(message) {
    return `from ${this.label(this.messages.from[message])}, ${this.contents(message)}`;
  }

  wanted(receive) {
    const { from, tag, comm } = this.receives;
    const sender = from[receive] === NONE ? "any rank" : this.label(from[receive]);
    return `from ${sender}, ${tag[receive] === NONE ? "any tag" : `tag ${tag[receive]}`}${comm[receive] ? `, communicator ${comm[receive]}` : ""}`;
  }

  fate(message) {
    const { received_ns, tag, bypassed } = this.messages;
    if (tag[message] === NONE) return "The library sent it, not the program";
    if (received_ns[message] === NONE) {
      return this.matched(message) === NONE ? "Not received when the trace ends" : "Matched, but not given to the program when the trace ends";
    }
    const wait = Math.max(received_ns[message] - this.waitingSince(message), 0);
    const passed = bypassed[message] ? `, passed over ${counted(bypassed[message], "time")}` : "";
    return `Received ${this.duration(wait)} after ${this.from_arrival ? "it arrived" : "its send"}${passed}`;
  }

  extent(call) {
    const length = this.calls.end_ns[call] - this.calls.start_ns[call];
    if (length !== NONE) return `Returns after ${this.duration(length)}`;
    return this.isStuck(call) ? "Never returns" : "Has not returned when the trace ends";
  }

  /** A mark in a few lines, of which the first names it. */
  describe({ kind, index }) {
    const table = this[kind];
    const statement = () => `${this.place(table.site[index])}: ${this.sites[table.site[index]].text}`;
    if (kind === "calls") return [`A call of ${this.label(table.rank[index])}`, statement(), this.extent(index)];
    const [from, to] = [this.label(table.from[index]), this.label(table.to[index])];
    if (kind === "messages") return [`${from} → ${to}: ${this.contents(index)}`, statement(), this.fate(index)];
    if (kind === "packets") return [`${this.words[table.kind[index]]} packet from ${from} to ${to}, with ${bytes(table.len[index])} of payload`];
    if (table.header[index] === NONE) return [`The timer of ${to} for ${from} fires`];
    return [`${this.words[table.header[index]]} from ${from} to ${to}: ${this.words[table.event[index]]}`];
  }
}

