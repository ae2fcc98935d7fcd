//! Products that keep a little of each row, and never store C.
//!
//! C is cut into blocks, and a task takes a band of rows through some or all of its blocks. Each finished
//! strip passes through the epilogue and into the state that the task keeps for those rows. If several tasks
//! share a band, their states are merged in the order of their columns.

mod blocks;
mod selection;
mod sums;
mod value;

use std::alloc::Layout;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::blocks::{Blocks, Dense, Zeros, each_task};
pub use self::selection::Selection;
pub use self::sums::RowSums;
pub use self::value::Reducible;
use crate::Error;
use crate::dispatch::vectorized;
use crate::epilogue::{Epilogue, Sealed, Strip};
use crate::grid::chunks;
use crate::scratch::OnStack;

/// The room for an epilogue's results, which is little enough that they are reduced from L1.
const STAGED_BYTES: usize = 8 << 10;

/// The order in which a row's values must come.
#[derive(Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum Order {
    Any,
    /// One that does not depend on the threads.
    Fixed,
    /// That of their columns, into one state.
    Sequential,
}

/// What is kept of each row.
#[doc(hidden)]
#[allow(private_bounds, reason = "it seals the trait")]
pub trait Reducer: Sealed + Sync {
    type Value: Reducible;
    /// The state of a band of rows, which are numbered from its first.
    type Band: Send;

    fn order(&self) -> Order;

    /// Whether its outputs suit a C of this shape.
    fn check(&self, shape: [usize; 2]) -> Result<(), Error>;

    fn start(&self, rows: usize) -> Result<Self::Band, Error>;

    /// Takes so many lines, of so many values, from a position. They are rows, or else columns.
    fn add<'v, const ARE_ROWS: bool>(
        &self,
        band: &mut Self::Band,
        position: [usize; 2],
        size: [usize; 2],
        line: impl Fn(usize) -> &'v [Self::Value],
    );

    /// Takes the state of the same rows over later columns.
    fn merge(&self, band: &mut Self::Band, later: Self::Band);

    /// Writes the outputs.
    fn finish(&self, band: Self::Band, first_row: usize);
}

/// An epilogue whose results go to a reduction. Its own output is nothing, and so is the C that it is given.
/// It may overwrite its input, which is always the driver's scratch.
pub struct Reducing<'a, E, R: Reducer> {
    epilogue: &'a E,
    reduction: &'a R,
    first_row: usize,
    /// Only one thread uses it.
    band: Mutex<R::Band>,
}

/// A panic in a task reaches the caller, so what it left behind a lock is never looked at.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a, E, R: Reducer> Reducing<'a, E, R> {
    pub fn new(epilogue: &'a E, reduction: &'a R, rows: &Range<usize>) -> Result<Self, Error> {
        let band = Mutex::new(reduction.start(rows.len())?);
        Ok(Self { epilogue, reduction, first_row: rows.start, band })
    }

    pub fn into_band(self) -> R::Band {
        self.band.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    ///
    /// `values` has the strip's lines, `stride` bytes apart.
    unsafe fn add(&self, band: &mut R::Band, strip: &Strip, values: *const u8, stride: isize) {
        let (row, col) = (strip.row - self.first_row, strip.col);
        let Strip { length, lines, lines_are_rows, .. } = *strip;
        let line = |at: usize| {
            // SAFETY: each line is so many values in a row.
            unsafe { slice::from_raw_parts(values.offset(at as isize * stride).cast(), length) }
        };
        vectorized(
            #[inline(always)]
            || match lines_are_rows {
                true => self.reduction.add::<true>(band, [row, col], [lines, length], line),
                false => self.reduction.add::<false>(band, [row, col], [lines, length], line),
            },
        );
    }
}

impl<E, R: Reducer> Sealed for Reducing<'_, E, R> {}

// SAFETY: its outputs have no bytes. The inner epilogue writes only scratch, and a job refuses one
// that would read its output.
unsafe impl<E: Epilogue, R: Reducer<Value = E::Output>> Epilogue for Reducing<'_, E, R> {
    type Input = E::Input;
    type Output = ();

    unsafe fn apply(&self, strip: &Strip) {
        let band = &mut *lock(&self.band);
        if E::IS_IDENTITY {
            // SAFETY: the sums are the values.
            return unsafe { self.add(band, strip, strip.from, strip.from_stride) };
        }
        if Layout::new::<E::Input>() == Layout::new::<E::Output>() {
            let in_place =
                Strip { to: strip.from.cast_mut(), to_stride: strip.from_stride, ..*strip };
            // SAFETY: the sums are the driver's scratch, which is not read again, and each result fits its sum's place.
            return unsafe {
                self.epilogue.apply(&in_place);
                self.add(band, strip, strip.from, strip.from_stride)
            };
        }
        let mut staged = MaybeUninit::<OnStack<STAGED_BYTES>>::uninit();
        let room = STAGED_BYTES / size_of::<R::Value>();
        for elements in chunks(&(0..strip.length), room) {
            let (to, to_stride) =
                (staged.as_mut_ptr().cast(), (elements.len() * size_of::<E::Output>()) as isize);
            for lines in chunks(&(0..strip.lines), room / elements.len()) {
                let piece = strip.piece::<E::Input, ()>(lines.start, &elements);
                let piece = Strip { lines: lines.len(), to, to_stride, ..piece };
                // SAFETY: the piece lies within the strip, and its results fit the staging array.
                unsafe {
                    self.epilogue.apply(&piece);
                    self.add(band, &piece, to, to_stride);
                }
            }
        }
    }
}

/// Gathers the states of the tasks that share each band, and finishes a band when its last task ends.
pub struct Bands<'a, R: Reducer> {
    reduction: &'a R,
    /// Each is a band's first row, a task's part of it, and that task's state.
    ended: Mutex<Vec<(usize, usize, R::Band)>>,
}

impl<'a, R: Reducer> Bands<'a, R> {
    pub fn new(reduction: &'a R) -> Self {
        Self { reduction, ended: Mutex::default() }
    }

    pub fn end_task(&self, first_row: usize, (part, parts): (usize, usize), band: R::Band) {
        let mut ended = lock(&self.ended);
        ended.push((first_row, part, band));
        if ended.iter().filter(|task| task.0 == first_row).count() < parts {
            return;
        }
        let mut tasks: Vec<_> = (0..parts).map(|_| None).collect();
        ended
            .extract_if(.., |task| task.0 == first_row)
            .for_each(|(_, part, band)| tasks[part] = Some(band));
        drop(ended);
        let mut tasks = tasks.into_iter().flatten();
        let mut band = tasks.next().expect("this task is among them");
        tasks.for_each(|later| self.reduction.merge(&mut band, later));
        self.reduction.finish(band, first_row);
    }
}
