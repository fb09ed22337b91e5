//! Expressions, by precedence climbing.

use super::token::{
    self, Input, Parsed, Problem, ahead, blank, bracketed, eat, expect, expected, nested, since, take,
};
use super::{Argument, Expr, Invocation, Node, Path, Span, Step, Word};
use crate::scenario::EXPRESSION_HEIGHT_MAX;
use crate::scenario::value::{self, Operator};

#[derive(Clone, Copy)]
enum Infix {
    Or,
    And,
    Operator(Operator),
}

const COMPARISON: usize = 3;

/// An infix operator and how tightly it binds.
fn infix(text: &str) -> Option<(Infix, usize)> {
    use Operator::*;
    const LEVELS: [&[Operator]; 7] = [
        &[Eq, Ne, Lt, Le, Gt, Ge],
        &[BitOr],
        &[BitXor],
        &[BitAnd],
        &[Shl, Shr],
        &[Add, Sub],
        &[Mul, Div, Rem],
    ];
    match text {
        "||" | "or" => Some((Infix::Or, 1)),
        "&&" | "and" => Some((Infix::And, 2)),
        _ => LEVELS.iter().zip(COMPARISON..).find_map(|(operators, level)| {
            Some((Infix::Operator(*operators.iter().find(|operator| operator.symbol() == text)?), level))
        }),
    }
}

pub fn build(node: Node<'_>, span: Span) -> Parsed<Expr<'_>> {
    let below = match &node {
        Node::Number(_) => 0,
        Node::Binary(_, a, b) | Node::And(a, b) | Node::Or(a, b) | Node::Range(a, b) => {
            a.height.max(b.height)
        }
        Node::Select(condition, a, b) => condition.height.max(a.height).max(b.height),
        Node::Call(call) => call.arguments.iter().map(|argument| argument.value.height).max().unwrap_or(0),
        Node::Path(Path { variable, fields }) => fields
            .iter()
            .chain([variable])
            .filter_map(|step| Some(step.index.as_ref()?.height))
            .max()
            .unwrap_or(0),
    };
    if below == EXPRESSION_HEIGHT_MAX {
        return Err(Problem::new(
            span,
            format!("this expression chains more than {EXPRESSION_HEIGHT_MAX} operations"),
        ));
    }
    Ok(Expr { node: Box::new(node), span, height: below + 1 })
}

pub fn range_or_value<'a>(input: &mut Input<'a>) -> Parsed<Expr<'a>> {
    let start = value(input)?;
    let inclusive = eat(input, "..=")?;
    if !inclusive && !eat(input, "..")? {
        return Ok(start);
    }
    let mut end = value(input)?;
    let span = start.span.to(end.span);
    if inclusive {
        end = build(Node::Binary(Operator::Add, end, build(Node::Number(1), span)?), span)?;
    }
    build(Node::Range(start, end), span)
}

pub fn value<'a>(input: &mut Input<'a>) -> Parsed<Expr<'a>> {
    let condition = binary(input, 0)?;
    if !eat(input, "?")? {
        return Ok(condition);
    }
    let a = bracketed(input, value)?;
    expect(input, ":")?;
    let b = nested(input, value)?;
    let span = condition.span.to(b.span);
    build(Node::Select(condition, a, b), span)
}

/// An expression whose operators all bind more tightly than `above`.
fn binary<'a>(input: &mut Input<'a>, above: usize) -> Parsed<Expr<'a>> {
    let mut a = prefixed(input)?;
    let mut compared = false;
    while let Some((infix, level)) = take(input, |word| infix(word.text).filter(|&(_, level)| level > above))?
    {
        blank(input)?;
        let b = binary(input, level)?;
        let span = a.span.to(b.span);
        if std::mem::replace(&mut compared, level == COMPARISON) && compared {
            return Err(Problem::new(span, "comparisons do not chain: join them with `&&`"));
        }
        let node = match infix {
            Infix::Or => Node::Or(a, b),
            Infix::And => Node::And(a, b),
            Infix::Operator(operator) => Node::Binary(operator, a, b),
        };
        a = build(node, span)?;
    }
    Ok(a)
}

fn prefixed<'a>(input: &mut Input<'a>) -> Parsed<Expr<'a>> {
    // Each prefix is an infix operator with a fixed left side.
    let meaning = |Word { text, span }| match text {
        "+" => Some((0, Operator::Add, span, usize::MAX)),
        "-" => Some((0, Operator::Sub, span, usize::MAX)),
        "~" => Some((-1, Operator::BitXor, span, usize::MAX)),
        "!" => Some((0, Operator::Eq, span, usize::MAX)),
        "not" => Some((0, Operator::Eq, span, COMPARISON - 1)),
        _ => None,
    };
    let Some((left, operator, start, above)) = take(input, meaning)? else { return primary(input) };
    let operand = nested(input, |input| binary(input, above))?;
    build(Node::Binary(operator, build(Node::Number(left), start)?, operand), since(start, input))
}

pub fn primary<'a>(input: &mut Input<'a>) -> Parsed<Expr<'a>> {
    let start = ahead(input)?.span;
    let node = if let Some((number, _)) = token::number(input)? {
        Node::Number(number)
    } else if let Some(constant) = take(input, |word| value::constant(word.text))? {
        Node::Number(constant)
    } else if eat(input, "(")? {
        let inner = bracketed(input, |input| closed(input, ")"))?;
        return Ok(Expr { span: since(start, input), ..inner });
    } else {
        let Some(name) = token::name(input)? else { return expected(input, "a value") };
        if eat(input, "(")? {
            Node::Call(Invocation { name, arguments: bracketed(input, arguments)? })
        } else {
            Node::Path(path(input, name)?)
        }
    };
    build(node, since(start, input))
}

fn closed<'a>(input: &mut Input<'a>, bracket: &str) -> Parsed<Expr<'a>> {
    let inner = value(input)?;
    expect(input, bracket).map(|()| inner)
}

fn path<'a>(input: &mut Input<'a>, name: Word<'a>) -> Parsed<Path<'a>> {
    let mut path = Path { variable: step(input, name)?, fields: Vec::new() };
    while eat(input, ".")? {
        let Some(name) = token::name(input)? else { return expected(input, "a field, such as `source`") };
        path.fields.push(step(input, name)?);
    }
    Ok(path)
}

fn step<'a>(input: &mut Input<'a>, name: Word<'a>) -> Parsed<Step<'a>> {
    let index = eat(input, "[")?.then(|| bracketed(input, |input| closed(input, "]"))).transpose()?;
    Ok(Step { name, index })
}

fn arguments<'a>(input: &mut Input<'a>) -> Parsed<Vec<Argument<'a>>> {
    let mut arguments = Vec::new();
    while !eat(input, ")")? {
        arguments.push(Argument { name: token::label(input)?, value: range_or_value(input)? });
        if !eat(input, ",")? && ahead(input)?.text != ")" {
            return expected(input, "`,` or `)`");
        }
    }
    Ok(arguments)
}
