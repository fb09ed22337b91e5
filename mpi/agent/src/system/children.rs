//! The functions that start another program. Nothing is virtual in that program, so the checker is told of it.

use super::counter;
use super::real::{self, Opaque};
use crate::channel;
use libc::{c_int, c_void};
use rendez_control::Observed;

/// Replaces functions that start a child, and then return.
macro_rules! start_child {
    ($(fn $name:ident($($argument:ident),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name($($argument: Opaque),*) -> $result {
            channel::note(Observed::CHILDREN);
            counter::set_trap(false);
            let result = real::$name($($argument),*);
            counter::set_trap(true);
            result
        }
    )*};
}

start_child! {
    fn system(command) -> c_int;
    fn popen(command, mode) -> Opaque;
    fn posix_spawn(child, path, actions, attributes, arguments, environment) -> c_int;
    fn posix_spawnp(child, name, actions, attributes, arguments, environment) -> c_int;
}

/// Replaces functions that put another program in the process's place. Some take any number of arguments, so each
/// jumps to the real one with its registers and its stack as they were.
macro_rules! replace_process {
    ($($name:ident),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            extern "C" fn prepare() -> *mut c_void {
                counter::set_trap(false);
                real::next_definition(concat!(stringify!($name), "\0"))
            }
            std::arch::naked_asm!(
                "push rax; push rdi; push rsi; push rdx; push rcx; push r8; push r9",
                "call {prepare}; mov r11, rax",
                "pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi; pop rax",
                "jmp r11",
                prepare = sym prepare,
            )
        }
    )*};
}

replace_process!(execl, execle, execlp, execv, execve, execvp, execvpe, fexecve);
