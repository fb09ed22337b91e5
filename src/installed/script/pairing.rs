//! Which receives take which messages, and from that whether a script ends on every MPI.
//!
//! MPI's two rules of order decide a receive's message if only one sender has any that it accepts. If several have, the
//! script must go on with a receive of the same pattern for each of those messages, so that together they take them all.

use super::{Action, Call, Completion, Form, Group, Mode, Probe, Recv, Script};
use std::collections::{BTreeMap, VecDeque};

/// What a buffered message is taken to need beyond its bytes.
const BUFFERED_OVERHEAD_BYTES: u64 = 256;

/// Sends and as many receives, by their positions in the script. Those receives take those messages, in some order.
#[derive(Debug)]
pub(super) struct Match {
    pub sends: Vec<usize>,
    pub receives: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Envelope {
    to: u32,
    comm: u32,
    from: u32,
    tag: u32,
}

/// The positions of the sends that no receive has yet been given.
pub(super) struct Unreceived(BTreeMap<Envelope, VecDeque<usize>>);

impl Unreceived {
    pub fn of(actions: &[Action]) -> Unreceived {
        let mut queues = BTreeMap::<_, VecDeque<_>>::new();
        for (position, action) in actions.iter().enumerate() {
            if let Call::Send(send, _) = action.call {
                let envelope = Envelope { to: send.to, comm: send.comm, from: action.rank, tag: send.tag };
                queues.entry(envelope).or_default().push_back(position);
            }
        }
        Unreceived(queues)
    }

    /// Removes what a rank's next receive takes: one message, or all that it accepts if they have several senders.
    pub fn take(&mut self, rank: u32, recv: &Recv) -> Vec<usize> {
        let accepts = |it: &Envelope| {
            (it.to, it.comm) == (rank, recv.comm)
                && recv.from.is_none_or(|from| from == it.from)
                && recv.tag.is_none_or(|tag| tag == it.tag)
        };
        let mut queues: Vec<_> =
            self.0.iter_mut().filter(|(it, queue)| accepts(it) && !queue.is_empty()).collect();
        if queues.iter().all(|(it, _)| it.from == queues[0].0.from) {
            let oldest = queues.iter_mut().min_by_key(|(_, queue)| queue[0]);
            return oldest.and_then(|(_, queue)| queue.pop_front()).into_iter().collect();
        }
        let mut all: Vec<usize> = queues.iter_mut().flat_map(|(_, queue)| queue.drain(..)).collect();
        all.sort_unstable();
        all
    }
}

impl Script {
    /// Every message's match. `None` if some message is not received, or may not be.
    pub(super) fn matches(&self) -> Option<Vec<Match>> {
        let mut unreceived = Unreceived::of(&self.actions);
        let mut matches: Vec<Match> = Vec::new();
        // By rank and communicator, the match that still needs receives, and their pattern.
        let mut unfilled = BTreeMap::new();
        for (position, &Action { rank, call }) in self.actions.iter().enumerate() {
            let Call::Recv(recv, _) = call else { continue };
            let number = match unfilled.remove(&(rank, recv.comm)) {
                Some((number, pattern)) => (pattern == (recv.from, recv.tag)).then_some(number)?,
                None => match unreceived.take(rank, &recv) {
                    sends if sends.is_empty() => continue,
                    sends => {
                        matches.push(Match { sends, receives: Vec::new() });
                        matches.len() - 1
                    }
                },
            };
            let found = &mut matches[number];
            found.receives.push(position);
            if found.receives.len() < found.sends.len() {
                unfilled.insert((rank, recv.comm), (number, (recv.from, recv.tag)));
            }
        }
        (unfilled.is_empty() && unreceived.0.values().all(VecDeque::is_empty)).then_some(matches)
    }

    /// For each operation, the position of the last action that must have started before it is bound to complete.
    /// It is `None` for a receive that no message fits, and for what is not an operation.
    pub(super) fn prerequisites(&self, matches: &[Match]) -> Vec<Option<usize>> {
        let own = |(position, action): (usize, &Action)| match action.call {
            Call::Collective(..) => Some(position + (self.ranks - 1 - action.rank) as usize),
            _ => None,
        };
        let mut last: Vec<_> = self.actions.iter().enumerate().map(own).collect();
        for Match { sends, receives } in matches {
            for (&send, &receive) in sends.iter().zip(receives) {
                let is_local =
                    matches!(self.actions[send].call, Call::Send(it, _) if it.mode == Mode::Buffered);
                last[send] = Some(if is_local { send } else { send.max(receives[receives.len() - 1]) });
                last[receive] = Some(receive.max(send));
            }
        }
        last
    }

