//! Reads the elements and the fields of a table's rows.

use super::{ARGS, FIELDS, RowForm, Step, WEIGHT};
use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Op, Ty};
use crate::ir::{Address, Builder, Condition, Constant, Int, Locality, Reg, Run, Source, Values};
use crate::schedule::CACHE_LINE;

/// Finds a routine's columns in each row of the table.
pub struct RowReader<'f> {
    form: &'f RowForm,
    pub vectors: usize,
    pub lanes: usize,
    /// The first column of the current group, in row 0.
    pub elements: Reg,
    /// The bytes from there to the last vector, and to the fields.
    pub to_last: Option<Reg>,
    pub to_fields: Option<Reg>,
    /// For nibbles: how far each lane's is from the bottom of the word, and its mask.
    unpacking: Option<[Source; 2]>,
}

impl<'f> RowReader<'f> {
    pub fn new(b: &mut Builder, form: &'f RowForm, args: Reg, vectors: usize) -> Self {
        let (field, lanes) = (ARGS.at(args), b.target().lanes(4));
        let unpacking = form.has_nibbles.then(|| {
            let shifts =
                (0..lanes as u64 / 2).map(|pair| Constant::Bits((8 * pair) | (8 * pair + 4) << 32));
            let shifts = Run {
                address: b.constants(&shifts.collect_vec()),
                element_bytes: 4,
                elements: lanes,
                tail: None,
            };
            let mask = b.constants(&[Constant::literal(Ty::U32, 0xf)]);
            [Source::Run(shifts), Source::Splat(mask, 4)]
                .map_each(|constant| b.load(constant).into())
        });
        Self {
            form,
            vectors,
            lanes,
            elements: b.scalar(field("elements")),
            to_last: (vectors > 1).then(|| b.scalar(field("to_last"))),
            to_fields: (!form.fields.is_empty()).then(|| b.scalar(field("to_fields"))),
            unpacking,
        }
    }

    pub fn vector_bytes(&self) -> usize {
        self.lanes * self.form.element_bits() / 8
    }

    /// The bytes of sums for each byte of elements.
    pub fn widening(&self) -> usize {
        32 / self.form.element_bits()
    }

    /// Moves on to other columns, so many bytes along a row, and `sums` to match. It changes `bytes`.
    pub fn advance(&self, b: &mut Builder, sums: Reg, bytes: Reg) {
        b.advance(self.elements, bytes);
        self.to_fields.inspect(|&to_fields| b.subtract(to_fields, bytes));
        if self.widening() > 1 {
            b.multiply(bytes, self.widening());
        }
        b.advance(sums, bytes);
    }

    fn vector(&self, start: Reg, at: usize) -> Address {
        match self.to_last.filter(|_| at + 1 == self.vectors) {
            Some(to_last) => start.indexed(to_last, 1),
            None => start.at(at * self.vector_bytes()),
        }
    }

    fn fields(&self, start: Reg) -> Address {
        start.indexed(self.to_fields.expect("the row has fields"), 1)
    }

    /// Gives the step what is the same all along the row at `start`: its fields, and its weight.
    pub fn bind_scalars(
        &self,
        (step, values): (&Step, &mut Values),
        start: Reg,
        weight: Option<Reg>,
    ) {
        if let Some((id, weight)) = step.input(WEIGHT).zip(weight) {
            values.bind(id, Source::Splat(weight.at(0), 4));
        }
        for (at, ty) in self.form.fields.iter().enumerate() {
            let field = self.fields(start).plus(self.form.field_offset(at));
            step.input(FIELDS + at)
                .inspect(|&id| values.bind(id, Source::Splat(field, ty.bytes())));
        }
    }

    /// Into L2, which has room for more outstanding misses than L1.
    pub fn prefetch(&self, b: &mut Builder, start: Reg, straddles: Int) {
        let lines = (self.vectors * self.vector_bytes()).div_ceil(CACHE_LINE);
        (0..lines).for_each(|line| b.prefetch(start.at(line * CACHE_LINE), Locality::L2));
        let (last, within) = (self.vector(start, self.vectors - 1), b.label());
        b.branch(straddles, Condition::Equal, 0, within);
        b.prefetch(last.plus(self.vector_bytes() - 1), Locality::L2);
        b.place(within);
        if self.to_fields.is_some() {
            let bytes = self.form.field_offset(self.form.fields.len());
            b.prefetch(self.fields(start).plus(bytes - 1), Locality::L2);
        }
    }

    /// As they lie in memory, but for nibbles, which come in lanes.
    pub fn read(&self, b: &mut Builder, start: Reg, vector: usize) -> Source {
        let address = self.vector(start, vector);
        let Some([shifts, mask]) = self.unpacking else {
            return Source::Run(Run {
                address,
                element_bytes: self.form.element.bytes(),
                elements: self.lanes,
                tail: None,
            });
        };
        let shifted =
            b.compute(Op::Shr, Ty::U32, &[Source::Splat(address, self.vector_bytes()), shifts]);
        b.compute(Op::And, Ty::U32, &[shifted.into(), mask]).into()
    }
}
