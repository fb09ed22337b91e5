// The top of a run's column: the verdict, and the cards that explain it.

function heading({ run }) {
  const origin = [run.name, run.carrier, counted(run.ranks, "rank")].filter(Boolean).join(" · ");
  const { property, summary, remark } = run.finding ?? {};
  const [from, to] = run.span.map((time) => run.instant(time, time / 1000));
  const cut = (run.cut[0] || run.cut[1]) && `Only the part from ${from} to ${to} is drawn. The verdict and the table of service are the whole run's`
    + (run.finding && !run.showsFault ? `, and the violation is outside this part.` : ".");
  return h("header", {},
    h("p", { className: "origin" }, h("span", { className: "title" }, run.title), ` · ${origin}`),
    h("h1", { className: "verdict" }, run.finding ? [h("span", { className: "property" }, property), " ", summary] : run.headline),
    remark && h("p", { className: "remark" }, remark),
    cut && h("p", { className: "remark cut" }, cut));
}

/** A line of the verdict. Its statement leads to the last call that its rank made there, or else to the violation. */
function noteText(panel, { rank, site, text }, withStack) {
  const { run, view } = panel;
  const last = run.lastCall(rank, run.finding.at_ns);
  const call = last === null ? null : run.callAtSite(last, site, -1);
  const go = () => (call === null ? view.go({ rank, at: run.finding.at_ns, mark: null }, true) : view.select(run, { kind: "calls", index: call }));
  const title = call === null ? "Go to the violation" : "Go to the last call that this rank made here";
  const source = site !== null && (run.showsFault ? h("button", { className: "source", title, onclick: go }, statement(panel, site)) : statement(panel, site));
  return [h("p", {}, rankLink(panel, rank), ` ${text}`), source, site !== null && withStack && stackOf(panel, site, 1)];
}

function findingCards(panel) {
  const { finding, suspect } = panel.run;
  if (!finding) return h("div", {});
  const card = (className, title, ...children) => h("section", { className: `card ${className}` }, h("h2", {}, title), h("div", { className: "body" }, children));
  const lines = (lines, withStack) => listOf(lines, (line) => noteText(panel, line, withStack), 100);
  const { notes, story, repeats } = finding;
  return h("div", { className: "cards" },
    notes.length > 0 && card("fault", "What goes wrong", lines(notes, true)),
    suspect && card("suspect", "The last choice before it", choiceText(panel, suspect)),
    story.length + repeats.length > 0 && card("story", "How it happens", lines(story), repeats.length > 0 && [h("h3", {}, "Then, again and again"), lines(repeats)]));
}

