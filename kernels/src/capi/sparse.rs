//! Sparse Adagrad with the arguments, sign and return value of FBGEMM's.

use std::ffi::c_int;
use std::ptr::NonNull;

use super::failure::{Failure, contain};
use super::threads;
use crate::{Adagrad, RowIndex, Rows};

/// The arguments of an update, by FBGEMM's names.
struct Update<I> {
    num_rows: c_int,
    block_size: c_int,
    param_size: u64,
    w: *mut f32,
    g: *const f32,
    h: *mut f32,
    indices: *const I,
    epsilon: f32,
    lr: f32,
    weight_decay: f32,
    counter: *const f64,
    counter_halflife: i64,
}

impl<I: RowIndex> Update<I> {
    /// # Safety
    ///
    /// Each pointer is null or has the length that the header gives, and what is written is apart.
    unsafe fn run(self, is_rowwise: bool) -> Result<(), Failure> {
        let Self { num_rows, block_size, param_size, .. } = self;
        let (Ok(count), Ok(width @ 1..)) = (usize::try_from(num_rows), usize::try_from(block_size))
        else {
            return Err(refusal(format!("cannot update {num_rows} rows of {block_size} elements")));
        };
        // FBGEMM takes a last partial row to be outside the table.
        let rows = usize::try_from(param_size).unwrap_or(usize::MAX) / width;
        // FBGEMM adds `lr` times the step.
        let new = if is_rowwise { Adagrad::rowwise } else { Adagrad::new };
        let mut adagrad = new(-self.lr).eps(self.epsilon).weight_decay(self.weight_decay);
        // SAFETY: each pointer is to as many elements as the header says, and those that are written are apart.
        let outcome = unsafe {
            if !self.counter.is_null() && self.weight_decay != 0.0 {
                let counts = &*array("counter", self.counter, rows)?;
                adagrad = adagrad.counter(counts, self.counter_halflife);
            }
            adagrad.apply(
                Rows::new(&*array("indices", self.indices, count)?, width)
                    .threads(threads::limit()),
                &mut *array("w", self.w, rows * width)?,
                &mut *array("h", self.h, if is_rowwise { rows } else { rows * width })?,
                &*array("g", self.g, count.saturating_mul(width))?,
            )
        };
        outcome.map_err(|error| Failure {
            position: error.rows_done() as c_int,
            reason: error.to_string(),
        })
    }
}

fn refusal(reason: String) -> Failure {
    Failure { position: 0, reason }
}

/// An empty array may be null.
fn array<T>(name: &str, first: *const T, len: usize) -> Result<*mut [T], Failure> {
    let first = if len == 0 { NonNull::dangling().as_ptr() } else { first.cast_mut() };
    if first.is_null() || !first.is_aligned() || std::alloc::Layout::array::<T>(len).is_err() {
        return Err(refusal(format!("{name}, at {first:p}, cannot have {len} elements")));
    }
    Ok(std::ptr::slice_from_raw_parts_mut(first, len))
}

macro_rules! export {
    ($symbol:ident, $index:ty, rowwise: $is_rowwise:literal) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol(
            num_rows: c_int,
            block_size: c_int,
            param_size: u64,
            w: *mut f32,
            g: *const f32,
            h: *mut f32,
            indices: *const $index,
            epsilon: f32,
            lr: f32,
            weight_decay: f32,
            counter: *const f64,
            counter_halflife: i64,
        ) -> c_int {
            let update = Update {
                num_rows,
                block_size,
                param_size,
                w,
                g,
                h,
                indices,
                epsilon,
                lr,
                weight_decay,
                counter,
                counter_halflife,
            };
            // SAFETY: the contract in the header.
            let outcome = contain(stringify!($symbol), 0, || unsafe { update.run($is_rowwise) });
            outcome.err().unwrap_or(num_rows)
        }
    };
}

export!(kernels_sparse_adagrad_i32, i32, rowwise: false);
export!(kernels_sparse_adagrad_i64, i64, rowwise: false);
export!(kernels_rowwise_sparse_adagrad_i32, i32, rowwise: true);
export!(kernels_rowwise_sparse_adagrad_i64, i64, rowwise: true);
