//! A link of any type behind one, so that the kit and its engine are compiled once and not for each link.

use crate::region::Guarded;
use crate::{Device, Region};
use rendez_model::Rank;
use rendez_protocols::link::{
    Abilities, Arrival, Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token,
};
use std::time::Duration;

type Answer = Result<Sent, LinkError>;
type Polled = Result<Option<Arrival>, LinkError>;

pub(super) struct AnyLink(Box<dyn Erased + Send>);

impl AnyLink {
    pub(super) fn new(link: impl Device + Send + 'static) -> AnyLink {
        AnyLink(Box::new(Guarded::new(link)))
    }
}

/// Passes on every method. `poll` is written out, because its type parameter is what has to be erased.
macro_rules! erase {
    ($(impl $face:path { $(fn $name:ident($self:ident: $receiver:ty $(, $argument:ident: $kind:ty)*) $(-> $result:ty)?;)* }
       $({ $poll:item })?)*) => {
        trait Erased {
            fn poll_erased(&mut self, wanted: &dyn Fn(Rank, u64) -> bool) -> Polled;
            $($(fn $name($self: $receiver $(, $argument: $kind)*) $(-> $result)?;)*)*
        }

        impl<D: Device> Erased for D {
            fn poll_erased(&mut self, wanted: &dyn Fn(Rank, u64) -> bool) -> Polled {
                self.poll(wanted)
            }
            $($(fn $name($self: $receiver $(, $argument: $kind)*) $(-> $result)? {
                <D as $face>::$name($self $(, $argument)*)
            })*)*
        }

        $(impl $face for AnyLink {
            $($poll)?
            $(fn $name($self: $receiver $(, $argument: $kind)*) $(-> $result)? {
                $self.0.$name($($argument),*)
            })*
        })*
    };
}

erase! {
    impl Link<Region> {
        fn abilities(self: &Self) -> Abilities;
        fn send(self: &mut Self, to: Route, header: &Header, payload: Region, lend: Option<Token>) -> Answer;
        fn read(self: &mut Self, into: Region);
        fn register(self: &mut Self, memory: Region) -> Option<Key>;
        fn deregister(self: &mut Self, key: Key);
        fn get(self: &mut Self, to: Route, into: Region, key: Key, from: Remote, token: Token) -> Answer;
        fn put(self: &mut Self, to: Route, from: Region, key: Key, into: Remote, token: Token) -> Answer;
        fn offer(self: &mut Self, offer: Offer);
        fn withdraw(self: &mut Self, id: u32) -> bool;
    } {
        fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Polled {
            self.0.poll_erased(&wanted)
        }
    }

    impl Device {
        fn offer_into(self: &mut Self, offer: Offer, buffer: Region);
        fn sleep(self: &mut Self, at_most: Duration) -> Result<(), LinkError>;
        fn flushed(self: &Self) -> bool;
        fn closing(self: &mut Self);
        fn pinned_bytes_max(self: &Self) -> u64;
    }
}
