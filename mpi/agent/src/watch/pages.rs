//! Decides how each page that holds a pending buffer is protected.
//!
//! With protection keys, a *span* of pages is tagged with a key, which costs a system call, and keeps it after its operations
//! have completed. Opening and closing a key costs nothing, so a buffer that is used again is watched for free. A tag that
//! is in the way is changed when it first causes a fault.

use super::processor;
use super::protector::{Closure, Protector};
use crate::{heap, snapshot};
use rendez_control::agent::{Access, StackId};
use rustix::mm::MprotectFlags;
use std::collections::BTreeMap;
use std::ops::Range;

pub(super) const PAGE: usize = 4096;

/// Each span may be a mapping of its own, and Linux allows a process 65,530.
const SPANS_MAX: usize = 8192;

/// What reading the process's list of mappings costs, in steps.
const LOOKUP_STEPS: u64 = 16;

/// The pages that a range touches.
pub(super) fn around(range: &Range<usize>) -> Range<usize> {
    range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)
}

/// The pages that a range fills.
pub(super) fn within(range: &Range<usize>) -> Range<usize> {
    range.start.next_multiple_of(PAGE)..range.end / PAGE * PAGE
}

/// How many buffers of each [`Access`] need some pages protected.
#[derive(Clone, Copy, Default)]
struct Demand([u32; 2]);

impl Demand {
    fn strictest(self) -> Option<Access> {
        [Access::Write, Access::Read].into_iter().find(|&access| self.0[access as usize] > 0)
    }

    fn add(&mut self, other: Demand, sign: i32) {
        for (count, more) in self.0.iter_mut().zip(other.0) {
            *count = count.wrapping_add_signed(sign * more as i32);
        }
    }

    fn of(access: Access) -> Demand {
        Demand([access == Access::Read, access == Access::Write].map(u32::from))
    }
}

#[derive(Clone, Copy)]
struct Span {
    end: usize,
    /// An index of [`Pages::keys`], or 0 if there are none.
    key: usize,
    demand: Demand,
    /// What the program may do with the pages.
    protection: MprotectFlags,
}

#[derive(Clone, Default)]
struct Key {
    number: u32,
    spans: usize,
    demand: Demand,
    /// The site for which it was last chosen.
    site: StackId,
}

/// The key that never denies reading. Pages go there that are read while their key is closed for another's sake.
const READABLE_KEY: usize = 0;

pub(super) struct Pages {
    /// By their starts. They do not overlap.
    spans: BTreeMap<usize, Span>,
    keys: Vec<Key>,
    /// The steps that have been taken since they were last charged.
    pub steps: u64,
}

impl Pages {
    pub fn new(keys: &[u32]) -> Pages {
        let keys = keys.iter().map(|&number| Key { number, ..Key::default() }).collect();
        Pages { spans: BTreeMap::new(), keys, steps: 0 }
    }

    pub fn has_room(&mut self) -> bool {
        if self.spans.len() >= SPANS_MAX {
            let idle = self.spans.iter().filter(|(_, span)| span.demand.strictest().is_none());
            for start in idle.map(|(&start, _)| start).collect::<Vec<_>>() {
                self.remove(start);
            }
            self.steps += LOOKUP_STEPS;
        }
        self.spans.len() < SPANS_MAX
    }

    /// Protects pages for the sake of a buffer. False if they are not all mapped alike.
    pub fn protect(&mut self, pages: &Range<usize>, access: Access, site: StackId) -> bool {
        // Most buffers have been pending before.
        if self.spans.get(&pages.start).is_none_or(|span| span.end != pages.end) && !self.cover(pages, site) {
            return false;
        }
        let mut start = pages.start;
        while start < pages.end {
            if access == Access::Write && !self.keys.is_empty() && self.spans[&start].key == READABLE_KEY {
                let key = self.choose_key(site);
                self.retag(start, key);
            }
            start = self.change_demand(start, access, 1).end;
        }
        true
    }

    /// Undoes [`Pages::protect`].
    pub fn unprotect(&mut self, pages: &Range<usize>, access: Access) {
        let mut start = pages.start;
        while start < pages.end {
            let span = self.change_demand(start, access, -1);
            if self.keys.is_empty() && span.demand.strictest().is_none() {
                self.spans.remove(&start);
            }
            start = span.end;
        }
    }

    fn change_demand(&mut self, start: usize, access: Access, sign: i32) -> Span {
        let span = self.spans.get_mut(&start).expect("protected pages are covered by spans");
        span.demand.add(Demand::of(access), sign);
        if let Some(key) = self.keys.get_mut(span.key) {
            key.demand.add(Demand::of(access), sign);
        }
        *span
    }

    /// Makes the pages a whole number of spans.
    fn cover(&mut self, pages: &Range<usize>, site: StackId) -> bool {
        self.split(pages.start);
        self.split(pages.end);
        let mut start = pages.start;
        while start < pages.end {
            match self.spans.range(start..pages.end).next() {
                Some((&next, span)) if next == start => start = span.end,
                next => {
                    let end = next.map_or(pages.end, |(&next, _)| next);
                    let Some(protection) = self.protection_of(&(start..end)) else { return false };
                    let key = self.choose_key(site);
                    self.insert(start, Span { end, key, demand: Demand::default(), protection });
                    self.tag(&(start..end), Some(key), protection);
                    start = end;
                }
            }
        }
        true
    }

