//! Sparse updates on a device against the annotated rules, and against the CPU's `Adagrad`.

use kernels::gpu::backends::Cuda;
use kernels::gpu::ptx::{self, Pod};
use kernels::gpu::stream::{self, Stream};
use kernels::{Adagrad, Error, Row, RowIndex, Rows, adagrad_kernel, bf16, f16, gpu};

use crate::assert_same;
use crate::support::{assert_refused, floats, integers, stream, upload};

const TABLE_ROWS: usize = 23;
const MOMENTUM: f32 = 0.9;

/// Two rounds of sums, two batches, a selection, and entries that read each other.
#[adagrad_kernel(isa = ["ptx"], block_size = [20, 64])]
pub fn intricate(w: &mut Row, h: &mut f32, last: &mut f32, age: &f64, g: Row, u: Row, rate: f32) {
    let centred = g - g.mean();
    let spread = (centred * centred).sum() + (*w * u).sum().abs();
    *w = MOMENTUM * *w - rate * g.lt(u).select(centred, u) / (spread + 1.0).sqrt();
    let before = *h;
    *h = *last + spread * *age as f32;
    *last = before;
}

/// The options of a call, as plain data for both kinds of `Rows`.
#[derive(Clone, Debug, Default)]
struct Batch<I> {
    indices: Vec<I>,
    width: usize,
    offsets: Option<Vec<I>>,
    weights: Option<Vec<f32>>,
    padding: Option<I>,
    stride: Option<usize>,
    mean: bool,
    coalesce: bool,
}

/// Applies a batch's options to `Rows` or to `gpu::Rows`, whose methods read alike.
macro_rules! configured {
    ($rows:expr, $batch:expr, $offsets:expr, $weights:expr) => {{
        let rows = $offsets.iter().fold($rows, |rows, offsets| rows.bags(offsets));
        let rows = $weights.iter().fold(rows, |rows, weights| rows.weights(weights));
        let rows = $batch.padding.into_iter().fold(rows, |rows, index| rows.padding(index));
        let rows = $batch.stride.into_iter().fold(rows, |rows, stride| rows.batch_stride(stride));
        let rows = if $batch.mean { rows.mean() } else { rows };
        if $batch.coalesce { rows.coalesce() } else { rows }
    }};
}

impl<I: RowIndex + Pod + Default + From<i32> + std::fmt::Debug> Batch<I> {
    /// `count` indices, most of them repeated.
    fn new(count: usize, width: usize) -> Self {
        let indices =
            integers(9, count, TABLE_ROWS as u64 - 2).map(|index| I::from(index as i32 + 1));
        Self { indices: indices.collect(), width, ..Self::default() }
    }

    /// Runs `intricate` as written and on the device, which must agree even on their errors.
    fn check(&self) -> Result<(), Error> {
        let (stream, width) = (stream(), self.width);
        let rows = self.offsets.as_ref().map_or(self.indices.len(), |offsets| offsets.len() - 1);
        let length =
            rows.checked_sub(1).map_or(0, |last| last * self.stride.unwrap_or(width) + width);
        let (mut g, u, ages) = (floats(1, length), floats(2, length), floats(3, TABLE_ROWS));
        g.iter_mut().step_by(7).for_each(|zero| *zero = -0.0);
        let mut tables = [width, 1, 1].map(|width| floats::<f32>(width as u64, TABLE_ROWS * width));

        let mut on_device = tables.each_ref().map(|table| upload(stream, table));
        let indices = upload(stream, &self.indices);
        let offsets = self.offsets.as_ref().map(|offsets| upload(stream, offsets));
        let weights = self.weights.as_ref().map(|weights| upload(stream, weights));
        let rows = configured!(gpu::Rows::new(&indices, width), self, offsets, weights);
        let (batches, device_ages) =
            ([&g, &u].map(|batch| upload(stream, batch)), upload(stream, &ages));
        let [w, h, last] = &mut on_device;
        intricate::apply_on(stream, rows, w, h, last, &device_ages, &batches[0], &batches[1], 0.1)
            .unwrap();

        let rows = configured!(Rows::new(&self.indices, width), self, self.offsets, self.weights);
        let [w, h, last] = &mut tables;
        let outcome = intricate::reference(rows, w, h, last, &ages, &g, &u, 0.1);
        assert_eq!(finish(stream), outcome, "{self:?}");
        for (found, expected) in on_device.iter().zip(&tables) {
            assert_same(&found.to_vec(stream).unwrap(), expected, self);
        }
        outcome
    }
}

