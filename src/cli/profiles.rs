//! `rendez profiles`.

use super::{args::Profiles, output};
use rendez::{InputError, Profile};

pub fn show(args: &Profiles) -> Result<(), InputError> {
    let Some(name) = &args.name else {
        return output::print(
            &Profile::BUILTINS.map(|(name, text)| format!("{name:20} {}\n", summary(text))).concat(),
        );
    };
    match Profile::BUILTINS.iter().find(|builtin| builtin.0 == name) {
        Some((_, text)) if !args.resolved => output::print(&with_bases(text)),
        _ => output::print(&Profile::load(name)?.to_toml()),
    }
}

/// A built-in profile's text, followed by those that it extends. They are comments, so the whole is still a profile.
fn with_bases(text: &str) -> String {
    let base = |text: &str| {
        let name = text.lines().find_map(|line| line.strip_prefix("extends = \""))?.split('"').next()?;
        Profile::BUILTINS.into_iter().find(|builtin| builtin.0 == name)
    };
    let quoted = |(name, text): (&str, &str)| {
        let lines: String =
            text.lines().map(|line| format!("#   {line}").trim_end().to_owned() + "\n").collect();
        format!("\n# What is not set above comes from {name}:\n#\n{lines}")
    };
    std::iter::successors(base(text), |(_, text)| base(text))
        .map(quoted)
        .fold(text.into(), |all: String, more| all + &more)
}

/// A built-in profile's first line says what it is.
fn summary(text: &str) -> &str {
    text.lines().next().unwrap_or("").trim_start_matches("# ")
}

/// A profile with `--set` applied, for a command that has no scenario.
pub fn configured(name: &str, settings: &[(String, String)]) -> Result<Profile, InputError> {
    let mut profile = Profile::load(name)?;
    for (key, value) in settings {
        profile.set(key.trim().trim_start_matches("profile."), value.trim().trim_matches('"'))?;
    }
    profile.validate().map(|()| profile)
}
