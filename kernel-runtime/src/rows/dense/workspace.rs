//! One thread's memory: the arguments of the routines, and room for whatever they cannot read where it
//! lies. Each stage has both, for one block.

use std::ops::Range;
use std::ptr;

use super::job::Job;
use super::routine::{Place, StepArgs};
use super::table::{Prefetch, Program};
use crate::cpu::CACHE_LINE;
use crate::grid::Grid;
use crate::rows::{Role, RowParameter};
use crate::scratch::Scratch;
use crate::tuning::tuning;

impl Job<'_> {
    /// The bytes from each row to the next of a place in the workspace, and those of a whole block.
    #[inline]
    fn room(&self, place: RowParameter) -> (usize, usize) {
        let bytes = self.row_bytes(place);
        let lines = |bytes: usize| bytes.saturating_add(CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
        match place.role {
            Role::Table => (lines(bytes), lines(bytes).saturating_mul(self.block_rows)),
            Role::Entry => (bytes, lines(bytes * self.block_rows)),
            _ => (0, lines(bytes)),
        }
    }

    #[inline]
    pub fn place_count(&self) -> usize {
        let Program { function, temporaries, prefetches, .. } = self.program;
        function.parameters.len()
            + function.exchanged.len()
            + 1
            + temporaries.len()
            + prefetches.len()
    }

    /// Those of one stage. The next stage's follow at once.
    #[inline]
    pub fn args_bytes(&self) -> usize {
        size_of::<StepArgs>() + self.place_count() * size_of::<Place>()
    }

    /// Saturates, for the allocator to refuse.
    #[inline]
    pub fn workspace_bytes(&self) -> usize {
        let parameters = self.program.function.parameters.iter().enumerate();
        let staged = parameters.filter(|&(at, _)| self.is_staged(at)).map(|(_, &it)| it);
        let start = self.args_bytes().next_multiple_of(CACHE_LINE);
        let stage = staged
            .chain(self.own_places())
            .fold(start, |bytes, it| bytes.saturating_add(self.room(it).1));
        stage.saturating_mul(self.stages())
    }

    /// The arguments of the routines, with every place but the rows of the caller's own.
    ///
    /// # Safety
    ///
    /// Nothing else is using the workspace.
    #[inline]
    pub unsafe fn lay_out(&self, workspace: Scratch) -> *mut StepArgs {
        let mut used = (self.stages() * self.args_bytes()).next_multiple_of(CACHE_LINE);
        let first = workspace.start(used).cast::<StepArgs>();
        let mut take = |place: RowParameter| {
            let (stride, bytes) = self.room(place);
            used += bytes;
            Place {
                first: workspace.part(used - bytes, bytes).start(bytes),
                stride: stride as isize,
            }
        };
        let constant = |value: *const u8| Place { first: value.cast_mut(), stride: 0 };
        let Program { function, temporaries, .. } = self.program;
        for stage in 0..self.stages() {
            // SAFETY: the workspace starts with room for each stage's arguments and for so many places.
            unsafe {
                let args = first.byte_add(stage * self.args_bytes());
                args.write(StepArgs { length: 0, lines: 0, places: [] });
                let mut next = (&raw mut (*args).places).cast::<Place>();
                let mut push = |place| {
                    next.write(place);
                    next = next.add(1);
                };
                for (at, (&parameter, argument)) in
                    function.parameters.iter().zip(self.arguments).enumerate()
                {
                    push(match parameter.role {
                        Role::Scalar => constant(ptr::from_ref(&argument.scalar).cast()),
                        _ if self.is_staged(at) => take(parameter),
                        _ => Place { first: argument.grid.first, stride: argument.grid.strides[0] },
                    });
                }
                function
                    .exchanged
                    .iter()
                    .for_each(|copy| push(take(function.parameters[copy.source])));
                push(constant(ptr::from_ref(&self.width).cast()));
                temporaries.iter().for_each(|&temporary| push(take(temporary)));
                self.program.prefetches.iter().for_each(|_| push(constant(ptr::null())));
            }
        }
        first
    }

    /// Points the places at the block, and makes the copies of it.
    ///
    /// # Safety
    ///
    /// The places were laid out for this job, and no other thread has the block's rows.
    #[inline(always)]
    pub unsafe fn load(&self, block: &Range<usize>, places: &mut [Place]) {
        let (function, width) = (&self.program.function, self.width as usize);
        for (at, (parameter, argument)) in
            function.parameters.iter().zip(self.arguments).enumerate()
        {
            let (rows, bytes) = (argument.grid.from(block.start, 0), parameter.ty.bytes());
            if self.is_staged(at) {
                // SAFETY: the block lies in the matrix, and its place has room for it.
                unsafe { rows.copy_to(grid(places[at], bytes), [block.len(), width], bytes) };
            } else if parameter.role != Role::Scalar {
                places[at].first = rows.first;
            }
        }
        if self.streams {
            let places = places.iter_mut().rev().zip(self.program.prefetches.iter().rev());
            places.for_each(|(place, prefetch)| *place = self.upcoming(block, prefetch));
        }
        for (copy, &to) in function.exchanged.iter().zip(&places[function.parameters.len()..]) {
            let RowParameter { role, ty, .. } = function.parameters[copy.source];
            let [from, to] = [places[copy.source], to].map(|place| grid(place, ty.bytes()));
            for line in 0..if role == Role::Table { block.len() } else { 1 } {
                // SAFETY: both places have this line, and the width was checked.
                unsafe { copy.copy(ty, from.at(line, 0), to.at(line, 0), width) };
            }
        }
    }

    /// Memory is quickest in order, so the half of a block with no gaps is its first or its last rows.
    #[inline]
    fn upcoming(
        &self,
        block: &Range<usize>,
        &Prefetch { source, is_ahead, half, lag }: &Prefetch,
    ) -> Place {
        let Grid { first, strides: [stride, _] } = self.arguments[source].grid;
        let bytes = self.row_bytes(self.program.function.parameters[source]);
        let distance = tuning().rows.prefetched_bytes[usize::from(self.stages() > 2)];
        let (rows_ahead, bytes_ahead) = match lag {
            None => (if is_ahead { self.block_rows } else { 0 }, 0),
            Some(lag) if stride == bytes as isize => (lag * self.block_rows, distance),
            // The gaps between rows are passed over.
            Some(lag) => (lag * self.block_rows + distance.div_ceil(bytes), 0),
        };
        let first =
            first.wrapping_offset(((block.start + rows_ahead) as isize).wrapping_mul(stride));
        match half {
            None => Place { first: first.wrapping_add(bytes_ahead), stride },
            Some(half) if stride == bytes as isize => Place {
                first: first.wrapping_add(half * block.len() * bytes / 2),
                stride: stride / 2,
            },
            Some(half) => Place { first: first.wrapping_add(half * bytes / 2), stride },
        }
    }

    /// Returns the block to the matrices that were staged.
    ///
    /// # Safety
    ///
    /// The places have been through `load` for this block.
    #[inline]
    pub unsafe fn store(&self, block: &Range<usize>, places: &[Place]) {
        for (at, parameter) in self.program.function.parameters.iter().enumerate() {
            if parameter.is_mutable && self.is_staged(at) {
                let (rows, bytes) =
                    (self.arguments[at].grid.from(block.start, 0), parameter.ty.bytes());
                // SAFETY: the block lies in the matrix, which is mutable, and its place holds it.
                unsafe {
                    grid(places[at], bytes).copy_to(rows, [block.len(), self.width as usize], bytes)
                };
            }
        }
    }
}

#[inline]
fn grid(Place { first, stride }: Place, element_bytes: usize) -> Grid {
    Grid { first, strides: [stride, element_bytes as isize] }
}
