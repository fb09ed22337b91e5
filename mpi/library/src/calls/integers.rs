//! The collectives by which the members of an intracommunicator tell each other the library's own integers.

use super::collectives;
use crate::arguments::Arguments;
use crate::buffer::Typed;
use crate::datatype::BasicType;
use crate::error::Result;
use crate::interface::{Buffer, TypeId};
use crate::library::LIBRARY;
use crate::objects::Communicator;
use crate::plan::{Blocks, Plan, Spec};
use rendez_model::{CollectiveKind, Edge, Neighbours, Rank};
use std::cell::Cell;
use std::rc::Rc;

/// Integers that a collective fills.
pub(super) type Numbers = Rc<[Cell<i32>]>;

pub(super) const INT: TypeId = BasicType::MPI_INT.id();

pub(super) fn block_of(numbers: &[Cell<i32>]) -> Result<Typed> {
    Typed::new(Buffer::At(numbers.as_ptr() as usize), numbers.len(), INT)
}

fn cells(numbers: &[i32]) -> Numbers {
    numbers.iter().copied().map(Cell::new).collect()
}

/// Gives every member the numbers of the `root`.
pub(super) fn broadcast(comm: &Communicator, root: Rank, numbers: &Numbers) -> Result<()> {
    let mut spec = Spec { root: Some(root), ..Spec::new(LIBRARY.call(), comm, CollectiveKind::Bcast) };
    if root == comm.world_rank() { &mut spec.inputs } else { &mut spec.outputs }.push(block_of(numbers)?);
    collectives::run(&Plan::new(spec)?)
}

/// Gives numbers to one member, and takes `len` numbers from another.
pub(super) fn shift(comm: &Communicator, given: &[i32], to: u32, len: usize, from: u32) -> Result<Vec<i32>> {
    let (given, taken) = (cells(given), vec![Cell::new(0); len]);
    let [destinations, sources] = [to, from].map(|peer| vec![Edge { peer, block: 0 }]);
    collectives::run(&Plan::new(Spec {
        neighbours: Some(Box::new(Neighbours { destinations, sources })),
        inputs: [block_of(&given)?].into(),
        outputs: [block_of(&taken)?].into(),
        ..Spec::new(LIBRARY.call(), comm, CollectiveKind::Neighbours)
    })?)?;
    Ok(taken.into_iter().map(Cell::into_inner).collect())
}

/// Gives each member its list, of any length. The result has the lists for this member, in the order of their givers.
pub(super) fn all_to_all(comm: &Communicator, lists: &[Vec<i32>], arguments: Arguments) -> Result<Vec<i32>> {
    let exchange = |given: Vec<Numbers>, lens: &[i32], arguments| -> Result<Vec<i32>> {
        let taken: Vec<Numbers> = lens.iter().map(|&len| vec![Cell::new(0); len as usize].into()).collect();
        let blocks =
            |all: &[Numbers]| all.iter().map(|numbers| block_of(numbers)).collect::<Result<Blocks>>();
        let spec = Spec::new(LIBRARY.call(), comm, CollectiveKind::Alltoall);
        collectives::run(&Plan::new(Spec {
            inputs: blocks(&given)?,
            outputs: blocks(&taken)?,
            arguments,
            ..spec
        })?)?;
        Ok(taken.iter().flat_map(|numbers| numbers.iter().map(Cell::get)).collect())
    };
    let lens = lists.iter().map(|list| cells(&[list.len() as i32])).collect();
    let lens = exchange(lens, &vec![1; lists.len()], arguments)?;
    exchange(lists.iter().map(|list| cells(list)).collect(), &lens, None)
}
