//! `Row` and `Mask`: what a function of rows means when it runs as written.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{
    Add, AddAssign, BitAnd, BitOr, BitXor, Div, DivAssign, Mul, MulAssign, Neg, Not, Sub, SubAssign,
};

use super::reduce::{Reduction, reduce};
use super::stored::Stored;

thread_local! {
    /// The width of the open arena, and the elements of its rows.
    static ARENA: RefCell<(usize, Vec<f32>)> = const { RefCell::new((0, Vec::new())) };
}

/// One row of `f32`, in the body of a `#[row_kernel]` or `#[adagrad_kernel]` function.
///
/// Operators and methods act on each element, and take an `f32` wherever they take a second
/// row. Compiled variants never build one: only `reference` and `verify` do.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Row {
    /// Where its elements start in this thread's arena.
    start: usize,
    not_send: PhantomData<*const ()>,
}

/// A truth value for each element of a [`Row`]. Combine masks with `&`, `|`, `^` and `!`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Mask(Row);

/// A [`Row`], or an `f32` that stands for a row of itself. Sealed.
#[allow(private_bounds, reason = "it seals the trait")]
pub trait RowOperand: Elements {}

impl RowOperand for Row {}
impl RowOperand for f32 {}

trait Elements: Copy {
    /// A copy, since the closure of a `map` may itself use the arena.
    fn elements(self) -> Vec<f32>;
}

impl Elements for Row {
    fn elements(self) -> Vec<f32> {
        ARENA.with_borrow(|(width, elements)| elements[self.start..][..*width].to_vec())
    }
}

impl Elements for f32 {
    fn elements(self) -> Vec<f32> {
        vec![self; width()]
    }
}

/// Holds the rows of one call of a function. No row outlives that call, since its body has
/// nowhere to put one.
pub struct Arena(PhantomData<*const ()>);

#[doc(hidden)]
impl Arena {
    pub fn open(width: usize) -> Self {
        ARENA.set((width, Vec::new()));
        Self(PhantomData)
    }

    pub fn load(&self, elements: &[impl Stored]) -> Row {
        Row::new(elements.iter().map(|element| element.widen()).collect())
    }

    pub fn store(&self, row: Row, elements: &mut [impl Stored]) {
        for (element, value) in elements.iter_mut().zip(row.elements()) {
            *element = Stored::narrow(value);
        }
    }

    pub fn store_stochastically<T: super::HalfFloat>(
        &self,
        row: Row,
        elements: &mut [T],
        noise: &[f32],
    ) {
        for ((element, value), &noise) in elements.iter_mut().zip(row.elements()).zip(noise) {
            *element = T::round(value, noise);
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        ARENA.take();
    }
}

fn width() -> usize {
    ARENA.with_borrow(|&(width, _)| width)
}

#[doc(hidden)]
pub fn zip_rows(row: Row, other: impl RowOperand, function: fn(f32, f32) -> f32) -> Row {
    row.zip(other, function)
}

impl Row {
    fn new(mut new: Vec<f32>) -> Row {
        ARENA.with_borrow_mut(|(width, elements)| {
            elements.append(&mut new);
            Row { start: elements.len() - *width, not_send: PhantomData }
        })
    }

    /// Every operation on elements comes here or to `map_dyn`, so that a crate of kernels compiles no
    /// loop for it.
    fn combine([mut x, y, z]: [Vec<f32>; 3], function: &dyn Fn(f32, f32, f32) -> f32) -> Row {
        for (at, x) in x.iter_mut().enumerate() {
            *x = function(*x, y[at], z[at]);
        }
        Row::new(x)
    }

    #[inline(never)]
    fn map_dyn(self, function: &dyn Fn(f32) -> f32) -> Row {
        let mut elements = self.elements();
        elements.iter_mut().for_each(|x| *x = function(*x));
        Row::new(elements)
    }

