//! Reads a link's settings from the environment.

use rendez_protocols::link::LinkError;

/// The value of an environment variable, unless it is unset or blank.
pub(crate) fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// The number in an environment variable, unless it is unset or blank.
pub(crate) fn number<T: TryFrom<u64> + Into<u64>>(name: &str, most: T) -> Result<Option<T>, LinkError> {
    let most = most.into();
    let parse = |text: String| {
        let cause = format!("{name}={text}: expected a number from 0 to {most}");
        parse_number(&text)
            .filter(|value| *value <= most)
            .and_then(|value| value.try_into().ok())
            .ok_or(LinkError { peer: None, cause })
    };
    variable(name).map(parse).transpose()
}

/// A number in decimal, or in hexadecimal after `0x`, as P_Keys are written.
fn parse_number(text: &str) -> Option<u64> {
    match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
