//! Passes what a simulation or a real run observes to whatever follows it.

use crate::{InputError, Report, case::Loaded, schedule};
use rendez_checker::check::Move;
use rendez_checker::sim::{Delivery, Observer};
use rendez_model::{Envelope, Event, LinkActivity, Rank, Workload};
use rendez_protocols::link::Header;
use rendez_protocols::{Profile, Step};
use rendez_traces::{
    Analysis, DepartureFinder, Ending, ExpectedRecords, Fidelity, Origin, Packet, PacketKind, Record,
    ServiceLog, Tracer, terminal,
};
use rendez_transports::Watcher;

/// Counting bypasses takes time in proportion to the senders that wait, so a larger job must ask for it.
const UNASKED_RANKS_MAX: u32 = 256;

/// The default follows nothing.
#[derive(Default)]
pub(crate) struct Watch {
    service: Option<ServiceLog>,
    followers: Option<Box<Followers>>,
    /// A bit for each [`Step`] that a simulated engine has taken.
    steps: u64,
}

/// Those that are shown every record.
#[derive(Default)]
pub(crate) struct Followers {
    tracer: Option<Tracer>,
    analysis: Option<Analysis>,
    /// Whether the report gets the analysis's totals.
    reports_totals: bool,
    departure: Option<DepartureFinder>,
    /// The profile, if it has protocols of the user's, whose packets only those can name.
    plug_ins: Option<Profile>,
    pub expected: Option<ExpectedRecords>,
}

impl Watch {
    /// Follows service. `useful` says whether the run's times will mean anything.
    pub fn new(job: &impl Workload, useful: bool) -> Watch {
        let affordable = job.ranks() <= UNASKED_RANKS_MAX || job.properties().max_bypass.is_some();
        Watch { service: (useful && affordable).then(ServiceLog::default), ..Watch::default() }
    }

    pub fn is_on(&self) -> bool {
        self.service.is_some()
    }

    pub fn reached_steps(&self) -> impl Iterator<Item = Step> {
        Step::ALL.iter().copied().filter(|&step| self.steps >> step as u32 & 1 != 0)
    }

    pub fn followers(&mut self) -> &mut Followers {
        self.followers.get_or_insert_default()
    }

    /// Gets ready to write the run down and to hold it against the case's trace, where the case needs
    /// those, and says whether it needs any. [`Watch::conclude`] ends that.
    pub fn follow(&mut self, loaded: &Loaded, origin: Origin, untimed: bool) -> Result<bool, InputError> {
        let case = &loaded.case;
        if let Some(path) = &case.trace_to {
            case.calls().map_or(Ok(()), |calls| calls.trace.refuse_overwriting(path))?;
            self.followers().tracer =
                Some(Tracer::create(path, &loaded.job, loaded.header(origin, untimed))?);
        }
        if let Some(calls) = case.calls().filter(|calls| calls.fidelity != Fidelity::Verbatim) {
            // Whoever asks a replay for the recorded matches means them to be the program's. A search does not.
            let may_depart = (calls.fidelity == Fidelity::Free || origin == Origin::Check)
                && calls.trace.header().origin != Origin::Simgrid;
            let reports_totals = case.wants_totals || !calls.trace.is_whole()?;
            if reports_totals || (may_depart && untimed) {
                self.followers().analysis = Some(Analysis::new(&calls.trace, ()));
                self.followers().reports_totals = reports_totals;
            }
            if may_depart {
                self.followers().departure = Some(DepartureFinder::new(calls));
            }
        }
        if let Some(followers) = &mut self.followers {
            followers.plug_ins = loaded.profile.has_plug_ins().then(|| loaded.profile.clone());
        }
        Ok(self.followers.is_some())
    }

    pub fn report(&self, job: &impl Workload, report: &mut Report) {
        if let Some(log) = &self.service {
            report.service = log.by_sender();
            report.text.before.push(terminal::service(job, log));
        }
    }

    /// Qualifies the verdict on a trace's calls, and ends the trace that is being written.
    pub fn conclude(
        self,
        loaded: &Loaded,
        mut ending: Ending,
        report: &mut Report,
    ) -> Result<(), InputError> {
        let Some(followers) = self.followers else { return Ok(()) };
        let Followers { tracer, mut analysis, reports_totals, departure, .. } = *followers;
        if let Some(analysis) = analysis.as_mut().filter(|_| reports_totals) {
            analysis.close();
            report.totals = Some(analysis.totals());
        }
        loaded.qualify_trace_verdict(analysis, departure, report);
        if report.violated().is_some() && tracer.is_some() {
            // The new trace must not keep a violation that the report withdraws.
            loaded.doubt_violation(report)?;
        }
        if report.violated().is_none() {
            ending = Ending::default();
        }
        let source = loaded.case.calls().filter(|calls| calls.trace.header().origin != Origin::Simgrid);
        if let Some(source) = source.and_then(|calls| calls.trace.ending()) {
            ending.inherit_gaps(source);
        }
        report.trace =
            loaded.case.trace_to.as_ref().filter(|_| tracer.is_some()).map(|path| path.display().to_string());
        tracer.map_or(Ok(()), |tracer| tracer.finish(ending))
    }

