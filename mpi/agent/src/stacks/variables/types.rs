//! The types of the program's variables, as far as a datatype can be compared with them.

use super::dwarf::{self, Entry, UnitRef};
use crate::stacks::Map;
use gimli::{AttributeValue, UnitOffset};
use rendez_control::agent::Number;
use std::rc::Rc;

/// A type that is nested more deeply is taken as opaque, so damaged information cannot overflow the stack.
const DEPTH_MAX: u32 = 24;

pub(super) struct Type {
    pub name: &'static str,
    /// In bytes. `None` if it is not a constant.
    pub size: Option<usize>,
    pub shape: Shape,
}

pub(super) enum Shape {
    Number(Number),
    /// A pointer or a reference, with the offset of the type that it points to.
    Pointer(Option<UnitOffset>),
    /// An array of any rank, with the type of its elements.
    Array(Rc<Type>),
    /// A struct or a class, with the offset of each member.
    Record(Vec<(usize, Rc<Type>)>),
    /// It may hold anything: a character, a union, or a type that is not understood.
    Opaque,
}

/// The number at some offset in a type.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub number: Number,
    pub name: &'static str,
    /// The size of the smallest struct that starts there and has numbers of other kinds as well.
    pub mixed_record: Option<usize>,
}

impl Type {
    pub fn opaque(size: Option<usize>) -> Rc<Type> {
        Rc::new(Type { name: "", size, shape: Shape::Opaque })
    }

    /// `None` in padding, and in what is opaque.
    pub fn leaf(&self, offset: usize) -> Option<Leaf> {
        match &self.shape {
            &Shape::Number(number) => Some(Leaf { number, name: self.name, mixed_record: None }),
            Shape::Pointer(_) => {
                Some(Leaf { number: Number::Integer(self.size?), name: "pointer", mixed_record: None })
            }
            Shape::Array(element) => element.leaf(offset.checked_rem(element.size?)?),
            Shape::Record(members) => {
                let (start, member) = members[..members.partition_point(|it| it.0 <= offset)].last()?;
                let mut leaf =
                    member.leaf(Some(offset - start).filter(|&inner| Some(inner) < member.size)?)?;
                if offset == 0
                    && members.iter().any(|it| it.1.leaf(0).map(|it| it.number) != Some(leaf.number))
                {
                    leaf.mixed_record = leaf.mixed_record.or(self.size);
                }
                Some(leaf)
            }
            Shape::Opaque => None,
        }
    }
}

/// The types of one compilation unit that have been read.
#[derive(Default)]
pub(super) struct Types(Map<UnitOffset, Rc<Type>>);

impl Types {
    pub fn at(&mut self, unit: UnitRef<'_>, offset: Option<UnitOffset>) -> Rc<Type> {
        self.nested(unit, offset, 0)
    }

    fn nested(&mut self, unit: UnitRef<'_>, offset: Option<UnitOffset>, depth: u32) -> Rc<Type> {
        let Some(offset) = offset.filter(|_| depth < DEPTH_MAX) else { return Type::opaque(None) };
        if let Some(known) = self.0.get(&offset) {
            return known.clone();
        }
        let read = unit.entry(offset).map_or(Type::opaque(None), |entry| self.read(unit, &entry, depth + 1));
        self.0.insert(offset, read.clone());
        read
    }

