//! Writing values in postcard's format. Postcard's own serializer cannot say where it put a rank.

use super::{Mention, Writer};
use crate::Rank;
use serde::ser::{self, Serialize};
use std::any::TypeId;

/// Writing to memory cannot fail.
#[derive(Debug, thiserror::Error)]
pub(super) enum Never {}

impl ser::Error for Never {
    fn custom<T: std::fmt::Display>(message: T) -> Never {
        panic!("a state cannot be stored: {message}")
    }
}

type Written = Result<(), Never>;

/// The number inside a [`Rank`]. Serde never shows a serializer the type of a newtype, but does show that of its
/// contents, so this type is how [`Bytes`] recognises a rank. Any other serializer sees a plain number.
#[derive(serde::Serialize)]
#[serde(transparent)]
struct RankNumber(u32);

impl Serialize for Rank {
    #[inline(always)]
    fn serialize<S: ser::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct("Rank", &RankNumber(self.0))
    }
}

/// The serializer, which appends to a [`Writer`].
pub(super) struct Bytes<'a>(pub &'a mut Writer);

impl Bytes<'_> {
    #[inline(always)]
    fn byte(&mut self, byte: u8) -> Written {
        self.0.bytes.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self, number: u64) -> Written {
        if number < 0x80 { self.byte(number as u8) } else { self.long_number(number) }
    }

    #[inline(never)]
    fn long_number(&mut self, mut number: u64) -> Written {
        if number >> 56 != 0 {
            return self.byte(number as u8 | 0x80).and_then(|()| self.long_number(number >> 7));
        }
        // Each seven bits are moved to a byte of their own, and all but the last byte are marked.
        let (end, len) = (self.0.bytes.len(), (u64::BITS - number.leading_zeros()).div_ceil(7) as usize);
        for (low, gap) in [(0x0000_0000_0fff_ffff, 4), (0x0000_3fff_0000_3fff, 2), (0x007f_007f_007f_007f, 1)]
        {
            number = number & low | (number & !low) << gap;
        }
        let marks = 0x8080_8080_8080_8080 >> (64 - 8 * (len - 1));
        self.0.append(&(number | marks).to_le_bytes());
        self.0.bytes.truncate(end + len);
        Ok(())
    }

    #[inline(always)]
    fn opening(&mut self, number: u64) -> Result<&mut Self, Never> {
        self.number(number).map(|()| self)
    }
}

