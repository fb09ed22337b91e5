//! A job together with the profile and the settings to try it under.

use crate::lossy::{LinkProver, LossyLink, lossy_links};
use crate::report::{Figures, Report, Verdict, listed};
use crate::{Program, settings::Settings, trace_verdict};
use indexmap::IndexSet;
use rendez_explore::Environment;
use rendez_model::scenario::{Override, Scenario};
use rendez_model::source::{InputError, Source};
use rendez_model::{AnyWorkload, Properties, Stop, Workload};
use rendez_protocols::profile::{Distance, Selected};
use rendez_protocols::{Policy, PolicyFactory, Profile, Setup, guarded};
use rendez_traces::{Calls, Fidelity, Header, Origin, Trace};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// A scenario, a trace or any other workload, to [check](Case::check), [simulate](Case::sim) or [run](Case::run).
///
/// Nothing but the file is read until then, so a mistake in a setting is an error of those calls.
#[derive(Clone)]
pub struct Case {
    /// The scenario's text. For any other subject it is a scenario with as many ranks and no statements, so that
    /// settings are resolved, and refused, in the same way for all.
    source: Source,
    subject: Subject,
    /// For a program, the trace whose failure it is to confirm or rule out.
    recording: Option<Trace>,
    profile: Option<ProfileChoice>,
    settings: Vec<(String, String)>,
    pub(crate) policy: Option<PolicyFactory>,
    pub(crate) trace_to: Option<PathBuf>,
    /// Whether the report shows its run packet by packet.
    pub(crate) shows_packets: bool,
    /// Whether a run must report its [`Report::totals`].
    pub(crate) wants_totals: bool,
    /// For a program that has been started, how its runs settle what is open apart from the schedule.
    pub(crate) environment: Option<Environment>,
    /// In a check, what may spare the search a lossy link's faults.
    pub(crate) link_prover: Option<Arc<LinkProver>>,
}

/// Where the calls of a case come from.
#[derive(Clone)]
enum Subject {
    Scenario,
    Trace(Calls),
    Program(Box<Program>),
    Other(AnyWorkload),
}

#[derive(Clone)]
enum ProfileChoice {
    Named(String),
    Given(Box<Profile>),
}

impl Case {
    /// Reads a scenario's file, or opens a trace.
    pub fn read(path: impl AsRef<Path>) -> Result<Case, InputError> {
        let path = path.as_ref();
        if crate::is_trace(path) {
            Case::of_trace(&crate::open_trace(path)?)
        } else {
            Source::read(path).map(Case::of)
        }
    }

    /// Takes the calls of a trace. Its wildcards are free to match otherwise.
    pub fn of_trace(trace: &Trace) -> Result<Case, InputError> {
        let calls = Calls::new(trace, Fidelity::Free);
        Case::of_subject(trace.name(), calls.ranks(), Subject::Trace(calls))
    }

    /// Takes any job. Reports give `name` as its file.
    pub fn of_workload<W>(name: &str, workload: W) -> Result<Case, InputError>
    where
        W: Workload<Program: 'static> + Send + 'static,
    {
        Case::of_subject(name, workload.ranks(), Subject::Other(AnyWorkload::new(workload)))
    }

    /// Takes a compiled MPI program, to check or to simulate. It is not started until then.
    pub fn of_program(program: Program) -> Result<Case, InputError> {
        Case::of_subject(
            &program.path.display().to_string(),
            program.ranks,
            Subject::Program(Box::new(program)),
        )
    }

    /// Has a program's check also say whether it confirms the failure that a trace of it shows, as
    /// `check TRACE -- PROGRAM` does. The program should have the trace's number of ranks.
    pub fn settling(self, trace: &Trace) -> Case {
        Case { recording: Some(trace.clone()), ..self }
    }

    /// If it settles a trace: that trace under the same settings, and the case without it.
    pub(crate) fn split_off_recording(&self) -> Result<Option<(Case, Case)>, InputError> {
        let Some(trace) = &self.recording else { return Ok(None) };
        let (Case { source, subject, .. }, rest) =
            (Case::of_trace(trace)?, Case { recording: None, ..self.clone() });
        Ok(Some((Case { source, subject, trace_to: None, ..rest.clone() }, rest)))
    }

