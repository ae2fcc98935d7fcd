//! The pass that stores a row's new elements, and prefetches the upcoming row of each table.

use super::pass::Pass;
use super::plan::Piece;
use super::walk::Span;
use super::{Position, RowLoop, locality};
use crate::ir::{Address, Condition, Inst, IntOp, Reg};
use crate::schedule::CACHE_LINE;
use crate::schedule::rule::Role;

/// A row no longer than this lies in one cache line, in a table aligned as allocators do.
const ALLOCATOR_ALIGNMENT: usize = 16;

pub(super) struct Writer<'a> {
    pub pass: Pass<'a>,
    /// The operands that are tables, written or not.
    tables: Vec<usize>,
    to_upcoming: Reg,
}

impl<'a> Writer<'a> {
    /// `None` if the rule has no table of rows.
    pub fn new(rows: &mut RowLoop, piece: &'a Piece, position: Position) -> Option<Self> {
        let operands = &rows.plan.rule.operands;
        let tables: Vec<usize> =
            (0..operands.len()).filter(|&at| operands[at].role == Role::Table).collect();
        if tables.is_empty() {
            return None;
        }
        let pass = Pass::new(rows, piece, position, &tables);
        let writer = Self { pass, tables, to_upcoming: position.to_upcoming };
        writer.prefetch_last_byte(rows);
        Some(writer)
    }

    /// A short span gets short vectors.
    pub fn write(&self, rows: &mut RowLoop, block: &[Span]) {
        let writes = rows.plan.rule.writes_to(Role::Table);
        rows.b
            .push(Inst::VectorBytes(rows.plan.target.narrowed(4 * block[0].elements).vector_bytes));
        for spans in block.chunks(self.pass.side_by_side) {
            for span in spans.iter().filter(|span| (4 * span.first).is_multiple_of(CACHE_LINE)) {
                self.prefetch(rows, self.to_upcoming, 4 * span.first as i64);
            }
            // Every load comes before the first store, which may be to the same table.
            for (span, values) in spans.iter().zip(self.pass.evaluate(rows, spans)) {
                for (&(table, _), value) in writes.iter().zip(values) {
                    let address = self.pass.address(rows, table).plus(4 * span.first);
                    rows.b.store(span.at(address), value.into());
                }
            }
        }
    }

    /// A row that does not start a cache line reaches into one more. One that does is spared the
    /// second prefetch of its last line, which would miss the TLB again.
    fn prefetch_last_byte(&self, rows: &mut RowLoop) {
        let row_bytes = rows.plan.width.map(|width| 4 * width);
        if row_bytes.is_some_and(|bytes| ALLOCATOR_ALIGNMENT.is_multiple_of(bytes)) {
            return;
        }
        let (straddles, done) = (rows.b.scalar(rows.field("straddles")), rows.b.label());
        rows.b.branch(straddles, Condition::Equal, 0, done);
        if let Some(bytes) = row_bytes {
            self.prefetch(rows, self.to_upcoming, bytes as i64 - 1);
        } else {
            let to_end = rows.b.int(IntOp::Add, self.to_upcoming, rows.field("row_bytes"));
            self.prefetch(rows, to_end, -1);
        }
        rows.b.place(done);
    }

    fn prefetch(&self, rows: &mut RowLoop, distance: Reg, offset: i64) {
        for &table in &self.tables {
            let upcoming = self.pass.address(rows, table).base.indexed(distance, 1);
            let locality = locality(rows.plan.rule.operands[table].is_mutable);
            rows.b.prefetch(Address { offset, ..upcoming }, locality);
        }
    }
}
