//! Checks a matrix product, and queues it.

use super::entry::Program;
use super::{Epilogue, MatMut, MatRef};
use crate::dispatch::PtxModule;
use crate::gemm::check_readable;
use crate::gpu::backends::Cuda;
use crate::gpu::ptx::{Error, same_device};
use crate::gpu::stream::Stream;
use crate::number::repeated;
use crate::{Number, Table};

/// What each fold starts from, as the entry takes it.
enum Start {
    Identity,
    C,
    Zero,
}

/// What `gpu::Gemm` has been given, but for its table and its epilogue.
#[doc(hidden)]
pub struct DeviceProduct<'a, A, B, Acc> {
    pub a: MatRef<'a, A>,
    pub b: MatRef<'a, B>,
    pub alpha: Option<Acc>,
    pub beta: Option<Acc>,
    pub accumulates: bool,
}

impl<A, B, Acc: Number> DeviceProduct<'_, A, B, Acc> {
    pub fn run(
        self,
        table: &Table<A, B, Acc>,
        stream: Stream<'_, Cuda>,
        c: MatMut<Acc>,
    ) -> Result<(), Error> {
        // SAFETY: with no epilogue the module stores accumulators.
        unsafe { self.launch(table, stream, c.as_ref(), None, Vec::new()) }
    }

    pub fn run_with<Out: 'static>(
        self,
        table: &Table<A, B, Acc>,
        epilogue: &Epilogue<Acc, Out>,
        stream: Stream<'_, Cuda>,
        c: MatMut<Out>,
    ) -> Result<(), Error> {
        let operands = epilogue.words(stream, c.as_ref().shape())?;
        // SAFETY: the epilogue stores `Out`, and its operands were checked against C.
        unsafe { self.launch(table, stream, c.as_ref(), Some(epilogue.module), operands) }
    }

    /// # Safety
    ///
    /// `c` is borrowed for writing, and suits the epilogue and its operands.
    unsafe fn launch<Out: 'static>(
        self,
        table: &Table<A, B, Acc>,
        stream: Stream<'_, Cuda>,
        c: MatRef<Out>,
        epilogue: Option<&'static PtxModule>,
        mut operands: Vec<u64>,
    ) -> Result<(), Error> {
        let Self { a, b, accumulates, .. } = self;
        let ((m, k), n) = (a.shape(), b.cols());
        if (b.rows(), c.shape()) != (k, (m, n)) {
            return Err(crate::Error::Shapes { a: a.shape(), b: b.shape(), c: c.shape() }.into());
        }
        let (alpha, beta) = (self.alpha.unwrap_or(Acc::ONE), self.beta.unwrap_or(Acc::ZERO));
        if accumulates || beta != Acc::ZERO {
            check_readable::<Acc, Out>()?;
        }
        let devices = [a.device, b.device, c.device];
        devices.into_iter().try_for_each(|device| same_device("buffer", device, stream))?;
        let program = Program { epilogue, ..Program::of(&table.dispatch)? };
        let PtxModule { threads, tile, epilogue_words, .. } = *program.module;

        let (k, start) = match accumulates {
            _ if alpha == Acc::ZERO => (0, Start::Zero),
            true => (k, Start::C),
            false => (k, Start::Identity),
        };
        let (shape, scales) = ([m, n, k].map(|size| size as u64), [alpha, beta].map(repeated));
        operands.resize(epilogue_words, 0);
        let matrices = [a.words(), b.words(), c.words()].concat();
        let parameters = &table.parameters.0[..table.parameter_count];
        let words =
            [&shape[..], &matrices, &scales, &[start as u64], &operands, parameters].concat();
        let blocks = m.div_ceil(threads[0] * tile[0]) * n.div_ceil(threads[1] * tile[1]);
        let entry = program.entry(stream.device(), "gemm")?;
        // SAFETY: the views cover the shape, C may be written, and the operands are the epilogue's.
        unsafe { entry.launch(stream, blocks, &words) }
    }
}
