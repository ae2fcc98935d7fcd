//! Runs PTX on the CPU, for tests. It shares no code with the compiler whose output it runs.
//!
//! It knows the instructions that the compiler emits and those that clang needs for the same
//! work, and refuses any other. A launch fails on what a GPU would let pass or get wrong:
//!
//! - an access that is misaligned, or outside the memory given to the launch;
//! - a read of a register or of shared memory that nothing has written;
//! - accesses to one place by two threads, one a write, with no barrier between them;
//! - a barrier or shuffle that some of its threads never reach.

mod arithmetic;
mod block;
mod convert;
mod decode;
mod ffi;
mod memory;
mod parse;
mod program;
mod race;
mod thread;
mod ty;

use memory::Memory;
use program::Program;

/// What went wrong, with the line and the thread where there is one.
pub type Error = String;

/// A parsed module.
pub struct Module(Program);

/// A grid of `blocks` blocks of `threads` threads, along x.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The number of blocks.
    pub blocks: u32,
    /// The threads in each.
    pub threads: u32,
}

impl Module {
    /// Parses `text`, all of which must be understood.
    pub fn parse(text: &str) -> Result<Self, Error> {
        parse::program(text).map(Self)
    }

    /// The size in bytes of each of an entry's parameters.
    pub fn parameter_sizes(&self, entry: &str) -> Result<Vec<usize>, Error> {
        let entry = self.0.entry(entry)?;
        Ok(entry.parameters.iter().map(|&register| entry.widths[register] as usize / 8).collect())
    }

    /// Runs an entry to its end. `memory` is all of global memory, and a byte's address in the
    /// kernel is its address on the host.
    pub fn launch(
        &self,
        entry: &str,
        grid: Grid,
        arguments: &[u64],
        memory: &mut [&mut [u8]],
    ) -> Result<(), Error> {
        let entry = self.0.entry(entry)?;
        let (taken, given) = (entry.parameters.len(), arguments.len());
        if taken != given {
            return Err(format!("the entry takes {taken} arguments, not {given}"));
        }
        if grid.threads > entry.max_threads {
            return Err(format!("the entry takes at most {} threads", entry.max_threads));
        }
        let mut memory = Memory::new(memory, self.0.shared_bytes);
        (0..grid.blocks)
            .try_for_each(|index| block::run(&self.0, entry, (grid, index), arguments, &mut memory))
    }
}
