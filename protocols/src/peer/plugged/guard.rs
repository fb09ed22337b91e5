//! Runs a user's layer, and turns what it does wrong into a [`Fault`].
//!
//! A handler may be called from deep within a step, and the engine's state means nothing once it has failed. So the
//! fault unwinds the step, and the driver catches it with [`contain`].

use crate::Fault;
use crate::packet::{Description, Wire};
use crate::peer::layer::Layer;
use crate::profile::{LayerKind, LinkProfile, Registered, Selected};
use rendez_model::{InputError, Property, Reader, State, Writer};
use std::any::{Any, TypeId};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Once;

/// Which protocol a state belongs to, and how closely it is watched.
#[derive(Clone, Copy)]
pub struct Identity {
    pub kind: LayerKind,
    pub name: &'static str,
    /// Whether the stored form is compared with the state after each handler.
    pub audits: bool,
}

impl Identity {
    /// A new state of the selected protocol, as a `B`. `None` if the built-in protocol is selected.
    pub fn construct<B: 'static>(selected: Selected, audits: bool) -> Option<B> {
        let Registered { kind, name, constructor, .. } = selected.registered()?;
        let construct: &fn(Identity) -> B =
            constructor.downcast_ref().expect("a valid profile selects each protocol for its own layer");
        Some(construct(Identity { kind: *kind, name, audits }))
    }
}

/// Registers the layer `L`, whose packet is `P`. [`Identity::construct`] then calls `construct`.
pub fn register<L: Layer, P: Wire, B: 'static>(
    kind: LayerKind,
    name: &'static str,
    construct: fn(Identity) -> B,
) -> Result<(), InputError> {
    static HOOK: Once = Once::new();
    HOOK.call_once(silence_guarded_panics);
    let describe = |header: &_| P::decode(header).map(|packet| Description::of(&packet));
    let constructor = Box::new(construct);
    Registered { kind, name, type_id: TypeId::of::<L>(), accepts: L::accepts, describe, constructor }.add()
}

thread_local! {
    /// Whether this thread is running a user's layer.
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
    /// Whether it is within [`contain`].
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
    /// The source location of the last panic in one.
    static PANICKED_AT: Cell<Option<String>> = const { Cell::new(None) };
}

/// A layer's panic is reported once, as a finding, however often a search meets it. Others are printed as before.
fn silence_guarded_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match IS_GUARDED.get() {
        true => PANICKED_AT.set(panic.location().map(|at| format!(" at {}:{}", at.file(), at.line()))),
        false => print(panic),
    }));
}

/// What a panic said. `None` for any other unwinding, such as that of a search whose budget has run out.
fn message_of(payload: &(dyn Any + Send)) -> Option<&str> {
    payload.downcast_ref::<&str>().copied().or_else(|| payload.downcast_ref::<String>().map(String::as_str))
}

/// Ends the step with a fault of this protocol's. `what` is what it did. Where nothing would catch the
/// fault, as in an application on real links, it is an ordinary panic.
#[cold]
pub fn blame(Identity { kind, name, .. }: Identity, what: std::fmt::Arguments<'_>) -> ! {
    let message = format!("the {kind} `{name}` {what}");
    if !IS_CONTAINED.get() {
        IS_GUARDED.set(false);
        panic!("{message}");
    }
    resume_unwind(Box::new(Fault { property: Property::Invariant, message }))
}

/// Takes steps of an engine that [has plug-ins](crate::Setup::has_plug_ins). The error is what one of them did wrong,
/// after which the engine must not be used.
pub fn contain<R>(steps: impl FnOnce() -> R) -> Result<R, Fault> {
    let was_contained = IS_CONTAINED.replace(true);
    let result = catch_unwind(AssertUnwindSafe(steps));
    IS_CONTAINED.set(was_contained);
    result.map_err(|payload| match payload.downcast::<Fault>() {
        Ok(fault) => *fault,
        Err(payload) => match message_of(&*payload) {
            Some(said) => {
                let message = format!("the engine cannot go on under a plug-in: {said}");
                Fault { property: Property::Invariant, message }
            }
            None => resume_unwind(payload),
        },
    })
}

