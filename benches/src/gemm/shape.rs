//! The sizes and transposes of a product, and the list of those that are raced.

use std::ffi::c_int;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use kernels::{MatMut, MatRef};

/// A row-major product: op(A) is m×k, op(B) is k×n. Written `MxNxK`, `MxNxK:NT`, or with a padding and an
/// offset `MxNxK:NT+5@1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The rows of C.
    pub m: usize,
    /// The columns of C.
    pub n: usize,
    /// The length of each sum.
    pub k: usize,
    /// Whether A is stored k×m.
    pub trans_a: bool,
    /// Whether B is stored n×k.
    pub trans_b: bool,
    /// The unused elements after each line of A, B and C.
    pub padding: usize,
    /// The elements by which each of those starts after a cache line.
    pub offset: usize,
}

impl Shape {
    /// `size`³, with no transposes.
    pub fn square(size: usize) -> Self {
        Self { m: size, n: size, k: size, trans_a: false, trans_b: false, padding: 0, offset: 0 }
    }

    /// Log-uniform sides of up to 8192, with any transposes. Half have padding, and half an offset.
    pub fn draw(rng: &mut fastrand::Rng) -> Self {
        const LONGEST_SIDE: f64 = 8192.0;
        /// Larger products are all alike, and slow to race.
        const MOST_STEPS: usize = 1 << 29;
        let mut up_to = |most: f64| (most + 1.0).powf(rng.f64()) as usize;
        let mut sides = std::iter::repeat_with(|| [(); 3].map(|()| up_to(LONGEST_SIDE)));
        let [m, n, k] = sides.find(|[m, n, k]| m * n * k <= MOST_STEPS).expect("it never ends");
        let [padding, offset] =
            [64.0, 15.0].map(&mut up_to).map(|it| if rng.bool() { it } else { 0 });
        Self { m, n, k, trans_a: rng.bool(), trans_b: rng.bool(), padding, offset }
    }

    /// The lines of A, B and C as they are stored, and the elements from each to the next.
    #[inline]
    fn storage(self) -> [[usize; 2]; 3] {
        let Self { m, n, k, trans_a, trans_b, padding, .. } = self;
        let (a, b) = (if trans_a { [k, m] } else { [m, k] }, if trans_b { [n, k] } else { [k, n] });
        [a, b, [m, n]].map(|[lines, length]| [lines, length + padding])
    }

    /// The elements of the buffers of A, B and C.
    pub fn lengths(self) -> [usize; 3] {
        self.storage().map(|[lines, stride]| lines * stride)
    }

    /// The leading dimensions of A, B and C.
    #[inline]
    pub fn strides(self) -> [usize; 3] {
        self.storage().map(|[_, stride]| stride)
    }

    /// The shapes of `gemm-shapes.csv`, each with the name of its source.
    pub fn listed() -> Result<Vec<(String, Self)>> {
        let list = csv::Reader::from_reader(&include_bytes!("../../gemm-shapes.csv")[..]);
        let parse = |line: csv::Result<csv::StringRecord>| {
            let [name, m, n, k, trans_a, trans_b]: [String; 6] = line?.deserialize(None)?;
            Ok((name, format!("{m}x{n}x{k}:{trans_a}{trans_b}").parse()?))
        };
        list.into_records().map(parse).collect()
    }

    /// The multiplications and additions in the product.
    pub fn flops(self) -> f64 {
        2.0 * self.m as f64 * self.n as f64 * self.k as f64
    }

