//! Error handlers, classes and strings. The calls on classes and strings are thread-safe.

use crate::error::{self, AddedCode, Result};
use crate::interface::*;
use crate::library::{LIBRARY, SHARED, lock};
use crate::objects::Handler;

pub(crate) fn create_handler(function: HandlerFunction, handler: Out<HandlerId>) -> Result<()> {
    handler.check()?.set(Handler::user(function).acquire()?)
}

pub(crate) fn set_handler(comm: CommId, handler: HandlerId) -> Result<()> {
    comm.get()?.handler.replace(handler.get()?);
    error::update_default_handler();
    Ok(())
}

pub(crate) fn get_handler(comm: CommId, handler: Out<HandlerId>) -> Result<()> {
    handler.check()?.set(comm.get()?.handler.borrow().acquire()?)
}

pub(crate) fn free_handler(handler: InOut<HandlerId>) -> Result<()> {
    handler.get()?.get()?.release()?;
    handler.set(HandlerId::NULL)
}

pub(crate) fn call_handler(comm: CommId, code: Code) -> Result<()> {
    comm.get()?;
    let error = error::new(code, format!("the program raised {code}"));
    error::raise(LIBRARY.call.get(), Some(comm), error).map(drop)
}

/// A code's class and text.
fn describe(code: Code) -> Result<(Code, Vec<u8>)> {
    let codes = lock(&SHARED.codes);
    let known = match (code, code.meaning(), &codes.latest) {
        (_, Some(meaning), Some((latest, why))) if *latest == code && code != Code::SUCCESS => {
            Some((code, format!("{meaning}: {why}").into()))
        }
        (_, Some(meaning), _) => Some((code, meaning.into())),
        (Code::Added(index), ..) => {
            codes.added.get(index as usize).map(|added| (added.class, added.text.clone()))
        }
        (Code::Unknown(0..), ..) => Some((code, "unknown error".into())),
        _ => None,
    };
    known.ok_or_else(|| error!(ERR_ARG, "{code} is no error code"))
}

pub(crate) fn class(code: Code, class: Out<Code>) -> Result<()> {
    class.set(describe(code)?.0)
}

pub(crate) fn string(code: Code, string: Out<u8>, len: Out<usize>, room: usize) -> Result<()> {
    len.set(string.text(room, &describe(code)?.1)?)
}

/// Adds a code of a class, or one that is a new class.
fn add(class: Option<Code>, out: Out<Code>) -> Result<()> {
    let added = &mut lock(&SHARED.codes).added;
    let code = Code::Added(added.len() as u32);
    out.set(code)?;
    added.push(AddedCode { class: class.unwrap_or(code), text: Vec::new() });
    Ok(())
}

pub(crate) fn add_class(class: Out<Code>) -> Result<()> {
    add(None, class)
}

pub(crate) fn add_code(class: Code, code: Out<Code>) -> Result<()> {
    add(Some(describe(class)?.0), code)
}

pub(crate) fn add_string(code: Code, string: In<u8>) -> Result<()> {
    let (text, mut codes) = (string.text()?, lock(&SHARED.codes));
    let added = if let Code::Added(index) = code { codes.added.get_mut(index as usize) } else { None };
    added.ok_or_else(|| error!(ERR_ARG, "the program did not add {code}"))?.text = text;
    Ok(())
}
