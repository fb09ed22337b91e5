//! A scenario together with the profile and the settings to try it under.

use crate::report::{Figures, Report, Verdict};
use crate::settings::Settings;
use rendez_model::scenario::Scenario;
use rendez_model::source::{InputError, Source};
use rendez_model::{Stop, Workload};
use rendez_protocols::{Policy, Profile, Setup};
use std::{path::Path, sync::Arc};

type PolicyFactory = Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>;

/// A scenario to [check](Case::check), [simulate](Case::sim) or [run](Case::run).
///
/// Nothing but the file is read until then, so a mistake in a setting is an error of those calls.
#[derive(Clone)]
pub struct Case {
    source: Source,
    profile: Option<ProfileChoice>,
    settings: Vec<(String, String)>,
    policy: Option<PolicyFactory>,
}

#[derive(Clone)]
enum ProfileChoice {
    Named(String),
    Given(Box<Profile>),
}

impl Case {
    /// Reads a scenario's file.
    pub fn read(path: impl AsRef<Path>) -> Result<Case, InputError> {
        Source::read(path).map(Case::of)
    }

    /// Takes a scenario's text. Reports give `name` as its file.
    pub fn from_text(name: &str, text: &str) -> Result<Case, InputError> {
        Source::new(name, text).map(Case::of)
    }

    fn of(source: Source) -> Case {
        Case { source, profile: None, settings: Vec::new(), policy: None }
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
    pub fn policy<P: Policy + 'static>(self, make: impl Fn() -> P + Send + Sync + 'static) -> Case {
        Case { policy: Some(Arc::new(move || Box::new(make()))), ..self }
    }

    /// Compiles the scenario and settles its profile, which is `fallback` if nothing names one.
    pub(crate) fn load(&self, fallback: &str) -> Result<Loaded, InputError> {
        let settings = Settings::resolve(&self.source, &self.settings)?;
        let scenario = Scenario::parse(&self.source, &settings.scenario)?;
        // A mistake in the file's own profile is an error even when it is replaced.
        let own = scenario.profile().map(|value| Profile::from_value(&self.source, &value)).transpose()?;
        let mut profile = match &self.profile {
            Some(ProfileChoice::Named(name)) => Profile::load(name)?,
            Some(ProfileChoice::Given(profile)) => (**profile).clone(),
            None => own.map_or_else(|| Profile::builtin(fallback), Ok)?,
        };
        for (key, value) in &settings.profile {
            profile.set(key, value)?;
        }
        profile.validate()?;
        let mut changes: Vec<String> =
            settings.profile.iter().map(|(key, value)| format!("{key}={value}")).collect();
        changes.extend(self.policy.as_ref().map(|_| "a matching policy of its own".into()));
        Ok(Loaded { scenario, profile, changes, policy: self.policy.clone() })
    }
}

/// A [`Case`] that is ready to go.
pub(crate) struct Loaded {
    pub scenario: Scenario,
    pub profile: Profile,
    pub policy: Option<PolicyFactory>,
    /// How the profile differs from the one that it is named after.
    changes: Vec<String>,
}

impl Loaded {
    pub fn setup(&self) -> Arc<Setup> {
        let setup = Setup::new(self.profile.clone(), self.scenario.ranks());
        Arc::new(match self.policy.clone() {
            Some(make) => setup.with_policy(move || make()),
            None => setup,
        })
    }

    /// A mistake in the program, such as a division by zero, as an error at its place.
    pub fn mistake(&self, stop: &Stop) -> InputError {
        self.scenario.error(stop.site, &stop.message)
    }

    /// A report that so far says only what was tried and how it ended.
    pub fn report(&self, verdict: Verdict, figures: Figures) -> Report {
        Report {
            file: self.scenario.source().name().into(),
            title: self.scenario.title().map(String::from),
            verdict,
            figures,
            ranks: self.scenario.ranks(),
            params: self.scenario.params().map(|(name, value)| (name.into(), value)).collect(),
            profile: self.profile.name.clone(),
            profile_changes: self.changes.clone(),
            properties: self.scenario.properties(),
            steps: Vec::new(),
            repeats: Vec::new(),
            vacuous: Vec::new(),
            unchecked: Vec::new(),
            service: Vec::new(),
            text: Default::default(),
        }
    }
}
