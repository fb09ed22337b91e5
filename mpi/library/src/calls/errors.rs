//! Error handlers, classes and strings. The calls on classes and strings are thread-safe.

use crate::error::{self, AddedCode, Result};
use crate::interface::*;
use crate::library::{LIBRARY, SHARED, lock};
use crate::objects::{Handler, HandlerAction};

pub(crate) fn create_handler(function: HandlerFunction, handler: Out<HandlerId>) -> Result<()> {
    handler.check()?.set(Handler::user(HandlerAction::Call(function)).acquire()?)
}

pub(crate) fn set_handler(comm: CommId, handler: HandlerId) -> Result<()> {
    comm.get()?.handler.replace(Handler::for_communicator(handler)?);
    error::update_default_handler();
    Ok(())
}

pub(crate) fn get_handler(comm: CommId, handler: Out<HandlerId>) -> Result<()> {
    handler.check()?.set(comm.get()?.handler.borrow().acquire()?)
}

pub(crate) fn free_handler(handler: InOut<HandlerId>) -> Result<()> {
    Handler::define_all();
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
        (Code::Added(index), ..) => codes
            .added
            .get(index as usize)
            .and_then(Option::as_ref)
            .map(|added| (added.class, added.text.clone())),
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
    added.push(Some(AddedCode { class: class.unwrap_or(code), text: Vec::new() }));
    Ok(())
}

pub(crate) fn add_class(class: Out<Code>) -> Result<()> {
    add(None, class)
}

pub(crate) fn add_code(class: Code, code: Out<Code>) -> Result<()> {
    add(Some(describe(class)?.0), code)
}

/// One of the codes that the program has added.
fn find(added: &mut [Option<AddedCode>], code: Code) -> Result<&mut AddedCode> {
    let entry = if let Code::Added(index) = code { added.get_mut(index as usize) } else { None };
    entry.and_then(Option::as_mut).ok_or_else(|| error!(ERR_ARG, "the program did not add {code}"))
}

pub(crate) fn add_string(code: Code, string: In<u8>) -> Result<()> {
    find(&mut lock(&SHARED.codes).added, code)?.text = string.text()?;
    Ok(())
}

pub(crate) fn remove_string(code: Code) -> Result<()> {
    find(&mut lock(&SHARED.codes).added, code).map(|added| added.text.clear())
}

/// Removes a class or a code, of which nothing else may be left.
fn remove(code: Code, is_class: bool) -> Result<()> {
    let added = &mut lock(&SHARED.codes).added;
    let (entry, noun) = (find(added, code)?, if is_class { "class" } else { "code of a class" });
    ensure!((entry.class == code) == is_class, ERR_ARG, "{code} is no {noun}");
    ensure!(entry.text.is_empty(), ERR_ARG, "{code} still has its string");
    ensure!(
        added.iter().flatten().filter(|it| it.class == code).count() <= 1,
        ERR_ARG,
        "{code} still has codes"
    );
    if let Code::Added(index) = code {
        added[index as usize] = None;
    }
    // `MPI_LASTUSEDCODE` follows the length.
    while added.pop_if(|last| last.is_none()).is_some() {}
    Ok(())
}

pub(crate) fn remove_class(class: Code) -> Result<()> {
    remove(class, true)
}

pub(crate) fn remove_code(code: Code) -> Result<()> {
    remove(code, false)
}
