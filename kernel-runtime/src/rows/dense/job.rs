//! A checked call, and the choices made for it: the rows in a block, and whether it streams.

use super::bound::RowArgument;
use super::routine::{Extent, Routine};
use super::table::{Program, RowVariant};
use crate::cpu::CACHE_LINE;
use crate::grid::Grid;
use crate::rows::{Role, RowParameter};
use crate::tuning::tuning;

const STREAMED_ALIGNMENT: usize = 16;
/// In elements.
const WIDEST_VECTOR: u32 = 16;

#[derive(Clone, Copy)]
pub enum Steps<'a> {
    /// Its streaming routines, if they suit the matrices.
    Of(&'a RowVariant),
    /// Its streaming routines, if they can run at all. A few rows then fill a pipeline.
    Streaming(&'a RowVariant),
    /// One pass, which calls the function.
    AsWritten,
}

/// A call whose arguments agree. It has at least one row.
pub struct Job<'a> {
    pub program: &'a Program,
    pub extents: &'a [Extent],
    /// `None` for the reference.
    pub routines: Option<&'a [[Routine; 2]]>,
    pub streams: bool,
    /// The variant's, if it streams.
    pub pipeline: Option<Routine>,
    /// The parameters that are matrices whose rows are not contiguous, as a set of bits.
    pub staged: u32,
    pub arguments: &'a [RowArgument<'a>],
    pub rows: usize,
    pub width: u32,
    pub block_rows: usize,
}

impl<'a> Job<'a> {
    #[inline]
    pub fn new(
        program: &'a Program,
        steps: Steps<'a>,
        arguments: &'a [RowArgument],
        [rows, width]: [usize; 2],
    ) -> Self {
        let (extents, routines, pipeline) = match steps {
            Steps::Of(variant) | Steps::Streaming(variant) => {
                (program.steps, Some(variant.routines), variant.pipeline)
            }
            Steps::AsWritten => (&[Extent::Element][..], None, None),
        };
        let is_staged = |(parameter, argument): (&RowParameter, &RowArgument)| {
            parameter.role == Role::Table
                && width > 1
                && !argument.grid.is_contiguous(1, parameter.ty.bytes())
        };
        let each = program.function.parameters.iter().zip(arguments).map(is_staged);
        let staged = each.rev().fold(0, |set, is_staged| set << 1 | u32::from(is_staged));
        let mut job = Self {
            program,
            extents,
            routines,
            arguments,
            rows,
            width: width as u32,
            block_rows: 1,
            streams: false,
            pipeline: None,
            staged,
        };
        job.streams = (matches!(steps, Steps::Streaming(_)) || job.is_large()) && job.can_stream();
        job.pipeline = pipeline.filter(|_| job.streams && width <= tuning().rows.pipelined_width);
        if rows > 1 {
            job.block_rows =
                if matches!(steps, Steps::Streaming(_)) { 2 } else { job.choose_block().min(rows) };
        }
        job
    }

    /// Whether the matrices would push one another out of every cache.
    #[inline]
    fn is_large(&self) -> bool {
        let matrices = self.program.function.parameters.iter().filter(|it| it.role == Role::Table);
        let element_bytes: usize = matrices.map(|it| it.ty.bytes()).sum();
        (self.rows * self.width as usize).saturating_mul(element_bytes) > tuning().rows.cached_bytes
    }

    /// A cache line that is partly streamed and partly stored is far slower than either, so short rows
    /// must be of whole vectors, with no gaps.
    #[inline]
    fn can_stream(&self) -> bool {
        let parameters = self.program.function.parameters;
        let suits = |&at: &usize| {
            let (Grid { first, strides: [stride, _] }, bytes) =
                (self.arguments[at].grid, self.row_bytes(parameters[at]));
            let is_seamless = stride == bytes as isize && self.width.is_multiple_of(WIDEST_VECTOR);
            (first.addr() | stride.unsigned_abs()).is_multiple_of(STREAMED_ALIGNMENT)
                && (is_seamless || bytes >= tuning().rows.long_row_bytes)
        };
        self.program.streamed.iter().all(suits) && self.staged == 0
    }

    #[inline]
    fn choose_block(&self) -> usize {
        let (limits, parameters) = (&tuning().rows, self.program.function.parameters);
        let matrices =
            parameters.iter().copied().chain(self.own_places()).filter(|it| it.role == Role::Table);
        let row_bytes =
            matrices.fold(0, |bytes: usize, it| bytes.saturating_add(self.row_bytes(it))).max(1);
        if self.pipeline.is_some() {
            return 1
                << (limits.pipelined_bytes / row_bytes).clamp(1, limits.pipelined_rows).ilog2();
        }
        // Streaming routines take one line at a time.
        let fewest = if self.streams { 1 } else { limits.block_rows[0] };
        let fitting = (limits.block_bytes[usize::from(self.streams)] / row_bytes)
            .clamp(fewest, limits.block_rows[1]);
        // A matrix that lies by columns is read a whole cache line at a time, if the copy stays in L2.
        let staged = if self.staged != 0 {
            (limits.staged_bytes / row_bytes).min(CACHE_LINE / 4)
        } else {
            1
        };
        1 << fitting.max(staged).ilog2()
    }

    /// The blocks that are under way at once: in a pipeline, one for each pass.
    #[inline]
    pub fn stages(&self) -> usize {
        match self.pipeline {
            Some(_) => self.extents.iter().filter(|&&it| it == Extent::Element).count(),
            None => 1,
        }
    }

    #[inline]
    pub fn row_bytes(&self, place: RowParameter) -> usize {
        let length =
            if matches!(place.role, Role::Table | Role::PerCol) { self.width as usize } else { 1 };
        length.saturating_mul(place.ty.bytes())
    }

    #[inline]
    pub fn is_staged(&self, at: usize) -> bool {
        self.staged >> at & 1 == 1
    }

    /// The places that are always in the workspace: the exchanged copies, and then the temporaries.
    pub fn own_places(&self) -> impl Iterator<Item = RowParameter> {
        let Program { function, temporaries, .. } = self.program;
        function
            .exchanged
            .iter()
            .map(|copy| function.parameters[copy.source])
            .chain(temporaries.iter().copied())
    }
}