    /// For each action, the position of its rank's next one, or the script's length.
    pub(super) fn next_positions(&self) -> Vec<usize> {
        let mut next = vec![self.actions.len(); self.ranks as usize];
        let replace = |(position, action): (usize, &Action)| {
            std::mem::replace(&mut next[action.rank as usize], position)
        };
        let mut positions: Vec<_> = self.actions.iter().enumerate().rev().map(replace).collect();
        positions.reverse();
        positions
    }

    /// Whether it ends on every MPI, however that matches and buffers: all that an action waits for comes before its
    /// rank's next action in the list, so the first unfinished action of the list can always finish.
    pub fn is_safe(&self) -> bool {
        let Some(matches) = self.matches() else { return false };
        let (prerequisites, next) = (self.prerequisites(&matches), self.next_positions());
        let mut groups = BTreeMap::<(u32, Group), Vec<Option<usize>>>::new();
        let is_safe = |(position, &Action { rank, call }): (usize, &Action)| {
            let ends = |last: &Option<usize>| last.is_some_and(|last| last < next[position]);
            if let Some(Form::Started(group)) = call.form() {
                groups.entry((rank, group)).or_default().push(prerequisites[position]);
            }
            match call {
                Call::Complete(group, Completion::Cancel) => {
                    groups.remove(&(rank, group)).is_some_and(|all| all.iter().all(Option::is_none))
                }
                Call::Complete(group, _) => {
                    groups.remove(&(rank, group)).is_some_and(|all| all.iter().all(ends))
                }
                Call::Recv(recv, _) if recv.probe != Probe::None => ends(&prerequisites[position]),
                _ if matches!(call.form(), None | Some(Form::Started(_))) => true,
                _ => ends(&prerequisites[position]),
            }
        };
        self.actions.iter().enumerate().all(is_safe) && groups.is_empty()
    }

    /// The space that each rank attaches: four times the most that its buffered messages can hold at once. A message
    /// has left once its sender has an answer that was sent after it was received.
    pub(super) fn attached_bytes(&self) -> Vec<u64> {
        let ranks = self.ranks as usize;
        let buffered = |position: usize| match self.actions[position].call {
            Call::Send(send, _) if send.mode == Mode::Buffered => send.size + BUFFERED_OVERHEAD_BYTES,
            _ => 0,
        };
        if (0..self.actions.len()).all(|position| buffered(position) == 0) {
            return vec![0; ranks];
        }
        let certain = self.matches().into_iter().flatten().filter(|found| found.sends.len() == 1);
        let send_of: BTreeMap<usize, usize> =
            certain.map(|found| (found.receives[0], found.sends[0])).collect();
        // By rank and peer: the buffered bytes that the rank has taken from the peer, and those of its own that it
        // knows the peer to have taken. Each send passes the first of those on.
        let (mut taken, mut known) = (vec![vec![0; ranks]; ranks], vec![vec![0; ranks]; ranks]);
        let mut passed_on = vec![0; self.actions.len()];
        let (mut sent, mut most) = (vec![0; ranks], vec![0; ranks]);
        for (position, action) in self.actions.iter().enumerate() {
            let rank = action.rank as usize;
            match (action.call, send_of.get(&position)) {
                (Call::Send(send, _), _) => {
                    passed_on[position] = taken[rank][send.to as usize];
                    sent[rank] += buffered(position);
                    most[rank] = most[rank].max(sent[rank] - known[rank].iter().sum::<u64>());
                }
                (Call::Recv(_, Form::Blocking), Some(&send)) => {
                    let peer = self.actions[send].rank as usize;
                    taken[rank][peer] += buffered(send);
                    known[rank][peer] = known[rank][peer].max(passed_on[send]);
                }
                _ => {}
            }
        }
        most.into_iter().map(|bytes| if bytes == 0 { 0 } else { 4 * bytes + 4096 }).collect()
    }
}
