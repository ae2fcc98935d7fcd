//! An epilogue with its arguments on a device.

use std::marker::PhantomData;

use super::MatRef;
use crate::Number;
use crate::dispatch::PtxModule;
use crate::gpu::backends::Cuda;
use crate::gpu::ptx::{Buffer, Error, Pod, same_device};
use crate::gpu::stream::Stream;
use crate::number::repeated;

/// What an epilogue's `on_device` returns: the function from `X` to `Y`, with its arguments.
#[derive(Clone, Debug)]
#[must_use = "an epilogue does nothing until it is given to `Gemm::epilogue`"]
pub struct Epilogue<'a, X, Y> {
    pub(super) module: &'static PtxModule,
    operands: Vec<(&'static str, DeviceOperand<'a>)>,
    types: PhantomData<fn(X) -> Y>,
}

/// One argument of an epilogue.
#[derive(Clone, Debug)]
pub struct DeviceOperand<'a> {
    words: Vec<u64>,
    device: Option<usize>,
    /// The rows and the columns that C must have.
    extents: [Option<usize>; 2],
    borrow: PhantomData<&'a ()>,
}

/// # Safety
///
/// `module` is that of an epilogue from `X` to `Y`, and `operands` are its arguments in order,
/// each of its parameter's role and type.
pub unsafe fn bind_device_epilogue<'a, X, Y, const N: usize>(
    module: &'static PtxModule,
    operands: [(&'static str, DeviceOperand<'a>); N],
) -> Epilogue<'a, X, Y> {
    Epilogue { module, operands: operands.into(), types: PhantomData }
}

#[doc(hidden)]
impl<'a> DeviceOperand<'a> {
    pub fn scalar<T: Number>(value: T) -> Self {
        Self::new(&[repeated(value)], None, [None; 2])
    }

    pub fn per_row<T: Pod>(values: &'a Buffer<T>) -> Self {
        Self::new(&[values.raw()], Some(values.device()), [Some(values.len()), None])
    }

    pub fn per_col<T: Pod>(values: &'a Buffer<T>) -> Self {
        Self::new(&[values.raw()], Some(values.device()), [None, Some(values.len())])
    }

    pub fn per_element<T>(matrix: MatRef<'a, T>) -> Self {
        Self::new(&matrix.words(), Some(matrix.device), [Some(matrix.rows()), Some(matrix.cols())])
    }

    fn new(words: &[u64], device: Option<usize>, extents: [Option<usize>; 2]) -> Self {
        Self { words: words.into(), device, extents, borrow: PhantomData }
    }

    fn check(&self, what: &'static str, (rows, cols): (usize, usize)) -> Result<(), crate::Error> {
        use crate::Error::{ArgumentShape, Length};
        match self.extents {
            [Some(found), None] if found != rows => Err(Length { what, found, expected: rows }),
            [None, Some(found)] if found != cols => Err(Length { what, found, expected: cols }),
            [Some(height), Some(width)] if (height, width) != (rows, cols) => {
                Err(ArgumentShape { what, found: (height, width), expected: (rows, cols) })
            }
            _ => Ok(()),
        }
    }
}

impl<X, Y> Epilogue<'_, X, Y> {
    /// The operands, if they suit the stream and a C of this shape.
    pub(super) fn words(
        &self,
        stream: Stream<'_, Cuda>,
        shape: (usize, usize),
    ) -> Result<Vec<u64>, Error> {
        let mut words = Vec::new();
        for &(what, ref operand) in &self.operands {
            operand.device.map_or(Ok(()), |device| same_device("buffer", device, stream))?;
            operand.check(what, shape)?;
            words.extend(&operand.words);
        }
        Ok(words)
    }
}
