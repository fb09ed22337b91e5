//! `rendez profiles`.

use super::{args::Profiles, output};
use rendez::{InputError, Profile};

pub fn show(args: &Profiles) -> Result<(), InputError> {
    let Some(name) = &args.name else {
        return output::print(
            &Profile::BUILTINS.map(|(name, text)| format!("{name:20} {}\n", gist(text))).concat(),
        );
    };
    match Profile::BUILTINS.iter().find(|builtin| builtin.0 == name) {
        Some((_, text)) if !args.resolved => output::print(text),
        _ => output::print(&Profile::load(name)?.to_toml()),
    }
}

/// A built-in profile's first line says what it is.
fn gist(text: &str) -> &str {
    text.lines().next().unwrap_or("").trim_start_matches("# ")
}
