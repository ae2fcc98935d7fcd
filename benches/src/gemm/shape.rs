//! The sizes and transposes of a product, and the list of those that are raced.

use std::ffi::c_int;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use kernels::{MatMut, MatRef};

/// A row-major product: op(A) is m×k, op(B) is k×n. Written `MxNxK` or `MxNxK:NT`.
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
}

impl Shape {
    /// `size`³, with no transposes.
    pub fn square(size: usize) -> Self {
        Self { m: size, n: size, k: size, trans_a: false, trans_b: false }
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

    /// op(A), op(B) and C, in buffers that were made for this shape.
    #[inline]
    pub fn views<'a, A, B, C>(
        self,
        a: &'a [A],
        b: &'a [B],
        c: &'a mut [C],
    ) -> (MatRef<'a, A>, MatRef<'a, B>, MatMut<'a, C>) {
        const FITS: &str = "the buffers were made for the shape";
        let Self { m, n, k, trans_a, trans_b } = self;
        let a = if trans_a { MatRef::col_major(a, m, k) } else { MatRef::row_major(a, m, k) };
        let b = if trans_b { MatRef::col_major(b, k, n) } else { MatRef::row_major(b, k, n) };
        (a.expect(FITS), b.expect(FITS), MatMut::row_major(c, m, n).expect(FITS))
    }

    /// m, n, k and the leading dimensions of A and B, as C interfaces take them.
    pub fn c_sizes(self) -> [c_int; 5] {
        let Self { m, n, k, trans_a, trans_b } = self;
        let (lda, ldb) = (if trans_a { m } else { k }, if trans_b { k } else { n });
        [m, n, k, lda, ldb].map(|size| size.try_into().expect("sizes have 31 bits"))
    }

    /// BLAS's letters for the transposes of A and B.
    pub(super) fn letters(self) -> [u8; 2] {
        [self.trans_a, self.trans_b].map(|transposed| if transposed { b'T' } else { b'N' })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b] = self.letters().map(char::from);
        write!(f, "{}x{}x{}:{a}{b}", self.m, self.n, self.k)
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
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
        Ok(Self { m, n, k, trans_a: a == b'T', trans_b: b == b'T' })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_shapes_parse_as_they_print() {
        let shapes = Shape::listed().unwrap();
        assert!(shapes.contains(&("square".into(), Shape::square(1024))));
        for (_, shape) in shapes {
            assert_eq!(shape.to_string().parse::<Shape>().unwrap(), shape);
        }
    }

    #[test]
    fn malformed_shapes_are_refused() {
        for text in ["", "4x4", "4x4x4x4", "4x0x4", "4xfourx4", "4x4x4:N", "4x4x4:NC"] {
            assert!(text.parse::<Shape>().is_err(), "{text}");
        }
    }
}
