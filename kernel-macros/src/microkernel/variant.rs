//! Compiles every routine of one variant, and describes them to the runtime.

use std::ops::RangeInclusive;

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::options::Tuning;
use super::tiling::{self, Tiling};
use crate::compile::{compile, compile_or_spill};
use crate::expand::Routines;
use crate::graph::Ty;
use crate::graph::rust::type_path;
use crate::ir::{Class, Pool, Routine};
use crate::regalloc::OutOfRegisters;
use crate::schedule::fixed::{self, Size};
use crate::schedule::step::{Fold, Format, LONGEST_ROUND, SCALAR, Step, VECTOR};
use crate::schedule::tile::{self, Operands, Tile};
use crate::schedule::{dot, pack};
use crate::target::Target;

/// A short tile is widened towards the full one's accumulators, to cover the latency of its step.
/// One with a mask is rarer, and is not worth as much code.
const WIDEST_EDGE: usize = 16;
const WIDEST_MASKED_EDGE: usize = 8;
/// Operands that are in cache gain from a tile one vector taller, if it can be this wide.
const NARROWEST_TALL_TILE: usize = 6;
const CROWDED_ACCUMULATORS: RangeInclusive<usize> = 9..=12;
const SLIM_VECTORS: usize = 4;
const DOT_ROWS: usize = 8;
const DOT_COLUMNS: usize = 4;
/// A dot tile any shorter than this spends its time loading.
const FEWEST_DOT_ROWS: usize = 4;

type Built<T> = Result<T, OutOfRegisters>;
type Mover = fn(usize, Target, &mut Pool) -> Routine;

pub struct VariantBuilder<'a> {
    pub routines: Routines,
    pub tiling: Tiling,
    pub pool: &'a mut Pool,
}

