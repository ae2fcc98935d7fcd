//! `gpu::Gemm` against the annotated functions, and against the CPU's `Gemm`.

use std::fmt::Debug;

use kernels::gpu::ptx::Pod;
use kernels::{
    Gemm, MatMut, MatRef, Number, Table, epilogue, epilogues, f16, gpu, microkernel, stock,
};

use crate::assert_same;
use crate::support::{assert_refused, floats, integers, stream, upload};

/// Where a matrix lies in a buffer that is no longer than it needs.
#[derive(Clone, Copy, Debug)]
enum Layout {
    Rows,
    Columns,
    /// Rows with gaps, from an address that no vector load could use.
    Offset,
    /// Both strides negative, and neither of one element.
    Backwards,
}

use Layout::{Backwards, Columns, Offset, Rows};

impl Layout {
    /// The first element, the strides and the buffer's length.
    fn place(self, (rows, cols): (usize, usize)) -> (usize, (isize, isize), usize) {
        let (first, down, across) = match self {
            Rows => (0, cols, 1),
            Columns => (0, 1, rows),
            Offset => (1, cols + 4, 1),
            Backwards => (0, 2 * cols + 1, 2),
        };
        let last = first + rows.saturating_sub(1) * down + cols.saturating_sub(1) * across;
        match self {
            Backwards => (last, (-(down as isize), -(across as isize)), last + 1),
            _ => (first, (down as isize, across as isize), last + 1),
        }
    }
}

/// Makes some number of elements from a seed.
type Make<T> = fn(u64, usize) -> Vec<T>;

struct Fold<A: 'static, B: 'static, Acc: 'static> {
    table: &'static Table<A, B, Acc>,
    step: fn(Acc, A, B) -> Acc,
    data: (Make<A>, Make<B>, Make<Acc>),
}

impl<A: Pod, B: Pod, Acc: Number + Pod + Debug> Fold<A, B, Acc> {
    /// Folds from C, and compares all of its buffer, gaps included.
    fn check(&self, [m, n, k]: [usize; 3], layouts: [Layout; 3]) {
        let shapes = [(m, k), (k, n), (m, n)];
        let [at_a, at_b, at_c] = [0, 1, 2].map(|at| layouts[at].place(shapes[at]));
        let (a, b, mut c) =
            (self.data.0(1, at_a.2), self.data.1(2, at_b.2), self.data.2(3, at_c.2));
        let stream = stream();
        let (device_a, device_b, mut device_c) =
            (upload(stream, &a), upload(stream, &b), upload(stream, &c));
        gpu::Gemm::new(
            gpu::MatRef::strided(&device_a, at_a.0, (m, k), at_a.1).unwrap(),
            gpu::MatRef::strided(&device_b, at_b.0, (k, n), at_b.1).unwrap(),
        )
        .kernel(self.table)
        .accumulate()
        .run(stream, gpu::MatMut::strided(&mut device_c, at_c.0, (m, n), at_c.1).unwrap())
        .unwrap();

        let a = MatRef::strided(&a, at_a.0, (m, k), at_a.1).unwrap();
        let b = MatRef::strided(&b, at_b.0, (k, n), at_b.1).unwrap();
        let mut view = MatMut::strided(&mut c, at_c.0, (m, n), at_c.1).unwrap();
        for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
            let sum = view.get_mut(i, j).unwrap();
            let terms = (0..k).map(|p| (*a.get(i, p).unwrap(), *b.get(p, j).unwrap()));
            *sum = terms.fold(*sum, |sum, (a, b)| (self.step)(sum, a, b));
        }
        assert_same(&device_c.to_vec(stream).unwrap(), &c, (self.table.name(), [m, n, k], layouts));
    }

    /// Whole tiles by vector loads in each orientation, and edges in every layout.
    fn check_edges(&self) {
        let variant = self.table.variants().iter().find(|variant| variant.isa() == "ptx").unwrap();
        let (height, width) = (16 * variant.mr(), 16 * variant.nr());
        self.check([height, width, 28], [Rows, Rows, Rows]);
        self.check([height + 4, width + 4, 16], [Columns, Columns, Columns]);
        self.check([height, width - 1, 9], [Offset, Backwards, Offset]);
        self.check([1, 2 * width + 1, 3], [Backwards, Offset, Backwards]);
        self.check([height + 1, 1, 1], [Rows, Columns, Rows]);
    }
}

