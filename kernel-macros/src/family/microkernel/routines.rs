//! Which routines a variant has. The runtime's `Kernel` says what each is for.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::Microkernel;
use super::options::Tuning;
use super::tiling::{self, Tiling};
use crate::compile::{self, compile_or_spill};
use crate::expand::Routines;
use crate::graph::Ty;
use crate::graph::lists::{Collect, MapEach};
use crate::graph::rust::{option, type_path};
use crate::ir::{Pool, Routine};
use crate::regalloc::OutOfRegisters;
use crate::schedule::fixed::{self, Size};
use crate::schedule::step::{Fold, Format, LONGEST_ROUND, SCALAR, Step, VECTOR};
use crate::schedule::tile::{self, Operands, Tile};
use crate::schedule::{dot, idiom, pack, shallow};
use crate::target::{Isa, Target};

/// A short tile is widened towards the full one's accumulators, to cover the latency of its step.
/// One with a mask is rarer, and is not worth as much code.
const WIDEST_EDGE: usize = 16;
const WIDEST_MASKED_EDGE: usize = 8;
/// Operands that are in cache gain from a tile one vector taller, if it can be this wide.
const NARROWEST_TALL_TILE: usize = 6;
/// A step of so few accumulators does not hide the moving of its pointers, unless it is unrolled.
const FEW_ACCUMULATORS: usize = 12;
/// A kernel whose tallest tile is one vector short of this has slim ones from this height. A common kernel
/// always has them, from one vector past its tallest.
const SLIM_VECTORS: usize = 4;
const TALLEST_SLIM: usize = 7;
/// With 32 registers, one more makes an even number.
const TALLEST_COMMON_SLIM: usize = 8;
/// The depths that have routines of their own: as a rule, and in a common kernel.
const SHALLOW_STEPS: [usize; 2] = [4, 8];
const DOT_ROWS: usize = 8;
const DOT_COLUMNS: usize = 4;
/// A dot tile any shorter than this spends its time loading.
const FEWEST_DOT_ROWS: usize = 4;
/// A dot product loads twice for each step, so it needs no more than these to cover the step's latency.
const LONE_DOT_CHAINS: usize = 4;

type Built<T> = Result<T, OutOfRegisters>;
type Mover = fn(usize, Target, &mut Pool) -> Routine;
type Schedule<'s> = &'s dyn Fn(&Step, Target, &mut Pool) -> Routine;

