//! Values that a program keeps on a communicator or a datatype.

use crate::abi::{Address, CopyFunction, DeleteFunction};
use crate::error::{Result, from_callback};
use crate::library::LIBRARY;
use std::cell::RefCell;
use std::rc::Rc;

/// The kind of object that a key is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Communicator,
    Datatype,
}

pub(crate) struct Keyval {
    pub owner: Owner,
    pub copy: CopyFunction,
    pub delete: DeleteFunction,
    pub state: Address,
}

/// A key that has been checked. It outlives its number for as long as an attribute has it.
#[derive(Clone)]
pub(crate) struct Key(i32, Rc<Keyval>);

impl Owner {
    pub fn key(self, number: i32) -> Result<Key> {
        let keyval = LIBRARY.keyvals.get(number)?;
        ensure!(keyval.owner == self, ERR_KEYVAL, "the key is for another kind of object");
        Ok(Key(number, keyval))
    }
}

/// The callbacks are given `holder`, the object's handle, and may change the attributes themselves.
#[derive(Default)]
pub(crate) struct Attributes(RefCell<Vec<(Key, Address)>>);

impl Attributes {
    pub fn get(&self, key: &Key) -> Option<Address> {
        self.0.borrow().iter().find(|(own, _)| Rc::ptr_eq(&own.1, &key.1)).map(|&(_, value)| value)
    }

    pub fn set(&self, holder: i32, key: Key, value: Address) -> Result<()> {
        self.delete(holder, &key)?;
        self.0.borrow_mut().push((key, value));
        Ok(())
    }

    pub fn delete(&self, holder: i32, key: &Key) -> Result<()> {
        if let (Some(value), Some(delete)) = (self.get(key), key.1.delete) {
            from_callback(delete(holder, key.0, value, key.1.state), "attribute's delete")?;
        }
        self.0.borrow_mut().retain(|(own, _)| !Rc::ptr_eq(&own.1, &key.1));
        Ok(())
    }

    /// Deletes them all, the latest first.
    pub fn clear(&self, holder: i32) -> Result<()> {
        let latest = || self.0.borrow().last().map(|(key, _)| key.clone());
        std::iter::from_fn(latest).try_for_each(|key| self.delete(holder, &key))
    }

    /// Gives a duplicate those that ask to be copied.
    pub fn copy_to(&self, holder: i32, duplicate: &Attributes) -> Result<()> {
        let all = self.0.borrow().clone();
        for (key, value) in all {
            let (Some(copy), mut copied, mut kept) = (key.1.copy, Address(0), 0) else { continue };
            from_callback(
                copy(holder, key.0, key.1.state, value, &mut copied, &mut kept),
                "attribute's copy",
            )?;
            duplicate.0.borrow_mut().extend((kept != 0).then_some((key, copied)));
        }
        Ok(())
    }
}
