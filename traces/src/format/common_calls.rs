//! Decodes the commonest calls in place: sends, receives, waits and computations.
//!
//! The format is what postcard makes of a [`Record`]. Postcard's decoder copies a call once for each enum around it,
//! which takes longer than simulating the call. It still decodes all other records, and judges all damaged ones. A test
//! holds the two decoders to the same results.

use super::Record;
use rendez_model::{
    Area, Call, Comm, Event, Mode, Operation, Pattern, Quorum, Rank, RecvCall, Request, SendCall, Site,
    Source, Tag,
};

/// Decodes the first entry of `bytes` into `record`, if it is one of these calls. Returns the time since the entry
/// before, and the bytes that follow. Otherwise `record` may hold anything.
#[inline(always)]
pub(super) fn decode<'a>(bytes: &'a [u8], record: &mut Record<'static>) -> Option<(u64, &'a [u8])> {
    // Each variant is stored as its position in its enum.
    const EVENT: u8 = 0;
    const CALLED: u8 = 0;
    const START: u8 = 0;
    const BLOCK: u8 = 1;
    const WAIT: u8 = 3;
    const COMPUTE: u8 = 10;
    const SEND: u8 = 0;
    const RECV: u8 = 1;

    let mut input = Input(bytes);
    let later_ns = input.number()?;
    let [EVENT, CALLED, variant, ref rest @ ..] = *input.0 else { return None };
    input.0 = rest;
    // Each case writes the record itself, so that the call is not built elsewhere and copied.
    macro_rules! called {
        ($call:expr) => {
            *record = Record::Event(Event::Called($call, Site(input.small()?)))
        };
    }
    match variant {
        START | BLOCK => match (variant, input.byte()?) {
            (START, SEND) => called!(Call::Start(Operation::Send(input.send()?))),
            (START, RECV) => called!(Call::Start(Operation::Recv(input.receive()?))),
            (BLOCK, SEND) => called!(Call::Block(Operation::Send(input.send()?))),
            (BLOCK, RECV) => called!(Call::Block(Operation::Recv(input.receive()?))),
            _ => return None,
        },
        WAIT => called!(Call::Wait {
            requests: input.requests()?.into(),
            quorum: input.one_of(&[Quorum::All, Quorum::Any, Quorum::Some])?,
            blocking: input.flag()?,
        }),
        COMPUTE => called!(Call::Compute(input.number()?)),
        _ => return None,
    }
    Some((later_ns, input.0))
}

/// The bytes that are left.
struct Input<'a>(&'a [u8]);