/// The fields of the runtime's `Variant`: a kernel for each orientation, and the fixed product.
pub fn compile(
    kernel: &Microkernel,
    steps: &[Step],
    tiling: Tiling,
    routines: &mut Routines,
) -> Built<TokenStream> {
    let mut builder = KernelBuilder { routines, tiling, role: "", tiles: Vec::new() };
    let mut kernels = Vec::new();
    for (at, (fold, step)) in kernel.folds.iter().zip(steps).enumerate() {
        builder.role = if steps.len() == 1 { "" } else { ["a", "b"][at] };
        kernels.push(builder.kernel(fold, step)?);
    }
    // These come last, since they often have the very routines of the other orientation.
    for (at, (fold, step)) in kernel.folds.iter().zip(steps).enumerate() {
        builder.role = if steps.len() == 1 { "wide" } else { ["a_wide", "b_wide"][at] };
        let (fields, widened) = (&kernels[at], option(builder.widened(fold, step)));
        kernels[at] = quote!(&__kernels::__private::Kernel { #fields widened: #widened });
    }
    let (fold, step) = (&kernel.folds[steps.len() - 1], &steps[steps.len() - 1]);
    let fixed = kernel.options.fixed.map(|size| builder.fixed(fold, step, size));
    let fixed = option(fixed.transpose()?.flatten());
    Ok(match &kernels[..] {
        [both] => quote!([#both; 2], #fixed),
        _ => quote!([#(#kernels),*], #fixed),
    })
}

struct KernelBuilder<'r, 'p> {
    routines: &'r mut Routines<'p>,
    tiling: Tiling,
    /// What the names of the current kernel's routines start with.
    role: &'static str,
    /// The tiles of each kernel so far, under its routine for packed operands.
    tiles: Vec<(Ident, TokenStream)>,
}

impl KernelBuilder<'_, '_> {
    /// All the fields of the runtime's `Kernel` but the last.
    fn kernel(&mut self, fold: &Fold, step: &Step) -> Built<TokenStream> {
        let (target, Tiling { mr, nr, unroll, prefetch, .. }) = (self.routines.target, self.tiling);
        let lanes = target.lanes(step.lane_bytes);
        let full = Tile::new(mr.div_ceil(lanes), nr, mr % lanes != 0, Operands::Strided);
        let unrolled = |operands| Tile { unroll, operands, ..full };
        let packed = self.required_tile(step, unrolled(Operands::Packed { prefetch }))?;
        if !self.routines.is_assembled {
            return Ok(TokenStream::new());
        }

        // Steps with the same main routine differ only in what packing does for them.
        if self.tiles.iter().all(|(other, _)| *other != packed) {
            let tiles = self.tiles(step, full)?;
            self.tiles.push((packed.clone(), tiles));
        }
        let tiles = self.tiles.iter().find(|(other, _)| *other == packed).map(|it| it.1.clone());

        let is_plain = step.vector == Format { element: fold.types[VECTOR], group: 1 };
        let fixed_height = if is_plain { self.narrow(step, full) } else { Vec::new() };
        let slim = if step.reads_unpacked(fold) { self.slim(step, full) } else { Vec::new() };
        let shallow = option(step.reads_unpacked(fold).then(|| self.shallow(step)).flatten());
        let copied = is_plain.then(|| self.required_tile(step, unrolled(Operands::Copied)));
        let copied = option(copied.transpose()?);
        let has_dots = step.vector.element == fold.types[VECTOR] && dot::applies(fold, step);
        let dots = if has_dots { self.dots(step) } else { Vec::new() };
        let dots_cut_words = dot::cuts_words(step, target);
        let lone_dot =
            option((has_dots && tile::scales(step)).then(|| self.lone_dot(step)).flatten());

        let vector = self.format(fold.types[VECTOR], step.vector, mr)?;
        let scalar = self.format(fold.types[SCALAR], step.scalar, nr)?;
        let (transposer, scales) = (self.transposer(step.acc_type.bytes())?, tile::scales(step));
        let (acc_bytes, is_exact) = (step.acc_type.bytes(), step.is_exact(fold, target));
        let padded_mr = full.vectors * lanes;
        Ok(quote! {
            lanes: #lanes, mr: #mr, padded_mr: #padded_mr, nr: #nr, acc_bytes: #acc_bytes,
            unroll: #unroll, prefetch: #prefetch, scales: #scales, is_exact: #is_exact,
            vector: #vector, scalar: #scalar, #tiles fixed_height: &[#(#fixed_height),*],
            slim: &[#(#slim),*], shallow: #shallow,
            copied: #copied, packed: #packed, dots: &[#(#dots),*], lone_dot: #lone_dot,
            dots_cut_words: #dots_cut_words,
            transposer: #transposer,
        })
    }

    /// The kernel whose vectors are converted when they are packed, if `step` converts them at each
    /// load and this one fits the same tile.
    fn widened(&mut self, fold: &Fold, step: &Step) -> Option<TokenStream> {
        // CPUs with AVX alone are too rare to be worth a second kernel in every build.
        let is_wanted = self.routines.is_assembled && self.routines.target.isa != Isa::Avx;
        let wide = is_wanted.then(|| idiom::widened(fold, step, self.routines.target))??;
        let (fields, none) = (self.kernel(fold, &wide).ok()?, option(None::<Ident>));
        Some(quote!(&__kernels::__private::Kernel { #fields widened: #none }))
    }

    /// The fields for the tiles that every kernel has.
    fn tiles(&mut self, step: &Step, full: Tile) -> Built<TokenStream> {
        let Tiling { nr, unroll, prefetch, .. } = self.tiling;
        let mut strided = Vec::new();
        for vectors in 1..=self.tallest(full) {
            let [whole, masked] = [false, true].map_each(|masked| Tile { vectors, masked, ..full });
            // A mask register costs a tile little, and only floats have products small enough to care.
            let is_shared = masked.overlaps(self.routines.target)
                || (self.routines.target.has_masks() && !step.acc_type.is_float());
            let masked = self.strided(step, masked, full)?;
            let whole = if is_shared { masked.clone() } else { self.strided(step, whole, full)? };
            if let (Some(whole), Some(masked)) = (whole, masked) {
                strided.push(quote!([#whole, #masked]));
            }
        }
        let operands = if prefetch == 0 { Operands::Strided } else { Operands::Streamed };
        // These may take only a few steps at a time, where a narrow tile would pay for the widest.
        let own = match (tile::scales(step) && !step.is_long(), step.has_long_columns(full.vectors))
        {
            (true, false) => nr,
            (true, true) => 1,
            (false, _) => 0,
        };
        let mut streamed = Vec::new();
        while streamed.len() < nr {
            let narrowest = streamed.len() + 1;
            let widest = if narrowest <= own { narrowest } else { nr };
            streamed.resize(
                widest,
                self.required_tile(step, Tile { narrowest, widest, operands, ..full })?,
            );
        }
        // The driver evens out the last two tiles, so narrower ones are rare.
        let lines = Tile { narrowest: nr / 2 + 1, unroll, operands: Operands::Lines, ..full };
        let lines = option(Some(self.required_tile(step, lines)?));
        let panel = Tile { unroll, operands: Operands::Panel { prefetch }, ..full };
        let panel = self.required_tile(step, panel)?;
        Ok(
            quote!(strided: &[#(#strided),*], streamed: &[#(#streamed),*], lines: #lines, panel: #panel,),
        )
    }

    fn tallest(&self, Tile { vectors, widest, .. }: Tile) -> usize {
        vectors + usize::from(vectors * widest / (vectors + 1) >= NARROWEST_TALL_TILE)
    }

    /// The routine for tiles of one height, up to the widest that fits. Those that lie inside the
    /// full tile are required.
    fn strided(&mut self, step: &Step, tile: Tile, full: Tile) -> Built<Option<TokenStream>> {
        let (nr, accumulators) = (full.widest, full.vectors * full.widest);
        let has_mask = tile.masked && !tile.overlaps(self.routines.target);
        let widest = match (has_mask, tile.vectors) {
            (false, _) => WIDEST_EDGE,
            (true, 1) => self.widest_short(step),
            (true, _) => WIDEST_MASKED_EDGE,
        };
        let widest = (accumulators / tile.vectors).min(widest.max(nr));
        let tile = Tile { narrowest: 1, widest, ..tile };
        if tile.vectors > full.vectors {
            return Ok(self.optional_tile(step, tile, NARROWEST_TALL_TILE, self.routines.target));
        }
        let unrolls = accumulators <= FEW_ACCUMULATORS && tile.vectors > 1 && !has_mask;
        let unroll = if unrolls && step.quick_update.is_none() { self.tiling.unroll } else { 1 };
        let gains = if unroll > 1 { nr } else { nr + 1 };
        if let Some(tiles) =
            self.optional_tile(step, Tile { unroll, ..tile }, gains, self.routines.target)
        {
            return Ok(Some(tiles));
        }
        let routine = self.required_tile(step, Tile { widest: nr, ..tile })?;
        Ok(Some(quote!(__kernels::__private::Tiles { routine: #routine, widest: #nr })))
    }

    /// Whether it is a plain float product with mask registers, which is common enough to repay more routines.
    fn is_common(&self, step: &Step) -> bool {
        self.routines.target.has_masks() && tile::scales(step) && step.cost(1, 1) <= 1
    }

    /// The most columns of a tile of less than a vector.
    fn widest_short(&self, step: &Step) -> usize {
        if self.is_common(step) { WIDEST_EDGE } else { WIDEST_MASKED_EDGE }
    }

    /// Tall tiles of one column or two, where the others would wait on their own results and split cache lines.
    fn slim(&mut self, step: &Step, full: Tile) -> Vec<TokenStream> {
        let (target, tallest) = (self.routines.target, self.tallest(full));
        if tallest + 1 != SLIM_VECTORS && !self.is_common(step) {
            return Vec::new();
        }
        // Only floats have much latency to cover, and only on the common CPUs is that worth more than one routine.
        let most = if self.is_common(step) {
            TALLEST_COMMON_SLIM
        } else if tile::scales(step) && target.isa != Isa::Avx {
            TALLEST_SLIM
        } else {
            SLIM_VECTORS
        };
        let of_height = |vectors| {
            let tile = Tile { narrowest: 1, ..Tile::new(vectors, 2, true, Operands::Strided) };
            self.optional_tile(step, tile, 1, target)
        };
        (tallest + 1..=most).map_while(of_height).collect_vec()
    }

    /// The runtime's `Shallow`.
    fn shallow(&mut self, step: &Step) -> Option<TokenStream> {
        let (target, is_common) = (self.routines.target, self.is_common(step));
        let deepest = SHALLOW_STEPS[usize::from(is_common)];
        let is_wanted = shallow::applies(step) && target.isa != Isa::Avx;
        let tall = is_wanted.then(|| shallow::tall(step, deepest, target, self.routines.pool))?;
        let tall = self.optional(&format!("{}shallow", self.role), &tall)?;
        let short = [16, 32, 64].into_iter().filter(|_| is_common).filter_map(|bytes| {
            let (rows, routine) = (
                bytes / step.lane_bytes,
                shallow::short(step, deepest, target.narrowed(bytes), self.routines.pool),
            );
            let routine = self.optional(&format!("{}shallow{rows}", self.role), &routine)?;
            Some(quote!((#rows, #routine)))
        });
        Some(
            quote!(__kernels::__private::Shallow { deepest: #deepest, tall: #tall, short: &[#(#short),*] }),
        )
    }

    /// Tiles of one narrower register, with their rows. They spare a mask, and a masked store
    /// that straddles two cache lines takes as long as a whole tiny product.
    fn narrow(&mut self, step: &Step, full: Tile) -> Vec<TokenStream> {
        let target = self.routines.target;
        let tile = Tile {
            narrowest: 1,
            ..Tile::new(1, self.widest_short(step), false, Operands::Strided)
        };
        let of_size = |bytes: usize| {
            let tiles = self.optional_tile(step, tile, full.widest, target.narrowed(bytes))?;
            let rows = bytes / step.lane_bytes;
            Some(quote!((#rows, #tiles)))
        };
        [16, 32]
            .into_iter()
            .filter(|&bytes| {
                bytes < target.vector_bytes && target.isa != Isa::Avx && tile::scales(step)
            })
            .filter_map(of_size)
            .collect_vec()
    }

    /// The runtime's `Tiles`, as wide as fits the registers, and no narrower than `least`. `None`
    /// also if the step is so long that another shape of tile would gain nothing.
    fn optional_tile(
        &mut self,
        step: &Step,
        tile: Tile,
        least: usize,
        target: Target,
    ) -> Option<TokenStream> {
        let gains =
            |&widest: &usize| !step.is_long() && step.cost(tile.vectors, widest) <= LONGEST_ROUND;
        (least..=tile.widest).rev().filter(gains).find_map(|widest| {
            let tile = Tile { widest, ..tile };
            let routine = tile::schedule(step, tile, target, self.routines.pool);
            let routine = self.optional(&self.name(step, tile, target), &routine)?;
            Some(quote!(__kernels::__private::Tiles { routine: #routine, widest: #widest }))
        })
    }

    fn required_tile(&mut self, step: &Step, tile: Tile) -> Built<Ident> {
        let (name, may_spill) =
            (self.name(step, tile, self.routines.target), self.tiling.may_spill);
        self.required(&name, (step, may_spill), &|step, target, pool| {
            tile::schedule(step, tile, target, pool)
        })
    }

    fn name(&self, step: &Step, tile: Tile, target: Target) -> String {
        let rows = tile.vectors * target.lanes(step.lane_bytes);
        let operands = match tile.operands {
            Operands::Strided if tile.unroll > 1 => "_unrolled",
            Operands::Strided => "",
            Operands::Streamed => "_streamed",
            Operands::Copied => "_copied",
            Operands::Lines => "_lines",
            Operands::Panel { .. } => "_panel",
            Operands::Packed { .. } => "_packed",
        };
        let masked = match tile.masked {
            true if tile.overlaps(target) => "_overlapped",
            true => "_masked",
            false => "",
        };
        let from = if tile.narrowest < tile.widest {
            format!("{}to", tile.narrowest)
        } else {
            String::new()
        };
        format!("{}{rows}x{from}{}{masked}{operands}", self.role, tile.widest)
    }

    /// A routine that the driver can do without. `None` if it does not fit the registers.
    fn optional(&mut self, name: &str, routine: &Routine) -> Option<Ident> {
        let assembly = compile::compile(routine, self.routines.pool).ok()?;
        Some(self.routines.add(name, assembly))
    }

    /// A routine that the driver needs. Its step gives up whatever it must, and then it spills.
    fn required(
        &mut self,
        name: &str,
        (step, may_spill): (&Step, bool),
        schedule: Schedule,
    ) -> Built<Ident> {
        let (target, pool, leanest) =
            (self.routines.target, &mut *self.routines.pool, step.leanest());
        let assembly = step.clone().economize(true, |step| {
            let routine = schedule(step, target, pool);
            let is_last_resort = may_spill && step.economy == leanest;
            if is_last_resort {
                compile_or_spill(&routine, pool)
            } else {
                compile::compile(&routine, pool)
            }
        })?;
        Ok(self.routines.add(name, assembly))
    }

    /// For each number of columns, the tallest dot tile that fits and one of a single row.
    fn dots(&mut self, step: &Step) -> Vec<TokenStream> {
        let mut routine = |rows, columns| {
            let routine =
                dot::schedule(step, [rows, columns, 1], self.routines.target, self.routines.pool);
            self.optional(&format!("{}dot{rows}x{columns}", self.role), &routine)
        };
        // What did not fit with fewer columns will not fit with more.
        let mut tallest = DOT_ROWS;
        let of_width = |columns| {
            let mut heights = (FEWEST_DOT_ROWS..=tallest).rev().step_by(2);
            let (rows, tall) = heights.find_map(|rows| Some((rows, routine(rows, columns)?)))?;
            let single = routine(1, columns)?;
            tallest = rows;
            Some(quote!(__kernels::__private::Dot { rows: #rows, tall: #tall, single: #single }))
        };
        (1..=DOT_COLUMNS).map_while(of_width).collect_vec()
    }

    fn lone_dot(&mut self, step: &Step) -> Option<Ident> {
        let routine =
            dot::schedule(step, [1, 1, LONE_DOT_CHAINS], self.routines.target, self.routines.pool);
        self.optional(&format!("{}dot_lone", self.role), &routine)
    }

    /// A routine that only moves words, which every kernel of the variant can share.
    fn mover(&mut self, name: &str, bytes: usize, schedule: Mover) -> Built<Ident> {
        if let Some(known) = self.routines.named(name) {
            return Ok(known);
        }
        let routine = schedule(bytes, self.routines.target, self.routines.pool);
        let assembly = compile_or_spill(&routine, self.routines.pool)?;
        Ok(self.routines.add(name, assembly))
    }

    /// The runtime's `Format` for panels of `width` made from elements of `source`.
    fn format(&mut self, source: Ty, format: Format, width: usize) -> Built<TokenStream> {
        let (is_same, bytes) = (source == format.element, width * format.word_bytes());
        // Types of one size then share their packing code.
        let types = if is_same {
            [Ty::integer(source.bytes(), false); 2]
        } else {
            [source, format.element]
        };
        let ([from, to], group) = (types.map_each(type_path), format.group);
        // What is converted is never moved as it stands.
        let copy =
            (is_same && group == 1).then(|| self.mover(&format!("copy{bytes}"), bytes, pack::copy));
        let copy = option(copy.transpose()?);
        let transposer =
            if is_same { self.transposer(format.word_bytes())? } else { option(None::<Ident>) };
        Ok(quote!(__kernels::__private::Format {
            copy: #copy,
            transposer: #transposer,
            ..__kernels::__private::Format::new::<#from, #to, #group>()
        }))
    }

    fn transposer(&mut self, bytes: usize) -> Built<TokenStream> {
        let (name, side) =
            (format!("transpose{}", 8 * bytes), pack::square_side(self.routines.target, bytes));
        let whole = self.mover(&name, bytes, pack::transpose)?;
        let edge = self.mover(&format!("{name}_edge"), bytes, pack::transpose_edge)?;
        Ok(option(Some(
            quote!(__kernels::__private::Transposer { side: #side, whole: #whole, edge: #edge }),
        )))
    }

    /// The fully unrolled product, for a fold and its step whose vector operand is B.
    /// `None` leaves it to portable code, if the target lacks an operation.
    fn fixed(&mut self, fold: &Fold, step: &Step, size: Size) -> Built<Option<Ident>> {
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
        self.required(&name, (&step[0], true), &|step, target, pool| {
            fixed::schedule(step, size, block, target, pool)
        })
        .map(Some)
    }
}
