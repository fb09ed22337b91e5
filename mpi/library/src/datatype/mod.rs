//! Datatypes: where their bytes are, and what those bytes hold.

mod basic;
mod layout;
mod map;
mod signature;

pub(crate) use basic::{BASICS, Basic, BasicType, Class, dense_size};
pub(crate) use map::Map;

use crate::error::Result;
use crate::interface::{Combiner, Handle, Integer, TypeId, Width};
use crate::library::LIBRARY;
use crate::objects::Attributes;
use std::cell::{Cell, RefCell};
use std::ops::RangeBounds;
use std::rc::Rc;

/// Makes a datatype's map from those of the datatypes that its constructor was given.
pub(crate) type LayOut = Rc<dyn Fn(&[Map]) -> Result<Map>>;

/// The call that made a datatype, as `MPI_Type_get_contents` gives it back.
#[derive(Clone)]
pub(crate) struct Contents {
    pub combiner: Combiner,
    pub integers: Vec<Integer>,
    pub addresses: Vec<i64>,
    /// Empty unless the call was a `_c` form.
    pub large_counts: Vec<i64>,
    pub datatypes: Vec<Rc<Datatype>>,
    /// `None` for a predefined type or a duplicate.
    pub lay_out: Option<LayOut>,
}

impl Contents {
    /// Those of a call with no addresses.
    pub fn new(combiner: Combiner, integers: Vec<Integer>, datatypes: Vec<Rc<Datatype>>) -> Contents {
        Contents {
            combiner,
            integers,
            addresses: Vec::new(),
            large_counts: Vec::new(),
            datatypes,
            lay_out: None,
        }
    }

    /// Those of the call's form of this width. The `_c` form takes the integers at `counts`, and then the addresses, as
    /// large counts.
    pub fn in_width(mut self, width: Width, counts: impl RangeBounds<usize>) -> Contents {
        if width == Width::Large {
            let number = |integer| if let Integer::Number(number) = integer { Some(number) } else { None };
            self.large_counts =
                self.integers.drain(counts).filter_map(number).chain(self.addresses.drain(..)).collect();
        }
        self
    }
}

pub(crate) struct Datatype {
    pub map: Map,
    /// Up to so many items lie in memory just as they are packed.
    pub dense_count_max: u64,
    pub committed: Cell<bool>,
    /// The predefined type that it is, or duplicates.
    pub basic: Option<&'static Basic>,
    pub contents: Contents,
    pub handle: Cell<TypeId>,
    pub name: RefCell<Vec<u8>>,
    pub attributes: Attributes,
}

impl Datatype {
    pub fn new(map: Map, contents: Contents) -> Datatype {
        Datatype {
            dense_count_max: map.dense_count_max(),
            map,
            committed: Cell::new(false),
            basic: None,
            contents,
            handle: Cell::new(TypeId::NULL),
            name: RefCell::default(),
            attributes: Attributes::default(),
        }
    }

    pub fn define_all() {
        for basic in BASICS {
            let contents = Contents::new(Combiner::Named, Vec::new(), Vec::new());
            let datatype = Datatype {
                committed: Cell::new(true),
                basic: Some(basic),
                handle: Cell::new(basic.which.id()),
                name: RefCell::new(basic.name.into()),
                ..Datatype::new(Map::of(basic), contents)
            };
            LIBRARY.types.define(basic.which.id(), datatype.into());
        }
    }

    /// An equal type, with no name or attributes.
    pub fn equal(&self, contents: Contents) -> Datatype {
        Datatype {
            committed: self.committed.clone(),
            basic: self.basic,
            ..Datatype::new(self.map.clone(), contents)
        }
    }

    /// Its map in a data representation that gives the predefined types these sizes, and no alignment.
    pub fn map_with(&self, size_of: &dyn Fn(&Basic) -> Result<u64>) -> Result<Map> {
        if let Some(basic) = self.basic {
            let size = match basic.class {
                _ if basic.size() == 0 => return Ok(self.map.clone()),
                Class::Pair(value, index) => size_of(value.describe())? + size_of(index.describe())?,
                _ => size_of(basic)?,
            };
            return Ok(Map::of(BasicType::MPI_BYTE.describe()).times(size));
        }
        let parts = self.contents.datatypes.iter().map(|part| part.map_with(size_of));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        self.contents.lay_out.as_ref().map_or_else(|| Ok(parts[0].clone()), |lay_out| lay_out(&parts))
    }

    /// Gives it to the program.
    pub fn publish(self) -> Result<TypeId> {
        ensure!(self.map.fits(), ERR_ARG, "the datatype is larger than the address space");
        let datatype = Rc::new(self);
        datatype.handle.set(LIBRARY.types.insert(datatype.clone())?);
        Ok(datatype.handle.get())
    }
}
