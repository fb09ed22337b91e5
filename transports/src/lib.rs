//! Rendez's real links, and the runtime that drives the engine on them.

mod device;
mod directory;
mod region;
pub mod shm;
pub mod tcp;
mod wake;

pub use device::Device;
pub use directory::{Directory, LocalDirectory};
pub use region::Region;
