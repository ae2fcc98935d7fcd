//! FBGEMM's sparse Adagrad, through `peers/fbgemm_shim.cc`.

use std::ffi::{c_int, c_void};
use std::ptr;

use anyhow::{Result, ensure};
use kernels::{Adagrad, RowIndex};

use crate::peers::Library;

/// FBGEMM's default.
const PREFETCH: c_int = 16;

type New = unsafe extern "C" fn(c_int, c_int, c_int, c_int) -> *mut c_void;
type Free = unsafe extern "C" fn(*mut c_void);
type Run<I> = unsafe extern "C" fn(
    kernel: *mut c_void,
    count: c_int,
    w_len: u64,
    w: *mut f32,
    grads: *const f32,
    h: *mut f32,
    indices: *const I,
    eps: f32,
    rate: f32,
    decay: f32,
    counts: *const f64,
    half_life: i64,
) -> c_int;

/// One optimiser, as both sides can run it.
#[derive(Clone, Copy, Debug)]
pub struct Settings<'a> {
    /// Whether each row has one state, and not one for each element.
    pub is_rowwise: bool,
    /// The weight decay.
    pub decay: f32,
    /// A count for each row.
    pub counts: Option<&'a [f64]>,
}

impl<'a> Settings<'a> {
    const RATE: f32 = 0.01;
    const EPS: f32 = 1e-8;
    const HALF_LIFE: i64 = 1000;

    /// Our side.
    pub fn ours(self) -> Adagrad<'a> {
        let new = if self.is_rowwise { Adagrad::rowwise } else { Adagrad::new };
        let optimiser = new(Self::RATE).eps(Self::EPS).weight_decay(self.decay);
        self.counts.map_or(optimiser, |counts| optimiser.counter(counts, Self::HALF_LIFE))
    }

    /// The elements of state for a table of this shape.
    pub fn states(self, rows: usize, width: usize) -> usize {
        if self.is_rowwise { rows } else { rows * width }
    }
}

/// A kernel that FBGEMM's JIT made for one width.
pub struct Fbgemm<'a, I> {
    kernel: *mut c_void,
    run: Run<I>,
    free: Free,
    settings: Settings<'a>,
    width: usize,
}

impl<'a, I: RowIndex> Fbgemm<'a, I> {
    /// Loads FBGEMM and has it make the kernel.
    pub fn new(settings: Settings<'a>, width: usize) -> Result<Self> {
        let library = Library::open("fbgemm/libfbgemm_shim.so")?;
        let name = |verb| format!("fb_adagrad_{verb}_i{}", 8 * size_of::<I>());
        let (is_rowwise, decays) = (settings.is_rowwise.into(), (settings.decay != 0.0).into());
        // SAFETY: these are the shim's signatures, and `new` takes any settings.
        unsafe {
            let new: New = library.function(&name("new"))?;
            let (run, free) = (library.function(&name("run"))?, library.function(&name("free"))?);
            let kernel = new(width.try_into()?, is_rowwise, PREFETCH, decays);
            ensure!(!kernel.is_null(), "FBGEMM made no kernel for width {width}");
            Ok(Self { kernel, run, free, settings, width })
        }
    }

    /// Updates the tables, and returns the number of rows done.
    ///
    /// # Safety
    ///
    /// Every index must be in the table, since FBGEMM checks too little and too late.
    pub unsafe fn apply(
        &self,
        indices: &[I],
        w: &mut [f32],
        h: &mut [f32],
        grads: &[f32],
    ) -> usize {
        let (settings, rows) = (self.settings, w.len() / self.width);
        assert!(h.len() == settings.states(rows, self.width));
        assert!(grads.len() == indices.len() * self.width);
        assert!(settings.counts.is_none_or(|counts| counts.len() == rows));
        // SAFETY: the lengths fit, and the caller vouches for the indices.
        let done = unsafe {
            (self.run)(
                self.kernel,
                indices.len() as c_int,
                w.len() as u64,
                w.as_mut_ptr(),
                grads.as_ptr(),
                h.as_mut_ptr(),
                indices.as_ptr(),
                Settings::EPS,
                -Settings::RATE,
                settings.decay,
                settings.counts.map_or(ptr::null(), <[f64]>::as_ptr),
                Settings::HALF_LIFE,
            )
        };
        done as usize
    }
}

impl<I: RowIndex + From<u8>> Fbgemm<'_, I> {
    /// Checks that `ours` leaves the tables that FBGEMM does: to the bit if element-wise, and
    /// within 1e-6 if rowwise or `fast_math`. Any counts must be [`Self::CHECKED_ROWS`] long.
    pub fn check(&self, fast_math: bool) -> Result<()> {
        let (settings, width, rows) = (self.settings, self.width, Self::CHECKED_ROWS);
        let mut random = fastrand::Rng::with_seed(width as u64);
        let indices: Vec<I> = (0..3 * rows).map(|_| random.u8(..rows as u8).into()).collect();
        let mut draw = |len, least| (0..len).map(|_| random.f32() + least).collect::<Vec<_>>();
        let grads = draw(indices.len() * width, -0.5);
        let [mut w, mut h] = [draw(rows * width, -0.5), draw(settings.states(rows, width), 0.0)];
        let [mut our_w, mut our_h] = [w.clone(), h.clone()];

        let ours = if fast_math { settings.ours().fast_math() } else { settings.ours() };
        ours.apply(kernels::Rows::new(&indices, width), &mut our_w, &mut our_h, &grads)?;
        // SAFETY: the indices were drawn below `rows`.
        let done = unsafe { self.apply(&indices, &mut w, &mut h, &grads) };
        ensure!(done == indices.len(), "FBGEMM stopped at {done}");

        let is_exact = !settings.is_rowwise && !fast_math;
        for (ours, theirs) in our_w.iter().zip(&w).chain(our_h.iter().zip(&h)) {
            let is_close = !is_exact && (ours - theirs).abs() <= 1e-6 * theirs.abs().max(1.0);
            ensure!(
                is_close || ours.to_bits() == theirs.to_bits(),
                "at width {width} we have {ours:e} where FBGEMM has {theirs:e}: {settings:?}"
            );
        }
        Ok(())
    }
}

impl<I> Fbgemm<'_, I> {
    /// The rows of the table that [`Self::check`] uses.
    pub const CHECKED_ROWS: usize = 8;
}

impl<I> Drop for Fbgemm<'_, I> {
    fn drop(&mut self) {
        // SAFETY: the shim made this kernel, and nothing else frees it.
        unsafe { (self.free)(self.kernel) }
    }
}