/// Neither commutative nor associative, with a tile that fills no power of two.
#[microkernel(isa = ["ptx"], mr = 3, nr = 6, unroll = 12, identity = 1)]
pub fn hash(acc: u32, a: u8, b: i16) -> u32 {
    acc.wrapping_mul(31).wrapping_add(u32::from(a) << 3) ^ b as u32
}

#[microkernel(isa = ["ptx"], identity = f32::INFINITY)]
pub fn min_plus(acc: f32, a: f32, b: f32) -> f32 {
    acc.min(a + b)
}

#[microkernel(isa = ["ptx"])]
pub fn widened(acc: f64, a: f32, b: f64) -> f64 {
    acc + f64::from(a) / (b * b + 1.0).sqrt()
}

#[epilogue(isa = ["ptx"])]
pub fn everything(
    x: f32,
    #[per_row] scale: f32,
    #[per_col] shift: i8,
    #[per_element] residual: f64,
    cap: f32,
    #[output] old: f16,
) -> f16 {
    f16::from_f32((x * scale + f32::from(shift) + residual as f32).min(cap).tanh()) - old
}

#[test]
#[ignore = "needs a CUDA driver"]
fn stock_products_are_the_left_fold() {
    let single =
        Fold { table: stock::sgemm::TABLE, step: stock::sgemm, data: (floats, floats, floats) };
    single.check_edges();
    (0..=17).for_each(|k| single.check([5, 3, k], [Rows, Columns, Rows]));
    single.check([0, 3, 2], [Rows; 3]);
    Fold { table: stock::dgemm::TABLE, step: stock::dgemm, data: (floats, floats, floats) }
        .check_edges();
}

#[test]
#[ignore = "needs a CUDA driver"]
fn user_folds_are_the_left_fold() {
    fn bytes<T: From<u8>>(seed: u64, count: usize) -> Vec<T> {
        integers(seed, count, 256).map(|n| T::from(n as u8)).collect()
    }
    let shorts = |seed, count| integers(seed, count, 1 << 16).map(|n| n as i16).collect();
    Fold { table: hash::TABLE, step: hash, data: (bytes, shorts, bytes) }.check_edges();
    Fold { table: min_plus::TABLE, step: min_plus, data: (floats, floats, floats) }.check_edges();
    Fold { table: widened::TABLE, step: widened, data: (floats, floats, floats) }.check_edges();
}

/// Fills a 17×k A, B and C with one value each, and returns the one value that C ends with.
fn uniform(
    table: &Table<f32, f32, f32>,
    k: usize,
    [a, c]: [f32; 2],
    [alpha, beta]: [f32; 2],
) -> f32 {
    let stream = stream();
    let (a, b, mut c) =
        (upload(stream, &[a]), upload(stream, &[1.0]), upload(stream, &[c; 17 * 33]));
    let a = gpu::MatRef::strided(&a, 0, (17, k), (0, 0)).unwrap();
    let b = gpu::MatRef::strided(&b, 0, (k, 33), (0, 0)).unwrap();
    let product = gpu::Gemm::new(a, b).kernel(table).alpha(alpha).beta(beta);
    product.run(stream, gpu::MatMut::row_major(&mut c, 17, 33).unwrap()).unwrap();
    let c = c.to_vec(stream).unwrap();
    assert_eq!(c, [c[0]; 17 * 33]);
    c[0]
}

#[test]
#[ignore = "needs a CUDA driver"]
fn alpha_and_beta() {
    let sum = stock::sgemm::TABLE;
    assert_eq!(uniform(sum, 5, [1.0, 3.0], [2.0, -1.0]), 7.0);
    assert_eq!(uniform(sum, 5, [1.0, f32::NAN], [1.0, 0.0]), 5.0);
    assert_eq!(uniform(sum, 5, [f32::NAN, 3.0], [0.0, 2.0]), 6.0);
    assert_eq!(uniform(sum, 0, [1.0, 3.0], [1.0, 2.0]), 6.0);
    assert_eq!(uniform(min_plus::TABLE, 5, [2.0, 0.0], [1.0, 0.0]), 3.0);
    assert_eq!(uniform(min_plus::TABLE, 0, [2.0, 0.0], [1.0, 0.0]), f32::INFINITY);
    assert_eq!(uniform(min_plus::TABLE, 5, [2.0, 3.0], [0.0, 2.0]), 6.0);
}

