//! One operation in C. Registers are `r[…]` and arrays `a[…]`.

use super::literal;
use crate::scenario::builtins::{Field, Verb, blocking_name, parameters};
use crate::scenario::code::{CallOp, Cell, Code, Op, Operand, Part, Place, Query, Take};
use crate::scenario::value::{ANY, NULL, Operator};
use crate::{CollectiveKind, Quorum, StopKind};

pub(super) fn number(value: i64) -> String {
    match value {
        ANY => "ANY".into(),
        NULL => "NONE".into(),
        _ if i32::try_from(value).is_ok() => value.to_string(),
        _ => format!("{value}LL"),
    }
}

fn operand(operand: Operand) -> String {
    match operand {
        Operand::Register(register) => format!("r[{register}]"),
        Operand::Constant(value) => number(value),
    }
}

fn binary(operator: Operator, a: Operand, b: Operand) -> String {
    let (a, b, symbol) = (operand(a), operand(b), operator.symbol());
    match operator {
        Operator::Div => format!("quotient({a}, {b})"),
        Operator::Rem => format!("modulo({a}, {b})"),
        Operator::Min | Operator::Max => format!("{symbol}({a}, {b})"),
        Operator::Shl => format!("{a} * (1LL << {b})"),
        _ => format!("(num){a} {symbol} {b}"),
    }
}

/// The statements that do what an operation does.
pub(super) fn of(code: &Code, op: &Op) -> Vec<String> {
    vec![match *op {
        Op::Move(to, from) => format!("r[{to}] = {};", operand(from)),
        Op::Binary(to, operator, a, b) => format!("r[{to}] = {};", binary(operator, a, b)),
        Op::Load(to, array, index) => format!("r[{to}] = load(&a[{array}], {});", operand(index)),
        Op::Store(array, index, value) => {
            format!("store(&a[{array}], {}, {});", operand(index), operand(value))
        }
        Op::Jump(label) => format!("goto at_{label};"),
        Op::JumpUnless(label, operator, a, b) => {
            format!("if (!({})) goto at_{label};", binary(operator, a, b))
        }
        Op::Call(ref op) => return op.requests.iter().map(list).chain(call(op)).collect(),
        Op::Retire(ref places) => return retire(places),
        // `do_probe` returns no claim when it finds nothing.
        Op::Unclaim(_) => return Vec::new(),
        Op::Chosen(to, start) => format!("r[{to}] = {} + chosen;", operand(start)),
        Op::Take(ref op) => return code.statuses[op.status].iter().flat_map(|part| take(op, part)).collect(),
        Op::EndSplit(to, _) => format!("r[{to}] = last_split;"),
        Op::Query(to, Query::Rank, comm) => format!("r[{to}] = rank_in(split_comm({}));", operand(comm)),
        Op::Query(to, Query::Size, comm) => format!("r[{to}] = size_of(split_comm({}));", operand(comm)),
        Op::Fail(ref failure) => match failure.kind {
            StopKind::Assertion => format!("violate(ASSERTION, {});", literal(&failure.message)),
            StopKind::Usage => format!("violate(USAGE, {});", literal(&failure.message)),
            _ => format!("fail({});", literal(&failure.message)),
        },
        Op::Finish => "return;".into(),
    }]
}

fn list(place: &Place) -> String {
    match *place {
        Place::Register(register) => format!("list(r[{register}]);"),
        Place::Element(array, index) => format!("list(load(&a[{array}], {}));", operand(index)),
        Place::Array(array) => format!("list_all(&a[{array}]);"),
    }
}

