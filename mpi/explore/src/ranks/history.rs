//! What is known of one rank's behaviour: a graph of its paused states, and the one process that extends it.
//!
//! It starts as a tree, in which a state is known by the answers that led to it. Two states whose snapshots have the same
//! digest are one; that is how polling loops close, and how orders of arrival meet again. The rank's code runs only for
//! an answer that is new. Its process is brought into the state by a snapshot, or else by repeating answers.

use super::messages::{Digester, Response, Segment};
use super::process::{Process, TurnEnd};
use super::{Halt, Shared, Statistics, let_others_send};
use rendez_control::agent::StackId;
use rendez_control::{Action, Capture, Command, Launch, Observed, Pause};
use rendez_model::{FastMap, InputError, Rank};
use rendez_world::World;
use std::sync::{Arc, Mutex};

/// A paused state of one rank. No number is used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct StateId(u64);

impl StateId {
    /// The rank before its process has started. Any answer starts it.
    pub const UNSTARTED: StateId = StateId(0);
}

/// Where an answer leads.
#[derive(Clone)]
pub(super) struct Edge {
    pub segment: Arc<Segment>,
    pub to: StateId,
}

#[derive(Clone, Copy)]
struct Snapshot {
    epoch: u64,
    number: u32,
}

#[derive(Default)]
struct State {
    /// The query at which it is paused was made here.
    at: StackId,
    /// The state and the answer that first led here.
    parent: Option<(StateId, Arc<Response>, Arc<Segment>)>,
    /// The first answer that it was given, which is hashed only if there is ever a second.
    first: Option<(Arc<Response>, Edge)>,
    others: FastMap<u128, Edge>,
    /// The epoch in which its digest was first taken, and that digest.
    digest: Option<(u64, u128)>,
    /// The last epoch in which its digest was taken.
    latest_epoch: Option<u64>,
    /// Whether a snapshot has been asked for, even if there could be none.
    is_examined: bool,
    snapshot: Option<Snapshot>,
    /// The state that a later snapshot has shown it to be.
    same_as: Option<StateId>,
}

/// Where a rank's files are.
#[derive(Clone)]
pub(super) enum Files {
    /// In a world of its own, which is new with each process.
    Private,
    /// In one world with all ranks. The rank can then be started only once.
    Common(Arc<Mutex<World>>),
}

/// A rank's process, and what it can be put into.
struct Running {
    process: Process,
    world: Arc<Mutex<World>>,
    /// The state that it is paused in, if that is known.
    at: Option<StateId>,
    /// Its current epoch, and the version of its world during that.
    epoch: Option<(u64, u64)>,
    /// The same for its backup.
    backup: Option<(u64, u64)>,
    is_gone: bool,
    /// The snapshots that it has yet to be told to release.
    released: Vec<Snapshot>,
}

pub(crate) struct History {
    pub(super) shared: Arc<Shared>,
    launch: Launch,
    files: Files,
    running: Option<Running>,
    states: FastMap<StateId, State>,
    by_digest: FastMap<(u64, u128), StateId>,
    /// The states that may have snapshots, oldest first, and whether those take too much memory.
    with_snapshots: Vec<StateId>,
    is_full: bool,
    next_state: u64,
    next_epoch: u64,
    /// Whether its process is to end its epoch when it next goes on.
    ends_epoch: bool,
    pub(super) statistics: Statistics,
    pub(super) observed: Observed,
    pub(super) loops: FastMap<super::Position, super::Polling>,
    /// How many steps have ended in states of different epochs.
    pub(super) steps_across_epochs: u32,
}

impl History {
    pub(super) fn new(shared: &Arc<Shared>, launch: Launch, files: Files) -> History {
        History {
            shared: shared.clone(),
            launch,
            files,
            running: None,
            states: FastMap::from_iter([(StateId::UNSTARTED, State::default())]),
            by_digest: FastMap::default(),
            with_snapshots: Vec::new(),
            is_full: false,
            next_state: 1,
            next_epoch: 1,
            ends_epoch: false,
            statistics: Statistics::default(),
            observed: Observed::empty(),
            loops: FastMap::default(),
            steps_across_epochs: 0,
        }
    }

