//! Keeps the plans of recent collectives, since programs make the same call again and again, and planning a
//! short one takes longer than carrying it out.

use super::collectives::{self, Call};
use crate::error::Result;
use crate::interface::{Buffer, CommId, Count, In, OpId, Root, TypeId};
use crate::library::LIBRARY;
use crate::plan::Plan;
use std::cell::RefCell;
use std::rc::Rc;

/// Which function was called, and every argument as a number.
type Key = [usize; 8];

/// An argument of a collective.
pub(super) trait KeyPart {
    /// It as a number, unless it points to more arguments.
    fn word(&self) -> Option<usize>;
}

macro_rules! key_parts {
    ($($kind:ty: |$value:ident| $word:expr,)*) => {$(
        impl KeyPart for $kind {
            #[inline(always)]
            fn word(&self) -> Option<usize> {
                let $value = *self;
                $word
            }
        }
    )*};
}

key_parts! {
    Count: |count| Some(count.0 as usize),
    TypeId: |handle| Some(handle.0 as usize),
    OpId: |handle| Some(handle.0 as usize),
    Buffer: |buffer| Some(if let Buffer::At(address) = buffer { address } else { usize::MAX }),
    Root: |root| Some(match root {
        Root::Rank(rank) => rank as u32 as usize,
        Root::This => usize::MAX,
        Root::Other => usize::MAX - 1,
    }),
}

impl<T> KeyPart for In<'_, T> {
    #[inline(always)]
    fn word(&self) -> Option<usize> {
        None
    }
}

struct Entry {
    key: Key,
    plan: Rc<Plan>,
}

/// The latest first.
pub(crate) struct PlanCache(RefCell<[Option<Entry>; 4]>);

impl PlanCache {
    pub const fn new() -> PlanCache {
        PlanCache(RefCell::new([const { None }; 4]))
    }

    /// A handle has been freed, and may come to mean another object.
    pub fn clear(&self) {
        self.0.take();
    }

    #[inline(always)]
    fn find(&self, key: Key) -> Option<Rc<Plan>> {
        // Word by word, so that the key stays in registers.
        let matches = |entry: &&Entry| entry.key.iter().zip(key).all(|(&kept, given)| kept == given);
        self.0.borrow().iter().flatten().find(matches).map(|entry| entry.plan.clone())
    }

    /// Runs a new plan, and keeps it in place of the oldest if it can be run again.
    #[inline(never)]
    fn run_and_keep(&self, key: Key, plan: Rc<Plan>) -> Result<()> {
        collectives::run(&plan)?;
        if plan.can_repeat() {
            let mut entries = self.0.borrow_mut();
            entries.rotate_right(1);
            entries[0] = Some(Entry { key, plan });
        }
        Ok(())
    }
}

/// Makes a blocking collective. `arguments` is `None` if any points to an array, which may change.
#[inline(always)]
pub(super) fn run(
    name: &'static str,
    comm: CommId,
    arguments: Option<&[usize]>,
    describe: impl FnOnce() -> Result<Call>,
) -> Result<()> {
    let is_live = LIBRARY.backend.borrow().is_real();
    let Some(arguments) = arguments.filter(|arguments| is_live && arguments.len() <= 6) else {
        return collectives::run(&Plan::new(describe()?.spec)?);
    };
    let mut key = [name.as_ptr().addr(), comm.0 as usize, 0, 0, 0, 0, 0, 0];
    key[2..][..arguments.len()].copy_from_slice(arguments);
    match LIBRARY.plan_cache.find(key) {
        Some(plan) => collectives::run(&plan),
        None => LIBRARY.plan_cache.run_and_keep(key, Plan::new(describe()?.spec)?),
    }
}
