//! What the two ranks of a benchmark do.

use super::hardware::{self, Floor};
use super::plan::{Cache, Metric, Plan, Row, Sample, WINDOW};
use memmap2::MmapMut;
use rendez::model::{Rank, Tag};
use rendez::transports::{CallError, World};
use std::time::Instant;

/// Why a rank could not measure.
#[derive(Debug, thiserror::Error)]
pub enum MeasureError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    System(#[from] std::io::Error),
}

/// Every row's samples, as this rank timed them.
pub fn all(world: &World, plan: &Plan) -> Result<Vec<Vec<Sample>>, MeasureError> {
    let len = plan.rows.iter().map(|row| row.memory()).max().unwrap_or(0);
    let mut shared = plan.heap.then(|| world.buffer(len)).transpose()?;
    let mut ordinary = vec![0; if plan.heap { 0 } else { len }];
    let memory = shared.as_deref_mut().unwrap_or(&mut ordinary);
    memory.fill(1);
    let first = world.rank() == Rank(0);
    let bench = Bench { world, plan, first, peer: Rank(first.into()) };
    let mut floor = plan.floor.as_deref().map(|path| Floor::open(path, first)).transpose()?;
    let mut sample = |row: &Row| {
        let mut floor = || {
            world.barrier();
            floor.as_mut().and_then(Floor::measure)
        };
        let before = floor();
        let value = bench.measure(*row, &mut memory[row.offset..])?;
        Ok(Sample { value, floor_ns: before.zip(floor()).map(Into::into) })
    };
    plan.rows.iter().map(|row| (0..plan.samples).map(|_| sample(row)).collect()).collect()
}

struct Bench<'a> {
    world: &'a World,
    plan: &'a Plan,
    first: bool,
    peer: Rank,
}

