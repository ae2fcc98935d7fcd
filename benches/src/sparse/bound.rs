//! What bounds lookups and sparse updates: a few instructions in cache, and the moving of rows.

use std::hint::black_box;
use std::ptr;

use crate::timing::Entry;

const CACHE_LINE: usize = 64;

/// The start of a matrix, and the bytes of each of its rows.
pub type Matrix = (*mut u8, usize);

/// The memory traffic of a call, with none of its arithmetic: it touches one byte in each cache line of each row.
#[derive(Clone, Copy)]
pub struct Traffic {
    /// The table, and the state of an update.
    pub tables: (Matrix, Option<Matrix>),
    /// What a lookup writes, or an update reads.
    pub batch: Matrix,
    /// The indices for each row of the batch.
    pub bag: usize,
}

impl Traffic {
    /// How many indices early to prefetch, and whether only as far as L2. The best of these is the bound.
    pub const PREFETCHES: [(usize, bool); 4] = [(0, false), (8, false), (16, false), (32, true)];

    /// It changes no byte of the tables.
    ///
    /// # Safety
    ///
    /// The tables have the indexed rows, and the batch has a row for each bag.
    pub unsafe fn run<I: Copy + Into<i64>>(&self, indices: &[I], (ahead, to_l2): (usize, bool)) {
        // SAFETY: the caller's promise is theirs.
        unsafe {
            match (self.tables.1, ahead, to_l2) {
                (None, 0, _) => self.each::<_, false>(indices, 0, |_| {}),
                (None, _, false) => self.each::<_, false>(indices, ahead, prefetch::<false>),
                (None, _, true) => self.each::<_, false>(indices, ahead, prefetch::<true>),
                (_, 0, _) => self.each::<_, true>(indices, 0, |_| {}),
                (_, _, false) => self.each::<_, true>(indices, ahead, prefetch::<false>),
                (_, _, true) => self.each::<_, true>(indices, ahead, prefetch::<true>),
            }
        }
    }

    /// # Safety
    ///
    /// As for `run`.
    #[inline(never)]
    unsafe fn each<I: Copy + Into<i64>, const UPDATES: bool>(
        &self,
        indices: &[I],
        ahead: usize,
        prefetch: impl Fn(*const u8),
    ) {
        let (Self { tables: (table, state), batch, bag }, zero) = (*self, black_box(0u8));
        let state = state.unwrap_or(table);
        let (mut position, last) = (0, indices.len() - 1);
        for row in 0..indices.len() / bag {
            // SAFETY: each byte is in one of the rows that the caller vouched for.
            unsafe {
                each_line(batch, row, |byte| match UPDATES {
                    true => _ = byte.read_volatile(),
                    false => byte.write_volatile(zero),
                });
                for _ in 0..bag {
                    let [index, upcoming] = [position, last.min(position + ahead)]
                        .map(|at| (*indices.get_unchecked(at)).into() as usize);
                    for matrix in [table, state].into_iter().take(1 + usize::from(UPDATES)) {
                        let to_upcoming = upcoming.wrapping_sub(index).wrapping_mul(matrix.1);
                        each_line(matrix, index, |byte| {
                            prefetch(byte.wrapping_add(to_upcoming));
                            let value = ptr::read_volatile(byte);
                            if UPDATES {
                                byte.write_volatile(value);
                            }
                        });
                    }
                    position += 1;
                }
            }
        }
    }
}

/// The matrix starts a cache line.
#[inline(always)]
fn each_line((start, bytes): Matrix, row: usize, mut visit: impl FnMut(*mut u8)) {
    let (first, mut at) = (start.wrapping_add(row * bytes), CACHE_LINE);
    visit(first);
    while at < bytes {
        visit(first.wrapping_add(at));
        at += CACHE_LINE;
    }
    if bytes % CACHE_LINE != 0 && !bytes.is_power_of_two() {
        visit(first.wrapping_add(bytes - 1));
    }
}

