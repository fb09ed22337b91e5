//! One rank's behaviour so far: for each state, its query, and where each answer leads.
//!
//! It starts as a tree of histories. Two histories that leave the rank with the same memory, and with the same
//! system calls behind it, are one state; that is how polling loops close, and how orders of arrival meet again.

use crate::process::{Failure, Observation, Process, StepResult};
use crate::tables::{AnswerId, BlobId, Blobs, NodeId, QueryId, Tables};
use crate::{AssumedLoop, POLLS_ENDLESS, PollingOutcome, Purpose, Statistics};
use rendez_control::frame::{Capture, WorkerFlags};
use rendez_control::{Answer, Query};
use rendez_model::{FastMap, Site, Stop, StopKind};
use std::time::{Duration, Instant};

/// How many failed rounds of a polling loop are followed if its memory never repeats, in a search and in a
/// simulation.
const ROUNDS_SEARCHED: u32 = 4;
const ROUNDS_SIMULATED: u32 = 10_000;

/// How many more polls are failed to see whether such a loop gives up by itself.
const LOOKAHEAD: u32 = 2000;

/// After so long `time` gives another value, though it lags the clock by up to a tick of the kernel.
const NEXT_SECOND: Duration = Duration::from_millis(1020);

const ROOT: NodeId = NodeId(0);

/// What makes two states one: the last state whose step made a system call, and the image or digest.
type Identity = (NodeId, Observation, Box<[u8]>);

struct Node {
    observation: Observation,
    /// The state and the answer that first led here.
    parent: Option<(NodeId, AnswerId)>,
    /// Its place in [`History::known`], if a worker can be put into it from there.
    image: Option<u32>,
    /// As in [`Identity`].
    epoch: NodeId,
    /// How often the same poll has failed on the way here, with only failed polls since.
    rounds: u32,
}

/// One stretch of the rank's code.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub to: NodeId,
    pub slept_ns: u64,
    pub output: BlobId,
}

pub(crate) struct History {
    process: Process,
    /// The state that the worker is in.
    at: Option<NodeId>,
    nodes: Vec<Node>,
    edges: FastMap<(NodeId, AnswerId), Edge>,
    known: indexmap::IndexMap<Identity, NodeId, foldhash::fast::FixedState>,
    /// The first and the latest state in which the rank has exited.
    ends: Option<[NodeId; 2]>,
    /// Whether the loop round a poll seems endless.
    endless: FastMap<QueryId, bool>,
    pub assumed: Vec<AssumedLoop>,
    pub output_before_init: BlobId,
    /// How many [`crate::RankProgram`]s have been made for the rank.
    pub instances: u64,
}

impl History {
    pub fn new(mut process: Process, tables: &mut Tables) -> Result<History, Stop> {
        let StepResult { observation, image, .. } =
            process.restart(tables).map_err(|why| stop(&process, Site(0), &why))?;
        let mut known = indexmap::IndexMap::default();
        let image =
            (!image.is_empty()).then(|| known.insert_full((ROOT, observation.clone(), image), ROOT).0 as u32);
        let nodes = vec![Node { observation, parent: None, image, epoch: ROOT, rounds: 0 }];
        let output_before_init = tables.put_blob(&process.output_before_init);
        Ok(History {
            process,
            at: Some(ROOT),
            nodes,
            edges: FastMap::default(),
            known,
            ends: None,
            endless: FastMap::default(),
            assumed: Vec::new(),
            output_before_init,
            instances: 0,
        })
    }

    fn node(&self, node: NodeId) -> &Node {
        &self.nodes[node.0 as usize]
    }

    pub fn observation(&self, node: NodeId) -> &Observation {
        &self.node(node).observation
    }

    pub fn statistics(&self) -> Statistics {
        Statistics {
            states: self.nodes.len() as u64,
            steps: self.process.steps,
            processes: self.process.workers,
        }
    }

    /// Where an answer leads. The rank's code runs only if that is not known.
    pub fn step(&mut self, from: NodeId, answer: AnswerId, tables: &mut Tables) -> Result<Edge, Stop> {
        if let Some(&edge) = self.edges.get(&(from, answer)) {
            return Ok(edge);
        }
        let site = tables.query(self.observation(from).query).1;
        let edge = self.explore(from, answer, tables).map_err(|why| {
            self.at = None;
            stop(&self.process, site, &why)
        })?;
        self.edges.insert((from, answer), edge);
        Ok(edge)
    }

    fn explore(&mut self, from: NodeId, answer: AnswerId, tables: &mut Tables) -> Result<Edge, Failure> {
        let settings = &self.process.settings;
        let capture = if settings.purpose == Purpose::Search && settings.options.merge {
            Capture::Always
        } else {
            Capture::AtPoll
        };
        let start = self.reach(from, tables)?;
        let result = self.process.resume(image(&self.known, start), answer, capture, tables)?;
        let (slept_ns, output) = (result.slept_ns, result.output);
        Ok(Edge { to: self.record_state(from, answer, result, tables)?, slept_ns, output })
    }

