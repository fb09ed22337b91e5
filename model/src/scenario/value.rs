//! The language's one type of value, and its operators.

/// `MPI_ANY_SOURCE` and `MPI_ANY_TAG`. No arithmetic yields it, so `rank - 1` is never a wildcard by accident.
pub const ANY: i64 = i64::MIN;

/// `MPI_PROC_NULL` and `MPI_REQUEST_NULL`.
pub const NULL: i64 = i64::MIN + 1;

/// `MPI_UNDEFINED`.
pub const UNDEFINED: i64 = -1;

/// Whether a value is neither [`ANY`] nor [`NULL`].
#[inline]
pub fn is_number(value: i64) -> bool {
    value > NULL
}

/// A value as a program would write it.
pub fn show(value: i64) -> String {
    match value {
        ANY => "any".into(),
        NULL => "null".into(),
        _ => value.to_string(),
    }
}

/// The value of a built-in constant, in any case and with or without `MPI_`.
pub fn constant(word: &str) -> Option<i64> {
    let word = word.to_ascii_lowercase();
    match word.strip_prefix("mpi_").unwrap_or(&word) {
        "any" | "any_source" | "any_tag" => Some(ANY),
        "null" | "proc_null" | "request_null" => Some(NULL),
        "undefined" => Some(UNDEFINED),
        "true" => Some(1),
        "false" | "comm_world" => Some(0),
        _ => None,
    }
}

/// An operation on two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    BitAnd,
    BitOr,
    BitXor,
    Min,
    Max,
}

impl Operator {
    /// How it is written.
    pub fn symbol(self) -> &'static str {
        const SYMBOLS: [&str; 18] = [
            "==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^", "min",
            "max",
        ];
        SYMBOLS[self as usize]
    }

    pub fn compares(self) -> bool {
        use Operator::*;
        matches!(self, Eq | Ne | Lt | Le | Gt | Ge)
    }

    /// The result, if there is one; else see [`Operator::failure`]. Comparisons always have one.
    #[inline(always)]
    pub fn apply(self, a: i64, b: i64) -> Option<i64> {
        let result = match self {
            Operator::Eq => return Some((a == b).into()),
            Operator::Ne => return Some((a != b).into()),
            Operator::Lt => return Some((a < b).into()),
            Operator::Le => return Some((a <= b).into()),
            Operator::Gt => return Some((a > b).into()),
            Operator::Ge => return Some((a >= b).into()),
            Operator::Add => a.checked_add(b)?,
            Operator::Sub => a.checked_sub(b)?,
            Operator::Mul => a.checked_mul(b)?,
            // Euclidean, so that `(rank - 1) % ranks` is a rank.
            Operator::Div => a.checked_div_euclid(b)?,
            Operator::Rem => a.checked_rem_euclid(b)?,
            Operator::Shl => a.checked_mul(2i64.checked_pow(b.try_into().ok()?)?)?,
            Operator::Shr => a.checked_shr(b.try_into().ok()?)?,
            Operator::BitAnd => a & b,
            Operator::BitOr => a | b,
            Operator::BitXor => a ^ b,
            Operator::Min => a.min(b),
            Operator::Max => a.max(b),
        };
        is_number(result.min(a).min(b)).then_some(result)
    }

    /// Why [`Operator::apply`] gave nothing.
    #[cold]
    pub fn failure(self, a: i64, b: i64) -> String {
        let cause = match self {
            _ if !is_number(a.min(b)) => "arithmetic on something that is not a number",
            Operator::Div | Operator::Rem => "division by zero",
            Operator::Shl | Operator::Shr if !(0..64).contains(&b) => "a shift must be from 0 to 63 bits",
            _ => "overflow of a 64-bit integer",
        };
        format!("{cause}: {} {} {}", show(a), self.symbol(), show(b))
    }
}
