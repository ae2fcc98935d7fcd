//! The last variant of every table: a tiled loop in plain Rust, for rustc to vectorise.

use std::marker::PhantomData;

use super::kernel::{Kernel, Routine, TileArgs};
use super::{Fold, Variant, variant};
use crate::dispatch::Requirements;
use crate::gemm::pack::Format;

#[doc(hidden)]
pub struct Portable<F, const MR: usize, const NR: usize, const EXACT: bool = false>(PhantomData<F>);

impl<F: Fold, const MR: usize, const NR: usize, const EXACT: bool> Portable<F, MR, NR, EXACT> {
    pub const VARIANT: Variant = variant(
        Requirements::PORTABLE,
        match F::IS_SYMMETRIC {
            true => [&Orientation::<F, MR, NR, EXACT, true>::KERNEL; 2],
            false => [
                &Orientation::<F, MR, NR, EXACT, true>::KERNEL,
                &Orientation::<F, MR, NR, EXACT, false>::KERNEL,
            ],
        },
        None,
    );
}

struct Orientation<F, const MR: usize, const NR: usize, const EXACT: bool, const A_IS_V: bool>(
    PhantomData<F>,
);

impl<F: Fold, const MR: usize, const NR: usize, const EXACT: bool, const A_IS_V: bool>
    Orientation<F, MR, NR, EXACT, A_IS_V>
{
    const FORMATS: [Format; 2] = [Format::new::<F::A, F::A, 1>(), Format::new::<F::B, F::B, 1>()];
    const WIDTHS: &'static [Routine] = &[Self::tiles as Routine; NR];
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
        strided: &[[Self::WIDTHS; 2]],
        fixed_height: &[],
        streamed: Self::WIDTHS,
        lines: &[],
        copied: None,
        panel: Self::tiles,
        packed: Self::tiles,
        dots: &[],
        transposer: None,
    };

    unsafe fn tiles(args: *mut ()) {
        // SAFETY: the kernel contract, here and for each tile.
        unsafe {
            let args = &mut *args.cast::<TileArgs>();
            for _ in 0..args.tiles {
                if args.tail == MR && args.columns == NR {
                    Self::tile::<MR, NR>(args, [0, 0]);
                } else if args.tail == MR {
                    (0..args.columns).for_each(|column| Self::tile::<MR, 1>(args, [0, column]));
                } else {
                    for column in 0..args.columns {
                        (0..args.tail).for_each(|row| Self::tile::<1, 1>(args, [row, column]));
                    }
                }
                args.v = args.v.wrapping_offset(args.v_next);
                args.s = args.s.wrapping_offset(args.s_next);
                args.from = args.from.wrapping_offset(args.from_next);
                args.to = args.to.wrapping_offset(args.to_next);
            }
        }
    }

    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const COLUMNS: usize>(
        args: &TileArgs,
        [top, left]: [usize; 2],
    ) {
        let column = |at: usize, stride: isize| (left + at) as isize * stride;
        let mut sums = [[F::IDENTITY; ROWS]; COLUMNS];
        // SAFETY: the kernel contract covers these rows and columns.
        unsafe {
            if !args.from.is_null() {
                for (at, sums) in sums.iter_mut().enumerate() {
                    let from = args.from.offset(column(at, args.from_stride)).cast::<F::Acc>();
                    *sums = from.add(top).cast::<[F::Acc; ROWS]>().read();
                }
            }
            let (mut v, mut s) = (args.v, args.s);
            for _ in 0..args.k {
                for (at, sums) in sums.iter_mut().enumerate() {
                    let s = s.offset(column(at, args.s_stride));
                    for (row, sum) in sums.iter_mut().enumerate() {
                        let (a, b) = match A_IS_V {
                            true => (*v.cast::<F::A>().add(top + row), *s.cast::<F::B>()),
                            false => (*s.cast::<F::A>(), *v.cast::<F::B>().add(top + row)),
                        };
                        *sum = if EXACT { F::exact_step(*sum, a, b) } else { F::step(*sum, a, b) };
                    }
                }
                (v, s) = (v.wrapping_offset(args.v_step), s.wrapping_offset(args.s_step));
            }
            for (at, &sums) in sums.iter().enumerate() {
                let to = args.to.offset(column(at, args.to_stride)).cast::<F::Acc>();
                to.add(top).cast::<[F::Acc; ROWS]>().write(sums);
            }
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
        std::array::from_fn(|j| F::step(sums[j], a, b[j]))
    };
    for (sums, a) in c.iter_mut().zip(a) {
        *sums = a.iter().zip(b).fold([F::IDENTITY; N], step);
    }
}