    /// Brings a worker into a state, but for taking the image that this returns.
    fn reach(&mut self, node: NodeId, tables: &mut Tables) -> Result<Option<u32>, Failure> {
        let (start, path) =
            self.path_to(node, |node| self.at == Some(node) || self.node(node).image.is_some());
        let mut pending = None;
        if self.at.take() != Some(start) {
            pending = self.node(start).image;
            if pending.is_none() || !self.process.takes_images() {
                self.process.restart(tables)?;
            }
        }
        for (answer, next) in path {
            let result =
                self.process.resume(image(&self.known, pending.take()), answer, Capture::Never, tables)?;
            compare(self.observation(next), &result.observation, true, tables)?;
        }
        Ok(pending)
    }

    /// The nearest state on the first way to `node` that `enough` accepts, or the root, and the steps from there.
    fn path_to(
        &self,
        mut node: NodeId,
        enough: impl Fn(NodeId) -> bool,
    ) -> (NodeId, Vec<(AnswerId, NodeId)>) {
        let mut path = Vec::new();
        while let Some((parent, answer)) = self.node(node).parent.filter(|_| !enough(node)) {
            path.push((answer, node));
            node = parent;
        }
        path.reverse();
        (node, path)
    }

    /// The state that the worker has just reached.
    fn record_state(
        &mut self,
        from: NodeId,
        answer: AnswerId,
        result: StepResult,
        tables: &mut Tables,
    ) -> Result<NodeId, Failure> {
        let new = NodeId(self.nodes.len() as u32);
        let epoch = if result.flags.contains(WorkerFlags::SIDE_EFFECT) { new } else { self.node(from).epoch };
        let identity = (epoch, result.observation, result.image);
        self.at = self.known.get(&identity).copied();
        if let Some(known) = self.at {
            return Ok(known);
        }
        self.at = Some(new);
        let previous_poll = self.previous_poll(&identity.1, from, answer, tables);
        let rounds = previous_poll.map_or(0, |previous_poll| self.node(previous_poll).rounds + 1);
        if let Some(previous_poll) = previous_poll
            && self.is_endless(identity.1.query, rounds, tables)?
        {
            let (rank, site) = (self.process.rank, tables.query(identity.1.query).1);
            if !self.assumed.iter().any(|assumed| assumed.site == site) {
                self.assumed.push(AssumedLoop {
                    rank,
                    site,
                    rounds,
                    timed: result.timed,
                    node: previous_poll,
                });
            }
            self.at = None;
            return Ok(previous_poll);
        }
        if let Query::Exit(_) = tables.query(identity.1.query).0 {
            self.ends = Some([self.ends.map_or(new, |[first, _]| first), new]);
        }
        let observation = identity.1.clone();
        let place = (!identity.2.is_empty()).then(|| self.known.insert_full(identity, new).0 as u32);
        let image = place.filter(|_| !result.flags.contains(WorkerFlags::DIGEST));
        self.nodes.push(Node { observation, parent: Some((from, answer)), image, epoch, rounds });
        Ok(new)
    }

    /// The latest state that made the same poll, if only failed polls have come since.
    fn previous_poll(
        &self,
        observation: &Observation,
        from: NodeId,
        answer: AnswerId,
        tables: &Tables,
    ) -> Option<NodeId> {
        let failed = |&(node, answer): &(NodeId, AnswerId)| {
            tables.answer(answer).0 == Answer::Nothing
                && tables.query(self.observation(node).query).0.is_poll()
        };
        let earlier = std::iter::successors(Some((from, answer)), |&(node, _)| self.node(node).parent);
        earlier.take_while(failed).map(|(node, _)| node).find(|&node| self.observation(node) == observation)
    }

    /// Whether to stop following a loop in which the worker has failed a poll so often.
    fn is_endless(&mut self, poll: QueryId, rounds: u32, tables: &mut Tables) -> Result<bool, Failure> {
        let settings = self.process.settings.clone();
        match (settings.options.max_polls, settings.purpose) {
            (Some(most), _) => return Ok(rounds >= most),
            (None, Purpose::Simulation) => return Ok(rounds >= ROUNDS_SIMULATED),
            _ if !(ROUNDS_SEARCHED..=ROUNDS_SEARCHED + LOOKAHEAD).contains(&rounds) => {
                return Ok(rounds > ROUNDS_SEARCHED);
            }
            _ => {}
        }
        if let Some(&endless) = self.endless.get(&poll) {
            return Ok(endless);
        }
        let endless = !matches!(self.fail_polls(LOOKAHEAD, tables)?, PollingOutcome::GivesUp(_));
        self.endless.insert(poll, endless);
        Ok(endless)
    }

    /// See [`crate::Compiled::polling_outcome`].
    pub fn polling_outcome(&mut self, node: NodeId, tables: &mut Tables) -> Result<PollingOutcome, Failure> {
        let start = self.reach(node, tables)?;
        let nothing = tables.put_answer(Answer::Nothing, Blobs::new());
        self.process.resume(image(&self.known, start), nothing, Capture::Never, tables)?;
        self.fail_polls(POLLS_ENDLESS, tables)
    }

