//! Reduction operations, and reducing within one rank.

use crate::buffer::{Payload, Typed};
use crate::error::Result;
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::{Op, Reducer};

pub(crate) fn reduce_local(
    first: Buffer,
    second: Buffer,
    count: usize,
    datatype: TypeId,
    op: OpId,
) -> Result<()> {
    let (first, second) = (Typed::new(first, count, datatype)?, Typed::new(second, count, datatype)?);
    let (reducer, total) = (Reducer::new(op.get()?, datatype.get()?)?, Payload::outgoing(&second)?);
    reducer.apply(Payload::outgoing(&first)?.bytes, total.bytes).map(|()| total.deliver(second.len()))
}

pub(crate) fn create(function: UserFunction, commutes: bool, op: Out<OpId>) -> Result<()> {
    let identity = function.address.and_then(|address| crate::arguments::function(address.0)).map(Box::new);
    op.check()?.set(LIBRARY.ops.insert(Op::User { function, commutes, identity })?)
}

pub(crate) fn commutative(op: OpId, commutes: Out<bool>) -> Result<()> {
    commutes.set(op.get()?.commutes())
}

pub(crate) fn free(op: InOut<OpId>) -> Result<()> {
    LIBRARY.ops.remove(op.get()?)?;
    op.set(OpId::NULL)
}
