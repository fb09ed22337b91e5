//! Words, numbers and punctuation. Each parser here skips the space before its token.

use super::{Span, Word};
use crate::scenario::{NESTING_MAX, text::Text, value};
use crate::{InputError, units};
use winnow::Parser;
use winnow::ascii::{digit1, space0, till_line_ending};
use winnow::combinator::{alt, not, opt, peek, preceded, repeat, terminated};
use winnow::error::ParserError;
use winnow::stream::{LocatingSlice, Location, Stateful};
use winnow::token::{any, one_of, take_while};

/// The words that start or continue a statement.
pub const KEYWORDS: [&str; 10] =
    ["assert", "break", "continue", "else", "for", "if", "in", "loop", "repeat", "while"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    depth: u32,
    /// Inside brackets, a line end is only space.
    bracketed: bool,
}

pub type Input<'a> = Stateful<LocatingSlice<&'a str>, Context>;
pub type Parsed<T> = Result<T, Problem>;

/// A syntax error. The grammar backtracks only over single tokens, whose failures have no message.
#[derive(Debug, Default)]
pub struct Problem {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
}

impl Problem {
    pub fn new(span: Span, message: impl Into<String>) -> Problem {
        Problem { span, message: message.into(), help: None }
    }

    pub fn locate(self, text: &Text<'_>) -> InputError {
        self.help.into_iter().fold(text.error(self.span, self.message), InputError::with_help)
    }
}

impl<'a> ParserError<Input<'a>> for Problem {
    type Inner = Self;

    fn from_input(_: &Input<'a>) -> Self {
        Problem::default()
    }

    fn into_inner(self) -> Result<Self, Self> {
        Ok(self)
    }
}

pub fn input(text: &str) -> Input<'_> {
    Stateful { input: LocatingSlice::new(text), state: Context::default() }
}

/// The span from `start` to the end of the last token.
pub fn since(start: Span, input: &Input<'_>) -> Span {
    Span { start: start.start, end: input.previous_token_end() }
}

/// Skips space, comments and line ends.
pub fn blank(input: &mut Input<'_>) -> Parsed<()> {
    skip(input, true)
}

fn skip(input: &mut Input<'_>, lines: bool) -> Parsed<()> {
    let space = take_while(1.., |c: char| c.is_whitespace() && (lines || c != '\n'));
    repeat(0.., alt((space, preceded('#', till_line_ending)))).parse_next(input)
}

fn token<'a, T>(
    mut parser: impl Parser<Input<'a>, T, Problem>,
) -> impl Parser<Input<'a>, (T, Span), Problem> {
    move |input: &mut Input<'a>| {
        skip(input, input.state.bracketed)?;
        let (value, span) = parser.by_ref().with_span().parse_next(input)?;
        Ok((value, Span { start: span.start, end: span.end }))
    }
}

fn in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn letters<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    (one_of(|c: char| c.is_alphabetic() || c == '_'), take_while(0.., in_word)).take().parse_next(input)
}

/// Whether a text can name a parameter or a variable.
pub fn is_free_name(text: &str) -> bool {
    let reserved = KEYWORDS.contains(&text) || ["and", "or", "not"].contains(&text);
    letters(&mut input(text)).is_ok_and(|word| word == text) && !reserved && value::constant(text).is_none()
}

/// The next word or piece of punctuation, taking as many characters as make one.
fn lexeme<'a>(input: &mut Input<'a>) -> Parsed<Word<'a>> {
    let pair = alt(("..=", "..", "&&", "||", "<<", ">>", (one_of(b"=!<>+-*/%"), '=').take()));
    token(alt((take_while(1.., in_word), pair, any.take())))
        .map(|(text, span)| Word { text, span })
        .parse_next(input)
}

/// Takes the next token if `meaning` gives it one.
pub fn take<'a, T>(input: &mut Input<'a>, meaning: impl Fn(Word<'a>) -> Option<T>) -> Parsed<Option<T>> {
    opt(lexeme.verify_map(meaning)).parse_next(input)
}

/// Takes the next token if it is this one.
pub fn eat(input: &mut Input<'_>, text: &str) -> Parsed<bool> {
    Ok(take(input, |word| (word.text == text).then_some(()))?.is_some())
}

/// The next token, left in place; its text is empty at the end.
pub fn ahead<'a>(input: &mut Input<'a>) -> Parsed<Word<'a>> {
    let at = input.current_token_start();
    Ok(opt(peek(lexeme)).parse_next(input)?.unwrap_or(Word { text: "", span: Span { start: at, end: at } }))
}

pub fn expect(input: &mut Input<'_>, text: &str) -> Parsed<()> {
    if eat(input, text)? { Ok(()) } else { expected(input, &format!("`{text}`")) }
}

/// Fails, saying what was wanted and what is there.
pub fn expected<T>(input: &mut Input<'_>, wanted: &str) -> Parsed<T> {
    let Word { text, span } = ahead(input)?;
    let found = match text {
        "" => "the end of the text".into(),
        "\n" => "the end of the line".into(),
        _ => format!("`{}`", text.chars().take(40).collect::<String>().escape_debug()),
    };
    let help = match text {
        "=" => Some("`==` compares, and `=` assigns"),
        "/" => Some("a comment starts with `#`"),
        _ => None,
    };
    Err(Problem { span, message: format!("expected {wanted}, found {found}"), help: help.map(Into::into) })
}

pub fn end(input: &mut Input<'_>, wanted: &str) -> Parsed<()> {
    blank(input)?;
    if input.is_empty() { Ok(()) } else { expected(input, wanted) }
}

/// A name that is no keyword or constant.
pub fn name<'a>(input: &mut Input<'a>) -> Parsed<Option<Word<'a>>> {
    take(input, |word| is_free_name(word.text).then_some(word))
}

/// An argument's name and its `=`.
pub fn label<'a>(input: &mut Input<'a>) -> Parsed<Option<Word<'a>>> {
    let word = token(letters).map(|(text, span)| Word { text, span });
    opt(terminated(word, token(('=', not('='))))).parse_next(input)
}

/// A number, with its unit if it has one.
pub fn number(input: &mut Input<'_>) -> Parsed<Option<(i64, Span)>> {
    let fraction = ('.', digit1, take_while(0.., in_word));
    let unit = (space0, letters.verify(|word: &str| units::is_unit(word)));
    let digits = (digit1, take_while(0.., in_word), opt(fraction), opt(unit)).take();
    let Some((text, span)) = opt(token(digits)).parse_next(input)? else { return Ok(None) };
    units::parse(text)
        .map(|(value, _)| Some((value, span)))
        .map_err(|error| Problem::new(span, error.to_string()))
}

/// Runs a parser one level deeper.
pub fn nested<'a, T>(input: &mut Input<'a>, parser: impl FnOnce(&mut Input<'a>) -> Parsed<T>) -> Parsed<T> {
    let outer = input.state;
    if outer.depth == NESTING_MAX {
        return Err(Problem::new(ahead(input)?.span, format!("this is nested more than {NESTING_MAX} deep")));
    }
    input.state.depth += 1;
    let result = parser(input);
    input.state = outer;
    result
}

/// Runs a parser one level deeper, where line ends are space.
pub fn bracketed<'a, T>(
    input: &mut Input<'a>,
    parser: impl FnOnce(&mut Input<'a>) -> Parsed<T>,
) -> Parsed<T> {
    nested(input, |input| {
        input.state.bracketed = true;
        parser(input)
    })
}
