//! Attributes of communicators and datatypes.

use crate::error::Result;
use crate::interface::*;
use crate::library::{LIBRARY, SHARED, lock};
use crate::objects::{Keyval, Owner};

pub(crate) fn create_keyval(
    owner: Owner,
    copy: CopyFunction,
    delete: DeleteFunction,
    key: Out<KeyvalId>,
    state: Address,
) -> Result<()> {
    key.check()?.set(LIBRARY.keyvals.insert(Keyval { owner, copy, delete, state })?)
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
        PredefinedKey::WtimeIsGlobal | PredefinedKey::ApplicationNumber => PredefinedValue::Number(0),
        PredefinedKey::UniverseSize => PredefinedValue::Number(CommId::WORLD.get()?.group.len()),
        PredefinedKey::LastUsedCode => PredefinedValue::LastCode(lock(&SHARED.codes).added.len() as u32),
    })
}

pub(crate) fn comm_set(comm: CommId, key: KeyvalId, value: Address) -> Result<()> {
    comm.get()?.attributes.set(Holder::Communicator(comm), Owner::Communicator.key(key)?, value)
}

pub(crate) fn comm_get(
    comm: CommId,
    key: AttributeKey,
    value: Out<AttributeValue>,
    flag: Out<bool>,
) -> Result<()> {
    let comm = comm.get()?;
    let found = match key {
        AttributeKey::Made(key) => {
            comm.attributes.get(&Owner::Communicator.key(key)?).map(AttributeValue::Stored)
        }
        AttributeKey::Predefined(key, language) => {
            Some(AttributeValue::Predefined(key, language, predefined(key)?))
        }
    };
    report(found, value, flag)
}

pub(crate) fn comm_delete(comm: CommId, key: KeyvalId) -> Result<()> {
    comm.get()?.attributes.delete(Holder::Communicator(comm), &Owner::Communicator.key(key)?)
}

pub(crate) fn type_set(datatype: TypeId, key: KeyvalId, value: Address) -> Result<()> {
    datatype.get()?.attributes.set(Holder::Datatype(datatype), Owner::Datatype.key(key)?, value)
}

pub(crate) fn type_get(
    datatype: TypeId,
    key: KeyvalId,
    value: Out<AttributeValue>,
    flag: Out<bool>,
) -> Result<()> {
    report(
        datatype.get()?.attributes.get(&Owner::Datatype.key(key)?).map(AttributeValue::Stored),
        value,
        flag,
    )
}

pub(crate) fn type_delete(datatype: TypeId, key: KeyvalId) -> Result<()> {
    datatype.get()?.attributes.delete(Holder::Datatype(datatype), &Owner::Datatype.key(key)?)
}
