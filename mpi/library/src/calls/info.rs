//! Info objects. The library keeps them for the program, and takes no hint from them.

use crate::abi::*;
use crate::error::Result;
use crate::library::LIBRARY;
use crate::objects::Info;

/// Checks the hints that are given to a call.
pub(super) fn hints(info: InfoId) -> Result<()> {
    if info == INFO_NULL { Ok(()) } else { info.get().map(drop) }
}

pub(super) fn publish(info: Info, out: Out<InfoId>) -> Result<()> {
    out.check()?.set(InfoId(LIBRARY.infos.insert(info)?))
}

fn checked(key: In<u8>) -> Result<Vec<u8>> {
    let key = key.text()?;
    ensure!(
        (1..=MAX_INFO_KEY as usize).contains(&key.len()),
        ERR_INFO_KEY,
        "a key has 1 to {MAX_INFO_KEY} bytes"
    );
    Ok(key)
}

fn look_up(info: InfoId, key: In<u8>, flag: Out<i32>, found: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
    let value = info.get()?.value(&checked(key)?);
    flag.flag(value.is_some())?;
    value.map_or(Ok(()), |value| found(&value))
}

calls! {
    #[anytime]
    fn MPI_Info_create(info: Out<InfoId>) {
        publish(Info::default(), info)
    }

    #[anytime]
    fn MPI_Info_dup(info: InfoId, newinfo: Out<InfoId>) {
        publish(Info::clone(&*info.get()?), newinfo)
    }

    #[anytime]
    fn MPI_Info_free(info: Out<InfoId>) {
        LIBRARY.infos.remove(info.get()?.0).and_then(|()| info.set(INFO_NULL))
    }

    #[anytime]
    fn MPI_Info_set(info: InfoId, key: In<u8>, value: In<u8>) {
        let (info, key, value) = (info.get()?, checked(key)?, value.text()?);
        ensure!(value.len() <= MAX_INFO_VAL as usize, ERR_INFO_VALUE, "a value has at most {MAX_INFO_VAL} bytes");
        let entries = &mut *info.0.borrow_mut();
        match entries.iter_mut().find(|entry| entry.0 == key) {
            Some(entry) => entry.1 = value,
            None => entries.push((key, value)),
        }
        Ok(())
    }

    #[anytime]
    fn MPI_Info_delete(info: InfoId, key: In<u8>) {
        let (info, key) = (info.get()?, checked(key)?);
        ensure!(info.value(&key).is_some(), ERR_INFO_NOKEY, "there is no key `{}`", key.escape_ascii());
        info.0.borrow_mut().retain(|entry| entry.0 != key);
        Ok(())
    }

    #[anytime]
    fn MPI_Info_get(info: InfoId, key: In<u8>, valuelen: i32, value: Out<u8>, flag: Out<i32>) {
        length(valuelen)?;
        look_up(info, key, flag, |text| value.text(valuelen.saturating_add(1), text).map(drop))
    }

    #[anytime]
    fn MPI_Info_get_string(info: InfoId, key: In<u8>, buflen: Out<i32>, value: Out<u8>, flag: Out<i32>) {
        look_up(info, key, flag, |text| {
            if buflen.get()? > 0 {
                value.text(buflen.get()?, text)?;
            }
            buflen.set(text.len() as i32 + 1)
        })
    }

    #[anytime]
    fn MPI_Info_get_valuelen(info: InfoId, key: In<u8>, valuelen: Out<i32>, flag: Out<i32>) {
        look_up(info, key, flag, |text| valuelen.set(text.len() as i32))
    }

    #[anytime]
    fn MPI_Info_get_nkeys(info: InfoId, nkeys: Out<i32>) {
        nkeys.set(info.get()?.0.borrow().len() as i32)
    }

    #[anytime]
    fn MPI_Info_get_nthkey(info: InfoId, n: i32, key: Out<u8>) {
        let entry = info.get()?.0.borrow().get(n as usize).cloned();
        key.text(MAX_INFO_KEY + 1, &entry.ok_or_else(|| error!(ERR_ARG, "there is no key number {n}"))?.0).map(drop)
    }
}
