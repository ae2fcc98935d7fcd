//! Takes blocks of rows through the steps of a kernel. A block stays in the nearest caches from one pass
//! to the next.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use super::job::Job;
use super::routine::{Extent, Place};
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
}
