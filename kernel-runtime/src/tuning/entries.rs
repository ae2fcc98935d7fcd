//! The values for each microarchitecture that has been measured.

use super::small::SHALLOW_WORDS;
use super::{
    AttentionLimits, BlockSizes, Costs, DotLimits, InPlaceLimits, QuantizedLimits, ReductionLimits,
    RowLimits, SparseLimits, ThreadLimits, Tuning,
};
use crate::cpu::Caches;

impl Tuning {
    /// Also serves every CPU that has no entry of its own.
    pub fn skylake_x(Caches { l1, l2, l3 }: Caches) -> Self {
        Self {
            costs: Costs {
                contiguous_vector: 1.0,
                transposed_vector: 10.0,
                element: 2.0,
                strided_scalar: 0.5,
                computed_scalar: 4.0,
                transposed_store: [16.0, 32.0],
                short_tile_step: 1.3,
                dot_step: [1.2, 1.3],
                dot_reduction: 5.0,
            },
            dots: DotLimits {
                columns: 48,
                s_bytes: 256 << 10,
                rows: 192,
                kept_bytes: l2 / 4,
                cached_bytes: 4 * l2,
            },
            in_place: InPlaceLimits {
                few_columns: 24,
                some_columns: 96,
                matrix_vector_bytes: l2 / 4 * 3,
                read_once_bytes: l2 / 4 * 3,
                reread_bytes: l2 / 16,
                often_reread_bytes: l1 / 2,
                others_bytes: l2 / 2,
                last_level_bytes: l3 / 5 * 2,
                last_level_columns: 0,
                banded_columns: [0; 2],
                band_words: [64, 256],
                shallow_words: SHALLOW_WORDS,
                shallow_bytes: l2 / 4,
                shortest_pitch: [128; 2],
                short_line_bytes: 1 << 10,
                long_line_bytes: 2 << 10,
                streams: 8,
                distant_streams: 8,
                distant_bytes: l3 / 2,
                along_columns: 0,
                fetches_colliding: true,
                short_pass_columns: 0,
                pass_bytes: l1 / 4 * 3,
                deepest_pass: usize::MAX,
                deepest_pass_of_long_lines: usize::MAX,
                few_columns_depth: 64,
                strided_words: 32,
                shallowest: 64,
                block_steps: 256,
                compact_s_bytes: 2 * l1,
                l1_ways: 8,
                colliding_bytes: 8 * l2,
                rereading_tiles: 16,
            },
            blocks: BlockSizes {
                depth: 512,
                depth_of_few_rows: 2048,
                resident_bytes: l2 / 2,
                panel_bytes: l2 / 4,
                fetched_bytes: l2 / 8,
                shallow: [128, 8],
                staged_rows: 512,
                strip_columns: [24, 48],
                finished_bytes: l1 / 3,
                prefetched_c_bytes: usize::MAX,
                packed_s_bytes: 8 << 20,
                scratch_bytes: 2 << 20,
            },
            threads: ThreadLimits {
                steps: 25_000.0,
                bytes_per_step: 4.0,
                written_weight: 0.0,
                cut_steps: 2048,
                batch_steps: 1 << 19,
                tasks_per_thread: 8,
                fetches: [16, 32],
                shared_bytes: 4 << 20,
                shared_lines: 256,
                unshared_bytes: l2 / 2,
                small_c_bytes: 64 << 10,
                part_steps: 4096,
                parts_bytes: 1 << 20,
            },
            reductions: ReductionLimits { block: [512, 1024], fewest_rows: 96, ordered_tasks: 128 },
            attention: AttentionLimits {
                rows: 512,
                scores: l2 / 8,
                block_keys: [128, 512],
                diagonal_keys: 64,
                tasks: 32,
                part_keys: 512,
                thread_steps: 1 << 18,
                fewest_rows: 4,
                streaming_rows: 16,
                cached_bytes: l3 / 4,
            },
            rows: RowLimits {
                cached_bytes: l3,
                long_row_bytes: 2 << 10,
                block_bytes: [l1, l1 / 2],
                block_rows: [2, 64],
                pipelined_bytes: 64 << 10,
                pipelined_rows: 256,
                pipelined_width: usize::MAX,
                prefetched_bytes: [3 << 10; 2],
                staged_bytes: l2 / 2,
                task_operations: 1 << 18,
                mapped_elements: 1 << 15,
            },
            sparse: SparseLimits {
                cached_bytes: l2,
                prefetched_rows: [32, 16],
                updated_bytes: 4 << 10,
                updated_rows: [4, 16],
                mapped_bytes: usize::MAX,
                operations_between_walks: [64; 2],
                walked_width: [128; 2],
                thread_elements: 1 << 16,
                shared_width: [64, 16],
                coalesced_bytes: 4 << 20,
            },
            quantized: QuantizedLimits {
                strip_bytes: l2 / 2,
                strip_rows: [24, 64],
                float_rows: 2,
                decoding_rows: 8,
                thread_steps: 1 << 18,
                task_columns: 1024,
                prefetched_bytes: [4 << 10; 2],
                streams: 1,
            },
            widened_lines: [64, 256],
        }
    }

