//! The pass that stores a row's new elements, and prefetches the upcoming row of each table.

use super::pass::Pass;
use super::{Position, RowLoop};
use crate::graph::lists::Collect;
use crate::ir::{Address, Condition, Inst, Int, IntOp, Locality, Reg};
use crate::schedule::rows::piece::Piece;
use crate::schedule::rows::rule::Role;
use crate::schedule::rows::walk::Span;
use crate::target::Isa;

/// A row no longer than this lies in one cache line, in a table aligned as allocators do.
const ALLOCATOR_ALIGNMENT: usize = 16;

pub(super) struct Writer<'a> {
    pub pass: Pass<'a>,
    /// The parameters that are tables, written or not.
    tables: Vec<usize>,
    position: Position,
}

impl<'a> Writer<'a> {
    /// `None` if the rule has no table of rows.
    pub fn new(rows: &mut RowLoop<'a, '_>, piece: &'a Piece, position: Position) -> Option<Self> {
        let operands = &rows.plan.rule.operands;
        let tables = (0..rows.plan.rule.parameters())
            .filter(|&at| operands[at].role == Role::Table)
            .collect_vec();
        if tables.is_empty() {
            return None;
        }
        let pass = Pass::new(rows, (piece, rows.constants.clone()), position, &tables);
        let writer = Self { pass, tables, position };
        writer.prefetch_last_byte(rows);
        Some(writer)
    }

    /// A short span gets short vectors.
    pub fn write(&self, rows: &mut RowLoop, block: &[Span]) {
        let writes = rows.plan.rule.writes_to(Role::Table);
        rows.b
            .push(Inst::VectorBytes(rows.plan.target.narrowed(4 * block[0].elements).vector_bytes));
        for spans in block.chunks(self.pass.side_by_side) {
            for &span in spans {
                for &table in &self.tables {
                    let bytes = rows.plan.rule.operands[table].ty.bytes();
                    let distance = self.position.in_table(bytes).to_upcoming;
                    if span.starts_line(bytes) {
                        self.prefetch(rows, table, span, distance, 0);
                    }
                    // On x86 a masked load waits for every line under its vector, even one with none of its lanes.
                    if span.tail.is_some() && rows.plan.target.isa != Isa::Neon {
                        self.prefetch(
                            rows,
                            table,
                            span,
                            distance,
                            (span.elements * bytes - 1) as i64,
                        );
                    }
                }
            }
            // Every load comes before the first store, which may be to the same table.
            for (span, values) in spans.iter().zip(self.pass.evaluate(rows, spans)) {
                for (&(table, _), value) in writes.iter().zip(values) {
                    let run = self.pass.run(rows, table, *span);
                    rows.b.store(run, value.into());
                }
            }
        }
    }

    /// A row that does not start a cache line reaches into one more. One that does is spared the
    /// second prefetch of its last line, which would miss the TLB again.
    fn prefetch_last_byte(&self, rows: &mut RowLoop) {
        let (plan, start) = (rows.plan, Span { first: 0, elements: 0, tail: None });
        let bytes = |table: usize| plan.rule.operands[table].ty.bytes();
        let is_within_line = |&table: &usize| {
            plan.width.is_some_and(|width| ALLOCATOR_ALIGNMENT.is_multiple_of(width * bytes(table)))
        };
        if self.tables.iter().all(is_within_line) {
            return;
        }
        let (straddles, done) = (rows.field("straddles"), rows.b.label());
        rows.b.branch(straddles, Condition::Equal, 0, done);
        for tables in self.tables.chunk_by(|&one, &next| bytes(one) == bytes(next)) {
            let to_upcoming = self.position.in_table(bytes(tables[0])).to_upcoming;
            let (distance, offset) = match rows.row_bytes(bytes(tables[0])) {
                Int::Imm(length) => (to_upcoming, length - 1),
                length => (rows.b.int(IntOp::Add, to_upcoming, length), -1),
            };
            tables.iter().for_each(|&table| self.prefetch(rows, table, start, distance, offset));
        }
        rows.b.place(done);
    }

    fn prefetch(&self, rows: &mut RowLoop, table: usize, span: Span, distance: Reg, offset: i64) {
        let own = self.pass.run(rows, table, span).address;
        let upcoming = Address { index: Some((distance, 1)), offset: own.offset + offset, ..own };
        rows.b.prefetch(upcoming, Locality::of_indexed_rows(rows.b.target()));
    }
}
