//! Code for expressions. What is constant is folded, unless it fails: that branch may never run.

use super::{Compiled, Compiler, Jumps, call::bare, variables::Kind};
use crate::scenario::code::{Op, Operand, Place, Query, RANK};
use crate::scenario::syntax::{Expr, Invocation, Node, Path, Span, Step};
use crate::scenario::value::{NULL, Operator};

pub const FUNCTIONS: [&str; 3] = ["min", "max", "abs"];

pub fn is_function(name: &str) -> bool {
    FUNCTIONS.contains(&name)
}

impl<'a> Compiler<'a> {
    pub(super) fn value(&mut self, expr: &Expr<'a>) -> Compiled<Operand> {
        let constant = |value| move |_: &mut Self| Ok(Operand::Constant(value));
        match &*expr.node {
            Node::Number(value) => Ok(Operand::Constant(*value)),
            Node::Path(path) => self.read(path, false),
            Node::Binary(operator, a, b) => {
                let (a, b) = self.operands(*operator, a, b)?;
                self.binary(*operator, a, b)
            }
            Node::And(..) | Node::Or(..) => self.select(expr, constant(1), constant(0)),
            Node::Select(condition, a, b) => {
                self.select(condition, |this| this.value(a), |this| this.value(b))
            }
            Node::Range(..) => Err(self.text.error(expr.span, "a number is needed here, not a range")),
            Node::Call(call) => self.function(call, expr.span),
        }
    }

    /// Both sides of an operator. A request or a communicator may stand only in a comparison with `null`.
    pub(super) fn operands(
        &mut self,
        operator: Operator,
        a: &Expr<'a>,
        b: &Expr<'a>,
    ) -> Compiled<(Operand, Operand)> {
        let equality = matches!(operator, Operator::Eq | Operator::Ne);
        let mut side = |this: &Expr<'a>, other: &Expr<'a>| match (&*this.node, &*other.node) {
            (Node::Path(path), Node::Number(NULL)) => self.read(path, equality),
            _ => self.value(this),
        };
        Ok((side(a, b)?, side(b, a)?))
    }

    pub(super) fn binary(&mut self, operator: Operator, a: Operand, b: Operand) -> Compiled<Operand> {
        if let (Operand::Constant(a), Operand::Constant(b)) = (a, b)
            && let Some(value) = operator.apply(a, b)
        {
            return Ok(Operand::Constant(value));
        }
        let result = self.temporary()?;
        self.emit(Op::Binary(result, operator, a, b));
        Ok(Operand::Register(result))
    }

    fn select(
        &mut self,
        condition: &Expr<'a>,
        a: impl FnOnce(&mut Self) -> Compiled<Operand>,
        b: impl FnOnce(&mut Self) -> Compiled<Operand>,
    ) -> Compiled<Operand> {
        let otherwise = self.jump_unless(condition)?;
        let first = a(self)?;
        let result = self.copy(first)?;
        let exit = self.emit(Op::Jump(0));
        self.land(otherwise);
        let second = b(self)?;
        self.emit(Op::Move(result, second));
        self.land([exit]);
        Ok(Operand::Register(result))
    }

    /// Goes on if the condition holds, and gives the jumps that are taken if it does not.
    pub(super) fn jump_unless(&mut self, condition: &Expr<'a>) -> Compiled<Jumps> {
        let (operator, (a, b)) = match &*condition.node {
            Node::And(a, b) => return Ok([self.jump_unless(a)?, self.jump_unless(b)?].concat()),
            Node::Or(a, b) => {
                let second = self.jump_unless(a)?;
                let holds = self.emit(Op::Jump(0));
                self.land(second);
                let fails = self.jump_unless(b)?;
                self.land([holds]);
                return Ok(fails);
            }
            Node::Binary(operator, a, b) if operator.compares() => {
                (*operator, self.operands(*operator, a, b)?)
            }
            _ => (Operator::Ne, (self.value(condition)?, Operand::Constant(0))),
        };
        Ok(match (a, b) {
            (Operand::Constant(a), Operand::Constant(b)) if operator.apply(a, b) == Some(1) => Jumps::new(),
            (Operand::Constant(_), Operand::Constant(_)) => vec![self.emit(Op::Jump(0))],
            _ => vec![self.emit(Op::JumpUnless(0, operator, a, b))],
        })
    }

