//! A program, taken through a trace of it.

use super::{Program, show_output};
use crate::{Case, InputError, Profile, ReplayOptions, Report, trace_verdict};
use rendez_explore::ReplaySettings;
use rendez_model::finding::Kind;
use rendez_model::{Comm, Event, Operation, Property, Workload};
use rendez_traces::{Origin, Record, Trace};

impl Case {
    /// Repeats a trace that `check` or `sim` made of a program, and runs the program through it: each rank gets
    /// the recorded results, and must make the recorded calls. The program's number of ranks is the trace's.
    pub fn replay_on(&self, program: &Program, options: &ReplayOptions) -> Result<Report, InputError> {
        let trace: Trace = self.load("portable")?.trace()?.clone();
        let (header, name) = (trace.header(), trace.name());
        if !matches!(header.origin, Origin::Check | Origin::Sim) {
            return Err(InputError::new(format!("{name} was not made by `rendez check` or `rendez sim`")));
        }
        if options.run.is_some() || self.changes_profile()? {
            return Err(InputError::new(
                "a program repeats its trace exactly, under no other profile or transport",
            ));
        }
        if let Some(rank) = program.options.debug.filter(|rank| rank.0 >= header.ranks) {
            return Err(InputError::new(format!("{name} has no rank {rank}; it has {}", header.ranks)));
        }
        let mut report = self.replay_with(options)?;
        let mut events = Vec::new();
        trace.each(|rank, entry| {
            if let Record::Event(event) = &entry.record {
                events.push((entry.at_ns, rank, event.clone()));
            }
        })?;
        if events.iter().any(|(.., event)| is_part_of_stored_collective(event)) {
            let caveat =
                "the program was not run, since it no longer makes its collectives as this trace has them";
            report.caveats.push(format!("{caveat}; check it again for a new trace"));
            return Ok(report);
        }
        events.sort_by_key(|&(at_ns, ..)| at_ns);
        // A rank whose last call has not returned was stopped by the engine, and not by its own code.
        let has_returned = |rank| {
            let mut own = events.iter().rev().filter(|(_, other, _)| *other == rank).map(|(.., event)| event);
            !matches!(
                own.find(|event| matches!(event, Event::Called(..) | Event::Returned(_))),
                Some(Event::Called(..))
            )
        };
        let violation = trace.ending().and_then(|ending| ending.violation.as_ref());
        let stops = violation.and_then(|violation| match *violation.kind {
            Kind::Stopped {
                rank,
                property: Property::Assertion | Property::Usage | Property::Truncation,
                ..
            } if has_returned(rank) => Some(rank),
            _ => None,
        });
        let profile = trace_verdict::stored_profile(&trace)?.unwrap_or_else(Profile::default);
        let environment = header.environment.clone().map(serde_json::from_value).transpose();
        let settings = ReplaySettings {
            environment: environment
                .map_err(|error| InputError::new(format!("{name} has a bad environment: {error}")))?
                .unwrap_or_default(),
            portable: super::check::portable_buffering(&profile).is_some(),
            ranks_per_host: profile.ranks_per_host,
            tag_max: Some(profile.tag_max),
            timed: header.origin == Origin::Sim,
            is_by_engine: trace.steps().is_some(),
        };
        let (program, budget) =
            (Program { ranks: header.ranks, ..program.clone() }, options.sim.with_budget_started().budget);
        let output = program.with_compiled(budget.as_ref(), |compiled| {
            let output = compiled.repeat(settings, events, stops);
            if compiled.needs_scheduling(output.is_err()) {
                return Ok(None);
            }
            output.map(Some).map_err(|stop| {
                InputError::new(format!("{} does not repeat {name}: {}", program.path.display(), stop.reason))
                    .about(&compiled.places().locate(stop.site).to_string())
                    .with_help("give the program and the arguments that made the trace")
            })
        })?;
        let Some(output) = output else {
            report.caveats.push(
                "the program was not run, since a trace does not say which thread made each call".into(),
            );
            return Ok(report);
        };
        show_output(&output, &mut report);
        report.text.facts.push(("program", format!("{} made the same calls", program.path.display())));
        Ok(report)
    }
}

/// Whether it starts one of the messages as which format 1 has a program's collectives.
fn is_part_of_stored_collective(event: &Event<'_>) -> bool {
    let Event::Called(call, _) = event else { return false };
    call.operations().any(|operation| match operation {
        Operation::Send(send) => send.comm >= Comm::STORED_COLLECTIVES,
        Operation::Recv(recv) => recv.pattern.comm >= Comm::STORED_COLLECTIVES,
        _ => false,
    })
}
