//! Compiles a list of system calls into a classic BPF program.

use std::mem::offset_of;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W,
    seccomp_data, sock_filter,
};

/// `AUDIT_ARCH_X86_64`.
#[cfg(target_arch = "x86_64")]
pub const NATIVE_ARCH: u32 = 0xc000_003e;
/// `AUDIT_ARCH_AARCH64`.
#[cfg(target_arch = "aarch64")]
pub const NATIVE_ARCH: u32 = 0xc000_00b7;

/// The last call of Linux 6.12, `mseal`. Later ones might change files, so they fail as on that kernel.
const LAST_KNOWN_CALL: u32 = 462;

/// What the filter does with one system call.
pub struct Entry {
    pub number: u32,
    pub action: Action,
    /// The call goes ahead if any of these holds.
    pub exemptions: &'static [Exemption],
}

#[derive(Clone, Copy)]
pub enum Action {
    Notify,
    Fail(i32),
}

/// A test of the low 32 bits of an argument.
#[derive(Clone, Copy)]
pub enum Exemption {
    Below { argument: usize, limit: u32 },
    Above { argument: usize, limit: u32 },
    AnyBit { argument: usize, mask: u32 },
    Masked { argument: usize, mask: u32, value: u32 },
}

/// A program that allows every call but those of `entries`, and notifies of every call of another architecture.
pub fn compile(mut entries: Vec<Entry>) -> Vec<sock_filter> {
    entries.sort_unstable_by_key(|entry| entry.number);
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        jump(BPF_JEQ, NATIVE_ARCH, 1, 0),
        finish(Action::Notify),
        load(offset_of!(seccomp_data, nr)),
        jump(BPF_JGT, LAST_KNOWN_CALL, 0, 1),
        finish(Action::Fail(libc::ENOSYS)),
    ];
    program.extend(search(&entries));
    program
}

/// A binary search for the call's number, which is in the accumulator.
fn search(entries: &[Entry]) -> Vec<sock_filter> {
    let mut code = Vec::new();
    if entries.len() > 8 {
        let (low, high) = entries.split_at(entries.len() / 2);
        let low = search(low);
        code.extend([jump(BPF_JGE, high[0].number, 0, 1), statement(BPF_JMP | BPF_JA, low.len() as u32)]);
        code.extend(low);
        code.extend(search(high));
        return code;
    }
    for entry in entries {
        let mut body: Vec<_> = entry.exemptions.iter().flat_map(|&exemption| allow_if(exemption)).collect();
        body.push(finish(entry.action));
        let length = u8::try_from(body.len()).expect("a call has few exemptions");
        code.push(jump(BPF_JEQ, entry.number, 0, length));
        code.extend(body);
    }
    code.push(ALLOW);
    code
}

fn allow_if(exemption: Exemption) -> Vec<sock_filter> {
    // Both architectures are little-endian, so the low half comes first.
    let fetch = |argument: usize| load(offset_of!(seccomp_data, args) + 8 * argument);
    match exemption {
        Exemption::Below { argument, limit } => vec![fetch(argument), jump(BPF_JGE, limit, 1, 0), ALLOW],
        Exemption::Above { argument, limit } => vec![fetch(argument), jump(BPF_JGT, limit, 0, 1), ALLOW],
        Exemption::AnyBit { argument, mask } => vec![fetch(argument), jump(BPF_JSET, mask, 0, 1), ALLOW],
        Exemption::Masked { argument, mask, value } => {
            vec![fetch(argument), statement(BPF_ALU | BPF_AND, mask), jump(BPF_JEQ, value, 0, 1), ALLOW]
        }
    }
}

const ALLOW: sock_filter = statement(BPF_RET, libc::SECCOMP_RET_ALLOW);

fn finish(action: Action) -> sock_filter {
    match action {
        Action::Notify => statement(BPF_RET, libc::SECCOMP_RET_USER_NOTIF),
        Action::Fail(errno) => statement(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32),
    }
}

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

const fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn jump(comparison: u32, k: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | comparison) as u16, jt: skip_if_true, jf: skip_if_false, k }
}
