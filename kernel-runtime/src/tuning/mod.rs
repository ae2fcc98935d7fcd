//! Every threshold and block size of the drivers of products and of row kernels, as data.
//!
//! A [`Tuning`] is made once, from the host's caches, by the entry in `entries` for its
//! microarchitecture. Costs are in vector steps: the time of one multiply-add of whole registers.
//! The lengths of a sum's blocks are not here, since they are chosen for accuracy and not for speed.

mod entries;
#[cfg(feature = "tune")]
mod replaced;
pub mod small;

use once_cell::sync::Lazy;

#[cfg(feature = "tune")]
pub use self::replaced::replace;
use crate::cpu::{self, Caches};

/// The entry that serves the host, with its name.
pub fn host_entry() -> (&'static str, fn(Caches) -> Tuning) {
    match cpu::amd_family() {
        Some(0x1a..) => ("zen_5", Tuning::zen_5),
        Some(0x19) if cpu::has("avx512f") => ("zen_4", Tuning::zen_4),
        Some(0x19) => ("zen_3", Tuning::zen_3),
        _ => ("skylake_x", Tuning::skylake_x),
    }
}

/// The host's.
pub fn tuning() -> &'static Tuning {
    static TUNING: Lazy<Tuning> = Lazy::new(|| host_entry().1(cpu::caches()));
    #[cfg(feature = "tune")]
    if let Some(tuning) = replaced::get() {
        return tuning;
    }
    &TUNING
}

#[derive(Clone)]
pub struct Tuning {
    pub costs: Costs,
    pub dots: DotLimits,
    pub in_place: InPlaceLimits,
    pub blocks: BlockSizes,
    pub threads: ThreadLimits,
    pub reductions: ReductionLimits,
    pub attention: AttentionLimits,
    pub rows: RowLimits,
    pub sparse: SparseLimits,
    pub quantized: QuantizedLimits,
    /// The rows and the columns that C must have for narrow operands to be widened as they are
    /// packed, and not at each load: if both are matrices, and if one is already packed.
    pub widened_lines: [usize; 2],
}

/// What decides between the two orientations, and between tiles and dot products.
#[derive(Clone)]
pub struct Costs {
    /// Bringing one vector of `V` to a tile: as it lies, and through a transposer.
    pub contiguous_vector: f32,
    pub transposed_vector: f32,
    /// Moving one element by itself, in or out.
    pub element: f32,
    /// Bringing one word of `S` to a tile: from any strides, and from where it must be computed.
    pub strided_scalar: f32,
    pub computed_scalar: f32,
    /// Storing one vector to a C that lies across the vectors: plainly, and through an epilogue,
    /// which then takes a pass of its own over short lines.
    pub transposed_store: [f32; 2],
    /// A step of a tile of less than one vector, which loads a scalar for each multiply-add.
    pub short_tile_step: f32,
    /// A step of a dot product: with no more columns than a vector has lanes, and with more.
    pub dot_step: [f32; 2],
    /// Summing the lanes of one dot product.
    pub dot_reduction: f32,
}

#[derive(Clone)]
pub struct DotLimits {
    /// The most columns, and bytes of `S`, if there are more columns than a vector has lanes.
    pub columns: usize,
    pub s_bytes: usize,
    /// The rows of `V` that stay in cache while the columns pass: at most so many, in so many bytes.
    pub rows: usize,
    pub kept_bytes: usize,
    /// A `V` of up to this size is in cache, where a prefetch only slows it.
    pub cached_bytes: usize,
}

