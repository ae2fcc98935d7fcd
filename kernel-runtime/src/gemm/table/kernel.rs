//! The contract between the driver and the routines that the compiler emits.
//!
//! A kernel folds `V` (m×k), which it loads as vectors, with `S` (k×n), which it broadcasts, into
//! tiles that are contiguous along m. Either of A and B can be `V`. Strides are in bytes, nothing
//! need be aligned to more than its element, and no routine touches a byte outside its operands.
//! A routine uses its pointers and counts as its loop variables.

use std::mem::MaybeUninit;

use crate::gemm::pack::Format;
use crate::grid::Grid;
use crate::number::{Number, from_bits, repeated};
use crate::tuning::small::FEWEST_SUMS;

/// Takes a pointer to its arguments.
pub type Routine = unsafe fn(*mut ());

/// The routines of one variant, with one operand as `V`.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Kernel {
    /// The rows in one vector.
    pub lanes: usize,
    pub mr: usize,
    /// `mr` in whole vectors: the rows of a packed panel of `V`.
    pub padded_mr: usize,
    pub nr: usize,
    pub acc_bytes: usize,
    /// The steps in a round of the routines that take hints.
    pub unroll: usize,
    /// How many steps ahead a packed `V` is prefetched.
    pub prefetch: usize,
    /// Whether the routines apply alpha and beta.
    pub scales: bool,
    /// Whether a step gives the function's very bits, having taken no liberty of `fast_math`.
    pub is_exact: bool,
    pub vector: Format,
    pub scalar: Format,
    /// By vectors, from one up, and by whether the last is partial. Short tiles may be wider than
    /// `nr`, and the last may be taller than `mr`.
    pub strided: &'static [[Tiles; 2]],
    /// Taller tiles of a column or two, by further vectors. Their last may be partial, and they get no wider.
    pub slim: &'static [Tiles],
    pub shallow: Option<Shallow>,
    /// Tiles of exactly so many rows, which are fewer than a vector's.
    pub fixed_height: &'static [(usize, Tiles)],
    /// Tiles of `mr` rows that prefetch, by columns from one up.
    pub streamed: &'static [Routine],
    /// As `streamed`, for an `S` that is contiguous in k, and more than half of `nr` columns. It
    /// takes hints, as do the next three.
    pub lines: Option<Routine>,
    /// A whole tile that also packs `V`.
    pub copied: Option<Routine>,
    /// A whole tile of a packed `V` and an `S` that is contiguous in k.
    pub panel: Routine,
    /// A whole tile of packed operands.
    pub packed: Routine,
    /// By columns. Empty unless the fold is a reorderable sum of products.
    pub dots: &'static [Dot],
    /// One dot product of floats in several accumulators, and so in another order than those.
    pub lone_dot: Option<Routine>,
    /// Whether dot products may end within a word.
    pub dots_cut_words: bool,
    /// For accumulators.
    pub transposer: Option<Transposer>,
    /// If this one converts `V` at each load: the same tile, for a `V` that packing has converted.
    pub widened: Option<&'static Kernel>,
}

/// A routine for tiles of one height, and of any width up to `widest`.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Tiles {
    pub routine: Routine,
    pub widest: usize,
}

/// Routines for a whole block of 1 to `deepest` steps, from the identity and with no scaling. `tail` is its rows, and
/// `tiles` is ignored.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Shallow {
    pub deepest: usize,
    /// For at least two vectors. Unless `ahead` is zero, it prefetches so far past what it writes.
    pub tall: Routine,
    /// Each for up to so many rows, from the fewest.
    pub short: &'static [(usize, Routine)],
}

impl Kernel {
    /// The vectors that so many elements take, for an estimate. A shift is quicker than a division, and
    /// only the portable variant may have lanes that are no power of two.
    #[inline]
    pub(crate) fn vectors(&self, elements: usize) -> usize {
        (elements + self.lanes - 1) >> (self.lanes | 1).ilog2()
    }

    /// So many steps, less those of a last word that dot products cannot read in place.
    #[inline]
    pub(crate) fn dot_steps(&self, steps: usize) -> usize {
        if self.dots_cut_words { steps } else { steps & !(self.vector.group - 1) }
    }

    /// Whether dot products can read so many steps of an operand of this format where it lies.
    #[inline]
    pub(crate) fn dots_read(&self, format: &Format, grid: Grid, steps: usize) -> bool {
        format.is_words_along_k(grid) && self.dot_steps(steps) == steps
    }

    /// The rows of the tallest strided tile.
    #[inline]
    pub(crate) fn tallest(&self) -> usize {
        self.strided.len() * self.lanes
    }

    /// The rows of the tile that suits so many columns in cache. It is the tallest that takes them, unless they
    /// would be cut into tiles too narrow to cover the latency of a step, and the next shorter takes them all.
    #[inline]
    pub(crate) fn band_height(&self, columns: usize) -> usize {
        let (vectors, slim) =
            (self.strided.len(), self.slim.iter().take_while(|it| columns <= it.widest));
        let is_cut =
            (self.strided[vectors - 1][0].widest + 1..=self.widest_band()).contains(&columns);
        let is_narrow = is_cut && vectors * (columns / 2) <= FEWEST_SUMS + 1;
        self.lanes * (vectors + slim.count() - usize::from(is_narrow))
    }