/// Defines methods of a serializer from their parameters and one expression each.
macro_rules! methods {
    ($this:ident; $($name:ident($($parameter:tt: $type:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline]
        fn $name($this, $($parameter: $type),*) -> Result<$result, Never> {
            $body
        }
    )*};
}

type Name = &'static str;

const SIZED: &str = "states have known lengths";

impl ser::Serializer for &mut Bytes<'_> {
    type Ok = ();
    type Error = Never;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    methods! { self;
        serialize_bool(value: bool) -> () = self.byte(value.into());
        serialize_u8(value: u8) -> () = self.byte(value);
        serialize_i8(value: i8) -> () = self.byte(value as u8);
        serialize_u16(value: u16) -> () = self.number(value.into());
        serialize_u32(value: u32) -> () = self.number(value.into());
        serialize_u64(value: u64) -> () = self.number(value);
        serialize_i16(value: i16) -> () = self.serialize_i64(value.into());
        serialize_i32(value: i32) -> () = self.serialize_i64(value.into());
        serialize_i64(value: i64) -> () = self.number((value << 1 ^ value >> 63) as u64);
        serialize_i128(value: i128) -> () = self.serialize_u128((value << 1 ^ value >> 127) as u128);
        serialize_u128(value: u128) -> () = match u64::try_from(value) {
            Ok(short) => self.number(short),
            Err(_) => self.byte(value as u8 | 0x80).and_then(|()| self.serialize_u128(value >> 7)),
        };
        serialize_f32(value: f32) -> () = value.to_le_bytes().serialize(self);
        serialize_f64(value: f64) -> () = value.to_le_bytes().serialize(self);
        serialize_char(value: char) -> () = self.serialize_str(value.encode_utf8(&mut [0; 4]));
        serialize_str(value: &str) -> () = self.serialize_bytes(value.as_bytes());
        serialize_bytes(value: &[u8]) -> () = self.opening(value.len() as u64).map(|out| out.0.append(value));
        serialize_none() -> () = self.byte(0);
        serialize_unit() -> () = Ok(());
        serialize_unit_struct(_: Name) -> () = Ok(());
        serialize_unit_variant(_: Name, index: u32, _: Name) -> () = self.number(index.into());
        serialize_seq(len: Option<usize>) -> Self = self.opening(len.expect(SIZED) as u64);
        serialize_map(len: Option<usize>) -> Self = self.opening(len.expect(SIZED) as u64);
        serialize_tuple(_: usize) -> Self = Ok(self);
        serialize_tuple_struct(_: Name, _: usize) -> Self = Ok(self);
        serialize_struct(_: Name, _: usize) -> Self = Ok(self);
        serialize_tuple_variant(_: Name, index: u32, _: Name, _: usize) -> Self = self.opening(index.into());
        serialize_struct_variant(_: Name, index: u32, _: Name, _: usize) -> Self = self.opening(index.into());
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self.opening(1)?)
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Written {
        if typeid::of::<T>() == TypeId::of::<RankNumber>() && self.0.notes_ranks {
            self.0.mentions.push(Mention { at: self.0.bytes.len() as u32, record: 0..0, grouped: false });
        }
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        index: u32,
        _: Name,
        value: &T,
    ) -> Written {
        value.serialize(self.opening(index.into())?)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The parts of any compound value simply follow each other.
macro_rules! compounds {
    ($($compound:ident { $($method:ident($($name:ty)?)),* })*) => {$(
        impl ser::$compound for &mut Bytes<'_> {
            type Ok = ();
            type Error = Never;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Written {
                value.serialize(&mut **self)
            })*

            #[inline]
            fn end(self) -> Written {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}

#[cfg(test)]
mod tests {
    use crate::{Rank, Source, Tag, Writer};
    use std::collections::BTreeMap;

    #[test]
    fn the_format_is_postcard_s() {
        let numbers =
            (200u8, -3i8, 300u16, -300i16, u32::MAX, i32::MIN, u64::MAX, i64::MIN, u128::MAX, i128::MIN);
        let compounds =
            (Some(Source::Rank(Rank(9))), None::<u8>, vec![1u32, 128], BTreeMap::from([(1, "é")]));
        let value = (numbers, compounds, 1.5f32, -2.5f64, 'ß', true, (), 1..4);
        let mut out = Writer::default();
        out.put(&value);
        assert_eq!(out.bytes(), postcard::to_stdvec(&value).unwrap());
    }

    #[test]
    fn numbers_of_every_length_are_postcard_s() {
        for number in
            (0..64).flat_map(|shift| [1 << shift, u64::MAX >> shift, 0x9e37_79b9_7f4a_7c15 >> shift])
        {
            let mut out = Writer::default();
            out.put::<u64>(&number);
            assert_eq!(out.bytes(), postcard::to_stdvec(&number).unwrap());
        }
    }

    #[test]
    fn another_type_with_the_name_of_a_rank_is_not_noted() {
        #[derive(serde::Serialize)]
        struct Rank(u32);
        let mut out = Writer::noting_ranks(true);
        out.put(&Rank(1));
        assert!(out.mentions().is_empty());
    }

    #[test]
    fn ranks_are_noted_with_the_record_around_them() {
        let mut out = Writer::noting_ranks(true);
        out.put(&Tag(1));
        out.put(&(Tag(2), Rank(3)));
        out.group(|out| out.each([Rank(4)]));
        let noted: Vec<_> = out.mentions().iter().map(|it| (it.at, it.record.clone(), it.grouped)).collect();
        assert_eq!(noted, [(2, 1..3, false), (4, 3..6, true)]);
    }
}
