//! A reliability layer as its drivers see it: one type, whichever layer it is.

use super::{BuiltIn, Datagram, LinkContext, Output, Parcel, Reliability};
use crate::Fault;
use crate::link::Header;
use crate::packet::Wire;
use crate::peer::layer::ProtocolError;
use crate::peer::plugged::{AnyLayer, Guarded, Identity, blame, contain, register};
use crate::profile::{LayerKind, LinkProfile, Share};
use rendez_model::{InputError, Reader, State, Writer};

/// Lets a link's `reliability` name the layer `R`. It is an error if the name stands for another.
pub fn register_reliability<R: Reliability>(name: &'static str) -> Result<(), InputError> {
    register::<R, R::Packet, _>(LayerKind::Reliability, name, construct::<R>)
}

fn construct<R: Reliability>(identity: Identity) -> Box<dyn AnyReliability> {
    Box::new(Guarded::<R>::new(identity))
}

/// What makes a layer take a step.
#[derive(Debug)]
pub enum Stimulus {
    /// The engine's next parcel, for which the layer has room.
    Send(Parcel),
    /// A datagram from the peer.
    Datagram(Datagram),
    /// Its timer runs out.
    Timeout,
}

trait AnyReliability: AnyLayer {
    fn overtaking_max(&self) -> u8;
    fn has_room(&self, link: &LinkProfile) -> bool;
    fn handle(&mut self, stimulus: Stimulus, link: &LinkProfile, output: &mut Output);
    fn describe_packet(&self, header: &Header) -> Option<String>;
}

impl<R: Reliability> AnyReliability for Guarded<R> {
    fn overtaking_max(&self) -> u8 {
        R::OVERTAKING_MAX
    }

    fn has_room(&self, link: &LinkProfile) -> bool {
        self.ask("has_room", |layer| layer.has_room(link))
    }

    fn handle(&mut self, stimulus: Stimulus, link: &LinkProfile, output: &mut Output) {
        let cx = &mut LinkContext::new(link, output);
        match stimulus {
            Stimulus::Send(parcel) => {
                self.has_room(link);
                self.step("send", link, |layer| layer.send(parcel, cx));
            }
            Stimulus::Timeout => self.step("on_timer", link, |layer| layer.on_timer(cx)),
            Stimulus::Datagram(Datagram { header, parcel }) => {
                let Some(packet) = R::Packet::decode(&header) else {
                    blame(self.identity(), format_args!("gets a header that is not one of its packets"))
                };
                if let Err(ProtocolError) =
                    self.step("on_packet", link, |it| it.on_packet(packet, parcel, cx))
                {
                    blame(self.identity(), format_args!("refuses {packet:?} from its peer"));
                }
            }
        }
    }

    fn describe_packet(&self, header: &Header) -> Option<String> {
        R::Packet::decode(header).map(|packet| format!("{packet:?}"))
    }
}

/// One rank's reliability layer for one peer.
pub struct Endpoint {
    layer: Box<dyn AnyReliability>,
    /// Whether it has taken a step. A real link makes a layer only for that, so no timer runs before.
    has_started: bool,
}

impl Endpoint {
    /// The layer that a link's profile names, before any traffic. If it `audits`, each step tests that the layer's stored
    /// form leaves nothing out.
    pub fn new(link: &LinkProfile, audits: bool) -> Endpoint {
        let identity = Identity { kind: LayerKind::Reliability, name: link.reliability.name(), audits };
        let layer =
            Identity::construct(link.reliability, audits).unwrap_or_else(|| construct::<BuiltIn>(identity));
        Endpoint { layer, has_started: false }
    }

    /// As [`Reliability::has_room`]. If that panics, so will the step that follows, which reports it.
    pub fn has_room(&self, link: &LinkProfile) -> bool {
        contain(|| self.layer.has_room(link)).unwrap_or(true)
    }

    /// The period of its timer, if that is running.
    pub fn timer_ns(&self, link: &LinkProfile) -> Option<u64> {
        self.has_started.then(|| self.layer.timer(link))?
    }

    /// Runs one handler, and adds what it does to `output`. After an error the layer's state means nothing, and it has
    /// no timer.
    pub fn step(&mut self, stimulus: Stimulus, link: &LinkProfile, output: &mut Output) -> Result<(), Fault> {
        let result = contain(|| self.layer.handle(stimulus, link, output));
        self.has_started = result.is_ok();
        result.inspect_err(|_| self.layer.reset())
    }

    /// A datagram's header, for a reader.
    pub fn describe(&self, datagram: &Datagram) -> String {
        self.layer.describe_packet(&datagram.header).unwrap_or_else(|| "an unreadable datagram".into())
    }
}

impl State for Endpoint {
    fn encode(&self, out: &mut Writer) {
        out.put(&self.has_started);
        self.layer.encode(out);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.has_started = from.get();
        self.layer.decode(from);
    }
}

/// What a link may do to datagrams, whatever the odds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unreliability {
    /// Whether it may lose one.
    pub loses: bool,
    /// Whether one that was sent once may arrive more often.
    pub duplicates: bool,
    /// The most datagrams that may arrive before one that was sent earlier.
    pub overtaking_max: u8,
}

impl Unreliability {
    /// That of a link with this profile, under its reliability layer.
    pub fn of(link: &LinkProfile) -> Unreliability {
        let reorders = link.reordering != Share::NONE;
        let overtaking_max = if reorders { Endpoint::new(link, false).layer.overtaking_max() } else { 0 };
        // A link can keep a bound of 0 only by discarding what has been overtaken.
        let loses = link.loss != Share::NONE || (reorders && overtaking_max == 0);
        Unreliability { loses, duplicates: link.duplication != Share::NONE, overtaking_max }
    }
}
