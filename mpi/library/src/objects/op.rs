//! Reduction operations, and applying one to packed bytes.

use super::kernels::{self, Kernel, PREDEFINED_OPS, PredefinedOp};
use crate::buffer::{Space, Typed};
use crate::datatype::{Class, Datatype};
use crate::error::Result;
use crate::interface::{Address, OpId, UserFunction};
use crate::library::LIBRARY;
use rendez_model::CommonArgument;
use rendez_transports::Region;
use std::rc::Rc;

pub(crate) enum Op {
    Predefined(PredefinedOp),
    User {
        function: UserFunction,
        commutes: bool,
        /// What the checker compares among the members of a reduction.
        identity: Option<Box<CommonArgument>>,
    },
}

impl PredefinedOp {
    pub fn name(self) -> &'static str {
        PREDEFINED_OPS[self as usize].1
    }
}

impl Op {
    pub fn define_all() {
        for &(op, _) in PREDEFINED_OPS {
            LIBRARY.ops.define(OpId(op as u32), Op::Predefined(op).into());
        }
    }

    pub fn name(&self) -> &'static str {
        if let Op::Predefined(op) = self { op.name() } else { "a user's operation" }
    }

    pub fn commutes(&self) -> bool {
        !matches!(self, Op::User { commutes: false, .. })
    }
}

/// An operation together with a datatype that it takes.
#[derive(Clone)]
pub(crate) struct Reducer {
    pub op: Rc<Op>,
    pub datatype: Rc<Datatype>,
    /// The loop of a predefined operation.
    pub kernel: Option<Kernel>,
}

impl Reducer {
    pub fn new(op: Rc<Op>, datatype: Rc<Datatype>) -> Result<Reducer> {
        let Op::Predefined(predefined) = *op else { return Ok(Reducer { op, datatype, kernel: None }) };
        let kernel = datatype.basic.and_then(|basic| kernels::find(predefined, basic));
        let kind = datatype.basic.map_or("a derived datatype", |basic| basic.name);
        ensure!(kernel.is_some(), ERR_OP, "{} does not apply to {kind}", predefined.name());
        Ok(Reducer { op, datatype, kernel })
    }

    /// Whether every order of the operands is sure to give the same bytes.
    pub fn is_exact(&self) -> bool {
        let class = self.datatype.basic.filter(|_| self.kernel.is_some()).map(|basic| match basic.class {
            Class::Pair(value, _) => value.describe().class,
            class => class,
        });
        matches!(class, Some(Class::Signed | Class::Unsigned | Class::Logical | Class::Byte))
    }

    /// Replaces the packed items of `second` with `first op second`.
    pub fn apply(&self, first: Region, second: Region) -> Result<()> {
        if let Some(kernel) = self.kernel {
            kernel(first, second, second);
            return Ok(());
        }
        let (map, datatype) = (&self.datatype.map, self.datatype.clone());
        let Some(count @ 1..) = (second.len() as u64).checked_div(map.size) else { return Ok(()) };
        if count <= datatype.dense_count_max {
            let [first, second] =
                [first, second].map(|bytes| (bytes.as_ptr() as usize).wrapping_sub(map.data.0 as usize));
            self.call(first, second, count);
            return Ok(());
        }
        // The program's function expects the items where its datatype puts them, and may touch their padding.
        let all = map.times(count);
        let start = all.data.0.min(all.lower()) & !15;
        let len = all.data.1.max(all.lower() + all.extent()).abs_diff(start);
        let spaces = [Space::new(len)?, Space::new(len)?];
        let [left, right] = [(&spaces[0], first), (&spaces[1], second)].map(|(space, packed)| {
            let address = (space.region().as_ptr() as usize).wrapping_sub(start as usize);
            let typed = Typed { address, count, datatype: datatype.clone() };
            typed.unpack(packed);
            typed
        });
        self.call(left.address, right.address, count);
        right.pack(second);
        Ok(())
    }

    fn call(&self, first: usize, second: usize, count: u64) {
        if let Op::User { function, .. } = &*self.op {
            // The function may take its count as an `int`.
            let most = i32::MAX as u64;
            for done in (0..count).step_by(most as usize) {
                let offset = (done as i64).wrapping_mul(self.datatype.map.extent()) as isize;
                let [first, second] = [first, second].map(|items| Address(items.wrapping_add_signed(offset)));
                let datatype = self.datatype.handle.get();
                crate::threads::unlocked(|| (function.call)(first, second, most.min(count - done), datatype));
            }
        }
    }
}
