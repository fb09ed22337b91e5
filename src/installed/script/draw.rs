//! Turns a list of sends into a whole script: it draws their receives, and how each operation is completed.

use super::pairing::Unreceived;
use super::{Action, Call, Collective, Completion, Form, Group, Mode, Probe, Recv, Script};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use std::collections::VecDeque;

/// A tag that no message has, for receives that wait in the queue until they are cancelled.
const IDLE_TAG: u32 = 32_000;
/// A rank's groups are arrays of a scenario, which may have only so many.
const GROUPS_MAX: Group = 400;

/// Seeded random choices.
pub(in crate::installed) struct Dice(ChaCha8Rng);

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn below(&mut self, count: u64) -> u64 {
        self.0.next_u64() % count.max(1)
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last as u64 + 1) as usize));
    }
}

/// When receives are posted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Posting {
    BeforeAllSends,
    AfterAllSends,
    /// Within so many sends of their own.
    Near(u64),
}

/// The habits of one script. Each script has its own, since some faults need a long run of one kind of call.
/// Chances are percentages.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub posting: Posting,
    pub any_source: u64,
    pub any_tag: u64,
    /// The chance that a receive is for another message than the oldest.
    pub out_of_order: u64,
    /// The chance that an operation which could block does.
    pub blocking: u64,
    /// The chance that a send blocks though that may deadlock unless it is buffered.
    pub unsafe_blocking: u64,
    /// The bytes by which a receive is longer than its message.
    pub spare_room: u64,
    pub probing: u64,
    pub cancelling: u64,
    /// The chance, after each start, of completing what can be.
    pub completing: u64,
    pub testing: u64,
    /// How many receives a rank posts that nothing matches.
    pub idle_receives: u64,
    /// The microseconds for which a rank may stay away before its first receive.
    pub pause: u32,
    pub collectives: u64,
}

impl Style {
    /// Named receives, in order, and blocking where that is safe.
    pub const PLAIN: Style = Style {
        posting: Posting::Near(0),
        any_source: 0,
        any_tag: 0,
        out_of_order: 0,
        blocking: 100,
        unsafe_blocking: 0,
        spare_room: 0,
        probing: 0,
        cancelling: 0,
        completing: 100,
        testing: 0,
        idle_receives: 0,
        pause: 0,
        collectives: 0,
    };

    pub fn draw(dice: &mut Dice) -> Style {
        use Posting::{AfterAllSends, BeforeAllSends, Near};
        Style {
            posting: dice.pick(&[BeforeAllSends, AfterAllSends, Near(0), Near(2), Near(8)]),
            any_source: dice.pick(&[0, 30, 50, 100]),
            any_tag: dice.pick(&[0, 0, 30, 100]),
            out_of_order: dice.pick(&[0, 30, 100]),
            blocking: dice.pick(&[0, 50, 100]),
            spare_room: dice.pick(&[0, 0, 1, 100]),
            probing: dice.pick(&[0, 0, 30, 100]),
            cancelling: dice.pick(&[0, 0, 0, 40]),
            completing: dice.pick(&[0, 20, 70]),
            testing: dice.pick(&[0, 0, 40]),
            idle_receives: dice.pick(&[0, 0, 0, 2, 20]),
            pause: dice.pick(&[0, 0, 300]),
            ..Style::PLAIN
        }
    }

    /// A script with these sends, in this order, and with collectives from `collective`.
    pub fn script(
        &self,
        ranks: u32,
        sends: &[Action],
        dice: &mut Dice,
        mut collective: impl FnMut(&mut Dice) -> Collective,
    ) -> Script {
        // Each start has a time, by which they are sorted. Send `n` is at `4 * n`, and the sort is stable.
        let end = 4 * sends.len() as i64;
        let mut starts: Vec<(i64, Action)> = (0..).step_by(4).zip(sends.iter().copied()).collect();
        let mut unreceived = Unreceived::of(sends);
        for rank in 0..ranks {
            let receives = self.receives(rank, sends, &mut unreceived, dice);
            let mut time = |send: usize| match self.posting {
                Posting::BeforeAllSends => -1,
                Posting::AfterAllSends => end,
                Posting::Near(spread) => {
                    4 * (send as i64 + dice.below(2 * spread + 1) as i64 - spread as i64) + 1
                }
            };
            let mut times: Vec<i64> = receives.iter().map(|&(send, _)| time(send)).collect();
            times.sort_unstable();
            if let Some(&first) = times.first().filter(|_| self.pause > 0 && dice.percent(50)) {
                starts.push((first, Action { rank, call: Call::Pause(self.pause) }));
            }
            let calls =
                receives.into_iter().map(|(_, recv)| Action { rank, call: Call::Recv(recv, Form::Blocking) });
            starts.extend(times.into_iter().zip(calls));
        }
        for _ in 0..self.collectives {
            let time = 4 * dice.below(sends.len() as u64 + 1) as i64 - 2;
            let form = if dice.percent(self.blocking) { Form::Blocking } else { Form::Started(0) };
            let call = Call::Collective(collective(dice), form);
            starts.extend((0..ranks).map(|rank| (time, Action { rank, call })));
        }
        starts.sort_by_key(|&(time, _)| time);
        let actions = starts.into_iter().map(|(_, action)| action).collect();
        self.complete(&Script { actions, ..Script::new(ranks) }, dice)
    }

