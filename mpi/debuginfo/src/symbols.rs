//! The functions that an object's symbol tables name.

use crate::separate::inspect;
use object::{Object, ObjectSymbol, SymbolKind};
use std::ops::Range;
use std::path::Path;

/// The addresses and the mangled name of each function, in the order of their addresses.
#[derive(Default)]
pub(crate) struct Symbols(Vec<(Range<u64>, String)>);

impl Symbols {
    pub fn read(object: &Path) -> Symbols {
        let read = inspect(object, |parsed, _| {
            let functions = parsed.symbols().chain(parsed.dynamic_symbols()).filter_map(|symbol| {
                let addresses = symbol.address()..symbol.address().checked_add(symbol.size())?;
                let is_function = symbol.kind() == SymbolKind::Text && !addresses.is_empty();
                is_function.then_some((addresses, symbol.name().ok()?.to_owned()))
            });
            Some(Vec::from_iter(functions))
        });
        let mut functions = read.unwrap_or_default();
        functions.sort_by_key(|(addresses, _)| addresses.start);
        Symbols(functions)
    }

    /// The function that holds an address. One that merely comes before it would often mislead.
    pub fn holding(&self, address: u64) -> Option<&str> {
        let (addresses, name) = self.0[..self.0.partition_point(|it| it.0.start <= address)].last()?;
        addresses.contains(&address).then_some(name)
    }
}
