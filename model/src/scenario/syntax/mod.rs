//! The tree of a program, and the parser that builds it.

mod expression;
mod statement;
mod token;

use super::{text::Text, value::Operator};
use crate::InputError;
use token::{Input, Parsed};

pub use token::{KEYWORDS, is_free_name};

/// Bytes of a [`Text`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// From the start of this span to the end of a later one.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Word<'a> {
    pub text: &'a str,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Expr<'a> {
    pub node: Box<Node<'a>>,
    pub span: Span,
    /// The height of the tree, which is limited so that walks of it may recurse.
    height: u32,
}

#[derive(Clone, Debug)]
pub enum Node<'a> {
    Number(i64),
    Path(Path<'a>),
    Binary(Operator, Expr<'a>, Expr<'a>),
    And(Expr<'a>, Expr<'a>),
    Or(Expr<'a>, Expr<'a>),
    /// `condition ? a : b`.
    Select(Expr<'a>, Expr<'a>, Expr<'a>),
    /// From the first up to the second, which is left out.
    Range(Expr<'a>, Expr<'a>),
    Call(Invocation<'a>),
}

/// `x`, `rs[i]`, `m.source` or `m.statuses[i].tag`.
#[derive(Clone, Debug)]
pub struct Path<'a> {
    pub variable: Step<'a>,
    pub fields: Vec<Step<'a>>,
}

/// A name and perhaps an index.
#[derive(Clone, Debug)]
pub struct Step<'a> {
    pub name: Word<'a>,
    pub index: Option<Expr<'a>>,
}

#[derive(Clone, Debug)]
pub struct Invocation<'a> {
    pub name: Word<'a>,
    pub arguments: Vec<Argument<'a>>,
}

#[derive(Clone, Debug)]
pub struct Argument<'a> {
    pub name: Option<Word<'a>>,
    pub value: Expr<'a>,
}

pub type Block<'a> = Vec<Statement<'a>>;

#[derive(Debug)]
pub struct Statement<'a> {
    pub action: Action<'a>,
    /// All of it but its blocks.
    pub span: Span,
}

#[derive(Debug)]
pub enum Action<'a> {
    Assign(Step<'a>, Expr<'a>),
    Call(Invocation<'a>),
    Assert(Expr<'a>),
    /// Each condition with its block, then the `else` block.
    If(Vec<(Expr<'a>, Block<'a>)>, Block<'a>),
    Loop(Header<'a>, Block<'a>),
    Break,
    Continue,
}

/// What decides how often a loop runs.
#[derive(Debug)]
pub enum Header<'a> {
    Repeat(Expr<'a>),
    For(Word<'a>, Expr<'a>, Expr<'a>),
    While(Expr<'a>),
    Forever,
}

/// Parses a whole program.
pub fn program<'a>(text: &Text<'a>) -> Result<Block<'a>, InputError> {
    whole(text, statement::statements, "a statement")
}

/// Parses a text that is one expression or range.
pub fn expression<'a>(text: &Text<'a>) -> Result<Expr<'a>, InputError> {
    whole(text, |input| token::bracketed(input, expression::range_or_value), "an operator")
}

fn whole<'a, T>(
    text: &Text<'a>,
    parser: fn(&mut Input<'a>) -> Parsed<T>,
    next: &str,
) -> Result<T, InputError> {
    let input = &mut token::input(text.as_str());
    parser(input)
        .and_then(|tree| token::end(input, next).map(|()| tree))
        .map_err(|problem| problem.locate(text))
}