    pub fn rank(&self) -> Rank {
        Rank(self.launch.rank)
    }

    /// The one state that stands for all that are known to equal this one.
    pub(super) fn resolve(&self, state: StateId) -> StateId {
        self.states.get(&state).and_then(|state| state.same_as).unwrap_or(state)
    }

    fn state(&mut self, state: StateId) -> Result<&mut State, Halt> {
        self.states.get_mut(&state).ok_or(Halt::Forgotten)
    }

    pub(super) fn epoch_of(&self, state: StateId) -> Option<u64> {
        self.digest_of(state).map(|(epoch, _)| epoch)
    }

    pub(super) fn digest_of(&self, state: StateId) -> Option<(u64, u128)> {
        self.states.get(&state)?.digest
    }

    /// Where an answer leads. The rank's code runs only if that is not known.
    pub(super) async fn follow(
        &mut self,
        from: StateId,
        response: Arc<Response>,
        capture: Capture,
    ) -> Result<Edge, Halt> {
        let from = self.resolve(from);
        let state = self.state(from)?;
        let key = state.first.as_ref().map(|_| Digester::of(&response));
        if let Some((key, (first, edge))) = key.zip(state.first.as_ref()) {
            if state.others.is_empty() {
                state.others.insert(Digester::of(first), edge.clone());
            }
            if let Some(edge) = state.others.get(&key).cloned() {
                return Ok(Edge { to: self.resolve(edge.to), ..edge });
            }
        }
        self.shared.check_limits()?;
        let (segment, pause) = self.run(from, &response, capture).await?;
        let (segment, new) = (Arc::new(segment), StateId(self.next_state));
        self.next_state += 1;
        let parent = Some((from, response.clone(), segment.clone()));
        let is_examined = capture == Capture::Always || segment.last().query.is_last();
        self.states.insert(new, State { at: segment.last().at, parent, is_examined, ..State::default() });
        let to = self.note_pause(new, pause);
        if to == new {
            self.statistics.states += 1;
        } else {
            self.states.remove(&new);
        }
        let (edge, state) = (Edge { segment, to }, self.state(from)?);
        match key {
            Some(key) => _ = state.others.insert(key, edge.clone()),
            None => state.first = Some((response, edge.clone())),
        }
        Ok(edge)
    }

    /// Notes that the process is paused in a state, and returns the state that its snapshot shows that to be.
    fn note_pause(&mut self, paused: StateId, pause: Option<Pause>) -> StateId {
        let Some(pause) = pause else { return paused };
        let mut known = paused;
        if let Some(digest) = pause.epoch.zip(pause.digest) {
            known = *self.by_digest.entry(digest).or_insert(paused);
            let (epoch, state) =
                (digest.0, self.states.get_mut(&known).expect("a digest is forgotten with its state"));
            (state.digest, state.is_examined) = (state.digest.or(Some(digest)), true);
            state.latest_epoch = Some(epoch);
            if let Some(number) = pause.snapshot {
                let replaced = state.snapshot.replace(Snapshot { epoch, number });
                self.running.iter_mut().for_each(|running| running.released.extend(replaced));
                self.with_snapshots.extend(replaced.is_none().then_some(known));
                self.is_full = pause.is_full;
            }
        }
        self.running.iter_mut().for_each(|running| running.at = Some(known));
        known
    }

    /// Takes a snapshot of a state if the process is still in it, and returns the state that it turns out to be.
    pub(super) async fn examine(&mut self, state: StateId) -> Result<StateId, Halt> {
        let state = self.resolve(state);
        let is_current = self.running.as_ref().is_some_and(|running| running.at == Some(state));
        if !is_current || std::mem::replace(&mut self.state(state)?.is_examined, true) {
            return Ok(state);
        }
        let (_, pause) = self.command(Action::Capture, &Response::default(), Capture::Never, state).await?;
        let known = self.note_pause(state, pause);
        self.state(state)?.same_as = Some(known).filter(|&known| known != state);
        Ok(known)
    }

