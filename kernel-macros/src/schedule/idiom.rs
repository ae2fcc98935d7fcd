//! Steps that run faster on operands in a format of their own: several steps of k to a word, or
//! widened once when they are packed.

use super::step::{ACC, Fold, Format, Parts, SCALAR, Step, VECTOR};
use crate::graph::lists::MapEach;
use crate::graph::{Id, Op, Ty};
use crate::legalize::{Legalizer, Unsupported};
use crate::target::Target;

/// In a step of more operations than this, converting the vectors costs next to nothing.
const LONGEST_WIDENED: usize = 6;

impl Fold {
    /// Whether it is `Σ a * b`, in any order.
    pub fn sums_products(&self) -> bool {
        let mut fold = self.clone();
        let [acc, vector, scalar] = fold.inputs();
        fold.is_reorderable && fold.graph.adds_product(fold.next, acc, [vector, scalar])
    }

    /// If it sums products of an `i8` and a `u8` that is masked to at most 7 bits: that operand, and its mask.
    fn masked_factor(&self) -> Option<(usize, u64)> {
        let operand = match self.types {
            [Ty::I32 | Ty::U32, Ty::U8, Ty::I8] => VECTOR,
            [Ty::I32 | Ty::U32, Ty::I8, Ty::U8] => SCALAR,
            _ => return None,
        };
        let mut fold = self.clone();
        let byte = fold.graph.add(Op::Input(operand), Ty::U8, &[]);
        let (masked, mask) = fold.graph.only_masks(fold.next, byte).filter(|it| it.1 <= 0x7f)?;
        let masked = fold.graph[masked].clone();
        let unmasked = masked.args.iter().copied().find(|&id| fold.graph[id].inputs != 0)?;
        fold.next = fold.graph.rewrite(fold.next, |_, node, _| {
            (node.op == Op::And && node.args == masked.args).then_some(unmasked)
        });
        fold.sums_products().then_some((operand, mask))
    }

    fn inputs(&mut self) -> [Id; 3] {
        [ACC, VECTOR, SCALAR].map_each(|at| self.graph.add(Op::Input(at), self.types[at], &[]))
    }
}

/// The fastest step for `target`, whatever it asks of packing.
pub fn fastest(fold: &Fold, target: Target) -> Result<Step, Unsupported> {
    if fold.sums_products()
        && let Some(step) = product(fold, target)
    {
        return Ok(step);
    }
    if let Some(step) =
        fold.masked_factor().and_then(|it| Product::new(fold.types, target, 4).masked(it))
    {
        return Ok(step);
    }
    let mut fold = fold.clone();
    let [acc, vector, scalar] = fold.inputs();
    if fold.is_reorderable
        && let Some(op) = fold.graph.adds_bit_count(fold.next, acc, [vector, scalar])
        && fold.types[ACC].is_integer()
        && fold.types[ACC].bytes() > fold.types[VECTOR].bytes().max(2)
    {
        return bit_count(fold, op, target);
    }
    // A broadcast operand would be converted once for each tile that it meets.
    widen(&mut fold, SCALAR);
    Step::new(&fold, target)
}

/// The step on vectors that were converted when they were packed, if `step` converts them at each
/// load. That suits a large product, where `step` suits one that waits on memory.
pub fn widened(fold: &Fold, step: &Step, target: Target) -> Option<Step> {
    if step.vector.word_bytes() == step.lane_bytes || step.cost(1, 1) > LONGEST_WIDENED {
        return None;
    }
    let wide = if step.vector.group == 2 {
        let types = [fold.types[ACC], Ty::I16, fold.types[SCALAR]];
        Product::new(types, target, step.lane_bytes).widened()?
    } else {
        let mut fold = fold.clone();
        widen(&mut fold, VECTOR);
        fastest(&fold, target).ok()?
    };
    // One operand may be packed beforehand, for either step.
    let is_alike = (wide.lane_bytes, wide.vector.group) == (step.lane_bytes, step.vector.group);
    Some(wide).filter(|wide| is_alike && wide.vector.word_bytes() == wide.lane_bytes)
}

/// Has the fold take an operand in the type to which it converts it before any other use.
fn widen(fold: &mut Fold, operand: usize) {
    let narrow = fold.inputs()[operand];
    let Some(wide) = fold.graph.only_widens(fold.next, narrow) else { return };
    let input = fold.graph.add(Op::Input(operand), wide, &[]);
    fold.next =
        fold.graph.rewrite(fold.next, |_, node, _| node.args.contains(&narrow).then_some(input));
    fold.types[operand] = wide;
}

/// Counts the bits of as many elements as fill a lane. Zeros added to k count for nothing.
fn bit_count(mut fold: Fold, op: Op, target: Target) -> Result<Step, Unsupported> {
    let ([word, element, _], graph) = (fold.types, &mut fold.graph);
    let [acc, vector, scalar] =
        [ACC, VECTOR, SCALAR].map_each(|at| graph.add(Op::Input(at), word, &[]));
    let bits = graph.add(op, word, &[vector, scalar]);
    let count = graph.add(Op::CountOnes, word, &[bits]);
    fold.next = graph.add(Op::Add, word, &[acc, count]);
    fold.types = [word; 3];
    let mut step = Step::new(&fold, target)?;
    let format = Format { element, group: word.bytes() / element.bytes() };
    (step.vector, step.scalar) = (format, format);
    Ok(step)
}

