//! Batched products are the products of their matrices, one by one.

use fastrand::Rng;
use kernels::{BatchMut, BatchRef, Gemm, MatRef, Packed};

use crate::case::{POOL, random_layouts, small_shape};
use crate::errors::assert_refused;
use crate::support::matrix::{Layout, Matrix};

/// `count` matrices of one layout, `stride` elements apart.
struct Stack {
    layout: Layout,
    count: usize,
    stride: isize,
}

type Arguments = (usize, (usize, usize, usize), (isize, isize, isize));

impl Stack {
    fn start(&self, index: usize) -> usize {
        let place = if self.stride < 0 { self.count - 1 - index } else { index };
        place * self.stride.unsigned_abs()
    }

    fn fill(&self, rng: &mut Rng) -> Vec<f32> {
        let len = (self.count - 1) * self.stride.unsigned_abs() + self.layout.len();
        (0..len).map(|_| rng.f32() - 0.5).collect()
    }

    fn arguments(&self) -> Arguments {
        let Layout { shape: (rows, cols), strides: (down, across) } = self.layout;
        (self.start(0) + self.layout.first(), (self.count, rows, cols), (self.stride, down, across))
    }

    fn view<'a>(&self, data: &'a [f32]) -> BatchRef<'a, f32> {
        let (first, shape, strides) = self.arguments();
        BatchRef::strided(data, first, shape, strides).unwrap()
    }
}

#[test]
fn any_strides_and_threads_give_the_bits_of_single_products() {
    let rng = &mut Rng::with_seed(1);
    let small: Vec<_> = (0..80).map(|_| (rng.usize(1..7), small_shape(rng))).collect();
    for (count, shape) in small.into_iter().chain([(300, (9, 20, 16)), (3, (150, 130, 200))]) {
        let layouts = random_layouts(rng, shape);
        let [a, b, c] = [0, 1, 2].map(|at| {
            let apart = (layouts[at].len() + rng.usize(..3)) as isize;
            let stride = [apart, apart, -apart, 0][rng.usize(..if at == 2 { 3 } else { 4 })];
            Stack { layout: layouts[at], count, stride }
        });
        let [left, right, mut found] = [&a, &b, &c].map(|stack| stack.fill(rng));

        let mut expected = found.clone();
        for index in 0..count {
            let left = a.layout.view(&left[a.start(index)..]);
            let gemm = Gemm::new(left, b.layout.view(&right[b.start(index)..])).beta(0.5);
            gemm.threads(1).run(c.layout.view_mut(&mut expected[c.start(index)..])).unwrap();
        }
        let (first, shape, strides) = c.arguments();
        let output = BatchMut::strided(&mut found, first, shape, strides).unwrap();
        let gemm = Gemm::new(a.view(&left), b.view(&right)).beta(0.5).threads(rng.usize(1..=8));
        POOL.install(|| gemm.run(output)).unwrap();
        assert!(found == expected, "{count} of {layouts:?}");
    }
}

#[test]
fn interleaved_heads_share_one_matrix_or_packed_weights() {
    const HEADS: usize = 3;
    let (tokens, width) = (5, 8);
    let mut rng = Rng::with_seed(2);
    let x = Matrix::new(Layout::row_major(tokens, HEADS * width), || f32::from(rng.i8(..)));
    let reversal = Matrix::new(Layout::row_major(width, width), || 0.0)
        .mapped(|(i, j), _| f32::from(i + j == width - 1));
    let expected = x.mapped(|(i, j), _| x[(i, j ^ (width - 1))]);

    let (shape, strides) = ((HEADS, tokens, width), (width as isize, (HEADS * width) as isize, 1));
    let heads = BatchRef::strided(&x.data, 0, shape, strides).unwrap();
    let packed = Packed::rhs(reversal.view()).unwrap();
    for gemm in [Gemm::new(heads, reversal.view()), Gemm::new(heads, &packed)] {
        let mut y = vec![f32::NAN; x.data.len()];
        gemm.run(BatchMut::strided(&mut y, 0, shape, strides).unwrap()).unwrap();
        assert_eq!(y, expected.data);
    }
}

#[test]
fn bad_batches_are_refused_with_c_untouched() {
    let (ones, mut c) = ([1.0f32; 20], [7.0f32; 20]);
    assert_refused(BatchRef::row_major(&ones, 6, 2, 2), &["6", "2×2", "20"]);
    assert_refused(BatchRef::strided(&ones, 0, (usize::MAX, 2, 2), (4, 2, 1)), &["2×2", "20"]);
    for stride in [0, 1, 3] {
        assert_refused(BatchMut::strided(&mut c, 0, (2, 2, 2), (stride, 2, 1)), &["2×2"]);
    }

    let batch = |count| BatchRef::row_major(&ones, count, 2, 2).unwrap();
    let output = BatchMut::row_major(&mut c, 5, 2, 2).unwrap();
    assert_refused(Gemm::new(batch(5), batch(3)).run(output), &["5", "3"]);
    let single = MatRef::row_major(&ones, 2, 2).unwrap();
    Gemm::new(batch(0), single).run(BatchMut::row_major(&mut c, 0, 2, 2).unwrap()).unwrap();
    assert_eq!(c, [7.0; 20]);
}

#[test]
fn an_output_can_be_used_again_and_read() {
    let (a, mut c) =
        (BatchRef::row_major(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], 3, 2, 1).unwrap(), [0.0; 6]);
    let mut output = BatchMut::row_major(&mut c, 3, 2, 1).unwrap();
    assert_eq!([a.count(), a.rows(), a.cols()], [3, 2, 1]);
    assert_eq!([output.count(), output.rows(), output.cols()], [3, 2, 1]);
    let ten = MatRef::row_major(&[10.0f32], 1, 1).unwrap();
    for a in &[a, a] {
        Gemm::new(a, ten).accumulate().run(&mut output).unwrap();
    }
    assert_eq!(output.as_ref().get(2).unwrap().get(1, 0), Some(&120.0));
}

#[test]
fn each_matrix_of_a_batch_can_be_written_by_itself() {
    let mut heads = [0; 12];
    let mut batch = BatchMut::strided(&mut heads, 0, (3, 2, 2), (2, 6, 1)).unwrap();
    let mut all: Vec<_> = batch.iter_mut().collect();
    for (head, matrix) in all.iter_mut().enumerate() {
        *matrix.get_mut(1, 0).unwrap() = head + 1;
    }
    *batch.get_mut(2).unwrap().get_mut(0, 1).unwrap() = 9;
    assert!(batch.get_mut(3).is_none());
    assert_eq!(heads, [0, 0, 0, 0, 0, 9, 1, 0, 2, 0, 3, 0]);
}