    #[inline]
    fn on_packet(&mut self, rank: Rank, [sent_ns, at_ns]: [u64; 2], from: Rank, header: &Header, len: u64) {
        let Some(followers) = &mut self.followers else { return };
        let kind = match &followers.plug_ins {
            None => PacketKind::named(rendez_protocols::Packet::decode(header).map_or("", |it| it.name())),
            Some(profile) => match profile.link(profile.distance(from, rank)).describe_packet(header) {
                Some(packet) if packet.is_own => PacketKind::own(packet.name),
                packet => PacketKind::named(packet.map_or("", |it| it.name)),
            },
        };
        followers.record(
            rank,
            at_ns,
            &Record::Packet(Packet { from, kind, len, age_ns: at_ns.saturating_sub(sent_ns) }),
        );
    }

    #[inline]
    fn on_event(&mut self, rank: Rank, at_ns: u64, event: &Event<'_>) {
        match (&mut self.service, event) {
            (Some(log), Event::Arrived(message)) if message.comm < rendez_model::Comm::STORED_COLLECTIVES => {
                log.arrived(rank, *message, at_ns)
            }
            (Some(log), Event::Revoked(message, _)) => log.revoked(rank, *message, at_ns),
            _ => {}
        }
        if let Some(followers) = &mut self.followers {
            followers.departure.iter_mut().for_each(|departure| departure.event(rank, event));
            followers.record(rank, at_ns, &Record::of(event));
        }
    }
}

impl Followers {
    #[inline(never)]
    fn record(&mut self, rank: Rank, at_ns: u64, record: &Record<'_>) {
        self.tracer.iter_mut().for_each(|tracer| tracer.record(rank, at_ns, record));
        self.analysis.iter_mut().for_each(|analysis| analysis.record(rank, at_ns, record));
        self.expected.iter_mut().for_each(|expected| expected.record(rank, record));
    }
}

/// The simulator and the runtime know nothing of each other, so each has a trait with these methods.
macro_rules! feed_the_log {
    () => {
        #[inline]
        fn event(&mut self, rank: Rank, at_ns: u64, event: &Event<'_>) {
            self.on_event(rank, at_ns, event);
        }

        fn served(&mut self, rank: Rank, at_ns: u64, message: &Envelope) {
            self.service.iter_mut().for_each(|log| log.served(rank, *message, at_ns));
        }

        fn bypassed(&mut self, rank: Rank, sender: Rank, in_a_row: u32) {
            self.service.iter_mut().for_each(|log| log.bypassed(rank, sender, in_a_row));
        }
    };
}

impl Observer for Watch {
    feed_the_log!();

    #[inline]
    fn reached(&mut self, step: Step) {
        self.steps |= 1 << step as u32;
    }

    fn wants_service(&self) -> bool {
        self.is_on()
    }

    #[inline]
    fn packet(&mut self, rank: Rank, at_ns: u64, packet: &Delivery) {
        self.on_packet(rank, [packet.sent_ns, at_ns], packet.from, &packet.header, packet.len);
    }

    fn link(&mut self, rank: Rank, at_ns: u64, activity: LinkActivity) {
        if let Some(followers) = &mut self.followers {
            followers.record(rank, at_ns, &Record::Link(Box::new(activity)));
        }
    }

    fn wants_steps(&self) -> bool {
        self.followers
            .as_ref()
            .is_some_and(|followers| followers.tracer.is_some() || followers.expected.is_some())
    }

    fn step(&mut self, step: &Move) {
        let Some(followers) = &mut self.followers else { return };
        followers.tracer.iter_mut().for_each(|tracer| tracer.step(&schedule::step_of(step)));
        followers.expected.iter_mut().for_each(ExpectedRecords::step);
    }
}

impl Watcher for Watch {
    feed_the_log!();

    fn packet(&mut self, rank: Rank, ns: [u64; 2], from: Rank, header: &Header, len: u64) {
        self.on_packet(rank, ns, from, header, len);
    }
}
