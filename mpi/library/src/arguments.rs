//! Describes, for the checker, the arguments of a collective call that its members must give alike.

use crate::agent;
use crate::objects::Group;
use rendez_model::CommonArgument;
use std::fmt::Display;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::rc::Rc;

/// The most items of a list that a report shows.
const SHOWN_MAX: usize = 16;

/// `None` in a real run.
pub(crate) type Arguments = Option<Rc<[CommonArgument]>>;

/// Calls `describe` only under the checker.
pub(crate) fn common<const N: usize>(describe: impl FnOnce() -> [CommonArgument; N]) -> Arguments {
    agent::get().map(|_| describe().into())
}

/// A hash that is the same in every rank.
pub(crate) fn digest(value: &(impl Hash + ?Sized)) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// An argument that all members must give alike.
pub(crate) fn value(name: &str, value: impl Display) -> CommonArgument {
    let shown = value.to_string();
    CommonArgument { name: name.into(), digest: digest(&shown), shown, among: None, is_warning: false }
}

/// Like [`value`], for an array.
pub(crate) fn list(name: &str, items: &[impl Display + Hash]) -> CommonArgument {
    let shown = items.iter().take(SHOWN_MAX).map(ToString::to_string);
    let shown: Vec<_> = shown.chain((items.len() > SHOWN_MAX).then(|| "...".into())).collect();
    CommonArgument { digest: digest(items), ..value(name, format!("[{}]", shown.join(", "))) }
}

/// The same argument, if only the ranks of a group must give it alike.
pub(crate) fn among(group: &Group, argument: CommonArgument) -> CommonArgument {
    CommonArgument { among: Some(group.compact().clone()), ..argument }
}

/// The function of a user's operation. Two addresses can be compared only within one file, so the file is part of the
/// name. A difference within a shared library is only suspect, as a language binding may give one operation to any of
/// several functions of its own.
#[allow(unsafe_code, reason = "it asks the dynamic linker")]
pub(crate) fn function(address: usize) -> Option<CommonArgument> {
    agent::get()?;
    let object_at = |address: usize| {
        // SAFETY: All zeroes are a valid `Dl_info`, and `dladdr` only compares the address.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address as _, &mut info) != 0 && !info.dli_fname.is_null()).then_some(info)
        }
    };
    let object = object_at(address)?;
    // SAFETY: The name ends with a zero and lasts while its object is loaded, and `getauxval` takes no pointer.
    let (file, entry) =
        unsafe { (std::ffi::CStr::from_ptr(object.dli_fname), libc::getauxval(libc::AT_ENTRY)) };
    let is_warning = object_at(entry as usize).is_none_or(|program| program.dli_fbase != object.dli_fbase);
    let name = format!("the operation's function in {}", file.to_string_lossy());
    let offset = address - object.dli_fbase as usize;
    Some(CommonArgument { is_warning, ..value(&name, format!("the one at {offset:#x}")) })
}
