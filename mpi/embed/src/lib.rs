//! Puts the shared library of a dependency into the crate that is being compiled.
//!
//! Stable Cargo has no artifact dependencies. A build dependency would do, but it compiles the engine a second
//! time, for the host and under another profile. So the library is an ordinary dependency that is both an
//! `rlib` and a `cdylib`: Cargo hands the compiler the path of the first, and the second lies beside it.

use proc_macro::TokenStream;
use std::hash::{DefaultHasher, Hasher};

/// The bytes of the named dependency's `cdylib`, and a hash of them. There are none where no code is
/// generated, as in `cargo check`.
#[proc_macro]
pub fn shared_library(dependency: TokenStream) -> TokenStream {
    let prefix = format!("{dependency}=");
    let beside = |text: String| Some(format!("{}.so", text.strip_prefix(&prefix)?.strip_suffix(".rlib")?));
    let path = std::env::args_os().find_map(|argument| beside(argument.into_string().ok()?));
    let code = path.map_or("(&[], 0)".into(), |path| {
        let mut hasher = DefaultHasher::new();
        hasher.write(&std::fs::read(&path).expect("Cargo builds a dependency's cdylib with its rlib"));
        format!("(include_bytes!({path:?}), {})", hasher.finish())
    });
    code.parse().expect("a quoted path is a string literal")
}
