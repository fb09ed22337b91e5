//! Compares a buffer with the variable that it lies in, by the program's debug information.
//!
//! A false alarm is worse than a miss, so each doubt means silence. The answer never depends on what was asked before.

mod dwarf;
mod source;
mod types;
mod unit;

use super::Map;
use super::unwind::{FRAME_BYTES_MAX, Frame, Registers, Walker};
use gimli::Section;
use rendez_control::agent::BufferPart;
use source::Line;
use std::ops::Range;
use std::rc::Rc;
use types::Type;
use unit::{Scope, Storage, Unit, View};

/// With more debug information than this, only the calling file's static variables are known. Every rank reads it.
const ALL_STATICS_BYTES_MAX: usize = 8 << 20;

/// What is wrong with a buffer.
pub(super) struct Misuse {
    /// What follows the function's name in a sentence.
    pub text: String,
    pub is_certain: bool,
}

/// The debug information of one object.
struct DebugInfo {
    dwarf: Rc<dwarf::Dwarf>,
    /// The code of each compilation unit, with the unit's offset.
    code: Vec<(Range<u64>, usize)>,
    units: Map<usize, Option<Unit>>,
    /// The static variables of one unit or of all, in the order of their addresses.
    statics: Map<Option<usize>, Rc<[Storage]>>,
}

/// What is known of an instruction that has debug information.
struct Site {
    /// The index of its object's [`DebugInfo`], and the offset of its unit in that.
    info: usize,
    unit: usize,
    /// As the object's file counts.
    address: u64,
    scope: Scope,
    /// The words of its statement, and of the calls inlined to give it. They are read when a buffer looks wrong.
    words: std::cell::OnceCell<Vec<&'static [u8]>>,
}

/// The variable that holds a buffer.
struct Holder<'a> {
    storage: &'a Storage,
    start: usize,
    size: Option<usize>,
    /// Which of the walk's frames it is in; `None` if it is static.
    frame: Option<usize>,
}

#[derive(Default)]
pub(super) struct Variables {
    infos: Vec<DebugInfo>,
    /// By an object's identity, the index in `infos`.
    info_of_object: Map<u64, Option<usize>>,
    /// By the index of a walker's instruction. The outer `None` stands for one that has not been looked up.
    sites: Vec<Option<Option<Rc<Site>>>>,
    sources: Map<String, Option<&'static [u8]>>,
}

impl Variables {
    pub fn forget_addresses(&mut self) {
        self.sites.clear();
    }

    pub fn check(
        &mut self,
        walker: &mut Walker,
        registers: Registers,
        function: &str,
        buffer: &BufferPart,
    ) -> Option<Misuse> {
        let address = buffer.anchor.start;
        walker.walk_in_call(registers);
        if !crate::heap::tracked().contains(&address) {
            let holds = |frame: &Frame| (frame.sp..frame.cfa).contains(&address);
            if let Some(frame) = walker.frames.iter().position(holds) {
                let site = self.site(walker, frame)?;
                let local = |storage| Holder::local(storage, &walker.frames[frame], frame);
                if let Some(holder) =
                    site.scope.storage.iter().filter_map(local).find(|it| it.holds(&buffer.anchor))
                {
                    return self.check_holder(walker, function, &holder, buffer);
                }
            } else if address.wrapping_sub(registers.sp) > FRAME_BYTES_MAX
                && let Some((statics, bias)) = self.statics(walker, address)
            {
                let start = |storage: &Storage| bias.wrapping_add_signed(storage.place.offset);
                let storage = statics[..statics.partition_point(|it| start(it) <= address)].last()?;
                let holder = Holder { storage, start: start(storage), size: storage.kind.size, frame: None };
                return Some(holder)
                    .filter(|it| it.holds(&buffer.anchor))
                    .and_then(|it| self.check_holder(walker, function, &it, buffer));
            }
        }
        self.check_pointers(walker, buffer)
    }

    fn check_holder(
        &mut self,
        walker: &Walker,
        function: &str,
        holder: &Holder<'_>,
        buffer: &BufferPart,
    ) -> Option<Misuse> {
        self.check_type(walker, function, holder, buffer)
            .or_else(|| self.check_bounds(walker, holder, buffer))
    }

