//! The stock optimiser on device buffers.

use kernel_runtime::private::{DeviceArgument, apply_rule_on, refusal};

use super::Adagrad;
use crate::RowIndex;
use crate::gpu::Rows;
use crate::gpu::backends::Cuda;
use crate::gpu::ptx::{Buffer, Error, Pod};
use crate::gpu::stream::Stream;

impl<'a> Adagrad<'a> {
    /// As [`counter`](Self::counter), for [`apply_on`](Self::apply_on).
    pub fn counter_on_device(self, counts: &'a Buffer<f64>, half_life: i64) -> Self {
        Self { device_counts: Some(counts), ..self.counter(&[], half_life) }
    }

    /// As [`apply`](Self::apply), on device buffers. It queues the update on `stream` and returns.
    ///
    /// # Errors
    ///
    /// Lengths and devices that do not fit are refused at once. A bad index or offset is reported
    /// when the stream is next synchronised, as [`Update`](crate::gpu::stream::Error::Update).
    pub fn apply_on(
        &self,
        stream: Stream<'_, Cuda>,
        rows: Rows<'_, impl RowIndex + Pod>,
        w: &mut Buffer<f32>,
        h: &mut Buffer<f32>,
        grads: &Buffer<f32>,
    ) -> Result<(), Error> {
        let mut arguments = vec![
            DeviceArgument::mutable(w),
            DeviceArgument::mutable(h),
            DeviceArgument::shared(grads),
            DeviceArgument::value(self.rate),
            DeviceArgument::value(self.eps),
            DeviceArgument::value(self.weight_decay),
        ];
        match (self.counter, self.device_counts) {
            (Some(([], half_life)), Some(counts)) => arguments
                .extend([DeviceArgument::shared(counts), DeviceArgument::value(half_life as f64)]),
            (Some(_), _) if self.weight_decay != 0.0 => {
                return Err(refusal("an update on a device needs `counter_on_device`").into());
            }
            _ => {}
        }
        // SAFETY: each of these rules takes its batch as `f32`.
        unsafe {
            apply_rule_on(self.table(), stream, rows, &arguments[..self.decay().parameters()])
        }
    }
}
