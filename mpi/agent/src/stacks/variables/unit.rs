//! The variables of one compilation unit: the static ones, and those in scope at an instruction.

use super::dwarf::{self, Dwarf, Entry, Reader, UnitRef};
use super::source::Line;
use super::types::{self, Leaf, Shape, Type, Types};
use crate::stacks::unwind::{Base, Frame};
use gimli::{AttributeValue, Operation, UnitOffset};
use std::ops::Range;
use std::rc::Rc;

/// Blocks that are nested more deeply are not looked into.
const DEPTH_MAX: u32 = 64;

/// A DWARF expression of the one form that is understood: an address, followed through so many pointers.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// `None` for an address in the object's file.
    pub base: Option<Base>,
    pub offset: isize,
    pub loads: u8,
    /// Whether the result is the variable's value, and not its address.
    pub is_value: bool,
}

impl Place {
    fn parse(
        unit: UnitRef<'_>,
        expression: gimli::Expression<Reader>,
        frame_base: Option<Base>,
    ) -> Option<Place> {
        let mut operations = expression.operations(unit.encoding());
        let (base, offset) = match operations.next().ok()?? {
            Operation::FrameOffset { offset } => (Some(frame_base?), offset),
            Operation::RegisterOffset { register, offset, .. } => (Some(Base::of(register)?), offset),
            Operation::Address { address } => (None, address as i64),
            Operation::AddressIndex { index } => (None, unit.address(index).ok()? as i64),
            _ => return None,
        };
        let mut place = Place { base, offset: offset as isize, loads: 0, is_value: false };
        while let Some(operation) = operations.next().ok()? {
            match operation {
                Operation::Deref { size: 8, .. } => place.loads = place.loads.checked_add(1)?,
                Operation::StackValue => place.is_value = true,
                _ => return None,
            }
        }
        Some(place)
    }

    fn is_direct(&self) -> bool {
        self.loads == 0 && !self.is_value
    }

    /// `None` unless it can be worked out from the frame alone.
    #[inline]
    pub fn evaluate(&self, frame: &Frame) -> Option<usize> {
        let base = match self.base? {
            Base::Sp => frame.sp,
            Base::Bp => frame.bp,
            Base::Cfa => frame.cfa,
        };
        (0..self.loads).try_fold(base.wrapping_add_signed(self.offset), |address, _| {
            // SAFETY: The address is in a live frame.
            let load = || unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_unaligned() };
            (frame.sp..frame.cfa).contains(&address).then(load)
        })
    }
}

/// The memory of a variable, or of several that overlap.
#[derive(Clone)]
pub(super) struct Storage {
    /// Only those in scope.
    pub names: Vec<&'static str>,
    pub place: Place,
    pub kind: Rc<Type>,
    /// For an array of variable length, `kind` is an element, and these are the highest indexes.
    pub upper_bounds: Vec<Place>,
}

impl Storage {
    /// Where a variable with a direct place ends. One of unknown size is only known to have a first byte.
    fn end(&self) -> isize {
        self.place.offset.saturating_add_unsigned(self.kind.size.unwrap_or(1))
    }

    /// Sorts variables with direct places, and joins those that overlap. Unlike ones make memory of no known type.
    pub fn join_overlapping(all: &mut Vec<Storage>) {
        all.sort_by_key(|it| (it.place.base, it.place.offset));
        all.dedup_by(|next, last| {
            let overlaps = next.place.base == last.place.base && next.place.offset < last.end();
            if overlaps {
                let summary = |it: &Storage| {
                    let is_uniform = !matches!(element(&it.kind).shape, Shape::Record(_));
                    (
                        it.place.offset,
                        it.kind.size,
                        it.kind.leaf(0).filter(|_| is_uniform).map(|it| it.number),
                    )
                };
                let is_alike = summary(last) == summary(next) && summary(last).2.is_some();
                if !is_alike
                    && (!Rc::ptr_eq(&last.kind, &next.kind) || last.place.offset != next.place.offset)
                {
                    let size = last.end().max(next.end()).abs_diff(last.place.offset);
                    last.kind = Type::opaque(last.kind.size.and(next.kind.size).and(Some(size)));
                }
                last.names.append(&mut next.names);
            }
            overlaps
        });
    }
}

fn element(kind: &Type) -> &Type {
    if let Shape::Array(inner) = &kind.shape { element(inner) } else { kind }
}

/// A variable through which the program sees other memory as some type: a pointer, a reference or a dummy argument.
pub(super) struct View {
    pub name: &'static str,
    /// Gives the address that it points to, if that is known.
    pub target: Option<Place>,
    /// What it takes to be there.
    pub leaf: Leaf,
    /// Whether it belongs to a function that was inlined into the frame's.
    pub is_inlined: bool,
}

/// The variables of a frame at one instruction.
#[derive(Default)]
pub(super) struct Scope {
    pub storage: Vec<Storage>,
    pub views: Vec<View>,
    /// The lines of the calls that were inlined to give the instruction.
    pub inlined_at: Vec<Line>,
    /// Whether no temporary can have a variable's place, as in C that is not optimised.
    pub has_only_variables: bool,
    pub is_fortran: bool,
    /// Whether the compiler may have made one call of two in different blocks, or turned a call into a jump.
    pub has_altered_calls: bool,
}

