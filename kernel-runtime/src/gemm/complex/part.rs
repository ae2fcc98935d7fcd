//! The real types of which complex numbers are made.

use std::panic::RefUnwindSafe;

use num_complex::Complex;
use num_traits::Float;

use crate::Number;

/// The type of a complex number's parts.
pub trait Part: Number + Float + RefUnwindSafe {
    /// `[re, im]` and `[im, re]`, each part multiplied by its sign, which is 1 or -1.
    #[inline(always)]
    fn expanded(z: Complex<Self>, [first, second]: [[Self; 2]; 2]) -> [[Self; 2]; 2] {
        [[first[0] * z.re, first[1] * z.im], [second[0] * z.im, second[1] * z.re]]
    }
}

impl Part for f64 {}

impl Part for f32 {
    /// rustc vectorises a loop of this on 64-bit words, and not on pairs of floats.
    #[inline(always)]
    fn expanded(z: Complex<f32>, signs: [[f32; 2]; 2]) -> [[f32; 2]; 2] {
        // SAFETY: any eight bytes are a word, and a pair.
        unsafe {
            let word = |pair| std::mem::transmute::<[f32; 2], u64>(pair);
            let (z, flips) = (word([z.re, z.im]), signs.map(|pair| word(pair) & word([-0.0; 2])));
            [z ^ flips[0], z.rotate_left(32) ^ flips[1]]
                .map(|word| std::mem::transmute::<u64, [f32; 2]>(word))
        }
    }
}
