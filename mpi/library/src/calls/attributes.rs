//! Attributes of communicators and datatypes.

use crate::error::Result;
use crate::interface::*;
use crate::library::{LIBRARY, SHARED, lock, world};
use crate::objects::{Keyval, Owner};

pub(crate) fn create_keyval(
    language: Language,
    owner: Owner,
    copy: CopyFunction,
    delete: DeleteFunction,
    key: Out<KeyvalId>,
    state: Address,
) -> Result<()> {
    key.check()?.set(LIBRARY.keyvals.insert(Keyval { owner, language, copy, delete, state })?)
}

/// Has a new key's callbacks called in a language binding's way, which the closures give for a function's address.
pub(crate) fn rebind_keyval(
    key: KeyvalId,
    copy: impl FnOnce(Address) -> Box<CopyCall>,
    delete: impl FnOnce(Address) -> Box<DeleteCall>,
) -> Result<()> {
    let old = key.get()?;
    let copy = old.copy.as_ref().map(|&Callback { address, .. }| Callback { call: copy(address), address });
    let delete =
        old.delete.as_ref().map(|&Callback { address, .. }| Callback { call: delete(address), address });
    LIBRARY.keyvals.replace(key, Keyval { language: Language::Fortran, copy, delete, ..*old })
}

pub(crate) fn free_keyval(owner: Owner, key: InOut<KeyvalId>) -> Result<()> {
    owner.key(key.get()?)?;
    LIBRARY.keyvals.remove(key.get()?)?;
    key.set(KeyvalId::NULL)
}

fn report(found: Option<AttributeValue>, value: Out<AttributeValue>, flag: Out<bool>) -> Result<()> {
    let value = value.check()?;
    flag.set(found.is_some())?;
    found.map_or(Ok(()), |found| value.set(found))
}

fn predefined(key: PredefinedKey) -> Result<PredefinedValue> {
    Ok(match key {
        PredefinedKey::TagUpperBound => PredefinedValue::Number(crate::freedoms::tag_bound()),
        PredefinedKey::Host => PredefinedValue::Peer(Peer::Null),
        PredefinedKey::Io => PredefinedValue::Peer(Peer::Any),
        PredefinedKey::WtimeIsGlobal => PredefinedValue::Number(0),
        // `mpiexec` sets the variable for each program of a job that has several.
        PredefinedKey::ApplicationNumber => PredefinedValue::Number(
            std::env::var("RENDEZ_APPNUM").ok().and_then(|number| number.parse().ok()).unwrap_or(0),
        ),
        PredefinedKey::UniverseSize => PredefinedValue::Number(world().world_size),
        PredefinedKey::LastUsedCode => PredefinedValue::LastCode(lock(&SHARED.codes).added.len() as u32),
    })
}

pub(crate) fn comm_set(language: Language, comm: CommId, key: KeyvalId, value: Address) -> Result<()> {
    comm.get()?.attributes.set(Holder::Communicator(comm), Owner::Communicator.key(key)?, language, value)
}

pub(crate) fn comm_get(
    language: Language,
    comm: CommId,
    key: AttributeKey,
    value: Out<AttributeValue>,
    flag: Out<bool>,
) -> Result<()> {
    let comm = comm.get()?;
    let found = match key {
        AttributeKey::Made(key) => {
            comm.attributes.get(&Owner::Communicator.key(key)?, language).map(AttributeValue::Stored)
        }
        AttributeKey::Predefined(key, key_language) => {
            let language = if key_language == Language::C { language } else { key_language };
            Some(AttributeValue::Predefined(key, language, predefined(key)?))
        }
    };
    report(found, value, flag)
}

pub(crate) fn comm_delete(comm: CommId, key: KeyvalId) -> Result<()> {
    comm.get()?.attributes.delete(Holder::Communicator(comm), &Owner::Communicator.key(key)?)
}

pub(crate) fn type_set(language: Language, datatype: TypeId, key: KeyvalId, value: Address) -> Result<()> {
    datatype.get()?.attributes.set(Holder::Datatype(datatype), Owner::Datatype.key(key)?, language, value)
}

pub(crate) fn type_get(
    language: Language,
    datatype: TypeId,
    key: KeyvalId,
    value: Out<AttributeValue>,
    flag: Out<bool>,
) -> Result<()> {
    report(
        datatype.get()?.attributes.get(&Owner::Datatype.key(key)?, language).map(AttributeValue::Stored),
        value,
        flag,
    )
}

pub(crate) fn type_delete(datatype: TypeId, key: KeyvalId) -> Result<()> {
    datatype.get()?.attributes.delete(Holder::Datatype(datatype), &Owner::Datatype.key(key)?)
}