    /// The most columns of the strided tile that is one vector shorter than the tallest.
    #[inline]
    pub(crate) fn widest_band(&self) -> usize {
        self.strided[self.strided.len().saturating_sub(2)][0].widest
    }
}

/// What a kernel does to a fold before it stores it: `scaling`, `alpha` and `beta` of [`TileArgs`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Scaling {
    pub kind: usize,
    pub alpha: u64,
    pub beta: u64,
}

impl Scaling {
    #[inline]
    pub fn new<Acc: Number>(alpha: Acc, beta: Acc) -> Self {
        let kind = if beta != Acc::ZERO { 2 } else { usize::from(alpha != Acc::ONE) };
        Self { kind, alpha: repeated(alpha), beta: repeated(beta) }
    }
}

/// The values of a function's parameters after its third, each repeated to fill a word.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
#[doc(hidden)]
pub struct Parameters(pub(crate) [u64; 8]);

impl Parameters {
    pub const NONE: &Self = &Self([0; 8]);

    #[inline(always)]
    pub fn get<T: Number>(&self, at: usize) -> T {
        from_bits(self.0[at])
    }
}

/// A run of tiles. Each `_next` leads from one tile to the next, each `_step` from one word of k
/// to the next, and each `_stride` from one column to the next.
#[repr(C)]
#[doc(hidden)]
pub struct TileArgs {
    pub v: *const u8,
    pub v_step: isize,
    pub s: *const u8,
    pub s_step: isize,
    pub s_stride: isize,
    /// In words. May be zero.
    pub k: usize,
    /// A width that the routine serves.
    pub columns: usize,
    /// The rows in the last vector.
    pub tail: usize,
    /// At least one.
    pub tiles: usize,
    /// The accumulators to resume from. Null, with `from_next` zero, starts from the identity.
    pub from: *const u8,
    pub from_stride: isize,
    pub to: *mut u8,
    pub to_stride: isize,
    /// 0 stores the fold, 1 multiplies it by alpha, and 2 also adds beta times what is at `to`.
    pub scaling: usize,
    pub alpha: u64,
    pub beta: u64,
    pub v_next: isize,
    pub s_next: isize,
    pub from_next: isize,
    pub to_next: isize,
    /// How far past `v` to prefetch.
    pub ahead: isize,
    pub parameters: *const Parameters,
    /// Only for the routines that take hints.
    pub streaming: *mut Streaming,
    /// Three words for the routines' own use.
    pub hint: MaybeUninit<usize>,
    pub hint_step: MaybeUninit<usize>,
    pub tile: MaybeUninit<usize>,
}

/// How each tile's k is cut into rounds, and what to prefetch during them.
#[repr(C)]
#[doc(hidden)]
pub struct Streaming {
    /// Where [`Kernel::copied`] puts its panels.
    pub copy: *mut u8,
    /// The words of k that the hints' rounds leave.
    pub leftover: usize,
    pub hints: *mut Hint,
    pub end: *mut Hint,
}

/// Rounds of the unrolled loop, each of which prefetches into L2 as many bytes as a column of the
/// tile has. Spread so thinly, memory traffic hides behind the arithmetic.
#[repr(C)]
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Hint {
    /// Any address: a prefetch never faults.
    pub at: *const u8,
    /// From one round to the next, and from one tile to the next.
    pub step: isize,
    pub next: isize,
    /// At least one.
    pub rounds: usize,
}

/// Dot products of `rows` lines of `V`, or of one, with some columns of `S`.
#[doc(hidden)]
pub struct Dot {
    pub rows: usize,
    pub tall: Routine,
    pub single: Routine,
}

/// The widest vector, which a dot routine may write past its sums.
pub const DOT_OVERSHOOT: usize = 64;

/// A run of dot tiles, on operands that are contiguous in k.
#[repr(C)]
#[doc(hidden)]
pub struct DotArgs {
    pub v: *const u8,
    pub v_stride: isize,
    pub v_next: isize,
    pub s: *const u8,
    pub s_stride: isize,
    /// In whole words.
    pub k: usize,
    /// The steps of a last, partial word. Zero unless [`Kernel::dots_cut_words`].
    pub rest: usize,
    /// At least one.
    pub tiles: usize,
    /// Takes the sums row by row, with no gaps, and then up to a vector of rubbish.
    pub to: *mut u8,
    /// How far past what it reads of `V` a tall tile prefetches. Zero for not at all.
    pub ahead: isize,
}

/// Transposes squares of `side` words.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Transposer {
    pub side: usize,
    /// A grid of whole squares.
    pub whole: Routine,
    /// One partial square, of `outer` lines of `inner` words.
    pub edge: Routine,
}

/// A grid of `outer` by `inner` pieces to move, at least one of each. A square's lines are
/// `_line` apart.
#[repr(C)]
#[doc(hidden)]
pub struct MoveArgs {
    pub from: *const u8,
    pub from_line: isize,
    pub from_inner: isize,
    pub from_outer: isize,
    pub to: *mut u8,
    pub to_line: isize,
    pub to_inner: isize,
    pub to_outer: isize,
    pub inner: usize,
    pub outer: usize,
}

/// # Safety
///
/// The CPU can run the routine, and `args` are its own kind and meet its contract.
#[inline]
pub unsafe fn call<Args>(routine: Routine, args: &mut Args) {
    // SAFETY: the routine can run here, and takes a pointer to arguments of this type.
    unsafe { routine(std::ptr::from_mut(args).cast()) }
}
