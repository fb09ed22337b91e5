//! Plugs in a simulated link, and asks whether MPI's rules survive it: `cargo run --example own_link`.

use rendez::protocols::link::Header;
use rendez::{Backlog, Case, CheckOptions, InputError, LinkModel, Property};
use std::sync::Arc;

/// A link with room for two packets to each peer, on which a short packet may pass a long one.
#[derive(Debug)]
struct Narrow {
    has_express_lane: bool,
}

impl LinkModel for Narrow {
    fn refuses(&self, backlog: &Backlog<'_>, _header: &Header, _len: u64) -> bool {
        backlog.packets.len() >= 2
    }

    fn may_overtake(&self, backlog: &Backlog<'_>, index: usize) -> bool {
        let (_header, len) = backlog.packets[index];
        self.has_express_lane && len <= 64
    }
}

const LONG_THEN_SHORT: &str = r#"
profile = "openmpi-5-tcp"

[[process]]
ranks = "0"
program = "repeat 2 { send(to=1, size=1KiB); send(to=1, size=8) }"

[[process]]
ranks = "1"
program = "repeat 4 { recv(from=0) }"
"#;

/// Checks one scenario on the link, without its express lane and with it.
pub fn main() -> Result<(), InputError> {
    let case = Case::from_text("long-then-short", LONG_THEN_SHORT)?;
    let on = |link: Narrow| {
        case.check_with(&CheckOptions { link: Some(Arc::new(link)), ..CheckOptions::default() })
    };
    on(Narrow { has_express_lane: false })?.assert_ok();

    // The engine counts on each lane to keep its order, and the checker shows what happens if one does not.
    let reordered = on(Narrow { has_express_lane: true })?;
    println!("{reordered}");
    reordered.assert_violates(Property::Ordering);
    Ok(())
}