    #[inline(never)]
    fn zip(self, other: impl RowOperand, function: fn(f32, f32) -> f32) -> Row {
        Row::combine([self.elements(), other.elements(), 0.0.elements()], &|x, y, _| function(x, y))
    }

    fn reduce(self, kind: Reduction) -> f32 {
        let elements = self.elements();
        reduce(elements.len(), [kind], |at| [elements[at]])[0]
    }

    /// Applies a closure or a helper to each element. It may use all that a scalar kernel can, but
    /// for the types of 64 bits.
    pub fn map(self, function: impl Fn(f32) -> f32) -> Row {
        self.map_dyn(&function)
    }

    /// The sum of the elements: element `i` is added into lane `i % 16`, and then the upper half
    /// of the lanes is added to the lower until one is left.
    pub fn sum(self) -> f32 {
        self.reduce(Reduction::Sum)
    }

    /// The greatest element. NaNs are ignored, and with nothing else it is minus infinity. A zero is positive.
    pub fn reduce_max(self) -> f32 {
        self.reduce(Reduction::Max) + 0.0
    }

    /// The least element. NaNs are ignored, and with nothing else it is infinity. A zero is positive.
    pub fn reduce_min(self) -> f32 {
        self.reduce(Reduction::Min) + 0.0
    }

    /// The width.
    #[allow(clippy::len_without_is_empty, reason = "a kernel's body has no use for one")]
    pub fn len(self) -> u32 {
        width() as u32
    }

    /// Sets every element.
    pub fn fill(&mut self, value: f32) {
        *self = Row::new(value.elements());
    }

    /// `[a, b, c, d]` as `[b, a, d, c]`. The width must be even, and a multiple of 4 in a function that
    /// also [swaps halves](Self::swap_halves).
    #[inline]
    pub fn swap_pairs(self) -> Row {
        let mut elements = self.elements();
        // A swap whose result is not used asks nothing of the width, so the last may have no pair.
        elements.chunks_mut(2).for_each(<[f32]>::reverse);
        Row::new(elements)
    }

    /// `[a, b, c, d]` as `[c, d, a, b]`. The width must be even.
    #[inline]
    pub fn swap_halves(self) -> Row {
        let mut elements = self.elements();
        elements.rotate_left(width() / 2);
        Row::new(elements)
    }

    /// The [sum](Self::sum) divided by the width.
    pub fn mean(self) -> f32 {
        self.sum() / width() as f32
    }

    /// `self * factor + addend`, rounded once.
    pub fn mul_add(self, factor: impl RowOperand, addend: impl RowOperand) -> Row {
        Row::combine([self.elements(), factor.elements(), addend.elements()], &f32::mul_add)
    }

    /// The lesser of each pair. A NaN is ignored, even a signalling one.
    pub fn min(self, other: impl RowOperand) -> Row {
        self.zip(other, |x, y| if x < y || y.is_nan() { x } else { y })
    }

    /// The greater of each pair. A NaN is ignored, even a signalling one.
    pub fn max(self, other: impl RowOperand) -> Row {
        self.zip(other, |x, y| if x > y || y.is_nan() { x } else { y })
    }

    /// Raises what is below `least`, and then lowers what is above `most`.
    pub fn clamp(self, least: impl RowOperand, most: impl RowOperand) -> Row {
        let raised = self.lt(least).select(least, self);
        raised.gt(most).select(most, raised)
    }

    /// As [`f32::copysign`].
    pub fn copysign(self, sign: impl RowOperand) -> Row {
        self.zip(sign, f32::copysign)
    }

    /// As [`f32::abs`].
    pub fn abs(self) -> Row {
        self.map(f32::abs)
    }

    /// As [`f32::signum`].
    pub fn signum(self) -> Row {
        self.map(f32::signum)
    }

    /// As [`f32::floor`].
    pub fn floor(self) -> Row {
        self.map(f32::floor)
    }

    /// As [`f32::round_ties_even`].
    pub fn round_ties_even(self) -> Row {
        self.map(f32::round_ties_even)
    }

