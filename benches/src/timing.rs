//! Times contenders in turns, so that a drifting clock speed favours none of them.

use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// A batch of calls is this long at least, so that reading the clock costs nothing.
const SHORTEST_BATCH: Duration = Duration::from_micros(50);
/// The number of turns into which a contender's time is cut.
const TURNS: u32 = 8;
/// The turns that a contender gets even if each overruns its whole time.
const FEWEST_TURNS: u32 = 3;
/// How long idle workers may spin before the next turn starts anyway.
const LONGEST_SPIN: Duration = Duration::from_secs(1);

/// Makes the given number of calls on the shared state.
type Batch<'a, S> = Box<dyn FnMut(&mut S, u32) + 'a>;

/// One contender's call on the state `S` that all contenders share.
pub struct Entry<'a, S> {
    batch: Batch<'a, S>,
    calls_per_batch: u32,
    spent: Duration,
    best_seconds: f64,
}

impl<'a, S> Entry<'a, S> {
    /// Wraps `call` in its own loop, so that no call pays for dynamic dispatch.
    pub fn new(mut call: impl FnMut(&mut S) + 'a) -> Self {
        Self {
            batch: Box::new(move |state, calls| (0..calls).for_each(|_| call(black_box(state)))),
            calls_per_batch: 1,
            spent: Duration::ZERO,
            best_seconds: f64::INFINITY,
        }
    }

    /// Makes one untimed call, whose result can then be checked.
    pub fn call(&mut self, state: &mut S) {
        (self.batch)(state, 1);
    }

    /// The shortest wall time of one call so far.
    pub fn best_seconds(&self) -> f64 {
        self.best_seconds
    }

    /// The best speed so far, in billions a second, given the operations in one call.
    pub fn giga_rate(&self, operations: f64) -> f64 {
        operations / self.best_seconds / 1e9
    }

    /// Runs batches back to back: the first warms caches and wakes workers for the rest.
    fn take_turn(&mut self, state: &mut S, length: Duration) {
        let turn = Instant::now();
        loop {
            let batch = Instant::now();
            (self.batch)(state, self.calls_per_batch);
            let elapsed = batch.elapsed();
            if elapsed < SHORTEST_BATCH {
                self.calls_per_batch *= 2;
                continue;
            }
            let seconds = elapsed.as_secs_f64() / f64::from(self.calls_per_batch);
            self.best_seconds = self.best_seconds.min(seconds);
            if turn.elapsed() >= length {
                break;
            }
        }
        self.spent += turn.elapsed();
    }
}

/// Gives every entry about `time_each`, in turns. Read the results from the entries.
pub fn race<'e, 'a: 'e, S: 'e>(
    state: &mut S,
    entries: impl IntoIterator<Item = &'e mut Entry<'a, S>>,
    time_each: Duration,
) {
    let mut entries: Vec<_> = entries.into_iter().collect();
    for turn in 0..TURNS {
        for entry in &mut entries {
            if turn < FEWEST_TURNS || entry.spent < time_each {
                wait_for_workers_to_sleep();
                entry.take_turn(state, time_each / TURNS);
            }
        }
    }
}

/// Thread pools spin for a while after their work, on cores that the next contender needs.
fn wait_for_workers_to_sleep() {
    let start = Instant::now();
    while running_threads() > 1 && start.elapsed() < LONGEST_SPIN {
        thread::yield_now();
    }
}

/// The threads of this process that want a core; 0 where there is no `/proc` to say.
fn running_threads() -> usize {
    let tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    tasks
        .filter_map(|task| fs::read_to_string(task.path().join("stat")).ok())
        .filter(|stat| stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with('R')))
        .count()
}
