//! Compiles every routine of one variant, and describes them to the runtime.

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

/// A short tile is widened towards this many accumulators, to cover the latency of its step.
const BUSY_ACCUMULATORS: usize = 16;
const WIDEST_EDGE: usize = 12;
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
            unroll,
            operands: Operands::Strided,
        };

        let masks_are_free = target.backend().tail_class(target) == Class::Mask;
        let strided = (1..=vectors).map(|height| {
            let tile = Tile { vectors: height, ..full };
            let masked =
                self.widths(role, step, Tile { masked: true, unroll: unroll.min(2), ..tile });
            let whole = if masks_are_free && height < vectors {
                masked.clone()
            } else {
                self.widths(role, step, Tile { masked: false, ..tile })
            };
            quote!([&[#(#whole),*], &[#(#masked),*]])
        });
        let strided: Vec<TokenStream> = strided.collect();

        let mut fitting = |tile| self.tile(role, step, tile).expect("the tiling was chosen to fit");
        let operands = if prefetch == 0 { Operands::Strided } else { Operands::Streamed };
        let streamed: Vec<Ident> =
            (1..=nr).map(|columns| fitting(Tile { columns, operands, ..full })).collect();
        let copied = fitting(Tile { operands: Operands::Copied, ..full });
        let packed = fitting(Tile { operands: Operands::Packed { prefetch }, ..full });

        let dots = if dot::applies(fold, step) { self.dots(role, step) } else { Vec::new() };
        let vector = self.format(fold.types[VECTOR], step.vector, mr);
        let scalar = self.format(fold.types[SCALAR], step.scalar, nr);
        let (transposer, scales) = (self.transposer(step.acc_type.bytes()), tile::scales(step));
        let is_exact = step.is_exact(fold, target);
        quote!(#krate::__private::Kernel {
            lanes: #lanes,
            mr: #mr,
            nr: #nr,
            prefetch: #prefetch,
            scales: #scales,
            is_exact: #is_exact,
            vector: #vector,
            scalar: #scalar,
            strided: &[#(#strided),*],
            streamed: &[#(#streamed),*],
            copied: ::core::option::Option::Some(#copied),
            packed: #packed,
            dots: &[#(#dots),*],
            transposer: #transposer,
        })
    }

    fn tile(&mut self, role: &str, step: &Step, tile: Tile) -> Option<Ident> {
        let rows = tile.vectors * self.routines.target.lanes(step.lane_bytes);
        let operands = match tile.operands {
            Operands::Strided => "",
            Operands::Streamed => "_streamed",
            Operands::Copied => "_copied",
            Operands::Packed { .. } => "_packed",
        };
        let masked = if tile.masked { "_masked" } else { "" };
        let name = format!("{role}{rows}x{}{masked}{operands}_u{}", tile.columns, tile.unroll);
        self.try_add(&name, |target, pool| tile::schedule(step, tile, target, pool))
    }

    /// `tile` at every width from one column up.
    fn widths(&mut self, role: &str, step: &Step, tile: Tile) -> Vec<Ident> {
        let Tiling { mr, nr, .. } = self.tiling;
        let accumulators = nr * mr.div_ceil(self.routines.target.lanes(step.lane_bytes));
        let widest = (accumulators.min(BUSY_ACCUMULATORS) / tile.vectors).min(WIDEST_EDGE).max(nr);
        let routines: Vec<Ident> = (1..=widest)
            .map_while(|columns| self.tile(role, step, Tile { columns, ..tile }))
            .collect();
        assert!(routines.len() >= nr, "the tiling was chosen to fit");
        routines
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