    fn check_bounds(&mut self, walker: &Walker, holder: &Holder<'_>, buffer: &BufferPart) -> Option<Misuse> {
        let size = holder.size?;
        let (before, after) = (
            holder.start.saturating_sub(buffer.span.start),
            buffer.span.end.saturating_sub(holder.start + size),
        );
        if before == 0 && after == 0 {
            return None;
        }
        let name = match holder.frame {
            Some(frame) => {
                self.name_in_statement(walker, frame, holder).or_else(|| self.sure_local(walker, holder))?
            }
            None => holder.storage.names.first()?,
        };
        let (excess, side) = if after > 0 { (after, "past the end") } else { (before, "before the start") };
        let text = format!(
            "is given a buffer that reaches {} {side} of `{name}`, which has {}",
            bytes(excess),
            bytes(size)
        );
        Some(Misuse { text, is_certain: true })
    }

    fn check_type(
        &mut self,
        walker: &Walker,
        function: &str,
        holder: &Holder<'_>,
        buffer: &BufferPart,
    ) -> Option<Misuse> {
        let (number, datatype) = buffer.first?;
        let leaf = holder.leaf(buffer.anchor.start).filter(|leaf| leaf.number != number)?;
        let mut frames = holder.frame.map_or(0..walker.frames.len(), |frame| frame..frame + 1);
        let named = frames.find_map(|frame| Some((frame, self.name_in_statement(walker, frame, holder)?)));
        let (frame, name) = named.or_else(|| {
            Some((holder.frame.filter(|&frame| frame == 0)?, self.sure_local(walker, holder)?))
        })?;
        // A routine that is given a work array may see it as another type. One that ends in a jump leaves no frame.
        let innermost = self.site(walker, 0)?;
        if !self.is_in_statement(&innermost, function) {
            return None;
        }
        for inner in 0..=frame {
            let may_agree = |view: &View| match view.target.and_then(|it| it.evaluate(&walker.frames[inner]))
            {
                _ if view.leaf.number != number => false,
                Some(target) => holder.holds(&(target..target.saturating_add(1))),
                None => inner < frame || view.is_inlined,
            };
            let scope = &self.site(walker, inner)?.scope;
            if (inner < frame && scope.has_altered_calls) || scope.views.iter().any(may_agree) {
                return None;
            }
        }
        let is_whole_record = leaf.mixed_record.is_some_and(|size| buffer.span.len() >= size);
        let text = format!("is given {datatype} for `{name}`, which holds `{}` there", leaf.name);
        Some(Misuse { text, is_certain: !is_whole_record })
    }

    /// Memory that is no variable has no type, so a pointer to it of another type is only a hint.
    fn check_pointers(&mut self, walker: &Walker, buffer: &BufferPart) -> Option<Misuse> {
        let ((number, datatype), frame) = buffer.first.zip(walker.frames.first())?;
        let site = self.site(walker, 0)?;
        let target = |view: &View| view.target.and_then(|it| it.evaluate(frame));
        let views = || site.scope.views.iter();
        let is_here = |view: &View| target(view) == Some(buffer.anchor.start);
        let agrees = |view: &View| view.leaf.number == number;
        let mut unlike =
            views().filter(|view| !agrees(view) && view.leaf.mixed_record.is_none() && is_here(view));
        let view = unlike.find(|view| self.is_in_statement(&site, view.name))?;
        if views().any(|view| agrees(view) && is_here(view)) {
            return None;
        }
        let text = format!("is given {datatype} for `{}`, which points to `{}`", view.name, view.leaf.name);
        Some(Misuse { text, is_certain: false })
    }

    /// The name of a local variable that has its place to itself.
    fn sure_local(&mut self, walker: &Walker, holder: &Holder<'_>) -> Option<&'static str> {
        // An array of variable length is in scope before it has a place.
        let is_sure = self.site(walker, holder.frame?)?.scope.has_only_variables
            && holder.storage.upper_bounds.is_empty();
        holder.storage.names.first().copied().filter(|_| is_sure)
    }

    fn name_in_statement(
        &mut self,
        walker: &Walker,
        frame: usize,
        holder: &Holder<'_>,
    ) -> Option<&'static str> {
        let site = self.site(walker, frame)?;
        holder.storage.names.iter().copied().find(|name| self.is_in_statement(&site, name))
    }

