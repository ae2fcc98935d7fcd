//! The routines that take each weight as an `f32`: to store it, or to multiply one row by it.

use super::form::{SEGMENT, WORDS};
use super::join::DOT;
use super::panel::{Segment, each_segment, hold_masks};
use super::{ARGS, Hoisting, Program, sum_runs, vector_at};
use crate::graph::lists::Collect;
use crate::graph::{Op, Ty};
use crate::ir::{Builder, Constant, Locality, Pool, Reg, Routine, Source, Values};
use crate::target::Target;

/// Writes a row of `sums` for each step of k.
pub fn decode(program: &Program, hoisting: Hoisting, target: Target, pool: &mut Pool) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let decoder = Decoder::new(b, program, hoisting);
    let [first, stride] = ["sums", "decoded_stride"].map(|name| b.scalar(field(name)));
    each_segment(b, args, program, |b, segment| {
        segment.prefetch(b, args, Locality::L1);
        for vector in 0..program.vectors {
            let row = if vector + 1 == program.vectors { first } else { b.scalar(first) };
            decoder.each_weight(b, segment, vector, |b, _, weight| {
                b.store(vector_at(b, row.at(vector * target.vector_bytes)), weight);
                b.advance(row, stride);
            });
        }
    });
    builder.finish()
}

/// The even and the odd steps of a segment are each summed from zero, and then added to the total.
pub fn f32_row(program: &Program, hoisting: Hoisting, target: Target, pool: &mut Pool) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let b = &mut builder;
    let decoder = Decoder::new(b, program, hoisting);
    let [x, first] = ["x", "sums"].map(|name| b.scalar(ARGS.at(args)(name)));
    let runs = sum_runs(b, first, 1, program.vectors);
    let totals: Vec<Reg> = runs.iter().map(|&run| b.load(Source::Run(run))).collect_vec();
    each_segment(b, args, program, |b, segment| {
        segment.prefetch(b, args, Locality::L1);
        for (vector, &total) in totals.iter().enumerate() {
            let mut sums: Vec<Source> = Vec::new();
            decoder.each_weight(b, segment, vector, |b, step, weight| {
                let x = Source::Splat(x.at(4 * step), 4);
                match sums.get(step % 2) {
                    Some(&Source::Reg(sum)) => {
                        b.compute_into(sum, Op::MulAdd, Ty::F32, &[weight, x, sum.into()]);
                    }
                    _ => sums.push(b.compute(Op::Mul, Ty::F32, &[weight, x]).into()),
                }
            });
            let sum = b.compute(Op::Add, Ty::F32, &sums);
            b.compute_into(total, Op::Add, Ty::F32, &[total.into(), sum.into()]);
        }
        b.advance(x, 4 * SEGMENT);
    });
    runs.into_iter().zip(totals).for_each(|(run, total)| b.store(run, total.into()));
    builder.finish()
}

struct Decoder<'p> {
    program: &'p Program,
    masks: Values<'p>,
    constants: Values<'p>,
    low_byte: Reg,
}

impl<'p> Decoder<'p> {
    fn new(b: &mut Builder, program: &'p Program, hoisting: Hoisting) -> Self {
        let Program { codes, weight, .. } = program;
        let (mut masks, mut constants) = (Values::new(&codes.graph), Values::new(&weight.graph));
        if hoisting >= Hoisting::Inner {
            b.hold(&mut constants, &weight.inner_constants());
            hold_masks(b, codes, &mut masks, if hoisting == Hoisting::All { 1 } else { 3 });
        }
        let low_byte = b.constants(&[Constant::literal(Ty::U32, 0xff)]);
        Self { program, masks, constants, low_byte: b.load(Source::Splat(low_byte, 4)) }
    }

    /// Gives `consume` each step of the segment in turn, and its weights.
    fn each_weight(
        &self,
        b: &mut Builder,
        segment: Segment,
        vector: usize,
        mut consume: impl FnMut(&mut Builder, usize, Source),
    ) {
        let Program { form, codes, weight, .. } = self.program;
        let (mut unpacked, mut of_block) = (self.masks.clone(), self.constants.clone());
        segment.hold_terms(b, (weight, &mut of_block), vector, None);
        let mut of_group = of_block.clone();
        for word in 0..WORDS {
            if (4 * word).is_multiple_of(form.group) {
                of_group = of_block.clone();
                segment.hold_terms(b, (weight, &mut of_group), vector, Some(4 * word / form.group));
            }
            let operands = segment.word(b, (codes, &mut unpacked), [vector, word])[0];
            for byte in 0..4 {
                let (mut operand, mut values) = (operands, of_group.clone());
                if byte > 0 {
                    operand = b.compute(Op::ShrBy(8 * byte), Ty::U32, &[operand]).into();
                }
                if byte < 3 {
                    operand = b.compute(Op::And, Ty::U32, &[operand, self.low_byte.into()]).into();
                }
                weight.input(DOT).inspect(|&id| values.bind(id, operand));
                let value = b.evaluate(&mut values, weight.result);
                consume(b, 4 * word + byte as usize, value);
            }
        }
    }
}