    fn holding(&self, address: usize) -> Option<(usize, Span)> {
        let (&start, &span) = self.spans.range(..=address).next_back()?;
        (address < span.end).then_some((start, span))
    }

    fn split(&mut self, address: usize) {
        if let Some((start, span)) = self.holding(address).filter(|&(start, _)| start < address) {
            self.spans.insert(start, Span { end: address, ..span });
            self.insert(address, span);
        }
    }

    fn insert(&mut self, start: usize, span: Span) {
        self.spans.insert(start, span);
        if let Some(key) = self.keys.get_mut(span.key) {
            key.spans += 1;
            key.demand.add(span.demand, 1);
        }
    }

    fn take(&mut self, start: usize) -> Span {
        let span = self.spans.remove(&start).expect("a span starts there");
        if let Some(key) = self.keys.get_mut(span.key) {
            key.spans -= 1;
            key.demand.add(span.demand, -1);
        }
        span
    }

    /// Forgets an idle span, and removes its tag.
    fn remove(&mut self, start: usize) {
        let end = self.take(start).end;
        self.tag_afresh(&(start..end), None);
    }

    fn retag(&mut self, start: usize, key: usize) {
        let span = self.take(start);
        self.insert(start, Span { key, ..span });
        self.tag_afresh(&(start..span.end), Some(key));
    }

    /// A free key, or else one whose pages are likely to be opened at about the same time.
    fn choose_key(&mut self, site: StackId) -> usize {
        let candidates = self.keys.iter_mut().enumerate().skip(READABLE_KEY + 1);
        let best = candidates.min_by_key(|(_, key)| (key.spans > 0, key.site != site, key.spans));
        best.map_or(0, |(index, key)| {
            key.site = site;
            index
        })
    }

    /// Tags pages that the program may have mapped anew since they were last tagged.
    fn tag_afresh(&mut self, pages: &Range<usize>, key: Option<usize>) {
        for (part, protection) in self.mappings(pages) {
            self.tag(&part, key, protection);
        }
    }

    fn tag(&mut self, pages: &Range<usize>, key: Option<usize>, protection: MprotectFlags) {
        if !self.keys.is_empty() {
            self.steps += 1;
            snapshot::will_change(pages.clone());
            processor::tag(pages, protection, key.map_or(0, |key| self.keys[key].number));
        }
    }

    /// The mapped parts of some pages, with the protections that the program has given them.
    fn mappings(&mut self, pages: &Range<usize>) -> Vec<(Range<usize>, MprotectFlags)> {
        if heap::tracked().contains(&pages.start) {
            return vec![(pages.clone(), MprotectFlags::READ | MprotectFlags::WRITE)];
        }
        self.steps += LOOKUP_STEPS;
        // This lifts the protection that a snapshot has added.
        snapshot::will_change(pages.clone());
        let list = snapshot::untrapped(|| std::fs::read("/proc/self/maps")).unwrap_or_default();
        let parse = |line: &[u8]| {
            let mut fields = line.utf8_chunks().next()?.valid().split([' ', '-']);
            let mut address = || usize::from_str_radix(fields.next()?, 16).ok();
            let part = address()?.max(pages.start)..address()?.min(pages.end);
            let letters = line.split(|&byte| byte == b' ').nth(1)?;
            let flags =
                [(b'r', MprotectFlags::READ), (b'w', MprotectFlags::WRITE), (b'x', MprotectFlags::EXEC)];
            let protection =
                flags.into_iter().filter(|(letter, _)| letters.contains(letter)).map(|(_, flag)| flag);
            (!part.is_empty()).then(|| (part, protection.collect()))
        };
        list.split(|&byte| byte == b'\n').filter_map(parse).collect()
    }

    /// The protection of some pages, if they are all mapped, alike and writable.
    fn protection_of(&mut self, pages: &Range<usize>) -> Option<MprotectFlags> {
        let mappings = self.mappings(pages);
        let (_, protection) = *mappings.first()?;
        let alike = mappings.iter().filter(|(_, other)| *other == protection);
        let is_whole = alike.map(|(part, _)| part.len()).sum::<usize>() == pages.len();
        (is_whole && protection.contains(MprotectFlags::WRITE)).then_some(protection)
    }

    /// Changes the tag of a page if that is all that has caused a fault, and says whether it was.
    pub fn mend_tag(&mut self, address: usize, writes: bool) -> bool {
        if self.keys.is_empty() {
            return false;
        }
        let Some((start, span)) = self.holding(address) else {
            // `mremap` moves pages with their tags.
            self.tag_afresh(&around(&(address..address + 1)), None);
            return true;
        };
        match span.demand.strictest() {
            None => self.remove(start),
            Some(Access::Read) if !writes && span.key != READABLE_KEY => self.retag(start, READABLE_KEY),
            _ => return false,
        }
        true
    }

    /// Tells the protector what to close.
    pub fn plan(&self, protector: &Protector) {
        if self.keys.is_empty() {
            protector.plan_pages(self.spans.iter().filter_map(|(&start, span)| {
                Some(Closure {
                    pages: start..span.end,
                    access: span.demand.strictest()?,
                    protection: span.protection,
                })
            }));
        } else {
            protector
                .plan_keys(self.keys.iter().filter_map(|key| Some((key.number, key.demand.strictest()?))));
        }
    }
}
