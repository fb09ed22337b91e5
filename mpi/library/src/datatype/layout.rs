//! Where a datatype's bytes are, in the simplest form that says so, and the loops that gather and scatter them.
#![allow(unsafe_code)]

use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;

#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub offset: i64,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    /// So many bytes in a row.
    Run(u64),
    Repeat {
        count: u64,
        stride: i64,
        inner: Rc<Layout>,
    },
    /// Each part with how many bytes are packed before it.
    List(Rc<[(u64, Layout)]>),
}

/// Takes runs of bytes in the order in which they are packed.
pub(super) trait Visitor {
    /// `count` runs of `len` bytes, each `stride` after the last.
    fn runs(&mut self, address: usize, len: usize, count: usize, stride: isize) -> ControlFlow<()>;
}

impl Layout {
    pub fn run(len: u64) -> Layout {
        Layout { offset: 0, form: Form::Run(len) }
    }

    pub fn repeated(&self, count: u64, stride: i64) -> Layout {
        let form = match self.form {
            Form::Run(0) => Form::Run(0),
            _ if count == 0 => Form::Run(0),
            _ if count == 1 => self.form.clone(),
            Form::Run(len) if len as i64 == stride => Form::Run(len.saturating_mul(count)),
            Form::Repeat { count: each, stride: step, ref inner }
                if step.wrapping_mul(each as i64) == stride =>
            {
                Form::Repeat { count: each.saturating_mul(count), stride: step, inner: inner.clone() }
            }
            _ => {
                Form::Repeat { count, stride, inner: Rc::new(Layout { offset: 0, form: self.form.clone() }) }
            }
        };
        Layout { offset: self.offset, form }
    }

    /// Adds this to a list, as part of its last entry where it can.
    pub fn append_to(self, list: &mut Vec<Layout>) {
        match (list.last_mut(), &self.form) {
            (_, Form::Run(0)) => {}
            (Some(Layout { offset, form: Form::Run(len) }), Form::Run(more))
                if offset.wrapping_add(*len as i64) == self.offset =>
            {
                *len = len.saturating_add(*more);
            }
            _ => list.push(self),
        }
    }

    pub fn list(mut list: Vec<Layout>) -> Layout {
        match list.len() {
            0 => Layout::run(0),
            1 => list.remove(0),
            _ => {
                let numbered = list.into_iter().scan(0, |before: &mut u64, part| {
                    Some((std::mem::replace(before, before.saturating_add(part.size())), part))
                });
                Layout { offset: 0, form: Form::List(numbered.collect()) }
            }
        }
    }

    fn size(&self) -> u64 {
        match &self.form {
            Form::Run(len) => *len,
            Form::Repeat { count, inner, .. } => count.saturating_mul(inner.size()),
            Form::List(list) => list.last().map_or(0, |(before, last)| before.saturating_add(last.size())),
        }
    }

    /// As [`Layout::walk`], but for the first `skip` bytes, which it gets past without visiting them.
    pub fn walk_from(
        &self,
        skip: u64,
        base: usize,
        count: u64,
        stride: i64,
        visitor: &mut impl Visitor,
    ) -> ControlFlow<()> {
        let (whole, rest) = if skip == 0 { (0, 0) } else { (skip / self.size(), skip % self.size()) };
        let nth = |index: u64| base.wrapping_add((index as i64 * stride) as usize);
        let start = nth(whole).wrapping_add(self.offset as usize);
        match &self.form {
            _ if rest == 0 => {}
            Form::Run(len) => visitor.runs(start.wrapping_add(rest as usize), (len - rest) as usize, 1, 0)?,
            Form::Repeat { count, stride, inner } => {
                inner.walk_from(rest, start, *count, *stride, visitor)?
            }
            Form::List(list) => {
                let mut parts = list[list.partition_point(|part| part.0 <= rest) - 1..].iter();
                parts.try_for_each(|(before, part)| {
                    part.walk_from(rest.saturating_sub(*before), start, 1, 0, visitor)
                })?;
            }
        }
        let next = whole + u64::from(rest > 0);
        self.walk(nth(next), count - next, stride, visitor)
    }