    /// Its program, if it is one.
    pub(crate) fn program(&self) -> Option<&Program> {
        if let Subject::Program(program) = &self.subject { Some(program) } else { None }
    }

    /// The same case, with its program started.
    pub(crate) fn with_job(&self, job: rendez_explore::EngineJob) -> Case {
        Case {
            environment: Some(job.environment()),
            subject: Subject::Other(AnyWorkload::new(job)),
            ..self.clone()
        }
    }

    /// An empty job of the same size and name. It words the report on a program that a limit keeps from starting.
    pub(crate) fn without_program(&self) -> Case {
        Case { subject: Subject::Scenario, ..self.clone() }
    }

    fn of_subject(name: &str, ranks: u32, subject: Subject) -> Result<Case, InputError> {
        let empty = Case::from_text(name, &format!("[[process]]\nranks = '0..{ranks}'\nprogram = ''"))?;
        Ok(Case { subject, ..empty })
    }

    /// Takes a scenario's text. Reports give `name` as its file.
    pub fn from_text(name: &str, text: &str) -> Result<Case, InputError> {
        Source::new(name, text).map(Case::of)
    }

    fn of(source: Source) -> Case {
        Case {
            source,
            subject: Subject::Scenario,
            recording: None,
            profile: None,
            settings: Vec::new(),
            policy: None,
            trace_to: None,
            shows_packets: false,
            wants_totals: false,
            environment: None,
            link_prover: None,
        }
    }

    /// Replaces the scenario's whole profile with a built-in one or a file, as `--profile` does.
    pub fn profile(self, name: &str) -> Case {
        Case { profile: Some(ProfileChoice::Named(name.into())), ..self }
    }

    /// Replaces the scenario's whole profile with one made in code.
    pub fn with_profile(self, profile: Profile) -> Case {
        Case { profile: Some(ProfileChoice::Given(Box::new(profile))), ..self }
    }

    /// Sets a parameter, a key of the profile or a property, as `--set` does.
    pub fn set(mut self, key: &str, value: impl ToString) -> Case {
        self.settings.push((key.trim().into(), value.to_string()));
        self
    }

