//! A rank's registers, arrays, open requests and communicators, and their stored form.

use super::{Ran, Trap, collective::CollectiveState};
use crate::scenario::code::{Array, Cell, Code, Named, Operand, Place, RANK, Register};
use crate::scenario::value::{self, ANY, NULL};
use crate::{Rank, Reader, Request, Slots, State, Variable, Writer, units::format_count};

/// The most open requests: one for each rank of the largest job. A loop that forgets to wait ends here.
const OPEN_MAX: u32 = 1 << 20;

/// The most elements of one array that a counterexample follows.
const ELEMENTS_SHOWN_MAX: usize = 256;

#[derive(Clone, Debug)]
pub struct Memory {
    registers: Box<[i64]>,
    /// Past its end, an array reads as its blank.
    arrays: Box<[Vec<i64>]>,
    /// The requests that outlive their calls, leaked ones included. At most one place holds each.
    open: Slots<()>,
    /// The list that the current wait borrows.
    pub listed: Vec<Request>,
    /// `None` until the first collective, to keep other ranks small.
    pub collectives: Option<Box<CollectiveState>>,
}

impl Memory {
    pub fn new(code: &Code, rank: Rank) -> Memory {
        let mut registers: Box<[i64]> = code.registers.as_slice().into();
        registers[usize::from(RANK)] = rank.0.into();
        Memory {
            registers,
            arrays: vec![Vec::new(); code.arrays.len()].into(),
            open: Slots::default(),
            listed: Vec::new(),
            collectives: None,
        }
    }

    #[inline]
    pub fn get(&self, operand: Operand) -> i64 {
        match operand {
            Operand::Register(register) => self.registers[usize::from(register)],
            Operand::Constant(value) => value,
        }
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: i64) {
        self.registers[usize::from(register)] = value;
    }

    #[inline]
    pub fn load(&self, code: &Code, array: Array, index: i64) -> Ran<i64> {
        let array = usize::from(array);
        Ok(self.arrays[array].get(position(index)?).copied().unwrap_or(code.arrays[array]))
    }

    #[inline]
    pub fn store(&mut self, code: &Code, array: Array, index: i64, value: i64) -> Ran<()> {
        let (array, index) = (usize::from(array), position(index)?);
        if index >= self.arrays[array].len() {
            self.grow(code, array, index)?;
        }
        self.arrays[array][index] = value;
        Ok(())
    }

    #[cold]
    fn grow(&mut self, code: &Code, array: usize, index: usize) -> Ran<()> {
        let others = self.arrays.iter().map(Vec::len).sum::<usize>() - self.arrays[array].len();
        if index.saturating_add(others) >= code.elements_max {
            let limit = format_count(code.elements_max as u64);
            return Err(Trap::error(format!(
                "index {index} takes this rank's arrays past their limit of {limit} elements"
            )));
        }
        self.arrays[array].resize(index + 1, code.arrays[array]);
        Ok(())
    }

    pub fn prefetch(&self, depth: u32) {
        if depth == 0 {
            crate::prefetch(&*self.registers);
            crate::prefetch(&*self.arrays);
            crate::prefetch(&self.listed[..]);
            self.open.prefetch();
            if let Some(state) = &self.collectives {
                crate::prefetch(&**state);
            }
        } else {
            if let Some(state) = &self.collectives {
                state.prefetch();
            }
            self.arrays.iter().for_each(|array| crate::prefetch(&array[..]));
        }
    }

    pub fn variables(&self, code: &Code) -> Vec<Variable> {
        let mut variables = Vec::new();
        for Named { cell, before_index, after_index } in &code.variables {
            let mut add = |index: String, value| {
                variables.push(Variable {
                    name: format!("{before_index}{index}{after_index}"),
                    value: value::show(value),
                })
            };
            match *cell {
                Cell::Register(register) => add(String::new(), self.get(Operand::Register(register))),
                Cell::Array(array) => {
                    let elements = self.arrays[usize::from(array)].iter().take(ELEMENTS_SHOWN_MAX);
                    elements.enumerate().for_each(|(index, &value)| add(format!("[{index}]"), value));
                }
            }
        }
        variables
    }

