//! The protocols that this process has registered, and a link's choice among them.
//!
//! The registry belongs to the process so that a profile can name a protocol wherever it is read: in a file, on the
//! command line, in a trace, or by a rank that is this program started again. It only grows.

use super::LinkProfile;
use crate::link::Header;
use crate::packet::Description;
use rendez_model::source::InputError;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use std::any::{Any, TypeId};
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Which layer a protocol is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum LayerKind {
    /// How a message's bytes move.
    Transfer,
    /// When a packet may leave.
    FlowControl,
    /// How packets cross a link that loses, duplicates or reorders.
    Reliability,
}

impl fmt::Display for LayerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            LayerKind::Transfer => "transfer protocol",
            LayerKind::FlowControl => "flow control",
            LayerKind::Reliability => "reliability layer",
        })
    }
}

/// A protocol under its name.
pub(crate) struct Registered {
    pub kind: LayerKind,
    pub name: &'static str,
    pub type_id: TypeId,
    /// What it needs of a link, if the link's profile lacks that.
    pub accepts: fn(&LinkProfile) -> Result<(), &'static str>,
    /// One of its packets, for a reader.
    pub describe: fn(&Header) -> Option<Description>,
    /// What makes its state for a peer. The layer knows the type.
    pub constructor: Box<dyn Any + Send + Sync>,
}

const BUILT_IN: &str = "built-in";

fn registry() -> MutexGuard<'static, Vec<&'static Registered>> {
    static REGISTRY: Mutex<Vec<&'static Registered>> = Mutex::new(Vec::new());
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Registered {
    /// Adds it to the registry, unless it is there. It is an error if the name stands for something else.
    pub fn add(self) -> Result<(), InputError> {
        let (Registered { kind, name, type_id, .. }, mut registry) = (&self, registry());
        let is_word = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if name.is_empty() || !name.chars().all(is_word) {
            return Err(InputError::new(format!("a {kind} cannot be called {name:?}"))
                .with_help("use letters, digits, `-`, `_` and `.`"));
        }
        match registry.iter().find(|known| (known.kind, known.name) == (*kind, *name)) {
            Some(known) if known.type_id == *type_id => {}
            None if *name != BUILT_IN => registry.push(Box::leak(Box::new(self))),
            _ => return Err(InputError::new(format!("another {kind} is already called `{name}`"))),
        }
        Ok(())
    }
}

/// A link's protocol for one layer: the built-in one, which is the default, or one that has been registered.
#[derive(Clone, Copy, Default)]
pub struct Selected(Option<&'static Registered>);

impl Selected {
    /// The protocol of this name.
    pub fn named(kind: LayerKind, name: &str) -> Result<Selected, InputError> {
        let found = registry().iter().copied().find(|known| (known.kind, known.name) == (kind, name));
        if found.is_some() || name == BUILT_IN {
            return Ok(Selected(found));
        }
        let error = InputError::new(format!("this program has no {kind} called `{name}`"));
        Err(match &Selected::names(kind)[..] {
            [_] => error.with_help("a protocol of your own runs in the program that registers it"),
            names => error.suggest(name, names.iter().copied()),
        })
    }

    /// The names of a layer's protocols, the built-in one first.
    pub fn names(kind: LayerKind) -> Vec<&'static str> {
        let registry = registry();
        let registered = registry.iter().filter(|known| known.kind == kind).map(|known| known.name);
        [BUILT_IN].into_iter().chain(registered).collect()
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        self.0.map_or(BUILT_IN, |registered| registered.name)
    }

    /// `None` for the built-in one.
    #[inline]
    pub(crate) fn registered(self) -> Option<&'static Registered> {
        self.0
    }

    fn identity(self) -> Option<(LayerKind, &'static str)> {
        self.0.map(|registered| (registered.kind, registered.name))
    }
}

impl PartialEq for Selected {
    fn eq(&self, other: &Selected) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Selected {}

impl fmt::Debug for Selected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Selected {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.identity().serialize(to)
    }
}

impl<'de> Deserialize<'de> for Selected {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Selected, D::Error> {
        match Option::<(LayerKind, String)>::deserialize(from)? {
            Some((kind, name)) => Selected::named(kind, &name).map_err(D::Error::custom),
            None => Ok(Selected(None)),
        }
    }
}
