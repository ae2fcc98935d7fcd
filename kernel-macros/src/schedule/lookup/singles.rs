//! Decodes the rows of bags that have one index each. With no sums to hold, it takes each row whole.

use super::row::RowReader;
use super::{ACC, ARGS, ELEMENT, RowForm, Step, find};
use crate::graph::lists::MapEach;
use crate::graph::{Op, Ty};
use crate::ir::{Address, Builder, Class, Condition, Inst, Int, Locality, Pool, Routine, Run};
use crate::schedule::CACHE_LINE;
use crate::target::Target;

const UNROLLED: usize = 4;

pub fn schedule(
    form: &RowForm,
    step: &Step,
    holds_constants: bool,
    target: Target,
    pool: &mut Pool,
) -> Routine {
    let (mut builder, [args]) = Builder::new(target.narrowed(step.vector_bytes), pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let result = step.result(UNROLLED);
    let (mut values, row) =
        (step.constants(b, result, holds_constants), RowReader::new(b, form, args, 1));
    step.input(ACC).inspect(|&id| values.bind(id, b.compute(Op::Literal(0), Ty::F32, &[])));
    let item = |b: &mut Builder, list: [Int; 2], offset| {
        let (item, offset) = (b.reg(Class::Scalar), b.scalar(field(offset)));
        find(b, item, list, offset.at(0));
        item
    };
    let indices = ["indices", "step"].map_each(|name| field(name).into());
    let [cursor, end] = ["offsets", "last_offset"].map_each(|offset| item(b, indices, offset));
    let weights = step.is_weighted.then(|| item(b, [field("weights").into(), 4.into()], "offsets"));
    let [sums, pitch, ahead] = ["sums", "pitch", "ahead"].map_each(|name| b.scalar(field(name)));
    let locate = |b: &mut Builder, index| {
        let start = b.reg(Class::Scalar);
        find(b, start, [row.elements.into(), pitch.into()], index);
        start
    };

    b.push(Inst::Align);
    let each_row = b.here();
    let [start, to_upcoming] =
        [cursor.at(0), cursor.indexed(ahead, 1)].map_each(|index| locate(b, index));
    b.when(field("straddles"), |b| {
        let (bytes, fields) = (b.scalar(field("to_fields")), form.field_offset(form.fields.len()));
        b.prefetch(
            Address { offset: fields as i64 - 1, ..to_upcoming.indexed(bytes, 1) },
            Locality::L1,
        );
    });
    b.subtract(to_upcoming, start);
    row.bind_scalars((step, &mut values), start, weights);
    b.hold(&mut values, &step.graph.frontier(result, !(1 << ELEMENT)));
    let (to, left) = (b.scalar(sums), b.scalar(field("to_last")));
    let decode = |b: &mut Builder, vectors: usize| {
        for at in 0..vectors {
            if (at * row.vector_bytes()).is_multiple_of(CACHE_LINE) {
                b.prefetch(
                    start.indexed(to_upcoming, 1).plus(at * row.vector_bytes()),
                    Locality::L1,
                );
            }
            let mut values = values.clone();
            step.input(ELEMENT).inspect(|&id| values.bind(id, row.read(b, start, at)));
            let (address, value) = (to.at(4 * row.lanes * at), b.evaluate(&mut values, result));
            b.store(Run { address, element_bytes: 4, elements: row.lanes, tail: None }, value);
        }
        b.advance(start, vectors * row.vector_bytes());
        b.advance(to, 4 * row.lanes * vectors);
    };
    // A block may end with the last vector, but a single one must start before it.
    let (vector_bytes, decoded) = (row.vector_bytes(), b.label());
    for vectors in [UNROLLED, UNROLLED / 2, 1] {
        let (too_few, least) = (b.label(), ((vectors - 1) * vector_bytes).max(1));
        b.branch(left, Condition::Less, least, too_few);
        let again = b.here();
        decode(b, vectors);
        b.subtract(left, vectors * vector_bytes);
        if vectors == UNROLLED {
            b.branch(left, Condition::AtLeast, least, again);
        }
        b.branch(left, Condition::Equal, Int::Imm(-(vector_bytes as i64)), decoded);
        b.place(too_few);
    }
    // What is left is zero or negative: the way back to the last vector.
    b.advance(start, left);
    b.multiply(left, row.widening());
    b.advance(to, left);
    decode(b, 1);

    b.place(decoded);
    weights.inspect(|&weights| b.advance(weights, 4));
    b.advance(sums, field("stride"));
    b.advance(cursor, field("step"));
    b.branch(cursor, Condition::NotEqual, end, each_row);
    builder.finish()
}
