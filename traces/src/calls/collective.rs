//! How a real program's collectives are made of messages. The algorithms themselves are the engine's.

use crate::Shape;

/// One member's part in a collective.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// Which collective.
    pub shape: Shape,
    /// The member's place in the communicator.
    pub place: u32,
    /// The root's place.
    pub root: u32,
    /// How many members there are.
    pub count: u32,
    /// The size on which all members agree. With `None` it must take one round, in which data goes straight
    /// to whoever needs it, and the sizes of its messages are not used.
    pub bytes: Option<u64>,
}

/// A send or a receive inside a collective.
#[derive(Clone, Copy, Debug)]
pub struct Hop {
    /// False for a receive.
    pub sends: bool,
    /// The other member's place.
    pub peer: u32,
    /// Its length.
    pub bytes: u64,
}

/// Gives a member's messages in rounds, each of which is started together and then waited for.
pub type Algorithms = fn(Share) -> Vec<Vec<Hop>>;