impl Bench<'_> {
    fn measure(&self, Row { metric, size, .. }: Row, memory: &mut [u8]) -> Result<f64, MeasureError> {
        Ok(match (metric, self.plan.buffers.cache) {
            (Metric::Latency, None) => self.latency(&mut memory[..size])?,
            (Metric::Latency, Some(cache)) => self.prepared_latency(cache, memory, size)?,
            (Metric::Rate, _) => self.rate(memory, size)?,
            (Metric::Bandwidth, _) => self.rate(memory, size)? * size as f64 / 1e6,
            (Metric::Match | Metric::Wildcard, _) => self.matching(&mut memory[..size], metric)?,
        })
    }

    fn rounds(&self, full: usize) -> usize {
        full.div_ceil(self.plan.sample_divisor)
    }

    #[inline]
    fn stamp(&self, bytes: &mut [u8], number: usize) {
        match bytes {
            _ if self.plan.touch => bytes.fill(number as u8),
            [first, .., last] => (*first, *last) = (number as u8, number as u8),
            [only] => *only = number as u8,
            [] => {}
        }
    }

    #[inline]
    fn expect(&self, bytes: &[u8], number: usize) {
        let Some((&last, rest)) = bytes.split_last() else { return };
        let right = [bytes[0], last] == [number as u8; 2] && (!self.plan.touch || *rest == bytes[1..]);
        assert!(right, "a {}-byte message arrived with the wrong payload", bytes.len());
    }

    /// Half a round trip, in nanoseconds.
    fn latency(&self, bytes: &mut [u8]) -> Result<f64, CallError> {
        let rounds = self.rounds(if bytes.len() <= 8192 { 20_000 } else { 200_000_000 / bytes.len() + 10 });
        let start = Instant::now();
        for round in 0..rounds {
            for turn in 0..2 {
                if self.first == (turn == 0) {
                    self.stamp(bytes, round + turn);
                    self.world.send(self.peer, Tag(0), bytes)?;
                } else {
                    self.world.recv(self.peer, Tag(0), bytes)?;
                    self.expect(bytes, round + turn);
                }
            }
        }
        Ok(start.elapsed().as_nanos() as f64 / rounds as f64 / 2.0)
    }

    /// The same, with each rank's two buffers put in a cache state before each round trip is timed. It is their
    /// median, since one lost time slice would outweigh all the others. Only the first rank times them.
    fn prepared_latency(&self, cache: Cache, memory: &mut [u8], size: usize) -> Result<f64, MeasureError> {
        let stride = size.next_multiple_of(4096);
        let rounds = self.rounds((20_000_000 / size.max(1)).clamp(3, 500));
        let mut trips = Vec::with_capacity(rounds);
        for round in 0..rounds {
            // Preparing them touches their pages, so no page fault is timed.
            let mut fresh = self.plan.buffers.fresh.then(|| MmapMut::map_anon(2 * stride)).transpose()?;
            let (out, back) = fresh.as_deref_mut().unwrap_or(&mut *memory).split_at_mut(stride);
            let (out, back) = (&mut out[..size], &mut back[..size]);
            self.stamp(out, round);
            hardware::prepare(cache, back);
            hardware::prepare(cache, out);
            if self.first {
                self.world.recv(self.peer, Tag(1), &mut [])?;
                let start = Instant::now();
                self.world.send(self.peer, Tag(0), out)?;
                self.world.recv(self.peer, Tag(0), back)?;
                trips.push(start.elapsed());
            } else {
                self.world.send(self.peer, Tag(1), &[])?;
                self.world.recv(self.peer, Tag(0), back)?;
                self.world.send(self.peer, Tag(0), out)?;
            }
            self.expect(back, round);
        }
        trips.sort_unstable();
        Ok(trips.get(rounds / 2).map_or(0.0, |trip| trip.as_nanos() as f64 / 2.0))
    }

    /// Messages a second, in windows that the receiver acknowledges.
    fn rate(&self, memory: &mut [u8], size: usize) -> Result<f64, CallError> {
        let rounds = self.rounds(if size <= 1024 { 3000 } else { 400_000_000 / size / WINDOW + 2 });
        let memory = &mut memory[..WINDOW * size];
        let start = Instant::now();
        for round in 0..rounds {
            self.world.scope(|scope| {
                for (slot, number) in memory.chunks_exact_mut(size).zip(round..) {
                    if self.first {
                        self.stamp(slot, number);
                        scope.send(self.peer, Tag(1), slot)?;
                    } else {
                        scope.recv(self.peer, Tag(1), slot)?;
                    }
                }
                Ok(())
            })?;
            if self.first {
                self.world.recv(self.peer, Tag(2), &mut [])?;
            } else {
                memory.chunks_exact(size).zip(round..).for_each(|(slot, number)| self.expect(slot, number));
                self.world.send(self.peer, Tag(2), &[])?;
            }
        }
        Ok((rounds * WINDOW) as f64 / start.elapsed().as_secs_f64())
    }

    /// Nanoseconds for each message, when a receive is posted for each byte and they arrive in reverse.
    fn matching(&self, bytes: &mut [u8], metric: Metric) -> Result<f64, CallError> {
        let depth = bytes.len();
        let start = self.world.scope(|scope| {
            for (slot, tag) in bytes.chunks_exact_mut(1).zip(0..).filter(|_| !self.first) {
                let any = metric == Metric::Wildcard && tag % 2 == 1;
                scope.recv((!any).then_some(self.peer), Tag(tag), slot)?;
            }
            self.world.barrier();
            let start = Instant::now();
            for tag in (0..depth as u32).rev().filter(|_| self.first) {
                self.world.send(self.peer, Tag(tag), &[tag as u8])?;
            }
            Ok(start)
        })?;
        if !self.first {
            bytes.chunks_exact(1).zip(0..).for_each(|(slot, tag)| self.expect(slot, tag));
        }
        self.world.barrier();
        Ok(start.elapsed().as_nanos() as f64 / depth as f64)
    }
}
