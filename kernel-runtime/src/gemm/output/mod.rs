//! Where a kernel's sums go: straight into C, or through scratch and a [`Finish`].
//!
//! C need not exist in memory. A `Finish` that reduces each strip, as a row sum or a search does, is
//! given every sum once, and nothing else in the driver knows the difference.

mod corrections;
mod finish;
mod stages;
mod triangle;

use std::ops::Range;

pub use self::corrections::Corrections;
pub use self::finish::{Finisher, check_readable};
#[cfg(feature = "quant")]
pub use self::finish::{Reader, reader};
pub use self::stages::{Chain, Map, Store, Stores};
pub use self::triangle::{Masked, Triangle};
use super::pack::transpose;
use super::table::kernel::{Kernel, Scaling};
use crate::grid::{Grid, chunks};
use crate::scratch::Scratch;

/// The typed steps that lead from sums to C. Positions and grids are by C's rows and columns.
pub trait Finish: Sync {
    /// Reads a block of C as accumulators.
    ///
    /// # Safety
    ///
    /// The block lies in C, no other thread is using it, and the grid is valid over its shape.
    unsafe fn load(&self, origin: [usize; 2], shape: [usize; 2], to: Grid);

    /// Finishes a block of sums, which it may change, and writes it to C.
    ///
    /// # Safety
    ///
    /// As for `load`. The block is not empty, and the sums are contiguous along `axis`.
    unsafe fn store(&self, origin: [usize; 2], shape: [usize; 2], sums: Grid, axis: usize);

    /// Adds a block of accumulators to another.
    ///
    /// # Safety
    ///
    /// Both grids are valid over the shape, apart, and contiguous along their first axis.
    unsafe fn add(&self, from: Grid, to: Grid, shape: [usize; 2]);
}

#[derive(Clone, Copy)]
pub enum Destination {
    /// A matrix of accumulators.
    Sums(Grid),
    /// A matrix of other elements, of so many bytes.
    Elements(Grid, usize),
    /// No memory. The `Finish` takes sums that are contiguous along either axis.
    Reduction,
}

/// C, and what is asked of it.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub c: Destination,
    /// Whether `c`, and every position given, has rows and columns exchanged.
    pub is_transposed: bool,
    pub acc_bytes: usize,
    /// Whether each fold starts from C.
    pub resumes: bool,
    /// Whether finishing needs what C held.
    pub reads_old: bool,
    /// Alpha and beta, if finishing is nothing more.
    pub scaling: Option<Scaling>,
    /// Alpha and beta, and what is left of finishing, if that can be done in C once a kernel has applied them.
    /// The kernel's arithmetic then hides C's cache misses.
    pub in_place: Option<(Scaling, &'a dyn Finish)>,
    /// The only part of C that may be touched. `finish` keeps to it, and kernels must be kept to it.
    pub triangle: Option<Triangle>,
    pub finish: &'a dyn Finish,
}

impl<'a> Output<'a> {
    pub fn t(self) -> Self {
        let c = match self.c {
            Destination::Sums(c) => Destination::Sums(c.t()),
            Destination::Elements(c, bytes) => Destination::Elements(c.t(), bytes),
            Destination::Reduction => Destination::Reduction,
        };
        Self {
            c,
            is_transposed: !self.is_transposed,
            triangle: self.triangle.map(Triangle::t),
            ..self
        }
    }

    #[inline]
    pub fn within(self, masked: &'a Masked) -> Self {
        Self { triangle: Some(masked.triangle), finish: masked, in_place: None, ..self }
    }

    /// The whole tiles of `own`, a range along `axis`, that are wanted of the lines `across` it.
    #[inline]
    pub fn wanted(
        &self,
        axis: usize,
        (own, tile): (&Range<usize>, usize),
        across: &Range<usize>,
    ) -> Range<usize> {
        self.triangle.map_or(own.clone(), |triangle| triangle.trim_tiles(axis, (own, tile), across))
    }

    /// An output that takes unfinished sums, in `to`.
    pub fn unfinished(self, to: Grid) -> Self {
        let (c, scaling) = (Destination::Sums(to), Some(Scaling::default()));
        Self { c, reads_old: false, scaling, in_place: None, triangle: None, ..self }
    }

    /// Whether finishing is quickest on lines along this axis.
    pub fn lies_along(&self, axis: usize) -> bool {
        match self.c {
            Destination::Sums(c) => c.is_contiguous(axis, self.acc_bytes),
            Destination::Elements(c, bytes) => c.is_contiguous(axis, bytes),
            Destination::Reduction => true,
        }
    }

    /// C, if there is one and it lies along m.
    pub fn columns(&self) -> Option<Grid> {
        match self.c {
            Destination::Sums(c) | Destination::Elements(c, _) if self.lies_along(0) => Some(c),
            _ => None,
        }
    }

