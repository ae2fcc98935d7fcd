//! The last variant of every table: a tiled loop in plain Rust, for rustc to vectorise.

use std::marker::PhantomData;
use std::ptr::copy_nonoverlapping;

use super::Fold;
use super::kernel::{Kernel, Parameters, Routine, TileArgs, Tiles};
use crate::gemm::pack::Format;

#[doc(hidden)]
pub struct Portable<F, const MR: usize, const NR: usize, const EXACT: bool = false>(PhantomData<F>);

impl<F: Fold, const MR: usize, const NR: usize, const EXACT: bool> Portable<F, MR, NR, EXACT> {
    pub const KERNELS: [&'static Kernel; 2] = match F::IS_SYMMETRIC {
        true => [&Orientation::<F, MR, NR, EXACT, true>::KERNEL; 2],
        false => [
            &Orientation::<F, MR, NR, EXACT, true>::KERNEL,
            &Orientation::<F, MR, NR, EXACT, false>::KERNEL,
        ],
    };
}

struct Orientation<F, const MR: usize, const NR: usize, const EXACT: bool, const A_IS_V: bool>(
    PhantomData<F>,
);

impl<F: Fold, const MR: usize, const NR: usize, const EXACT: bool, const A_IS_V: bool>
    Orientation<F, MR, NR, EXACT, A_IS_V>
{
    const FORMATS: [Format; 2] = [Format::new::<F::A, F::A, 1>(), Format::new::<F::B, F::B, 1>()];
    const KERNEL: Kernel = Kernel {
        lanes: MR,
        mr: MR,
        padded_mr: MR,
        nr: NR,
        acc_bytes: size_of::<F::Acc>(),
        unroll: 1,
        prefetch: 0,
        scales: false,
        is_exact: EXACT || !F::FAST_MATH,
        vector: Self::FORMATS[!A_IS_V as usize],
        scalar: Self::FORMATS[A_IS_V as usize],
        strided: &[[Tiles { routine: Self::tiles, widest: NR }; 2]],
        slim: &[],
        shallow: None,
        fixed_height: &[],
        streamed: &[Self::tiles as Routine; NR],
        lines: None,
        copied: None,
        panel: Self::tiles,
        packed: Self::tiles,
        dots: &[],
        lone_dot: None,
        dots_cut_words: false,
        transposer: None,
        widened: None,
    };

    /// # Safety
    ///
    /// `args` points to [`TileArgs`] that meet the kernel contract.
    unsafe fn tiles(args: *mut ()) {
        let routines = [Self::tile::<MR, NR>, Self::tile::<MR, 1>, Self::tile::<1, 1>];
        // SAFETY: a routine is given arguments that meet the kernel contract.
        unsafe { each_tile(&*args.cast(), [MR, NR], routines) }
    }

    /// # Safety
    ///
    /// The arguments are valid for so many rows and columns from `at`.
    unsafe fn tile<const ROWS: usize, const COLUMNS: usize>(args: &TileArgs, at: Position) {
        // SAFETY: these rows and columns are valid, and no more than a tile's.
        unsafe { Self::fold(args, at, ROWS, COLUMNS) }
    }

    /// An optimised build has a copy for each size, and a debug build, which would gain nothing, has one.
    ///
    /// # Safety
    ///
    /// The arguments are valid for so many rows and columns from `at`, up to `MR` by `NR`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(clippy::needless_range_loop, reason = "iterators would be slow to compile")]
    unsafe fn fold(args: &TileArgs, at: Position, rows: usize, columns: usize) {
        let Position { mut v, mut s, from, to, row } = at;
        let mut sums = [[F::IDENTITY; MR]; NR];
        // SAFETY: these are the tile's rows and columns, and k steps of each operand.
        unsafe {
            let parameters = &*args.parameters;
            if !from.is_null() {
                for j in 0..columns {
                    let from = from.offset(j as isize * args.from_stride).cast::<F::Acc>();
                    copy_nonoverlapping(from.add(row), sums[j].as_mut_ptr(), rows);
                }
            }
            for _ in 0..args.k {
                for j in 0..columns {
                    let s = s.offset(j as isize * args.s_stride);
                    for i in 0..rows {
                        let (a, b) = match A_IS_V {
                            true => (*v.cast::<F::A>().add(row + i), *s.cast::<F::B>()),
                            false => (*s.cast::<F::A>(), *v.cast::<F::B>().add(row + i)),
                        };
                        let sum = &mut sums[j][i];
                        *sum = if EXACT {
                            F::exact_step(*sum, a, b, parameters)
                        } else {
                            F::step(*sum, a, b, parameters)
                        };
                    }
                }
                (v, s) = (v.wrapping_offset(args.v_step), s.wrapping_offset(args.s_step));
            }
            for j in 0..columns {
                let to = to.offset(j as isize * args.to_stride).cast::<F::Acc>();
                copy_nonoverlapping(sums[j].as_ptr(), to.add(row), rows);
            }
        }
    }
}

/// Where part of a tile starts: its first column in each operand, and its first row.
#[derive(Clone, Copy)]
struct Position {
    v: *const u8,
    s: *const u8,
    from: *const u8,
    to: *mut u8,
    row: usize,
}

/// Covers each tile of a run with routines for a whole tile, a whole column and one element. It is
/// not generic, so that each kernel adds only those loops to the build.
///
/// # Safety
///
/// The arguments meet the kernel contract, for the fold and the tile that the routines have.
#[inline(never)]
unsafe fn each_tile(
    args: &TileArgs,
    [mr, nr]: [usize; 2],
    routines: [unsafe fn(&TileArgs, Position); 3],
) {
    let (routine, rows, columns) = match (args.tail == mr, args.columns == nr) {
        (true, true) => (routines[0], 1, 1),
        (true, false) => (routines[1], 1, args.columns),
        (false, _) => (routines[2], args.tail, args.columns),
    };
    for tile in 0..args.tiles as isize {
        for column in 0..columns as isize {
            let from = args.from.wrapping_offset(tile * args.from_next + column * args.from_stride);
            let at = Position {
                v: args.v.wrapping_offset(tile * args.v_next),
                s: args.s.wrapping_offset(tile * args.s_next + column * args.s_stride),
                from: if args.from.is_null() { args.from } else { from },
                to: args.to.wrapping_offset(tile * args.to_next + column * args.to_stride),
                row: 0,
            };
            // SAFETY: the routine covers no more than is left of the tile from here.
            (0..rows).for_each(|row| unsafe { routine(args, Position { row, ..at }) });
        }
    }
}

/// # Safety
///
/// The pointers are to row-major matrices of these sizes, and C is apart from the others.
pub unsafe fn fixed<F: Fold, const M: usize, const N: usize, const K: usize>(
    a: *mut (),
    b: *mut (),
    c: *mut (),
) {
    // SAFETY: each pointer is to an array of this type, and only C is written.
    let (a, b, c) = unsafe {
        (
            &*a.cast::<[[F::A; K]; M]>(),
            &*b.cast::<[[F::B; N]; K]>(),
            &mut *c.cast::<[[F::Acc; N]; M]>(),
        )
    };
    let step = |sums: [F::Acc; N], (&a, b): (&F::A, &[F::B; N])| {
        std::array::from_fn(|j| F::step(sums[j], a, b[j], Parameters::NONE))
    };
    for (sums, a) in c.iter_mut().zip(a) {
        *sums = a.iter().zip(b).fold([F::IDENTITY; N], step);
    }
}