fn finish(stream: Stream<'_, Cuda>) -> Result<(), Error> {
    stream.synchronize().map_err(|error| match error {
        stream::Error::Update(error) => error,
        other => panic!("{other}"),
    })
}

#[test]
#[ignore = "needs a CUDA driver"]
fn rows_of_any_width_follow_the_rule() {
    for width in [1, 15, 16, 17, 20, 32, 49, 64, 65, 130] {
        Batch::<i32>::new(40, width).check().unwrap();
    }
}

#[test]
#[ignore = "needs a CUDA driver"]
fn duplicates_apply_in_order_however_many_merges_it_takes() {
    for count in [0, 1, 2, 255, 256, 257, 512, 1100] {
        Batch::<i64>::new(count, 3).check().unwrap();
    }
    Batch { indices: vec![TABLE_ROWS as i32 - 1; 300], ..Batch::new(0, 2) }.check().unwrap();
}

#[test]
#[ignore = "needs a CUDA driver"]
fn every_combination_of_options_means_what_it_does_on_the_cpu() {
    for options in 0..64 {
        let is_set = |bit: u32| options >> bit & 1 == 1;
        let width = if u32::count_ones(options) % 2 == 0 { 20 } else { 70 };
        let batch = Batch {
            offsets: is_set(0).then(|| vec![0, 0, 1, 9, 9, 10, 30, 30]),
            weights: is_set(1).then(|| floats(8, 30)),
            padding: is_set(2).then_some(-1),
            stride: is_set(3).then_some(width + 3),
            mean: is_set(4),
            coalesce: is_set(5),
            ..Batch::<i32>::new(30, width)
        };
        let mut indices = batch.indices.clone();
        batch.padding.into_iter().for_each(|padding| indices[5..11].fill(padding));
        Batch { indices, ..batch }.check().unwrap();
    }
    Batch { padding: Some(4), ..Batch::<i64>::new(60, 5) }.check().unwrap();
    Batch { offsets: Some([vec![0; 300], vec![2]].concat()), ..Batch::<i64>::new(2, 5) }
        .check()
        .unwrap();
}

#[test]
#[ignore = "needs a CUDA driver"]
fn a_bad_index_stops_the_update_at_its_position() {
    for bad in [-1, TABLE_ROWS as i64, 1 << 32, i64::MIN, i64::MAX] {
        for (position, coalesce) in [(0, false), (270, false), (270, true), (299, false)] {
            let mut batch = Batch { coalesce, ..Batch::<i64>::new(300, 2) };
            (batch.indices[299], batch.indices[position]) = (-5, bad);
            assert_eq!(batch.check().unwrap_err().rows_done(), position);
        }
    }
    let batch = Batch {
        indices: vec![0, -1, 1],
        offsets: Some(vec![0, 3]),
        mean: true,
        ..Batch::new(0, 4)
    };
    assert_eq!(batch.check().unwrap_err().rows_done(), 1);
}

#[test]
#[ignore = "needs a CUDA driver"]
fn a_bad_offset_stops_the_update_before_it_starts() {
    let cases: [&[i32]; 7] =
        [&[1, 4], &[0, 3], &[0, 5], &[0, 3, 2, 4], &[0, -1, 4], &[0, i32::MAX, 4], &[0]];
    for offsets in cases {
        let batch = Batch { offsets: Some(offsets.into()), mean: true, ..Batch::new(4, 2) };
        assert_refused(batch.check(), "offset");
    }
    assert_refused(Batch { offsets: Some(vec![0, 1]), ..Batch::new(0, 2) }.check(), "offset");
}

