//! Reads an archive through the OTF2 library, which is loaded only when there is one to read.
//!
//! Each callback declares only the leading parameters that all of OTF2 2 and 3 pass; C's calling
//! conventions let it ignore the rest.
#![allow(unsafe_code)]

use libloading::Library;
use rendez_model::FastMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const NAMES: [&str; 3] = ["libotf2.so", "libotf2.so.10", "libopen-trace-format2.so.10"];
const PARADIGM_MPI: u8 = 4;

type Handle = *mut c_void;

/// A group of MPI's.
#[derive(Clone, Debug, Default)]
pub(super) struct Group {
    pub kind: u8,
    /// Whether events name its members by their ranks in the world.
    pub global: bool,
    pub members: Vec<u64>,
}

/// What the events refer to.
#[derive(Debug, Default)]
pub(super) struct Definitions {
    pub ticks_per_second: u64,
    pub first_tick: u64,
    pub strings: FastMap<u32, String>,
    /// Each region's name, among the strings.
    pub regions: FastMap<u32, u32>,
    pub groups: FastMap<u32, Group>,
    /// Each communicator's group.
    pub communicators: FastMap<u32, u32>,
}

/// A message as an event names it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Message {
    /// The other side's rank in the communicator.
    pub peer: u32,
    pub comm: u32,
    pub tag: u32,
    pub size: u64,
}

/// An event. A `u64` in a variant is the archive's number for a request.
#[derive(Clone, Copy, Debug)]
pub(super) enum Otf2Event {
    Enter(u32),
    Leave,
    Send(Message),
    Isend(Message, u64),
    IsendComplete(u64),
    Recv(Message),
    IrecvRequest(u64),
    Irecv(Message, u64),
    Cancelled(u64),
    Collective { op: u8, comm: u32, root: u32, sent: u64, received: u64 },
}

type Events = Vec<(u64, Otf2Event)>;

/// An open archive.
pub(super) struct Archive {
    library: Library,
    reader: Handle,
}

/// Calls a function of the library, with each argument's type. An integer that it returns is an error code.
macro_rules! call {
    ($library:expr, $name:expr, $result:ty $(, $argument:expr => $type:ty)*) => {
        // SAFETY: The types are those in the library's headers, and every pointer is one that it gave out
        // and that is still open, or is to a value that outlives the reading.
        unsafe {
            let function = $library.get::<unsafe extern "C" fn($($type),*) -> $result>($name);
            function.map_err(|error| error.to_string())?($($argument),*)
        }
    };
}

/// Registers a callback that pushes an [`Otf2Event`].
macro_rules! on_event {
    ($archive:expr, $callbacks:expr, $name:literal, |$($parameter:ident: $type:ty),*| $event:expr) => {{
        extern "C" fn callback(_: u64, tick: u64, _: u64, events: &mut Events, _: Handle $(, $parameter: $type)*) -> i32 {
            events.push((tick, $event));
            0
        }
        $archive.set(concat!("OTF2_EvtReaderCallbacks_Set", $name, "Callback"), $callbacks, callback as Handle)?;
    }};
}

extern "C" fn clock(into: &mut Definitions, ticks_per_second: u64, first_tick: u64) -> i32 {
    (into.ticks_per_second, into.first_tick) = (ticks_per_second, first_tick);
    0
}

extern "C" fn string(into: &mut Definitions, id: u32, text: *const c_char) -> i32 {
    // SAFETY: The library passes a string that ends in NUL and lasts for this call.
    into.strings.insert(id, unsafe { CStr::from_ptr(text) }.to_string_lossy().into());
    0
}

extern "C" fn region(into: &mut Definitions, id: u32, name: u32) -> i32 {
    into.regions.insert(id, name);
    0
}

extern "C" fn group(
    into: &mut Definitions,
    id: u32,
    _: u32,
    kind: u8,
    paradigm: u8,
    flags: u32,
    count: u32,
    first: *const u64,
) -> i32 {
    // SAFETY: The library passes an array of `count` members that lasts for this call.
    let members = (0..count as usize).map(|at| unsafe { *first.add(at) });
    if paradigm == PARADIGM_MPI {
        into.groups.insert(id, Group { kind, global: flags & 1 == 1, members: members.collect() });
    }
    0
}

extern "C" fn communicator(into: &mut Definitions, id: u32, _: u32, group: u32) -> i32 {
    into.communicators.insert(id, group);
    0
}

/// Keeps the library from printing its errors, some of which are only about files that need not exist.
extern "C" fn ignore_error(_: Handle, _: Handle, _: u64, _: Handle, code: i32) -> i32 {
    code
}

