//! Sparse Adagrad with the arguments, sign and return value of FBGEMM's.

use std::ffi::c_int;
use std::ptr::NonNull;

use super::failure::{Failure, contain};
use super::threads;
use crate::{Adagrad, Rows};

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

/// The arguments have FBGEMM's names. Each pointer must be null or have the length that the header
/// gives, and what is written must be apart.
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
            let update = || {
                let (Ok(count), Ok(width @ 1..)) =
                    (usize::try_from(num_rows), usize::try_from(block_size))
                else {
                    let reason = format!("cannot update {num_rows} rows of {block_size} elements");
                    return Err(refusal(reason));
                };
                // FBGEMM takes a last partial row to be outside the table.
                let rows = usize::try_from(param_size).unwrap_or(usize::MAX) / width;
                // FBGEMM adds `lr` times the step.
                let new = if $is_rowwise { Adagrad::rowwise } else { Adagrad::new };
                let mut adagrad = new(-lr).eps(epsilon).weight_decay(weight_decay);
                // SAFETY: each pointer is to as many elements as the header says, and those that
                // are written are apart.
                let outcome = unsafe {
                    if !counter.is_null() && weight_decay != 0.0 {
                        let counts = &*array("counter", counter, rows)?;
                        adagrad = adagrad.counter(counts, counter_halflife);
                    }
                    let indices = &*array("indices", indices, count)?;
                    adagrad.apply(
                        Rows::new(indices, width).threads(threads::limit()),
                        &mut *array("w", w, rows * width)?,
                        &mut *array("h", h, if $is_rowwise { rows } else { rows * width })?,
                        &*array("g", g, count.saturating_mul(width))?,
                    )
                };
                outcome.map_err(|error| Failure {
                    position: error.rows_done() as c_int,
                    reason: error.to_string(),
                })
            };
            contain(stringify!($symbol), 0, update).err().unwrap_or(num_rows)
        }
    };
}

export!(kernels_sparse_adagrad_i32, i32, rowwise: false);
export!(kernels_sparse_adagrad_i64, i64, rowwise: false);
export!(kernels_rowwise_sparse_adagrad_i32, i32, rowwise: true);
export!(kernels_rowwise_sparse_adagrad_i64, i64, rowwise: true);
