//! Data representations: the form in which a file holds the program's values.

use crate::buffer::{Payload, Space, Typed};
use crate::datatype::{Basic, Datatype, Map};
use crate::error::Result;
use crate::external32;
use crate::interface::{Address, Code, Conversion, ConversionFunction, ExtentFunction};
use crate::library::LIBRARY;
use crate::threads::unlocked;
use rendez_transports::Region;
use std::rc::Rc;

/// One from `MPI_Register_datarep`.
pub(crate) struct UserRepresentation {
    pub name: Vec<u8>,
    pub read: ConversionFunction,
    pub write: ConversionFunction,
    pub extent: ExtentFunction,
    pub state: Address,
}

#[derive(Clone)]
pub(crate) enum Representation {
    Native,
    /// The library's own choice, which is the native form.
    Internal,
    External32,
    User(Rc<UserRepresentation>),
}

/// The start of a buffer's data, in whole values of predefined types.
#[derive(Default)]
struct Prefix {
    elements: u64,
    native_bytes: u64,
    stored_bytes: u64,
}

impl UserRepresentation {
    /// Runs one of its conversions. A null one stands for copying the native bytes.
    fn convert(&self, writes: bool, typed: &Typed, elements: u64, stored: Region) -> Result<()> {
        match if writes { &self.write } else { &self.read } {
            None if writes => typed.pack(stored),
            None => typed.unpack(stored),
            Some(convert) => {
                let (buffer, stored) = (Address(typed.address), Address(stored.as_ptr().addr()));
                let (datatype, state) = (typed.datatype.handle.get(), self.state);
                let code = unlocked(|| convert(Conversion { buffer, datatype, elements, stored, state }));
                ensure!(code == Code::SUCCESS, ERR_CONVERSION, "the conversion function returned {code}");
            }
        }
        Ok(())
    }
}

impl Representation {
    pub fn named(name: &[u8]) -> Option<Representation> {
        let registered = LIBRARY.files.representations.borrow();
        let registered = registered.iter().cloned().map(Representation::User);
        let predefined = [Representation::Native, Representation::Internal, Representation::External32];
        predefined.into_iter().chain(registered).find(|known| known.name() == name)
    }

    pub fn name(&self) -> &[u8] {
        match self {
            Representation::Native => b"native",
            Representation::Internal => b"internal",
            Representation::External32 => b"external32",
            Representation::User(user) => &user.name,
        }
    }

    /// Whether the file holds the bytes that are in memory.
    pub fn is_native(&self) -> bool {
        matches!(self, Representation::Native | Representation::Internal)
    }

    pub fn has_callbacks(&self) -> bool {
        matches!(self, Representation::User(_))
    }

    /// How many bytes of a file one value takes.
    fn size_of(&self, basic: &Basic) -> Result<u64> {
        let user = match self {
            Representation::Native | Representation::Internal => return Ok(basic.size()),
            Representation::External32 => return Ok(external32::size(basic)),
            Representation::User(user) => user,
        };
        let Some(extent) = &user.extent else { return Ok(basic.size()) };
        let ((code, extent), name) = (unlocked(|| extent(basic.which.id(), user.state)), basic.name);
        ensure!(code == Code::SUCCESS && extent > 0, ERR_CONVERSION, "the extent function failed for {name}");
        Ok(extent as u64)
    }

    /// Where a datatype's values lie in a file.
    pub fn map_of(&self, datatype: &Datatype) -> Result<Map> {
        if self.is_native() {
            Ok(datatype.map.clone())
        } else {
            datatype.map_with(&|basic| self.size_of(basic))
        }
    }

    /// As much of a buffer's data as takes at most `room` bytes of a file.
    fn prefix(&self, typed: &Typed, room: u64) -> Result<Prefix> {
        let (mut prefix, mut is_full, mut outcome) = (Prefix::default(), false, Ok(()));
        typed.signature(|basic, count| match self.size_of(basic) {
            Ok(_) if is_full => {}
            Ok(size) => {
                let fitting = count.min((room - prefix.stored_bytes) / size);
                prefix.elements += fitting;
                prefix.native_bytes += fitting * basic.size();
                prefix.stored_bytes += fitting * size;
                is_full = fitting < count;
            }
            Err(error) => outcome = Err(error),
        });
        outcome.map(|()| prefix)
    }

    /// How many bytes of a file a buffer's data takes.
    pub fn stored_len(&self, typed: &Typed) -> Result<u64> {
        if self.is_native() { Ok(typed.len()) } else { Ok(self.prefix(typed, u64::MAX)?.stored_bytes) }
    }

    /// How many bytes of a buffer's data there are in `stored_len` bytes of a file.
    pub fn native_len(&self, typed: &Typed, stored_len: u64) -> Result<u64> {
        if self.is_native() { Ok(stored_len) } else { Ok(self.prefix(typed, stored_len)?.native_bytes) }
    }

    /// Puts a buffer's data in `stored`, which has [its length](Representation::stored_len).
    pub fn store(&self, typed: &Typed, stored: Region) -> Result<()> {
        match self {
            Representation::Native | Representation::Internal => typed.pack(stored),
            Representation::External32 => {
                external32::convert(typed, Payload::outgoing(typed)?.bytes, stored, true)
            }
            Representation::User(user) => {
                user.convert(true, typed, self.prefix(typed, u64::MAX)?.elements, stored)?
            }
        }
        Ok(())
    }

    /// Fills as much of a buffer as `stored` has data for.
    pub fn load(&self, typed: &Typed, stored: Region) -> Result<()> {
        match self {
            Representation::Native | Representation::Internal => typed.unpack(stored),
            Representation::External32 => {
                let native = Space::new(self.native_len(typed, stored.len() as u64)?)?;
                external32::convert(typed, stored, native.region(), false);
                typed.unpack(native.region());
            }
            Representation::User(user) => {
                user.convert(false, typed, self.prefix(typed, stored.len() as u64)?.elements, stored)?
            }
        }
        Ok(())
    }
}
