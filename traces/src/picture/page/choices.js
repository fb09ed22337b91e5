// The places where a run could have gone another way, and what else each could have taken.
// A choice has a rank, a time `at`, a site, a `verb`, what was `taken`, and `others`. Those two are messages' indices, or words.

/** How many of the choices before a violation are looked at, for one that had an alternative. */
const CHOICES_SEARCHED_MAX = 50;

/**
 * For each sender, its oldest message that a wildcard accepts and that no earlier receive took: MPI lets it take no other.
 * `isEarlier` says whether a receive was posted before the wildcard.
 */
function candidates(run, { rank, comm, tag }, isEarlier) {
  const { messages } = run;
  const oldest = new Map();
  for (const message of run.inbox(rank).messages) {
    const receive = messages.receive[message];
    const accepted = messages.comm[message] === comm && (tag === NONE || messages.tag[message] === tag);
    if (accepted && !oldest.has(messages.from[message]) && (receive === NONE || !isEarlier(receive))) oldest.set(messages.from[message], message);
  }
  return oldest;
}

function choiceAmong(run, oldest, sender, choice) {
  const rest = [...oldest].filter(([from]) => from !== sender).map(([, message]) => message);
  const isSent = (message) => run.messages.sent_ns[message] <= choice.at;
  return { taken: oldest.get(sender) ?? `a message from ${run.label(sender)}`, others: rest.filter(isSent), ...choice };
}

/** For each kind of choice: its table, its column of times, which rows are choices, and the choice of a row. */
function choiceKinds(run) {
  const { receives, probes, picks } = run;
  const row = (table, index) => ({ rank: table.rank[index], comm: table.comm[index], tag: table.tag[index] });
  const ofReceive = (receive) => {
    const taken = receives.message[receive];
    const oldest = candidates(run, row(receives, receive), (other) => other < receive);
    const choice = { rank: receives.rank[receive], at: receives.until_ns[receive], site: receives.site[receive], verb: "takes the message", taken };
    return choiceAmong(run, oldest, run.messages.from[taken], choice);
  };
  const ofProbe = (probe) => {
    const at = probes.at_ns[probe];
    const oldest = candidates(run, row(probes, probe), (receive) => receives.posted_ns[receive] < at);
    return choiceAmong(run, oldest, probes.found[probe], { rank: probes.rank[probe], at, site: probes.site[probe], verb: "finds the message" });
  };
  const ofPick = (pick) => ({
    rank: picks.rank[pick], at: picks.at_ns[pick], site: picks.site[pick], verb: "is given",
    taken: run.words[picks.taken[pick]], others: run.words[picks.others[pick]]?.split("\n") ?? [],
  });
  return [
    { table: receives, times: receives.until_ns, counts: (index) => receives.from[index] === NONE && receives.message[index] !== NONE, of: ofReceive },
    { table: probes, times: probes.at_ns, counts: () => true, of: ofProbe },
    { table: picks, times: picks.at_ns, counts: () => true, of: ofPick },
  ];
}

function choicesAt(run, time) {
  return choiceKinds(run).flatMap(({ times, counts, of }) => rowsWith(times, time).filter(counts).map(of));
}

/** The choice in which a message was taken, if its receive had a wildcard. */
function choiceOf(run, message) {
  const [{ counts, of }] = choiceKinds(run);
  return counts(run.messages.receive[message]) ? of(run.messages.receive[message]) : null;
}

/** The next or the last time at which a choice is made, by one rank or by any; or null. */
function adjacentChoice(run, time, direction, rank) {
  const lists = choiceKinds(run).map(({ table, times, counts }) => [times, (index) => counts(index) && (rank === null || table.rank[index] === rank)]);
  return adjacentTime(lists, time, direction, run.span);
}

/**
 * The last choice before the violation that had an alternative. If the verdict tells how it happens, that is a choice at one
 * of the calls which it names; otherwise any of the ranks that it blames.
 */
function lastChoice(run) {
  if (!run.showsFault) return null;
  const { notes, story, repeats, at_ns } = run.finding;
  const named = new Set([...notes, ...story, ...repeats].map(({ rank, site }) => `${rank} ${site}`));
  const matters = (rank, site) => (story.length + repeats.length > 0 ? named.has(`${rank} ${site}`) : run.blamed.has(rank));
  const rows = choiceKinds(run).flatMap(({ table, times, counts, of }) => {
    const found = [];
    for (let index = table.length - 1; index >= 0 && found.length < CHOICES_SEARCHED_MAX; index--) {
      if (times[index] <= at_ns && counts(index) && matters(table.rank[index], table.site[index])) found.push({ at: times[index], index, of });
    }
    return found;
  });
  const last = rows.sort((a, b) => b.at - a.at).find(({ of, index }) => of(index).others.length > 0);
  return last ? last.of(last.index) : null;
}

