//! Writes runs of statements whose numbers go up in equal steps as loops.

/// The most statements in a loop's body, and the fewest turns that are worth a loop.
const BODY_MAX: usize = 4;
const TURNS_MIN: usize = 4;

/// A statement, with its numbers apart.
#[derive(Clone, Debug)]
pub(super) struct Line {
    /// It has a [`Line::HOLE`] for each number.
    pub template: String,
    pub numbers: Vec<i64>,
}

impl Line {
    pub const HOLE: &str = "@";

    /// With each number as an expression in `i`, which is 0 here and 1 in the `next` turn.
    fn text(&self, next: &Line) -> String {
        let numbers =
            self.numbers.iter().zip(&next.numbers).map(|(&first, &second)| match (first, second - first) {
                (_, 0) => first.to_string(),
                (0, 1) => "i".into(),
                (_, 1) => format!("{first} + i"),
                (_, step) => format!("{first} + {step} * i"),
            });
        let pieces = self.template.split(Line::HOLE).zip(numbers.chain([String::new()]));
        pieces.map(|(text, number)| text.to_owned() + &number).collect()
    }
}

/// How many turns a loop over the first `body` of these lines could make.
fn turns(lines: &[Line], body: usize) -> usize {
    let continues = |&at: &usize| {
        let (line, before) = (&lines[at], &lines[at - body]);
        let is_in_step = |earliest: &Line| {
            let numbers = line.numbers.iter().zip(&before.numbers).zip(&earliest.numbers);
            numbers.into_iter().all(|((third, second), first)| third - second == second - first)
        };
        line.template == before.template && at.checked_sub(2 * body).is_none_or(|it| is_in_step(&lines[it]))
    };
    1 + (body..lines.len()).take_while(continues).count() / body
}

/// The lines, each indented by `indent`. `head` gives what opens a loop of so many turns, up to its brace.
pub(super) fn write(mut lines: &[Line], indent: &str, head: impl Fn(usize) -> String) -> String {
    let mut text = String::new();
    while let Some(first) = lines.first() {
        let longest =
            (1..=BODY_MAX).map(|body| (body, turns(lines, body))).find(|&(_, turns)| turns >= TURNS_MIN);
        let (body, turns) = longest.unwrap_or((1, 1));
        if turns == 1 {
            text += &format!("{indent}{}\n", first.text(first));
        } else {
            text += &format!("{indent}{} {{\n", head(turns));
            text.extend((0..body).map(|at| format!("{indent}  {}\n", lines[at].text(&lines[at + body]))));
            text += &format!("{indent}}}\n");
        }
        lines = &lines[body * turns..];
    }
    text
}
