//! Keeps the plans of recent collectives, since programs make the same call again and again, and planning a
//! short one takes longer than carrying it out.

use super::collectives::{self, Call};
use crate::backend::Slot;
use crate::error::Result;
use crate::interface::{Buffer, CommId, Count, In, OpId, Root, TypeId};
use crate::library::LIBRARY;
use crate::plan::Plan;
use std::cell::Cell;
use std::rc::Rc;

/// Which function was called, and every argument as a number.
type Key = [usize; 8];

/// An argument of a collective.
pub(super) trait Repeatable {
    /// It as a number, unless it points to more arguments.
    fn word(&self) -> Option<usize>;
}

macro_rules! repeatable {
    ($($kind:ty: |$value:ident| $word:expr,)*) => {$(
        impl Repeatable for $kind {
            #[inline(always)]
            fn word(&self) -> Option<usize> {
                let $value = *self;
                $word
            }
        }
    )*};
}

repeatable! {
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

impl<T> Repeatable for In<'_, T> {
    #[inline(always)]
    fn word(&self) -> Option<usize> {
        None
    }
}

struct Kept {
    key: Key,
    plan: Rc<Plan>,
}

/// The latest first.
pub(crate) struct Repeats(Cell<[Option<Box<Kept>>; 4]>);

impl Repeats {
    pub const fn new() -> Repeats {
        Repeats(Cell::new([const { None }; 4]))
    }

    /// A handle has been freed, and may come to mean another object.
    pub fn forget(&self) {
        self.0.take();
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
    let is_live = matches!(*LIBRARY.backend.borrow(), Slot::Live(_));
    let Some(arguments) = arguments.filter(|arguments| is_live && arguments.len() <= 6) else {
        return collectives::run(&Plan::new(describe()?.spec)?);
    };
    let mut key = [name.as_ptr().addr(), comm.0 as usize, 0, 0, 0, 0, 0, 0];
    key[2..][..arguments.len()].copy_from_slice(arguments);
    let mut all = LIBRARY.repeats.0.take();
    let same = |kept: &Kept| kept.key.iter().zip(key).all(|(&kept, given)| kept == given);
    let found = all.iter().position(|kept| kept.as_deref().is_some_and(same));
    let known = found.and_then(|place| all[place].take());
    LIBRARY.repeats.0.set(all);
    let kept = match known {
        Some(kept) => kept,
        None => Box::new(Kept { key, plan: Plan::new(describe()?.spec)? }),
    };
    collectives::run(&kept.plan)?;
    keep(kept, found);
    Ok(())
}

/// Puts a plan back in its place, or a new one in that of the oldest.
#[inline(never)]
fn keep(kept: Box<Kept>, place: Option<usize>) {
    let mut all = LIBRARY.repeats.0.take();
    let spent = match place {
        Some(place) => all[place].replace(kept),
        None if !kept.plan.can_repeat() => Some(kept),
        None => {
            all.rotate_right(1);
            all[0].replace(kept)
        }
    };
    LIBRARY.repeats.0.set(all);
    drop(spent);
}
