//! Info objects, and the hints in them. These calls are thread-safe.

use crate::error::Result;
use crate::interface::*;
use crate::library::{SHARED, lock};
use crate::objects::{Hints, Info, InfoObject};
use crate::origin::Origin;

/// Checks the hints that are given to a call.
pub(super) fn check_hints(info: InfoId) -> Result<()> {
    if info == InfoId::NULL { Ok(()) } else { with(info, |_| ()) }
}

/// A communicator's hints, after those in `info` have been added to the `earlier` ones.
pub(super) fn hints(info: InfoId, mut earlier: Hints) -> Result<Hints> {
    if info != InfoId::NULL {
        with(info, |info| {
            for (key, value) in info {
                if let Some(&(_, hint)) = Hints::KEYS.iter().find(|(known, _)| known.as_bytes() == key) {
                    earlier.set(hint, value.trim_ascii() == b"true");
                }
            }
        })?;
    }
    Ok(earlier)
}

/// The value of one of the hints that are given to a call.
pub(super) fn hint(info: InfoId, key: &str) -> Result<Option<Vec<u8>>> {
    let value = if info == InfoId::NULL { None } else { look_up(info, key.as_bytes(), &Discard)? };
    Ok(value.map(|value| value.trim_ascii().into()))
}

fn with<R>(info: InfoId, body: impl FnOnce(&mut Info) -> R) -> Result<R> {
    lock(&SHARED.infos).get_mut(info).map(|object| body(&mut object.pairs))
}

pub(super) fn publish(function: &'static str, pairs: Info, out: Out<InfoId>) -> Result<()> {
    let object = InfoObject { pairs, origin: Some(Origin::here(function)) };
    out.check()?.set(lock(&SHARED.infos).insert(object)?)
}

fn read_key(key: In<u8>, InfoLimits { key_bytes, .. }: InfoLimits) -> Result<Vec<u8>> {
    let key = key.text()?;
    ensure!((1..=key_bytes).contains(&key.len()), ERR_INFO_KEY, "a key has 1 to {key_bytes} bytes");
    Ok(key)
}

/// A key's value, of which `flag` is told whether there is one.
fn look_up(info: InfoId, key: &[u8], flag: Out<bool>) -> Result<Option<Vec<u8>>> {
    let value =
        with(info, |info| info.iter().find(|(known, _)| known == key).map(|(_, value)| value.clone()))?;
    flag.set(value.is_some()).map(|()| value)
}

pub(crate) fn create(info: Out<InfoId>) -> Result<()> {
    publish("MPI_Info_create", Info::default(), info)
}

pub(crate) fn dup(info: InfoId, duplicate: Out<InfoId>) -> Result<()> {
    publish("MPI_Info_dup", with(info, |info| info.clone())?, duplicate)
}

pub(crate) fn free(info: InOut<InfoId>) -> Result<()> {
    lock(&SHARED.infos).remove(info.get()?)?;
    info.set(InfoId::NULL)
}

pub(crate) fn set(info: InfoId, key: In<u8>, value: In<u8>, limits: InfoLimits) -> Result<()> {
    let (key, value, most) = (read_key(key, limits)?, value.text()?, limits.value_bytes);
    ensure!(value.len() <= most, ERR_INFO_VALUE, "a value has at most {most} bytes");
    with(info, |info| match info.iter_mut().find(|(known, _)| *known == key) {
        Some((_, old)) => *old = value,
        None => info.push((key, value)),
    })
}

pub(crate) fn delete(info: InfoId, key: In<u8>, limits: InfoLimits) -> Result<()> {
    let key = read_key(key, limits)?;
    let removed = with(info, |info| info.extract_if(.., |(known, _)| *known == key).count())?;
    ensure!(removed > 0, ERR_INFO_NOKEY, "there is no key `{}`", key.escape_ascii());
    Ok(())
}

pub(crate) fn get(
    info: InfoId,
    key: In<u8>,
    len_max: usize,
    value: Out<u8>,
    flag: Out<bool>,
    limits: InfoLimits,
) -> Result<()> {
    look_up(info, &read_key(key, limits)?, flag)?
        .map_or(Ok(()), |text| value.text(len_max + 1, &text).map(drop))
}

pub(crate) fn get_string(
    info: InfoId,
    key: In<u8>,
    room: InOut<i64>,
    value: Out<u8>,
    flag: Out<bool>,
    limits: InfoLimits,
) -> Result<()> {
    let Some(text) = look_up(info, &read_key(key, limits)?, flag)? else { return Ok(()) };
    if let Ok(room @ 1..) = usize::try_from(room.get()?) {
        value.text(room, &text)?;
    }
    room.set(text.len() as i64 + 1)
}

pub(crate) fn get_valuelen(
    info: InfoId,
    key: In<u8>,
    len: Out<usize>,
    flag: Out<bool>,
    limits: InfoLimits,
) -> Result<()> {
    look_up(info, &read_key(key, limits)?, flag)?.map_or(Ok(()), |text| len.set(text.len()))
}

pub(crate) fn get_nkeys(info: InfoId, count: Out<usize>) -> Result<()> {
    count.set(with(info, |info| info.len())?)
}

pub(crate) fn get_nthkey(info: InfoId, n: i32, key: Out<u8>) -> Result<()> {
    let found = with(info, |info| info.get(n as usize).map(|(key, _)| key.clone()))?;
    // The caller has room for the longest key that can be set.
    key.text(usize::MAX, &found.ok_or_else(|| error!(ERR_ARG, "there is no key number {n}"))?).map(drop)
}
