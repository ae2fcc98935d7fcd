//! The 64-byte vendor-specific AQL packet, which has a queue run a buffer of PM4.

use super::error::Result;
use super::memory::{self, Buffer, Pool, Usage};
use super::{Gpu, pm4};

pub(super) const HSA_PACKET_TYPE_VENDOR_SPECIFIC: u32 = 0;
pub(super) const HSA_PACKET_HEADER_TYPE: u32 = 0;
pub(super) const HSA_PACKET_HEADER_BARRIER: u32 = 8;

/// A packet's job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Command {
    StartCounters,
    ReadCounters,
    StopCounters,
    StartTrace,
    StopTrace,
}

/// Commands that have their place in memory.
#[derive(Debug)]
pub(super) struct Routine {
    pub command: Command,
    address: u64,
    pm4: Vec<u32>,
}

/// Routines that share a command buffer, with every buffer that they refer to.
#[derive(Debug)]
pub(super) struct Program<B> {
    #[cfg_attr(not(any(unix, windows)), allow(dead_code, reason = "only a queue reads it"))]
    pub gpu: Gpu,
    routines: Vec<Routine>,
    /// Those given to `load`, then the command buffer.
    pub buffers: Vec<B>,
}

impl<B: Buffer> Program<B> {
    /// Copies `routines` into a new command buffer, in order.
    pub fn load<const N: usize>(
        gpu: Gpu,
        pool: &impl Pool<Buffer = B>,
        routines: [(Command, Vec<u32>); N],
        mut buffers: Vec<B>,
    ) -> Result<Self> {
        const ROUTINE_ALIGNMENT: usize = 256;
        let (mut image, mut placed) = (Vec::new(), Vec::new());
        for (command, pm4) in routines {
            let offset = image.len().next_multiple_of(ROUTINE_ALIGNMENT);
            image.resize(offset, 0);
            image.extend(pm4.iter().flat_map(|word| word.to_le_bytes()));
            placed.push(Routine { command, address: offset as u64, pm4 });
        }
        let mut commands = memory::allocate(pool, Usage::Commands, image.len())?;
        commands.write(0, &image)?;
        placed.iter_mut().for_each(|routine| routine.address += commands.address());
        buffers.push(commands);
        Ok(Self { gpu, routines: placed, buffers })
    }

    pub fn packet(&self, command: Command) -> Packet<'_, B> {
        let routine = self.routines.iter().find(|routine| routine.command == command);
        Packet { routine: routine.expect("a program has all its roles"), program: self }
    }
}

/// An AQL packet. It borrows the memory that it points to.
#[derive(Debug)]
pub struct Packet<'a, B> {
    pub(super) routine: &'a Routine,
    pub(super) program: &'a Program<B>,
}

impl<'a, B> Packet<'a, B> {
    /// Its 64 bytes, header included. The last two words, the completion signal, are zero.
    pub fn words(&self) -> [u32; 16] {
        const FORMAT_PM4_IB: u32 = 1 << 16;
        const WORDS_REMAINING: u32 = 10;
        // As in ROCm, only the start of counting may overlap the packets ahead of it.
        let barrier = u32::from(self.routine.command != Command::StartCounters);
        let header = HSA_PACKET_TYPE_VENDOR_SPECIFIC << HSA_PACKET_HEADER_TYPE
            | barrier << HSA_PACKET_HEADER_BARRIER;

        let mut words = [0; 16];
        words[0] = header | FORMAT_PM4_IB;
        words[1..5].copy_from_slice(&pm4::indirect_buffer(self.routine.address, self.pm4().len()));
        words[5] = WORDS_REMAINING;
        words
    }

    /// The commands that it runs.
    pub fn pm4(&self) -> &'a [u32] {
        &self.routine.pm4
    }
}

impl_copy!([B] Packet<'_, B>);