    fn function(&mut self, Invocation { name, arguments }: &Invocation<'a>, span: Span) -> Compiled<Operand> {
        if !is_function(name.text) {
            self.builtin(*name)?;
            let error = self.text.error(span, format!("`{}` cannot be part of an expression", name.text));
            return Err(error.with_help("call it in a statement of its own, and assign its result"));
        }
        let values =
            arguments.iter().map(|argument| self.value(&argument.value)).collect::<Compiled<Vec<_>>>()?;
        match (name.text, &values[..]) {
            _ if arguments.iter().any(|argument| argument.name.is_some()) => {
                Err(self.text.error(span, format!("the arguments of `{}` have no names", name.text)))
            }
            ("min", &[a, b]) => self.binary(Operator::Min, a, b),
            ("max", &[a, b]) => self.binary(Operator::Max, a, b),
            ("abs", &[a]) => {
                let negated = self.binary(Operator::Sub, Operand::Constant(0), a)?;
                self.binary(Operator::Max, a, negated)
            }
            ("abs", _) => Err(self.text.error(span, "`abs` takes one number")),
            _ => Err(self.text.error(span, format!("`{}` takes two numbers", name.text))),
        }
    }

    /// The value of a parameter, `rank` or `ranks`.
    pub(super) fn predefined(&self, name: &str) -> Option<Operand> {
        match (self.constants.params.get(name), name) {
            (Some(&value), _) => Some(Operand::Constant(value)),
            (_, "ranks") => self.constants.ranks.map(|ranks| Operand::Constant(ranks.into())),
            (_, "rank") if self.in_program => Some(Operand::Register(RANK)),
            _ => None,
        }
    }

    fn read(&mut self, path: &Path<'a>, handles_too: bool) -> Compiled<Operand> {
        let name = path.variable.name;
        let place = if let [first, rest @ ..] = &path.fields[..] {
            if self.readable(name)?.kind == Kind::Communicator {
                return self.query(&path.variable, first, rest);
            }
            self.field(path)?
        } else if let Some(value) = self.predefined(name.text) {
            return self.check_indexing(false, &path.variable).map(|()| value);
        } else {
            match self.readable(name)?.kind {
                Kind::Status(_) => {
                    let help = format!("read a field, such as `{0}.source` or `{0}.found`", name.text);
                    return Err(self.misused(name, "a number").with_help(help));
                }
                Kind::Communicator if !handles_too => {
                    let help = format!("give it as `comm={0}`, or read `{0}.rank` or `{0}.size`", name.text);
                    return Err(self.misused(name, "a number").with_help(help));
                }
                Kind::Request if !handles_too => return Err(self.misused(name, "a number")),
                _ => self.place(&path.variable)?,
            }
        };
        self.load(place)
    }

    /// Whether an expression is nothing but a variable or an element that holds a communicator.
    pub(super) fn is_communicator(&self, expr: &Expr<'a>) -> bool {
        let variable = bare(expr).and_then(|step| self.variables.get(step.name.text));
        variable.is_some_and(|variable| variable.kind == Kind::Communicator)
    }

    /// Reads an expression that [is a communicator](Compiler::is_communicator).
    pub(super) fn communicator(&mut self, expr: &Expr<'a>) -> Compiled<Operand> {
        let Node::Path(path) = &*expr.node else { unreachable!("only a variable holds a communicator") };
        self.read(path, true)
    }

    /// `c.rank` or `c.size`.
    fn query(&mut self, communicator: &Step<'a>, field: &Step<'a>, rest: &[Step<'a>]) -> Compiled<Operand> {
        let offered = [("rank", Query::Rank), ("size", Query::Size)];
        let query = self.named_field(communicator.name, field.name, offered.into_iter())?;
        self.check_indexing(false, field)?;
        if !rest.is_empty() {
            return Err(self.text.error(field.name.span, format!("`{}` has no fields", field.name.text)));
        }
        let place = self.place(communicator)?;
        let (communicator, result) = (self.load(place)?, self.temporary()?);
        self.emit(Op::Query(result, query, communicator));
        Ok(Operand::Register(result))
    }

    pub(super) fn load(&mut self, place: Place) -> Compiled<Operand> {
        match place {
            Place::Register(register) => Ok(Operand::Register(register)),
            Place::Element(array, index) => {
                let result = self.temporary()?;
                self.emit(Op::Load(result, array, index));
                Ok(Operand::Register(result))
            }
            Place::Array(_) => unreachable!("only a list of requests names a whole array"),
        }
    }

    /// The parts of an expression that can be read with no code, and so cannot fail.
    pub(super) fn plain_reads<'e>(&mut self, expr: &'e Expr<'a>) -> Vec<(&'e Expr<'a>, Operand)> {
        match &*expr.node {
            Node::Path(path)
                if path.fields.iter().chain([&path.variable]).all(|step| step.index.is_none())
                    && self
                        .variable(path.variable.name)
                        .ok()
                        .is_none_or(|it| it.kind != Kind::Communicator) =>
            {
                self.read(path, false).map(|value| (expr, value)).into_iter().collect()
            }
            Node::Binary(_, a, b) | Node::And(a, b) | Node::Or(a, b) => {
                [self.plain_reads(a), self.plain_reads(b)].concat()
            }
            _ => Vec::new(),
        }
    }
}
