//! Builds this library again with a user's protocols in it.

/// Makes the `cdylib` that uses this macro an MPI library with protocols of its own, for `rendez run --library`.
/// The argument is a function that registers them. It is called when the library is loaded.
#[macro_export]
macro_rules! with_protocols {
    ($register:expr) => {
        const _: () = {
            extern "C" fn at_load() {
                $crate::register_or_exit($register);
            }

            // SAFETY: The section holds pointers to functions that the loader calls, and this is one.
            #[allow(unsafe_code)]
            #[unsafe(link_section = ".init_array")]
            #[used]
            static AT_LOAD: extern "C" fn() = at_load;
        };
    };
}

#[doc(hidden)]
pub fn register_or_exit(register: fn() -> Result<(), rendez_model::InputError>) {
    if let Err(error) = register() {
        eprintln!("error: {error}");
        std::process::exit(2);
    }
}
