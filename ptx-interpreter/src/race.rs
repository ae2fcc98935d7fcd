//! Finds conflicting accesses that no barrier orders.
//!
//! Threads run one after another here, so a race would otherwise give the same, often right,
//! answer every time.

use crate::Error;

pub const WARP: usize = 32;

/// Who made an access, and when. Time moves on at every barrier of the block.
#[derive(Clone, Copy)]
struct Stamp {
    block: u32,
    thread: u32,
    time: u32,
}

/// A thread's view of time.
#[derive(Clone, Default)]
pub struct Clock {
    pub block: u32,
    pub thread: u32,
    pub now: u32,
    /// When the thread last met the whole block, and each lane of its warp.
    pub met_block: u32,
    pub met_lane: [u32; WARP],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Atomic,
}

/// The accesses to one byte that a later one might conflict with.
#[derive(Clone, Copy, Default)]
pub struct History {
    write: Option<(Stamp, Access)>,
    /// Two readers are enough for one of them to differ from any writer.
    reads: [Option<Stamp>; 2],
}

impl Clock {
    fn follows(&self, earlier: Stamp) -> bool {
        let (me, other) = (self.thread as usize, earlier.thread as usize);
        let met_in_warp = me / WARP == other / WARP && earlier.time < self.met_lane[other % WARP];
        earlier.block == self.block && (me == other || earlier.time < self.met_block || met_in_warp)
    }
}

impl History {
    pub fn is_written(&self) -> bool {
        self.write.is_some()
    }

    pub fn record(&mut self, access: Access, clock: &Clock) -> Result<(), Error> {
        let write =
            self.write.filter(|&(_, kind)| (kind, access) != (Access::Atomic, Access::Atomic));
        let reads = self.reads.into_iter().flatten().filter(|_| access != Access::Read);
        let mut conflicts = write.map(|(stamp, _)| stamp).into_iter().chain(reads);
        if let Some(Stamp { block, thread, .. }) = conflicts.find(|&stamp| !clock.follows(stamp)) {
            return Err(format!("races with thread {thread} of block {block}"));
        }
        let stamp = Stamp { block: clock.block, thread: clock.thread, time: clock.now };
        match (access, self.reads[0]) {
            (Access::Read, Some(first)) if !clock.follows(first) => self.reads[1] = Some(stamp),
            (Access::Read, _) => self.reads[0] = Some(stamp),
            _ => *self = Self { write: Some((stamp, access)), reads: [None; 2] },
        }
        Ok(())
    }
}