#[test]
#[ignore = "needs a CUDA driver"]
fn the_first_failure_is_reported_once_and_later_updates_run() {
    let stream = stream();
    let (mut w, mut h, g) =
        (upload(stream, &[0.0]), upload(stream, &[0.0]), upload(stream, &[3.0, 4.0]));
    let lists = [[7, 0], [8, 0], [0, 0]].map(|indices| upload(stream, &indices));
    for indices in &lists {
        Adagrad::new(0.5)
            .eps(0.0)
            .apply_on(stream, gpu::Rows::new(indices, 1), &mut w, &mut h, &g)
            .unwrap();
    }
    let error = w.to_vec(stream).unwrap_err();
    assert!(matches!(
        error,
        ptx::Error::Stream(stream::Error::Update(Error::IndexOutsideTable { index: 7, .. }))
    ));
    assert_eq!((w.to_vec(stream).unwrap(), h.to_vec(stream).unwrap()), (vec![-0.9], vec![25.0]));

    Adagrad::new(0.5).apply_on(stream, gpu::Rows::new(&lists[2], 1), &mut w, &mut h, &g).unwrap();
    assert_eq!(finish(stream), Ok(()));
}

/// Every stock rule: its settings but for the counts, and whether it takes them.
pub fn stock() -> impl Iterator<Item = (Adagrad<'static>, bool)> {
    let kinds = [Adagrad::new(0.1), Adagrad::rowwise(0.1)].into_iter();
    let decays = kinds.flat_map(|kind| {
        [(kind, false), (kind.weight_decay(0.2), false), (kind.weight_decay(0.2), true)]
    });
    decays.flat_map(|(exact, counts)| [(exact, counts), (exact.fast_math(), counts)])
}

#[test]
#[ignore = "needs a CUDA driver"]
fn stock_adagrad_agrees_with_the_cpu() {
    let (stream, indices) = (stream(), Batch::<i32>::new(30, 0).indices);
    let counts: Vec<f64> = integers(4, TABLE_ROWS, 4).map(|count| count as f64).collect();
    let (device_indices, device_counts) = (upload(stream, &indices), upload(stream, &counts));
    for ((adagrad, is_counted), width) in
        stock().flat_map(|rule| [(rule, 1), (rule, 70), (rule, 128)])
    {
        let (on_cpu, on_gpu) = match is_counted {
            true => (adagrad.counter(&counts, 3), adagrad.counter_on_device(&device_counts, 3)),
            false => (adagrad, adagrad),
        };
        let name = on_cpu.table().name();
        let states = TABLE_ROWS * if name.starts_with("rowwise") { 1 } else { width };
        let (mut w, mut h, g) =
            (floats(1, TABLE_ROWS * width), vec![0.5; states], floats(2, 30 * width));
        let [mut device_w, mut device_h, device_g] = [&w, &h, &g].map(|list| upload(stream, list));
        let rows = gpu::Rows::new(&device_indices, width);
        on_gpu.apply_on(stream, rows, &mut device_w, &mut device_h, &device_g).unwrap();
        on_cpu.apply(Rows::new(&indices, width), &mut w, &mut h, &g).unwrap();

        let found = [device_w, device_h].map(|table| table.to_vec(stream).unwrap()).concat();
        let expected = [w, h].concat();
        if name.ends_with("fast") {
            assert!(
                found.iter().zip(&expected).all(|(x, y)| (x - y).abs() < 1e-5),
                "{name} {width}"
            );
        } else {
            assert_same(&found, &expected, (name, width));
        }
    }
}

