//! A case's links that lose, duplicate or reorder: proving their reliability layers, and what a verdict assumes of them.

use crate::Profile;
use crate::report::{Report, counted};
use rendez_checker::budget::Budget;
use rendez_checker::check::{Options, prove_reliability};
use rendez_protocols::Setup;
use rendez_protocols::profile::{Distance, LinkProfile};
use rendez_protocols::reliability::Unreliability;
use std::sync::{Arc, Mutex, PoisonError};

/// A lossy link that a job uses.
#[derive(Clone, Copy)]
pub(crate) struct LossyLink {
    via: Distance,
    profile: LinkProfile,
    /// If the job is searched without its losses, the states of the proof that allows that.
    proof_states: Option<u64>,
}

/// Proves reliability layers for one check, which may load its case several times.
pub(crate) struct LinkProver {
    budget: Budget,
    /// Whether the links that the job does not use must be proved too.
    proves_every_link: bool,
    tried: Mutex<Vec<LossyLink>>,
}

impl LinkProver {
    /// `None` if the options allow no reduction.
    pub fn for_check(options: &Options) -> Option<Arc<LinkProver>> {
        let budget = options.budget.clone().unwrap_or_default();
        options
            .reduce
            .then(|| Arc::new(LinkProver { budget, proves_every_link: false, tried: Mutex::default() }))
    }

    pub fn for_verify(options: &Options) -> Arc<LinkProver> {
        let budget = options.budget.clone().unwrap_or_default();
        Arc::new(LinkProver { budget, proves_every_link: true, tried: Mutex::default() })
    }

    fn prove(&self, link: LossyLink) -> Option<u64> {
        let mut tried = self.tried.lock().unwrap_or_else(PoisonError::into_inner);
        tried
            .iter()
            .find(|known| known.profile == link.profile)
            .map(|known| known.proof_states)
            .unwrap_or_else(|| {
                let proof_states = prove_reliability(&link.profile, &self.budget);
                tried.push(LossyLink { proof_states, ..link });
                proof_states
            })
    }

    /// The first link whose proof has failed.
    pub fn first_unproved(&self) -> Option<Distance> {
        let tried = self.tried.lock().unwrap_or_else(PoisonError::into_inner);
        tried.iter().find(|link| link.proof_states.is_none()).map(|link| link.via)
    }
}

/// The lossy links of a job of so many ranks. If the prover proves them all, the profile's links become reliable ones.
pub(crate) fn lossy_links(profile: &mut Profile, ranks: u32, prover: Option<&LinkProver>) -> Vec<LossyLink> {
    profile.own = profile.own.without_loss();
    if !(profile.local.is_lossy() || profile.remote.is_lossy()) {
        return Vec::new();
    }
    let setup = Setup::new(profile.clone(), ranks);
    let link = |via| LossyLink { via, profile: *setup.profile().link(via), proof_states: None };
    let mut links: Vec<_> = match prover.is_some_and(|prover| prover.proves_every_link) {
        true => Distance::ALL.into_iter().map(link).filter(|link| link.profile.is_lossy()).collect(),
        false => setup.lossy_links().map(link).collect(),
    };
    let proofs = prover.and_then(|prover| links.iter().map(|&link| prover.prove(link)).collect());
    if let Some::<Vec<u64>>(proofs) = proofs {
        links.iter_mut().zip(proofs).for_each(|(link, states)| link.proof_states = Some(states));
        profile.local = profile.local.narrowed_if_lossy().without_loss();
        profile.remote = profile.remote.narrowed_if_lossy().without_loss();
    }
    links
}

impl Report {
    /// Names all that a lossy link is taken not to do, and what has been proved of its layer.
    pub(crate) fn add_lossy_link(&mut self, &LossyLink { via, ref profile, proof_states }: &LossyLink) {
        let Unreliability { loses, duplicates, overtaking_max } = Unreliability::of(profile);
        let loses = if loses { "does not lose for ever" } else { "loses nothing" };
        let duplicates = if duplicates { "" } else { ", duplicates only what is sent twice" };
        self.assume(format!("the {via} link {loses}{duplicates}, and never alters or invents a datagram"));
        let later = match overtaking_max {
            0 => "one".into(),
            most => format!("more than {}", counted(most.into(), "datagram")),
        };
        self.assume(format!("on the {via} link no datagram arrives after {later} sent later"));
        if let Some(states) = proof_states {
            let (layer, states) = (profile.reliability.name(), counted(states, "state"));
            let proved = format!("`{layer}` makes the {via} link reliable under any traffic: {states}");
            self.text.facts.push(("proved", proved));
        }
    }
}
