// Beside the chart: what is selected, what happens at the moment, and the state of the chosen rank then.

/** How many of a file's other statements are shown on each side of the current one. */
const NEIGHBOURS = 2;

const part = (className, title, ...children) => h("section", { className }, h("h3", {}, title), children);

function inspect(panel) {
  const { run, view } = panel;
  if (view.rank >= run.ranks) return h("p", { className: "faint" }, `This run has no rank ${view.rank}.`);
  return [view.mark?.run === run && selectionText(panel, view.mark), momentText(panel), rankText(panel), queuesText(panel), creditsText(panel)];
}

function selectionText(panel, mark) {
  const { run, view } = panel;
  const close = h("button", { className: "close", ariaLabel: "Clear the selection", onclick: () => view.change({ mark: null }) }, "×");
  const details = { calls: callText, messages: messageText }[mark.kind];
  return part("selection", [run.describe(mark)[0], close], details?.(panel, mark.index));
}

/** Links to the marks before and after, where there are any. */
function neighbours(panel, kind, indices, what) {
  const links = ["← previous", "next →"].map((text, side) => indices[side] !== null && [" ", markLink(panel, { kind, index: indices[side] }, text)]);
  return links.some(Boolean) && h("p", { className: "faint" }, `${what}:`, links);
}

function callText(panel, call) {
  const { run } = panel;
  const { rank, site, start_ns, end_ns } = run.calls;
  const beside = (direction) => (rank[call + direction] === rank[call] ? run.callAtSite(call + direction, site[call], direction) : null);
  const message = (index) => markLink(panel, { kind: "messages", index }, run.describe({ kind: "messages", index })[0]);
  return [
    statement(panel, site[call]),
    h("p", {}, "Made at ", momentLink(panel, rank[call], start_ns[call]), `. ${run.extent(call)}`, end_ns[call] !== NONE && [", at ", momentLink(panel, rank[call], end_ns[call])], "."),
    listOf(run.messagesOf(call), message),
    neighbours(panel, "calls", [-1, 1].map(beside), "At this line"),
  ];
}

function messageText(panel, message) {
  const { run, view } = panel;
  const { from, to, sent_ns, arrived_ns, received_ns, site, receive } = run.messages;
  const [posted, receiveSite] = [run.receives.posted_ns[receive[message]] ?? NONE, run.receives.site[receive[message]]];
  const stages = [
    ["sent", from[message], sent_ns[message], site[message]], ["its receive is posted", to[message], posted, receiveSite],
    ["arrives", to[message], arrived_ns[message]], ["is matched", to[message], run.from_arrival ? run.matched(message) : NONE],
    ["is given to the program", to[message], received_ns[message]],
  ].filter(([, , at]) => at !== NONE).sort((a, b) => a[2] - b[2]);
  const pair = run.inbox(to[message]).messages.filter((other) => from[other] === from[message]);
  const [choice, place] = [choiceOf(run, message), pair.indexOf(message)];
  const length = Math.max(Math.min(received_ns[message], run.span[1]) - sent_ns[message], 1);
  const fit = () => view.change({ from: sent_ns[message] - length / 8, to: sent_ns[message] + length * 1.125 }, true);
  return [
    listOf(stages, ([what, rank, at, site]) => [momentLink(panel, rank, at), ` ${what}`, site !== undefined && statement(panel, site)]),
    h("p", {}, `${run.fate(message)}. `, link(fit, "Zoom to it")),
    choice?.others.length > 0 && choice.at !== view.at && choiceText(panel, choice),
    neighbours(panel, "messages", [-1, 1].map((step) => pair[place + step] ?? null), "Between these ranks"),
  ];
}