    fn is_in_statement(&mut self, site: &Site, name: &str) -> bool {
        let Some(Some(unit)) = self.infos[site.info].units.get(&site.unit) else { return false };
        let words = site.words.get_or_init(|| {
            let lines = site.scope.inlined_at.iter().copied().chain(Line::of(unit.as_ref(), site.address));
            let words = lines.filter_map(|line| {
                let source = self
                    .sources
                    .entry(line.path(unit.as_ref())?)
                    .or_insert_with_key(|it| dwarf::map_file(it));
                Some(source::words_of_statement((*source)?, line.number))
            });
            words.flatten().filter(|word| !word.is_empty()).collect()
        });
        let is_same = if site.scope.is_fortran { <[u8]>::eq_ignore_ascii_case } else { <[u8]>::eq };
        words.iter().any(|word| is_same(word, name.as_bytes()))
    }

    /// What is known of the instruction of one of the walk's frames.
    #[inline]
    fn site(&mut self, walker: &Walker, frame: usize) -> Option<Rc<Site>> {
        let index = walker.frames.get(frame)?.instruction;
        if let Some(Some(known)) = self.sites.get(index) {
            return known.clone();
        }
        let site = self.read_site(walker, index).map(Rc::new);
        self.sites.resize(walker.instructions.len(), None);
        self.sites[index].insert(site).clone()
    }

    #[cold]
    fn read_site(&mut self, walker: &Walker, index: usize) -> Option<Site> {
        let instruction = &walker.instructions[index];
        let address = (instruction.address - walker.objects[instruction.object?].bias) as u64;
        let info = self.info(walker, instruction.object?)?;
        let unit = self.infos[info].code.iter().find(|it| it.0.contains(&address))?.1;
        let scope = self.infos[info].unit(unit)?.scope(address)?;
        Some(Site { info, unit, address, scope, words: Default::default() })
    }

    fn info(&mut self, walker: &Walker, object: usize) -> Option<usize> {
        let object = &walker.objects[object];
        *self.info_of_object.entry(object.identity).or_insert_with(|| {
            let dwarf = Rc::new(dwarf::open(Some(&object.path).filter(|_| object.is_the_programs)?)?);
            let code = dwarf::code_of_units(&dwarf);
            self.infos.push(DebugInfo { dwarf, code, units: Map::default(), statics: Map::default() });
            Some(self.infos.len() - 1)
        })
    }

    /// The static variables of the object that holds an address, and the object's bias.
    fn statics(&mut self, walker: &mut Walker, address: usize) -> Option<(Rc<[Storage]>, usize)> {
        let object = walker.objects.holding(address)?;
        let index = self.info(walker, object)?;
        let only_unit = match self.infos[index].dwarf.debug_info.reader().len() {
            ..=ALL_STATICS_BYTES_MAX => None,
            _ => Some(self.site(walker, 0).filter(|site| site.info == index)?.unit),
        };
        Some((self.infos[index].statics(only_unit), walker.objects[object].bias))
    }
}

impl DebugInfo {
    fn unit(&mut self, offset: usize) -> Option<&mut Unit> {
        self.units.entry(offset).or_insert_with(|| Unit::read(&self.dwarf, offset)).as_mut()
    }

    fn statics(&mut self, only_unit: Option<usize>) -> Rc<[Storage]> {
        let read = || {
            let mut all = Vec::new();
            for offset in only_unit.map_or_else(|| dwarf::units(&self.dwarf).collect(), |unit| vec![unit]) {
                if let Some(mut unit) = Unit::read(&self.dwarf, offset) {
                    all.extend(unit.statics());
                }
            }
            Storage::join_overlapping(&mut all);
            all.into()
        };
        self.statics.entry(only_unit).or_insert_with(read).clone()
    }
}

impl<'a> Holder<'a> {
    #[inline]
    fn local(storage: &'a Storage, frame: &Frame, index: usize) -> Option<Holder<'a>> {
        let mut size = storage.kind.size;
        for bound in &storage.upper_bounds {
            size = Some(size?.checked_mul(bound.evaluate(frame)?.checked_add(1)?)?);
        }
        let start = storage.place.evaluate(frame)?;
        start.checked_add(size.unwrap_or(1)).filter(|&end| end <= frame.cfa)?;
        Some(Holder { storage, start, size, frame: Some(index) })
    }

    fn holds(&self, addresses: &Range<usize>) -> bool {
        self.start <= addresses.start && addresses.end <= self.start + self.size.unwrap_or(1)
    }

    fn leaf(&self, address: usize) -> Option<types::Leaf> {
        let (kind, offset): (&Type, _) = (&self.storage.kind, address - self.start);
        kind.leaf(if self.storage.upper_bounds.is_empty() {
            offset
        } else {
            offset.checked_rem(kind.size?)?
        })
    }
}

fn bytes(count: usize) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
