//! The `rendez` command with selective repeat in it, once as it should be and once with a seeded bug.
//!
//! ```text
//! cargo run --example selective_repeat -- check examples/protocols/stream.toml --set reliability=selective-repeat-buggy
//! cargo run --example selective_repeat -- check examples/protocols/stream.toml --set reliability=selective-repeat
//! ```

mod protocol;

use protocol::SelectiveRepeat;

fn main() -> std::process::ExitCode {
    rendez::Command::new()
        .reliability::<SelectiveRepeat<6, 2>>("selective-repeat")
        // The bug: the window is over half of the numbers.
        .reliability::<SelectiveRepeat<4, 3>>("selective-repeat-buggy")
        .main()
}
