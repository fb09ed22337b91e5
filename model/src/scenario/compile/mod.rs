//! From a program's tree to its code: control flow here, the rest in the modules below.

mod call;
mod expression;
mod variables;

use super::code::{Cell, Code, Failure, Label, Op, Operand, Place, Register};
use super::syntax::{self, Action, Expr, Header, Node, Span, Statement, Step, Word};
use super::{CELLS_MAX, liveness, text::Text, value::Operator, vm::Vm};
use crate::{InputError, Site, StopKind};
use indexmap::IndexMap;
use std::ops::Range;
use variables::{Kind, Variable};

type Compiled<T> = Result<T, InputError>;

/// The names that stand for numbers before any program runs.
#[derive(Clone, Copy)]
pub struct Constants<'a> {
    pub params: &'a IndexMap<String, i64>,
    /// The number of ranks, once it is known.
    pub ranks: Option<u32>,
}

/// Compiles a program, adding the place in the file of each of its sites to `sites`.
pub fn program(text: &Text<'_>, constants: Constants<'_>, sites: &mut Vec<Range<usize>>) -> Compiled<Code> {
    let tree = syntax::program(text)?;
    let mut compiler = Compiler::new(text, constants, sites.len(), true);
    compiler.declare(&tree, None)?;
    compiler.block(&tree)?;
    let end = text.as_str().trim_end().len();
    compiler.enter(Span { start: end, end });
    compiler.emit(Op::Finish);
    sites.extend(compiler.spans.iter().map(|&span| text.in_file(span)));
    let mut code =
        Code { live: liveness::analyse(&compiler.code), variables: compiler.names(), ..compiler.code };
    super::endless::forbid(&mut code);
    Ok(code)
}

/// Computes an expression outside any program, by the same machine as inside one.
pub fn evaluate<'a>(text: &'a Text<'a>, constants: Constants<'a>, expr: &Expr<'a>) -> Compiled<i64> {
    let mut compiler = Compiler::new(text, constants, 0, false);
    compiler.enter(expr.span);
    let result = compiler.value(expr)?;
    compiler.emit(Op::Finish);
    Vm::evaluate(compiler.code, result).map_err(|stop| text.error(expr.span, stop.reason.to_string()))
}

struct Compiler<'a> {
    text: &'a Text<'a>,
    constants: Constants<'a>,
    /// Whether this is a rank's code, which has a `rank`.
    in_program: bool,
    code: Code,
    variables: IndexMap<&'a str, Variable>,
    /// Registers for values on their way; the first `temporaries_used` are taken.
    temporaries: Vec<Register>,
    temporaries_used: usize,
    /// The loops around the current statement, outermost first.
    loops: Vec<Loop<'a>>,
    /// The spans of this program's sites, which are numbered from `first_site`. The last is the current one.
    spans: Vec<Span>,
    first_site: usize,
}

/// Operations whose label is still to be filled in.
type Jumps = Vec<usize>;

#[derive(Default)]
struct Loop<'a> {
    counter: Option<&'a str>,
    breaks: Jumps,
    continues: Jumps,
}

impl<'a> Compiler<'a> {
    fn new(text: &'a Text<'a>, constants: Constants<'a>, first_site: usize, in_program: bool) -> Self {
        Compiler {
            text,
            constants,
            in_program,
            code: Code { registers: vec![0], ranks: constants.ranks.unwrap_or(0), ..Code::default() },
            variables: IndexMap::new(),
            temporaries: Vec::new(),
            temporaries_used: 0,
            loops: Vec::new(),
            spans: Vec::new(),
            first_site,
        }
    }

    /// Starts a site: the operations from here on belong to this span.
    fn enter(&mut self, span: Span) {
        self.spans.push(span);
    }

    fn emit(&mut self, op: Op) -> usize {
        self.code.ops.push(op);
        self.code.sites.push(Site((self.first_site + self.spans.len() - 1) as u32));
        self.code.ops.len() - 1
    }

    /// Points jumps at the next operation.
    fn land(&mut self, jumps: impl IntoIterator<Item = usize>) {
        let here = self.code.ops.len() as Label;
        for jump in jumps {
            if let Op::Jump(label) | Op::JumpUnless(label, ..) = &mut self.code.ops[jump] {
                *label = here;
            }
        }
    }

