//! Code for calls: their arguments, and what becomes of their replies.

use super::{Compiled, Compiler, expression, variables::Kind};
use crate::Quorum;
use crate::scenario::builtins::{self, CallKind, Field, REDUCTIONS, Verb, Yield};
use crate::scenario::code::{CallOp, Cell, Label, Op, Operand, Place, Take};
use crate::scenario::syntax::{Argument, Expr, Invocation, KEYWORDS, Node, Path, Step, Word};
use crate::scenario::value::{NULL, Operator};

/// The variable or element that an expression is, if it is nothing more.
pub(super) fn bare<'e, 'a>(expr: &'e Expr<'a>) -> Option<&'e Step<'a>> {
    match &*expr.node {
        Node::Path(Path { variable, fields }) if fields.is_empty() => Some(variable),
        _ => None,
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn builtin(&self, name: Word<'a>) -> Compiled<CallKind> {
        builtins::find(name.text).ok_or_else(|| {
            if expression::is_function(name.text) {
                return self.text.error(name.span, format!("the result of `{}` is not used", name.text));
            }
            let word = name.text.to_lowercase().replace("ie", "ei").replace("receive", "recv");
            let names = builtins::names().chain(expression::FUNCTIONS).chain(KEYWORDS);
            self.text
                .error(name.span, format!("unknown call `{}`", name.text))
                .suggest(word.trim_start_matches("mpi_"), names)
        })
    }

    pub(super) fn call(&mut self, call: &Invocation<'a>, target: Option<&Step<'a>>) -> Compiled<()> {
        let kind = self.builtin(call.name)?;
        let op = match kind.verb {
            Verb::Choose => return self.choose(call, kind, target),
            Verb::Wait(_) | Verb::Cancel => CallOp {
                requests: self.requests(call, kind, target.is_some())?,
                ..CallOp::new(kind, Box::default())
            },
            Verb::Split => return self.split(call, kind, target),
            _ => self.with_arguments(call, kind)?,
        };
        let requests = op.requests.clone();
        let result = builtins::result(call.name.text, kind);
        let opens = result == Yield::Request || kind.verb == Verb::MatchedProbe;
        let opened = opens.then(|| self.temporary()).transpose()?;
        self.emit(Op::Call(Box::new(CallOp { opened, ..op })));
        match (kind.verb, opened) {
            (Verb::Wait(_), _) => _ = self.emit(Op::Retire(requests)),
            (Verb::MatchedProbe, Some(claim)) => _ = self.emit(Op::Unclaim(claim)),
            _ => {}
        }
        let opened = opened.map_or(Operand::Constant(NULL), Operand::Register);
        match (target, result) {
            (None, _) => Ok(()),
            (Some(target), Yield::Status(offered)) => self.take(target, offered, opened),
            (Some(target), _) => self.store(target, opened),
        }
    }

    fn take(&mut self, target: &Step<'a>, offered: &'static [Field], claim: Operand) -> Compiled<()> {
        let variable = self.variable(target.name)?;
        let Kind::Status(status) = variable.kind else { unreachable!("the assignment declared it a status") };
        self.check_indexing(variable.array, target)?;
        let index = target.index.as_ref().map(|index| self.value(index)).transpose()?;
        self.emit(Op::Take(Box::new(Take { status, index, offered, claim })));
        Ok(())
    }

    fn choose(&mut self, call: &Invocation<'a>, kind: CallKind, target: Option<&Step<'a>>) -> Compiled<()> {
        let range = self.bind(call, kind.verb)?[0].expect("binding refuses a missing argument");
        let (start, end) = match &*range.node {
            Node::Range(start, end) => (self.value(start)?, self.value(end)?),
            _ => (Operand::Constant(0), self.value(range)?),
        };
        let arguments = Box::new([self.binary(Operator::Sub, end, start)?]);
        self.emit(Op::Call(Box::new(CallOp::new(kind, arguments))));
        let Some(target) = target else { return Ok(()) };
        let chosen = self.temporary()?;
        let at = self.emit(Op::Chosen(chosen, start)) as Label;
        let index = target.index.as_ref().map(|index| format!("[{}]", self.text.quote(index.span)));
        self.code.chosen.push((at, format!("{}{}", target.name.text, index.unwrap_or_default())));
        self.store(target, Operand::Register(chosen))
    }

    /// A split is two calls: an allgather, and the definition of the communicator if the rank gets one.
    fn split(&mut self, call: &Invocation<'a>, kind: CallKind, target: Option<&Step<'a>>) -> Compiled<()> {
        let (gather, made) = (Box::new(self.with_arguments(call, kind)?), self.temporary()?);
        self.emit(Op::Call(gather.clone()));
        self.emit(Op::EndSplit(made, gather));
        let made = Operand::Register(made);
        let is_null = self.emit(Op::JumpUnless(0, Operator::Ne, made, Operand::Constant(NULL)));
        let define =
            CallOp::new(CallKind { verb: Verb::DefineCommunicator, blocking: true }, Box::new([made]));
        self.emit(Op::Call(Box::new(CallOp { takes_communicator: true, ..define })));
        self.land([is_null]);
        target.map_or(Ok(()), |target| self.store(target, made))
    }

    /// Sorts a call's arguments into the order of its parameters. Only those with a default may be absent.
    fn bind<'e>(&self, call: &'e Invocation<'a>, verb: Verb) -> Compiled<Vec<Option<&'e Expr<'a>>>> {
        let (callee, parameters) = (call.name.text, builtins::parameters(verb));
        let names = || parameters.iter().map(|parameter| parameter.0);
        let mut bound = vec![None; parameters.len()];
        for (position, Argument { name, value }) in call.arguments.iter().enumerate() {
            let slot = match name {
                None if position > 0 && call.arguments[position - 1].name.is_some() => {
                    return Err(self
                        .text
                        .error(value.span, "an argument after a named one needs a name too"));
                }
                _ if parameters.is_empty() => {
                    return Err(self.text.error(value.span, format!("`{callee}` takes no arguments")));
                }
                Some(name) => names().position(|known| known == name.text).ok_or_else(|| {
                    let message = format!("`{callee}` has no argument `{}`", name.text);
                    self.text.error(name.span, message).suggest(name.text, names())
                })?,
                None if position >= parameters.len() => {
                    let message = format!(
                        "too many arguments: `{callee}` takes `{}`",
                        names().collect::<Vec<_>>().join("`, `")
                    );
                    return Err(self.text.error(value.span, message));
                }
                None => position,
            };
            if bound[slot].replace(value).is_some() {
                let span = name.map_or(value.span, |name| name.span);
                return Err(self.text.error(span, format!("`{}` is given twice", parameters[slot].0)));
            }
        }
        match parameters.iter().zip(&bound).find(|((_, default), given)| default.is_none() && given.is_none())
        {
            Some(((name, _), _)) => {
                Err(self.text.error(call.name.span, format!("`{callee}` needs its argument `{name}`")))
            }
            None => Ok(bound),
        }
    }

    fn with_arguments(&mut self, call: &Invocation<'a>, kind: CallKind) -> Compiled<CallOp> {
        let (mut operands, mut takes_communicator) = (Vec::new(), false);
        for (&(name, default), given) in
            builtins::parameters(kind.verb).iter().zip(self.bind(call, kind.verb)?)
        {
            operands.push(match (name, given) {
                ("comm", Some(comm)) if self.is_communicator(comm) => {
                    takes_communicator = true;
                    self.communicator(comm)?
                }
                ("message", Some(message)) => self.message(message)?,
                ("op", Some(op)) => self.reduction(op)?,
                (_, Some(value)) => self.value(value)?,
                // It defaults to `tag`, which comes just before it.
                ("recv_tag", None) => operands[operands.len() - 1],
                (_, None) => Operand::Constant(default.expect("binding refuses a missing argument")),
            });
        }
        Ok(CallOp { takes_communicator, ..CallOp::new(kind, operands.into()) })
    }

    /// Takes a matched probe's message out of its status, so that it is received once.
    fn message(&mut self, message: &Expr<'a>) -> Compiled<Operand> {
        let step = bare(message)
            .ok_or_else(|| self.text.error(message.span, "expected the result of `mprobe` or `improbe`"))?;
        let place = self.claim(step)?;
        let claim = self.load(place)?;
        let claim = self.copy(claim)?;
        self.write(place, Operand::Constant(NULL));
        Ok(Operand::Register(claim))
    }

    fn reduction(&self, op: &Expr<'a>) -> Compiled<Operand> {
        let word = self.text.quote(op.span).to_lowercase();
        let number = REDUCTIONS.iter().position(|(name, _)| *name == word.trim_start_matches("mpi_"));
        let unknown = || self.text.error(op.span, "`op` must be `sum`, `min`, `max` or `ordered`");
        number.map(|number| Operand::Constant(number as i64)).ok_or_else(unknown)
    }

    fn requests(&mut self, call: &Invocation<'a>, kind: CallKind, assigned: bool) -> Compiled<Box<[Place]>> {
        let places =
            call.arguments.iter().map(|argument| self.request(argument)).collect::<Compiled<Box<[_]>>>()?;
        let has_array = places.iter().any(|place| matches!(place, Place::Array(_)));
        // An array has no fixed length, so beside other requests it leaves positions without a meaning.
        let positions_matter = kind.verb != Verb::Wait(Quorum::All) || assigned;
        let problem = if builtins::takes_one_request(call.name.text) && (has_array || places.len() != 1) {
            "takes one request, such as `r` or `rs[i]`"
        } else if places.is_empty() {
            "needs an array of requests, or some requests"
        } else if has_array && places.len() > 1 && positions_matter {
            "numbers its results, so it takes either one array or single requests"
        } else {
            return Ok(places);
        };
        Err(self.text.error(call.name.span, format!("`{}` {problem}", call.name.text)))
    }

    fn request(&mut self, Argument { name, value }: &Argument<'a>) -> Compiled<Place> {
        if let Some(name) = name {
            return Err(self.text.error(name.span, "requests are listed without names"));
        }
        if let Node::Number(NULL) = *value.node {
            return self.copy(Operand::Constant(NULL)).map(Place::Register);
        }
        let step = bare(value)
            .ok_or_else(|| self.text.error(value.span, "expected a variable that holds a request"))?;
        if !matches!(self.variable(step.name)?.kind, Kind::Request | Kind::Null) {
            return Err(self.misused(step.name, "a request"));
        }
        match (self.cell(step.name)?, &step.index) {
            (Cell::Array(array), None) => Ok(Place::Array(array)),
            _ => self.place(step),
        }
    }
}