    /// Walks `count` copies, each `stride` after the last.
    pub fn walk(&self, base: usize, count: u64, stride: i64, visitor: &mut impl Visitor) -> ControlFlow<()> {
        let start = base.wrapping_add(self.offset as usize);
        let mut starts = (0..count as i64).map(|index| start.wrapping_add((index * stride) as usize));
        match &self.form {
            Form::Run(0) => Continue(()),
            &Form::Run(len) => visitor.runs(start, len as usize, count as usize, stride as isize),
            Form::Repeat { count, stride, inner } => {
                starts.try_for_each(|at| inner.walk(at, *count, *stride, visitor))
            }
            Form::List(list) => starts.try_for_each(|at| {
                list.iter().try_for_each(|(_, part)| match part.form {
                    Form::Run(len) => visitor.runs(at.wrapping_add(part.offset as usize), len as usize, 1, 0),
                    _ => part.walk(at, 1, 0, visitor),
                })
            }),
        }
    }
}

impl<F: FnMut(usize, usize)> Visitor for F {
    fn runs(&mut self, address: usize, len: usize, count: usize, stride: isize) -> ControlFlow<()> {
        (0..count as isize).for_each(|index| self(address.wrapping_add_signed(index * stride), len));
        Continue(())
    }
}

/// Passes on the offset and the length of each run, until they have had so many bytes.
pub(super) struct Prefix<F> {
    pub left: u64,
    pub visit: F,
}

impl<F: FnMut(i64, u64)> Visitor for Prefix<F> {
    fn runs(&mut self, address: usize, len: usize, count: usize, stride: isize) -> ControlFlow<()> {
        (0..count as isize).try_for_each(|index| {
            let len = self.left.min(len as u64);
            (self.visit)(address.wrapping_add_signed(index * stride) as i64, len);
            self.left -= len;
            if self.left == 0 { Break(()) } else { Continue(()) }
        })
    }
}

/// Moves runs to packed memory if it `PACKS`, and otherwise from it, until that is used up.
pub(super) struct Mover<const PACKS: bool> {
    packed: *mut u8,
    left: usize,
}

impl<const PACKS: bool> Mover<PACKS> {
    /// # Safety
    /// The `left` bytes at `packed`, and every run that the mover is given, are valid and do not overlap.
    pub unsafe fn new(packed: *mut u8, left: usize) -> Self {
        Mover { packed, left }
    }

    /// Moves runs of `len` bytes, each as its first `N` and its last `N`, or by `memcpy` if `N` is 0. A copy of a
    /// constant length is one load and one store, where a call would cost several times as much.
    #[inline(always)]
    fn by<const N: usize>(&mut self, address: usize, len: usize, count: usize, stride: isize) {
        let (mut spread, mut packed) = (address as *mut u8, self.packed);
        for _ in 0..count {
            let (from, into) = if PACKS { (spread, packed) } else { (packed, spread) };
            // SAFETY: `new` was promised the runs, and the caller has checked that they fit in what is left.
            unsafe {
                into.copy_from_nonoverlapping(from, if N == 0 { len } else { N });
                if N != 0 && len != N {
                    into.add(len - N).copy_from_nonoverlapping(from.add(len - N), N);
                }
            }
            (spread, packed) = (spread.wrapping_offset(stride), packed.wrapping_add(len));
        }
        (self.packed, self.left) = (packed, self.left - len * count);
    }

    #[cold]
    fn last(&mut self, address: usize, len: usize, stride: isize) {
        let whole = self.left / len;
        let _ = self.runs(address, len, whole, stride);
        self.by::<0>(address.wrapping_add_signed(whole as isize * stride), self.left, 1, 0);
    }
}

impl<const PACKS: bool> Visitor for Mover<PACKS> {
    #[inline(always)]
    fn runs(&mut self, address: usize, len: usize, count: usize, stride: isize) -> ControlFlow<()> {
        if len * count > self.left {
            self.last(address, len, stride);
            return Break(());
        }
        match len {
            1 => self.by::<1>(address, 1, count, stride),
            4 => self.by::<4>(address, 4, count, stride),
            8 => self.by::<8>(address, 8, count, stride),
            16 => self.by::<16>(address, 16, count, stride),
            2..4 => self.by::<2>(address, len, count, stride),
            5..8 => self.by::<4>(address, len, count, stride),
            9..16 => self.by::<8>(address, len, count, stride),
            17..=32 => self.by::<16>(address, len, count, stride),
            33..=64 => self.by::<32>(address, len, count, stride),
            _ => self.by::<0>(address, len, count, stride),
        }
        Continue(())
    }
}