#[inline(always)]
fn prefetch<const TO_L2: bool>(_byte: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match TO_L2 {
            true => _mm_prefetch::<_MM_HINT_T1>(_byte.cast()),
            false => _mm_prefetch::<_MM_HINT_T0>(_byte.cast()),
        }
    }
}

/// The instructions that a loop repeats, with nothing else.
#[derive(Clone, Copy)]
pub enum Instructions {
    /// A root and a division, in the widest vectors allowed.
    Divider,
    /// The same for one number.
    ScalarDivider,
    /// Widening bytes from L1, converting them, adding a bias and accumulating a product.
    ByteSums,
}

impl Instructions {
    /// The loop, and the elements that one call covers. `None` if the CPU has neither AVX-512 nor AVX2.
    pub fn entry<'a, S>(self, _avx2_only: bool) -> Option<(Entry<'a, S>, usize)> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            let is_wide = !_avx2_only && is_x86_feature_detected!("avx512f");
            let (run, lanes): (unsafe fn(), _) = match (self, is_wide) {
                (Self::Divider, true) => (x86::divider_512, 16),
                (Self::Divider, false) => (x86::divider_256, 8),
                (Self::ScalarDivider, _) => (x86::divider_32, 1),
                (Self::ByteSums, true) => (x86::byte_sums_512, 16),
                (Self::ByteSums, false) => (x86::byte_sums_256, 8),
            };
            // SAFETY: the CPU has the loop's features.
            return Some((Entry::new(move |_| unsafe { run() }), x86::STEPS * lanes));
        }
        None
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::hint::black_box;

    pub const STEPS: usize = 1200;
    const CHAINS: usize = 12;
    static BYTES: [u128; STEPS] = [1; STEPS];

    #[target_feature(enable = "avx512f")]
    pub fn divider_512() {
        repeat(_mm512_set1_ps(0.3), |x| _mm512_div_ps(x, _mm512_sqrt_ps(x)));
    }

    #[target_feature(enable = "avx2")]
    pub fn divider_256() {
        repeat(_mm256_set1_ps(0.3), |x| _mm256_div_ps(x, _mm256_sqrt_ps(x)));
    }

    #[target_feature(enable = "avx2")]
    pub fn divider_32() {
        repeat(0.3f32, |x| x / x.sqrt());
    }

    #[target_feature(enable = "avx512f")]
    pub fn byte_sums_512() {
        accumulate(_mm512_set1_ps(0.3), |sum, [scale, bias], bytes| {
            // SAFETY: there are sixteen bytes.
            let codes = _mm512_cvtepu8_epi32(unsafe { _mm_loadu_si128(bytes) });
            _mm512_fmadd_ps(scale, _mm512_cvtepi32_ps(codes), _mm512_add_ps(sum, bias))
        });
    }

    #[target_feature(enable = "avx2,fma")]
    pub fn byte_sums_256() {
        accumulate(_mm256_set1_ps(0.3), |sum, [scale, bias], bytes| {
            // SAFETY: there are sixteen bytes.
            let codes = _mm256_cvtepu8_epi32(unsafe { _mm_loadl_epi64(bytes) });
            _mm256_fmadd_ps(scale, _mm256_cvtepi32_ps(codes), _mm256_add_ps(sum, bias))
        });
    }

    #[inline(always)]
    fn repeat<V: Copy>(value: V, step: impl Fn(V) -> V) {
        for _ in 0..STEPS {
            black_box(step(black_box(value)));
        }
    }

    #[inline(always)]
    fn accumulate<V: Copy>(value: V, step: impl Fn(V, [V; 2], *const __m128i) -> V) {
        let (mut sums, fields) = (black_box([value; CHAINS]), black_box([value; 2]));
        for row in black_box(&BYTES).as_chunks::<CHAINS>().0 {
            sums = std::array::from_fn(|at| step(sums[at], fields, (&raw const row[at]).cast()));
        }
        black_box(sums);
    }
}
