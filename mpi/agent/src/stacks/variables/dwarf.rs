//! An object's debug information, read only as far as it is needed.

use crate::snapshot::untrapped;
use gimli::{AttributeValue, DwAt, UnitOffset};
use object::{Object, ObjectSection};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{MapFlags, ProtFlags};
use std::ops::Range;

pub(super) type Reader = gimli::EndianSlice<'static, gimli::LittleEndian>;
pub(super) type Dwarf = gimli::Dwarf<Reader>;
pub(super) type UnitRef<'a> = gimli::UnitRef<'a, Reader>;
pub(super) type Entry = gimli::DebuggingInformationEntry<Reader>;

/// A file's contents, for good. They are mapped over untracked memory, so that the ranks share the pages, and the
/// program's own mappings lie where they would have.
pub(super) fn map_file(path: &str) -> Option<&'static [u8]> {
    untrapped(|| {
        let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty())
            .ok()?;
        let len = usize::try_from(rustix::fs::fstat(&file).ok()?.st_size).ok().filter(|&len| len > 0)?;
        let pages = std::alloc::Layout::from_size_align(len, 4096).ok()?.pad_to_align();
        // SAFETY: The size is not zero. The mapping replaces only whole pages that were just allocated, and are never
        // freed.
        unsafe {
            let room = std::ptr::NonNull::new(std::alloc::alloc(pages))?.as_ptr();
            rustix::mm::mmap(room.cast(), len, ProtFlags::READ, MapFlags::PRIVATE | MapFlags::FIXED, file, 0)
                .ok()?;
            Some(std::slice::from_raw_parts(room.cast_const(), len))
        }
    })
}

/// `None` unless the object itself holds its debug information, uncompressed.
pub(super) fn open(path: &str) -> Option<Dwarf> {
    let elf = object::read::elf::ElfFile64::<object::LittleEndian>::parse(map_file(path)?).ok()?;
    elf.section_by_name(".debug_info")?;
    let read = |id: gimli::SectionId| {
        let bytes = match elf.section_by_name(id.name()).map(|section| section.compressed_data()) {
            None => &[],
            Some(Ok(section)) if section.format == object::CompressionFormat::None => section.data,
            Some(_) => return Err(()),
        };
        Ok(Reader::new(bytes, gimli::LittleEndian))
    };
    Dwarf::load(read).ok()
}

/// The offset of each compilation unit.
pub(super) fn units(dwarf: &Dwarf) -> impl Iterator<Item = usize> + use<> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || Some(headers.next().ok()??.debug_info_offset()?.0))
}

pub(super) fn unit_at(dwarf: &Dwarf, offset: usize) -> Option<gimli::Unit<Reader>> {
    dwarf.unit(dwarf.unit_header(gimli::DebugInfoOffset(offset)).ok()?).ok()
}

/// The addresses of the code of each compilation unit, with the unit's offset.
pub(super) fn code_of_units(dwarf: &Dwarf) -> Vec<(Range<u64>, usize)> {
    let (mut code, mut indexed) = (Vec::new(), Vec::new());
    let mut headers = dwarf.debug_aranges.headers();
    while let Ok(Some(header)) = headers.next() {
        let (mut entries, unit) = (header.entries(), header.debug_info_offset().0);
        code.extend(
            std::iter::from_fn(|| entries.next().ok()?).map(|it| (it.range().begin..it.range().end, unit)),
        );
        indexed.push(unit);
    }
    // Clang writes no index.
    indexed.sort_unstable();
    for offset in units(dwarf).filter(|offset| indexed.binary_search(offset).is_err()) {
        let Some(unit) = unit_at(dwarf, offset) else { continue };
        code.extend(ranges(dwarf.unit_ranges(&unit)).map(|range| (range, offset)));
    }
    code
}

pub(super) fn ranges(list: gimli::Result<gimli::RangeIter<Reader>>) -> impl Iterator<Item = Range<u64>> {
    let mut list = list.ok();
    // The linker moves the code that it drops to address 0.
    std::iter::from_fn(move || list.as_mut()?.next().ok()?)
        .filter(|it| it.begin > 0)
        .map(|it| it.begin..it.end)
}

pub(super) fn children(unit: UnitRef<'_>, parent: UnitOffset) -> Vec<Entry> {
    let read = || {
        let (mut tree, mut found) = (unit.entries_tree(Some(parent)).ok()?, Vec::new());
        let mut children = tree.root().ok()?.children();
        while let Some(child) = children.next().ok()? {
            found.push(child.entry().clone());
        }
        Some(found)
    };
    read().unwrap_or_default()
}

/// An attribute of an entry, or of the declaration or the inlined function that the entry stands for.
pub(super) fn attribute(unit: UnitRef<'_>, entry: &Entry, name: DwAt) -> Option<AttributeValue<Reader>> {
    let origin = |entry: &Entry| {
        let link =
            entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
        if let Some(AttributeValue::UnitRef(offset)) = link { unit.entry(offset).ok() } else { None }
    };
    entry
        .attr_value(name)
        .or_else(|| std::iter::successors(origin(entry), origin).take(4).find_map(|it| it.attr_value(name)))
}

pub(super) fn text(unit: UnitRef<'_>, value: AttributeValue<Reader>) -> Option<&'static str> {
    str::from_utf8(unit.attr_string(value).ok()?.slice()).ok()
}

pub(super) fn name(unit: UnitRef<'_>, entry: &Entry) -> Option<&'static str> {
    text(unit, attribute(unit, entry, gimli::DW_AT_name)?)
}

/// The offset of an entry's type, if that is in the same unit.
pub(super) fn type_of(unit: UnitRef<'_>, entry: &Entry) -> Option<UnitOffset> {
    if let AttributeValue::UnitRef(offset) = attribute(unit, entry, gimli::DW_AT_type)? {
        Some(offset)
    } else {
        None
    }
}

pub(super) fn number(entry: &Entry, name: DwAt) -> Option<usize> {
    entry.attr_value(name)?.udata_value().map(|number| number as usize)
}
