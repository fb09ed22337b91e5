//! A collective under the checker, which gives each member the blocks that MPI defines for it. The member itself
//! reduces them.

use crate::buffer::Space;
use crate::error::Result;
use crate::plan::Plan;
use rendez_control::Query;
use rendez_model::{Call, CollectiveCall, Execution, Request};
use std::borrow::Cow;

/// The query of the call, with its types and its names, and the bytes of its inputs.
pub(super) fn with_query<T>(
    request: Request,
    blocking: bool,
    plan: &Plan,
    make: impl FnOnce(&Query, &[&[u8]]) -> T,
) -> T {
    let spec = &plan.spec;
    let collective = spec.judged();
    let inputs: Vec<Vec<u8>> =
        collective.read(spec.place()).map(|block| plan.input(block).with_bytes(<[u8]>::to_vec)).collect();
    // The checker sets the value and the execution.
    let call = CollectiveCall {
        request,
        blocking,
        value: 0,
        execution: Execution::OneStep,
        collective: collective.into(),
    };
    make(
        &Query::call(Call::Collective(Cow::Owned(call))),
        &inputs.iter().map(Vec::as_slice).collect::<Vec<_>>(),
    )
}

/// The operands of a reduction, in their order.
pub(super) struct Operands {
    space: Space,
    count: usize,
    len: usize,
}

/// Takes a complete collective's payloads. Blocks go straight to their outputs, and operands are returned.
pub(super) fn receive<'a>(
    plan: &Plan,
    payloads: &mut impl Iterator<Item = &'a [u8]>,
) -> Result<Option<Operands>> {
    let taken = || plan.collective.taken(plan.spec.place());
    if !plan.spec.kind.reduces() {
        taken().zip(payloads).for_each(|(edge, bytes)| plan.output(edge.block).fill_from(bytes));
        return Ok(None);
    }
    let (count, len) = (taken().count(), plan.collective.expected(0).0 as usize);
    let operands = Operands { space: Space::new((count * Operands::stride(len)) as u64)?, count, len };
    (0..count).zip(payloads).for_each(|(index, bytes)| operands.get(index).fill_from(bytes));
    Ok((count > 0).then_some(operands))
}

impl Operands {
    /// Each starts where any C type may.
    fn stride(len: usize) -> usize {
        len.next_multiple_of(align_of::<libc::max_align_t>())
    }

    fn get(&self, index: usize) -> rendez_transports::Region {
        self.space.region().part(index * Operands::stride(self.len), self.len)
    }

    /// Puts their reduction, or the member's share of it, in the output.
    pub fn reduce(self, plan: &Plan) {
        if let Err(error) = crate::freedoms::reduction::reduce(plan, self.count, |index| self.get(index)) {
            plan.fail(error);
        }
    }
}