    /// One turn of the process, which was last seen in `state`. There is no pause if it has ended.
    async fn command(
        &mut self,
        action: Action,
        response: &Response,
        capture: Capture,
        state: StateId,
    ) -> Result<(Segment, Option<Pause>), Halt> {
        let running = self.running.as_mut().expect("only a process takes commands");
        let current = running.epoch.map(|(epoch, _)| epoch);
        let release =
            running.released.drain(..).filter(|it| Some(it.epoch) == current).map(|it| it.number).collect();
        self.next_epoch += 1;
        let ends_epoch = matches!(action, Action::Resume(_)) && std::mem::take(&mut self.ends_epoch);
        let keeps_backup = self.states.len() > 2;
        let command =
            Command { action, capture, next_epoch: self.next_epoch, release, ends_epoch, keeps_backup };
        running.process.send(&command, response)?;
        self.receive(state).await
    }

    async fn receive(&mut self, state: StateId) -> Result<(Segment, Option<Pause>), Halt> {
        let_others_send().await;
        let at = self.states.get(&state).map_or(StackId::default(), |state| state.at);
        let running = self.running.as_mut().expect("only a process answers");
        running.at = None;
        let (segment, end) = running.process.receive(at).inspect_err(|_| running.is_gone = true)?;
        self.observed |= running.process.observed;
        let pause = match end {
            TurnEnd::Paused(pause) => pause,
            TurnEnd::BackupTookOver => {
                // A backup that has just been forked is in the epoch that the process was in.
                running.epoch = running.backup.take().or(running.epoch);
                return Ok((segment, None));
            }
            TurnEnd::Gone => {
                running.is_gone = true;
                return Ok((segment, None));
            }
        };
        if pause.backup != running.backup.map(|(epoch, _)| epoch) {
            running.backup = running.epoch.filter(|&(epoch, _)| Some(epoch) == pause.backup);
        }
        if pause.epoch != running.epoch.map(|(epoch, _)| epoch) {
            running.epoch =
                pause.epoch.map(|epoch| (epoch, running.world.lock().expect("no panic").version()));
        }
        Ok((segment, Some(pause)))
    }

    fn start_process(&mut self) -> Result<(), Halt> {
        let world = match &self.files {
            Files::Common(_) if self.running.is_some() => {
                let why =
                    "would have to be run again, but has used files that it shares with other ranks".into();
                return Err(Halt::Unfollowable { rank: self.rank(), why, at: StackId::default() });
            }
            Files::Common(world) => world.clone(),
            Files::Private => Arc::new(Mutex::new(self.shared.new_world()?)),
        };
        self.running = None;
        self.shared.check_limits()?;
        let process = Process::spawn(&self.shared, self.launch, &world.lock().expect("no panic"))
            .map_err(Halt::BadInput)?;
        let (at, epoch, backup, is_gone, released) = Default::default();
        self.running = Some(Running { process, world, at, epoch, backup, is_gone, released });
        self.statistics.processes += 1;
        Ok(())
    }

    /// The state's snapshot, if the process or its backup can restore that.
    fn usable_snapshot(&self, state: &State) -> Option<Snapshot> {
        let (running, snapshot) =
            (self.running.as_ref().filter(|running| !running.is_gone)?, state.snapshot?);
        let (_, version) =
            [running.epoch, running.backup].into_iter().flatten().find(|it| it.0 == snapshot.epoch)?;
        let is_paused_in_it =
            running.at.is_some() && running.epoch.is_some_and(|(epoch, _)| epoch == snapshot.epoch);
        (is_paused_in_it || running.world.lock().expect("no panic").version() == version).then_some(snapshot)
    }

    /// Has the process go on from a state that it is in, or can be put into at one stroke.
    async fn resume(
        &mut self,
        from: StateId,
        response: &Response,
        capture: Capture,
    ) -> Result<(Segment, Option<Pause>), Halt> {
        self.statistics.steps += 1;
        if from == StateId::UNSTARTED {
            self.start_process()?;
            return self.receive(from).await;
        }
        let running = self.running.as_ref().expect("a state is reached before it is resumed");
        let (is_there, current) = (running.at == Some(from), running.epoch.map(|(epoch, _)| epoch));
        let snapshot = self.state(from)?.snapshot.filter(|_| !is_there);
        if snapshot.is_some_and(|snapshot| Some(snapshot.epoch) != current) {
            self.command(Action::Quit, &Response::default(), Capture::Never, from).await?;
        }
        self.command(Action::Resume(snapshot.map(|snapshot| snapshot.number)), response, capture, from).await
    }