    /// op(A), op(B) and C, in buffers that were made for this shape. It is inlined, as a caller's own views are.
    #[inline(always)]
    pub fn views<'a, A, B, C>(
        self,
        a: &'a [A],
        b: &'a [B],
        c: &'a mut [C],
    ) -> (MatRef<'a, A>, MatRef<'a, B>, MatMut<'a, C>) {
        const FITS: &str = "the buffers were made for the shape";
        let Self { m, n, k, trans_a, trans_b, padding, .. } = self;
        // These are quicker to check, which shows in the smallest products.
        if padding == 0 {
            let a = if trans_a { MatRef::col_major(a, m, k) } else { MatRef::row_major(a, m, k) };
            let b = if trans_b { MatRef::col_major(b, k, n) } else { MatRef::row_major(b, k, n) };
            return (a.expect(FITS), b.expect(FITS), MatMut::row_major(c, m, n).expect(FITS));
        }
        let [lda, ldb, ldc] = self.strides().map(|stride| stride as isize);
        let a = MatRef::strided(a, 0, (m, k), if trans_a { (1, lda) } else { (lda, 1) });
        let b = MatRef::strided(b, 0, (k, n), if trans_b { (1, ldb) } else { (ldb, 1) });
        (a.expect(FITS), b.expect(FITS), MatMut::strided(c, 0, (m, n), (ldc, 1)).expect(FITS))
    }

    /// m, n, k and the leading dimensions of A, B and C, as C interfaces take them.
    pub fn c_sizes(self) -> [c_int; 6] {
        let [lda, ldb, ldc] = self.strides();
        [self.m, self.n, self.k, lda, ldb, ldc]
            .map(|size| size.try_into().expect("sizes have 31 bits"))
    }

    /// BLAS's letters for the transposes of A and B.
    pub(super) fn letters(self) -> [u8; 2] {
        [self.trans_a, self.trans_b].map(|transposed| if transposed { b'T' } else { b'N' })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b] = self.letters().map(char::from);
        write!(f, "{}x{}x{}:{a}{b}", self.m, self.n, self.k)?;
        let extras = [('+', self.padding), ('@', self.offset)];
        extras.iter().filter(|it| it.1 > 0).try_for_each(|(mark, count)| write!(f, "{mark}{count}"))
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (text, offset) = text.split_once('@').unwrap_or((text, "0"));
        let (text, padding) = text.split_once('+').unwrap_or((text, "0"));
        let [padding, offset] =
            [padding, offset].map(|count| count.parse::<u16>().map(usize::from));
        let (padding, offset) = (padding.context("bad padding")?, offset.context("bad offset")?);
        let (sizes, transposes) = text.split_once(':').unwrap_or((text, "NN"));
        let sizes: Option<Vec<usize>> = sizes.split('x').map(|size| size.parse().ok()).collect();
        let [m, n, k] = sizes
            .and_then(|sizes| <[usize; 3]>::try_from(sizes).ok())
            .context("write a shape as MxNxK or MxNxK:NT")?;
        // The peers take 32-bit sizes.
        let allowed = 1..=i32::MAX as usize;
        ensure!([m, n, k].iter().all(|size| allowed.contains(size)), "sizes are {allowed:?}");
        let &[a @ (b'N' | b'T'), b @ (b'N' | b'T')] = transposes.as_bytes() else {
            bail!("the transposes are NN, NT, TN or TT, not {transposes}");
        };
        Ok(Self { m, n, k, trans_a: a == b'T', trans_b: b == b'T', padding, offset })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_shapes_parse_as_they_print() {
        let shapes = Shape::listed().unwrap();
        assert!(shapes.contains(&("square".into(), Shape::square(1024))));
        let rng = &mut fastrand::Rng::with_seed(1);
        for shape in shapes.into_iter().map(|it| it.1).chain((0..50).map(|_| Shape::draw(rng))) {
            assert_eq!(shape.to_string().parse::<Shape>().unwrap(), shape);
        }
    }

    #[test]
    fn malformed_shapes_are_refused() {
        for text in
            ["", "4x4", "4x4x4x4", "4x0x4", "4xfourx4", "4x4x4:N", "4x4x4:NC", "4x4x4+", "4x4x4@-1"]
        {
            assert!(text.parse::<Shape>().is_err(), "{text}");
        }
    }
}
