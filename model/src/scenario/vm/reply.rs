//! What a reply does to a rank's variables.

use super::{Ran, Trap, memory::Memory};
use crate::scenario::builtins::{Field, NO_PROCESS};
use crate::scenario::code::{Array, Cell, Code, Operand, Part, Place, Register, Take};
use crate::scenario::value::{NULL, is_number};
use crate::{Done, Reply, Request, Status};

impl Memory {
    pub(super) fn retire(&mut self, code: &Code, places: &[Place], reply: &Reply<'_>) -> Ran<()> {
        let Reply::Done(completed) = reply else { return Ok(()) };
        completed.iter().for_each(|done| self.close(done.request));
        match *places {
            [Place::Array(array)] => {
                completed.iter().try_for_each(|done| self.store(code, array, done.index.into(), NULL))
            }
            // Only a wait for all of them lists an array beside something else.
            _ if places.iter().any(|place| matches!(place, Place::Array(_))) => {
                places.iter().try_for_each(|&place| self.nullify(code, place))
            }
            _ => completed.iter().try_for_each(|done| self.nullify(code, places[done.index as usize])),
        }
    }

    fn nullify(&mut self, code: &Code, place: Place) -> Ran<()> {
        match place {
            Place::Register(register) => self.set(register, NULL),
            Place::Element(array, index) => self.store(code, array, self.get(index), NULL)?,
            Place::Array(array) => self.clear(array),
        }
        Ok(())
    }

    pub(super) fn unclaim(&mut self, register: Register, reply: &Reply<'_>) {
        let claim = self.get(Operand::Register(register));
        if *reply == Reply::NotYet && claim != NO_PROCESS {
            self.close(Request(claim as u32));
            self.set(register, NULL);
        }
    }

    pub(super) fn take(&mut self, code: &Code, take: &Take, reply: &Reply<'_>) -> Ran<()> {
        for &Part { field, list, cell } in &code.statuses[take.status] {
            let offered = take.offered.contains(&list.unwrap_or(field));
            let value = match (field, list, cell) {
                (_, Some(_), Cell::Array(array)) => {
                    self.clear(array);
                    if offered && list == Some(Field::Values) {
                        self.take_values(code, array, reply)?;
                    } else if offered {
                        self.take_list(code, array, field, take.offered.contains(&Field::Indices), reply)?;
                    }
                    continue;
                }
                _ if !offered => field.blank(),
                (Field::Claim, ..) => self.get(take.claim),
                _ => self.of_reply(field, reply)?,
            };
            match (cell, take.index) {
                (Cell::Register(register), _) => self.set(register, value),
                (Cell::Array(array), Some(index)) => self.store(code, array, self.get(index), value)?,
                (Cell::Array(_), None) => unreachable!("an array of statuses is assigned by element"),
            }
        }
        Ok(())
    }

    /// As in MPI, a list is `packed` beside `indices`, and else in the order of the requests.
    fn take_list(
        &mut self,
        code: &Code,
        array: Array,
        field: Field,
        packed: bool,
        reply: &Reply<'_>,
    ) -> Ran<()> {
        let Reply::Done(completed) = reply else { return Ok(()) };
        (0..).zip(completed.iter()).try_for_each(|(nth, done)| {
            self.store(code, array, if packed { nth } else { done.index.into() }, self.of_done(field, done)?)
        })
    }

    #[inline(never)]
    fn take_values(&mut self, code: &Code, array: Array, reply: &Reply<'_>) -> Ran<()> {
        // The highest index goes first, so that the array grows once.
        (0..self.gathered(reply).len())
            .rev()
            .try_for_each(|rank| self.store(code, array, rank as i64, self.gathered(reply)[rank]))
    }

    fn of_reply(&self, field: Field, reply: &Reply<'_>) -> Ran<i64> {
        match (field, reply) {
            (Field::Found, _) => Ok((*reply != Reply::NotYet).into()),
            (Field::Count, Reply::NotYet) => Ok(0),
            (Field::Count, Reply::Done(completed)) if !completed.is_empty() => Ok(completed.len() as i64),
            (_, &Reply::Found(message)) => self.of_status(field, &Status { message, ..Status::default() }),
            // The last is the only one, or the receive of a `sendrecv`.
            (_, Reply::Done(completed)) => {
                completed.last().map_or(Ok(field.blank()), |done| self.of_done(field, done))
            }
            _ => Ok(field.blank()),
        }
    }

    fn of_done(&self, field: Field, done: &Done) -> Ran<i64> {
        match field {
            Field::Index => Ok(done.index.into()),
            // The value of a collective that gathers is a checksum, which only the monitor understands.
            Field::Value if !self.results_of(done.request).is_empty() => Ok(field.blank()),
            _ => self.of_status(field, &done.status),
        }
    }

    fn of_status(&self, field: Field, status: &Status) -> Ran<i64> {
        Ok(match (field, status.message) {
            (Field::Source, Some(message)) => self.source_of(&message).into(),
            (Field::Source, None) if !status.cancelled => NULL,
            (Field::Tag, Some(message)) => message.tag.0.into(),
            (Field::Size, Some(message)) => message.size as i64,
            (Field::Value, _) if is_number(status.value) => status.value,
            (Field::Value, _) => {
                return Err(Trap::error("overflow of a 64-bit integer in the value received"));
            }
            (Field::Cancelled, _) => status.cancelled.into(),
            _ => field.blank(),
        })
    }
}