/// Calls one of a protocol's methods.
fn run<R>(identity: Identity, method: &str, call: impl FnOnce() -> R) -> R {
    let was_guarded = IS_GUARDED.replace(true);
    let result = catch_unwind(AssertUnwindSafe(call));
    let is_unblamed = IS_GUARDED.replace(was_guarded);
    result.unwrap_or_else(|payload| match message_of(&*payload) {
        Some(said) if is_unblamed => {
            let at = PANICKED_AT.take().unwrap_or_default();
            blame(identity, format_args!("panics in `{method}`{at}: {said}"))
        }
        _ => resume_unwind(payload),
    })
}

/// A user's layer, for one peer.
pub struct Guarded<L> {
    identity: Identity,
    layer: L,
}

impl<L: Layer> Guarded<L> {
    pub fn new(identity: Identity) -> Self {
        Guarded { identity, layer: run(identity, "default", L::default) }
    }

    /// Calls a method that changes nothing.
    pub fn ask<R>(&self, method: &str, call: impl FnOnce(&L) -> R) -> R {
        run(self.identity, method, || call(&self.layer))
    }

    /// Calls a handler, and then checks the state that it leaves.
    pub fn step<R>(&mut self, handler: &str, link: &LinkProfile, call: impl FnOnce(&mut L) -> R) -> R {
        let result = run(self.identity, handler, || call(&mut self.layer));
        if let Err(invariant) = self.ask("check", |layer| layer.check(link)) {
            let state = &self.layer;
            blame(
                self.identity,
                format_args!("breaks its invariant \"{invariant}\" in `{handler}`: {state:?}"),
            );
        }
        // A driver reads the timer between steps, where nothing would catch its panic.
        self.ask("timer", |layer| layer.timer(link));
        if self.identity.audits {
            self.audit(handler);
        }
        result
    }

    /// Stores and restores the state. A search would confuse states that differ in a value that this loses.
    fn audit(&self, handler: &str) {
        let (state, mut out, mut restored) = (&self.layer, Writer::default(), L::default());
        self.ask("encode", |layer| layer.encode(&mut out));
        run(self.identity, "decode", || restored.decode(&mut Reader::new(out.bytes())));
        if !self.ask("eq", |layer| *layer == restored) {
            let what = "leaves a value out of its stored state";
            blame(
                self.identity,
                format_args!("{what}: after `{handler}`, {state:?} is restored as {restored:?}"),
            );
        }
    }
}

/// What is asked of a [`Guarded`] layer of any type.
pub trait AnyLayer: State + Send {
    fn identity(&self) -> Identity;

    /// Whether it is as it was before any traffic.
    fn is_initial(&self) -> bool;

    fn reset(&mut self);

    /// As [`Layer::timer`].
    fn timer(&self, link: &LinkProfile) -> Option<u64>;

    /// Its state, for a reader.
    fn describe(&self) -> String;
}

impl<L: Layer> AnyLayer for Guarded<L> {
    fn identity(&self) -> Identity {
        self.identity
    }

    fn is_initial(&self) -> bool {
        self.layer == L::default()
    }

    fn reset(&mut self) {
        self.layer = L::default();
    }

    fn timer(&self, link: &LinkProfile) -> Option<u64> {
        self.layer.timer(link)
    }

    fn describe(&self) -> String {
        format!("{:?}", self.layer)
    }
}

impl<L: Layer> State for Guarded<L> {
    fn encode(&self, out: &mut Writer) {
        self.layer.encode(out);
    }

    /// Starts from the default, as the audit does, so that nothing is left of the state that was here before.
    fn decode(&mut self, from: &mut Reader<'_>) {
        self.layer = L::default();
        self.layer.decode(from);
    }
}
