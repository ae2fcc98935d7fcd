//! Compiles every routine of one variant, and describes them to the runtime.

use std::ops::RangeInclusive;

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::tiling::Tiling;
use crate::compile::compile;
use crate::expand::Routines;
use crate::graph::Ty;
use crate::graph::rust::type_path;
use crate::ir::{Class, Pool, Routine};
use crate::schedule::fixed::{self, Size};
use crate::schedule::step::{Fold, Format, SCALAR, Step, VECTOR};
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

pub struct VariantBuilder<'a> {
    pub routines: Routines,
    pub tiling: Tiling,
    pub pool: &'a mut Pool,
    pub krate: &'a TokenStream,
}

impl VariantBuilder<'_> {
    /// `None` if the routine needs more registers than there are.
    fn try_add(
        &mut self,
        name: &str,
        schedule: impl FnOnce(Target, &mut Pool) -> Routine,
    ) -> Option<Ident> {
        let routine = schedule(self.routines.target, self.pool);
        Some(self.routines.add(name, compile(&routine, self.pool).ok()?))
    }

    fn add(&mut self, name: &str, schedule: impl FnOnce(Target, &mut Pool) -> Routine) -> Ident {
        self.try_add(name, schedule)
            .unwrap_or_else(|| panic!("{name} is no larger than a tile that fits"))
    }

    /// The runtime's `Kernel` for one role, whose routines' names start with `role`.
    pub fn kernel(&mut self, role: &str, fold: &Fold, step: &Step) -> TokenStream {
        let (krate, target) = (self.krate, self.routines.target);
        let Tiling { mr, nr, unroll, prefetch } = self.tiling;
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
        let of_height = |height| {
            let [whole, masked] = [false, true]
                .map(|masked| self.widths(role, step, Tile { vectors: height, masked, ..full }));
            let needed = if height > vectors { NARROWEST_TALL_TILE } else { nr };
            (whole.len().min(masked.len()) >= needed)
                .then(|| quote!([&[#(#whole),*], &[#(#masked),*]]))
        };
        let strided: Vec<TokenStream> = (1..=tallest).map_while(of_height).collect();
        assert!(strided.len() >= vectors, "the tiling was chosen to fit");
        let mut exact = self.narrow(role, step, full);
        if strided.len() < SLIM_VECTORS && step.reads_unpacked(fold) {
            exact.extend(self.slim(role, step, full));
        }

        let mut fitting = |columns, unroll, operands| {
            self.tile(role, step, Tile { columns, unroll, operands, ..full })
                .expect("the tiling was chosen to fit")
        };
        let operands = if prefetch == 0 { Operands::Strided } else { Operands::Streamed };
        let streamed: Vec<Ident> = (1..=nr).map(|columns| fitting(columns, 1, operands)).collect();
        // The driver evens out the last two tiles, so narrower ones are rare.
        let widths = (nr / 2 + 1..=nr).rev();
        let lines: Vec<Ident> =
            widths.map(|columns| fitting(columns, unroll, Operands::Lines)).collect();
        let panel = fitting(nr, unroll, Operands::Panel { prefetch });
        let copied = fitting(nr, unroll, Operands::Copied);
        let packed = fitting(nr, unroll, Operands::Packed { prefetch });

        let dots = if dot::applies(fold, step) { self.dots(role, step) } else { Vec::new() };
        let vector = self.format(fold.types[VECTOR], step.vector, mr);
        let scalar = self.format(fold.types[SCALAR], step.scalar, nr);
        let (transposer, scales) = (self.transposer(step.acc_type.bytes()), tile::scales(step));
        let (acc_bytes, is_exact) = (step.acc_type.bytes(), step.is_exact(fold, target));
        quote!(#krate::__private::Kernel {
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
            exact: &[#(#exact),*],
            streamed: &[#(#streamed),*],
            lines: &[#(#lines),*],
            copied: ::core::option::Option::Some(#copied),
            panel: #panel,
            packed: #packed,
            dots: &[#(#dots),*],
            transposer: #transposer,
        })
    }

    fn tile(&mut self, role: &str, step: &Step, tile: Tile) -> Option<Ident> {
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
        let name = format!("{role}{rows}x{}{masked}{operands}", tile.columns);
        self.try_add(&name, |target, pool| tile::schedule(step, tile, target, pool))
    }

    /// `tile` at every width from one column up.
    fn widths(&mut self, role: &str, step: &Step, tile: Tile) -> Vec<Ident> {
        let Tiling { mr, nr, unroll, .. } = self.tiling;
        let vectors = mr.div_ceil(self.routines.target.lanes(step.lane_bytes));
        let widest = if tile.masked { WIDEST_MASKED_EDGE } else { WIDEST_EDGE };
        let widest = (vectors * nr / tile.vectors).min(widest.max(nr));
        let of_width = |columns| {
            // A step of so few accumulators does not hide the moving of its pointers.
            let is_crowded = CROWDED_ACCUMULATORS.contains(&(tile.vectors * columns))
                && vectors * nr <= *CROWDED_ACCUMULATORS.end();
            let unrolls =
                is_crowded && tile.vectors > 1 && !tile.masked && step.quick_update.is_none();
            let unrolled = unrolls.then(|| self.tile(role, step, Tile { columns, unroll, ..tile }));
            unrolled.flatten().or_else(|| self.tile(role, step, Tile { columns, ..tile }))
        };
        (1..=widest).map_while(of_width).collect()
    }

    /// A tall tile of one column or two, with its rows, where the others would wait on their own
    /// results and split cache lines.
    fn slim(&mut self, role: &str, step: &Step, full: Tile) -> Option<TokenStream> {
        let tile = |columns| Tile { vectors: SLIM_VECTORS, columns, masked: false, ..full };
        let routines: Vec<Ident> = (1..=2).map_while(|n| self.tile(role, step, tile(n))).collect();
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
                self.try_add(&format!("{role}{rows}x{columns}"), |_, pool| {
                    tile::schedule(step, tile, narrowed, pool)
                })
            };
            let routines: Vec<Ident> = (1..=WIDEST_MASKED_EDGE).map_while(routine).collect();
            (routines.len() >= full.columns).then(|| quote!((#rows, &[#(#routines),*])))
        };
        // Only where masks are registers: the other tiers' own vectors are narrow enough.
        let has_masks = target.backend().tail_class(target) == Class::Mask;
        [16, 32]
            .into_iter()
            .filter(|_| has_masks && tile::scales(step))
            .filter_map(of_size)
            .collect()
    }

    /// For each number of columns, the tallest dot tile that fits and one of a single row.
    fn dots(&mut self, role: &str, step: &Step) -> Vec<TokenStream> {
        let krate = self.krate;
        let mut routine = |rows, columns| {
            let name = format!("{role}dot{rows}x{columns}");
            self.try_add(&name, |target, pool| dot::schedule(step, (rows, columns), target, pool))
        };
        let of_width = |columns| {
            let mut heights = (FEWEST_DOT_ROWS..=DOT_ROWS).rev().step_by(2);
            let (rows, tall) = heights.find_map(|rows| Some((rows, routine(rows, columns)?)))?;
            let single = routine(1, columns)?;
            Some(quote!(#krate::__private::Dot { rows: #rows, tall: #tall, single: #single }))
        };
        (1..=DOT_COLUMNS).map_while(of_width).collect()
    }

    /// The runtime's `Format` for panels of `width` made from elements of `source`.
    fn format(&mut self, source: Ty, format: Format, width: usize) -> TokenStream {
        let (krate, group) = (self.krate, format.group);
        let (from, to) = (type_path(source, krate), type_path(format.element, krate));
        let bytes = width * format.word_bytes();
        let copy =
            self.add(&format!("copy{bytes}"), |target, pool| pack::copy(bytes, target, pool));
        let transposer = self.transposer(format.word_bytes());
        quote!(#krate::__private::Format {
            copy: ::core::option::Option::Some(#copy),
            transposer: #transposer,
            ..#krate::__private::Format::new::<#from, #to, #group>()
        })
    }

    fn transposer(&mut self, bytes: usize) -> TokenStream {
        let (krate, side) = (self.krate, pack::square_side(self.routines.target, bytes));
        let name = format!("transpose{}", 8 * bytes);
        let whole = self.add(&name, |target, pool| pack::transpose(bytes, target, pool));
        let edge = self
            .add(&format!("{name}_edge"), |target, pool| pack::transpose_edge(bytes, target, pool));
        quote!(::core::option::Option::Some(#krate::__private::Transposer { side: #side, whole: #whole, edge: #edge }))
    }

    /// The fully unrolled product, for a step whose vector operand is B.
    pub fn fixed(&mut self, step: &Step, size: Size) -> Ident {
        let Tiling { mr, nr, .. } = self.tiling;
        let block = (mr.div_ceil(self.routines.target.lanes(step.lane_bytes)), nr);
        let name = format!("fixed{}x{}x{}", size.m, size.n, size.k);
        self.add(&name, |target, pool| fixed::schedule(step, size, block, target, pool))
    }
}