function momentText(panel) {
  const { run, view } = panel;
  const isShown = (rank) => view.followed === null || rank === view.followed;
  const chosenFirst = (a, b) => (b === view.rank) - (a === view.rank);
  const events = run.eventsAt(view.at).filter(([rank]) => isShown(rank)).sort(([a], [b]) => chosenFirst(a, b));
  const choices = choicesAt(run, view.at).filter(({ rank }) => isShown(rank)).sort((a, b) => chosenFirst(a.rank, b.rank));
  const line = ({ text, site, mark }) => [
    mark ? markLink(panel, mark, text) : text,
    site !== null && h("span", { className: "place", title: run.sites[site].text }, ` ${run.place(site)}`),
  ];
  const isFault = run.showsFault && view.at === run.finding.at_ns;
  const nothing = view.at > run.span[1] ? "This run is over." : view.at === run.span[1] && !run.cut[1] ? "The trace ends." : "Nothing happens just then.";
  return part("moment", [`At ${run.instant(view.at)}`, isFault && h("span", { className: "property" }, run.finding.property)],
    isFault && h("p", {}, run.finding.summary),
    events.length > 0 ? listOf(events, ([rank, lines]) => [rankLink(panel, rank), listOf(lines, line, 16)], 3) : h("p", { className: "faint" }, nothing),
    choices.slice(0, 2).map((choice) => choiceText(panel, choice)));
}

/** The statements of a file that the trace has, around one of them. */
function listing({ run }, site, className) {
  const here = run.sites[site];
  const lines = new Map(Object.values(run.sites).filter(({ file, line }) => file === here.file && line > 0).map((place) => [place.line, place]));
  const places = here.line > 0 ? [...lines.set(here.line, here).values()].sort((a, b) => a.line - b.line) : [here];
  const index = places.indexOf(here);
  const row = (place) => h("div", { className: place === here ? className : "" }, h("span", {}, place.line || ""), h("code", {}, place.text));
  return h("div", { className: "listing" }, h("p", { className: "place" }, here.file), places.slice(Math.max(index - NEIGHBOURS, 0), index + NEIGHBOURS + 1).map(row));
}

function rankText(panel) {
  const { run, view: { rank, at } } = panel;
  const { start_ns, end_ns, site: sites } = run.calls;
  const call = run.lastCall(rank, at);
  const note = run.showsFault && at === run.finding.at_ns && run.finding.notes.find((note) => note.rank === rank && note.site !== null);
  let [state, site, isAtFault] = [run.cut[0] ? "is in no call" : "has made no call yet", null, false];
  if (note) [state, site, isAtFault] = [note.text, note.site, true];
  else if (call !== null && end_ns[call] <= at) [state, site] = [`returned from this call at ${run.instant(end_ns[call])}`, sites[call]];
  else if (call !== null) {
    isAtFault = run.isStuck(call);
    [state, site] = [`has been in this call since ${run.instant(start_ns[call])}${isAtFault ? ", and never leaves it" : ""}`, sites[call]];
  }
  return part("state", run.label(rank), h("p", {}, state), site !== null && [listing(panel, site, isAtFault ? "current wrong" : "current"), stackOf(panel, site)]);
}

function queuesText(panel) {
  const { run, view } = panel;
  const { unexpected, posted, inFlight } = run.queuesAt(view.rank, view.at);
  const queue = (className, items, noun, rest, show) => items.length > 0 && h("div", { className }, h("p", {}, `${counted(items.length, noun)} ${rest}`), listOf(items, show, 5));
  const receive = (index) => [run.wanted(index), h("span", { className: "place" }, ` ${run.place(run.receives.site[index])}`)];
  const queues = [
    queue("unexpected", unexpected, "message", "without a receive", (index) => messageLink(panel, index)),
    queue("posted", posted, "receive", "without a message", receive),
    queue("in-flight", inFlight, "message", "on the way", (index) => messageLink(panel, index)),
  ];
  return part("queues", "Its queues", queues.some(Boolean) ? queues : h("p", { className: "faint" }, "Empty."));
}

function creditsText(panel) {
  const { run, view } = panel;
  const layers = run.layersAt(view.rank, view.at);
  return layers.length > 0 && part("credits", "Its credits and layers", listOf(layers, ({ peer, layer, text }) => [`${layer} for `, rankLink(panel, peer), `: ${text}`]));
}

