//! Write a kernel's arithmetic in Rust; get assembly at compile time.
//!
//! ```
//! use kernels::{Gemm, MatMut, MatRef};
//!
//! let (a, mut c) = (MatRef::row_major(&[1.0f32, 2.0, 3.0, 4.0], 2, 2)?, [0.0; 4]);
//! Gemm::new(a, a).run(MatMut::row_major(&mut c, 2, 2)?)?;
//! assert_eq!(c, [7.0, 10.0, 15.0, 22.0]);
//! # Ok::<(), kernels::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Multiply matrices | [`Gemm`], with [`Packed`] for weights |
//! | Multiply by quantised weights, as in a GGUF file | The module `quant`, or [`macro@block_kernel`] for another format |
//! | Multiply by a fold of your own | [`macro@microkernel`] |
//! | Finish each element on its way into C | [`macro@epilogue`], or one of the [`epilogues`] |
//! | Map each element of a matrix | [`Elementwise`], with any epilogue |
//! | Compute on whole rows, as softmax and the norms do | [`macro@row_kernel`], or the module `nn` |
//! | Find the best columns of each row, or sum them, with no C | [`Gemm::smallest`], [`Gemm::largest`] and [`Gemm::row_sums`] |
//! | Attend over keys and values | `nn::Attention` |
//! | Share arithmetic among kernels | [`macro@helper`], as the [`activations`] do |
//! | Sum the rows of an embedding table | [`Rows::lookup`], `Embeddings`, or [`macro@lookup_kernel`] for another layout |
//! | Update the rows of an embedding table | [`Adagrad`], or [`macro@adagrad_kernel`] for another rule |
//! | Run a loop of your own on the same threads | [`threads::for_each`] |
//! | Run on a GPU | [`gpu`], with the feature `cuda`, `opencl` or `amd` |
//!
//! The feature `nn` adds the stock layers, attention and distances, `quant` the quantised weights, and `embeddings`
//! narrow tables and more optimisers. `ndarray` converts views, `capi` exports BLAS symbols, and `avx512`, which is on
//! by default, compiles those variants in.

// The attributes expand to paths that start with `::kernels`, here as anywhere.
extern crate self as kernels;

pub mod activations;
mod adagrad;
#[cfg(feature = "capi")]
mod capi;
#[cfg(feature = "embeddings")]
pub mod embeddings;
pub mod epilogues;
mod gemm;
pub mod gpu;
pub mod math;
#[cfg(feature = "nn")]
pub mod nn;
#[cfg(feature = "quant")]
pub mod quant;
pub mod stock;
pub mod threads;

