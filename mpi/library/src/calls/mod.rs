//! The exported functions, by chapter of the standard.

mod arrays;
mod attributes;
mod collectives;
mod communicators;
mod completion;
mod constructors;
mod creation;
mod datatypes;
mod environment;
mod errors;
mod express;
mod groups;
mod info;
mod neighbours;
mod packing;
mod point_to_point;
pub(crate) mod repeats;
mod topologies;
mod unsupported;

#[cfg(test)]
pub(crate) use unsupported::UNSUPPORTED;

/// Every supported function, under its heading.
#[cfg(test)]
pub(crate) fn chapters() -> Vec<(&'static str, Vec<crate::abi::Declaration>)> {
    let both = |first: Vec<_>, second: Vec<_>| first.into_iter().chain(second).collect::<Vec<_>>();
    vec![
        ("Environment", environment::declarations()),
        ("Point-to-point", point_to_point::declarations()),
        ("Requests and statuses", completion::declarations()),
        ("Collectives", collectives::declarations()),
        ("Neighbourhood collectives", neighbours::declarations()),
        ("Groups", groups::declarations()),
        ("Communicators", both(communicators::declarations(), creation::declarations())),
        ("Topologies", topologies::declarations()),
        ("Attributes", attributes::declarations()),
        ("Making datatypes", both(constructors::declarations(), arrays::declarations())),
        ("Using datatypes", both(datatypes::declarations(), packing::declarations())),
        ("Errors", errors::declarations()),
        ("Info objects", info::declarations()),
    ]
}