    /// As [`f32::sqrt`].
    pub fn sqrt(self) -> Row {
        self.map(f32::sqrt)
    }

    /// As [`f32::ceil`].
    pub fn ceil(self) -> Row {
        self.map(f32::ceil)
    }

    /// As [`f32::round`].
    pub fn round(self) -> Row {
        self.map(f32::round)
    }

    /// As [`f32::trunc`].
    pub fn trunc(self) -> Row {
        self.map(f32::trunc)
    }

    /// As [`f32::recip`].
    pub fn recip(self) -> Row {
        self.map(f32::recip)
    }

    /// Where an element is NaN.
    pub fn is_nan(self) -> Mask {
        Mask(self.map(|x| x.is_nan().into()))
    }

    /// Where an element is neither NaN nor infinite.
    pub fn is_finite(self) -> Mask {
        Mask(self.map(|x| x.is_finite().into()))
    }

    /// Where `self == other`.
    pub fn eq(self, other: impl RowOperand) -> Mask {
        Mask(self.zip(other, |x, y| (x == y).into()))
    }

    /// Where `self != other`.
    pub fn ne(self, other: impl RowOperand) -> Mask {
        Mask(self.zip(other, |x, y| (x != y).into()))
    }

    /// Where `self < other`.
    pub fn lt(self, other: impl RowOperand) -> Mask {
        Mask(self.zip(other, |x, y| (x < y).into()))
    }

    /// Where `self <= other`.
    pub fn le(self, other: impl RowOperand) -> Mask {
        Mask(self.zip(other, |x, y| (x <= y).into()))
    }

    /// Where `self > other`.
    pub fn gt(self, other: impl RowOperand) -> Mask {
        Mask(self.zip(other, |x, y| (x > y).into()))
    }

    /// Where `self >= other`.
    pub fn ge(self, other: impl RowOperand) -> Mask {
        Mask(self.zip(other, |x, y| (x >= y).into()))
    }
}

impl Mask {
    /// The elements of `then` where the mask holds, and those of `otherwise` elsewhere.
    pub fn select(self, then: impl RowOperand, otherwise: impl RowOperand) -> Row {
        let operands = [self.0.elements(), then.elements(), otherwise.elements()];
        Row::combine(operands, &|holds, then, otherwise| {
            if holds != 0.0 { then } else { otherwise }
        })
    }
}

impl Neg for Row {
    type Output = Row;

    fn neg(self) -> Row {
        self.map(f32::neg)
    }
}

impl Not for Mask {
    type Output = Mask;

    fn not(self) -> Mask {
        self.0.eq(0.0)
    }
}

macro_rules! arithmetic {
    ($($Operator:ident $method:ident, $Assign:ident $assign:ident;)*) => {$(
        impl<T: RowOperand> $Operator<T> for Row {
            type Output = Row;

            fn $method(self, other: T) -> Row {
                self.zip(other, f32::$method)
            }
        }

        impl $Operator<Row> for f32 {
            type Output = Row;

            fn $method(self, row: Row) -> Row {
                row.map(|element| self.$method(element))
            }
        }

        impl<T: RowOperand> $Assign<T> for Row {
            fn $assign(&mut self, other: T) {
                *self = self.$method(other);
            }
        }
    )*};
}

arithmetic! {
    Add add, AddAssign add_assign;
    Sub sub, SubAssign sub_assign;
    Mul mul, MulAssign mul_assign;
    Div div, DivAssign div_assign;
}

macro_rules! logic {
    ($($Operator:ident $method:ident;)*) => {$(
        impl $Operator for Mask {
            type Output = Mask;

            fn $method(self, other: Mask) -> Mask {
                Mask(self.0.zip(other.0, |x, y| (x != 0.0).$method(y != 0.0).into()))
            }
        }
    )*};
}

logic! {
    BitAnd bitand;
    BitOr bitor;
    BitXor bitxor;
}
