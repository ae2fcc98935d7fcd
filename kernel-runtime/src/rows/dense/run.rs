//! Takes blocks of rows through the steps of a kernel.
//!
//! A block stays in the nearest caches from one pass to the next. Each thread has a workspace: the
//! arguments of the routines, and room for one block of whatever they cannot read where it lies.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

use super::bound::RowArgument;
use super::routine::{Extent, Place, Routine, StepArgs};
use super::table::{Prefetch, Program, RowVariant};
use crate::cpu::CACHE_LINE;
use crate::grid::{Grid, chunks, share};
use crate::pool::Buffer;
use crate::rows::{Role, RowParameter};
use crate::scratch::{OnStack, Scratch};
use crate::tuning::tuning;
use crate::{Error, threads};

/// A workspace of up to this size is taken on the stack.
const STACK_BYTES: usize = 4 << 10;
const STREAMED_ALIGNMENT: usize = 16;
/// In elements.
const WIDEST_VECTOR: u32 = 16;

#[derive(Clone, Copy)]
pub enum Steps<'a> {
    /// Its streaming routines, if they suit the matrices.
    Of(&'a RowVariant),
    /// Its streaming routines, if they can run at all.
    Streaming(&'a RowVariant),
    /// One pass, which calls the function.
    AsWritten,
}

/// A call whose arguments agree. It has at least one row.
pub struct Job<'a> {
    program: &'a Program,
    extents: &'a [Extent],
    /// `None` for the reference.
    routines: Option<&'a [[Routine; 2]]>,
    streams: bool,
    /// The parameters that are matrices whose rows are not contiguous, as a set of bits.
    staged: u32,
    arguments: &'a [RowArgument<'a>],
    rows: usize,
    width: u32,
    block_rows: usize,
}

impl<'a> Job<'a> {
    pub fn new(
        program: &'a Program,
        steps: Steps<'a>,
        arguments: &'a [RowArgument],
        [rows, width]: [usize; 2],
    ) -> Self {
        let (extents, routines) = match steps {
            Steps::Of(variant) | Steps::Streaming(variant) => {
                (program.steps, Some(variant.routines))
            }
            Steps::AsWritten => (&[Extent::Element][..], None),
        };
        let is_staged = |(parameter, argument): (&RowParameter, &RowArgument)| {
            parameter.role == Role::Table
                && width > 1
                && !argument.grid.is_contiguous(1, parameter.ty.bytes())
        };
        let each = program.function.parameters.iter().zip(arguments).map(is_staged);
        let staged = each.rev().fold(0, |set, is_staged| set << 1 | u32::from(is_staged));
        let mut job = Self {
            program,
            extents,
            routines,
            arguments,
            rows,
            width: width as u32,
            block_rows: 1,
            streams: false,
            staged,
        };
        job.streams = (matches!(steps, Steps::Streaming(_)) || job.is_large()) && job.can_stream();
        if rows > 1 {
            job.block_rows = job.choose_block().min(rows);
        }
        job
    }

    /// Whether the matrices would push one another out of every cache.
    fn is_large(&self) -> bool {
        let matrices = self.program.function.parameters.iter().filter(|it| it.role == Role::Table);
        let element_bytes: usize = matrices.map(|it| it.ty.bytes()).sum();
        (self.rows * self.width as usize).saturating_mul(element_bytes) > tuning().rows.cached_bytes
    }

    /// A cache line that is partly streamed and partly stored is far slower than either, so short rows
    /// must be of whole vectors, with no gaps.
    fn can_stream(&self) -> bool {
        let parameters = self.program.function.parameters;
        let suits = |&at: &usize| {
            let (Grid { first, strides: [stride, _] }, bytes) =
                (self.arguments[at].grid, self.row_bytes(parameters[at]));
            let is_seamless = stride == bytes as isize && self.width.is_multiple_of(WIDEST_VECTOR);
            (first.addr() | stride.unsigned_abs()).is_multiple_of(STREAMED_ALIGNMENT)
                && (is_seamless || bytes >= tuning().rows.long_row_bytes)
        };
        self.program.streamed.iter().all(suits) && self.staged == 0
    }

    fn choose_block(&self) -> usize {
        let (limits, parameters) = (&tuning().rows, self.program.function.parameters);
        let matrices =
            parameters.iter().copied().chain(self.own_places()).filter(|it| it.role == Role::Table);
        let row_bytes =
            matrices.fold(0, |bytes: usize, it| bytes.saturating_add(self.row_bytes(it))).max(1);
        let fitting = (limits.block_bytes[usize::from(self.streams)] / row_bytes)
            .clamp(limits.block_rows[0], limits.block_rows[1]);
        // A matrix that lies by columns is read a whole cache line at a time, if the copy stays in L2.
        let staged = if self.staged != 0 {
            (limits.staged_bytes / row_bytes).min(CACHE_LINE / 4)
        } else {
            1
        };
        1 << fitting.max(staged).ilog2()
    }

    fn row_bytes(&self, place: RowParameter) -> usize {
        let length =
            if matches!(place.role, Role::Table | Role::PerCol) { self.width as usize } else { 1 };
        length.saturating_mul(place.ty.bytes())
    }

    fn is_staged(&self, at: usize) -> bool {
        self.staged >> at & 1 == 1
    }

    /// The places that are always in the workspace: the exchanged copies, and then the temporaries.
    fn own_places(&self) -> impl Iterator<Item = RowParameter> {
        let Program { function, temporaries, .. } = self.program;
        function
            .exchanged
            .iter()
            .map(|copy| function.parameters[copy.source])
            .chain(temporaries.iter().copied())
    }

