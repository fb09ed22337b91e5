//! The state space: what a state is, how it is stored, and which transitions leave it. No reduction is applied here.
//!
//! A *global state* is a vector of small numbers, its *fields* (`vector`). Each field is the number of a component in a
//! table of interned components, as in SPIN's collapse compression: three for each rank (`rank_table`), one for each pair
//! of ranks with traffic (`traffic`), and one for the whole job (`shared_state`). `tables` holds them all, and `visited`
//! is the set of vectors found so far.
//!
//! A *step* is one MPI call, one packet with all its replies, or one choice that the profile leaves open. A step with
//! open choices has several *branches*, and a *transition* is one branch taken from one global state. A step reads only
//! its own rank's state and a *stimulus* (`channel`), so the `executor` runs it once on a `live_rank`, and memoises the
//! rank's next state and the step's `effect` on the rest of the job. `space` joins these into transitions: start there.
//! `live_job` takes the same steps along a single run, and stores nothing.
//!
//! A transition is *optional* if MPI allows it but does not promise it: buffering a standard send, progress outside a
//! call, a test that misses a completion. All others are *reliable*. A state with no reliable transition is *at rest*,
//! and is a deadlock unless every rank has finished.

pub(super) mod acyclic;
pub(super) mod channel;
pub(super) mod effect;
pub(super) mod executor;
pub(super) mod hash_index;
pub(super) mod input_queue;
pub(super) mod interaction;
pub(super) mod interner;
pub(super) mod live_job;
pub(super) mod live_rank;
pub(super) mod lossy_channel;
pub(super) mod outbox;
pub(super) mod rank_set;
pub(super) mod rank_table;
pub(super) mod shared_state;
pub(super) mod signature;
pub(super) mod space;
pub(super) mod symmetry_classes;
pub(super) mod system;
pub(super) mod tables;
pub(super) mod traffic;
pub(super) mod vector;
pub(super) mod visited;
