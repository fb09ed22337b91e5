//! Checks a buffer against the variable that it lies in.

use crate::agent;
use crate::buffer::Typed;
use crate::datatype::{Basic, BasicType, Class, Datatype};
use crate::interface::Combiner;
use crate::library::LIBRARY;
use rendez_control::agent::{BufferPart, Number};
use smallvec::SmallVec;
use std::ops::Range;
use std::rc::Rc;

/// The parts of an item are checked one by one only if it has at most so many basic types.
const ELEMENTS_MAX: u64 = 32;

/// Reports a count that overruns the buffer's variable, and a datatype that is not the variable's type.
pub(super) fn check(typed: &Typed) {
    let Some(agent) = agent::get().filter(|_| typed.len() > 0) else { return };
    let check = |anchor: Range<usize>, span, basic: Option<&'static Basic>| {
        let first = basic.and_then(|basic| Some((number(basic)?, basic.name)));
        agent.stacks().check_variable(LIBRARY.call(), &BufferPart { anchor, span, first });
    };
    let map = &typed.datatype.map;
    let addresses = |(start, end): (i64, i64)| {
        typed.address.wrapping_add(start as usize)..typed.address.wrapping_add(end as usize)
    };
    let last = map.extent().saturating_mul(typed.count as i64 - 1);
    let first_item = addresses(map.data);
    let all = addresses((map.data.0.saturating_add(last.min(0)), map.data.1.saturating_add(last.max(0))));
    let only_basic = map.signature.only_basic();
    let may_join_variables = typed.datatype.basic.is_none() && has_byte_displacements(&typed.datatype);
    let anchor = if may_join_variables { first_item } else { first_byte(&first_item) };
    check(anchor, all, only_basic.filter(|_| !may_join_variables));
    if (may_join_variables || only_basic.is_none()) && map.signature.total(|_| 1) <= ELEMENTS_MAX {
        // The second item shows an extent that is not the size of the array's elements.
        for item in 0..typed.count.min(2) as i64 {
            let address = typed.address.wrapping_add((item * map.extent()) as usize);
            runs_of_item(typed, address, |run, basic| check(first_byte(&run), run, Some(basic)));
        }
    }
}

/// Checks the blocks of one of a collective's buffers. Those that follow each other are checked as one, since a block
/// that lies wholly beyond the variable cannot be traced to it.
pub(super) fn check_blocks(collective: &str, blocks: &[Typed]) {
    // Its displacements are in bytes, and may be the distances between separate variables.
    let may_join_variables = collective.ends_with("lltoallw");
    let is_followed_by = |block: &Typed, next: &Typed| {
        let len = block.datatype.map.extent().wrapping_mul(block.count as i64);
        let is_next = block.address.wrapping_add(len as usize) == next.address;
        is_next && Rc::ptr_eq(&block.datatype, &next.datatype) && !may_join_variables
    };
    for run in blocks.chunk_by(is_followed_by) {
        check(&Typed { count: run.iter().map(|block| block.count).sum(), ..run[0].clone() });
    }
}

fn first_byte(addresses: &Range<usize>) -> Range<usize> {
    addresses.start..addresses.start.wrapping_add(1)
}

/// Whether a datatype has displacements in bytes, which may be the distances between separate variables.
fn has_byte_displacements(datatype: &Datatype) -> bool {
    use Combiner::*;
    matches!(datatype.contents.combiner, Struct | Hindexed | HindexedBlock | Hvector)
        || datatype.contents.datatypes.iter().any(|part| has_byte_displacements(part))
}

/// Visits the first element of each run of one basic type that is contiguous in memory, in one item of a buffer.
fn runs_of_item(typed: &Typed, item_address: usize, mut visit: impl FnMut(Range<usize>, &'static Basic)) {
    let map = &typed.datatype.map;
    let mut types = SmallVec::<[_; ELEMENTS_MAX as usize]>::new();
    map.signature.visit(1, &mut |basic, count| types.push((basic, (basic.size() * count) as usize)));
    types.reverse();
    map.blocks(item_address, 1, |address, len| {
        let mut block = address..address.wrapping_add(len);
        while let Some((basic, bytes_left)) = types.last_mut().filter(|_| !block.is_empty()) {
            let len = block.len().min(*bytes_left);
            // Variables that happen to be neighbours make one block, so only a run's first element is sure to be whole.
            visit(block.start..block.start + basic.size() as usize, basic);
            block.start += len;
            *bytes_left -= len;
            if *bytes_left == 0 {
                types.pop();
            }
        }
    });
}

/// `None` for the types that programs use to move any memory as bytes.
fn number(basic: &Basic) -> Option<Number> {
    let size = basic.number_size() as usize;
    match basic.class {
        _ if size <= 1 => None,
        Class::Signed | Class::Unsigned | Class::Logical => Some(Number::Integer(size)),
        Class::Real | Class::Extended | Class::Complex | Class::ExtendedComplex => Some(Number::Real(size)),
        Class::Opaque if basic.which == BasicType::MPI_WCHAR => Some(Number::Integer(size)),
        Class::Byte | Class::Opaque | Class::Pair(..) => None,
    }
}
