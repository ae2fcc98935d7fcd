//! Reads the elements and the fields of a table's rows.

use super::{ARGS, FIELDS, RowForm, Step, WEIGHT};
use crate::graph::lists::Collect;
use crate::graph::{Comparison, Op, Ty};
use crate::ir::{Address, Builder, Condition, Constant, Int, Locality, Reg, Run, Source, Values};
use crate::schedule::CACHE_LINE;

/// Finds a routine's columns in each row of the table.
#[derive(Clone, Copy)]
pub struct RowReader<'f> {
    form: &'f RowForm,
    pub vectors: usize,
    pub lanes: usize,
    /// The first column of the current group, in row 0.
    pub elements: Reg,
    /// The bytes from there to the last vector, and to the fields.
    pub to_last: Option<Reg>,
    pub to_fields: Option<Reg>,
    nibbles: Option<Nibbles>,
}

/// What spreads nibbles over lanes. Each lane takes the whole word that has its nibble, and shifts that down.
#[derive(Clone, Copy)]
struct Nibbles {
    shifts: Source,
    mask: Source,
    /// The lanes that take the second word, if a vector has two.
    upper_lanes: Option<Source>,
}

impl Nibbles {
    const IN_WORD: usize = 8;

    fn new(b: &mut Builder, lanes: usize) -> Self {
        let by_lane = |b: &mut Builder, value: fn(usize) -> usize| -> Source {
            let pair = |at| Constant::Bits(value(2 * at) as u64 | (value(2 * at + 1) as u64) << 32);
            let address = b.constants(&(0..lanes / 2).map(pair).collect_vec());
            b.load(Source::Run(Run { address, element_bytes: 4, elements: lanes, tail: None }))
                .into()
        };
        let shifts = by_lane(b, |lane| 4 * (lane % Self::IN_WORD));
        let mask = b.constants(&[Constant::literal(Ty::U32, 0xf)]);
        let mask = b.load(Source::Splat(mask, 4)).into();
        let upper_lanes = (lanes > Self::IN_WORD).then(|| {
            let marked = by_lane(b, |lane| 0xf * (lane / Self::IN_WORD));
            b.compute(Op::Compare(Comparison::Eq, Ty::U32), Ty::Bool, &[marked, mask]).into()
        });
        Self { shifts, mask, upper_lanes }
    }

    fn unpack(&self, b: &mut Builder, address: Address, bytes: usize) -> Source {
        let mut words = Source::Splat(address, bytes.min(4));
        if let Some(upper) = self.upper_lanes {
            let second = Source::Splat(address.plus(4), 4);
            words = b.compute(Op::Select, Ty::U32, &[upper, second, words]).into();
        }
        let shifted = b.compute(Op::Shr, Ty::U32, &[words, self.shifts]);
        b.compute(Op::And, Ty::U32, &[shifted.into(), self.mask]).into()
    }
}

impl<'f> RowReader<'f> {
    pub fn new(b: &mut Builder, form: &'f RowForm, args: Reg, vectors: usize) -> Self {
        let (field, lanes) = (ARGS.at(args), b.target().lanes(4));
        let nibbles = form.has_nibbles.then(|| Nibbles::new(b, lanes));
        Self {
            form,
            vectors,
            lanes,
            elements: b.scalar(field("elements")),
            to_last: (vectors > 1).then(|| b.scalar(field("to_last"))),
            to_fields: (!form.fields.is_empty()).then(|| b.scalar(field("to_fields"))),
            nibbles,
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

    pub fn prefetch(&self, b: &mut Builder, start: Reg, straddles: Int) {
        let locality = Locality::of_indexed_rows(b.target());
        let lines = (self.vectors * self.vector_bytes()).div_ceil(CACHE_LINE);
        (0..lines).for_each(|line| b.prefetch(start.at(line * CACHE_LINE), locality));
        let (last, within) = (self.vector(start, self.vectors - 1), b.label());
        b.branch(straddles, Condition::Equal, 0, within);
        b.prefetch(last.plus(self.vector_bytes() - 1), locality);
        b.place(within);
        if self.to_fields.is_some() {
            let bytes = self.form.field_offset(self.form.fields.len());
            b.prefetch(self.fields(start).plus(bytes - 1), locality);
        }
    }

    /// As they lie in memory, but for nibbles, which come in lanes.
    pub fn read(&self, b: &mut Builder, start: Reg, vector: usize) -> Source {
        let address = self.vector(start, vector);
        match &self.nibbles {
            Some(nibbles) => nibbles.unpack(b, address, self.vector_bytes()),
            None => Source::Run(Run {
                address,
                element_bytes: self.form.element.bytes(),
                elements: self.lanes,
                tail: None,
            }),
        }
    }
}
