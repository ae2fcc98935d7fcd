//! Stack memory for a routine that has more values than registers.

/// The slots in which one routine spills. Each is a whole vector, and none splits a cache line.
#[repr(align(64))]
pub struct Frame<const BYTES: usize>(pub [u8; BYTES]);