pub(super) struct Unit {
    dwarf: Rc<Dwarf>,
    unit: gimli::Unit<Reader>,
    types: Types,
    functions: Vec<(Range<u64>, UnitOffset)>,
    statics: Vec<(Place, UnitOffset)>,
}

impl Unit {
    pub fn read(dwarf: &Rc<Dwarf>, offset: usize) -> Option<Unit> {
        let owned = dwarf::unit_at(dwarf, offset)?;
        let (unit, mut functions, mut statics) = (owned.unit_ref(dwarf), Vec::new(), Vec::new());
        let (mut entries, mut common_block_depth) = (owned.entries_raw(None).ok()?, None);
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
            entries.skip_attributes(abbreviation.attributes()).ok()?;
            common_block_depth = common_block_depth.filter(|&outer| depth > outer);
            let has = |name| abbreviation.attributes().iter().any(|it| it.name() == name);
            match abbreviation.tag() {
                // Each routine may lay a common block out in its own way, and programs send one from its first member.
                gimli::DW_TAG_common_block => common_block_depth = Some(depth),
                gimli::DW_TAG_subprogram if has(gimli::DW_AT_low_pc) || has(gimli::DW_AT_ranges) => {
                    let code = dwarf::ranges(unit.die_ranges(&unit.entry(offset).ok()?));
                    functions.extend(code.map(|range| (range, offset)));
                }
                gimli::DW_TAG_variable if has(gimli::DW_AT_location) && common_block_depth.is_none() => {
                    let location =
                        unit.entry(offset).ok()?.attr_value(gimli::DW_AT_location)?.exprloc_value();
                    let place = location.and_then(|expression| Place::parse(unit, expression, None));
                    let is_static = |it: &Place| it.base.is_none() && it.is_direct() && it.offset > 0;
                    statics.extend(place.filter(is_static).map(|place| (place, offset)));
                }
                _ => {}
            }
        }
        Some(Unit { dwarf: dwarf.clone(), unit: owned, types: Types::default(), functions, statics })
    }

    pub fn as_ref(&self) -> UnitRef<'_> {
        self.unit.unit_ref(&self.dwarf)
    }

    pub fn statics(&mut self) -> impl Iterator<Item = Storage> {
        let (unit, types) = (self.unit.unit_ref(&self.dwarf), &mut self.types);
        self.statics.iter().filter_map(move |&(place, offset)| {
            let entry = unit.entry(offset).ok()?;
            let kind = types.at(unit, dwarf::type_of(unit, &entry));
            Some(Storage { names: vec![dwarf::name(unit, &entry)?], place, kind, upper_bounds: Vec::new() })
        })
    }

    pub fn scope(&mut self, address: u64) -> Option<Scope> {
        let unit = self.unit.unit_ref(&self.dwarf);
        let function = unit.entry(self.functions.iter().find(|it| it.0.contains(&address))?.1).ok()?;
        let expression = function.attr_value(gimli::DW_AT_frame_base)?.exprloc_value()?;
        let frame_base = match expression.operations(unit.encoding()).next().ok()?? {
            Operation::CallFrameCFA => Some(Base::Cfa),
            Operation::Register { register } => Base::of(register),
            _ => None,
        };
        let (level, language) = (optimisation(unit), types::language(unit)?);
        let is_c = [
            gimli::DW_LANG_C,
            gimli::DW_LANG_C89,
            gimli::DW_LANG_C99,
            gimli::DW_LANG_C11,
            gimli::DW_LANG_C17,
        ]
        .contains(&language);
        let mut reader = ScopeReader {
            unit,
            types: &mut self.types,
            address,
            frame_base,
            scope: Scope {
                has_only_variables: is_c && level == Some("0"),
                is_fortran: language.default_lower_bound() == Some(1),
                has_altered_calls: !matches!(level, Some("0" | "" | "1" | "g")),
                ..Scope::default()
            },
            variable_arrays: Vec::new(),
        };
        reader.read_block(function.offset(), Block { is_current: true, is_inlined: false, depth: 0 });
        let ScopeReader { mut scope, variable_arrays, .. } = reader;
        Storage::join_overlapping(&mut scope.storage);
        scope.storage.retain(|it| !it.names.is_empty());
        scope.storage.extend(variable_arrays);
        Some(scope)
    }
}

/// What follows `-O` among the options that GCC has recorded. Other compilers record none.
fn optimisation(unit: UnitRef<'_>) -> Option<&'static str> {
    let producer = unit.entry(unit.header.root_offset()).ok()?.attr_value(gimli::DW_AT_producer)?;
    let producer = dwarf::text(unit, producer).filter(|it| it.starts_with("GNU") && it.contains(" -g"))?;
    Some(producer.rsplit(' ').find_map(|option| option.strip_prefix("-O")).unwrap_or("0"))
}

struct ScopeReader<'a> {
    unit: UnitRef<'a>,
    types: &'a mut Types,
    address: u64,
    frame_base: Option<Base>,
    scope: Scope,
    variable_arrays: Vec<Storage>,
}

