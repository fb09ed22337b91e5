//! The calls on files.
//!
//! | file | its job |
//! |---|---|
//! | `members` | The collectives among a file's members, and what the checker is told |
//! | `manipulation` | Opening, closing, resizing and flushing, and the queries of a file |
//! | `views` | Views, file pointers and data representations |
//! | `access` | Reading and writing |
//! | `handlers` | Error handlers |

mod access;
mod handlers;
mod manipulation;
mod members;
mod views;

pub(crate) use access::*;
pub(crate) use handlers::*;
pub(crate) use manipulation::*;
pub(crate) use views::*;

use crate::error::Result;
use crate::files::File;
use crate::interface::{AccessMode, FileId};
use std::rc::Rc;

/// Runs a call on a file, whose error handler takes the call's errors.
fn with(handle: FileId, call: impl FnOnce(&Rc<File>) -> Result<()>) -> Result<()> {
    handle.get().and_then(|file| call(&file)).map_err(|error| error.on_file(handle))
}

/// Checks an offset or a size.
fn non_negative(what: &'static str, number: i64) -> Result<u64> {
    u64::try_from(number).map_err(|_| error!(ERR_ARG, "the {what} {number} is negative"))
}

fn require_writable(file: &File) -> Result<()> {
    ensure!(!file.mode.contains(AccessMode::RDONLY), ERR_READ_ONLY, "the file is open only for reading");
    Ok(())
}

fn require_random_access(file: &File) -> Result<()> {
    ensure!(
        !file.mode.contains(AccessMode::SEQUENTIAL),
        ERR_AMODE,
        "the file is open with MPI_MODE_SEQUENTIAL"
    );
    Ok(())
}
