//! Products run in their caller's floating-point mode, and raise the flags that their arithmetic
//! raises and no others.

use std::ffi::c_int;
use std::hint::black_box;

use fastrand::Rng;
use kernels::{
    Adagrad, Complex, Gemm, MatMut, MatRef, Product, Row, Rows, adagrad_kernel, epilogue, f16,
    microkernel,
};

use crate::case::{Case, Float, POOL, dense_layouts};
use crate::support::child::isolated;
use crate::support::flags::{DIVISION_BY_ZERO, INVALID, flags_of, raised};
use crate::support::matrix::{Layout, Matrix};
use crate::threads::with_a_helper;

#[link(name = "m")]
unsafe extern "C" {
    safe fn fesetround(direction: c_int) -> c_int;
}

const NEAREST: c_int = 0;
const UPWARD: c_int = if cfg!(target_arch = "x86_64") { 0x800 } else { 0x40_0000 };
const TOWARD_ZERO: c_int = if cfg!(target_arch = "x86_64") { 0xc00 } else { 0xc0_0000 };

fn set_flush_to_zero(is_on: bool) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the value is the register's default, with or without the bit for this.
    unsafe {
        std::arch::asm!("ldmxcsr [{}]", in(reg) &(0x1f80 | u32::from(is_on) << 15));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the value is the register's default, with or without the bit for this.
    unsafe {
        std::arch::asm!("msr fpcr, {}", in(reg) u64::from(is_on) << 24);
    }
}

#[test]
fn flushing_to_zero_lasts_for_one_call() {
    isolated(&[("RAYON_NUM_THREADS", "4")], || {
        let a = Matrix::new(Layout::row_major(512, 512), || 1e-21f32);
        let product = |threads| {
            let mut c = a.clone();
            Gemm::new(a.view(), a.view()).threads(threads).run(c.view_mut()).unwrap();
            c.data
        };
        let is_flushed = || black_box(1e-21f32) * black_box(1e-21) == 0.0;
        let denormals = product(1);
        assert!(denormals.iter().all(|sum| (5.1e-40..5.2e-40).contains(sum)));
        // The first of these starts the pool.
        for is_on in [true, false, true] {
            set_flush_to_zero(is_on);
            let c = product(4);
            set_flush_to_zero(false);
            assert!(if is_on { c.iter().all(|&sum| sum == 0.0) } else { c == denormals });
            assert_eq!(rayon::broadcast(|_| is_flushed()), [false; 4]);
        }
    });
}

#[test]
fn a_helper_rounds_as_its_caller_does_and_hands_back_its_flags() {
    let (pool, rounds_up) = (crate::case::pool(2), || black_box(1.0f32) + black_box(1e-30) > 1.0);
    pool.install(|| {
        fesetround(UPWARD);
        let flags = flags_of(|| {
            with_a_helper(|| {
                assert!(rounds_up());
                black_box(black_box(1.0f32) / black_box(0.0));
            })
        });
        fesetround(NEAREST);
        assert_eq!(flags, DIVISION_BY_ZERO);
    });
    let clean = pool.broadcast(|_| (rounds_up(), raised() != 0));
    assert!(clean.iter().all(|(rounds_up, _)| !rounds_up));
    assert_eq!(clean.iter().filter(|(_, has_flag)| *has_flag).count(), 1);
}

#[test]
fn an_invalid_step_anywhere_in_a_threaded_product_raises_the_flag() {
    let ones = Matrix::new(Layout::row_major(200, 200), || 1.0f32);
    for at in [0, 199] {
        let (mut a, mut b, mut c) = (ones.clone(), ones.clone(), ones.clone());
        (a[(at, 7)], b[(7, at)]) = (f32::INFINITY, 0.0);
        let product = || Gemm::new(a.view(), b.view()).run(c.view_mut()).unwrap();
        assert_eq!(POOL.install(|| flags_of(product)), INVALID);
    }
}

fn infinities_raise_nothing<T: Float>() {
    let (one, infinity, rng) = (T::from(1i8), T::from(f32::INFINITY), &mut Rng::with_seed(1));
    let sides = [1, 2, 3, 5, 7, 11, 17, 35];
    for (m, n) in sides.into_iter().flat_map(|m| sides.map(|n| (m, n))) {
        let k = [3, 21, 800][rng.usize(..3)];
        for layouts in dense_layouts((m, n, k)) {
            let Case { mut a, mut b, mut c } = Case::filled(layouts, || one);
            a[(rng.usize(..m), rng.usize(..k))] = infinity;
            b[(rng.usize(..k), rng.usize(..n))] = infinity;
            let scalars = [(one, T::default()), (infinity, one), (one, infinity)];
            let (alpha, beta) = scalars[rng.usize(..3)];
            let gemm = Gemm::new(a.view(), b.view()).alpha(alpha).beta(beta);
            let gemm = if rng.u8(..4) == 0 { gemm.accumulate() } else { gemm };
            assert_eq!(flags_of(|| gemm.run(c.view_mut()).unwrap()), 0, "{layouts:?}");
        }
    }
}