impl Archive {
    /// The errors here and below say what went wrong, without the archive's name.
    pub fn open(anchor: &Path) -> Result<Archive, String> {
        // SAFETY: Loading this library runs no code but its own initialisers.
        let library = NAMES.into_iter().find_map(|name| unsafe { Library::new(name) }.ok());
        let library =
            library.ok_or("the OTF2 library is not installed, or its folder is not in LD_LIBRARY_PATH")?;
        call!(library, "OTF2_Error_RegisterCallback", Handle, ignore_error as Handle => Handle, std::ptr::null_mut() => Handle);
        let path = CString::new(anchor.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        let reader = call!(library, "OTF2_Reader_Open", Handle, path.as_ptr() => *const c_char);
        if reader.is_null() {
            return Err("it is not an anchor file that this OTF2 library can read".into());
        }
        let archive = Archive { library, reader };
        archive.call_on_reader("OTF2_Reader_SetSerialCollectiveCallbacks")?;
        Ok(archive)
    }

    pub fn definitions(&self) -> Result<Definitions, String> {
        let mut definitions = Definitions::default();
        let callbacks = call!(self.library, "OTF2_GlobalDefReaderCallbacks_New", Handle);
        let functions = [
            ("ClockProperties", clock as Handle),
            ("String", string as Handle),
            ("Region", region as Handle),
            ("Group", group as Handle),
            ("Comm", communicator as Handle),
        ];
        for (name, function) in functions {
            self.set(&format!("OTF2_GlobalDefReaderCallbacks_Set{name}Callback"), callbacks, function)?;
        }
        let part = call!(self.library, "OTF2_Reader_GetGlobalDefReader", Handle, self.reader => Handle);
        self.register(
            "OTF2_Reader_RegisterGlobalDefCallbacks",
            part,
            callbacks,
            (&raw mut definitions).cast(),
        )?;
        call!(self.library, "OTF2_GlobalDefReaderCallbacks_Delete", (), callbacks => Handle);
        self.read_all("OTF2_Reader_ReadAllGlobalDefinitions", part).map(|()| definitions)
    }

    /// Says whose events will be read.
    pub fn select(&self, locations: &[u64]) -> Result<(), String> {
        for &location in locations {
            self.check(call!(self.library, "OTF2_Reader_SelectLocation", i32, self.reader => Handle, location => u64))?;
        }
        self.call_on_reader("OTF2_Reader_OpenDefFiles")?;
        self.call_on_reader("OTF2_Reader_OpenEvtFiles")
    }

    /// One location's events, with their ticks.
    pub fn events(&self, location: u64) -> Result<Events, String> {
        use Otf2Event::*;
        let part =
            call!(self.library, "OTF2_Reader_GetEvtReader", Handle, self.reader => Handle, location => u64);
        // A location's own definitions, if it has any, map its numbers and its clock to the archive's.
        let own =
            call!(self.library, "OTF2_Reader_GetDefReader", Handle, self.reader => Handle, location => u64);
        if !own.is_null() {
            self.read_all("OTF2_Reader_ReadAllLocalDefinitions", own)?;
            self.set("OTF2_Reader_CloseDefReader", self.reader, own)?;
        }
        let on = call!(self.library, "OTF2_EvtReaderCallbacks_New", Handle);
        on_event!(self, on, "Enter", |region: u32| Enter(region));
        on_event!(self, on, "Leave", |_region: u32| Leave);
        on_event!(self, on, "MpiSend", |peer: u32, comm: u32, tag: u32, size: u64| Send(Message {
            peer,
            comm,
            tag,
            size
        }));
        on_event!(self, on, "MpiRecv", |peer: u32, comm: u32, tag: u32, size: u64| Recv(Message {
            peer,
            comm,
            tag,
            size
        }));
        on_event!(self, on, "MpiIsend", |peer: u32, comm: u32, tag: u32, size: u64, id: u64| Isend(
            Message { peer, comm, tag, size },
            id
        ));
        on_event!(self, on, "MpiIrecv", |peer: u32, comm: u32, tag: u32, size: u64, id: u64| Irecv(
            Message { peer, comm, tag, size },
            id
        ));
        on_event!(self, on, "MpiIsendComplete", |id: u64| IsendComplete(id));
        on_event!(self, on, "MpiIrecvRequest", |id: u64| IrecvRequest(id));
        on_event!(self, on, "MpiRequestCancelled", |id: u64| Cancelled(id));
        on_event!(self, on, "MpiCollectiveEnd", |op: u8, comm: u32, root: u32, sent: u64, received: u64| {
            Collective { op, comm, root, sent, received }
        });
        let mut events = Events::new();
        self.register("OTF2_Reader_RegisterEvtCallbacks", part, on, (&raw mut events).cast())?;
        call!(self.library, "OTF2_EvtReaderCallbacks_Delete", (), on => Handle);
        self.read_all("OTF2_Reader_ReadAllLocalEvents", part)?;
        self.set("OTF2_Reader_CloseEvtReader", self.reader, part).map(|()| events)
    }

    fn call_on_reader(&self, name: &str) -> Result<(), String> {
        self.check(call!(self.library, name, i32, self.reader => Handle))
    }

    fn set(&self, name: &str, owner: Handle, value: Handle) -> Result<(), String> {
        self.check(call!(self.library, name, i32, owner => Handle, value => Handle))
    }

    fn register(&self, name: &str, part: Handle, callbacks: Handle, into: Handle) -> Result<(), String> {
        if part.is_null() {
            return Err("one of its files is missing or damaged".into());
        }
        self.check(call!(self.library, name, i32, self.reader => Handle, part => Handle, callbacks => Handle, into => Handle))
    }

    fn read_all(&self, name: &str, part: Handle) -> Result<(), String> {
        self.check(call!(self.library, name, i32, self.reader => Handle, part => Handle, &mut 0 => &mut u64))
    }

    fn check(&self, code: i32) -> Result<(), String> {
        if code == 0 {
            return Ok(());
        }
        let text = call!(self.library, "OTF2_Error_GetDescription", *const c_char, code => i32);
        // SAFETY: The description is a constant string of the library's.
        Err(unsafe { CStr::from_ptr(text) }.to_string_lossy().to_lowercase())
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        let close = || Ok::<_, String>(call!(self.library, "OTF2_Reader_Close", i32, self.reader => Handle));
        // Nothing was written, so nothing can be lost.
        let _ = close();
    }
}