impl VariantBuilder<'_> {
    /// A routine that the driver can do without. `None` if it does not fit the registers.
    fn optional(
        &mut self,
        name: &str,
        schedule: impl FnOnce(Target, &mut Pool) -> Routine,
    ) -> Option<Ident> {
        let routine = schedule(self.routines.target, self.pool);
        Some(self.routines.add(name, compile(&routine, self.pool).ok()?))
    }

    /// A routine that the driver needs. Its step gives up whatever it must, and then it spills.
    fn required(
        &mut self,
        name: &str,
        (step, may_spill): (&Step, bool),
        schedule: impl Fn(&Step, Target, &mut Pool) -> Routine,
    ) -> Built<Ident> {
        let (target, pool, leanest) = (self.routines.target, &mut *self.pool, step.leanest());
        let assembly = step.clone().economize(true, |step| {
            let routine = schedule(step, target, pool);
            let is_last_resort = may_spill && step.economy == leanest;
            if is_last_resort { compile_or_spill(&routine, pool) } else { compile(&routine, pool) }
        })?;
        Ok(self.routines.add(name, assembly))
    }

    /// A routine that only moves words.
    fn mover(&mut self, name: &str, bytes: usize, schedule: Mover) -> Built<Ident> {
        let routine = schedule(bytes, self.routines.target, self.pool);
        Ok(self.routines.add(name, compile_or_spill(&routine, self.pool)?))
    }

    /// The runtime's `Kernel` for one role, whose routines' names start with `role`.
    pub fn kernel(&mut self, role: &str, fold: &Fold, step: &Step) -> Built<TokenStream> {
        let target = self.routines.target;
        let Tiling { mr, nr, unroll, prefetch, .. } = self.tiling;
        let lanes = target.lanes(step.lane_bytes);
        let vectors = mr.div_ceil(lanes);
        let full = Tile {
            vectors,
            columns: nr,
            masked: mr % lanes != 0,
            unroll: 1,
            operands: Operands::Strided,
        };

        let tallest =
            if vectors * nr / (vectors + 1) >= NARROWEST_TALL_TILE { vectors + 1 } else { vectors };
        let mut strided = Vec::new();
        for height in 1..=tallest {
            let of_height = |masked| Tile { vectors: height, masked, ..full };
            let whole = self.widths(role, step, of_height(false))?;
            let masked = self.widths(role, step, of_height(true))?;
            if height <= vectors || whole.len().min(masked.len()) >= NARROWEST_TALL_TILE {
                strided.push(quote!([&[#(#whole),*], &[#(#masked),*]]));
            }
        }
        let mut fixed_height = self.narrow(role, step, full);
        if strided.len() < SLIM_VECTORS && step.reads_unpacked(fold) {
            fixed_height.extend(self.slim(role, step, full));
        }

        let mut required = |columns, unroll, operands| {
            self.required_tile(role, step, Tile { columns, unroll, operands, ..full })
        };
        let operands = if prefetch == 0 { Operands::Strided } else { Operands::Streamed };
        let streamed = (1..=nr).map(|columns| required(columns, 1, operands));
        let streamed: Vec<Ident> = streamed.collect::<Built<_>>()?;
        // The driver evens out the last two tiles, so narrower ones are rare.
        let lines =
            (nr / 2 + 1..=nr).rev().map(|columns| required(columns, unroll, Operands::Lines));
        let lines: Vec<Ident> = lines.collect::<Built<_>>()?;
        let panel = required(nr, unroll, Operands::Panel { prefetch })?;
        let copied = required(nr, unroll, Operands::Copied)?;
        let packed = required(nr, unroll, Operands::Packed { prefetch })?;

        let dots = if dot::applies(fold, step) { self.dots(role, step) } else { Vec::new() };
        let vector = self.format(fold.types[VECTOR], step.vector, mr)?;
        let scalar = self.format(fold.types[SCALAR], step.scalar, nr)?;
        let (transposer, scales) = (self.transposer(step.acc_type.bytes())?, tile::scales(step));
        let (acc_bytes, is_exact) = (step.acc_type.bytes(), step.is_exact(fold, target));
        Ok(quote!(__kernels::__private::Kernel {
            lanes: #lanes,
            mr: #mr,
            padded_mr: #vectors * #lanes,
            nr: #nr,
            acc_bytes: #acc_bytes,
            unroll: #unroll,
            prefetch: #prefetch,
            scales: #scales,
            is_exact: #is_exact,
            vector: #vector,
            scalar: #scalar,
            strided: &[#(#strided),*],
            fixed_height: &[#(#fixed_height),*],
            streamed: &[#(#streamed),*],
            lines: &[#(#lines),*],
            copied: ::core::option::Option::Some(#copied),
            panel: #panel,
            packed: #packed,
            dots: &[#(#dots),*],
            transposer: #transposer,
        }))
    }

    fn required_tile(&mut self, role: &str, step: &Step, tile: Tile) -> Built<Ident> {
        let (name, may_spill) = (self.name(role, step, tile), self.tiling.may_spill);
        self.required(&name, (step, may_spill), |step, target, pool| {
            tile::schedule(step, tile, target, pool)
        })
    }

    /// `None` also if the step is so long that another shape of tile would gain nothing.
    fn optional_tile(&mut self, role: &str, step: &Step, tile: Tile) -> Option<Ident> {
        if step.is_long() || step.cost(tile.vectors, tile.columns) > LONGEST_ROUND {
            return None;
        }
        let name = self.name(role, step, tile);
        self.optional(&name, |target, pool| tile::schedule(step, tile, target, pool))
    }

    fn name(&self, role: &str, step: &Step, tile: Tile) -> String {
        let rows = tile.vectors * self.routines.target.lanes(step.lane_bytes);
        let operands = match tile.operands {
            Operands::Strided if tile.unroll > 1 => "_unrolled",
            Operands::Strided => "",
            Operands::Streamed => "_streamed",
            Operands::Copied => "_copied",
            Operands::Lines => "_lines",
            Operands::Panel { .. } => "_panel",
            Operands::Packed { .. } => "_packed",
        };
        let masked = if tile.masked { "_masked" } else { "" };
        format!("{role}{rows}x{}{masked}{operands}", tile.columns)
    }

    /// `tile` at every width from one column up. Those inside the full tile are required.
    fn widths(&mut self, role: &str, step: &Step, tile: Tile) -> Built<Vec<Ident>> {
        let Tiling { mr, nr, unroll, .. } = self.tiling;
        let vectors = mr.div_ceil(self.routines.target.lanes(step.lane_bytes));
        let widest = if tile.masked { WIDEST_MASKED_EDGE } else { WIDEST_EDGE };
        let widest = (vectors * nr / tile.vectors).min(widest.max(nr));
        let mut routines = Vec::new();
        for columns in 1..=widest {
            // A step of so few accumulators does not hide the moving of its pointers.
            let is_crowded = CROWDED_ACCUMULATORS.contains(&(tile.vectors * columns))
                && vectors * nr <= *CROWDED_ACCUMULATORS.end();
            let unrolls =
                is_crowded && tile.vectors > 1 && !tile.masked && step.quick_update.is_none();
            let (unrolled, plain) = (Tile { columns, unroll, ..tile }, Tile { columns, ..tile });
            let routine = match unrolls.then(|| self.optional_tile(role, step, unrolled)).flatten()
            {
                None if tile.vectors <= vectors && columns <= nr => {
                    Some(self.required_tile(role, step, plain)?)
                }
                None => self.optional_tile(role, step, plain),
                found => found,
            };
            let Some(routine) = routine else { break };
            routines.push(routine);
        }
        Ok(routines)
    }

    /// A tall tile of one column or two, with its rows, where the others would wait on their own
    /// results and split cache lines.
    fn slim(&mut self, role: &str, step: &Step, full: Tile) -> Option<TokenStream> {
        let tile = |columns| Tile { vectors: SLIM_VECTORS, columns, masked: false, ..full };
        let routines: Vec<Ident> =
            (1..=2).map_while(|n| self.optional_tile(role, step, tile(n))).collect();
        let rows = SLIM_VECTORS * self.routines.target.lanes(step.lane_bytes);
        (!routines.is_empty()).then(|| quote!((#rows, &[#(#routines),*])))
    }

    /// Tiles of one narrower register, with their rows. They spare a mask, and a masked store
    /// that straddles two cache lines takes as long as a whole tiny product.
    fn narrow(&mut self, role: &str, step: &Step, full: Tile) -> Vec<TokenStream> {
        let target = self.routines.target;
        let of_size = |bytes: usize| {
            let (narrowed, rows) = (target.narrowed(bytes), bytes / step.lane_bytes);
            let routine = |columns| {
                let tile = Tile { vectors: 1, columns, masked: false, ..full };
                self.optional(&format!("{role}{rows}x{columns}"), |_, pool| {
                    tile::schedule(step, tile, narrowed, pool)
                })
            };
            let routines: Vec<Ident> = (1..=WIDEST_MASKED_EDGE)
                .take_while(|&columns| step.cost(1, columns) <= LONGEST_ROUND)
                .map_while(routine)
                .collect();
            (routines.len() >= full.columns).then(|| quote!((#rows, &[#(#routines),*])))
        };
        // Only where masks are registers: the other tiers' own vectors are narrow enough.
        let has_masks = target.backend().tail_class(target) == Class::Mask;
        [16, 32]
            .into_iter()
            .filter(|_| has_masks && tile::scales(step) && !step.is_long())
            .filter_map(of_size)
            .collect()
    }

    /// For each number of columns, the tallest dot tile that fits and one of a single row.
    fn dots(&mut self, role: &str, step: &Step) -> Vec<TokenStream> {
        let mut routine = |rows, columns| {
            let name = format!("{role}dot{rows}x{columns}");
            self.optional(&name, |target, pool| dot::schedule(step, (rows, columns), target, pool))
        };
        let of_width = |columns| {
            let mut heights = (FEWEST_DOT_ROWS..=DOT_ROWS).rev().step_by(2);
            let (rows, tall) = heights.find_map(|rows| Some((rows, routine(rows, columns)?)))?;
            let single = routine(1, columns)?;
            Some(quote!(__kernels::__private::Dot { rows: #rows, tall: #tall, single: #single }))
        };
        (1..=DOT_COLUMNS).map_while(of_width).collect()
    }

    /// The runtime's `Format` for panels of `width` made from elements of `source`.
    fn format(&mut self, source: Ty, format: Format, width: usize) -> Built<TokenStream> {
        let (from, to, group) = (type_path(source), type_path(format.element), format.group);
        let bytes = width * format.word_bytes();
        let copy = self.mover(&format!("copy{bytes}"), bytes, pack::copy)?;
        let transposer = self.transposer(format.word_bytes())?;
        Ok(quote!(__kernels::__private::Format {
            copy: ::core::option::Option::Some(#copy),
            transposer: #transposer,
            ..__kernels::__private::Format::new::<#from, #to, #group>()
        }))
    }

    fn transposer(&mut self, bytes: usize) -> Built<TokenStream> {
        let (name, side) =
            (format!("transpose{}", 8 * bytes), pack::square_side(self.routines.target, bytes));
        let whole = self.mover(&name, bytes, pack::transpose)?;
        let edge = self.mover(&format!("{name}_edge"), bytes, pack::transpose_edge)?;
        Ok(
            quote!(::core::option::Option::Some(__kernels::__private::Transposer { side: #side, whole: #whole, edge: #edge })),
        )
    }

    /// The fully unrolled product, for a fold and its step whose vector operand is B.
    /// `None` leaves it to portable code, if the target lacks an operation.
    pub fn fixed(&mut self, fold: &Fold, step: &Step, size: Size) -> Built<Option<Ident>> {
        let (target, mut tiling, mut step) = (self.routines.target, self.tiling, [step.clone()]);
        // Nothing packs the operands of a fixed size, so its step must read them as they lie.
        if !step[0].reads_unpacked(fold) {
            let Ok(plain) = Step::new(fold, target) else { return Ok(None) };
            step = [plain];
            tiling =
                tiling::choose(&mut step, &Tuning::default(), target).map_err(|(_, why)| why)?;
        }
        let block = (tiling.mr.div_ceil(target.lanes(step[0].lane_bytes)), tiling.nr);
        let name = format!("fixed{}x{}x{}", size.m, size.n, size.k);
        self.required(&name, (&step[0], true), |step, target, pool| {
            fixed::schedule(step, size, block, target, pool)
        })
        .map(Some)
    }
}