#[test]
#[ignore = "needs a CUDA driver"]
fn epilogues_agree_with_the_cpu() -> Result<(), gpu::ptx::Error> {
    let (stream, [m, n, k]) = (stream(), [131, 70, 5]);
    let (a, b, scales) = (floats::<f32>(1, m * k), floats::<f32>(2, k * n), floats::<f32>(3, m));
    let (residuals, biases) = (floats::<f64>(4, m * n), floats::<f32>(5, n));
    let shifts: Vec<i8> = integers(6, n, 3).map(|shift| shift as i8 - 1).collect();
    let mut halves: Vec<f16> = floats(7, m * n).into_iter().map(f16::from_f32).collect();
    let mut singles = vec![0.0; m * n];

    let [device_a, device_b, device_scales, device_biases] =
        [&a, &b, &scales, &biases].map(|list| upload(stream, list));
    let (device_residuals, device_shifts) = (upload(stream, &residuals), upload(stream, &shifts));
    let (mut device_halves, mut device_singles) =
        (upload(stream, &halves), upload(stream, &singles));
    let operands =
        (gpu::MatRef::row_major(&device_a, m, k)?, gpu::MatRef::col_major(&device_b, k, n)?);
    let residual = gpu::MatRef::row_major(&device_residuals, m, n)?;
    gpu::Gemm::new(operands.0, operands.1)
        .alpha(0.7)
        .beta(0.3)
        .accumulate()
        .epilogue(everything::on_device(&device_scales, &device_shifts, residual, 1.5))
        .run(stream, gpu::MatMut::col_major(&mut device_halves, m, n)?)?;
    gpu::Gemm::new(operands.0, operands.1)
        .epilogue(epilogues::bias_gelu::on_device(&device_biases))
        .run(stream, gpu::MatMut::row_major(&mut device_singles, m, n)?)?;

    let (a, b) = (MatRef::row_major(&a, m, k)?, MatRef::col_major(&b, k, n)?);
    Gemm::new(a, b)
        .reproducible()
        .alpha(0.7)
        .beta(0.3)
        .accumulate()
        .epilogue(everything::with(&scales, &shifts, MatRef::row_major(&residuals, m, n)?, 1.5))
        .run(MatMut::col_major(&mut halves, m, n)?)?;
    Gemm::new(a, b)
        .reproducible()
        .epilogue(epilogues::bias_gelu::with(&biases))
        .run(MatMut::row_major(&mut singles, m, n)?)?;

    assert_same(&device_halves.to_vec(stream)?, &halves, "everything");
    assert_same(&device_singles.to_vec(stream)?, &singles, "bias_gelu");
    Ok(())
}

