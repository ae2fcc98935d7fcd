//! An epilogue as a map, and `fast_math` on one.

use kernels::{BatchMut, BatchRef, Elementwise, MatMut, MatRef, epilogue, epilogues};

#[epilogue]
fn blended(
    x: u8,
    #[output] old: f64,
    #[row_index] i: u32,
    #[per_col] bias: f32,
    #[batch_index] b: i32,
) -> f64 {
    f64::from(x) + 0.5 * old + f64::from(i) * 256.0 + f64::from(bias) - f64::from(b)
}

#[test]
fn a_map_takes_any_layouts_on_any_threads() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for shape @ (count, m, n) in [(1, 1, 1), (3, 5, 7), (2, 70, 1), (1, 2, 40_000), (2, 190, 200)] {
        let (x, bias) = (
            Vec::from_iter((0..count * m * n).map(|at| at as u8)),
            Vec::from_iter((0..n).map(|at| at as f32)),
        );
        let [batch, down, across] = [count, n, m].map(|it| it as isize);
        let layouts =
            [(down * across, down, 1), (down * across, 1, across), (1, down * batch, batch)];
        for (from, to) in layouts.into_iter().flat_map(|from| layouts.map(|to| (from, to))) {
            let (x, mut y) = (BatchRef::strided(&x, 0, shape, from).unwrap(), vec![3.0; x.len()]);
            let mut y = BatchMut::strided(&mut y, 0, shape, to).unwrap();
            pool.install(|| Elementwise::new(blended::with(&bias)).run(x, &mut y)).unwrap();
            for (b, y) in y.iter_mut().enumerate() {
                let x = x.get(b).unwrap();
                for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                    let expected = blended(*x.get(i, j).unwrap(), 3.0, i as u32, bias[j], b as i32);
                    assert_eq!(y.get(i, j), Some(&expected), "{shape:?} from {from:?} to {to:?}");
                }
            }
        }
    }
}

#[test]
fn a_map_works_in_place() {
    for strides in [(2, 1), (1, 2), (4, 2)] {
        let mut x = [-1.0; 8];
        let mut view = MatMut::strided(&mut x, 0, (2, 2), strides).unwrap();
        Elementwise::new(epilogues::bias_relu::with(&[0.5, 3.0]))
            .threads(1)
            .run_in_place(&mut view)
            .unwrap();
        assert_eq!([0, 1].map(|i| [0, 1].map(|j| *view.get(i, j).unwrap())), [[0.0, 2.0]; 2]);
        assert_eq!(x.iter().filter(|&&it| it == -1.0).count(), 4);
    }
}

#[test]
fn a_map_names_what_does_not_fit() {
    let (x, mut y) = (MatRef::row_major(&[1.0; 6], 2, 3).unwrap(), [7.0; 12]);
    let mut refusal = |bias: &[f32], count, m, n| {
        let y = BatchMut::row_major(&mut y, count, m, n).unwrap();
        Elementwise::new(epilogues::bias::with(bias)).run(x, y).unwrap_err().to_string()
    };
    assert_eq!(refusal(&[1.0; 3], 1, 3, 2), "the input is 2×3, and the output is 3×2");
    assert_eq!(refusal(&[1.0; 3], 2, 2, 3), "the batch of inputs has length 1, and 2 is needed");
    assert_eq!(refusal(&[1.0; 2], 1, 2, 3), "`bias` of `bias` has length 2, and 3 is needed");
    assert_eq!(y, [7.0; 12]);
}

#[epilogue(fast_math)]
fn relaxed(x: f32, scale: f32, #[per_col] bias: f32) -> f32 {
    kernels::activations::gelu_tanh(x * scale + bias)
}

#[epilogue(fast_math)]
fn fused(x: f32, scale: f32, #[per_col] bias: f32) -> u8 {
    (x * scale + bias) as u8
}

#[test]
fn fast_math_fuses_where_it_can_and_runs_where_it_cannot() {
    relaxed::TABLE.verify().unwrap();
    fused::TABLE.verify().unwrap();
    let avx2 = fused::ASSEMBLY.iter().find(|listing| listing.isa() == "avx2").unwrap();
    assert!(avx2.text().contains("vfmadd"));
    assert!(relaxed::ASSEMBLY.iter().any(|listing| listing.isa() == "avx"));
}
