//! Finds the races on files of ranks that share them.

use super::Driver;
use crate::ranks::Segment;
use crate::search::run::{FileUse, Run};
use crate::semantics::{FileStep, shown};
use rendez_control::agent::StackId;
use rendez_model::finding::{Fact, Kind};
use rendez_model::{Note, Rank, Violation};
use rendez_world::{Access, Aspect};
use std::collections::BTreeSet;
use std::sync::Arc;

impl Driver<'_> {
    /// Looks for races between a rank's accesses and the earlier ones of the run.
    pub(super) fn use_files(&mut self, run: &mut Run, rank: Rank, segment: &Segment) {
        let accesses = &segment.accesses[..];
        let origin =
            run.let_run.take_if(|(chosen, _)| *chosen == rank).map(|(_, node)| (node, accesses.into()));
        let (clock, after) = (run.job.clock(rank), run.job.at(rank));
        let step = run.job.file_step(rank);
        let written: BTreeSet<_> = accesses.iter().filter(|it| it.writes).map(|it| &it.path).collect();
        let use_of = |access: &Access| {
            let writes = written.contains(&access.path);
            let note = match after == StackId::default() {
                true => (segment.entries[0].at, Fact::UsesFileBefore { writes }),
                false => (after, Fact::UsesFileAfter { writes }),
            };
            FileUse { after, next_call: clock.calls() + 1, origin: origin.clone(), through_mpi: step, note }
        };
        for access in accesses {
            let conflicts = run.files.conflicts(rank, access);
            for (other, earlier, then) in
                conflicts.filter(|(other, _, then)| clock.calls_of(*other) < then.next_call)
            {
                use FileStep::{Access, Delete, Measure};
                let steps = [then.through_mpi, step];
                let commute = match steps {
                    // A file that is open outlives its name.
                    [Some(Access(_) | Measure), Some(Delete)] | [Some(Delete), Some(Access(_) | Measure)] => {
                        true
                    }
                    [Some(Access(Some(one))), Some(Access(Some(other)))] => one == other,
                    // The file is long enough for the read, whether or not the other rank has extended it.
                    _ => matches!(earlier.aspect, Aspect::Hole(_)) && run.job.reads_up_to_written_byte(rank),
                };
                if commute {
                    continue;
                }
                if self.context.shared.options.schedules_threads {
                    let why = "ranks race on a file, which is not followed where several threads call MPI";
                    self.doubts.others.insert((why.into(), after));
                }
                self.file_races.extend(then.origin.clone());
                self.context.learn(|learnt| learnt.racing.extend([then.after, after]));
                // MPI's own rules judge these.
                if let [Some(Access(_)), Some(Access(_))] = steps {
                    continue;
                }
                self.context.raise_or_warn(
                    ("file", then.after.min(after), then.after.max(after)),
                    true,
                    |shared| {
                        let path = shown(&access.path);
                        let notes = [(other, then.note.clone()), (rank, use_of(access).note)];
                        Violation::new(Kind::FileRace { path, ranks: [other, rank] }).with_notes(
                            notes.map(|(rank, (at, fact))| Note { rank, site: shared.site(at), fact }),
                        )
                    },
                );
            }
        }
        accesses
            .iter()
            .for_each(|access| Arc::make_mut(&mut run.files).add(rank, access.clone(), use_of(access)));
        run.job.wake_for(accesses);
    }
}