    /// C, if a kernel can load and store it.
    fn tiled(&self) -> Option<Grid> {
        self.columns().filter(|_| matches!(self.c, Destination::Sums(_)))
    }

    /// C, if it can hold the sums between blocks of k.
    pub fn partial_sums(&self) -> Option<Grid> {
        self.tiled().filter(|_| !self.reads_old)
    }

    /// What lets `kernel` write scaled tiles to C itself, if it can.
    pub fn direct(&self, kernel: &Kernel) -> Option<(Grid, Scaling)> {
        let scaling = self.scaling.or(self.in_place.map(|(scaling, _)| scaling));
        self.tiled().zip(scaling.filter(|scaling| scaling.kind == 0 || kernel.scales))
    }

    /// Whether the kernel's tiles are passed over again, to be finished.
    pub fn has_second_pass(&self, kernel: &Kernel) -> bool {
        self.direct(kernel).is_none() || self.in_place.is_some()
    }

    /// Finishes a block that a kernel has written [directly](Self::direct), and which is at `c`.
    ///
    /// # Safety
    ///
    /// As for [`Finish::store`].
    pub unsafe fn finish_in_place(&self, (origin, shape): ([usize; 2], [usize; 2]), c: Grid) {
        let Some((_, finish)) = self.in_place else { return };
        let (c, axis) = if self.is_transposed { (c.t(), 1) } else { (c, 0) };
        // SAFETY: it is the same block of C, the right way up, and it lies along the kernel's vectors.
        unsafe { finish.store(self.upright(origin), self.upright(shape), c, axis) }
    }

    /// From this orientation to C's own, or back.
    pub fn upright<T>(&self, [i, j]: [T; 2]) -> [T; 2] {
        if self.is_transposed { [j, i] } else { [i, j] }
    }

    /// # Safety
    ///
    /// As for [`Finish::load`].
    pub unsafe fn load(&self, origin: [usize; 2], shape: [usize; 2], to: Grid) {
        let to = if self.is_transposed { to.t() } else { to };
        // SAFETY: it is the same block of C, the right way up.
        unsafe { self.finish.load(self.upright(origin), self.upright(shape), to) }
    }

    /// Finishes a block of sums into C, first transposing it if that makes the two agree.
    ///
    /// # Safety
    ///
    /// As for [`Finish::store`], with the sums contiguous along either axis. The CPU can run
    /// the kernel.
    pub unsafe fn store(
        &self,
        kernel: &Kernel,
        (origin, shape): ([usize; 2], [usize; 2]),
        sums: Grid,
        spare: Scratch,
    ) {
        let is_along = |axis| sums.is_contiguous(axis, self.acc_bytes);
        let is_along_m = is_along(0) && (shape[0] > 1 || !is_along(1));
        // From here on, the sums are contiguous along m.
        let (output, origin, shape, mut sums) = match is_along_m {
            true => (self, origin, shape, sums),
            false => (&self.t(), [origin[1], origin[0]], [shape[1], shape[0]], sums.t()),
        };
        let (mut axis, disagrees) = (0, !output.lies_along(0) && output.lies_along(1));
        let copied_to = match (output.c, output.scaling) {
            (Destination::Sums(c), Some(Scaling { kind: 0, .. })) if output.triangle.is_none() => {
                Some(c.from(origin[0], origin[1]))
            }
            _ => None,
        };
        // SAFETY: C, the sums and the spare grid are valid over the shape, and apart.
        unsafe {
            if let Some(c) = copied_to.filter(|_| output.lies_along(0)) {
                return sums.copy_to(c, shape, output.acc_bytes);
            }
            if let Some(transposer) = kernel.transposer.filter(|_| disagrees) {
                let turned = [shape[1], shape[0]];
                let to = copied_to.map_or_else(|| spare.grid(turned, output.acc_bytes), Grid::t);
                transpose(transposer, sums.t(), to, turned);
                if copied_to.is_some() {
                    return;
                }
                (sums, axis) = (to.t(), 1);
            }
            if output.is_transposed {
                (sums, axis) = (sums.t(), 1 - axis);
            }
            output.finish.store(output.upright(origin), output.upright(shape), sums, axis);
        }
    }
}

/// Finishes a block of C as if every sum were zero, so that A and B are never read.
///
/// # Safety
///
/// The block lies in C, and no other thread is using it.
pub unsafe fn finish_zeros(finish: &dyn Finish, [rows, cols]: [Range<usize>; 2]) {
    const LENGTH: usize = 128;
    for row in rows {
        for cols in chunks(&cols, LENGTH) {
            let mut zeros = [0u128; LENGTH];
            let sums = Grid { first: zeros.as_mut_ptr().cast(), strides: [0, 0] };
            // SAFETY: the piece lies in C, and no accumulator is wider than these zeros.
            unsafe { finish.store([row, cols.start], [1, cols.len()], sums, 1) };
        }
    }
}
