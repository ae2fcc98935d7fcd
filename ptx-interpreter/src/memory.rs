//! Global and shared memory, with the checks made on each access.

use std::collections::HashMap;

use crate::Error;
use crate::program::Space;
use crate::race::{Access, Clock, History};

/// Not zero, so that an offset without its base is out of bounds.
pub const SHARED_BASE: u64 = 1 << 20;
/// Histories are made a page at a time, since a kernel may touch little of a large buffer. An
/// aligned access lies within one.
const PAGE: u64 = 256;

pub struct Memory<'a, 'm> {
    global: &'a mut [&'m mut [u8]],
    shared: Vec<u8>,
    global_history: HashMap<u64, Vec<History>>,
    shared_history: Vec<History>,
}

impl<'a, 'm> Memory<'a, 'm> {
    pub fn new(global: &'a mut [&'m mut [u8]], shared_bytes: usize) -> Self {
        let (shared, shared_history) =
            (vec![0; shared_bytes], vec![History::default(); shared_bytes]);
        Self { global, shared, global_history: HashMap::new(), shared_history }
    }

    pub fn start_block(&mut self) {
        self.shared_history.fill(History::default());
    }

    /// The `length` bytes at `address`, if this thread may access them so.
    pub fn bytes(
        &mut self,
        (space, address, length): (Space, u64, usize),
        access: Access,
        clock: &Clock,
    ) -> Result<&mut [u8], Error> {
        let fault = |why: &str| format!("the access to {length} bytes at {address:#x} {why}");
        if !address.is_multiple_of(length as u64) {
            return Err(fault("is misaligned"));
        }
        let (bytes, history) = match space {
            Space::Global => {
                let page = self.global_history.entry(address / PAGE);
                let page = page.or_insert_with(|| vec![History::default(); PAGE as usize]);
                let bytes = self.global.iter_mut().find_map(|region| {
                    let start = region.as_ptr().addr() as u64;
                    part(region, address.wrapping_sub(start), length)
                });
                (bytes, part(page, address % PAGE, length))
            }
            Space::Shared => {
                let offset = address.wrapping_sub(SHARED_BASE);
                (
                    part(&mut self.shared, offset, length),
                    part(&mut self.shared_history, offset, length),
                )
            }
        };
        let (bytes, history) = bytes.zip(history).ok_or_else(|| fault("is out of bounds"))?;
        for byte in history {
            if space == Space::Shared && access != Access::Write && !byte.is_written() {
                return Err(fault("reads shared memory that was never written"));
            }
            byte.record(access, clock).map_err(|why| fault(&why))?;
        }
        Ok(bytes)
    }
}

fn part<T>(whole: &mut [T], offset: u64, length: usize) -> Option<&mut [T]> {
    whole.get_mut(usize::try_from(offset).ok()?..)?.get_mut(..length)
}
