//! Rendez's real links, and the runtime that drives the engine on them.

pub mod conformance;
mod device;
mod directory;
mod foreign;
mod launch;
mod links;
pub mod ofi;
mod region;
mod runtime;
mod settings;
pub mod shm;
pub mod tcp;
pub mod udp;
pub mod verbs;
mod wake;
mod workload;
mod world;

pub use device::Device;
pub use directory::{Directory, LocalDirectory};
pub use launch::{Job, JobError, LOCAL_RANKS_MAX};
pub use links::{Links, Transport};
pub use region::Region;
pub use runtime::{CollectiveMemory, IdlePeriod, Monitor, OtherThreads, Rest, Scattered, Waiting};
pub use wake::THREAD_NAME_PREFIX;
pub use workload::{RunOptions, RunReport, Verdict, Watcher};
pub use world::{Buffer, CallError, Completed, Endpoint, Pending, Scope, World};
