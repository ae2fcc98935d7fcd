//! The form in which a kernel reads an operand, and the plain Rust that converts to and from it.

use std::any::TypeId;
use std::slice;

use half::{bf16, f16};

use super::halves;
use crate::gemm::table::kernel::{Routine, Transposer};
use crate::grid::{Grid, chunks};
use crate::number::{ElementType, Number, convert};

/// A kernel reads words, each of `group` consecutive steps of k. The last is padded with zeros.
///
/// The driver goes by a word's size alone, and cuts k only between words. So a word may be a whole
/// quantised block: a scale, and codes of less than a byte each.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Format {
    /// The size of an element in the caller's matrix.
    pub source_bytes: usize,
    pub word_bytes: usize,
    pub group: usize,
    /// Whether a word's elements have another type than the caller's.
    pub converts: bool,
    /// Copies the words of one step of a whole panel.
    pub copy: Option<Routine>,
    /// For words.
    pub transposer: Option<Transposer>,
    pub coding: &'static Coding,
}

/// An [`encode`] and a [`decode`].
type Coding = (unsafe fn(Grid, Grid, [usize; 2]), unsafe fn(Grid, Grid, [usize; 2], usize));

/// A coding's `From`, `To` and `GROUP`.
type Key = (ElementType, ElementType, usize);

const fn keyed<From: Number, To: Number, const GROUP: usize>() -> (Key, Coding) {
    ((From::TYPE, To::TYPE, GROUP), (encode::<From, To, GROUP>, decode::<From, To, GROUP>))
}

/// Plain words of each size come first, and then what sums of narrow products need. As a static,
/// these are compiled once, and not in each user's crate.
static COMMON_CODINGS: [(Key, Coding); 11] = [
    keyed::<u8, u8, 1>(),
    keyed::<u16, u16, 1>(),
    keyed::<u32, u32, 1>(),
    keyed::<u64, u64, 1>(),
    keyed::<u8, u8, 2>(),
    keyed::<u8, u8, 4>(),
    keyed::<u16, u16, 2>(),
    keyed::<u8, i16, 2>(),
    keyed::<i8, i16, 2>(),
    keyed::<f16, f32, 1>(),
    keyed::<bf16, f32, 1>(),
];

const fn coding<From: Number, To: Number, const GROUP: usize>() -> &'static Coding {
    if size_of::<From>() == size_of::<To>() * GROUP {
        return &COMMON_CODINGS[size_of::<From>().ilog2() as usize].1;
    }
    let mut common = COMMON_CODINGS.as_slice();
    while let [((from, to, group), coding), rest @ ..] = common {
        if *from as u8 == From::TYPE as u8 && *to as u8 == To::TYPE as u8 && *group == GROUP {
            return coding;
        }
        common = rest;
    }
    const { &keyed::<From, To, GROUP>().1 }
}

impl Format {
    pub const fn new<From: Number, To: Number, const GROUP: usize>() -> Self {
        const { assert!(GROUP.is_power_of_two(), "steps are split into words by shifts") };
        Self {
            source_bytes: size_of::<From>(),
            word_bytes: size_of::<To>() * GROUP,
            group: GROUP,
            // A conversion always widens.
            converts: size_of::<From>() != size_of::<To>(),
            copy: None,
            transposer: None,
            coding: coding::<From, To, GROUP>(),
        }
    }

    /// From a grid of elements to one of words. The shape counts elements.
    ///
    /// # Safety
    ///
    /// Both grids are valid and aligned over the shape, and apart.
    pub(in crate::gemm) unsafe fn encode(&self, from: Grid, to: Grid, shape: [usize; 2]) {
        // SAFETY: the coding is for this format's elements and words.
        unsafe { self.coding.0(from, to, shape) }
    }

    /// Whether each of the caller's elements is a word as it stands.
    #[inline]
    pub(in crate::gemm) fn is_plain(&self) -> bool {
        self.source_bytes == self.word_bytes
    }

    /// Whether the steps of `grid` make words as they stand, one after another. The last may be partial.
    #[inline]
    pub(in crate::gemm) fn is_words_along_k(&self, grid: Grid) -> bool {
        !self.converts && grid.is_contiguous(1, self.source_bytes)
    }

    #[inline]
    pub(in crate::gemm) fn words(&self, depth: usize) -> usize {
        if self.group == 1 { depth } else { depth.div_ceil(self.group) }
    }
}