#[derive(Clone, Copy)]
struct Block {
    /// Whether it holds the instruction.
    is_current: bool,
    is_inlined: bool,
    depth: u32,
}

impl ScopeReader<'_> {
    fn read_block(&mut self, offset: UnitOffset, block: Block) {
        for entry in dwarf::children(self.unit, offset) {
            match entry.tag() {
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => self.read_variable(&entry, block),
                tag @ (gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine) => {
                    let is_current =
                        dwarf::ranges(self.unit.die_ranges(&entry)).any(|it| it.contains(&self.address));
                    let is_call = tag == gimli::DW_TAG_inlined_subroutine;
                    if is_current && is_call {
                        let file =
                            entry.attr_value_raw(gimli::DW_AT_call_file).and_then(|it| it.udata_value());
                        let line = file.zip(dwarf::number(&entry, gimli::DW_AT_call_line));
                        self.scope.inlined_at.extend(line.map(|(file, number)| Line { file, number }));
                    }
                    // Where two calls may have become one, the variables of the other's block matter too.
                    if (is_current || self.scope.has_altered_calls) && block.depth < DEPTH_MAX {
                        let inner = Block {
                            is_current,
                            is_inlined: block.is_inlined || is_call,
                            depth: block.depth + 1,
                        };
                        self.read_block(entry.offset(), inner);
                    }
                }
                _ => {}
            }
        }
    }

    fn read_variable(&mut self, entry: &Entry, block: Block) {
        let (name, type_offset) =
            (dwarf::name(self.unit, entry).unwrap_or(""), dwarf::type_of(self.unit, entry));
        let kind = self.types.at(self.unit, type_offset);
        let mut current = None;
        for (place, applies) in self.places(entry) {
            let is_current = applies && block.is_current;
            if is_current {
                current = Some(place);
            }
            if place.base.is_some() && place.is_direct() && (is_current || self.scope.has_altered_calls) {
                let names = Vec::from_iter(is_current.then_some(name));
                self.scope.storage.push(Storage {
                    names,
                    place,
                    kind: kind.clone(),
                    upper_bounds: Vec::new(),
                });
            }
        }
        if !block.is_current {
            return;
        }
        let is_parameter = entry.tag() == gimli::DW_TAG_formal_parameter;
        let is_indirect = current.is_some_and(|place| place.loads > 0);
        let (pointee, target) = match kind.shape {
            Shape::Pointer(pointee) => {
                let loaded = current.map(|it| Place { loads: it.loads + u8::from(!it.is_value), ..it });
                (self.types.at(self.unit, pointee), loaded)
            }
            _ if self.scope.is_fortran && (is_parameter || is_indirect) => {
                (kind, current.filter(|it| !it.is_value))
            }
            Shape::Array(ref element) if is_indirect && !is_parameter => {
                let bounds = type_offset.and_then(|array| self.upper_bounds(array));
                if let Some((place, upper_bounds)) = current.zip(bounds).filter(|it| !it.0.is_value) {
                    self.variable_arrays.push(Storage {
                        names: vec![name],
                        place,
                        kind: element.clone(),
                        upper_bounds,
                    });
                }
                return;
            }
            _ => return,
        };
        self.scope.views.extend(pointee.leaf(0).map(|leaf| View {
            name,
            target,
            leaf,
            is_inlined: block.is_inlined,
        }));
    }

    /// Each place of a variable that is understood, with whether it applies at the instruction.
    fn places(&self, variable: &Entry) -> Vec<(Place, bool)> {
        let parse = |expression| Place::parse(self.unit, expression, self.frame_base);
        match variable.attr_value(gimli::DW_AT_location) {
            None => Vec::new(),
            Some(AttributeValue::Exprloc(expression)) => {
                Vec::from_iter(parse(expression).map(|place| (place, true)))
            }
            Some(list) => {
                let mut list = self.unit.attr_locations(list).ok().flatten();
                let entries = std::iter::from_fn(|| list.as_mut()?.next().ok()?);
                let applies = |range: gimli::Range| (range.begin..range.end).contains(&self.address);
                entries.filter_map(|entry| Some((parse(entry.data)?, applies(entry.range)))).collect()
            }
        }
    }

    /// Where the frame keeps the highest index in each dimension of a C array of variable length.
    fn upper_bounds(&self, array: UnitOffset) -> Option<Vec<Place>> {
        self.unit.entry(array).ok().filter(|entry| entry.tag() == gimli::DW_TAG_array_type)?;
        let bound = |dimension: &Entry| {
            let expression = dimension.attr_value(gimli::DW_AT_upper_bound)?.exprloc_value()?;
            Place::parse(self.unit, expression, self.frame_base)
        };
        dwarf::children(self.unit, array)
            .iter()
            .map(bound)
            .collect::<Option<Vec<_>>>()
            .filter(|it| !it.is_empty())
    }
}
