//! The limits of products that are over before a plan could help. They are the same on every CPU,
//! since the smallest products cannot afford to load them.

pub const LONGEST_SIDE: usize = 1 << 16;
pub const MOST_STEPS: u64 = 1 << 19;
/// As much of `V` as is quick to read in place.
pub const IN_PLACE_BYTES: usize = 32 << 10;
/// The most of C that an epilogue takes in one pass at the end.
pub const FINISHED_BYTES: usize = 16 << 10;
/// The most lines of `S` in a tile, if they are whole pages apart and so share the ways of one set of L1.
pub const COLLIDING_LINES: usize = 7;
/// Up to this depth, writing C takes longer than reading the operands, and the hardware prefetches each
/// step of `V` as a stream.
pub const SHALLOW_WORDS: usize = 32;
/// With fewer rows than so many vectors, tiles are as quick at a very short k. It is at least 2.
pub const FEWEST_SHALLOW_VECTORS: usize = 4;
/// The lines of C that its bands go across together, however long they are. Fewer would take more calls.
pub const FEWEST_LINES: usize = 96;
/// From this many tiles, a run goes down `V`, and so along the lines of C.
pub const DOWN_TILES: usize = 8;
/// Dot products take at most so many columns in turns.
pub const DOT_COLUMNS: usize = 16;
/// In vector steps: copying one sum to C, storing part of a vector there, and transposing one vector of `V`.
pub const COPIED_SUM_STEPS: usize = 3;
pub const PARTIAL_STORE_STEPS: usize = 5;
pub const TRANSPOSED_STEPS: usize = 10;
/// Likewise: copying one element of `S`, and summing the lanes of one dot product.
pub const COPIED_STEPS: usize = 2;
pub const REDUCTION_STEPS: usize = 4;
/// With fewer sums than this, each step of a tile waits for the last.
pub const FEWEST_SUMS: usize = 8;
/// A tile of less than a vector is used at once only for a product of at most so many steps. One of fewer rows
/// than this is mostly idle, and the product must also have at most so many columns.
pub const FEWEST_ROWS: usize = 4;
pub const IDLE_TILE: [usize; 2] = [16, 31];
/// The most steps of a tile of less than a vector, in a product that could be turned.
pub const PARTLY_IDLE_STEPS: usize = 16384;
pub const MOSTLY_IDLE_STEPS: usize = 4096;
/// A transposer takes as long over fewer elements than this as over a whole square.
pub const FEWEST_TRANSPOSED: usize = 33;
/// To look for a better way than tiles in place takes about so many steps.
pub const CHOOSING_STEPS: usize = 256;