    /// The bytes from each row to the next of a place in the workspace, and those of a whole block.
    fn room(&self, place: RowParameter) -> (usize, usize) {
        let bytes = self.row_bytes(place);
        let lines = |bytes: usize| bytes.saturating_add(CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
        match place.role {
            Role::Table => (lines(bytes), lines(bytes).saturating_mul(self.block_rows)),
            Role::Entry => (bytes, lines(bytes * self.block_rows)),
            _ => (0, lines(bytes)),
        }
    }

    fn place_count(&self) -> usize {
        let Program { function, temporaries, prefetches, .. } = self.program;
        function.parameters.len()
            + function.exchanged.len()
            + 1
            + temporaries.len()
            + prefetches.len()
    }

    fn args_bytes(&self) -> usize {
        (size_of::<StepArgs>() + self.place_count() * size_of::<Place>())
            .next_multiple_of(CACHE_LINE)
    }

    /// Saturates, for the allocator to refuse.
    fn workspace_bytes(&self) -> usize {
        let parameters = self.program.function.parameters.iter().enumerate();
        let staged = parameters.filter(|&(at, _)| self.is_staged(at)).map(|(_, &it)| it);
        staged
            .chain(self.own_places())
            .fold(self.args_bytes(), |bytes, it| bytes.saturating_add(self.room(it).1))
    }

    /// # Safety
    ///
    /// The CPU can run the routines, and each argument is of its parameter's type and valid over the
    /// shape. Those that are mutable are the job's alone.
    pub unsafe fn run(&self, limit: Option<usize>) -> Result<(), Error> {
        let work = (self.rows * self.width as usize).saturating_mul(self.program.operations);
        let tasks =
            (work / tuning().rows.task_operations).clamp(1, self.rows.div_ceil(self.block_rows));
        let threads = if tasks == 1 { 1 } else { threads::available(limit).min(tasks) };

        let (bytes, mut stack) =
            (self.workspace_bytes(), MaybeUninit::<OnStack<STACK_BYTES>>::uninit());
        if threads == 1 && bytes <= STACK_BYTES {
            // SAFETY: no other thread has any row.
            unsafe { self.run_rows(0..self.rows, Scratch::on_stack(&mut stack)) };
            return Ok(());
        }
        let buffer = Buffer::take(bytes.saturating_mul(threads))?;
        let tasks =
            if threads == 1 { 1 } else { tasks.min(threads * tuning().threads.tasks_per_thread) };
        threads::run_in_slots(threads, tasks, &|task, slot| {
            let rows = share(&(0..self.rows), self.block_rows, (task, tasks));
            // SAFETY: no other task has these rows, and no other that is running has this slot.
            unsafe { self.run_rows(rows, Scratch::of(&buffer).part(slot * bytes, bytes)) };
        });
        Ok(())
    }

    /// # Safety
    ///
    /// As for `run`. There is at least one row, and nothing else is using the rows or the workspace.
    unsafe fn run_rows(&self, rows: Range<usize>, workspace: Scratch) {
        // SAFETY: the workspace is this call's alone.
        let args = unsafe { self.lay_out(workspace) };
        for block in chunks(&rows, self.block_rows) {
            // SAFETY: the arguments were laid out with their places after them, which then describe the
            // block's rows, and no reference to them lasts while a routine runs.
            unsafe {
                let places = (&raw mut (*args).places).cast::<Place>();
                self.load(&block, slice::from_raw_parts_mut(places, self.place_count()));
                for (step, extent) in self.extents.iter().enumerate() {
                    ((*args).length, (*args).lines) = match extent {
                        Extent::Call if block.start > rows.start => continue,
                        Extent::Call => (1, 1),
                        Extent::Row => (block.len(), 1),
                        Extent::Element => (self.width as usize, block.len()),
                    };
                    let compiled = self.routines.map(|it| it[step][usize::from(self.streams)]);
                    compiled.unwrap_or(self.program.function.reference)(args.cast());
                }
                if self.staged != 0 {
                    self.store(&block, slice::from_raw_parts(places, self.place_count()));
                }
            }
        }
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        if self.streams {
            // SAFETY: every x86-64 CPU has the instruction.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
    }

    /// The arguments of the routines, with every place but the rows of the caller's own.
    ///
    /// # Safety
    ///
    /// Nothing else is using the workspace.
    unsafe fn lay_out(&self, workspace: Scratch) -> *mut StepArgs {
        let mut used = self.args_bytes();
        let args = workspace.start(used).cast::<StepArgs>();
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
        // SAFETY: the workspace starts with room for the arguments and for so many places.
        unsafe {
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
            function.exchanged.iter().for_each(|copy| push(take(function.parameters[copy.source])));
            push(constant(ptr::from_ref(&self.width).cast()));
            temporaries.iter().for_each(|&temporary| push(take(temporary)));
            self.program.prefetches.iter().for_each(|_| push(constant(ptr::null())));
        }
        args
    }

    /// Points the places at the block, and makes the copies of it.
    ///
    /// # Safety
    ///
    /// The places were laid out for this job, and no other thread has the block's rows.
    unsafe fn load(&self, block: &Range<usize>, places: &mut [Place]) {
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
    fn upcoming(
        &self,
        block: &Range<usize>,
        &Prefetch { source, is_ahead, half }: &Prefetch,
    ) -> Place {
        let ahead = if is_ahead { self.block_rows } else { 0 };
        let Grid { first, strides: [stride, _] } = self.arguments[source].grid;
        let first = first.wrapping_offset(((block.start + ahead) as isize).wrapping_mul(stride));
        let bytes = self.row_bytes(self.program.function.parameters[source]);
        match half {
            None => Place { first, stride },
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
    unsafe fn store(&self, block: &Range<usize>, places: &[Place]) {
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

fn grid(Place { first, stride }: Place, element_bytes: usize) -> Grid {
    Grid { first, strides: [stride, element_bytes as isize] }
}
