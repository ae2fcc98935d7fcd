//! The numbers on which variants are verified, and when two results count as the same.
//!
//! What is not generic is `#[inline]`, so that only a program that verifies compiles it.

use half::{bf16, f16};

use crate::number::{ElementType, Number, from_bits};

/// How far, relative to one more than its size, a `fast_math` result may be from the function's.
const FAST_MATH_TOLERANCE: f64 = 1e-3;
const SPECIAL: [f64; 10] =
    [0.0, -0.0, 1.0, 0.5, -2.5, 1e-30, f32::MAX as f64, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// Evaluates `$body` with `$T` as the type that `$ty` stands for.
macro_rules! with_type {
    ($ty:expr, $T:ident => $body:expr) => {
        with_type!($ty, $T => $body; I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64,
            F16 f16, Bf16 bf16, F32 f32, F64 f64)
    };
    ($ty:expr, $T:ident => $body:expr; $($name:ident $number:ty),*) => {
        match $ty { $(ElementType::$name => { type $T = $number; $body })* }
    };
}

/// Which floats to draw. Integers are of every size, and are often at an end of their range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbers {
    /// From 1/16 to 1, which suits roots, logarithms and decay rates.
    Positive,
    /// From -2 to 2.
    Signed,
    /// Signed, with special values so rare that most sums have none.
    Special,
    /// Of every magnitude, and often special.
    Any,
}

/// The same values on every run.
pub struct Samples {
    state: u64,
    pub numbers: Numbers,
}

impl Samples {
    pub fn new(seed: usize, numbers: Numbers) -> Self {
        Self { state: seed as u64, numbers }
    }

    pub fn take<T: Number>(&mut self, count: usize) -> Vec<T> {
        (0..count).map(|_| from_bits(self.bits::<T>())).collect()
    }

    /// The next number of this type, repeated to fill a word.
    #[inline]
    pub fn word(&mut self, ty: ElementType) -> u64 {
        with_type!(ty, T => self.bits::<T>())
    }

    #[inline]
    pub fn list(&mut self, ty: ElementType, len: usize) -> SampleList {
        let element = |_| self.word(ty).to_ne_bytes().into_iter().take(ty.bytes());
        let bytes: Vec<u8> = (0..len.next_multiple_of(16)).flat_map(element).collect();
        SampleList {
            ty,
            len,
            words: bytes.as_chunks().0.iter().copied().map(u128::from_ne_bytes).collect(),
        }
    }

    /// The next `T`, repeated to fill a word.
    fn bits<T: Number>(&mut self) -> u64 {
        let (bits, float) = self.draw(T::IS_FLOAT, 8 * size_of::<T>() as u32);
        let value = float.map_or_else(|| from_bits(bits), T::of_f64);
        // What the function's `min` and `max` make of a signalling NaN depends on the target.
        crate::number::repeated(if value.as_f64().is_nan() { T::of_f64(f64::NAN) } else { value })
    }

    /// The bits of a number of `width` bits, unless it is to be this float.
    #[inline]
    fn draw(&mut self, is_float: bool, width: u32) -> (u64, Option<f64>) {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let bits = self.state ^ self.state >> 29;
        let (die, choice, top) = (bits >> 58, (bits >> 40) as usize, 1 << (width - 1));
        let unit = (bits << 6 >> 11) as f64 / (1u64 << 53) as f64;
        let float = match (self.numbers, die) {
            (_, ..16) if !is_float => return ([0, 1, 2, top - 1, top, u64::MAX][choice % 6], None),
            (_, ..32) if !is_float => return ((bits as i32 >> die) as u64, None),
            _ if !is_float => return (bits, None),
            (Numbers::Positive, _) => (1.0 + 15.0 * unit) / 16.0,
            // The least subnormal.
            (Numbers::Special | Numbers::Any, 0) if choice % 6 == 0 => return (1, None),
            (Numbers::Special, ..2) | (Numbers::Any, ..8) => SPECIAL[choice % SPECIAL.len()],
            (Numbers::Any, ..24) => return (bits, None),
            (Numbers::Any, _) => (4.0 * unit - 2.0) * f64::from(1 << (die % 5 * 2)),
            _ => 4.0 * unit - 2.0,
        };
        (bits, Some(float))
    }
}

/// Equal bit for bit, but for the payload of a NaN, and perhaps the sign of a zero.
pub fn are_same<T: Number>(found: T, expected: T, zero_sign_is_free: bool) -> bool {
    let (x, y) = (found.as_f64(), expected.as_f64());
    let signs_agree = zero_sign_is_free || x.is_sign_negative() == y.is_sign_negative();
    (x.is_nan() && y.is_nan()) || (found == expected && signs_agree)
}

/// What a variant's results may have that the function's do not.
#[derive(Clone, Copy)]
pub struct Agreement {
    pub zero_sign_is_free: bool,
    pub fast_math: bool,
}

impl Agreement {
    /// A result that was rounded to a narrow type may have gone the other way under `fast_math`.
    fn holds<T: Number>(self, found: T, expected: T) -> bool {
        let (x, y) = (found.as_f64(), expected.as_f64());
        let rounding = if T::IS_FLOAT { T::EPSILON * y.abs() } else { 1.0 };
        are_same(found, expected, self.zero_sign_is_free)
            || (self.fast_math && (x - y).abs() <= rounding + FAST_MATH_TOLERANCE * (1.0 + y.abs()))
    }
}

/// Numbers of a type that is known only as data. They are aligned as an allocator would align them.
#[derive(Clone)]
pub struct SampleList {
    pub ty: ElementType,
    pub len: usize,
    words: Vec<u128>,
}

impl SampleList {
    pub fn start(&mut self) -> *mut u8 {
        self.words.as_mut_ptr().cast()
    }

    /// A word that starts with the first element.
    pub fn first_word(&self) -> u64 {
        u64::from_ne_bytes(self.words[0].to_ne_bytes().as_chunks().0[0])
    }

    /// The first position at which the two disagree, and how.
    #[inline]
    pub fn difference(&self, expected: &Self, agreement: Agreement) -> Option<(usize, String)> {
        with_type!(self.ty, T => {
            let mut pairs = self.elements::<T>().iter().zip(expected.elements::<T>()).enumerate();
            let (at, (x, y)) = pairs.find(|(_, (x, y))| !agreement.holds(**x, **y))?;
            Some((at, format!("is {x:?} and not {y:?}")))
        })
    }

    fn elements<T: Number>(&self) -> &[T] {
        // SAFETY: any bits are a number, and none is more aligned than a word.
        let all: &[T] = unsafe { self.words.align_to().1 };
        &all[..self.len]
    }
}
