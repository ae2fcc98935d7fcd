//! Queues a sparse update: checks the indices, sorts them, and applies the rule.

use std::marker::PhantomData;
use std::sync::Arc;

use super::Rows;
use super::entry::Program;
use super::workspace::{Scratch, WORD};
use crate::gpu::backends::Cuda;
use crate::gpu::ptx::{Buffer, Error, Pod, same_device};
use crate::gpu::stream::{Stream, lock};
use crate::number::{ElementType, repeated};
use crate::rows::{Role, RowParameter};
use crate::{Number, RowIndex, RuleTable};

/// An argument of a rule's `apply_on`.
#[derive(Debug)]
#[doc(hidden)]
pub struct DeviceArgument<'a> {
    word: u64,
    /// The device and the length, if it is a buffer.
    buffer: Option<(usize, usize)>,
    ty: ElementType,
    is_mutable: bool,
    borrow: PhantomData<&'a ()>,
}

#[doc(hidden)]
impl<'a> DeviceArgument<'a> {
    pub fn value<T: Number>(value: T) -> Self {
        Self {
            word: repeated(value),
            buffer: None,
            ty: T::TYPE,
            is_mutable: false,
            borrow: PhantomData,
        }
    }

    pub fn shared<T: Number + Pod>(list: &'a Buffer<T>) -> Self {
        Self { word: list.raw(), buffer: Some((list.device(), list.len())), ..Self::value(T::ZERO) }
    }

    pub fn mutable<T: Number + Pod>(list: &'a mut Buffer<T>) -> Self {
        Self { is_mutable: true, ..Self::shared(list) }
    }

    /// Its word, and its length if it is a buffer. Panics unless it has the parameter's type.
    fn bind(
        &self,
        parameter: &RowParameter,
        stream: Stream<'_, Cuda>,
    ) -> Result<(u64, usize), Error> {
        let RowParameter { name, role, ty, is_mutable } = *parameter;
        // The table has the type that a CPU widens a batch to. A device reads it as it is stored.
        let fits = (self.is_mutable, self.buffer.is_none()) == (is_mutable, role == Role::Scalar)
            && (self.ty == ty || role == Role::Batch);
        assert!(fits, "`{name}` was given an argument of another type");
        let Some((device, len)) = self.buffer else { return Ok((self.word, 0)) };
        same_device("buffer", device, stream).map(|()| (self.word, len))
    }
}

/// Runs the table's `ptx` variant.
///
/// # Safety
///
/// Each batch has the type that the rule stores it as, which the table does not record.
pub unsafe fn apply_rule_on<I: RowIndex + Pod>(
    table: &RuleTable,
    stream: Stream<'_, Cuda>,
    rows: Rows<'_, I>,
    arguments: &[DeviceArgument],
) -> Result<(), Error> {
    let (parameters, sizes) = (table.function.parameters, rows.sizes());
    assert_eq!(parameters.len(), arguments.len(), "a rule takes one argument for each parameter");
    rows.devices().try_for_each(|device| same_device("buffer", device, stream))?;
    let bound = arguments.iter().zip(parameters).map(|(given, taken)| given.bind(taken, stream));
    let (operands, lengths): (Vec<u64>, Vec<usize>) = bound.collect::<Result<_, _>>()?;
    sizes.check()?;
    table.function.check_width(table.name(), rows.width)?;
    let table_rows = sizes.check_arguments(parameters.iter().zip(lengths))?;

    // A key is a row and a position. Its top bit stays clear, to be less than the lack of a key.
    let (count, bags) = (sizes.indices, sizes.offsets.map_or(0, |offsets| offsets - 1));
    let shift = count.next_power_of_two().ilog2();
    if (table_rows as u64).leading_zeros() <= shift {
        return Err(crate::Error::TooLarge { shape: (count, table_rows) }.into());
    }

    let program = Program::of(&table.dispatch)?;
    let (threads, [rows_per_block, threads_per_row]) = (program.threads(), program.module.threads);
    let entry = |name: &str| program.entry(stream.device(), name);
    let per_thread = |width: &usize| width.div_ceil(threads_per_row);
    let mut unrolled = program.module.block_sizes.iter().map(per_thread);
    let update = match unrolled.find(|&own| own == per_thread(&rows.width)) {
        Some(length) => entry(&format!("update{}", length * threads_per_row))?,
        None => entry("update")?,
    };
    let (scan, merge) = (entry("scan")?, entry("merge")?);

    // Other threads may hold this stream too, and must not queue their own use of it in between.
    let workspace = stream.with_queue(|queue| Arc::clone(&queue.workspace))?;
    let mut workspace = lock(&workspace);
    let counts_bags = rows.mean && rows.offsets.is_some();
    let lists = if rows.offsets.is_some() { 3 } else { 2 };
    let counters = 1 + if counts_bags { bags + 1 } else { 0 };
    let Scratch { failure, zeroed, rest } = workspace.prepare(stream, counters, lists * count)?;
    let [mut keys, mut spare, bag_of] = [0, 1, 2].map(|list| rest + (list * count * WORD) as u64);

    let batch = |keys| {
        let (offsets, bag_sizes) = (rows.offsets.map_or(0, Buffer::raw), zeroed + WORD as u64);
        let indices = [rows.indices.raw(), size_of::<I>() as u64];
        let bags = [offsets, bags as u64, bag_of, if counts_bags { bag_sizes } else { 0 }];
        [&[count as u64, table_rows as u64, shift.into()][..], &indices, &bags, &[zeroed, keys]]
            .concat()
    };
    // The device reads every index of four bytes as signed.
    let as_read = |index: i64| if size_of::<I>() == 4 { i64::from(index as i32) } else { index };
    let padding = rows.padding.map_or([0, 0], |index| [1, as_read(index.into()).cast_unsigned()]);
    let is_summed = rows.weights.is_some() || rows.mean || rows.coalesce;
    let origin: f32 = if is_summed { 0.0 } else { -0.0 };
    let gather = [
        failure,
        rows.width as u64,
        sizes.stride() as u64,
        rows.weights.map_or(0, Buffer::raw),
        origin.to_bits().into(),
        rows.coalesce.into(),
    ];

    // SAFETY: every length was checked, each type is the rule's, the scratch is as long as the entries need,
    // and they check each index and offset before they use it.
    unsafe {
        let blocks = count.max(bags + 1).div_ceil(threads);
        scan.launch(stream, blocks, &[&batch(keys)[..], &padding].concat())?;
        for run in (threads.ilog2()..shift).map(|level| 1 << level) {
            merge.launch(stream, count.div_ceil(threads), &[count as u64, run, keys, spare])?;
            (keys, spare) = (spare, keys);
        }
        // Even with no indices, one thread has to report a bad offset.
        let blocks = count.div_ceil(rows_per_block).max(1);
        update.launch(stream, blocks, &[&batch(keys)[..], &gather, &operands].concat())
    }
}