    pub fn clear(&mut self, array: Array) {
        self.arrays[usize::from(array)].clear();
    }

    /// Fills `listed` with the requests in these places. An array ends at its last request, so the list
    /// does not depend on how long the array once was.
    pub fn list(&mut self, code: &Code, places: &[Place]) -> Ran<()> {
        let request = |value| if value == NULL { Request::NULL } else { Request(value as u32) };
        self.listed.clear();
        for &place in places {
            match place {
                Place::Register(register) => self.listed.push(request(self.get(Operand::Register(register)))),
                Place::Element(array, index) => {
                    self.listed.push(request(self.load(code, array, self.get(index))?))
                }
                Place::Array(array) => {
                    let values = &mut self.arrays[usize::from(array)];
                    values.truncate(trimmed(values, NULL).len());
                    self.listed.extend(values.iter().copied().map(request));
                }
            }
        }
        Ok(())
    }

    /// Takes the lowest free request.
    #[inline(always)]
    pub fn open(&mut self) -> Ran<Request> {
        match self.open.insert(()) {
            OPEN_MAX.. => Err(Trap::error(format!(
                "more than {} requests are open; is a `wait` missing?",
                format_count(OPEN_MAX.into())
            ))),
            number => Ok(Request(number)),
        }
    }

    #[inline]
    pub fn close(&mut self, request: Request) {
        self.open.remove(request.0);
    }

    /// Writes what is live at an operation. The name of a rank is written as a [`Rank`], so that it can be changed.
    pub fn encode(&self, code: &Code, at: usize, out: &mut Writer) {
        self.open.encode(out);
        if code.job_splits {
            out.each(self.collectives.iter().flat_map(|state| &state.communicators));
        }
        for bit in code.live[at].ones() {
            let is_name = holds_name(code, at, bit);
            let put = |value: i64, out: &mut Writer| match u32::try_from(value) {
                Ok(rank) if is_name && rank < code.ranks => out.put(&Ok::<_, i64>(Rank(rank))),
                _ if is_name => out.put(&Err::<Rank, _>(shorten(value))),
                _ => out.put(&shorten(value)),
            };
            let Some(array) = bit.checked_sub(self.registers.len()) else {
                put(self.registers[bit], out);
                continue;
            };
            let values = trimmed(&self.arrays[array], code.arrays[array]);
            out.put(&values.len());
            values.iter().for_each(|&value| put(value, out));
        }
    }

    pub fn decode(&mut self, code: &Code, at: usize, from: &mut Reader<'_>) {
        self.open.decode(from);
        if let Some(state) = &mut self.collectives {
            state.results.clear();
        }
        if code.job_splits {
            self.collectives.get_or_insert_default().restore(from.each().collect());
        }
        self.arrays.iter_mut().for_each(Vec::clear);
        for bit in code.live[at].ones() {
            let get = |from: &mut Reader<'_>| match holds_name(code, at, bit) {
                true => from.get::<Result<Rank, i64>>().map_or_else(shorten, |rank| rank.0.into()),
                false => shorten(from.get()),
            };
            match bit.checked_sub(self.registers.len()) {
                None => self.registers[bit] = get(from),
                Some(array) => self.arrays[array].extend((0..from.get::<usize>()).map(|_| get(from))),
            }
        }
    }
}

fn holds_name(code: &Code, at: usize, bit: usize) -> bool {
    code.names.get(at).is_some_and(|names| names.contains(bit))
}

#[inline]
fn position(index: i64) -> Ran<usize> {
    usize::try_from(index).map_err(|_| {
        Trap::error(format!("an index must be 0 or more, but this one is {}", value::show(index)))
    })
}

fn trimmed(values: &[i64], blank: i64) -> &[i64] {
    &values[..values.iter().rposition(|&value| value != blank).map_or(0, |last| last + 1)]
}

/// Swaps `any` and `null`, which are common, with two rare numbers that encode in one byte. It undoes itself.
#[inline]
fn shorten(value: i64) -> i64 {
    match value {
        ANY => -63,
        NULL => -64,
        -63 => ANY,
        -64 => NULL,
        _ => value,
    }
}