    /// A rank's receives, in order, each with the position of a send near which it belongs.
    fn receives(
        &self,
        rank: u32,
        sends: &[Action],
        unreceived: &mut Unreceived,
        dice: &mut Dice,
    ) -> Vec<(usize, Recv)> {
        let send_at = |position: usize| match sends[position].call {
            Call::Send(send, _) => send,
            _ => unreachable!("the list has only sends"),
        };
        let mut left: VecDeque<usize> = (0..sends.len()).filter(|&it| send_at(it).to == rank).collect();
        let (mut receives, mut idle_left) = (Vec::new(), self.idle_receives);
        while !left.is_empty() {
            let aim = left
                [if dice.percent(self.out_of_order) { dice.below(left.len() as u64) as usize } else { 0 }];
            let mut recv = send_at(aim).receive(sends[aim].rank);
            recv.from = recv.from.filter(|_| !dice.percent(self.any_source));
            while idle_left > 0 && dice.percent(80) {
                idle_left -= 1;
                receives.push((aim, Recv { tag: Some(IDLE_TAG), room: 8, ..recv }));
            }
            recv.tag = recv.tag.filter(|_| !dice.percent(self.any_tag));
            let taken = unreceived.take(rank, &recv);
            recv.room = taken.iter().map(|&it| send_at(it).size).max().unwrap_or(0) + self.spare_room;
            for position in taken {
                left.remove(left.partition_point(|&other| other < position));
                receives.push((position, recv));
            }
        }
        receives
    }

    /// Gives each start a form, and adds the waits. A rank waits only for what comes before its next start.
    fn complete(&self, starts: &Script, dice: &mut Dice) -> Script {
        let matches = starts.matches().expect("the receives were drawn to take every message");
        let (prerequisites, next) = (starts.prerequisites(&matches), starts.next_positions());
        let mut script = Script::new(starts.ranks);
        let mut ranks: Vec<Requests> = (0..starts.ranks).map(|_| Requests::default()).collect();
        for (position, &Action { rank, mut call }) in starts.actions.iter().enumerate() {
            let requests = &mut ranks[rank as usize];
            // A collective's actions stay together, so its members wait before the first of them.
            let waiters = match call {
                Call::Collective(..) if rank > 0 => 0..0,
                Call::Collective(..) => 0..starts.ranks,
                _ => rank..rank + 1,
            };
            let may_block = prerequisites[position].is_some_and(|last| last < next[position]);
            let blocks = match &mut call {
                Call::Collective(_, form) => *form == Form::Blocking,
                Call::Send(..) if dice.percent(self.unsafe_blocking) => true,
                Call::Recv(recv, _) if may_block && dice.percent(self.probing) => {
                    recv.probe = dice.pick(&Probe::ALL[1..]);
                    dice.percent(self.blocking)
                }
                _ => may_block && dice.percent(self.blocking),
            };
            let may_cancel = match call {
                Call::Send(send, _) => send.mode != Mode::Buffered,
                Call::Recv(recv, _) => recv.probe == Probe::None,
                _ => false,
            };
            let form = if may_cancel && may_block && dice.percent(self.cancelling) {
                Form::Cancelling
            } else {
                Form::Blocking
            };
            let joins = !blocks && form == Form::Blocking && call.form().is_some();
            let has_groups_left = requests.groups < GROUPS_MAX;
            for waiter in waiters.filter(|_| has_groups_left) {
                if dice.percent(self.completing) {
                    let chance = dice.pick(&[50, 100]);
                    let is_due = |last: Option<usize>| {
                        last.is_some_and(|last| last < position) && dice.percent(chance)
                    };
                    if let Some(group) = ranks[waiter as usize].group(&mut script, is_due) {
                        script.push(waiter, Call::Complete(group, dice.pick(&Completion::ALL[..6])));
                    }
                }
            }
            if joins {
                ranks[rank as usize].open.push((script.actions.len(), prerequisites[position]));
            }
            script.push(rank, call.in_form(form));
        }
        for (rank, requests) in (0..).zip(&mut ranks) {
            if let Some(group) = requests.group(&mut script, |last| last.is_some()) {
                script.push(rank, Call::Complete(group, dice.pick(&Completion::ALL[..6])));
            }
            if let Some(group) = requests.group(&mut script, |_| true) {
                script.push(rank, Call::Complete(group, Completion::Cancel));
            }
        }
        self.add_tests(script, dice)
    }

    /// Tests some groups just after a send or a receive has joined them. That moves no other action of the rank.
    fn add_tests(&self, script: Script, dice: &mut Dice) -> Script {
        let mut tested = Script::new(script.ranks);
        for Action { rank, call } in script.actions {
            tested.push(rank, call);
            if let Call::Send(_, Form::Started(group))
            | Call::Recv(Recv { probe: Probe::None, .. }, Form::Started(group)) = call
                && dice.percent(self.testing)
            {
                tested.push(rank, Call::Test(group));
            }
        }
        tested
    }
}

/// A rank's operations that are in no group yet: each one's position in the script, and its prerequisite.
#[derive(Default)]
struct Requests {
    open: Vec<(usize, Option<usize>)>,
    groups: Group,
}

impl Requests {
    /// Makes a group of those whose prerequisite `is_wanted`, if there are any.
    fn group(
        &mut self,
        script: &mut Script,
        mut is_wanted: impl FnMut(Option<usize>) -> bool,
    ) -> Option<Group> {
        let (group, before) = (self.groups, self.open.len());
        for (position, _) in self.open.extract_if(.., |&mut (_, last)| is_wanted(last)) {
            let call = &mut script.actions[position].call;
            *call = call.in_form(Form::Started(group));
        }
        (self.open.len() < before).then(|| std::mem::replace(&mut self.groups, group + 1))
    }
}
