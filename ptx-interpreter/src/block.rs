//! Runs the threads of one block, and lets them meet.

use crate::memory::Memory;
use crate::program::{Function, Program};
use crate::race::{Clock, WARP};
use crate::thread::{State, Thread};
use crate::{Error, Grid};

pub fn run(
    program: &Program,
    entry: &Function,
    (grid, block): (Grid, u32),
    arguments: &[u64],
    memory: &mut Memory,
) -> Result<(), Error> {
    memory.start_block();
    let clocks = (0..grid.threads).map(|thread| Clock { block, thread, ..Clock::default() });
    let mut threads: Vec<Thread> =
        clocks.map(|clock| Thread::new(program, entry, grid, clock, arguments)).collect();
    for now in 1.. {
        threads.iter_mut().try_for_each(|thread| thread.run(memory))?;
        let Some(waiting) = threads.iter().position(|thread| thread.state != State::Ended) else {
            break;
        };
        meet_in_block(&mut threads, now);
        for warp in threads.chunks_mut(WARP) {
            (0..warp.len()).try_for_each(|lane| meet_in_warp(warp, lane, now))?;
        }
        if threads.iter().all(|thread| thread.state != State::Ready) {
            return Err(threads[waiting].fault("not every thread that it waits for arrives"));
        }
    }
    Ok(())
}

fn meet_in_block(threads: &mut [Thread], now: u32) {
    let line = threads[0].line();
    if threads.iter().all(|thread| thread.state == State::AtBarrier && thread.line() == line) {
        for thread in threads {
            (thread.state, thread.clock.now, thread.clock.met_block) = (State::Ready, now, now);
        }
    }
}

/// Releases `lane` and those it waits for, if all have arrived.
fn meet_in_warp(warp: &mut [Thread], lane: usize, now: u32) -> Result<(), Error> {
    let State::InWarp { members, .. } = warp[lane].state else { return Ok(()) };
    let lanes: Vec<usize> = (0..WARP).filter(|lane| members >> lane & 1 == 1).collect();
    if !lanes.contains(&lane) {
        return Err(warp[lane].fault("the thread is not in its own member mask"));
    }
    let mut exchanges = [None; WARP];
    for &other in &lanes {
        match warp.get(other).map(|thread| (thread.state, thread.line())) {
            Some((State::InWarp { members: theirs, exchange }, line))
                if theirs == members && line == warp[lane].line() =>
            {
                exchanges[other] = exchange;
            }
            _ => return Ok(()),
        }
    }
    for &lane in &lanes {
        let thread = &mut warp[lane];
        (thread.state, thread.clock.now) = (State::Ready, now);
        match exchanges[lane] {
            // A shuffle does not order memory.
            Some(own) => match exchanges[(lane ^ own.distance) % WARP] {
                Some(partner) => thread.set(own.to, partner.offered),
                None => return Err(thread.fault("the shuffle reads a lane outside its mask")),
            },
            None => lanes.iter().for_each(|&other| thread.clock.met_lane[other] = now),
        }
    }
    Ok(())
}
