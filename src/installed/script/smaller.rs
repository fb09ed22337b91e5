//! Cuts a failing script down, by delta debugging (Zeller and Hildebrandt, 2002) and then by plainer calls.

use super::{Action, Call, Collective, Completion, Form, Mode, Probe, Recv, Script, Send};
use std::collections::BTreeSet;

impl Script {
    /// The smallest script that was found to fail as this one does. `fails` is shown only scripts that end on every
    /// MPI; once it answers `None`, the search is over.
    pub fn shrunk(mut self, mut fails: impl FnMut(&Script) -> Option<bool>) -> Script {
        let mut adopt = |script: &mut Script, candidate: Script| {
            let is_better = candidate != *script && candidate.is_safe() && fails(&candidate)?;
            if is_better {
                *script = candidate;
            }
            Some(is_better)
        };
        loop {
            let before = self.clone();
            let ended = self.remove_parts(&mut adopt).and_then(|()| self.simplify(&mut adopt));
            if ended.is_none() || self == before {
                return self;
            }
        }
    }

    fn remove_parts(&mut self, adopt: &mut impl FnMut(&mut Script, Script) -> Option<bool>) -> Option<()> {
        let mut parts = self.parts();
        let mut length = parts.len().div_ceil(2);
        while length > 0 {
            let (mut start, mut misses) = (0, 0);
            // A flood that must stay long has no part that can go, and too many to try each.
            while start < parts.len() && misses < 32 {
                let candidate = self.without(parts[start..parts.len().min(start + length)].concat());
                if adopt(self, candidate)? {
                    parts = self.parts();
                } else {
                    (start, misses) = (start + length, misses + 1);
                }
            }
            length = if length == 1 { 0 } else { length.div_ceil(2).min(parts.len()) };
        }
        Some(())
    }

    fn simplify(&mut self, adopt: &mut impl FnMut(&mut Script, Script) -> Option<bool>) -> Option<()> {
        for rank in (0..self.ranks).rev() {
            adopt(self, self.without_rank(rank))?;
        }
        for change in SIMPLIFICATIONS {
            let changed = |script: &Script, only: Option<usize>| {
                let mut actions = script.actions.clone();
                let chosen =
                    actions.iter_mut().enumerate().filter(|&(at, _)| only.is_none_or(|only| only == at));
                chosen.for_each(|(_, action)| action.call = change(action.call));
                Script { actions, ..*script }.tidied()
            };
            if adopt(self, changed(self, None))? || self.actions.len() > 40 {
                continue;
            }
            for position in (0..self.actions.len()).rev() {
                // The members of a collective change together or not at all.
                if self.actions.get(position).is_some_and(|it| !matches!(it.call, Call::Collective(..))) {
                    adopt(self, changed(self, Some(position)))?;
                }
            }
        }
        Some(())
    }

    /// The sets of actions that can only go together: a send and a receive, or the members of a collective.
    fn parts(&self) -> Vec<Vec<usize>> {
        let matches = self.matches().unwrap_or_default();
        let pairs =
            matches.iter().flat_map(|it| it.sends.iter().zip(&it.receives).map(|(&a, &b)| vec![a, b]));
        let mut parts: Vec<Vec<usize>> = pairs.collect();
        let paired: BTreeSet<usize> = parts.iter().flatten().copied().collect();
        for (position, action) in self.actions.iter().enumerate().filter(|(at, _)| !paired.contains(at)) {
            match action.call {
                Call::Collective(..) if action.rank == 0 => {
                    parts.push((position..position + self.ranks as usize).collect())
                }
                Call::Collective(..) | Call::Complete(..) => {}
                _ => parts.push(vec![position]),
            }
        }
        parts.sort();
        parts
    }

    fn without(&self, positions: Vec<usize>) -> Script {
        let removed = BTreeSet::from_iter(positions);
        let kept = self.actions.iter().enumerate().filter(|(at, _)| !removed.contains(at));
        Script { actions: kept.map(|(_, &action)| action).collect(), ..*self }.tidied()
    }

    /// Without a rank, unless it is one of the last two or has a part in a message. Higher ranks move down.
    fn without_rank(&self, gone: u32) -> Script {
        let is_needed = |it: &Action| it.rank == gone && matches!(it.call, Call::Send(..) | Call::Recv(..));
        if self.ranks <= 2 || self.actions.iter().any(is_needed) {
            return self.clone();
        }
        let lower = |rank: u32| if rank >= gone { rank.saturating_sub(1) } else { rank };
        let moved = |&Action { rank, call }: &Action| Action {
            rank: lower(rank),
            call: match call {
                Call::Send(send, form) => Call::Send(Send { to: lower(send.to), ..send }, form),
                Call::Recv(recv, form) => Call::Recv(Recv { from: recv.from.map(lower), ..recv }, form),
                Call::Collective(it, form) => {
                    Call::Collective(Collective { root: lower(it.root), ..it }, form)
                }
                other => other,
            },
        };
        let actions = self.actions.iter().filter(|it| it.rank != gone).map(moved).collect();
        Script { ranks: self.ranks - 1, actions, ..*self }
    }

    /// Without the waits and tests of empty groups, and with just enough room in each receive that had too little or
    /// far too much.
    fn tidied(mut self) -> Script {
        let mut started = BTreeSet::new();
        self.actions.retain(|&Action { rank, call }| match (call, call.form()) {
            (Call::Complete(group, _) | Call::Test(group), _) => started.contains(&(rank, group)),
            (_, Some(Form::Started(group))) => {
                started.insert((rank, group));
                true
            }
            _ => true,
        });
        for found in self.matches().unwrap_or_default() {
            let size =
                |&at: &usize| if let Call::Send(send, _) = self.actions[at].call { send.size } else { 0 };
            let longest = found.sends.iter().map(size).max().unwrap_or(0);
            for position in found.receives {
                match &mut self.actions[position].call {
                    Call::Recv(recv, _) if !(longest..=longest + 100).contains(&recv.room) => {
                        recv.room = longest
                    }
                    _ => {}
                }
            }
        }
        self
    }
}

/// Each makes one thing about a call plainer.
const SIMPLIFICATIONS: [fn(Call) -> Call; 7] = [
    |call| match call {
        Call::Send(send, form) => Call::Send(Send { size: send.size.min(8), ..send }, form),
        Call::Collective(it, form) => Call::Collective(Collective { size: 8, ..it }, form),
        other => other,
    },
    |call| match call {
        Call::Send(send, form) => Call::Send(Send { mode: Mode::Standard, ..send }, form),
        Call::Recv(recv, form) => Call::Recv(Recv { probe: Probe::None, ..recv }, form),
        other => other,
    },
    |call| call.in_form(Form::Blocking),
    |call| match call {
        Call::Complete(group, how) if how != Completion::Cancel => Call::Complete(group, Completion::Waitall),
        other => other,
    },
    |call| match call {
        Call::Send(send, form) => Call::Send(Send { comm: 0, ..send }, form),
        Call::Recv(recv, form) => Call::Recv(Recv { comm: 0, ..recv }, form),
        Call::Collective(it, form) => Call::Collective(Collective { comm: 0, ..it }, form),
        other => other,
    },
    |call| match call {
        Call::Send(send, form) => Call::Send(Send { tag: 0, ..send }, form),
        Call::Recv(recv, form) => Call::Recv(Recv { tag: recv.tag.map(|_| 0), ..recv }, form),
        other => other,
    },
    |call| match call {
        Call::Recv(recv, form) => Call::Recv(Recv { room: 0, ..recv }, form),
        other => other,
    },
];
