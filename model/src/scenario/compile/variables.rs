//! Variables: what each holds, found from its assignments, and where it is kept.

use super::{Compiled, Compiler, expression};
use crate::InputError;
use crate::scenario::builtins::{self, Field, Yield};
use crate::scenario::code::{Cell, Named, Part, Place};
use crate::scenario::syntax::{Action, Expr, Header, Node, Path, Statement, Step, Word};
use crate::scenario::value::NULL;

/// What a variable holds. It is the same throughout a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Only ever `null`, which serves as a number, a request or a communicator.
    Null,
    Number,
    Request,
    Communicator,
    /// With its position in the code's list of statuses.
    Status(usize),
}

impl Kind {
    fn noun(self) -> &'static str {
        match self {
            Kind::Null | Kind::Number => "a number",
            Kind::Request => "a request",
            Kind::Communicator => "a communicator",
            Kind::Status(_) => "a status",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub kind: Kind,
    pub array: bool,
    /// Where it is kept, from its first use; a status has [`Part`]s instead.
    cell: Option<Cell>,
    /// One bit for each [`Field`] that some call gives it.
    fields: u16,
    /// The offset in the text before which no assignment can have run.
    set_from: usize,
}

impl Variable {
    pub fn has(self, field: Field) -> bool {
        self.fields & 1 << field as u16 != 0
    }
}

impl<'a> Compiler<'a> {
    /// Finds the variables of a block. `looping` is where the outermost loop around it starts.
    pub(super) fn declare(&mut self, block: &[Statement<'a>], looping: Option<usize>) -> Compiled<()> {
        for Statement { action, span } in block {
            match action {
                Action::Assign(target, value) => {
                    let holds = self.yield_of(value)?;
                    self.declare_one(
                        target.name,
                        target.index.is_some(),
                        holds,
                        looping.unwrap_or(span.end),
                    )?;
                }
                Action::If(arms, otherwise) => {
                    let mut blocks = arms.iter().map(|arm| &arm.1).chain([otherwise]);
                    blocks.try_for_each(|block| self.declare(block, looping))?;
                }
                Action::Loop(header, body) => {
                    if let Header::For(counter, ..) = header {
                        self.declare_one(*counter, false, Yield::Number, looping.unwrap_or(span.end))?;
                    }
                    self.declare(body, looping.or(Some(span.start)))?;
                }
                Action::Call(_) | Action::Assert(_) | Action::Break | Action::Continue => {}
            }
        }
        Ok(())
    }

    /// What an assignment's right side gives; `null` gives nothing that tells its kind.
    fn yield_of(&self, value: &Expr<'a>) -> Compiled<Yield> {
        match &*value.node {
            Node::Number(NULL) => Ok(Yield::Nothing),
            Node::Call(call) if !expression::is_function(call.name.text) => {
                match builtins::result(call.name.text, self.builtin(call.name)?) {
                    Yield::Nothing => {
                        Err(self.text.error(call.name.span, format!("`{}` has no result", call.name.text)))
                    }
                    result => Ok(result),
                }
            }
            Node::Path(Path { variable, fields }) if fields.is_empty() => {
                match self.variables.get(variable.name.text).map(|variable| variable.kind) {
                    Some(kind @ (Kind::Request | Kind::Status(_))) => {
                        let help = match kind {
                            Kind::Request => {
                                "two copies could be completed twice; keep requests in an array, and copy the index"
                            }
                            _ => "copy the fields that you need",
                        };
                        Err(self
                            .text
                            .error(value.span, format!("{} cannot be copied", kind.noun()))
                            .with_help(help))
                    }
                    Some(Kind::Communicator) => Ok(Yield::Communicator),
                    _ => Ok(Yield::Number),
                }
            }
            _ => Ok(Yield::Number),
        }
    }

    fn declare_one(&mut self, name: Word<'a>, array: bool, holds: Yield, set_from: usize) -> Compiled<()> {
        let refuse = |problem: &str| Err(self.text.error(name.span, format!("`{}` {problem}", name.text)));
        if matches!(name.text, "rank" | "ranks") {
            return refuse("is predefined, and cannot be assigned");
        }
        if self.constants.params.contains_key(name.text) {
            return refuse("is a parameter, and cannot be assigned");
        }
        let fresh = Variable { kind: Kind::Null, array, cell: None, fields: 0, set_from };
        let variable = self.variables.entry(name.text).or_insert(fresh);
        let kind = match (holds, variable.kind) {
            (Yield::Nothing, kind) | (Yield::Status(_), kind @ Kind::Status(_)) => kind,
            (Yield::Number, _) => Kind::Number,
            (Yield::Request, _) => Kind::Request,
            (Yield::Communicator, _) => Kind::Communicator,
            (Yield::Status(_), _) => {
                self.code.statuses.push(Vec::new());
                Kind::Status(self.code.statuses.len() - 1)
            }
        };
        if variable.kind != Kind::Null && variable.kind != kind {
            return refuse(&format!(
                "holds {} above, so it cannot hold {}",
                variable.kind.noun(),
                kind.noun()
            ));
        }
        variable.kind = kind;
        if let Yield::Status(fields) = holds {
            fields.iter().for_each(|&field| variable.fields |= 1 << field as u16);
        }
        Ok(())
    }

    pub(super) fn variable(&self, name: Word<'a>) -> Compiled<Variable> {
        self.variables.get(name.text).copied().ok_or_else(|| self.unknown(name))
    }

    /// A variable that is about to be read.
    pub(super) fn readable(&self, name: Word<'a>) -> Compiled<Variable> {
        let variable = self.variable(name)?;
        if name.span.start < variable.set_from && variable.kind != Kind::Request {
            return Err(self.text.error(name.span, format!("`{}` is read before it is assigned", name.text)));
        }
        Ok(variable)
    }

    fn unknown(&self, name: Word<'a>) -> InputError {
        let error = |problem: &str| self.text.error(name.span, format!("`{}` {problem}", name.text));
        match name.text {
            _ if self.predefined(name.text).is_some() => error("is a plain number"),
            "rank" => error("has a value only inside a program"),
            "ranks" => {
                error("is not known until every process has its ranks").with_help("use a parameter instead")
            }
            _ => {
                let params = self.constants.params.keys().map(String::as_str);
                let predefined = ["rank", "ranks", "any", "null"].into_iter().filter(|_| self.in_program);
                let names = self.variables.keys().copied().chain(params).chain(predefined);
                self.text.error(name.span, format!("unknown name `{}`", name.text)).suggest(name.text, names)
            }
        }
    }

    /// The error for a variable that does not hold what is wanted of it.
    pub(super) fn misused(&self, name: Word<'a>, wanted: &str) -> InputError {
        let kind = self.variables.get(name.text).map_or(Kind::Number, |variable| variable.kind);
        self.text
            .error(name.span, format!("`{}` holds {}, but {wanted} is needed here", name.text, kind.noun()))
    }

    /// The cell of a variable that holds numbers, requests or communicators.
    pub(super) fn cell(&mut self, name: Word<'a>) -> Compiled<Cell> {
        let variable = self.variable(name)?;
        let blank = if variable.kind == Kind::Number { 0 } else { NULL };
        let cell = variable.cell.map_or_else(|| self.allocate(variable.array, blank), Ok)?;
        self.variables[name.text].cell = Some(cell);
        Ok(cell)
    }

    /// One value of a variable that holds numbers, requests or communicators.
    pub(super) fn place(&mut self, step: &Step<'a>) -> Compiled<Place> {
        let cell = self.cell(step.name)?;
        self.within(cell, step)
    }

    /// The cell itself, or the element that the step's index picks.
    fn within(&mut self, cell: Cell, step: &Step<'a>) -> Compiled<Place> {
        self.check_indexing(matches!(cell, Cell::Array(_)), step)?;
        Ok(match (cell, &step.index) {
            (Cell::Register(register), _) => Place::Register(register),
            (Cell::Array(array), Some(index)) => Place::Element(array, self.value(index)?),
            (Cell::Array(array), None) => Place::Array(array),
        })
    }

    pub(super) fn check_indexing(&self, array: bool, Step { name, index }: &Step<'a>) -> Compiled<()> {
        match (array, index) {
            (true, None) => {
                Err(self.text.error(name.span, format!("`{0}` is an array: write `{0}[i]`", name.text)))
            }
            (false, Some(_)) => Err(self.text.error(name.span, format!("`{}` is not an array", name.text))),
            _ => Ok(()),
        }
    }

    /// The place of `m.tag`, `ms[i].tag`, `m.indices[i]`, `m.values[i]` or `m.statuses[i].tag`.
    pub(super) fn field(&mut self, Path { variable: base, fields }: &Path<'a>) -> Compiled<Place> {
        let variable = self.readable(base.name)?;
        let Kind::Status(status) = variable.kind else { return Err(self.misused(base.name, "a status")) };
        let offered = Field::NAMED.into_iter().filter(|&(_, field)| variable.has(field));
        let step = &fields[0];
        let field = self.named_field(base.name, step.name, offered)?;
        let listed = matches!(field, Field::Indices | Field::Statuses | Field::Values);
        self.check_indexing(variable.array, base)?;
        self.check_indexing(listed, step)?;
        let (field, list) = match (field, &fields[1..]) {
            _ if listed && variable.array => {
                return Err(self
                    .text
                    .error(step.name.span, "a status inside an array does not keep its lists"));
            }
            (Field::Statuses, [inner]) => {
                self.check_indexing(false, inner)?;
                (self.named_field(step.name, inner.name, Field::NAMED.into_iter().take(5))?, Some(field))
            }
            (Field::Statuses, _) => {
                return Err(self.text.error(step.name.span, "name one field, as in `statuses[i].source`"));
            }
            (Field::Indices, []) => (Field::Index, Some(field)),
            (Field::Values, []) => (Field::Value, Some(field)),
            (_, []) => (field, None),
            _ => return Err(self.text.error(step.name.span, format!("`{}` has no fields", step.name.text))),
        };
        let cell = self.part(status, field, list, listed || variable.array)?;
        self.within(cell, if listed { step } else { base })
    }

    /// The place of the message that a matched probe left in a status.
    pub(super) fn claim(&mut self, step: &Step<'a>) -> Compiled<Place> {
        let variable = self.readable(step.name)?;
        match variable.kind {
            Kind::Status(status) if variable.has(Field::Claim) => {
                let cell = self.part(status, Field::Claim, None, variable.array)?;
                self.within(cell, step)
            }
            _ => Err(self.misused(step.name, "the result of `mprobe` or `improbe`")),
        }
    }

    pub(super) fn named_field<T>(
        &self,
        owner: Word<'a>,
        name: Word<'a>,
        offered: impl Iterator<Item = (&'static str, T)> + Clone,
    ) -> Compiled<T> {
        offered.clone().find(|field| field.0 == name.text).map(|field| field.1).ok_or_else(|| {
            let message = format!("`{}` has no field `{}`", owner.text, name.text);
            self.text.error(name.span, message).suggest(name.text, offered.map(|field| field.0))
        })
    }

    /// The cells that a counterexample shows. Requests and communicators hold numbers that mean nothing to a reader.
    pub(super) fn names(&self) -> Vec<Named> {
        let mut names = Vec::new();
        for (name, variable) in &self.variables {
            let mut add =
                |cell, before_index, after_index| names.push(Named { cell, before_index, after_index });
            match (variable.kind, variable.cell) {
                (Kind::Number, Some(cell)) => add(cell, name.to_string(), String::new()),
                (Kind::Status(status), _) => {
                    for &Part { field, list, cell } in &self.code.statuses[status] {
                        let Some(field) = field.name() else { continue };
                        match list.map(|list| (list, list.name().unwrap_or_default())) {
                            None => add(cell, name.to_string(), format!(".{field}")),
                            Some((Field::Statuses, list)) => {
                                add(cell, format!("{name}.{list}"), format!(".{field}"))
                            }
                            Some((_, list)) => add(cell, format!("{name}.{list}"), String::new()),
                        }
                    }
                }
                _ => {}
            }
        }
        names
    }

    /// The cell of a field, made when the field is first read.
    fn part(&mut self, status: usize, field: Field, list: Option<Field>, array: bool) -> Compiled<Cell> {
        if let Some(part) =
            self.code.statuses[status].iter().find(|part| (part.field, part.list) == (field, list))
        {
            return Ok(part.cell);
        }
        let cell = self.allocate(array, field.blank())?;
        self.code.statuses[status].push(Part { field, list, cell });
        Ok(cell)
    }
}