#[test]
#[ignore = "needs a CUDA driver"]
fn operands_may_be_dropped_under_a_product() {
    let stream = stream();
    let (operand, mut c) = (upload(stream, &[3.0f32]), upload(stream, &[0.0f32]));
    let a = gpu::MatRef::row_major(&operand, 1, 1).unwrap();
    gpu::Gemm::new(a, a).run(stream, gpu::MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    drop(operand);
    assert_eq!(c.to_vec(stream).unwrap(), [9.0]);
}

#[microkernel(isa = ["portable"])]
fn cpu_only(acc: f32, a: f32, b: f32) -> f32 {
    acc + a * b
}

#[epilogue(isa = ["ptx"])]
fn skip(x: f32, #[per_element] input: f32) -> f32 {
    x + input
}

#[epilogue(isa = ["ptx"])]
fn to_byte(x: f32) -> u8 {
    x as u8
}

#[test]
#[ignore = "needs a CUDA driver"]
fn what_does_not_fit_is_refused_and_c_is_untouched() {
    let stream = stream();
    let (operand, mut buffer) = (upload(stream, &[1.0f32; 6]), upload(stream, &[7.0f32; 4]));
    assert_refused(gpu::MatRef::row_major(&operand, 2, 4), "does not fit a slice of 6");
    assert_refused(gpu::MatRef::strided(&operand, 0, (2, 2), (-1, 1)), "does not fit");
    assert_refused(gpu::MatMut::strided(&mut buffer, 0, (2, 2), (1, 1)), "overlaps itself");

    let a = gpu::MatRef::row_major(&operand, 2, 3).unwrap();
    let mut c = gpu::MatMut::row_major(&mut buffer, 2, 2).unwrap();
    assert_refused(a.block((1, 1), (2, 2)), "does not fit a 2×3 matrix");
    assert_refused(gpu::Gemm::new(a, a).run(stream, c.reborrow()), "cannot multiply 2×3 by 2×3");
    assert_refused(gpu::Gemm::new(a.t(), a).run(stream, c.reborrow()), "into 2×2");
    let product = || gpu::Gemm::new(a, a.t());
    assert_refused(
        product().kernel(cpu_only::TABLE).run(stream, c.reborrow()),
        "`cpu_only` has no ptx",
    );
    let biased = product().epilogue(epilogues::bias::on_device(&operand));
    assert_refused(biased.run(stream, c.reborrow()), "`bias` of `bias` has length 6, and 2");
    let skipped = product().epilogue(skip::on_device(a));
    assert_refused(skipped.run(stream, c.reborrow()), "`input` of `skip` is 2×3, and C is 2×2");
    assert_eq!(buffer.to_vec(stream).unwrap(), [7.0; 4]);

    let mut bytes = upload(stream, &[0u8; 4]);
    let c = gpu::MatMut::row_major(&mut bytes, 2, 2).unwrap();
    assert_refused(product().beta(1.0).epilogue(to_byte::on_device()).run(stream, c), "beta");
}

#[test]
#[ignore = "needs a CUDA driver with two devices"]
fn buffers_of_another_device_are_refused() {
    let stream = stream();
    stream.pool().set_current_device(1).unwrap();
    let other = stream.pool().current_stream().unwrap();
    let (near, far) = (upload(stream, &[1.0f32]), upload(other, &[1.0f32]));
    let mut c = upload(stream, &[0.0f32]);
    let [a, b] = [&near, &far].map(|buffer| gpu::MatRef::row_major(buffer, 1, 1).unwrap());
    let mut view = gpu::MatMut::row_major(&mut c, 1, 1).unwrap();
    let elsewhere = "the buffer is on device 1";
    assert_refused(gpu::Gemm::new(a, b).run(stream, view.reborrow()), elsewhere);
    assert_refused(
        gpu::Gemm::new(a, a).epilogue(epilogues::bias::on_device(&far)).run(stream, view),
        elsewhere,
    );

    let (mut h, [here, there]) =
        (upload(stream, &[0.0]), [stream, other].map(|on| upload(on, &[0])));
    let adagrad = kernels::Adagrad::new(1.0);
    assert_refused(
        adagrad.apply_on(stream, gpu::Rows::new(&here, 1), &mut c, &mut h, &far),
        elsewhere,
    );
    assert_refused(
        adagrad.apply_on(stream, gpu::Rows::new(&there, 1), &mut c, &mut h, &near),
        elsewhere,
    );
}

#[microkernel(isa = ["ptx"])]
pub fn minkowski(acc: f32, a: f32, b: f32, p: f32, offset: i8) -> f32 {
    acc + (a - b + f32::from(offset)).abs().powf(p)
}

#[epilogue(isa = ["ptx"])]
pub fn alibi(
    x: f32,
    #[row_index] i: i32,
    #[col_index] j: u64,
    #[batch_index] b: u32,
    slope: f32,
) -> f32 {
    kernels::activations::silu(x) - slope * (i - j as i32).abs() as f32 + b as f32
}

#[test]
#[ignore = "needs a CUDA driver"]
fn parameters_and_indices_agree_with_the_cpu() -> Result<(), gpu::ptx::Error> {
    let (stream, [m, n, k], table) = (stream(), [70, 37, 3], minkowski::with(1.5, -2));
    let (a, b, mut c) = (floats::<f32>(1, m * k), floats::<f32>(2, k * n), vec![0.0; m * n]);
    let [device_a, device_b, mut device_c] = [&a, &b, &c].map(|list| upload(stream, list));
    gpu::Gemm::new(
        gpu::MatRef::row_major(&device_a, m, k)?,
        gpu::MatRef::row_major(&device_b, k, n)?,
    )
    .kernel(&table)
    .epilogue(alibi::on_device(0.25))
    .run(stream, gpu::MatMut::col_major(&mut device_c, m, n)?)?;
    Gemm::new(MatRef::row_major(&a, m, k)?, MatRef::row_major(&b, k, n)?)
        .kernel(&table)
        .epilogue(alibi::with(0.25))
        .run(MatMut::col_major(&mut c, m, n)?)?;
    assert_same(&device_c.to_vec(stream)?, &c, "alibi");
    Ok(())
}
