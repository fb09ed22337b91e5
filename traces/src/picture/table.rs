//! How a page carries its millions of rows: as columns of small numbers, which a browser reads quickly.

use rendez_model::{Comm, Rank, Site, Tag};
use serde::{Serialize, Serializer};

/// A field of a row.
pub(super) trait Cell: Copy {
    fn number(self) -> Option<u64>;
}

macro_rules! cells {
    ($($type:ty: |$cell:ident| $number:expr;)*) => {
        $(impl Cell for $type {
            fn number(self) -> Option<u64> {
                let $cell = self;
                Some($number as u64)
            }
        })*
    };
}

cells! {
    u64: |number| number;
    u32: |number| number;
    usize: |number| number;
    bool: |flag| flag;
    Rank: |rank| rank.0;
    Site: |site| site.0;
    Tag: |tag| tag.0;
    Comm: |comm| comm.0;
    crate::CallKind: |kind| kind;
}

impl<T: Cell> Cell for Option<T> {
    fn number(self) -> Option<u64> {
        self?.number()
    }
}

/// Reads one field of a row.
pub(super) type Field<R> = fn(&R) -> Option<u64>;

/// A row of a table. [`row`] implements it.
pub(super) trait Row: 'static {
    const FIELDS: &[(&str, Field<Self>)];
}

/// Defines a struct that is a [`Row`].
macro_rules! row {
    ($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(super) struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl super::table::Row for $name {
            const FIELDS: &[(&str, super::table::Field<Self>)] =
                &[$((stringify!($field), |row| super::table::Cell::number(row.$field)),)*];
        }
    };
}
pub(super) use row;

/// Writes an object with an array for each field. An array holds each number's difference from the last number before
/// it, and null for `None`.
pub(super) fn columns<R: Row, S: Serializer>(rows: &[R], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(R::FIELDS.iter().map(|&(name, field)| (name, Column { rows, field })))
}

struct Column<'a, R> {
    rows: &'a [R],
    field: Field<R>,
}

impl<R> Serialize for Column<'_, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut last = 0;
        let mut difference = |number: u64| number.wrapping_sub(std::mem::replace(&mut last, number)) as i64;
        serializer.collect_seq(self.rows.iter().map(|row| (self.field)(row).map(&mut difference)))
    }
}
