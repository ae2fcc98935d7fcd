//! Owned matrices of any strides, and the plain loops that products are checked against.

use std::ops::{Index, IndexMut};

use fastrand::Rng;
use kernels::{MatMut, MatRef};

/// Where a matrix's elements lie in the shortest slice that holds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub shape: (usize, usize),
    pub strides: (isize, isize),
}

impl Layout {
    pub fn row_major(rows: usize, cols: usize) -> Self {
        Self { shape: (rows, cols), strides: (cols as isize, 1) }
    }

    pub fn col_major(rows: usize, cols: usize) -> Self {
        Self { shape: (rows, cols), strides: (1, rows as isize) }
    }

    pub fn both(rows: usize, cols: usize) -> [Self; 2] {
        [Self::row_major(rows, cols), Self::col_major(rows, cols)]
    }

    /// In either order; at times padded, with gaps between elements, or reversed along an axis.
    pub fn random(rng: &mut Rng, rows: usize, cols: usize) -> Self {
        let by_rows = rng.bool();
        let inner = if rng.u8(..6) == 0 { rng.isize(2..4) } else { 1 };
        let padding = if rng.bool() { rng.isize(1..20) } else { 0 };
        let outer = inner * (if by_rows { cols } else { rows }) as isize + padding;
        let [inner, outer] = [inner, outer].map(|step| if rng.u8(..8) == 0 { -step } else { step });
        Self { shape: (rows, cols), strides: if by_rows { (outer, inner) } else { (inner, outer) } }
    }

    /// The distance from the first element to the last, along each axis.
    fn reach(self) -> [isize; 2] {
        let Self { shape: (rows, cols), strides } = self;
        if rows * cols == 0 {
            return [0; 2];
        }
        [(rows - 1) as isize * strides.0, (cols - 1) as isize * strides.1]
    }

    pub fn len(self) -> usize {
        let [down, across] = self.reach().map(isize::unsigned_abs);
        down + across + usize::from(self.shape.0 * self.shape.1 > 0)
    }

    /// The position of element (0, 0).
    pub fn first(self) -> usize {
        self.reach().iter().map(|&reach| reach.min(0).unsigned_abs()).sum()
    }

    pub fn view<T>(self, data: &[T]) -> MatRef<'_, T> {
        MatRef::strided(data, self.first(), self.shape, self.strides).unwrap()
    }

    pub fn view_mut<T>(self, data: &mut [T]) -> MatMut<'_, T> {
        MatMut::strided(data, self.first(), self.shape, self.strides).unwrap()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Matrix<T> {
    pub layout: Layout,
    /// The elements, and the gaps between them.
    pub data: Vec<T>,
    first: isize,
}

impl<T: Copy> Matrix<T> {
    /// Fills the gaps too, so that a comparison of `data` shows a write to one.
    pub fn new(layout: Layout, next: impl FnMut() -> T) -> Self {
        let data = std::iter::repeat_with(next).take(layout.len()).collect();
        Self { layout, data, first: layout.first() as isize }
    }

    /// As `new`, but quick for a large matrix: the values repeat after a prime number of them.
    pub fn periodic(layout: Layout, next: impl FnMut() -> T) -> Self {
        const PERIOD: usize = 5003;
        let period: Vec<T> = std::iter::repeat_with(next).take(layout.len().min(PERIOD)).collect();
        let mut data = period.repeat(layout.len().div_ceil(PERIOD));
        data.truncate(layout.len());
        Self { layout, data, first: layout.first() as isize }
    }

    pub fn view(&self) -> MatRef<'_, T> {
        self.layout.view(&self.data)
    }

    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        self.layout.view_mut(&mut self.data)
    }

    /// A copy with each element replaced by `rule((i, j), element)`, and the gaps as they are.
    pub fn mapped(&self, mut rule: impl FnMut((usize, usize), T) -> T) -> Self {
        let mut result = self.clone();
        self.for_each(|at, element| result[at] = rule(at, element));
        result
    }

    pub fn for_each(&self, mut visit: impl FnMut((usize, usize), T)) {
        let (data, (rows, cols), step) = (&self.data[..], self.layout.shape, self.layout.strides.1);
        for i in 0..rows {
            // Unoptimised, a `for` here would cost more than the product under test.
            let (mut j, mut position) = (0, self.position((i, 0)) as isize);
            while j < cols {
                visit((i, j), data[position as usize]);
                (j, position) = (j + 1, position + step);
            }
        }
    }

    fn position(&self, (i, j): (usize, usize)) -> usize {
        let strides = self.layout.strides;
        (self.first + i as isize * strides.0 + j as isize * strides.1) as usize
    }
}

impl<T: Copy> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    fn index(&self, at: (usize, usize)) -> &T {
        &self.data[self.position(at)]
    }
}

impl<T: Copy> IndexMut<(usize, usize)> for Matrix<T> {
    fn index_mut(&mut self, at: (usize, usize)) -> &mut T {
        let position = self.position(at);
        &mut self.data[position]
    }
}

/// The left fold of `step` from `start`, over row `i` of `a` and column `j` of `b`.
pub fn fold<A: Copy, B: Copy, Acc>(
    (a, b): (&Matrix<A>, &Matrix<B>),
    (i, j): (usize, usize),
    start: Acc,
    step: impl Fn(Acc, A, B) -> Acc,
) -> Acc {
    (0..a.layout.shape.1).fold(start, |acc, p| step(acc, a[(i, p)], b[(p, j)]))
}
