//! Times contenders in turns, so that a drifting clock speed favours none of them.

use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::neighbours;

/// A batch of calls is this long at least, so that reading the clock costs nothing.
const SHORTEST_BATCH: Duration = Duration::from_micros(50);
/// The number of turns into which a contender's time is cut.
const TURNS: u32 = 8;
/// The turns that a contender gets even if each overruns its whole time.
const FEWEST_TURNS: u32 = 3;
/// Each contender needs this many turns with no neighbour on its cores, or else waits this many
/// times its own time for them.
const UNDISTURBED_TURNS: u32 = 3;
const PATIENCE: u32 = 12;
/// How long idle workers may spin before the next turn starts anyway.
const LONGEST_SPIN: Duration = Duration::from_secs(1);

/// Makes the given number of calls on the shared state.
type Batch<'a, S> = Box<dyn FnMut(&mut S, u32) + 'a>;

/// One contender's call on the state `S` that all contenders share.
pub struct Entry<'a, S> {
    batch: Batch<'a, S>,
    calls_per_batch: u32,
    spent: Duration,
    undisturbed_turns: u32,
    best_seconds: f64,
}

impl<'a, S> Entry<'a, S> {
    /// Wraps `call` in its own loop, so that no call pays for dynamic dispatch.
    pub fn new(mut call: impl FnMut(&mut S) + 'a) -> Self {
        Self {
            batch: Box::new(move |state, calls| (0..calls).for_each(|_| call(black_box(state)))),
            calls_per_batch: 1,
            spent: Duration::ZERO,
            undisturbed_turns: 0,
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

    /// The seconds of one call, in a turn of a few batches.
    fn short_turn(&mut self, state: &mut S) -> f64 {
        self.best_seconds = f64::INFINITY;
        self.take_turn(state, 3 * SHORTEST_BATCH);
        self.best_seconds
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

/// Gives every entry about `time_each`, in turns, on one thread. Read the results from the entries.
pub fn race<'e, 'a: 'e, S: 'e>(
    state: &mut S,
    entries: impl IntoIterator<Item = &'e mut Entry<'a, S>>,
    time_each: Duration,
) {
    race_on(1, state, entries, time_each);
}

/// As [`race`], for entries that use this many threads.
pub fn race_on<'e, 'a: 'e, S: 'e>(
    threads: usize,
    state: &mut S,
    entries: impl IntoIterator<Item = &'e mut Entry<'a, S>>,
    time_each: Duration,
) {
    let mut entries: Vec<_> = entries.into_iter().collect();
    let mut take_turn = |entry: &mut Entry<'a, S>, only_if_free: bool| {
        wait_for_workers_to_sleep();
        let was_free = neighbours::find_free_cores(threads);
        if was_free || !only_if_free {
            entry.take_turn(state, time_each / TURNS);
            wait_for_workers_to_sleep();
            entry.undisturbed_turns += u32::from(was_free && neighbours::are_cores_free(threads));
        }
    };
    let start = Instant::now();
    for turn in 0..TURNS {
        for entry in &mut entries {
            if turn < FEWEST_TURNS || entry.spent < time_each {
                take_turn(entry, false);
            }
        }
    }

    let deadline =
        Instant::now() + start.elapsed().max(time_each * PATIENCE * entries.len() as u32);
    let is_disturbed = |entry: &&mut &mut Entry<'a, S>| entry.undisturbed_turns < UNDISTURBED_TURNS;
    while let Some(entry) =
        entries.iter_mut().filter(is_disturbed).min_by_key(|entry| entry.undisturbed_turns)
    {
        if Instant::now() > deadline {
            break;
        }
        take_turn(entry, true);
    }
}

/// As [`race`], but each entry keeps the median of many short turns. The speed of memory changes from moment to
/// moment with other guests' traffic, so the best turn on a large table would only be the luckiest.
pub fn race_by_medians<'e, 'a: 'e, S: 'e>(
    state: &mut S,
    entries: impl IntoIterator<Item = &'e mut Entry<'a, S>>,
    time_each: Duration,
) {
    let mut entries: Vec<_> = entries.into_iter().collect();
    let rounds = take_rounds(state, &mut entries, TURNS as usize, time_each);
    for (at, entry) in entries.into_iter().enumerate() {
        entry.best_seconds = median(rounds.iter().map(|round| round[at]));
    }
}

/// Each entry's speed over that of the first: the median of so many rounds of one short turn each. A neighbour
/// slows all of a round alike, so this tells apart entries on one thread sooner than their best times would.
pub fn relative_speeds<S>(state: &mut S, entries: &mut [Entry<S>], rounds: usize) -> Vec<f64> {
    let rounds = take_rounds(state, &mut Vec::from_iter(&mut *entries), rounds, Duration::ZERO);
    (0..entries.len()).map(|at| median(rounds.iter().map(|round| round[0] / round[at]))).collect()
}

/// The seconds of each entry's call in each round of short turns: `fewest` rounds, or more until `time_each` is spent.
fn take_rounds<S>(
    state: &mut S,
    entries: &mut [&mut Entry<S>],
    fewest: usize,
    time_each: Duration,
) -> Vec<Vec<f64>> {
    let (count, mut rounds) = (entries.len(), Vec::new());
    // Caches go on warming for some turns, so the order rotates and the first round does not count.
    while rounds.len() <= fewest || entries.first().is_some_and(|it| it.spent < time_each) {
        let mut seconds = vec![0.0; count];
        for at in (0..count).map(|at| (at + rounds.len()) % count) {
            seconds[at] = entries[at].short_turn(state);
        }
        rounds.push(seconds);
    }
    rounds.split_off(1)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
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
