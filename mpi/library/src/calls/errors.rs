//! Error handlers, classes and strings.

use crate::abi::*;
use crate::error::Result;
use crate::library::LIBRARY;
use crate::objects::Handler;

/// Where one of the program's own codes is in their list.
fn added(code: i32) -> usize {
    code.wrapping_sub(ERR_LASTCODE + 1) as usize
}

/// A code's class and text. The library's own codes are their classes.
fn describe(code: i32) -> Result<(i32, Vec<u8>)> {
    let codes = LIBRARY.codes.borrow();
    let known = match (ERROR_CLASSES.iter().find(|class| class.0 == code), &codes.latest) {
        (Some((_, _, text)), Some((latest, why))) if *latest == code => {
            Some((code, format!("{text}: {why}").into()))
        }
        (Some(&(_, _, text)), _) => Some((code, text.into())),
        (None, _) if code == SUCCESS => Some((code, "no error".into())),
        (None, _) if (0..=ERR_LASTCODE).contains(&code) => Some((code, "unknown error".into())),
        (None, _) => codes.added.get(added(code)).cloned(),
    };
    known.ok_or_else(|| error!(ERR_ARG, "{code} is no error code"))
}

fn add(class: Option<i32>, out: Out<i32>) -> Result<()> {
    let code = ERR_LASTCODE + 1 + LIBRARY.codes.borrow().added.len() as i32;
    out.set(code)?;
    LIBRARY.codes.borrow_mut().added.push((class.unwrap_or(code), Vec::new()));
    LIBRARY.predefined[(LASTUSEDCODE - TAG_UB) as usize / 2].set(code);
    Ok(())
}

calls! {
    fn MPI_Comm_create_errhandler | MPI_Errhandler_create(function: HandlerFunction, errhandler: Out<HandlerId>) {
        ensure!(function.is_some(), ERR_ARG, "the function is a null pointer");
        let (out, handler) = (errhandler.check()?, Handler::user(function));
        out.set(handler.lend()?)
    }

    fn MPI_Comm_set_errhandler | MPI_Errhandler_set(comm: CommId, errhandler: HandlerId) {
        comm.get()?.handler.replace(errhandler.get()?);
        Ok(())
    }

    fn MPI_Comm_get_errhandler | MPI_Errhandler_get(comm: CommId, errhandler: Out<HandlerId>) {
        errhandler.check()?.set(comm.get()?.handler.borrow().lend()?)
    }

    fn MPI_Errhandler_free(errhandler: Out<HandlerId>) {
        errhandler.get()?.get()?.give_back().and_then(|()| errhandler.set(ERRHANDLER_NULL))
    }

    fn MPI_Comm_call_errhandler(comm: CommId, errorcode: i32) {
        comm.get()?;
        let error = crate::error::new(errorcode, format!("the program raised the error {errorcode}"));
        crate::error::raise(LIBRARY.call.get(), Some(comm), error);
        Ok(())
    }

    #[anytime]
    fn MPI_Error_class(errorcode: i32, errorclass: Out<i32>) {
        errorclass.set(describe(errorcode)?.0)
    }

    #[anytime]
    fn MPI_Error_string(errorcode: i32, string: Out<u8>, len: Out<i32>) {
        len.set(string.text(MAX_ERROR_STRING, &describe(errorcode)?.1)?)
    }

    fn MPI_Add_error_class(errorclass: Out<i32>) {
        add(None, errorclass)
    }

    fn MPI_Add_error_code(errorclass: i32, errorcode: Out<i32>) {
        add(Some(describe(errorclass)?.0), errorcode)
    }

    fn MPI_Add_error_string(errorcode: i32, string: In<u8>) {
        let codes = &mut LIBRARY.codes.borrow_mut().added;
        let code = codes.get_mut(added(errorcode)).ok_or_else(|| error!(ERR_ARG, "the program did not add {errorcode}"))?;
        string.text().map(|text| code.1 = text)
    }
}
