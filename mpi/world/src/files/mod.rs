//! A copy-on-write overlay on the real files.
//!
//! Names and contents are separate layers. Names live in memory: a map from each path that the run has made,
//! removed or renamed to the [`Node`] that is there now, so renaming copies nothing. Contents live in the store, a
//! flat scratch folder that has the files which the run made, and a copy of each real file that it opened for
//! writing. A folder in the store is always empty, and only carries attributes.

mod keep;
mod names;
mod overlay;
mod store;
mod watch;

pub use overlay::{FileId, Node, Opened, Overlay, is_kernel_path};
pub use watch::Untrapped;