impl Input<'_> {
    #[inline(always)]
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// A number in at most so many bytes, each with seven of its bits.
    #[inline(always)]
    fn varint(&mut self, bytes_max: u32) -> Option<u64> {
        let mut number = 0;
        for place in 0..bytes_max {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << (7 * place);
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    /// A `u64` of up to 42 bits.
    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        self.varint(6)
    }

    #[inline(always)]
    fn small(&mut self) -> Option<u32> {
        self.varint(5)?.try_into().ok()
    }

    #[inline(always)]
    fn one_of<T: Copy>(&mut self, variants: &[T]) -> Option<T> {
        variants.get(usize::from(self.byte()?)).copied()
    }

    /// A `bool`, or whether an `Option` has a value.
    #[inline(always)]
    fn flag(&mut self) -> Option<bool> {
        self.byte().filter(|&byte| byte <= 1).map(|byte| byte == 1)
    }

    #[inline(always)]
    fn area(&mut self) -> Option<Option<Area>> {
        Some(if self.flag()? { Some(Area(self.varint(3)?.try_into().ok()?)) } else { None })
    }

    #[inline(always)]
    fn send(&mut self) -> Option<SendCall> {
        Some(SendCall {
            request: Request(self.small()?),
            mode: self.one_of(&[Mode::Standard, Mode::Synchronous, Mode::Buffered, Mode::Ready])?,
            to: if self.flag()? { Some(Rank(self.small()?)) } else { None },
            comm: Comm(self.small()?),
            tag: Tag(self.small()?),
            size: self.number()?,
            value: self.number().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))?,
            area: self.area()?,
        })
    }

    #[inline(always)]
    fn receive(&mut self) -> Option<RecvCall> {
        let request = Request(self.small()?);
        let from = match self.byte()? {
            0 => Source::Rank(Rank(self.small()?)),
            1 => Source::Any,
            2 => Source::Null,
            _ => return None,
        };
        let comm = Comm(self.small()?);
        let tag = if self.flag()? { Some(Tag(self.small()?)) } else { None };
        Some(RecvCall {
            request,
            pattern: Pattern { from, comm, tag },
            room: self.number()?,
            area: self.area()?,
        })
    }

    #[inline(always)]
    fn requests(&mut self) -> Option<Vec<Request>> {
        // A damaged length must not ask for more memory than the bytes could fill.
        let len = Some(self.small()? as usize).filter(|&len| len <= self.0.len())?;
        let mut requests = Vec::with_capacity(len);
        for _ in 0..len {
            requests.push(Request(self.small()?));
        }
        Some(requests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The encoded entries of calls with every variant of every field.
    fn entries() -> Vec<Vec<u8>> {
        let mut operations = Vec::new();
        for (number, mode, from) in [
            (0, Mode::Standard, Source::Any),
            (1, Mode::Synchronous, Source::Null),
            (300, Mode::Buffered, Source::Rank(Rank(7))),
            (u32::MAX - 2, Mode::Ready, Source::Rank(Rank(u32::MAX))),
        ] {
            let (request, comm, tag) = (Request(number), Comm(number + 1), Tag(number + 2));
            let (area, size) = ((number > 1).then_some(Area(number as u16)), u64::from(number) << 5);
            let (to, value) = ((number > 0).then_some(Rank(number / 2)), 5 - i64::from(number));
            let pattern = Pattern { from, comm, tag: (number > 0).then_some(tag) };
            operations.push(Operation::Send(SendCall { request, mode, to, comm, tag, size, value, area }));
            operations.push(Operation::Recv(RecvCall { request, pattern, room: size, area }));
        }
        let waits = [(Quorum::All, 0), (Quorum::Any, 1), (Quorum::Some, 3)].map(|(quorum, len)| Call::Wait {
            requests: [Request(200), Request::NULL, Request(1)][..len].to_vec().into(),
            quorum,
            blocking: len > 0,
        });
        let calls = operations.into_iter().flat_map(|it| [Call::Start(it), Call::Block(it)]);
        let calls = calls.chain(waits).chain([Call::Compute(1 << 40)]);
        let encode =
            |(nth, call)| postcard::to_stdvec(&(nth << 9, Record::Event(Event::Called(call, Site(131)))));
        (0_u64..).zip(calls).map(encode).collect::<Result<_, _>>().unwrap()
    }

    /// Whether the bytes are decoded here. If they are, postcard must agree.
    fn is_decoded(bytes: &[u8]) -> bool {
        let mut record = Record::Gone;
        let Some((later_ns, rest)) = decode(bytes, &mut record) else { return false };
        assert_eq!(Ok(((later_ns, record), rest)), postcard::take_from_bytes(bytes), "{bytes:?}");
        true
    }

    #[test]
    fn every_common_call_is_decoded_as_postcard_decodes_it() {
        assert!(entries().iter().all(|entry| is_decoded(entry)));
    }

    #[test]
    fn a_cut_or_altered_call_is_decoded_as_postcard_decodes_it_or_not_at_all() {
        for entry in entries() {
            for at in 0..entry.len() {
                assert!(!is_decoded(&entry[..at]));
                let mut altered = [&entry[..], &[1; 8]].concat();
                for byte in 0..=u8::MAX {
                    altered[at] = byte;
                    is_decoded(&altered);
                }
            }
        }
    }
}
