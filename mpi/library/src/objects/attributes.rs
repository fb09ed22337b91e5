//! Values that a program keeps on a communicator or a datatype.

use crate::error::{Result, from_callback};
use crate::interface::{Address, CopyFunction, DeleteFunction, Holder, KeyvalId, Language};
use crate::threads::unlocked;
use std::cell::RefCell;
use std::rc::Rc;

/// The kind of object that a key is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Communicator,
    Datatype,
    /// There are no windows, but libraries make their keys whether or not they go on to use any.
    Window,
}

pub(crate) struct Keyval {
    pub owner: Owner,
    /// The language in whose way the callbacks take an attribute.
    pub language: Language,
    pub copy: CopyFunction,
    pub delete: DeleteFunction,
    pub state: Address,
}

/// An attribute as the program has set it.
#[derive(Clone)]
enum Value {
    Address(Address),
    /// Fortran's number, which stays in one place since C is given its address.
    Number(Rc<usize>),
}

impl Value {
    fn new(language: Language, value: Address) -> Value {
        match language {
            Language::C => Value::Address(value),
            Language::Fortran => Value::Number(Rc::new(value.0)),
        }
    }

    fn language(&self) -> Language {
        if let Value::Address(_) = self { Language::C } else { Language::Fortran }
    }

    fn seen_from(&self, language: Language) -> Address {
        match (self, language) {
            (Value::Address(address), _) => *address,
            (Value::Number(number), Language::C) => Address(Rc::as_ptr(number) as usize),
            (Value::Number(number), Language::Fortran) => Address(**number),
        }
    }
}

/// A key that has been checked. It outlives its handle for as long as an attribute has it.
#[derive(Clone)]
pub(crate) struct Key {
    handle: KeyvalId,
    keyval: Rc<Keyval>,
}

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        Rc::ptr_eq(&self.keyval, &other.keyval)
    }
}

impl Owner {
    pub fn key(self, handle: KeyvalId) -> Result<Key> {
        let keyval = handle.get()?;
        ensure!(keyval.owner == self, ERR_KEYVAL, "the key is for another kind of object");
        Ok(Key { handle, keyval })
    }
}

/// The callbacks are given the holder's handle, and may change the attributes themselves.
#[derive(Default)]
pub(crate) struct Attributes(RefCell<Vec<(Key, Value)>>);

impl Attributes {
    pub fn get(&self, key: &Key, language: Language) -> Option<Address> {
        self.0.borrow().iter().find(|(own, _)| own == key).map(|(_, value)| value.seen_from(language))
    }

    pub fn set(&self, holder: Holder, key: Key, language: Language, value: Address) -> Result<()> {
        self.delete(holder, &key)?;
        self.0.borrow_mut().push((key, Value::new(language, value)));
        Ok(())
    }

    pub fn delete(&self, holder: Holder, key: &Key) -> Result<()> {
        if let (Some(value), Some(delete)) = (self.get(key, key.keyval.language), &key.keyval.delete) {
            from_callback(
                unlocked(|| (delete.call)(holder, key.handle, key.keyval.state, value)),
                "attribute's delete",
            )?;
        }
        self.0.borrow_mut().retain(|(own, _)| own != key);
        Ok(())
    }

    /// Deletes them all, the latest first.
    pub fn clear(&self, holder: Holder) -> Result<()> {
        let latest = || self.0.borrow().last().map(|(key, _)| key.clone());
        std::iter::from_fn(latest).try_for_each(|key| self.delete(holder, &key))
    }

    /// Gives a duplicate those that ask to be copied.
    pub fn copy_to(&self, holder: Holder, duplicate: &Attributes) -> Result<()> {
        let all = self.0.borrow().clone();
        for (key, value) in all {
            let Some(copy) = &key.keyval.copy else { continue };
            let given = value.seen_from(key.keyval.language);
            let (code, copied) = unlocked(|| (copy.call)(holder, key.handle, key.keyval.state, given));
            from_callback(code, "attribute's copy")?;
            let copied = copied.map(|copied| match key.keyval.language {
                _ if copied == given => value,
                Language::C => Value::Address(copied),
                Language::Fortran => Value::new(value.language(), copied),
            });
            duplicate.0.borrow_mut().extend(copied.map(|copied| (key, copied)));
        }
        Ok(())
    }
}