/// # Safety
///
/// Both grids are valid and aligned over the shape, and apart.
unsafe fn encode<From: Number, To: Number, const GROUP: usize>(
    from: Grid,
    to: Grid,
    [lines, depth]: [usize; 2],
) {
    let (whole, words) = (depth / GROUP, depth.div_ceil(GROUP));
    let mut done = 0;
    // `f16` is converted a vector at a time, and is slow in shorter runs.
    let is_f16 = TypeId::of::<From>() == TypeId::of::<f16>() && size_of::<To>() > size_of::<From>();
    let is_short = |run: usize| is_f16 && run < halves::LANES;
    // SAFETY: every address is within the shape, or the padding of its last word.
    unsafe {
        if size_of::<From>() == size_of::<[To; GROUP]>() {
            return from.copy_to(to, [lines, depth], size_of::<From>());
        } else if from.is_contiguous(1, size_of::<From>())
            && to.is_contiguous(1, size_of::<[To; GROUP]>())
            && !is_short(depth)
        {
            for line in 0..lines {
                convert_run::<From, To>(
                    from.at(line, 0).cast(),
                    to.at(line, 0).cast(),
                    whole * GROUP,
                );
            }
            done = whole;
        } else if from.is_contiguous(0, size_of::<From>())
            && to.is_contiguous(0, size_of::<[To; GROUP]>())
            && !is_short(lines)
        {
            for word in 0..whole {
                let steps: [*const From; GROUP] =
                    std::array::from_fn(|step| from.at(0, word * GROUP + step).cast_const().cast());
                let out = to.at(0, word).cast::<[To; GROUP]>();
                if GROUP == 1 {
                    convert_run::<From, To>(steps[0], out.cast(), lines);
                } else {
                    (0..lines).for_each(|line| {
                        out.add(line).write(steps.map(|step| convert(*step.add(line))))
                    });
                }
            }
            done = whole;
        } else if GROUP == 1 && is_short(depth) && lines > depth {
            return convert_across::<From, To, GROUP>(from.t(), to.t(), [depth, lines]);
        } else if is_f16
            || (size_of::<From>() != size_of::<To>() && from.is_contiguous(1, size_of::<From>()))
        {
            convert_across::<From, To, GROUP>(from, to, [lines, whole]);
            done = whole;
        }
        for word in done..words {
            for line in 0..lines {
                let element = |step| match word * GROUP + step {
                    step if step < depth => convert(*from.at(line, step).cast::<From>()),
                    _ => To::ZERO,
                };
                to.at(line, word).cast::<[To; GROUP]>().write(std::array::from_fn(element));
            }
        }
    }
}

/// Converts runs along k, which is quick, and then spreads their words. A run with gaps is gathered first.
///
/// # Safety
///
/// As for [`encode`]. The shape counts words.
unsafe fn convert_across<From: Number, To: Number, const GROUP: usize>(
    from: Grid,
    to: Grid,
    [lines, words]: [usize; 2],
) {
    const RUN: usize = 64;
    let (mut gathered, mut run) = ([[From::ZERO; GROUP]; RUN], [[To::ZERO; GROUP]; RUN]);
    for piece in chunks(&(0..words), RUN) {
        for line in 0..lines {
            // SAFETY: the piece lies within the shape, and fits the arrays.
            unsafe {
                let mut first = from.at(line, piece.start * GROUP).cast();
                if !from.is_contiguous(1, size_of::<From>()) {
                    let steps = piece.start * GROUP..piece.end * GROUP;
                    for (element, step) in gathered.as_flattened_mut().iter_mut().zip(steps) {
                        *element = *from.at(line, step).cast();
                    }
                    first = gathered.as_mut_ptr().cast();
                }
                convert_run::<From, To>(first, run.as_mut_ptr().cast(), piece.len() * GROUP);
                for (word, &value) in piece.clone().zip(&run) {
                    to.at(line, word).cast::<[To; GROUP]>().write(value);
                }
            }
        }
    }
}

/// # Safety
///
/// Both runs are valid, aligned and apart.
#[inline]
pub unsafe fn convert_run<From: Number, To: Number>(from: *const From, to: *mut To, count: usize) {
    let types = (TypeId::of::<From>(), TypeId::of::<To>());
    let (half, single) = (TypeId::of::<f16>(), TypeId::of::<f32>());
    // SAFETY: both runs have `count` elements. The casts change no type, and `to` is initialised
    // before it becomes a slice.
    unsafe {
        if types == (half, single) {
            to.write_bytes(0, count);
            halves::widen(
                slice::from_raw_parts(from.cast(), count),
                slice::from_raw_parts_mut(to.cast(), count),
            );
        } else if types == (TypeId::of::<bf16>(), single) {
            let (from, to) = (from.cast::<u16>(), to.cast::<u32>());
            (0..count).for_each(|at| to.add(at).write(u32::from(*from.add(at)) << 16));
        } else if types == (single, half) {
            to.write_bytes(0, count);
            halves::narrow(
                slice::from_raw_parts(from.cast(), count),
                slice::from_raw_parts_mut(to.cast(), count),
            );
        } else {
            (0..count).for_each(|at| to.add(at).write(convert(*from.add(at))));
        }
    }
}

/// From a grid of words to one of elements, starting at element `skipped` of the first word.
///
/// # Safety
///
/// As for [`encode`].
unsafe fn decode<From: Number, To: Number, const GROUP: usize>(
    from: Grid,
    to: Grid,
    [lines, depth]: [usize; 2],
    skipped: usize,
) {
    if size_of::<[To; GROUP]>() == size_of::<From>() {
        // SAFETY: each word is an element as it stands.
        return unsafe { from.from(0, skipped).copy_to(to, [lines, depth], size_of::<From>()) };
    }
    for step in 0..depth {
        let (word, within) = ((skipped + step) / GROUP, (skipped + step) % GROUP);
        for line in 0..lines {
            // SAFETY: both addresses are within the shape.
            unsafe {
                let element = *from.at(line, word).cast::<To>().add(within);
                to.at(line, step).cast::<From>().write(convert(element));
            }
        }
    }
}
