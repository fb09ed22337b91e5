//! From handles to objects.

use crate::error::{self, Error, Result};
use crate::library::LIBRARY;
use std::cell::RefCell;
use std::rc::Rc;

/// As in MPICH, the top two bits say where an object lives, the next four its kind, and the rest which it is.
const MADE: i32 = 0xc000_0000_u32 as i32;
const INDEX: i32 = (1 << 26) - 1;
/// The slots of predefined objects come first.
const PREDEFINED: usize = 256;

struct Entry<T> {
    handle: i32,
    object: Rc<T>,
    /// The call that made it, unless it is predefined.
    maker: Option<&'static str>,
}

/// The live objects of one kind. An object outlives its handle for as long as an operation uses it.
pub(crate) struct Table<T> {
    noun: &'static str,
    null: i32,
    class: i32,
    entries: RefCell<Vec<Option<Entry<T>>>>,
    free: RefCell<Vec<usize>>,
}

#[inline(always)]
fn slot(handle: i32) -> usize {
    match handle & MADE {
        MADE => (handle & INDEX) as usize,
        // The middle bytes of a predefined datatype hold its size, and the pairs have the sign bit.
        _ => usize::from(handle as u8 | u8::from(handle < 0) << 7),
    }
}

impl<T> Table<T> {
    pub const fn new(noun: &'static str, null: i32, class: i32) -> Self {
        Table { noun, null, class, entries: RefCell::new(Vec::new()), free: RefCell::new(Vec::new()) }
    }

    #[inline(always)]
    pub fn find(&self, handle: i32) -> Option<Rc<T>> {
        self.with(handle, |object| Some(object.clone()))
    }

    /// Looks at an object. Nothing may be made or freed meanwhile.
    #[inline(always)]
    pub fn with<R>(&self, handle: i32, look: impl FnOnce(&Rc<T>) -> Option<R>) -> Option<R> {
        let entries = self.entries.borrow();
        let entry = entries.get(slot(handle))?.as_ref()?;
        if entry.handle == handle { look(&entry.object) } else { None }
    }

    #[inline(always)]
    pub fn get(&self, handle: i32) -> Result<Rc<T>> {
        self.find(handle).ok_or_else(|| self.missing(handle))
    }

    #[cold]
    fn missing(&self, handle: i32) -> Error {
        let message = match handle {
            _ if handle == self.null => format!("the {} is null", self.noun),
            _ if handle & !INDEX == MADE | self.null => format!("the {} has been freed", self.noun),
            _ => format!("{handle:#x} is no {}", self.noun),
        };
        error::new(self.class, message)
    }

    /// Gives a predefined object its handle.
    pub fn define(&self, handle: i32, object: Rc<T>) {
        let (mut entries, slot) = (self.entries.borrow_mut(), slot(handle));
        let len = entries.len().max(slot + 1);
        entries.resize_with(len, || None);
        entries[slot] = Some(Entry { handle, object, maker: (slot >= PREDEFINED).then(|| LIBRARY.call()) });
    }

    pub fn insert(&self, object: impl Into<Rc<T>>) -> Result<i32> {
        let slot = self.free.borrow_mut().pop().unwrap_or(self.entries.borrow().len().max(PREDEFINED));
        let noun = self.noun;
        ensure!(slot <= INDEX as usize, ERR_NO_MEM, "every handle for a {noun} is in use");
        let handle = MADE | self.null | slot as i32;
        self.define(handle, object.into());
        Ok(handle)
    }

    /// The handle of an object that passes a test.
    pub fn search(&self, test: impl Fn(&T) -> bool) -> Option<i32> {
        self.entries.borrow().iter().flatten().find(|entry| test(&entry.object)).map(|entry| entry.handle)
    }

    /// Makes an object count as predefined from now on.
    pub fn keep(&self, handle: i32) {
        self.entries.borrow_mut()[slot(handle)].iter_mut().for_each(|entry| entry.maker = None);
    }

    /// The object behind a handle that the program may free.
    pub fn get_made(&self, handle: i32) -> Result<Rc<T>> {
        let object = self.get(handle)?;
        if self.entries.borrow()[slot(handle)].as_ref().is_some_and(|entry| entry.maker.is_none()) {
            return Err(error::new(self.class, format!("a predefined {} cannot be freed", self.noun)));
        }
        Ok(object)
    }

    pub fn remove(&self, handle: i32) -> Result<()> {
        self.get_made(handle)?;
        self.entries.borrow_mut()[slot(handle)] = None;
        self.free.borrow_mut().push(slot(handle));
        LIBRARY.repeats.forget();
        Ok(())
    }

    pub fn leaks(&self) -> Vec<String> {
        let entries = self.entries.borrow();
        let article = if self.noun.starts_with(['a', 'e', 'i', 'o']) { "an" } else { "a" };
        let made = entries.iter().skip(PREDEFINED).flatten();
        made.filter_map(|entry| Some(format!("{article} {} from {}", self.noun, entry.maker?))).collect()
    }
}