    fn can_resume(&self, id: StateId, state: &State) -> bool {
        id == StateId::UNSTARTED
            || self.running.as_ref().is_some_and(|running| running.at == Some(id))
            || self.usable_snapshot(state).is_some()
    }

    /// Runs the rank's code from any state.
    async fn run(
        &mut self,
        from: StateId,
        response: &Response,
        capture: Capture,
    ) -> Result<(Segment, Option<Pause>), Halt> {
        if self.repeat_answers_up_to(from).await? {
            self.renew_later_states(from).await?;
            self.repeat_answers_up_to(from).await?;
        }
        self.resume(from, response, capture).await
    }

    /// Makes a state one that can be resumed, and says whether that took a new epoch.
    async fn repeat_answers_up_to(&mut self, target: StateId) -> Result<bool, Halt> {
        let (mut path, mut id) = (Vec::new(), target);
        loop {
            let state = self.states.get(&id).ok_or(Halt::Forgotten)?;
            if self.can_resume(id, state) {
                break;
            }
            let (parent, response, segment) = state.parent.clone().ok_or(Halt::Forgotten)?;
            path.push((parent, response, Edge { segment, to: id }));
            id = parent;
        }
        let is_repeated = !path.is_empty();
        for (from, response, edge) in path.into_iter().rev() {
            self.repeat(from, &response, &edge, edge.to == target).await?;
        }
        let state = &self.states[&target];
        let is_renewed = |snapshot: Snapshot| state.digest.is_some_and(|(epoch, _)| epoch != snapshot.epoch);
        Ok(is_repeated && self.usable_snapshot(state).is_some_and(is_renewed))
    }

    /// Digests of different epochs cannot be compared. So once a state has been reached in a new one, the states that
    /// first followed it are run through again, and other runs can still be found to meet them.
    async fn renew_later_states(&mut self, mut from: StateId) -> Result<(), Halt> {
        let (epoch, mut path, mut useful) = (self.epoch_of(from), Vec::new(), 0);
        while let Some((response, edge)) = self.states[&from].first.clone()
            && let Some(next) = self.states.get(&edge.to)
            && next.parent.as_ref().is_some_and(|(parent, ..)| *parent == from)
            && next.digest.is_none_or(|(next, _)| Some(next) == epoch)
        {
            path.push((std::mem::replace(&mut from, edge.to), response, edge));
            useful = if next.digest.is_some() { path.len() } else { useful };
        }
        for (from, response, edge) in &path[..useful] {
            self.repeat(*from, response, edge, false).await?;
        }
        Ok(())
    }

    /// Runs a known edge again, and fails unless the rank makes the same calls.
    async fn repeat(
        &mut self,
        from: StateId,
        response: &Response,
        edge: &Edge,
        captures: bool,
    ) -> Result<(), Halt> {
        // A state needs another snapshot only for its digest to be of the present epoch.
        let current =
            self.running.as_ref().and_then(|running| running.epoch).filter(|_| from != StateId::UNSTARTED);
        let is_known = |epoch| self.states[&edge.to].latest_epoch == Some(epoch);
        let captures = captures
            || (self.epoch_of(edge.to).is_some() && !current.is_some_and(|(epoch, _)| is_known(epoch)));
        self.thin_out_snapshots(&[from]);
        let (segment, pause) =
            self.resume(from, response, if captures { Capture::Always } else { Capture::Never }).await?;
        let mut pairs = edge.segment.entries.iter().zip(&segment.entries);
        if let Some((before, now)) = pairs.clone().find(|(before, now)| before.identity() != now.identity()) {
            let mut sites = self.shared.sites();
            let [one, other] = [before, now].map(|entry| {
                let site = sites.site(entry.at);
                sites.describe(site)
            });
            let difference = match one == other {
                true if before.query == now.query => {
                    "has other threads ready in one run than in another".into()
                }
                true => format!("comes to {one} with different arguments"),
                false => format!("comes to {one} in one run and to {other} in another"),
            };
            let why =
                format!("is not deterministic: given the same results of its MPI calls, it {difference}");
            return Err(Halt::Unfollowable { rank: self.rank(), why, at: before.at });
        }
        self.statistics.bytes_differed |= pairs.any(|(before, now)| before.digest() != now.digest());
        if pause.is_none() {
            let why = "is not deterministic: given the same results of its MPI calls, it ends sooner".into();
            return Err(Halt::Unfollowable { rank: self.rank(), why, at: segment.last().at });
        }
        // The state keeps its own number, even if its new digest is also another's.
        if let Some(digest) = pause.and_then(|pause| pause.epoch.zip(pause.digest)) {
            self.by_digest.insert(digest, edge.to);
        }
        self.note_pause(edge.to, pause);
        Ok(())
    }