#[test]
#[ignore = "needs a CUDA driver"]
fn lengths_that_do_not_fit_are_refused_at_once() {
    let stream = stream();
    let [mut w, mut h, four, five] = [6, 6, 4, 5].map(|length| upload(stream, &vec![1.0; length]));
    let (indices, none) = (upload(stream, &[0, 1]), upload(stream, &[]));
    let rows = |width| gpu::Rows::new(&indices, width);
    let mut apply = |adagrad: Adagrad, rows, g| adagrad.apply_on(stream, rows, &mut w, &mut h, g);
    let plain = Adagrad::new(1.0);
    assert_refused(apply(plain, rows(2), &five), "grads has length 5, and 4");
    assert_refused(apply(Adagrad::rowwise(1.0), rows(2), &four), "h has length 6, and 3");
    assert_refused(apply(plain, rows(4), &four), "w has");
    assert_refused(apply(plain, rows(0), &four), "at least 1");
    assert_refused(apply(plain, rows(2).weights(&five), &four), "weights has length 5");
    assert_refused(apply(plain, rows(2).batch_stride(1), &four), "stride");
    assert_refused(apply(plain, rows(2).bags(&none), &four), "the offsets are empty");
    assert_refused(
        apply(plain.weight_decay(0.1).counter(&[1.0; 3], 1), rows(2), &four),
        "counter_on_device",
    );
    // Without weight decay no counts are read, wherever they are.
    apply(Adagrad::new(0.0).counter(&[1.0; 3], 1), rows(2), &four).unwrap();
    assert_eq!(w.to_vec(stream).unwrap(), [1.0; 6]);

    let counts = upload(stream, &[1.0f64; 3]);
    let on_device = plain.weight_decay(0.1).counter_on_device(&counts, 1);
    let outcome = on_device.apply(kernels::Rows::new(&[0], 1), &mut [0.0], &mut [0.0], &[0.0]);
    assert!(outcome.unwrap_err().to_string().contains("the counts are on a device"));
}

#[adagrad_kernel(isa = ["ptx"], block_size = 20)]
pub fn narrow(
    #[stored(f16)] w: &mut Row,
    #[stored(i8)] h: &mut Row,
    #[stored(u8)] peak: &mut f32,
    #[stored(bf16)] g: Row,
) {
    *peak = 0.5 * *peak + h.reduce_max() - g.reduce_min() / g.len() as f32;
    *w -= g.swap_pairs() + w.swap_halves() / 8.0;
    *h = h.swap_pairs() + 40.0 * g.map(|v| if v < 0.0 { v } else { v * v });
}

#[test]
#[ignore = "needs a CUDA driver"]
fn narrow_and_swapped_rows_follow_the_rule() {
    let (stream, indices) = (stream(), Batch::<i32>::new(40, 0).indices);
    for (width, coalesce) in [(4, false), (20, false), (20, true), (132, false), (300, true)] {
        let mut w = Vec::from_iter(floats(1, TABLE_ROWS * width).into_iter().map(f16::from_f32));
        let g = Vec::from_iter(floats(2, 40 * width).into_iter().map(bf16::from_f32));
        let (mut h, mut peak) = (vec![-3; TABLE_ROWS * width], vec![9; TABLE_ROWS]);
        let (mut device_w, mut device_h, mut device_peak) =
            (upload(stream, &w), upload(stream, &h), upload(stream, &peak));
        let (device_indices, device_g) = (upload(stream, &indices), upload(stream, &g));

        let (rows, device_rows) =
            (Rows::new(&indices, width), gpu::Rows::new(&device_indices, width));
        let (rows, device_rows) =
            if coalesce { (rows.coalesce(), device_rows.coalesce()) } else { (rows, device_rows) };
        narrow::apply_on(
            stream,
            device_rows,
            &mut device_w,
            &mut device_h,
            &mut device_peak,
            &device_g,
        )
        .unwrap();
        narrow::reference(rows, &mut w, &mut h, &mut peak, &g).unwrap();
        assert_same(&device_w.to_vec(stream).unwrap(), &w, width);
        assert_same(&device_h.to_vec(stream).unwrap(), &h, width);
        assert_same(&device_peak.to_vec(stream).unwrap(), &peak, width);
    }
}