fn call(op: &CallOp) -> Option<String> {
    let blocks = u8::from(op.kind.blocking);
    let (name, first) = match op.kind.verb {
        Verb::Send(mode) => ("send", format!("{blocks}, {}", format!("{mode:?}").to_uppercase())),
        Verb::Recv => ("recv", blocks.to_string()),
        Verb::RecvClaimed => ("mrecv", blocks.to_string()),
        Verb::SendRecv => ("sendrecv", String::new()),
        Verb::Probe => ("probe", format!("{blocks}, 0")),
        Verb::MatchedProbe => ("probe", format!("{blocks}, 1")),
        Verb::Wait(Quorum::All) => ("wait", format!("{blocks}, ALL")),
        Verb::Wait(Quorum::Any) => ("wait", format!("{blocks}, ONE")),
        Verb::Wait(Quorum::Some) => ("wait", format!("{blocks}, SOME")),
        Verb::Cancel => ("cancel", String::new()),
        Verb::Collective(kind) => (collective_name(kind), blocks.to_string()),
        Verb::Split => ("split", String::new()),
        Verb::Detach => ("detach", String::new()),
        // `MPI_Comm_split` has done this.
        Verb::DefineCommunicator => return None,
        Verb::Choose => ("choose", String::new()),
        Verb::Compute => ("compute", String::new()),
        // A limit, a hint and a piece of memory: a run without them is one that MPI allows with them.
        Verb::Attach | Verb::Overtaking | Verb::Unmap => return None,
        Verb::Signal | Verb::Await => unreachable!("a scenario that has these is refused"),
    };
    let given =
        parameters(op.kind.verb).iter().zip(&op.arguments).filter(|(parameter, _)| parameter.0 != "buffer");
    let given = given.map(|(&(name, _), &argument)| match name {
        "comm" if op.takes_communicator => format!("split_comm({})", operand(argument)),
        "comm" => format!("plain_comm({})", operand(argument)),
        _ => operand(argument),
    });
    let arguments = Some(first).filter(|first| !first.is_empty()).into_iter().chain(given);
    let result = op.opened.map_or(String::new(), |register| format!("r[{register}] = "));
    Some(format!("{result}do_{name}({});", arguments.collect::<Vec<_>>().join(", ")))
}

fn collective_name(kind: CollectiveKind) -> &'static str {
    blocking_name(Verb::Collective(kind)).expect("a scenario calls only the collectives that have names")
}

fn retire(places: &[Place]) -> Vec<String> {
    if let [Place::Array(array)] = places {
        return vec![format!(
            "for (int i = 0; i < reply.len; i++) store(&a[{array}], reply.done[i].index, NONE);"
        )];
    }
    // Only a wait for all of them lists an array beside something else.
    let together = places.iter().any(|place| matches!(place, Place::Array(_)));
    let nullify = |(at, place): (usize, &Place)| {
        let done = if together { "reply.found".into() } else { format!("completed({at})") };
        match *place {
            Place::Register(register) => format!("if ({done}) r[{register}] = NONE;"),
            Place::Element(array, index) => {
                format!("if ({done}) store(&a[{array}], {}, NONE);", operand(index))
            }
            Place::Array(array) => format!("if ({done}) a[{array}].len = 0;"),
        }
    };
    places.iter().enumerate().map(nullify).collect()
}

fn take(op: &Take, &Part { field, list, cell }: &Part) -> Vec<String> {
    let offered = op.offered.contains(&list.unwrap_or(field));
    let name = format!("{field:?}").to_lowercase();
    if let (Some(_), Cell::Array(array)) = (list, cell) {
        let at = if op.offered.contains(&Field::Indices) { "i" } else { "reply.done[i].index" };
        let fill = match list {
            Some(Field::Values) => format!(
                "for (num i = 0; i < reply.values.len; i++) store(&a[{array}], i, reply.values.at[i]);"
            ),
            _ => {
                format!("for (int i = 0; i < reply.len; i++) store(&a[{array}], {at}, reply.done[i].{name});")
            }
        };
        return [format!("a[{array}].len = 0;")].into_iter().chain(offered.then_some(fill)).collect();
    }
    let value = match field {
        _ if !offered => number(field.blank()),
        Field::Claim => operand(op.claim),
        Field::Found | Field::Count => format!("reply.{name}"),
        _ => format!("reply.last.{name}"),
    };
    vec![match (cell, op.index) {
        (Cell::Register(register), _) => format!("r[{register}] = {value};"),
        (Cell::Array(array), Some(index)) => format!("store(&a[{array}], {}, {value});", operand(index)),
        (Cell::Array(_), None) => unreachable!("an array of statuses is assigned by element"),
    }]
}