/// When `V` is read where it lies, and how.
#[derive(Clone)]
pub struct InPlaceLimits {
    /// With up to this many columns, packing `V` costs more than it saves.
    pub few_columns: usize,
    /// The same, if each vector is a whole cache line and the steps do not collide in the caches.
    pub some_columns: usize,
    /// The span of a `V` that needs no prefetch: if one column reads its short lines, if one tile
    /// of columns reads it, if a few do, and if many do.
    pub matrix_vector_bytes: usize,
    pub read_once_bytes: usize,
    pub reread_bytes: usize,
    pub often_reread_bytes: usize,
    /// The most of `S` and C together that leaves such a `V` in cache.
    pub others_bytes: usize,
    /// The span of a `V` that the hardware prefetches from L3 in time, and the most columns that leave it to.
    pub last_level_bytes: usize,
    pub last_level_columns: usize,
    /// The most columns that take a larger `V` a band at a time: as a rule, and if its vectors are whole cache
    /// lines or its steps collide in L1. Then the words of a band: as a rule, and if they collide.
    pub banded_columns: [usize; 2],
    pub band_words: [usize; 2],
    /// A fold of up to so many words is shallow. So much of its `V` is reread from L2.
    pub shallow_words: usize,
    pub shallow_bytes: usize,
    /// The longest line of `V` that counts as short.
    pub short_line_bytes: usize,
    /// From this length, a `V` that is read once is read along its lines: so many at a time, unless they
    /// collide in L1.
    pub long_line_bytes: usize,
    pub streams: usize,
    /// A `V` of more than this comes from memory, and is read so many lines at a time.
    pub distant_bytes: usize,
    pub distant_streams: usize,
    /// The most columns that read `V` along its lines, if that is more than one tile's.
    pub along_columns: usize,
    /// Whether they prefetch lines that collide in L1, where each may evict another.
    pub fetches_colliding: bool,
    /// The most columns that take k in short passes, and the bytes of `V` in each.
    pub short_pass_columns: usize,
    pub pass_bytes: usize,
    /// The most words that tiles go down at once, if they share a `V` that is larger than L1: as a rule, and if
    /// they could go along its lines instead.
    pub deepest_pass: usize,
    pub deepest_pass_of_long_lines: usize,
    /// The most words of a prefetched block, for few columns.
    pub few_columns_depth: usize,
    /// The most words of an `S` that is read across its lines, if they do not collide.
    pub strided_words: usize,
    /// What a tile must read of each step for its next block to be worth prefetching: as a rule, and if the
    /// steps collide in the caches.
    pub shortest_pitch: [usize; 2],
    /// While its next block is prefetched: the fewest steps in a pass, and the steps times the
    /// panels of a block.
    pub shallowest: usize,
    pub block_steps: usize,
    /// An `S` whose steps span no more than this is not packed.
    pub compact_s_bytes: usize,
    /// Lines of `S` that are whole pages apart collide in L1 if a tile has this many, and in the
    /// larger caches if `S` has this many bytes. That matters if this many tiles reread them.
    pub l1_ways: usize,
    pub colliding_bytes: usize,
    pub rereading_tiles: usize,
}

#[derive(Clone)]
pub struct BlockSizes {
    /// The words of k in a pass: as a rule, and with so few rows that a deeper block still fits.
    pub depth: usize,
    pub depth_of_few_rows: usize,
    /// What stays in L2 while the other operand streams past.
    pub resident_bytes: usize,
    /// One panel of `V`, or all of `S`, if that is all that need stay.
    pub panel_bytes: usize,
    /// One panel of `V`, while the next is being fetched.
    pub fetched_bytes: usize,
    /// Folds of up to so many words, down up to so many tiles, would spend their time between calls
    /// if each call went down the tiles.
    pub shallow: [usize; 2],
    /// The most rows of a block, or of a region, whose sums pass through scratch.
    pub staged_rows: usize,
    /// The columns that are packed at a time; and those that are, if their sums are finished from scratch.
    pub strip_columns: [usize; 2],
    /// The sums of a shallow product that are finished at a time.
    pub finished_bytes: usize,
    /// A very shallow product prefetches a block of C that is larger than this.
    pub prefetched_c_bytes: usize,
    /// The most scratch for a packed `S`, for each block of which `V` is packed anew.
    pub packed_s_bytes: usize,
    /// The most scratch for any other use.
    pub scratch_bytes: usize,
}

#[derive(Clone)]
pub struct ThreadLimits {
    /// The vector steps that make a thread worth its start.
    pub steps: f32,
    /// The bytes that are read from beyond L2 in the time of one such step.
    pub bytes_per_step: f32,
    /// What a byte of C counts for among those.
    pub written_weight: f32,
    /// What it costs to cut a line of C between two threads, in multiply-adds.
    pub cut_steps: usize,
    /// The multiply-adds in one task of a batch.
    pub batch_steps: usize,
    /// Tasks are cut smaller, up to this many for each thread, so that one which is held up can
    /// leave some of its share to the others.
    pub tasks_per_thread: usize,
    /// What a task pays for each line of an operand, in elements of C: in place, and if it packs it.
    pub fetches: [usize; 2],
    /// Each thread's share of the panels that threads pack for one another.
    pub shared_bytes: usize,
    /// Sharing fewer lines than this at a time would repack the other operand too often.
    pub shared_lines: usize,
    /// An operand of up to this size is packed sooner than it is fetched from another core's cache.
    pub unshared_bytes: usize,
    /// k is shared out if C has at most so many bytes: in parts of at least so many steps, whose
    /// sums take at most so many bytes.
    pub small_c_bytes: usize,
    pub part_steps: usize,
    pub parts_bytes: usize,
}

/// How a product that has no C is cut up.
#[derive(Clone)]
pub struct ReductionLimits {
    /// The most rows and columns of a block. One operand is packed anew for each.
    pub block: [usize; 2],
    /// A selection gives each thread rows of its own if it can have this many.
    pub fewest_rows: usize,
    /// A reduction whose order matters has about this many tasks, whatever the threads.
    pub ordered_tasks: usize,
}