    /// Lets a policy of your own pick the sender for each wildcard. `make` is called for each engine.
    ///
    /// A policy that picks a sender who is not waiting makes the result an error.
    pub fn policy<P: Policy + 'static>(self, make: impl Fn() -> P + Send + Sync + 'static) -> Case {
        Case { policy: Some(Arc::new(move || Box::new(make()))), ..self }
    }

    /// Writes the run to this file, as `--trace` does. A search writes only a counterexample, and a sweep
    /// the run that it reports. A name that ends in `.jsonl` asks for JSON Lines.
    pub fn trace_to(self, path: impl Into<PathBuf>) -> Case {
        Case { trace_to: Some(path.into()), ..self }
    }

    /// Has the report show its counterexample, or its simulated run, packet by packet, as `--packets` does.
    pub fn showing_packets(self) -> Case {
        Case { shows_packets: true, ..self }
    }

    /// The scenario as a C program for any MPI, as `rendez export` writes it.
    pub fn to_c(&self) -> Result<String, InputError> {
        if self.changes_profile()? {
            return Err(InputError::new(
                "a C program runs on your MPI's protocols, so it takes no profile key",
            ));
        }
        let scenario = self.load("portable")?.scenario;
        scenario.ok_or_else(|| InputError::new("only a scenario can be written as a C program"))?.to_c()
    }

    /// Compiles the scenario and resolves its profile, which is `fallback` if nothing names one.
    pub(crate) fn load(&self, fallback: &str) -> Result<Loaded, InputError> {
        self.load_with(fallback, trace_verdict::stored_profile)
    }

    /// The same, where `profile_of` reads the profile that a trace has stored.
    pub(crate) fn load_with(
        &self,
        fallback: &str,
        profile_of: fn(&Trace) -> Result<Option<Profile>, InputError>,
    ) -> Result<Loaded, InputError> {
        let settings = Settings::resolve(&self.source, &self.settings)?;
        let (job, scenario, own) = match &self.subject {
            Subject::Scenario => {
                let scenario = Scenario::parse(&self.source, &settings.scenario)?;
                // A mistake in the file's own profile is an error even when it is replaced.
                let own = scenario.profile().map(|value| Profile::from_value(&self.source, &value));
                (AnyWorkload::new(scenario.clone()), Some(scenario.clone()), own.transpose()?)
            }
            Subject::Trace(calls) => {
                let job = self.with_properties(AnyWorkload::new(calls.clone()), &settings)?;
                (job, None, profile_of(&calls.trace)?)
            }
            Subject::Program(_) => {
                return Err(InputError::new("a program's case can only be checked or simulated"));
            }
            Subject::Other(job) => (self.with_properties(job.clone(), &settings)?, None, None),
        };
        // A trace of a scenario that waits outside MPI has this in its stored profile.
        let bounded_links = scenario.as_ref().is_some_and(Scenario::waits_outside_mpi)
            || (self.calls().is_some() && own.as_ref().is_some_and(|stored| stored.bounded_links));
        let mut profile = match &self.profile {
            Some(ProfileChoice::Named(name)) => Profile::load(name)?,
            Some(ProfileChoice::Given(profile)) => (**profile).clone(),
            None => own.map_or_else(|| Profile::builtin(fallback), Ok)?,
        };
        profile.bounded_links |= bounded_links;
        for (key, value) in &settings.profile {
            profile.set(key, value)?;
        }
        profile.validate()?;
        let mut changes: Vec<String> =
            settings.profile.iter().map(|(key, value)| format!("{key}={value}")).collect();
        changes.extend(self.policy.as_ref().map(|_| "a matching policy of its own".into()));
        let lossy_links = lossy_links(&mut profile, job.ranks(), self.link_prover.as_deref());
        Ok(Loaded {
            case: self.clone(),
            job,
            scenario,
            profile,
            lossy_links,
            changes,
            policy_error: Arc::default(),
        })
    }

    fn with_properties(&self, job: AnyWorkload, settings: &Settings) -> Result<AnyWorkload, InputError> {
        let Properties { max_bypass, starvation_free, deterministic } = job.properties();
        let values = [
            max_bypass.map_or("none".into(), |most| most.to_string()),
            starvation_free.to_string(),
            deterministic.to_string(),
        ];
        let own = Scenario::PROPERTY_NAMES.into_iter().zip(values);
        let own = own.map(|(name, value)| Override::Property { name: name.into(), value });
        let overrides: Vec<Override> = own.chain(settings.scenario.iter().cloned()).collect();
        Ok(job.asking(Scenario::parse(&self.source, &overrides)?.properties()))
    }

    /// Whether it replaces the whole profile.
    pub(crate) fn names_profile(&self) -> bool {
        self.profile.is_some()
    }

    /// Whether it replaces the profile or sets any key of it.
    pub(crate) fn changes_profile(&self) -> Result<bool, InputError> {
        Ok(self.names_profile() || !Settings::resolve(&self.source, &self.settings)?.profile.is_empty())
    }

    /// Its calls, if it is a trace.
    pub(crate) fn calls(&self) -> Option<&Calls> {
        if let Subject::Trace(calls) = &self.subject { Some(calls) } else { None }
    }

    /// The same case; if it is a trace, with a change to how its calls are made.
    pub(crate) fn with_calls(&self, change: impl FnOnce(&mut Calls)) -> Case {
        let mut case = self.clone();
        if let Subject::Trace(calls) = &mut case.subject {
            change(calls);
        }
        case
    }
}

/// A [`Case`] whose scenario is compiled and whose profile and settings are resolved.
pub(crate) struct Loaded {
    pub case: Case,
    pub job: AnyWorkload,
    pub profile: Profile,
    lossy_links: Vec<LossyLink>,
    /// The first illegal pick of the user's policy, on any rank.
    policy_error: Arc<OnceLock<InputError>>,
    scenario: Option<Scenario>,
    /// How the profile differs from the one that it is named after.
    changes: Vec<String>,
}

impl Loaded {
    /// Whether a rank may have to pick among senders, or is asked to be fair. If not, a table of how
    /// senders were served would say nothing.
    pub fn may_pick_senders(&self) -> bool {
        self.job.properties().max_bypass.is_some()
            || match self.case.calls() {
                Some(calls) => calls.trace.ending().is_none_or(|ending| !ending.settled),
                None => self.scenario.as_ref().is_none_or(Scenario::may_pick_senders),
            }
    }

