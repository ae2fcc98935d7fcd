//! `#[microkernel]`: one step of a fold over k, compiled into the kernels of a matrix product.

mod options;
mod routines;
mod signature;
mod table;
#[cfg(test)]
pub mod tests;
mod tiling;

use proc_macro2::TokenStream;
use syn::{Attribute, ItemFn, Result};

use self::options::{Options, Tuning};
use self::tiling::{Shortage, Tiling};
use super::{Attributes, Compiled, Family, Obstacle};
use crate::expand::{Routines, Table};
use crate::front::{Names, Param};
use crate::graph::lists::{Collect, MapEach};
use crate::ir::Class;
use crate::legalize::Unsupported;
use crate::schedule::fixed::Size;
use crate::schedule::idiom;
use crate::schedule::step::{ACC, Fold, Step};
use crate::target::{Isa, Target};

/// No tile with more accumulators fits the registers, and that error says more than one of size.
const MOST_ACCUMULATORS: usize = 32;

pub struct Microkernel {
    options: Options,
    /// With A as the vector operand, and then with B, unless that is the same fold.
    folds: Vec<Fold>,
    /// Those after the third, which are given at run time.
    parameters: Vec<Param>,
    names: Names,
    may_panic: bool,
}

impl Family for Microkernel {
    const NAME: &str = "microkernel";
    const KEYS: &[&str] = options::KEYS;
    const IF_STACKED: Option<&str> = None;
    const MEMBERS: &[&str] = &["fixed", "with"];
    const IF_TOO_LARGE: &str = "leave out the tile or the fixed size";

    /// One for each fold.
    type Legal = Vec<Step>;

    fn read(function: &ItemFn, _: &[Vec<Attribute>], given: &Attributes) -> Result<Self> {
        signature::read(function, Options::read(given)?, &given.helpers)
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn legalize(&self, target: Target) -> std::result::Result<Vec<Step>, Unsupported> {
        self.folds.iter().map(|fold| idiom::fastest(fold, self.narrowed(target))).try_collect_vec()
    }

    /// The compiler's own tile shrinks as the step grows, so only a given tile or a fixed size can
    /// come near the limit.
    fn operations(&self, targets: &[(Target, Vec<Step>)]) -> usize {
        let sides = |tuning: &Tuning| tuning.sides().map_each(|side| side.unwrap_or(1));
        let (fold, gpu) = (&self.folds[0], self.options.tuning(Isa::Ptx));
        let on_gpu = sides(gpu).iter().product::<usize>() * (gpu.unroll.unwrap_or(4) + 1);
        let mut total = on_gpu * fold.graph.operations(&[fold.next]).count();
        for (target, steps) in targets {
            let lanes = self.narrowed(*target).lanes(steps[0].lane_bytes);
            let [mr, nr] = sides(self.options.tuning(target.isa));
            let vectors = mr.div_ceil(lanes);
            for step in steps.iter().filter(|_| vectors * nr <= MOST_ACCUMULATORS) {
                // A whole and a masked routine of each height, and five more of the full one.
                total += (1..=vectors).map(|height| 2 * step.cost(height, nr)).sum::<usize>();
                total += 5 * step.cost(vectors, nr);
            }
            if let Some(Size { m, n, k }) = self.options.fixed {
                total += k * steps[steps.len() - 1].cost(n.div_ceil(lanes), m);
            }
        }
        total
    }

    fn compile(&self, mut steps: Vec<Step>, routines: &mut Routines) -> Compiled<TokenStream> {
        routines.target = self.narrowed(routines.target);
        let (isa, tuning) = (routines.target.isa, self.options.tuning(routines.target.isa));
        let mut attempt = |tuning| {
            let tiling = tiling::choose(&mut steps, tuning, routines.target)?;
            routines.clear();
            routines::compile(self, &steps, tiling, routines)
                .map_err(|why| ((tiling.mr, tiling.nr), why))
        };
        let (mut fields, own) = (attempt(tuning), Tuning::default());
        // It needs more registers than `avx2` for the same step, and is seldom in mind.
        if isa == Isa::Avx && !tuning.is_for_named_isa {
            fields = fields.or_else(|_| attempt(&own));
        }
        fields.map_err(|shortage| self.explain(shortage, &mut steps, routines))
    }

    fn table(&self, function: &ItemFn, wants_ptx: bool) -> Result<Table> {
        table::table(self, &function.sig.ident, wants_ptx)
    }
}

impl Microkernel {
    /// With only 128-bit integer instructions, wider registers would be split at every step.
    fn narrowed(&self, target: Target) -> Target {
        let is_split = target.isa == Isa::Avx && self.folds[0].types[ACC].is_integer();
        if is_split { target.narrowed(16) } else { target }
    }

    /// Says why the user's tile does not fit, and gives one with which the whole variant builds.
    fn explain(
        &self,
        ((mr, nr), shortage): Shortage,
        steps: &mut [Step],
        routines: &mut Routines,
    ) -> Obstacle {
        if shortage.class == Class::Slot {
            return Obstacle::Frame(shortage);
        }
        let (target, tuning) = (routines.target, self.options.tuning(routines.target.isa));
        let suggestion = [[Some(mr), None], [None; 2]].into_iter().find_map(|sides| {
            let tile = tiling::search(steps, sides, target).ok()?;
            let tiling = Tiling::new(tile, &steps[0], tuning);
            routines.clear();
            routines::compile(self, steps, tiling, routines).ok().map(|_| tile)
        });
        let advice = match suggestion {
            Some((mr, nr)) => format!("`mr = {mr}, nr = {nr}` fits"),
            None => {
                "leave out `mr` and `nr`, and the compiler will keep some values in memory".into()
            }
        };
        let (isa, available) = (target.isa.name(), shortage.available);
        let message =
            format!("a tile of {mr}×{nr} needs {shortage}, and {isa} has {available}; {advice}");
        Obstacle::Refused(tuning.refusal(message))
    }
}