/// How attention is cut into tiles and tasks.
#[derive(Clone)]
pub struct AttentionLimits {
    /// The rows of a tile, for each of which K is packed anew.
    pub rows: usize,
    /// The scores of a block, which stay in L2.
    pub scores: usize,
    /// The fewest and the most keys of a block, whatever that is.
    pub block_keys: [usize; 2],
    /// The keys of a block on the diagonal, half of whose scores may be masked.
    pub diagonal_keys: usize,
    /// Keys are cut into parts until there are so many tasks.
    pub tasks: usize,
    /// The fewest keys of a part.
    pub part_keys: usize,
    /// The multiply-adds that make a thread worth its start.
    pub thread_steps: usize,
    /// Reading the keys and the values takes as long as multiplying so many rows by them.
    pub fewest_rows: usize,
    /// A tile of up to so many rows would wait on memory.
    pub streaming_rows: usize,
    /// The most of K, or of V, that may still be in cache from an earlier call.
    pub cached_bytes: usize,
}

/// How a row kernel's rows are cut into blocks and tasks.
#[derive(Clone)]
pub struct RowLimits {
    /// The most of all its matrices together that a call leaves to the caches. Beyond that it streams.
    pub cached_bytes: usize,
    /// From this length, a row gains from streaming stores even if its ends cannot have them.
    pub long_row_bytes: usize,
    /// What a block may take of all its matrices together: in cache, and when it streams.
    pub block_bytes: [usize; 2],
    /// Its fewest and most rows, whatever that is.
    pub block_rows: [usize; 2],
    /// The most of both in a pipeline, which reads its blocks from L2 and leaves memory idle between them.
    pub pipelined_bytes: usize,
    pub pipelined_rows: usize,
    /// The longest row of a pipeline. Longer ones stay in L1 only if they take all their passes at once.
    pub pipelined_width: usize,
    /// How far a pipeline prefetches ahead of its reads, to cover the latency of memory: if it has two passes,
    /// and if more.
    pub prefetched_bytes: [usize; 2],
    /// What it may take if a matrix has to be copied, because its rows are not contiguous.
    pub staged_bytes: usize,
    /// The operations on single elements that make a thread worth its start.
    pub task_operations: usize,
    /// The same, in elements, for an epilogue on its own.
    pub mapped_elements: usize,
}

/// When lookups prefetch, and when they and updates take threads.
#[derive(Clone)]
pub struct SparseLimits {
    /// A table of up to this size needs no prefetch.
    pub cached_bytes: usize,
    /// A lookup fetches so many rows early: if they fit a cache line, and otherwise.
    pub prefetched_rows: [usize; 2],
    /// An update fetches so many bytes of rows early, within these limits on their number.
    pub updated_bytes: usize,
    pub updated_rows: [usize; 2],
    /// A prefetch that misses the TLB may hold up all that follows it. Then few page walks overlap if each is
    /// followed by much work, and it pays to start many in a loop of their own first. That is done in a table of over
    /// `mapped_bytes`: in a lookup, if so many vector operations come between two walks, in long bags and in short
    /// ones; in an update, from this width, without stochastic rounding and with it.
    pub mapped_bytes: usize,
    pub operations_between_walks: [usize; 2],
    pub walked_width: [usize; 2],
    /// The elements of indexed rows that make a thread worth its start.
    pub thread_elements: usize,
    /// Each thread of an update reads every index, which only rows this wide repay: in a table that may be in
    /// cache, and in a large one.
    pub shared_width: [usize; 2],
    /// The sums that a thread holds at a time when it coalesces, with their hash table.
    pub coalesced_bytes: usize,
}

/// How a product with block-quantised weights is cut up.
#[cfg_attr(
    not(any(feature = "quant", feature = "tune")),
    expect(dead_code, reason = "it has no driver")
)]
#[derive(Clone)]
pub struct QuantizedLimits {
    /// A strip of rounded rows, which stays in L2. Its fewest rows repay unpacking the weights, and the
    /// sums of its most stay in L1.
    pub strip_bytes: usize,
    pub strip_rows: [usize; 2],
    /// Up to so many `f32` rows each decode the weights in registers, sooner than pack them once.
    pub float_rows: usize,
    /// Such a row takes as long as this many rounded ones.
    pub decoding_rows: usize,
    /// The multiply-adds with rounded rows that make a thread worth its start.
    pub thread_steps: usize,
    /// The columns beside which rounding a task's rows anew costs little.
    pub task_columns: usize,
    /// How far ahead the weights are prefetched: for one or two rounded rows, and otherwise.
    pub prefetched_bytes: [usize; 2],
    /// The parts of the weights that one or two rounded rows read side by side.
    pub streams: usize,
}
