//! Decides what each `--set` refers to: a parameter, a key of the profile, or a property.

use rendez_model::scenario::{Override, Scenario};
use rendez_model::source::{InputError, Source};
use rendez_protocols::Profile;

/// Settings, sorted by what they change and otherwise in their order.
#[derive(Default)]
pub(crate) struct Settings {
    pub scenario: Vec<Override>,
    pub profile: Vec<(String, String)>,
}

const SCOPES: [&str; 3] = ["params", "profile", "properties"];

impl Settings {
    pub fn resolve(source: &Source, given: &[(String, String)]) -> Result<Settings, InputError> {
        let mut settings = Settings::default();
        for (key, value) in given {
            let (scope, name) = match key.split_once('.') {
                Some((scope, name)) if SCOPES.contains(&scope) => (scope, name),
                _ => (scope_of(source, key)?, key.as_str()),
            };
            let (name, value) = (name.to_string(), unquoted(value.trim()).to_string());
            match scope {
                "params" => settings.scenario.push(Override::Param { name, value }),
                "properties" => settings.scenario.push(Override::Property { name, value }),
                _ => settings.profile.push((name, value)),
            }
        }
        Ok(settings)
    }
}

/// People copy a value from a file with its quotes.
fn unquoted(value: &str) -> &str {
    value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value)
}

/// The one scope that has a bare name.
fn scope_of(source: &Source, key: &str) -> Result<&'static str, InputError> {
    let params = Scenario::param_names(source)?;
    let has = [
        params.iter().any(|name| name == key),
        Profile::has_key(key),
        Scenario::PROPERTY_NAMES.contains(&key),
    ];
    let scopes: Vec<&str> =
        SCOPES.into_iter().zip(has).filter_map(|(scope, has)| has.then_some(scope)).collect();
    match (&scopes[..], key.split_once('.')) {
        ([scope], _) => Ok(scope),
        // The profile knows best what is wrong with a key in one of its tables.
        ([], Some((table, _))) if Profile::TABLES.contains(&table) => Ok("profile"),
        ([], Some((table, _))) => {
            Err(InputError::new(format!("cannot set `{key}`: there is no table `{table}`"))
                .suggest(table, SCOPES.into_iter().chain(Profile::TABLES)))
        }
        ([], None) => {
            let mut names: Vec<&str> =
                params.iter().map(String::as_str).chain(Scenario::PROPERTY_NAMES).collect();
            names.extend(Profile::keys().collect::<Vec<_>>());
            let file = source.name();
            let message =
                format!("cannot set `{key}`: it is not a parameter of {file}, a profile key or a property");
            Err(InputError::new(message).suggest(key, names))
        }
        (scopes, _) => {
            let full: Vec<String> = scopes.iter().map(|scope| format!("`{scope}.{key}`")).collect();
            Err(InputError::new(format!("cannot set `{key}`: it is ambiguous"))
                .with_help(format!("write {}", full.join(" or "))))
        }
    }
}