pub use adagrad::Adagrad;
#[cfg(feature = "embeddings")]
pub use embeddings::{adam::Adam, sgd::Sgd, table::Embeddings};
pub use gemm::{Gemm, Packable, Packed, Product, Quantized};
/// Compiles the update of one row into kernels for a sparse optimiser.
///
/// | Parameter | Is | `name::apply` takes |
/// |---|---|---|
/// | `&mut Row`, `&Row` | the indexed row of a table | `&mut [f32]`, `&[f32]` |
/// | `&mut f32`, `&f32` | the indexed entry of a per-row table | `&mut [f32]`, `&[f32]` |
/// | [`Row`] | the next row of the batch | `&[f32]` |
/// | `f32` | a hyperparameter | the value |
///
/// Entries and hyperparameters may be of any type of number, and the latter `bool` too. `#[stored(..)]` is as for [`row_kernel`].
///
/// ```
/// use kernels::{Row, Rows, adagrad_kernel};
///
/// #[adagrad_kernel(block_size = [2, 64])]
/// fn rowwise(w: &mut Row, h: &mut f32, g: Row, lr: f32, eps: f32) {
///     *h += (g * g).mean();
///     *w -= lr / (h.sqrt() + eps) * g;
/// }
///
/// let (mut w, mut h) = ([0.0; 4], [0.0; 2]);
/// rowwise::apply(Rows::new(&[1], 2), &mut w, &mut h, &[1.0, 7.0], 5.0, 0.0)?;
/// assert_eq!((w, h), ([0.0, 0.0, -1.0, -7.0], [0.0, 25.0]));
/// # Ok::<(), kernels::Error>(())
/// ```
///
/// Each `block_size` gets a fully unrolled routine, and any other width runs a general one.
/// `prefetch` is the default for [`Rows::prefetch`]. `isa`, `fast_math`, `inline`, `crate` and the body's
/// subset of Rust are as for [`microkernel`]. `name::reference` takes the arguments of `name::apply`, and
/// calls the function as written. `name::TABLE` is a [`RuleTable`], and `name::ASSEMBLY` has the
/// listings.
pub use kernel_macros::adagrad_kernel;
/// Compiles how a group of quantised weights joins a sum into the kernels of a format.
///
/// A weight is a code of a few bits, which stands for an integer. An activation is rounded to an integer
/// too. The function is called for each group of 32 of them, and returns the next accumulator.
///
/// | Parameter | Is |
/// |---|---|
/// | first | The accumulator |
/// | second | The dot product of the group's integers with the activations', which is exact |
/// | third, fourth | The scale of the activations' integers, and their sum |
/// | any other | A field that is stored with each group, of up to 32 bits; at most four |
/// | `#[per_block]` | A field that all the groups of a block share; at most four |
///
/// ```
/// use kernels::{block_kernel, f16};
///
/// /// Weights of -1, 0 or 1, with a scale for each block.
/// #[block_kernel(bits = 2, zero = 1)]
/// fn ternary(acc: f32, dot: f32, x_scale: f32, _x_sum: f32, #[per_block] scale: f16) -> f32 {
///     (scale.to_f32() * dot).mul_add(x_scale, acc)
/// }
///
/// ternary::TABLE.verify()?;
/// # Ok::<(), kernels::Error>(())
/// ```
///
/// The same function decodes: a weight is `ternary(-0.0, integer, 1.0, 1.0, scale)`. With the feature `quant`,
/// `QuantizedMatrix::from_blocks` makes an operand from `name::TABLE`, which is a [`BlockTable`].
///
/// | Argument | Meaning |
/// |---|---|
/// | `bits` | Of a code: 2 to 8 |
/// | `zero` | A code stands for itself less this; 0 by default |
/// | `values = [..]` | Or, with up to 4 bits, it stands for its entry here, an `i8` |
/// | `group = 16` | Calls the function for each 16 weights |
///
/// `isa`, `inline`, `crate` and the body's subset of Rust are as for [`microkernel`], with no type of 64 bits.
/// `name::ASSEMBLY` has the listings.
pub use kernel_macros::block_kernel;
/// Compiles a function of one element into vector routines that finish a product.
///
/// The first parameter is the element, after alpha and beta, and the result is stored in C. Each
/// other parameter is one of these, and `name::with` takes those that the product cannot supply, in order.
///
/// | Marked | Is | `name::with` takes |
/// |---|---|---|
/// | not at all | a scalar | the value |
/// | `#[per_row]`, `#[per_col]` | a value for each row or column of C | a slice |
/// | `#[per_element]` | a value for each element | a [`MatRef`]; `name::with_batch` takes a [`BatchRef`] |
/// | `#[output]` | C's previous value | nothing |
/// | `#[row_index]`, `#[col_index]`, `#[batch_index]` | the element's position, as an integer of 32 or 64 bits | nothing |
///
/// ```
/// use kernels::{Gemm, MatMut, MatRef, epilogue};
///
/// #[epilogue]
/// fn capped_relu(x: f32, #[per_col] bias: f32, cap: f32) -> u8 {
///     (x + bias).clamp(0.0, cap) as u8
/// }
///
/// let x = MatRef::row_major(&[2.0f32], 1, 1)?;
/// let weights = MatRef::row_major(&[-1.0f32, 1.0, 5.0], 1, 3)?;
/// let mut y = [0; 3];
/// Gemm::new(x, weights)
///     .epilogue(capped_relu::with(&[1.0; 3], 6.0))
///     .run(MatMut::row_major(&mut y, 1, 3)?)?;
/// assert_eq!(y, [0, 3, 6]);
/// # Ok::<(), kernels::Error>(())
/// ```
///
/// The body is in the subset of Rust that [`microkernel`] takes, and `isa`, `cuda`, `fast_math`,
/// `inline` and `crate` mean the same. [`Elementwise`] runs an epilogue with no product.
/// `name::TABLE` is an [`EpilogueTable`], and `name::ASSEMBLY` has the listings.
pub use kernel_macros::epilogue;
/// Makes a function one that the body of any attribute can call, from any module or crate.
///
/// ```
/// #[kernels::helper]
/// pub fn softplus(x: f32) -> f32 {
///     x.max(0.0) + (-x.abs()).exp().ln_1p()
/// }
///
/// #[kernels::epilogue]
/// fn mish(x: f32) -> f32 {
///     x * softplus(x).tanh()
/// }
///
/// fn main() {
///     assert_eq!(softplus(0.0), std::f32::consts::LN_2);
///     mish::TABLE.verify().unwrap();
/// }
/// ```
///
/// It stays an ordinary function. It takes numbers, `bool`s, [`Row`]s and [`Mask`]s, or references to
/// them, and returns one, a tuple of them, or nothing. Its constants and its own helpers mean what they
/// mean where it is defined. `crate = path` is as for [`microkernel`].
pub use kernel_macros::helper;
/// Compiles how an element of a table's row joins the sum of a bag.
///
/// The function takes the accumulator, the element, and the weight of its index. After an element of `u8` or `i8`
/// it may take up to four fields, which each row has after its elements, with no padding.
///
/// ```
/// use kernels::{f16, lookup_kernel};
///
/// #[lookup_kernel]
/// fn symmetric(acc: f32, code: i8, weight: f32, scale: f16) -> f32 {
///     (weight * scale.to_f32()).mul_add(f32::from(code), acc)
/// }
///
/// symmetric::TABLE.verify()?;
/// # Ok::<(), kernels::Error>(())
/// ```
///
/// With the feature `embeddings`, `Embeddings::new` makes a table from `name::TABLE`, which is a [`LookupTable`].
/// `name::ASSEMBLY` has the listings.
/// `bits = 4` puts two elements in each byte, the first in its low bits. `isa`, `inline`, `crate` and the body's
/// subset of Rust are as for [`microkernel`], with no type of 64 bits.
pub use kernel_macros::lookup_kernel;
/// Compiles one step of a fold over k into the kernels of a matrix product.
///
/// The function takes the accumulator, an element of A and an element of B, and returns the next
/// accumulator. It stays an ordinary function, and every variant returns its result bit for bit.
///
/// ```
/// use kernels::{Gemm, MatMut, MatRef, microkernel};
///
/// #[microkernel(identity = f32::INFINITY)]
/// fn min_plus(acc: f32, a: f32, b: f32) -> f32 {
///     acc.min(a + b)
/// }
///
/// let (a, b, mut c) = ([1.0, 5.0], [9.0, 2.0], [0.0]);
/// Gemm::new(MatRef::row_major(&a, 1, 2)?, MatRef::row_major(&b, 2, 1)?)
///     .kernel(min_plus::TABLE)
///     .run(MatMut::row_major(&mut c, 1, 1)?)?;
/// assert_eq!(c, [7.0]);
/// # Ok::<(), kernels::Error>(())
/// ```
///
/// A struct of the function's name holds `TABLE`, a [`Table`] of variants that are chosen among at
/// run time, and `ASSEMBLY`, a [`Listing`] of each.
///
/// Up to eight more numbers may follow the third parameter. `TABLE` is then an [`UnboundTable`], which no
/// product takes, and `name::with(..)` gives the `Table` for their values.
///
/// | Argument | Meaning |
/// |---|---|
/// | `identity = EXPR` | The fold's first value; zero by default if the step adds to `acc` |
/// | `fast_math` | Permits fusing, unfusing, reordering a sum and flushing denormals |
/// | `isa = "x"` | The highest tier, and the one that the tile is for: `avx512`, `avx2`, `avx`, `neon` or `portable` |
/// | `isa = ["x", "y"]` | Exactly these, and the portable variant |
/// | `cuda` | Adds a PTX variant under the `cuda` feature, as `isa = "ptx"` always does |
/// | `mr`, `nr` | The tile: `mr` along C's contiguous axis. One that would spill is an error; without them, any step fits. |
/// | `unroll`, `prefetch` | The steps in one pass of the loop, and how many ahead to prefetch |
/// | `m`, `n`, `k` | Adds `name::fixed(&[[A; K]; M], &[[B; N]; K], &mut [[Acc; N]; M])`, fully unrolled |
/// | `inline` | Assembles it in each crate that uses it, and not in this one |
/// | `crate = path` | Where this crate is re-exported, if it is not a direct dependency |
///
/// Stack the attribute to give several ISAs their own tiles.
///
/// The body may use `let`, `if`, `for` over literal ranges, tuples, arrays, closures, its own functions,
/// [helpers](macro@helper), arithmetic, bit operations, comparisons, casts, constants, and most methods
/// of numbers: `docs/kernels.md` lists them.
/// Only `mul_add` fuses: `acc + a * b` rounds twice, as in Rust. Variants never panic: integers
/// wrap and shift amounts are masked.
pub use kernel_macros::microkernel;
/// Compiles a function of one row into kernels that apply it to each row of dense matrices.
///
/// | Parameter | Is | `name::with` takes |
/// |---|---|---|
/// | `&mut Row`, [`Row`] | this row of a matrix | a [`MatMut`], a [`MatRef`]; any strides, fastest by rows |
/// | `#[per_col] Row` | the same row each time | a slice |
/// | `&mut f32`, `#[per_row] f32` | this row's entry, of any type of number | a slice |
/// | a number | a scalar | the value |
///
/// ```
/// use kernels::{MatMut, MatRef, Row, bf16, row_kernel};
///
/// #[row_kernel]
/// fn rms_norm(#[stored(bf16)] y: &mut Row, x: Row, #[per_col] gain: Row, eps: f32) {
///     *y = x / ((x * x).mean() + eps).sqrt() * gain;
/// }
///
/// let (x, mut y) = (MatRef::row_major(&[1.0, 7.0], 1, 2)?, [bf16::ZERO; 2]);
/// rms_norm::with(MatMut::row_major(&mut y, 1, 2)?, x, &[5.0, 10.0], 0.0).run()?;
/// assert_eq!(y.map(f32::from), [1.0, 14.0]);
/// # Ok::<(), kernels::Error>(())
/// ```
///
/// Rows are computed in `f32`. `#[stored(T)]` keeps a row or an entry in memory as `f16`, `bf16`, `i8` or
/// `u8`: a store rounds ties to even, and an integer saturates. `isa`, `fast_math`, `inline`, `crate` and the body's
/// subset of Rust are as for [`microkernel`]. `name::with` returns a [`BoundRowKernel`], `name::TABLE` is a
/// [`RowTable`], and `name::ASSEMBLY` has the listings.
pub use kernel_macros::row_kernel;

/// What generated code names. None of it is a stable interface.
#[doc(hidden)]
pub mod __private {
    pub use kernel_macros::resume;
    pub use kernel_runtime::private::*;
}

pub use kernel_runtime::{
    AnyRowIndex, BatchMut, BatchRef, BlockTable, BlockVariant, BoundEpilogue, BoundRowKernel,
    Complex, Elementwise, Epilogue, EpilogueTable, EpilogueVariant, Error, HalfFloat, HugePages,
    Listing, LookupTable, LookupVariant, Mask, MatMut, MatRef, Number, Operand, Reducible, Row,
    RowIndex, RowOperand, RowTable, RowVariant, Rows, RuleTable, RuleVariant, Stores, Table,
    UnboundTable, Variant, ZeroPoint, bf16, cpu, f16, pool, settings,
};