fn product(fold: &Fold, target: Target) -> Option<Step> {
    let [acc, vector, scalar] = fold.types;
    let product = || Product::new(fold.types, target, acc.bytes());
    match acc {
        Ty::F16 if fold.types == [acc; 3] => product().native(),
        Ty::F32 => product().grouped(),
        Ty::I32 | Ty::U32 if Ty::I16.holds(vector) && Ty::I16.holds(scalar) => {
            let same_size = product().grouped().or_else(|| product().flipped());
            same_size.or_else(|| product().widened())
        }
        _ => None,
    }
}

/// The ways to write `acc + vector * scalar`. Each gives `None` if the target lacks what it takes.
struct Product {
    lanes: Legalizer,
    types: [Ty; 3],
}

impl Product {
    fn new(types: [Ty; 3], target: Target, lane_bytes: usize) -> Self {
        Self { lanes: Legalizer::new(target, lane_bytes), types }
    }

    fn input(&mut self, at: usize) -> Id {
        self.lanes.graph.add(Op::Input(at), self.types[at], &[])
    }

    fn accumulate(&mut self, op: Op, [x, y]: [Id; 2]) -> Option<Id> {
        let acc = self.input(ACC);
        self.lanes.emit(op, self.types[ACC], &[x, y, acc]).ok()
    }

    /// A dot-product instruction, which may want its operands in the other order.
    fn dot(&mut self, (x, x_type): (Id, Ty), (y, y_type): (Id, Ty)) -> Option<Id> {
        self.accumulate(Op::DotAdd(x_type, y_type), [x, y])
            .or_else(|| self.accumulate(Op::DotAdd(y_type, x_type), [y, x]))
    }

    /// Arithmetic in the operands' own type.
    fn native(mut self) -> Option<Step> {
        let factors = [VECTOR, SCALAR].map_each(|at| self.input(at));
        let next = self.accumulate(Op::MulAdd, factors)?;
        self.finish(next, None, 1)
    }

    /// One instruction takes a lane's worth of each operand.
    fn grouped(mut self) -> Option<Step> {
        let [vector, scalar] = [VECTOR, SCALAR].map_each(|at| (self.input(at), self.types[at]));
        let next = self.dot(vector, scalar)?;
        self.finish(next, None, 4 / vector.1.bytes())
    }

    /// The instruction exists only for scalars of the other signedness. Flipping their top bit
    /// adds the same to each, so the error is what a column of zeros comes to.
    fn flipped(mut self) -> Option<Step> {
        let [_, vector_type, scalar_type] = self.types;
        if scalar_type.bytes() != 1 {
            return None;
        }
        let other = Ty::integer(1, !scalar_type.is_signed());
        let (vector, scalar) = ((self.input(VECTOR), vector_type), self.input(SCALAR));
        let top_bits = self.lanes.graph.bits(Ty::U32, 0x8080_8080);
        let flipped = self.lanes.emit(Op::Xor, Ty::U32, &[scalar, top_bits]).ok()?;
        let next = self.dot(vector, (flipped, other))?;
        let baseline = self.dot(vector, (top_bits, other))?;
        self.finish(next, Some(baseline), 4)
    }

    /// A byte of 7 bits is as good signed as unsigned, and two of its products cannot saturate 16 bits.
    fn masked(mut self, (operand, mask): (usize, u64)) -> Option<Step> {
        let [small, signed] = [operand, VECTOR + SCALAR - operand].map_each(|at| self.input(at));
        let [mask, ones] =
            [mask * 0x0101_0101, 0x0001_0001].map_each(|bits| self.lanes.graph.bits(Ty::U32, bits));
        let small = self.lanes.emit(Op::And, Ty::U32, &[small, mask]).ok()?;
        let next =
            [Ty::U8, Ty::I8].into_iter().find_map(|ty| self.dot((small, ty), (signed, Ty::I8)));
        let next = next.or_else(|| {
            let pairs = self.lanes.emit(Op::BytePairProducts, Ty::I16, &[small, signed]).ok()?;
            self.dot((pairs, Ty::I16), (ones, Ty::I16))
        })?;
        self.finish(next, None, 4)
    }

    /// Products of `i16`s cannot saturate. The vectors stay narrow in memory.
    fn widened(mut self) -> Option<Step> {
        let (stored, mut vector) = (self.types[VECTOR], self.input(VECTOR));
        if stored != Ty::I16 {
            vector = self.lanes.emit(Op::Extend(stored), Ty::I16, &[vector]).ok()?;
        }
        self.types[SCALAR] = Ty::I16;
        let scalar = self.input(SCALAR);
        if let Some(next) = self.dot((vector, Ty::I16), (scalar, Ty::I16)) {
            return self.finish(next, None, 2);
        }
        let next = self.accumulate(Op::WideMulAdd, [vector, scalar])?;
        self.finish(next, None, 1)
    }

    fn finish(mut self, next: Id, baseline: Option<Id>, group: usize) -> Option<Step> {
        let identity = self.lanes.graph.bits(self.types[ACC], 0);
        let parts = Parts { next, quick: None, baseline, identity, types: self.types, group };
        Step::assemble(self.lanes, parts).ok()
    }
}