#[test]
fn lanes_past_an_edge_raise_no_flag() {
    infinities_raise_nothing::<f32>();
    infinities_raise_nothing::<f64>();
}

fn flags_of_three_by_three<A: Product<B> + Copy, B: Copy>(a: [A; 2], b: B) -> c_int {
    let (a, b) = ([a[0], a[1], a[0]].repeat(3), [b; 9]);
    let (a, b) = (MatRef::row_major(&a, 3, 3).unwrap(), MatRef::row_major(&b, 3, 3).unwrap());
    let mut c = [A::Acc::default(); 9];
    let mut flags = 0;
    for layout in Layout::both(3, 3) {
        let c: MatMut<_> = layout.view_mut(&mut c);
        flags |= flags_of(|| Gemm::new(a, b).run(c).unwrap());
    }
    flags
}

#[test]
fn nor_do_they_for_halves_or_complex_numbers() {
    use kernels::{bf16, f16};
    assert_eq!(flags_of_three_by_three([f16::ONE, f16::INFINITY], f16::ONE), 0);
    assert_eq!(flags_of_three_by_three([bf16::ONE, bf16::INFINITY], bf16::ONE), 0);
    assert_eq!(flags_of_three_by_three([1.0, f32::INFINITY], f16::ONE), 0);
    let [z, infinite] = [1.0, f64::INFINITY].map(|re| Complex::new(re, 1.0));
    assert_eq!(flags_of_three_by_three([z, infinite], z), 0);
}

#[microkernel(mr = 8, nr = 2)]
fn ratios(acc: f32, a: f32, b: f32) -> f32 {
    acc + a / b
}

#[epilogue]
fn normalized(x: f32, #[per_row] left: f32, #[per_col] right: f32) -> f32 {
    x / (left * right)
}

#[test]
fn nor_do_they_in_a_kernel_or_an_epilogue_that_divides() {
    for layouts in dense_layouts((3, 11, 5)) {
        let Case { a, b, mut c } = Case::filled(layouts, || 2.0f32);
        let gemm = Gemm::new(a.view(), b.view()).kernel(ratios::TABLE);
        let gemm = gemm.epilogue(normalized::with(&[2.0; 3], &[5.0; 11]));
        assert_eq!(flags_of(|| gemm.run(c.view_mut()).unwrap()), 0);
        assert!(c.data.iter().all(|&x| x == 0.5));
    }
}

#[test]
fn a_sparse_update_neither_raises_nor_clears_a_flag_for_work_that_it_discards() {
    let update = |eps: f32, gradient: f32| {
        let (mut w, mut h) = ([0.0; 67], [0.0; 67]);
        let adagrad = Adagrad::new(1.0).eps(eps);
        adagrad.apply(Rows::new(&[0], 67), &mut w, &mut h, &[gradient; 67]).unwrap();
        assert_eq!(w, [-gradient; 67]);
    };
    assert_eq!(flags_of(|| update(0.0, 1.0)) | flags_of(|| update(1e-10, 0.0)), 0);
    let after_a_division = flags_of(|| {
        black_box(black_box(1.0f32) / black_box(0.0));
        update(0.0, 1.0);
    });
    assert_eq!(after_a_division, DIVISION_BY_ZERO);
}

#[adagrad_kernel(block_size = 16)]
fn assign(#[stored(f16)] w: &mut Row, g: Row) {
    *w = g;
}

#[test]
fn stochastic_rounding_picks_a_neighbour_in_any_mode() {
    let ulp = f16::EPSILON.to_f32();
    let g = [0.0, 1.0, -1.0, 1.0 + ulp / 4.0].repeat(256);
    for mode in [NEAREST, UPWARD, TOWARD_ZERO] {
        let mut w = [f16::NAN; 1024];
        fesetround(mode);
        let result = assign::apply(Rows::all(1, 1024).stochastic_rounding(5), &mut w, &g);
        fesetround(NEAREST);
        result.unwrap();
        let w = w.map(f32::from);
        let count = |last| w.chunks(4).filter(|four| *four == [0.0, 1.0, -1.0, last]).count();
        assert_eq!(count(1.0) + count(1.0 + ulp), 256);
        assert!((40..90).contains(&count(1.0 + ulp)));
    }
}
