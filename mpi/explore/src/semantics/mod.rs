//! MPI's semantics for a whole job, with no packets: what a program can observe on any library that keeps the standard.
//!
//! A [`Job`] does whatever is bound to happen and can happen in only one way. No standard send is buffered and every
//! collective synchronises, since that is how a job deadlocks soonest. When it stops, the search picks one of its
//! [`Choice`]s. Buffering is tried only where it gives a choice another alternative.
//!
//! | file | its job |
//! |---|---|
//! | `state`, `digest` | What a state is, and when two are equal |
//! | `calls`, `matching`, `attached`, `freed`, `collectives` | What calls do |
//! | `choices` | What is left open |
//! | `causality`, `rivals` | Whether a choice could have had more alternatives |
//! | `files` | Whether accesses to files keep MPI's consistency rules |
//! | `threads` | Ranks in which several threads call MPI |
//! | `endings` | Failures, deadlocks and leaks |

mod attached;
mod calls;
mod causality;
mod choices;
mod collectives;
mod context;
mod digest;
mod endings;
mod files;
mod freed;
mod matching;
mod rivals;
mod state;
mod threads;

pub(crate) use causality::Stamp;
pub(crate) use choices::{Alternative, Choice, Rivalry, Subject, Urgency};
pub(crate) use collectives::{blocks_taken, collective_call};
pub use context::Buffering;
pub(crate) use context::{Context, Learnt, Raised, key_of, own_violation};
pub(crate) use endings::stop_of;
pub(crate) use files::{FILE_STEP, FileStep, shown};
pub(crate) use matching::compare_types;
pub(crate) use state::Job;
pub(crate) use threads::{Footprint, Halves, forbidden_overlap};
