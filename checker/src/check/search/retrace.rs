//! Recovers the steps that lead to a stored state. The visited set keeps only each state's parent, so each parent is
//! expanded again to find the transition. Chains are spelt out, and the renamings of symmetry reduction are undone.

use super::finding::Path;
use super::pass::Pass;
use crate::check::reductions::expander::Expander;
use crate::check::states::space::{StateSpace, Successors};
use crate::check::states::vector::{same_state, set_field};
use rendez_model::Rank;

/// The path by which a pass first reached a state; `None` if some step of it cannot be taken under the ranks' real
/// names.
pub(crate) fn path_to(state: u32, pass: &Pass, expander: &mut Expander<'_>) -> Option<Path> {
    let (plan, tables) = (&pass.plan, expander.space.tables);
    let parents =
        std::iter::successors(Some(state), |&state| (state != 0).then(|| pass.visited.parent(state)));
    let states: Vec<u32> = parents.collect();
    let mut run = Path { moves: pass.prefix.clone(), fields: pass.fields_of(0, tables) };
    // For each name in the stored state, the real rank.
    let mut real: Vec<Rank> = expander.space.system.ranks().collect();
    for pair in states.windows(2).rev() {
        let (mut fields, to) = (pass.fields_of(pair[1], tables), pass.fields_of(pair[0], tables));
        let mut steps = Vec::new();
        expander.choose(plan, &fields);
        (0..expander.next.transitions.len()).find(|&nth| {
            steps.clear();
            expander.follow(plan, &fields, nth, &mut |rank, changes| steps.push((rank, changes.to_vec())));
            same_state(&expander.target, &to)
        })?;
        for (rank, changes) in steps {
            changes.iter().for_each(|change| set_field(&mut fields, change.field, change.value));
            let mut goal = fields.clone();
            if plan.symmetric {
                expander.canonicalizer.rename(&mut expander.space, &mut goal, &real);
            }
            expander.space.reach(&mut run, real[rank.index()], goal)?;
        }
        if plan.symmetric {
            expander
                .canonicalizer
                .names
                .iter()
                .zip(real.clone())
                .for_each(|(name, rank)| real[name.index()] = rank);
        }
    }
    Some(run)
}

impl StateSpace<'_> {
    /// Extends a path by the step of `rank` that leads to `goal`, if there is one.
    fn reach(&mut self, run: &mut Path, rank: Rank, goal: Vec<u32>) -> Option<()> {
        let mut next = Successors::default();
        self.expand(&run.fields, [rank].into_iter(), &mut next);
        let transition = next.transitions.iter().find(|transition| {
            let mut fields = run.fields.clone();
            next.apply(transition, &mut fields);
            same_state(&fields, &goal)
        })?;
        run.moves.push(self.name(&run.fields, transition));
        run.fields = goal;
        Some(())
    }
}