    fn read(&mut self, unit: UnitRef<'_>, entry: &Entry, depth: u32) -> Rc<Type> {
        let (inner, mut size) = (dwarf::type_of(unit, entry), dwarf::number(entry, gimli::DW_AT_byte_size));
        let shape = match entry.tag() {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => return self.nested(unit, inner, depth),
            gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => {
                number(entry, size.unwrap_or(0)).map_or(Shape::Opaque, Shape::Number)
            }
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => {
                size = Some(size_of::<usize>());
                Shape::Pointer(inner)
            }
            // A Fortran array with a descriptor starts with the address of its elements.
            gimli::DW_TAG_array_type if entry.has_attr(gimli::DW_AT_data_location) => {
                size = None;
                Shape::Pointer(inner)
            }
            gimli::DW_TAG_array_type => {
                let element = self.nested(unit, inner, depth);
                let dimensions = dwarf::children(unit, entry.offset());
                size = element.size.filter(|_| !dimensions.is_empty()).and_then(|bytes| {
                    dimensions.iter().try_fold(bytes, |bytes, it| bytes.checked_mul(length(unit, it)?))
                });
                Shape::Array(element)
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => {
                let members = self.members(unit, entry, depth);
                // A flexible array member may have been given elements, which lie beyond the struct.
                let is_flexible =
                    |last: &Type| matches!(last.shape, Shape::Array(_)) && last.size.unwrap_or(0) == 0;
                size = size.filter(|_| !members.last().is_some_and(|last| is_flexible(&last.1)));
                Shape::Record(members)
            }
            _ => Shape::Opaque,
        };
        let unnamed = if entry.tag() == gimli::DW_TAG_enumeration_type { "enum" } else { "" };
        Rc::new(Type { name: dwarf::name(unit, entry).unwrap_or(unnamed), size, shape })
    }

    fn members(&mut self, unit: UnitRef<'_>, record: &Entry, depth: u32) -> Vec<(usize, Rc<Type>)> {
        let mut members = Vec::new();
        for member in dwarf::children(unit, record.offset()) {
            let is_data = matches!(member.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance);
            let offset = dwarf::number(&member, gimli::DW_AT_data_member_location);
            let Some(offset) = offset.filter(|_| is_data && !member.has_attr(gimli::DW_AT_bit_size)) else {
                continue;
            };
            let kind = self.nested(unit, dwarf::type_of(unit, &member), depth);
            // An empty class shares its place with the next member.
            if !matches!(&kind.shape, Shape::Record(inner) if inner.is_empty()) {
                members.push((offset, kind));
            }
        }
        members.sort_by_key(|&(offset, _)| offset);
        members
    }
}

/// `None` for a character, since programs keep anything in arrays of them.
fn number(entry: &Entry, size: usize) -> Option<Number> {
    let encoding = match entry.attr_value(gimli::DW_AT_encoding) {
        Some(AttributeValue::Encoding(encoding)) => encoding,
        _ => gimli::DW_ATE_signed,
    };
    match encoding {
        _ if size <= 1 => None,
        gimli::DW_ATE_float => Some(Number::Real(size)),
        gimli::DW_ATE_complex_float => Some(Number::Real(size / 2)),
        gimli::DW_ATE_signed | gimli::DW_ATE_unsigned | gimli::DW_ATE_boolean | gimli::DW_ATE_UTF => {
            Some(Number::Integer(size))
        }
        _ => None,
    }
}

/// The length of an array in one dimension, if that is a constant.
fn length(unit: UnitRef<'_>, dimension: &Entry) -> Option<usize> {
    // Only this form has a sign: 200 in one byte is no negative number.
    let constant = |value: AttributeValue<_>| match value {
        AttributeValue::Sdata(number) => Some(number),
        other => other.udata_value().map(|number| number as i64),
    };
    if let Some(count) = dimension.attr_value(gimli::DW_AT_count) {
        return constant(count)?.try_into().ok();
    }
    let lower = match dimension.attr_value(gimli::DW_AT_lower_bound) {
        Some(lower) => constant(lower)?,
        None => language(unit)?.default_lower_bound()? as i64,
    };
    let upper = constant(dimension.attr_value(gimli::DW_AT_upper_bound)?)?;
    upper.checked_sub(lower)?.checked_add(1)?.try_into().ok()
}

pub(super) fn language(unit: UnitRef<'_>) -> Option<gimli::DwLang> {
    let root = unit.entry(unit.header.root_offset()).ok()?;
    if let AttributeValue::Language(language) = root.attr_value(gimli::DW_AT_language)? {
        Some(language)
    } else {
        None
    }
}
