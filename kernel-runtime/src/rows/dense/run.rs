//! Takes blocks of rows through the steps of a kernel. A block stays in the nearest caches from one pass
//! to the next.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use super::job::Job;
use super::routine::{Extent, Place, Routine, StepArgs};
use crate::grid::{chunks, share};
use crate::pool::Buffer;
use crate::scratch::{OnStack, Scratch};
use crate::tuning::tuning;
use crate::{Error, threads};

/// A workspace of up to this size is taken on the stack.
const STACK_BYTES: usize = 4 << 10;

impl Job<'_> {
    /// # Safety
    ///
    /// The CPU can run the routines, and each argument is of its parameter's type and valid over the
    /// shape. Those that are mutable are the job's alone.
    #[inline]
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
    #[inline]
    unsafe fn run_rows(&self, rows: Range<usize>, workspace: Scratch) {
        // SAFETY: the workspace is this call's alone.
        let args = unsafe { self.lay_out(workspace) };
        // SAFETY: the arguments are laid out, and the rows are this call's alone.
        unsafe {
            match self.pipeline {
                Some(routine) => self.run_pipeline(routine, rows, args),
                None => self.run_blocks(rows, args),
            }
        }
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        if self.streams {
            // SAFETY: every x86-64 CPU has the instruction.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
    }

    /// # Safety
    ///
    /// As for `run_rows`, with the arguments laid out.
    #[inline]
    unsafe fn run_blocks(&self, rows: Range<usize>, args: *mut StepArgs) {
        for block in chunks(&rows, self.block_rows) {
            // SAFETY: the arguments were laid out with their places after them, which then describe the
            // block's rows, and no reference to them lasts while a routine runs.
            unsafe {
                self.load(&block, self.places(args));
                for step in 0..self.extents.len() {
                    self.run_step(step, args, block.len(), block.start == rows.start);
                }
                if self.staged != 0 {
                    self.store(&block, self.places(args));
                }
            }
        }
    }

    /// In each round a new block enters the first stage, each stage does one pass and the scalars
    /// before it, and each block moves on with its arguments. While every stage has a whole block, `routine`
    /// does all their passes.
    ///
    /// # Safety
    ///
    /// As for `run_rows`. `first` has the arguments of every stage, laid out.
    #[cold]
    #[inline]
    unsafe fn run_pipeline(&self, routine: Routine, rows: Range<usize>, first: *mut StepArgs) {
        let (stages, blocks) = (self.stages(), rows.len().div_ceil(self.block_rows));
        let last_pass = self.extents.iter().rposition(|&it| it == Extent::Element);
        for round in 0..blocks + stages - 1 {
            let block_in = |stage: usize| {
                let start = rows.start
                    + round.checked_sub(stage).filter(|&it| it < blocks)? * self.block_rows;
                Some(start..rows.end.min(start + self.block_rows))
            };
            let is_full = round + 1 >= stages && round < rows.len() / self.block_rows;
            // SAFETY: a stage that has a block has that block's arguments, loaded when it entered, and the
            // block has been through every earlier step. No two stages have the same rows or scratch.
            unsafe {
                if let Some(block) = block_in(0) {
                    self.load(&block, self.places(first));
                }
                let mut stage = 0;
                for (step, &extent) in self.extents.iter().enumerate() {
                    let (is_pass, is_last) = (extent == Extent::Element, Some(step) == last_pass);
                    if is_full && is_last {
                        ((*first).length, (*first).lines) = (self.width as usize, self.block_rows);
                        routine(first.cast());
                    } else if let Some(block) = block_in(stage).filter(|_| !(is_full && is_pass)) {
                        let args = first.byte_add(stage * self.args_bytes());
                        self.run_step(step, args, block.len(), round < stages);
                    }
                    stage += usize::from(is_pass && !is_last);
                }
                let all = slice::from_raw_parts_mut(
                    first.cast::<MaybeUninit<u8>>(),
                    stages * self.args_bytes(),
                );
                all.rotate_right(self.args_bytes());
            }
        }
    }

    /// What is the same for every row is computed only for the first block that has these arguments.
    ///
    /// # Safety
    ///
    /// The arguments are loaded for a block of so many rows, which has been through the steps before.
    #[inline]
    unsafe fn run_step(&self, step: usize, args: *mut StepArgs, rows: usize, is_first: bool) {
        let (length, lines) = match self.extents[step] {
            Extent::Call if !is_first => return,
            Extent::Call => (1, 1),
            Extent::Row => (rows, 1),
            Extent::Element => (self.width as usize, rows),
        };
        let routine = self
            .routines
            .map_or(self.program.function.reference, |it| it[step][usize::from(self.streams)]);
        // SAFETY: with these sizes, the arguments meet the step's contract.
        unsafe {
            ((*args).length, (*args).lines) = (length, lines);
            routine(args.cast());
        }
    }

    /// # Safety
    ///
    /// The arguments are laid out, and nothing else uses them while the slice lasts.
    #[inline]
    unsafe fn places<'p>(&self, args: *mut StepArgs) -> &'p mut [Place] {
        // SAFETY: the arguments are followed by so many places.
        unsafe { slice::from_raw_parts_mut((&raw mut (*args).places).cast(), self.place_count()) }
    }
}
