// The pieces of text that lead somewhere: ranks, messages, moments, statements and choices. Each takes a run and its view.

/** The most items in a list. */
const LISTED_MAX = 8;

const link = (onclick, ...children) => h("button", { className: "link", onclick }, children);

function rankLink({ run, view }, rank) {
  return link(() => view.change({ rank, mark: null }, true), run.label(rank));
}

function markLink({ run, view }, mark, ...children) {
  return link(() => view.select(run, mark), children);
}

function messageLink(panel, index) {
  const swatch = h("i", { className: "swatch", style: `--c: var(--sender${panel.run.messages.from[index] % 8})` });
  return [swatch, markLink(panel, { kind: "messages", index }, panel.run.brief(index))];
}

function momentLink({ run, view }, rank, at, text = run.instant(at)) {
  return at < run.span[0] || at > run.span[1] ? `${text} (not drawn)` : link(() => view.go({ rank, at }, true), text);
}

/** A list of the first items, which says how many more there are. */
function listOf(items, show, most = LISTED_MAX) {
  const more = items.length > most && h("li", { className: "faint" }, `and ${count(items.length - most)} more`);
  return h("ul", {}, items.slice(0, most).map((item) => h("li", {}, show(item))), more);
}

/** A site's place and its statement. */
function statement({ run }, site) {
  const { file, text } = run.sites[site];
  return h("div", { className: "statement" }, h("span", { className: "place", title: file }, run.place(site)), h("code", {}, text));
}

/** A site's frames, innermost first, from the one at `first`. */
function stackOf({ run }, site, first = 0) {
  const frames = run.sites[site].stack.slice(first);
  const item = ({ function: name, file, line }, index) => h("li", { title: file }, first + index > 0 ? "from " : "in ", name && `${name} at `, fileAndLine(file, line));
  return frames.length > 0 && h("ol", { className: "stack" }, frames.map(item));
}

/** What a choice took, and what else it could have. */
function choiceText(panel, { rank, at, site, verb, taken, others }) {
  const { run } = panel;
  const sent = (message) => `sent by ${run.place(run.messages.site[message])} at ${run.instant(run.messages.sent_ns[message])}`;
  const state = (message) => (!run.from_arrival ? "" : run.waitingSince(message) <= at ? ", and waiting" : ", and on its way");
  const option = (option, remark) => (Number.isInteger(option) ? [messageLink(panel, option), h("div", { className: "faint" }, remark(option))] : option);
  const none = Number.isInteger(taken) ? "No other sender had yet sent a message that it accepts." : "Nothing else is known to have been ready.";
  return h("div", { className: "choice" },
    statement(panel, site),
    h("p", {}, "At ", momentLink(panel, rank, at), ", ", rankLink(panel, rank), ` ${verb}`),
    h("ul", { className: "taken" }, h("li", {}, option(taken, sent))),
    h("p", {}, others.length > 0 ? "It could instead have had" : none),
    others.length > 0 && Object.assign(listOf(others, (other) => option(other, (message) => sent(message) + state(message))), { className: "others" }));
}

