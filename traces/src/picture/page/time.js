// Where a run's time went: the causes, and the figures behind them. docs/slow-jobs.md describes `time`.

/** Fills `container`. `select({rank, at})` takes the page to a rank at a time in nanoseconds. */
function drawTime(container, time, select) {
  const ROWS = 12;
  const allNs = time.elapsed_ns * time.ranks.length;
  const percent = (ns, ofNs) => `${Math.round(100 * ns / Math.max(ofNs, 1))}%`;
  const waiting = of => of.late_sender_ns + of.late_receiver_ns + of.no_progress_ns + of.collective_ns;
  const parts = [
    ["computing", "--rule", of => of.computing_ns ?? 0],
    ["in MPI, not waiting", "--sender0", of => of.in_mpi_ns - waiting(of)],
    ["late sender", "--sender1", of => of.late_sender_ns],
    ["late receiver", "--sender2", of => of.late_receiver_ns],
    ["no progress", "--sender6", of => of.no_progress_ns],
    ["collective", "--sender4", of => of.collective_ns],
    ["finished", "--sender3", of => of.finished_ns ?? 0],
  ];

  const goTo = (text, rank, at) => h("button", {className: "link", onclick: () => select({rank, at})}, text);
  const fileAndLine = at => at.line ? `${at.file}:${at.line}` : at.file;
  const waitedFor = of => of.waited_for.map(it => `rank ${it.rank} (${percent(it.ns, waiting(of))})`).join(", ");

  /** A call, with its callers that have lines. */
  function place(at) {
    const stack = at.stack ?? [];
    const own = stack.findIndex(frame => frame.file === at.file && frame.line === at.line);
    const callers = stack.slice(own + 1).filter(frame => frame.line);
    const names = callers.map(frame => ` ← ${fileAndLine(frame).split("/").pop()}`).join("");
    return h("div", {className: "place"}, h("code", {}, `${fileAndLine(at)}: ${at.text}`), h("small", {}, names));
  }

  /** The parts of a rank's or a site's time, on a scale whose whole is `fullNs`. */
  function bar(of, fullNs) {
    const drawn = parts.filter(([, , ns]) => ns(of) > 0);
    const words = drawn.map(([name, , ns]) => `${name}: ${nanoseconds(ns(of))}`).join(", ");
    const piece = ([, colour, ns]) => h("i", {style: `width: ${100 * ns(of) / fullNs}%; background: var(${colour})`});
    return h("div", {className: "parts", title: words, role: "img", ariaLabel: words}, ...drawn.map(piece));
  }

  /** A table with a row for each item. A long one grows on request. Columns of text are listed in `left`. */
  function table(headings, items, cells, left = []) {
    const row = (tag, values) =>
      h("tr", {}, ...values.map((value, column) => h(tag, {className: left.includes(column) ? "text" : ""}, value)));
    const body = h("tbody", {});
    const more = h("button", {className: "link", onclick: () => show(4 * body.children.length)});
    function show(upTo) {
      body.append(...items.slice(body.children.length, upTo).map(item => row("td", cells(item))));
      more.textContent = `Show more of the ${count(items.length)}`;
      more.hidden = upTo >= items.length;
    }
    show(ROWS);
    return h("div", {className: "scrolls"}, h("table", {}, h("thead", {}, row("th", headings)), body), more);
  }

  function causes() {
    const computing = percent(time.ranks.reduce((sum, rank) => sum + rank.computing_ns, 0), allNs);
    const none = time.causes.length ? "" : " No cause costs 1% of it.";
    const cause = (it, index) => h("li", {}, h("details", {open: index === 0},
      h("summary", {}, h("b", {}, it.message), ` (${percent(it.cost_ns, allNs)})`),
      place(it.at),
      ...it.notes.flatMap(note => [h("div", {}, note.text + (note.places.length ? ":" : ".")), ...note.places.map(place)]),
      h("div", {}, `With all the waiting behind it, it costs ${nanoseconds(it.cost_ns)}. ${it.advice} `,
        goTo("Show it at its worst", it.example.rank, it.example.at_ns))));
    return [
      h("p", {}, `The run took ${nanoseconds(time.elapsed_ns)}, and the ranks compute for ${computing} of their time.${none}`),
      h("ol", {}, ...time.causes.map(cause)),
    ];
  }

  function byRank() {
    const ranks = time.ranks.map((of, rank) => ({...of, rank}));
    const isLarge = ranks.length > ROWS;
    if (isLarge) ranks.sort((a, b) => b.computing_ns - a.computing_ns);
    const key = ([name, colour]) => h("span", {}, h("i", {style: `background: var(${colour})`}), name);
    return [
      h("h3", {}, isLarge ? "By rank, from the one that computes most" : "By rank"),
      h("p", {className: "key"}, ...parts.map(key)),
      table(["", "", "computing", "in MPI", "waiting", "on the critical path", "waits for"], ranks, of => [
        goTo(`rank ${of.rank}`, of.rank, time.start_ns), bar(of, time.elapsed_ns),
        ...[of.computing_ns, of.in_mpi_ns, waiting(of), time.critical_path.by_rank_ns[of.rank]].map(ns => nanoseconds(ns)),
        waitedFor(of),
      ], [0, 6]),
    ];
  }

  function bySite() {
    if (!time.sites.length) return [];
    const cells = of => [place(of.at), bar(of, time.sites[0].in_mpi_ns), nanoseconds(of.in_mpi_ns), count(of.calls),
      nanoseconds(waiting(of)), waitedFor(of)];
    return [
      h("h3", {}, "By call site, over all ranks"),
      table(["", "", "in MPI", "calls", "waiting", "waits for"], time.sites, cells, [0, 5]),
    ];
  }

  function criticalPath() {
    const path = time.critical_path;
    const share = ns => `${100 * ns / Math.max(time.elapsed_ns, 1)}%`;
    const stay = ({rank, from_ns, to_ns}) => h("button", {
      title: `rank ${rank}, for ${nanoseconds(to_ns - from_ns)}`,
      tabIndex: to_ns - from_ns > time.elapsed_ns / 20 ? 0 : -1,
      style: `left: ${share(from_ns - time.start_ns)}; width: ${share(to_ns - from_ns)}; background: var(--sender${rank % 8})`,
      onclick: () => select({rank, at: Math.round((from_ns + to_ns) / 2)}),
    }, to_ns - from_ns > time.elapsed_ns / 20 ? `${rank}` : "");
    const cells = it => [it.after ? place(it.after) : "the start", place(it.before), nanoseconds(it.on_path_ns), nanoseconds(it.mean_ns)];
    return [
      h("h3", {}, "Critical path"),
      h("p", {}, `${nanoseconds(path.computing_ns)} computing and ${nanoseconds(path.in_mpi_ns)} in MPI, on these ranks in turn:`),
      h("div", {className: "path"}, ...path.segments.map(stay)),
      table(["computing from", "to", "on the path", "mean rank"], path.regions, cells, [0, 1]),
    ];
  }

  function backlogs() {
    if (!time.backlogs.length) return [];
    const cells = it => [goTo(`rank ${it.rank}`, it.rank, it.at_ns), count(it.messages), bytes(it.bytes), place(it.sent_at)];
    return [
      h("h3", {}, "Longest backlogs of unexpected messages"),
      table(["", "messages", "held", "most are from"], time.backlogs, cells, [0, 3]),
    ];
  }

  function whatIf() {
    if (!time.what_if.length) return [];
    const figures = it => it ? [nanoseconds(it.elapsed_ns), nanoseconds(it.in_calls_ns), nanoseconds(it.longest_wait_ns),
      count(it.worst_bypass), bytes(it.unexpected_bytes ?? 0)] : ["does not finish", "", "", "", ""];
    return [
      h("h3", {}, `What another setting would change, simulated under ${time.what_if[0].profile}`),
      table(["", "time", "in MPI, all ranks", "longest wait", "worst bypass", "unexpected memory"], time.what_if,
        it => [it.set ?? "unchanged", ...figures(it.totals)], [0]),
    ];
  }

  const style = h("style", {}, `
    .time li { margin-bottom: 6px; }
    .time summary b { color: var(--ink); }
    .time .place { overflow-wrap: anywhere; }
    .time td .place { min-width: 16em; }
    .time li .place { margin-left: 16px; }
    .time small, .time .key { color: var(--faint); }
    .time td { white-space: nowrap; }
    .time .text { text-align: left; white-space: normal; }
    .time .link { white-space: nowrap; }
    .time .parts { display: flex; width: 200px; height: 12px; }
    .time .key { margin: 0; font-size: 12px; }
    .time .key i { display: inline-block; width: 12px; height: 9px; margin: 0 4px 0 10px; }
    .time .path { position: relative; height: 22px; overflow: hidden; background: var(--rule); }
    .time .path button { position: absolute; height: 100%; min-width: 0; padding: 0; border: 0; border-radius: 0; color: #fff; cursor: pointer; }`);
  const sections = [causes, byRank, bySite, criticalPath, backlogs, whatIf].flatMap(section => section());
  container.append(h("div", {}, style, ...sections, ...time.caveats.map(text => h("p", {}, `Caveat: ${text}.`))));
}
