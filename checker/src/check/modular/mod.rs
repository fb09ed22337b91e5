//! A proof of `holds` that never builds a global state. `docs/soundness.md` has the argument.
//!
//! It is thread-modular verification (Flanagan and Qadeer, 2003), with a `history` at each end of each channel as an
//! auxiliary variable. The `invariant` has a set for each rank, of its local states with its histories, and one for each
//! `pair`, of the channel's contents with the histories at its two ends. The sets grow until they are closed under the
//! real engine's steps, which are learnt as they are needed. They then hold the parts of every reachable state, and
//! perhaps more. A rank's histories and `parts` multiply with its peers, so they are kept in a decision `diagram`.
//!
//! If no step fails, and `rest` finds that the job can stop only by ending well, the job holds. Otherwise the proof
//! gives up: what it saw may not be part of any run, so only the search reports violations. Start at `proof`.

mod any_sender;
mod diagram;
mod history;
mod invariant;
mod pair;
mod parts;
pub(super) mod proof;
mod rest;
pub(super) mod result;
