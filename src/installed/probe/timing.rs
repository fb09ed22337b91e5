//! The times to which a profile's costs are fitted.

use super::pair::Pair;
use super::{ProbedProfile, Timing};
use crate::InputError;
use crate::installed::launch::Afterwards::Polling;
use crate::installed::script::{Function, Instruction};

/// How many samples of each point are wanted, and how many may be tried.
const SAMPLES: usize = 5;
const TRIES: usize = 12;
const SAMPLE_BYTES_MAX: u64 = 16 << 20;
const SAMPLE_NS: f64 = 3e6;

/// Times a round for each of these sizes and windows. They take turns, so that a change in the machine's load touches
/// all of them alike. A sample in which a rank waited for a processor is dropped; if a point has no other, none is kept.
pub(super) fn measure(
    pair: &mut Pair<'_>,
    points: &[(u64, u64)],
    found: &mut ProbedProfile,
) -> Result<(), InputError> {
    pair.settle([Polling; 2])?;
    let mut samples = vec![Vec::new(); points.len()];
    for _ in 0..TRIES {
        for (&(size, window), samples) in points.iter().zip(&mut samples).filter(|(_, it)| it.len() < SAMPLES)
        {
            // The first sample is short, and says how many rounds fit in the others.
            let affordable = samples.last().map_or(4, |round_ns| (SAMPLE_NS / round_ns) as u64);
            let rounds = affordable.min(SAMPLE_BYTES_MAX / (size * window).max(1)).max(2);
            let answer = if window == 1 { size } else { 8 };
            let timing = [Instruction::new(Function::Time, &[size, window, answer, rounds])];
            let logs = pair.run([&timing, &timing], [Polling; 2])?;
            let results = || logs.iter().flat_map(|log| &log.results);
            let (time_ns, waited_ns) =
                (results().map(|it| it.value).max(), results().map(|it| it.size as i64).sum::<i64>());
            samples.extend(
                time_ns.filter(|&time_ns| 5 * waited_ns < time_ns).map(|it| it as f64 / rounds as f64),
            );
        }
    }
    let timing = |(&(size, window), mut samples): (&(u64, u64), Vec<f64>)| {
        samples.sort_by(f64::total_cmp);
        Some(Timing { distance: pair.distance, size, window, round_ns: *samples.get(samples.len() / 2)? })
    };
    found
        .timings
        .extend(points.iter().zip(samples).map(timing).collect::<Option<Vec<_>>>().unwrap_or_default());
    Ok(())
}