    /// The engine's setup. After running a job with it, ask [`Loaded::policy_result`].
    pub fn setup(&self) -> Arc<Setup> {
        Arc::new(self.setup_factory()(self.profile.clone(), self.job.ranks()))
    }

    /// Makes such a setup for any profile and number of ranks.
    pub fn setup_factory(&self) -> impl Fn(Profile, u32) -> Setup + Sync + use<> {
        let (policy, policy_error) = (self.case.policy.clone(), self.policy_error.clone());
        move |profile, ranks| {
            let (setup, first) = (Setup::new(profile, ranks), policy_error.clone());
            match policy.clone() {
                Some(make) => setup.with_policy(guarded(make, move |mistake| _ = first.set(mistake))),
                None => setup,
            }
        }
    }

    /// An error if the user's policy made a mistake: the job's result then means nothing.
    pub fn policy_result(&self) -> Result<(), InputError> {
        self.policy_error.get().cloned().map_or(Ok(()), Err)
    }

    /// An error in the program, such as a division by zero, with its place in the source.
    pub fn program_error(&self, stop: &Stop) -> InputError {
        match &self.scenario {
            Some(scenario) => scenario.error(stop.site, stop.reason.to_string()),
            None if stop.site == Trace::END => InputError::new(stop.reason.to_string()),
            None => InputError::new(stop.reason.to_string()).about(&self.job.locate(stop.site).to_string()),
        }
    }

    fn title(&self) -> Option<String> {
        let own = self.scenario.as_ref().and_then(|scenario| scenario.title().map(String::from));
        own.or_else(|| self.case.calls()?.trace.header().title.clone())
    }

    /// The header of a trace of this case.
    pub fn header(&self, origin: Origin, untimed: bool) -> Header {
        Header {
            carrier: listed([&self.profile.name].into_iter().chain(&self.changes)),
            profile: Some(self.profile.to_toml()),
            title: self.title(),
            untimed,
            environment: self
                .case
                .environment
                .filter(|it| *it != Environment::default())
                .map(|it| serde_json::json!(it)),
            ..Header::new(origin, self.case.source.name(), self.job.ranks())
        }
    }

    /// A report that so far says only what was tried and how it ended.
    pub fn report(&self, verdict: Verdict, figures: Figures) -> Report {
        let params = self.scenario.iter().flat_map(Scenario::params);
        let is_real = matches!(figures, Figures::Run { .. });
        let mut report = Report {
            file: self.case.source.name().into(),
            title: self.title(),
            verdict,
            figures,
            ranks: self.job.ranks(),
            params: params.map(|(name, value)| (name.into(), value)).collect(),
            profile: self.profile.name.clone(),
            profile_changes: self.changes.clone(),
            properties: self.job.properties(),
            expected: self.scenario.as_ref().and_then(Scenario::expected),
            steps: Vec::new(),
            repeats: Vec::new(),
            transcript: None,
            vacuous: Vec::new(),
            unchecked: Vec::new(),
            service: Vec::new(),
            shared_memory: Vec::new(),
            totals: None,
            time: None,
            output: Vec::new(),
            caveats: Vec::new(),
            assumes: Vec::new(),
            violations: Vec::new(),
            warnings: Vec::new(),
            suppressed: Vec::new(),
            unused_suppressions: Vec::new(),
            possibility: None,
            confirmed: None,
            trace: None,
            text: Default::default(),
        };
        report.text.facts.push(("protocols", listed(self.unnamed_protocols())));
        if !is_real {
            self.lossy_links.iter().for_each(|link| report.add_lossy_link(link));
        }
        report
    }

    /// The user's own protocols that the profile selects, as settings, unless they are among its changes.
    fn unnamed_protocols(&self) -> IndexSet<String> {
        let links = Distance::ALL.into_iter().map(|via| self.profile.link(via));
        let layers = links.flat_map(|it| {
            [("transfer", it.transfer), ("flow_control", it.flow_control), ("reliability", it.reliability)]
        });
        let own = layers.filter(|(_, protocol)| *protocol != Selected::default());
        own.map(|(key, protocol)| format!("{key}={}", protocol.name()))
            .filter(|setting| !self.changes.iter().any(|change| change.ends_with(setting)))
            .collect()
    }
}
