//! A server that is fair to its workers, on the Rust interface: `cargo run --example farm`.
//!
//! It keeps a receive posted for each worker, and serves whichever completed first.

use rendez::transports::{CallError, Job, World};
use rendez::{Profile, Rank, model::Tag};

const RANKS: u32 = 4;
const FRAMES: u32 = 100;
const FRAME_BYTES: usize = 256 << 10;
const FRAME: Tag = Tag(0);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Each rank is this program again, and gets no further than `run`.
    let totals = Job::new(Profile::builtin("native")?).run(RANKS, |world| {
        let total = if world.rank() == Rank(0) { serve(world) } else { work(world).map(|()| 0) };
        total.expect("ranks, tags and sizes all fit")
    })?;
    println!("{} workers sent {FRAMES} frames each, whose bytes add up to {}", RANKS - 1, totals[0]);
    Ok(())
}

fn work(world: &World) -> Result<(), CallError> {
    // Any slice would do, but one from the shared heap is copied with no system call.
    let mut frame = world.buffer(FRAME_BYTES).expect("there is memory for a frame");
    for _ in 0..FRAMES {
        frame.fill(world.rank().0 as u8);
        world.send(Rank(0), FRAME, &frame)?;
    }
    Ok(())
}

fn serve(world: &World) -> Result<u64, CallError> {
    let mut slots = vec![0; FRAME_BYTES * (world.ranks() as usize - 1)];
    let mut served = vec![0; world.ranks() as usize];
    world.scope(|scope| {
        let workers = (1..).map(Rank).zip(slots.chunks_mut(FRAME_BYTES));
        let mut posted =
            workers.map(|(worker, slot)| scope.recv(worker, FRAME, slot)).collect::<Result<_, _>>()?;
        let mut total = 0;
        while let Some(frame) = scope.wait_any(&mut posted)? {
            let worker = frame.message.expect("only receives are posted").source;
            total += frame.buffer.iter().map(|&byte| u64::from(byte)).sum::<u64>();
            served[worker.index()] += 1;
            if served[worker.index()] < FRAMES {
                posted.push(scope.recv(worker, FRAME, frame.buffer)?);
            }
        }
        Ok(total)
    })
}
