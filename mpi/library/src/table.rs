//! From handles to objects.

use crate::canonical::{self, FreeNumbers};
use crate::error::{self, Error, Result};
use crate::interface::{Code, CommId, FIRST_MADE, HANDLES_MAX, Handle};
use crate::library::LIBRARY;
use crate::origin::{Origin, Unfreed};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

/// Values under handles of one kind. The lowest free handle is given out first.
pub(crate) struct Slab<H, T> {
    entries: Vec<Option<T>>,
    free: FreeNumbers,
    handle: PhantomData<H>,
}

#[cold]
fn missing<H: Handle>(handle: H) -> Error {
    let message = match handle {
        _ if handle == H::NULL => format!("the {} is null", H::NOUN),
        _ if (FIRST_MADE as usize..HANDLES_MAX as usize).contains(&handle.index()) => {
            format!("the {} has been freed", H::NOUN)
        }
        _ if H::ERROR == Code::ERR_COMM && handle.index() <= CommId::SELF.index() => {
            "MPI_COMM_WORLD and MPI_COMM_SELF exist only between MPI_Init and MPI_Finalize".into()
        }
        _ => format!("the handle is not that of {} {}", H::ARTICLE, H::NOUN),
    };
    error::new(H::ERROR, message)
}

fn cannot_be_freed<H: Handle>() -> Error {
    error::new(H::ERROR, format!("a predefined {} cannot be freed", H::NOUN))
}

impl<H: Handle, T> Slab<H, T> {
    pub const fn new() -> Self {
        Slab { entries: Vec::new(), free: FreeNumbers::new(), handle: PhantomData }
    }

    #[inline(always)]
    pub fn find(&self, handle: H) -> Option<&T> {
        self.entries.get(handle.index())?.as_ref()
    }

    pub fn get_mut(&mut self, handle: H) -> Result<&mut T> {
        self.entries.get_mut(handle.index()).and_then(Option::as_mut).ok_or_else(|| missing(handle))
    }

    /// Puts a value under a handle that the caller chooses.
    pub fn define(&mut self, handle: H, value: T) {
        self.entries.resize_with(self.entries.len().max(handle.index() + 1), || None);
        self.entries[handle.index()] = Some(value);
    }

    pub fn insert(&mut self, value: T) -> Result<H> {
        let index = self.free.take_lowest().unwrap_or(FIRST_MADE.max(self.entries.len() as u32));
        ensure!(index < HANDLES_MAX, ERR_NO_MEM, "every handle for {} {} is in use", H::ARTICLE, H::NOUN);
        self.free.admit(index);
        self.define(H::from_index(index), value);
        Ok(H::from_index(index))
    }

    pub fn remove(&mut self, handle: H) -> Result<T> {
        self.get_mut(handle)?;
        if handle.index() < FIRST_MADE as usize {
            return Err(cannot_be_freed::<H>());
        }
        self.free.insert(handle.index() as u32);
        #[allow(unsafe_code)]
        // SAFETY: `None` owns nothing.
        let value = unsafe { canonical::take(&mut self.entries[handle.index()], const { &None }) };
        Ok(value.expect("the handle has been looked up"))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().flatten()
    }

    fn iter(&self) -> impl Iterator<Item = (H, &T)> {
        (0..).zip(&self.entries).filter_map(|(index, entry)| Some((H::from_index(index), entry.as_ref()?)))
    }
}

struct Entry<T> {
    object: Rc<T>,
    /// The call that made it, unless it is predefined.
    made_by: Option<Origin>,
}

/// The live objects of one kind. An object outlives its handle for as long as an operation uses it.
pub(crate) struct Table<H, T>(RefCell<Slab<H, Entry<T>>>);

impl<H: Handle, T> Table<H, T> {
    pub const fn new() -> Self {
        Table(RefCell::new(Slab::new()))
    }

    #[inline(always)]
    pub fn find(&self, handle: H) -> Option<Rc<T>> {
        self.with(handle, |object| Some(object.clone()))
    }

    /// Looks at an object. Nothing may be made or freed meanwhile.
    #[inline(always)]
    pub fn with<R>(&self, handle: H, look: impl FnOnce(&Rc<T>) -> Option<R>) -> Option<R> {
        look(&self.0.borrow().find(handle)?.object)
    }

    #[inline(always)]
    pub fn get(&self, handle: H) -> Result<Rc<T>> {
        self.find(handle).ok_or_else(|| missing(handle))
    }

    /// Gives a predefined object its handle.
    pub fn define(&self, handle: H, object: Rc<T>) {
        self.0.borrow_mut().define(handle, Entry { object, made_by: None });
    }

    /// Takes a predefined object's handle away.
    pub fn undefine(&self, handle: H) {
        self.0.borrow_mut().entries[handle.index()] = None;
        LIBRARY.plan_cache.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().values().next().is_none()
    }

    pub fn insert(&self, object: impl Into<Rc<T>>) -> Result<H> {
        let made_by = Some(Origin::here(LIBRARY.call()));
        self.0.borrow_mut().insert(Entry { object: object.into(), made_by })
    }

    /// Puts another object behind a handle.
    pub fn replace(&self, handle: H, object: T) -> Result<()> {
        self.0.borrow_mut().get_mut(handle).map(|entry| entry.object = object.into())
    }

    /// The handle of an object that passes a test.
    pub fn search(&self, test: impl Fn(&T) -> bool) -> Option<H> {
        self.0.borrow().iter().find(|(_, entry)| test(&entry.object)).map(|(handle, _)| handle)
    }

    /// Makes an object count as predefined from now on.
    pub fn make_predefined(&self, handle: H) -> Result<()> {
        self.0.borrow_mut().get_mut(handle).map(|entry| entry.made_by = None)
    }

    /// The object behind a handle that the program may free.
    pub fn get_made(&self, handle: H) -> Result<Rc<T>> {
        match self.0.borrow_mut().get_mut(handle)? {
            Entry { object, made_by: Some(_) } => Ok(object.clone()),
            Entry { made_by: None, .. } => Err(cannot_be_freed::<H>()),
        }
    }

    pub fn remove(&self, handle: H) -> Result<()> {
        self.get_made(handle)?;
        self.0.borrow_mut().remove(handle)?;
        LIBRARY.plan_cache.clear();
        Ok(())
    }

    /// The objects that the program has made and not freed.
    pub fn unfreed(&self) -> Vec<Unfreed> {
        self.0.borrow().values().filter_map(|entry| entry.made_by).map(Unfreed::new::<H>).collect()
    }
}
