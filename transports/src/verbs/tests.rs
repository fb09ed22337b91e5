//! What needs no device. The tests that need one are in the root package's `tests/it/links/verbs.rs`.

use super::abi;

#[test]
fn a_missing_library_is_named_with_its_package() {
    let error = abi::load("libibverbs.so.0.absent").err().unwrap();
    assert!(error.contains("libibverbs.so.0.absent") && error.contains("install rdma-core"), "{error}");
}

#[test]
#[ignore = "system tier: needs a C compiler and libibverbs-dev"]
fn the_declared_layouts_are_those_of_the_installed_header() {
    let mut facts = abi::layouts();
    facts.extend(abi::CONSTANTS.iter().chain(abi::FLAGS).map(|(name, value)| (name.to_string(), *value)));
    let wr = std::mem::offset_of!(abi::ibv_send_wr, wr);
    facts.push(("offsetof(struct ibv_send_wr, wr.rdma.remote_addr)".into(), wr));
    facts.push((
        "offsetof(struct ibv_send_wr, wr.rdma.rkey)".into(),
        wr + std::mem::offset_of!(abi::Rdma, rkey),
    ));
    crate::foreign::assert_in_c("#include <infiniband/verbs.h>", &facts);
    assert!(facts.len() > 150, "only {} facts were checked", facts.len());
}