    /// What the Zens that have been measured agree on.
    fn zen(caches: Caches) -> Self {
        let mut tuning = Self::skylake_x(caches);
        // Its L3 is near enough that the tall tiles of one column gain more than a prefetch would.
        tuning.in_place.matrix_vector_bytes = 2 * caches.l2;
        // Reading across the lines of `S` is slow unless each visit takes several cache lines.
        tuning.blocks.strip_columns[0] = 48;
        tuning
    }

    pub fn zen_3(caches: Caches) -> Self {
        let mut tuning = Self::zen(caches);
        // One stream gets two thirds of the bandwidth of three, and less if it is prefetched far ahead.
        (tuning.quantized.streams, tuning.quantized.prefetched_bytes) = (3, [3 << 9, 2 << 10]);
        // Two passes keep up with memory, and then distant prefetches only compete with the CPU's own.
        (tuning.rows.pipelined_bytes, tuning.rows.prefetched_bytes[0]) = (caches.l2 / 4, 3 << 8);
        // Blocks on the diagonal are whole tiles of 24, and L2 is small.
        (tuning.attention.rows, tuning.attention.diagonal_keys) = (256, 48);
        // Sums are finished from L2 almost as fast as from L1, and in fewer calls.
        tuning.blocks.finished_bytes = caches.l2 / 8;
        // Its prefetchers follow many streams, and keep up with tiles that read from L2 or just beyond it.
        tuning.in_place = InPlaceLimits {
            streams: 32,
            along_columns: 14,
            fetches_colliding: false,
            long_line_bytes: 1 << 10,
            short_pass_columns: 40,
            deepest_pass: 160,
            deepest_pass_of_long_lines: 40,
            few_columns_depth: 256,
            strided_words: 96,
            read_once_bytes: 2 * caches.l2,
            reread_bytes: caches.l2 / 2,
            often_reread_bytes: 2 * caches.l1,
            shortest_pitch: [64, 128],
            ..tuning.in_place
        };
        tuning.dots.cached_bytes = caches.l3 / 4;
        (tuning.sparse.mapped_bytes, tuning.sparse.prefetched_rows[1]) = (64 << 20, 24);
        (tuning.threads.bytes_per_step, tuning.threads.written_weight) = (8.0, 2.0);
        tuning
    }

    pub fn zen_4(caches: Caches) -> Self {
        let mut tuning = Self::zen(caches);
        // Lines of `S` that are whole pages apart are read sooner than they are packed, however many they are.
        tuning.in_place.colliding_bytes = usize::MAX;
        (tuning.rows.pipelined_width, tuning.rows.prefetched_bytes) = (1024, [8 << 10; 2]);
        // Its own prefetcher does best on a stream that is read as fast as it can come.
        tuning.quantized.prefetched_bytes[0] = 0;
        // A longer strip spreads the unpacking of weights over more rows, and streams from L3 fast enough.
        tuning.quantized.strip_rows = [128; 2];
        tuning
    }

    /// Also serves the later Zens.
    pub fn zen_5(caches: Caches) -> Self {
        let mut tuning = Self::zen_4(caches);
        // Its prefetchers follow many streams, and keep up with tiles that read from L2 or the near part of L3.
        tuning.in_place = InPlaceLimits {
            streams: 32,
            distant_streams: 32,
            last_level_columns: 128,
            banded_columns: [96, 24],
            short_line_bytes: 2 << 10,
            long_line_bytes: 4 << 10,
            short_pass_columns: 40,
            read_once_bytes: 4 * caches.l2,
            reread_bytes: caches.l2 / 4 * 3,
            often_reread_bytes: 2 * caches.l1,
            ..tuning.in_place
        };
        tuning.blocks.prefetched_c_bytes = caches.l3 / 2;
        // A shallow product that only fills a large C gains from a second core's L2.
        tuning.threads.written_weight = 0.5;
        // Its prefetchers follow the rows of dot products from memory too.
        tuning.dots.cached_bytes = usize::MAX;
        // It has room for many more outstanding misses, but a page walk holds it up as it does Zen 3.
        tuning.sparse = SparseLimits {
            prefetched_rows: [48; 2],
            updated_bytes: 16 << 10,
            updated_rows: [4, 32],
            mapped_bytes: 64 << 20,
            // Short bags wait on their stores, which a loop of walks would leave idle.
            operations_between_walks: [72, usize::MAX],
            // Narrower rows gain only while walks are dear, and otherwise lose by not overlapping them with loads.
            walked_width: [256, 128],
            ..tuning.sparse
        };
        tuning
    }
}
