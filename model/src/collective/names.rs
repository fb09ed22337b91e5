//! What the members of a compiled program's collective must agree on, beyond the flow of its data.

use crate::Group;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What a compiled program calls a collective and its operation. Members must agree on these too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct CollectiveNames {
    /// The blocking form's function, such as `MPI_Gatherv`.
    pub function: String,
    /// The operation, such as `MPI_SUM`, if the member has a part in a reduction.
    pub op: Option<String>,
    /// Its other arguments that must be the same at several members.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<CommonArgument>,
}

/// An argument that members must give alike. It is compared with those of the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CommonArgument {
    /// What it is, as a noun phrase: "the group".
    pub name: String,
    /// Its value as a report shows it, which may leave some of it out.
    pub shown: String,
    /// A hash of its whole value.
    pub digest: u64,
    /// The ranks that must give this value, unless all members must.
    pub among: Option<Group>,
    /// Whether a difference is only suspect.
    pub is_warning: bool,
}

/// What follows the function in a binary form. The first two variants are laid out as an `Option` is, which is what
/// traces without arguments hold.
#[derive(Serialize, Deserialize)]
enum Rest<Op, Arguments> {
    Nothing,
    Op(Op),
    WithArguments(Option<Op>, Arguments),
}

impl Serialize for CollectiveNames {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return CollectiveNames::serialize(self, serializer);
        }
        let rest = match (self.op.as_ref(), &self.arguments[..]) {
            (None, []) => Rest::Nothing,
            (Some(op), []) => Rest::Op(op),
            (op, arguments) => Rest::WithArguments(op, arguments),
        };
        (&self.function, rest).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CollectiveNames {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<CollectiveNames, D::Error> {
        if deserializer.is_human_readable() {
            return CollectiveNames::deserialize(deserializer);
        }
        let (function, rest) = Deserialize::deserialize(deserializer)?;
        let (op, arguments) = match rest {
            Rest::Nothing => (None, Vec::new()),
            Rest::Op(op) => (Some(op), Vec::new()),
            Rest::WithArguments(op, arguments) => (op, arguments),
        };
        Ok(CollectiveNames { function, op, arguments })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn through_bytes(value: &impl Serialize) -> CollectiveNames {
        postcard::from_bytes(&postcard::to_extend(value, Vec::new()).unwrap()).unwrap()
    }

    #[test]
    fn names_are_read_with_and_without_arguments() {
        let mut names = CollectiveNames { function: "MPI_Reduce".into(), ..CollectiveNames::default() };
        assert_eq!(through_bytes(&("MPI_Reduce", None::<&str>)), names);
        names.op = Some("MPI_SUM".into());
        assert_eq!(through_bytes(&("MPI_Reduce", Some("MPI_SUM"))), names);
        let (name, shown, among) = ("the group".into(), "[0, 1]".into(), Some(Group::world(2)));
        names.arguments.push(CommonArgument { name, shown, digest: 7, among, is_warning: false });
        assert_eq!(through_bytes(&names), names);
    }
}
