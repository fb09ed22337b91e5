//! Open files. Each rank reads and writes its own bytes with the system's calls, also in a collective access.
//!
//! | file | its job |
//! |---|---|
//! | `storage` | The system's calls, and their errors |
//! | `representation` | How values are stored: natively, in `external32`, or as the program says |
//! | `view` | Which bytes of the file a position stands for |
//! | `shared_pointer` | The position that all members move |

pub(crate) mod representation;
pub(crate) mod shared_pointer;
pub(crate) mod storage;
pub(crate) mod view;

use crate::agent;
use crate::error::{Error, Failure, Reaction, Result};
use crate::interface::{AccessMode, FileId, Handle, RequestId};
use crate::library::LIBRARY;
use crate::objects::{Communicator, Handler};
use crate::table::Table;
use rendez_model::Property;
use rendez_model::finding::StopReason;
use representation::UserRepresentation;
use shared_pointer::SharedPointer;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use storage::Storage;
use view::View;

/// One member's handle of a file that a group has opened.
pub(crate) struct File {
    /// The members, in a context that only this file's collectives use.
    pub comm: Rc<Communicator>,
    /// As the program gave it.
    pub name: Vec<u8>,
    pub mode: AccessMode,
    pub storage: Storage,
    pub view: RefCell<Rc<View>>,
    /// The individual file pointer, in etypes.
    pub position: Cell<u64>,
    pub shared_pointer: SharedPointer,
    pub is_atomic: Cell<bool>,
    /// The split collective that has begun and not ended.
    pub split: Cell<Option<Split>>,
    /// How many non-blocking accesses the program has yet to complete.
    pub pending_accesses: Cell<u32>,
    /// `None` unless the program has set one, for this file or as the default.
    pub handler: RefCell<Option<Rc<Handler>>>,
}

impl File {
    pub fn view(&self) -> Rc<View> {
        self.view.borrow().clone()
    }
}

/// A split collective under way.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    /// The function that began it.
    pub function: &'static str,
    pub request: RequestId,
}

/// The library's state for files.
pub(crate) struct Files {
    pub open: Table<FileId, File>,
    /// The error handler of `MPI_FILE_NULL`, once the program has set it.
    pub default_handler: RefCell<Option<Rc<Handler>>>,
    pub representations: RefCell<Vec<Rc<UserRepresentation>>>,
}

impl Files {
    pub const fn new() -> Files {
        Files {
            open: Table::new(),
            default_handler: RefCell::new(None),
            representations: RefCell::new(Vec::new()),
        }
    }

    /// The error handler that the program has set for a file, or for `MPI_FILE_NULL` if the handle names none.
    pub fn chosen_handler(&self, file: FileId) -> Option<Rc<Handler>> {
        self.open
            .find(file)
            .map_or_else(|| self.default_handler.borrow().clone(), |open| open.handler.borrow().clone())
    }
}

/// Tells the checker that the current call breaks a rule of MPI's. The rank goes on.
pub(crate) fn report_misuse(message: &str) {
    let reason = StopReason::MpiError { function: LIBRARY.call().into(), message: message.into() };
    agent::violation(Property::Usage, reason);
}

impl Failure {
    /// The same error, for this file's handler. The default one returns errors to a program that has not asked for that
    /// and may never look at them, so the checker takes a misuse for a violation all the same.
    pub fn on_file(mut self: Error, file: FileId) -> Error {
        if let Some(handler) = LIBRARY.files.chosen_handler(file) {
            let file = if LIBRARY.files.open.find(file).is_some() { file } else { FileId::NULL };
            return self.to(handler.action.clone().on_file(file));
        }
        if std::mem::take(&mut self.is_misuse) {
            report_misuse(&self.message);
        }
        self.to(Reaction::Return)
    }
}

impl FileId {
    /// The file that it names.
    pub fn get(self) -> Result<Rc<File>> {
        LIBRARY.files.open.get(self)
    }
}
