//! Statements and blocks.

use super::expression::{build, primary, range_or_value, value};
use super::token::{
    self, Input, KEYWORDS, Parsed, Problem, ahead, blank, eat, expect, expected, nested, since, take,
};
use super::{Action, Block, Header, Node, Path, Span, Statement, Word};
use crate::scenario::{builtins, value::Operator};
use crate::source::nearest;
use winnow::stream::Stream;

/// Statements up to a `}` or the end of the text.
pub fn statements<'a>(input: &mut Input<'a>) -> Parsed<Block<'a>> {
    let mut block = Vec::new();
    loop {
        while eat(input, "\n")? || eat(input, ";")? {}
        if matches!(ahead(input)?.text, "" | "}") {
            return Ok(block);
        }
        let statement = statement(input)?;
        let braced = matches!(statement.action, Action::If(..) | Action::Loop(..));
        if !braced && !matches!(ahead(input)?.text, "" | "}" | ";" | "\n") {
            return expected(input, "the end of the statement");
        }
        block.push(statement);
    }
}

fn block<'a>(input: &mut Input<'a>) -> Parsed<Block<'a>> {
    blank(input)?;
    let brace = ahead(input)?.span;
    expect(input, "{")?;
    let body = nested(input, statements)?;
    if eat(input, "}")? { Ok(body) } else { Err(Problem::new(brace, "this `{` is never closed")) }
}

fn statement<'a>(input: &mut Input<'a>) -> Parsed<Statement<'a>> {
    let first = ahead(input)?;
    let action = match take(input, |word| KEYWORDS.contains(&word.text).then_some(word.text))? {
        None => call_or_assignment(input, first)?,
        Some("assert") => Action::Assert(value(input)?),
        Some("break") => Action::Break,
        Some("continue") => Action::Continue,
        Some("if") => return conditional(input, first.span),
        Some(_) => {
            let header = header(input, first)?;
            let span = since(first.span, input);
            return Ok(Statement { action: Action::Loop(header, block(input)?), span });
        }
    };
    Ok(Statement { action, span: since(first.span, input) })
}

fn header<'a>(input: &mut Input<'a>, keyword: Word<'a>) -> Parsed<Header<'a>> {
    match keyword.text {
        "loop" => Ok(Header::Forever),
        "repeat" => value(input).map(Header::Repeat),
        "while" => value(input).map(Header::While),
        "for" => {
            let Some(counter) = token::name(input)? else { return expected(input, "a name for the counter") };
            expect(input, "in")?;
            let range = range_or_value(input)?;
            match *range.node {
                Node::Range(start, end) => Ok(Header::For(counter, start, end)),
                _ => Err(Problem::new(range.span, "expected a range, such as `0..n` or `1..=n`")),
            }
        }
        other => Err(Problem::new(keyword.span, format!("a statement cannot start with `{other}`"))),
    }
}

fn conditional<'a>(input: &mut Input<'a>, keyword: Span) -> Parsed<Statement<'a>> {
    let mut arms = Vec::new();
    let otherwise = loop {
        arms.push((value(input)?, block(input)?));
        let after = input.checkpoint();
        blank(input)?;
        if !eat(input, "else")? {
            input.reset(&after);
            break Vec::new();
        }
        if !eat(input, "if")? {
            break block(input)?;
        }
    };
    Ok(Statement { span: keyword.to(arms[0].0.span), action: Action::If(arms, otherwise) })
}

fn call_or_assignment<'a>(input: &mut Input<'a>, first: Word<'a>) -> Parsed<Action<'a>> {
    if !token::is_free_name(first.text) {
        return expected(input, "a statement");
    }
    let left = primary(input)?;
    let target = match &*left.node {
        Node::Call(call) => return Ok(Action::Call(call.clone())),
        Node::Path(Path { variable, fields }) if fields.is_empty() => variable.clone(),
        _ => return Err(Problem::new(left.span, "a field can only be read")),
    };
    if eat(input, "=")? {
        return Ok(Action::Assign(target, value(input)?));
    }
    let operators = [Operator::Add, Operator::Sub, Operator::Mul, Operator::Div, Operator::Rem];
    let compound =
        |word: Word<'_>| operators.into_iter().find(|op| word.text.strip_suffix('=') == Some(op.symbol()));
    let Some(operator) = take(input, compound)? else { return Err(no_statement(first)) };
    let right = value(input)?;
    let span = left.span.to(right.span);
    Ok(Action::Assign(target, build(Node::Binary(operator, left, right), span)?))
}

fn no_statement(first: Word<'_>) -> Problem {
    let call = || nearest(first.text, builtins::names()).map(|name| format!("did you mean `{name}(…)`?"));
    let help =
        nearest(first.text, KEYWORDS).map(|keyword| format!("did you mean `{keyword}`?")).or_else(call);
    Problem { help, ..Problem::new(first.span, format!("expected `=` or `(` after `{}`", first.text)) }
}