    /// Releases the snapshot of a state all of whose answers are known.
    pub(super) fn release_snapshot(&mut self, state: StateId) {
        let snapshot = self.states.get_mut(&state).and_then(|state| state.snapshot.take());
        self.running.iter_mut().for_each(|running| running.released.extend(snapshot));
    }

    /// Releases every second snapshot if they take too much memory, but not those of the `current` states. What is left
    /// stays spread over the run, so any state is reached by repeating a share of the answers.
    pub(super) fn thin_out_snapshots(&mut self, current: &[StateId]) {
        if !std::mem::take(&mut self.is_full) {
            return;
        }
        let (mut kept, mut releases) = (std::mem::take(&mut self.with_snapshots), true);
        kept.retain(|id| self.states.get(id).is_some_and(|state| state.snapshot.is_some()));
        for id in kept {
            let is_current = current.iter().any(|&state| self.resolve(state) == id);
            releases ^= !is_current;
            match releases && !is_current {
                true => self.release_snapshot(id),
                false => self.with_snapshots.push(id),
            }
        }
    }

    /// Forgets every state but these, and how they were reached.
    pub(super) fn forget_all_but(&mut self, kept: &[StateId]) {
        let mut released = self.running.as_mut().map(|running| &mut running.released);
        self.states.retain(|id, state| {
            let is_kept = *id == StateId::UNSTARTED || kept.contains(id);
            (state.parent, state.first, state.others) = Default::default();
            released.iter_mut().for_each(|released| released.extend(state.snapshot.filter(|_| !is_kept)));
            is_kept
        });
        self.by_digest.retain(|_, id| kept.contains(id));
        self.with_snapshots.retain(|id| kept.contains(id));
        self.loops.clear();
        // Going over a table costs as much as it has ever held.
        self.states.shrink_to(8);
        self.by_digest.shrink_to(8);
        self.loops.shrink_to(8);
    }

    /// Lets the process drop its snapshots, and run untouched.
    pub(super) fn end_epoch(&mut self) {
        self.ends_epoch = true;
    }

    pub(super) fn take_accesses(&mut self) -> Vec<rendez_world::Access> {
        self.running.as_mut().map_or(Vec::new(), |running| running.process.take_accesses())
    }

    pub(super) fn process_id(&self) -> Option<u32> {
        self.running.as_ref().filter(|running| !running.is_gone)?.process.id()
    }

    /// Copies what its process has written.
    pub(super) fn keep_files(&self, folder: &std::path::Path) -> Result<(), InputError> {
        let kept =
            self.running.iter().try_for_each(|running| running.world.lock().expect("no panic").keep(folder));
        kept.map_err(|error| {
            InputError::new(format!("cannot keep the run's files in {}: {error}", folder.display()))
        })
    }

    /// A digest of what [`History::keep_files`] would keep; `None` if that cannot be copied.
    pub(super) fn digest_of_files(&self) -> Option<u128> {
        let folder = tempfile::tempdir().ok()?;
        self.keep_files(folder.path()).ok()?;
        let entries = walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        let digests =
            files.map(|file| Some(Digester::of(&(file.file_name(), std::fs::read(file.path()).ok()?))));
        Some(Digester::of(&digests.collect::<Option<Vec<_>>>()?))
    }

    /// See [`Process::request_exit`].
    pub(super) fn request_exit(&mut self) {
        self.running.iter_mut().for_each(|running| running.process.request_exit());
    }
}