    /// Fails so many polls of the worker, which is in one, or as many as there is time for.
    fn fail_polls(&mut self, most: u32, tables: &mut Tables) -> Result<PollingOutcome, Failure> {
        let (start, time, mut failed) = (Instant::now(), self.process.settings.options.max_compute, 0);
        self.at = None;
        while failed < most {
            if start.elapsed() > time {
                return Ok(PollingOutcome::Unknown);
            }
            // A batch is small beside those before it, so that it does not look like endless computing.
            let more = (failed / 4).min(most - failed - 1);
            let answer = tables.put_answer(Answer::NothingFor(more), Blobs::new());
            let next = self.process.resume(&[], answer, Capture::Never, tables)?.observation.query;
            failed += more + 1;
            if !tables.query(next).0.is_poll() {
                return Ok(PollingOutcome::GivesUp(failed));
            }
        }
        Ok(PollingOutcome::Endless)
    }

    /// See [`Process::request_exit`].
    pub fn request_exit(&mut self) {
        self.process.request_exit();
    }

    /// The two histories that are run again. The latest state stands in for an end that was never reached.
    fn samples(&self) -> [Vec<(AnswerId, NodeId)>; 2] {
        let ends = self.ends.unwrap_or([NodeId(self.nodes.len() as u32 - 1); 2]);
        ends.map(|end| self.path_to(end, |_| false).1)
    }
}

fn image<S>(known: &indexmap::IndexMap<Identity, NodeId, S>, place: Option<u32>) -> &[u8] {
    place.and_then(|place| known.get_index(place as usize)).map_or(&[], |((_, _, image), _)| image)
}

fn stop(process: &Process, site: Site, why: &str) -> Stop {
    Stop { kind: StopKind::Incomplete, site, reason: format!("rank {} {why}", process.rank).into() }
}

/// Fails unless a rank says what it said before.
fn compare(
    before: &Observation,
    now: &Observation,
    payloads: bool,
    tables: &mut Tables,
) -> Result<(), Failure> {
    if before.query == now.query && (!payloads || before.payloads == now.payloads) {
        return Ok(());
    }
    let [one, other] = [before, now]
        .map(|observation| tables.query(observation.query).1)
        .map(|site| tables.call_sites.describe(site));
    let difference = match (one == other, before.query == now.query) {
        (true, true) => format!("sends different bytes in {one}"),
        (true, false) => format!("comes to {one} with different arguments"),
        (false, _) => format!("comes to {one} in one run and to {other} in another"),
    };
    Err(format!(
        "is not deterministic: given the same results of its MPI calls, it {difference}; \
         it may read a clock, random numbers, its process number or a file that changes"
    ))
}

/// Runs a worker that is in `MPI_Init`, or takes an image of that, through a history that the rank has had.
fn run_again(
    (process, mut image): (&mut Process, &[u8]),
    (nodes, path): (&[Node], Vec<(AnswerId, NodeId)>),
    payloads: bool,
    tables: &mut Tables,
) -> Result<(), Stop> {
    let mut site = tables.query(nodes[0].observation.query).1;
    let started = if image.is_empty() { process.restart(tables).map(drop) } else { Ok(()) };
    let repeated = started.and_then(|()| {
        path.into_iter().try_for_each(|(answer, next)| {
            let before = &nodes[next.0 as usize].observation;
            let now = process.resume(std::mem::take(&mut image), answer, Capture::Never, tables)?.observation;
            compare(before, &now, payloads, tables)?;
            site = tables.query(before.query).1;
            Ok(())
        })
    });
    repeated.map_err(|why| stop(process, site, &why))
}

/// See [`crate::Compiled::confirm`].
pub(crate) fn confirm(ranks: &mut [History], tables: &mut Tables) -> Result<(), Stop> {
    let Some(first) = ranks.first() else { return Ok(()) };
    // A seed that was taken from the time shows only in another second.
    if let Some(read_date_at) = ranks.iter().filter_map(|history| history.process.read_date_at).max() {
        std::thread::sleep(NEXT_SECOND.saturating_sub(read_date_at.elapsed().unwrap_or_default()));
    }
    let fresh = Process::start_all(&first.process.settings);
    let mut fresh = fresh.map_err(|error| Stop {
        kind: StopKind::Incomplete,
        site: Site(0),
        reason: error.to_string().into(),
    })?;
    for (history, fresh) in ranks.iter_mut().zip(&mut fresh) {
        history.at = None;
        let [first, latest] = history.samples();
        let start =
            image(&history.known, history.node(ROOT).image.filter(|_| history.process.takes_images()));
        run_again((&mut history.process, start), (&history.nodes, latest), true, tables)?;
        // A new process has other addresses, which the padding in a message may show.
        run_again((fresh, &[]), (&history.nodes, first), false, tables)?;
        fresh.request_exit();
    }
    Ok(())
}