    /// Makes a register or an array.
    fn allocate(&mut self, array: bool, blank: i64) -> Compiled<Cell> {
        if self.code.cells() == CELLS_MAX {
            let message =
                format!("this program needs more than {CELLS_MAX} variables, fields and partial results");
            return Err(self.text.error(self.spans.last().copied().unwrap_or_default(), message));
        }
        let blanks = if array { &mut self.code.arrays } else { &mut self.code.registers };
        blanks.push(blank);
        let number = blanks.len() as u16 - 1;
        Ok(if array { Cell::Array(number) } else { Cell::Register(number) })
    }

    /// A register that is free until the end of the current statement.
    fn temporary(&mut self) -> Compiled<Register> {
        if self.temporaries_used == self.temporaries.len() {
            self.temporaries.push(self.code.registers.len() as Register);
            self.allocate(false, 0)?;
        }
        self.temporaries_used += 1;
        Ok(self.temporaries[self.temporaries_used - 1])
    }

    fn copy(&mut self, value: Operand) -> Compiled<Register> {
        let register = self.temporary()?;
        self.emit(Op::Move(register, value));
        Ok(register)
    }

    fn block(&mut self, block: &[Statement<'a>]) -> Compiled<()> {
        let used = self.temporaries_used;
        for statement in block {
            self.enter(statement.span);
            self.statement(statement)?;
            self.temporaries_used = used;
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Statement<'a>) -> Compiled<()> {
        match &statement.action {
            Action::Assign(target, value) => self.assign(target, value),
            Action::Call(call) => self.call(call, None),
            Action::Assert(claim) => self.assert(claim),
            Action::If(arms, otherwise) => self.conditional(arms, otherwise),
            Action::Loop(header, body) => self.repetition(header, body, statement.span),
            Action::Break | Action::Continue => {
                let jump = self.emit(Op::Jump(0));
                let Some(inner) = self.loops.last_mut() else {
                    return Err(self.text.error(statement.span, "this is not inside a loop"));
                };
                let breaks = matches!(statement.action, Action::Break);
                if breaks { &mut inner.breaks } else { &mut inner.continues }.push(jump);
                Ok(())
            }
        }
    }

    fn assign(&mut self, target: &Step<'a>, value: &Expr<'a>) -> Compiled<()> {
        self.check_not_counting(target.name)?;
        match &*value.node {
            Node::Call(call) if !expression::is_function(call.name.text) => self.call(call, Some(target)),
            // A communicator that is first assigned further down did not make the target one.
            _ if self.is_communicator(value) && self.variable(target.name)?.kind == Kind::Communicator => {
                let communicator = self.communicator(value)?;
                self.store(target, communicator)
            }
            _ => {
                let value = self.value(value)?;
                self.store(target, value)
            }
        }
    }

    fn check_not_counting(&self, name: Word<'a>) -> Compiled<()> {
        if self.loops.iter().any(|outer| outer.counter == Some(name.text)) {
            return Err(self
                .text
                .error(name.span, format!("`{}` counts a `for` loop that is still running", name.text)));
        }
        Ok(())
    }

    /// Writes a variable that holds numbers, requests or communicators.
    fn store(&mut self, target: &Step<'a>, value: Operand) -> Compiled<()> {
        if matches!(self.variable(target.name)?.kind, Kind::Status(_)) {
            return Err(self.misused(target.name, "a number"));
        }
        let place = self.place(target)?;
        self.write(place, value);
        Ok(())
    }

    fn write(&mut self, place: Place, value: Operand) {
        self.emit(match place {
            Place::Register(register) => Op::Move(register, value),
            Place::Element(array, index) => Op::Store(array, index, value),
            Place::Array(_) => unreachable!("only a list of requests names a whole array"),
        });
    }

    fn conditional(
        &mut self,
        arms: &[(Expr<'a>, Vec<Statement<'a>>)],
        otherwise: &[Statement<'a>],
    ) -> Compiled<()> {
        let used = self.temporaries_used;
        let mut exits = Jumps::new();
        for (condition, body) in arms {
            self.enter(condition.span);
            let skips = self.jump_unless(condition)?;
            self.temporaries_used = used;
            self.block(body)?;
            exits.push(self.emit(Op::Jump(0)));
            self.land(skips);
        }
        self.block(otherwise)?;
        self.land(exits);
        Ok(())
    }

    fn repetition(&mut self, header: &Header<'a>, body: &[Statement<'a>], span: Span) -> Compiled<()> {
        let counting = self.start_counting(header)?;
        let top = self.code.ops.len() as Label;
        let breaks = match (header, counting) {
            (Header::While(condition), _) => self.jump_unless(condition)?,
            (_, Some((counter, step, end))) => {
                let going = if step > 0 { Operator::Lt } else { Operator::Gt };
                vec![self.emit(Op::JumpUnless(0, going, Operand::Register(counter), end))]
            }
            _ => Jumps::new(),
        };
        let counter = if let Header::For(name, ..) = header { Some(name.text) } else { None };
        self.loops.push(Loop { counter, breaks, continues: Jumps::new() });
        self.block(body)?;
        let Loop { breaks, continues, .. } =
            self.loops.pop().expect("blocks leave the stack of loops as it was");
        self.land(continues);
        self.enter(span);
        if let Some((counter, step, _)) = counting {
            self.emit(Op::Binary(
                counter,
                Operator::Add,
                Operand::Register(counter),
                Operand::Constant(step),
            ));
        }
        self.emit(Op::Jump(top));
        self.land(breaks);
        Ok(())
    }

    /// Sets up a loop's counter, and gives it with its step and its end. A `repeat` counts down, so that
    /// states with the same work left are equal.
    fn start_counting(&mut self, header: &Header<'a>) -> Compiled<Option<(Register, i64, Operand)>> {
        match header {
            Header::Repeat(count) => {
                let times = self.value(count)?;
                let fine = self.emit(Op::JumpUnless(0, Operator::Lt, times, Operand::Constant(0)));
                self.fail(
                    StopKind::Error,
                    "`repeat` needs a count of 0 or more".into(),
                    vec![(count, times)],
                );
                self.land([fine]);
                Ok(Some((self.copy(times)?, -1, Operand::Constant(0))))
            }
            Header::For(name, start, end) => {
                self.check_not_counting(*name)?;
                let (start, end) = (self.value(start)?, self.value(end)?);
                // Adding 0 refuses `any` and `null`, and copies a bound that the body might change.
                let end = self.binary(Operator::Add, end, Operand::Constant(0))?;
                let Place::Register(counter) = self.place(&Step { name: *name, index: None })? else {
                    unreachable!("a place without an index is a register")
                };
                self.emit(Op::Binary(counter, Operator::Add, start, Operand::Constant(0)));
                Ok(Some((counter, 1, end)))
            }
            Header::While(_) | Header::Forever => Ok(None),
        }
    }

    fn assert(&mut self, claim: &Expr<'a>) -> Compiled<()> {
        let (failures, values) = match &*claim.node {
            Node::And(a, b) => return self.assert(a).and_then(|()| self.assert(b)),
            Node::Binary(operator, a, b) if operator.compares() => {
                let (left, right) = self.operands(*operator, a, b)?;
                (vec![self.emit(Op::JumpUnless(0, *operator, left, right))], vec![(a, left), (b, right)])
            }
            _ => (self.jump_unless(claim)?, self.plain_reads(claim)),
        };
        let passed = self.emit(Op::Jump(0));
        self.land(failures);
        self.fail(StopKind::Assertion, format!("`{}` is false", self.text.quote(claim.span)), values);
        self.land([passed]);
        Ok(())
    }

    fn fail(&mut self, kind: StopKind, message: String, values: Vec<(&Expr<'a>, Operand)>) {
        let telling = values.into_iter().filter(|(expr, _)| !matches!(*expr.node, Node::Number(_)));
        let named: IndexMap<_, _> =
            telling.map(|(expr, value)| (self.text.quote(expr.span), value)).collect();
        self.emit(Op::Fail(Box::new(Failure { kind, message, values: named.into_iter().collect() })));
    }
}
