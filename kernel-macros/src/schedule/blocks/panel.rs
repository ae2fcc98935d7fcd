//! Walks down a panel a segment at a time, and brings its codes and fields into registers.

use super::codes::{Codes, TABLE};
use super::form::Form;
use super::join::{FIELDS, Join};
use super::{ARGS, Program, vector_at};
use crate::graph::lists::Collect;
use crate::graph::{Id, Op};
use crate::ir::{Builder, Condition, Constant, Inst, IntOp, Locality, Reg, Run, Source, Values};
use crate::schedule::CACHE_LINE;

/// The current segment of a panel, and its block.
#[derive(Clone, Copy)]
pub struct Segment<'f> {
    form: &'f Form,
    /// The registers that span the panel's columns.
    vectors: usize,
    start: Reg,
    block: Option<Reg>,
}

pub fn each_segment<'f>(
    b: &mut Builder,
    args: Reg,
    &Program { ref form, vectors, .. }: &'f Program,
    body: impl FnOnce(&mut Builder, Segment<'f>),
) {
    let (field, columns) = (ARGS.at(args), vectors * b.target().lanes(4));
    let [start, left] = ["segment", "segments"].map(|name| b.scalar(field(name)));
    let block =
        (form.block_bytes() > 0).then(|| ["block", "left_in_block"].map(|it| b.scalar(field(it))));
    b.push(Inst::Align);
    b.repeat(left, |b| {
        body(b, Segment { form, vectors, start, block: block.map(|[block, _]| block) });
        b.advance(start, columns * form.segment_bytes());
        if let Some([block, left_in_block]) = block {
            let same_block = b.label();
            b.subtract(left_in_block, 1);
            b.branch(left_in_block, Condition::NotEqual, 0, same_block);
            b.push(Inst::Set { dst: block, value: start.into() });
            b.advance(start, columns * form.block_bytes());
            b.push(Inst::Set { dst: left_in_block, value: field("block_segments").into() });
            b.place(same_block);
        }
    });
}

impl Segment<'_> {
    /// Visits this segment of each panel in turn.
    pub fn each_panel(self, b: &mut Builder, args: Reg, body: impl FnOnce(&mut Builder, Self)) {
        let field = ARGS.at(args);
        let (start, block) = (b.scalar(self.start), self.block.map(|block| b.scalar(block)));
        let left = b.scalar(field("panels"));
        b.repeat(left, |b| {
            body(b, Self { start, block, ..self });
            block.into_iter().chain([start]).for_each(|it| b.advance(it, field("panel_stride")));
        });
    }

    /// What is prefetched into L2 is brought on into L1 a segment ahead.
    pub fn prefetch(self, b: &mut Builder, args: Reg, locality: Locality) {
        let ahead = ARGS.at(args)("ahead");
        let bytes = self.vectors * b.target().lanes(4) * self.form.segment_bytes();
        let prefetch = |b: &mut Builder| {
            // The next panel follows, so this runs on into it.
            let upcoming = b.int(IntOp::Add, self.start, ahead);
            for line in (0..bytes).step_by(CACHE_LINE) {
                b.prefetch(upcoming.at(line), locality);
                if locality == Locality::L2 {
                    b.prefetch(self.start.at(bytes + line), Locality::L1);
                }
            }
        };
        // With nothing to fetch ahead, touching the segment's own lines in order still helps the
        // hardware, if the fields of blocks break the stride.
        match self.block {
            None => b.when(ahead, prefetch),
            Some(_) => prefetch(b),
        }
    }

    /// One vector's elements of something that has `before` bytes ahead of it for each column.
    fn run(self, b: &Builder, base: Reg, before: usize, [vector, bytes]: [usize; 2]) -> Run {
        let lanes = b.target().lanes(4);
        let address = base.at(lanes * (self.vectors * before + vector * bytes));
        Run { address, element_bytes: bytes, elements: lanes, tail: None }
    }

    /// The operands of one word. `values` are of the codes' graph, for this vector.
    pub fn word(
        self,
        b: &mut Builder,
        (codes, values): (&Codes, &mut Values),
        [vector, word]: [usize; 2],
    ) -> Vec<Source> {
        for id in codes.graph.depth_first(&codes.words[word], |id| values.has(id)) {
            match codes.graph[id].op {
                Op::Input(TABLE) => load_table(b, codes, values, id),
                Op::Input(stored) => {
                    let run = self.run(b, self.start, 4 * stored, [vector, 4]);
                    values.bind(id, b.load(Source::Run(run)));
                }
                _ => {}
            }
        }
        codes.words[word].iter().map(|&operand| b.evaluate(values, operand)).collect_vec()
    }

    /// Computes what depends only on the fields of the block or, if one is given, of a group too.
    pub fn hold_terms(
        self,
        b: &mut Builder,
        (join, values): (&Join, &mut Values),
        vector: usize,
        group: Option<usize>,
    ) {
        for (at, field) in self.form.fields.iter().enumerate() {
            let Some(id) = join.input(FIELDS + at) else { continue };
            if field.is_per_block == group.is_none() {
                let base = self.block.filter(|_| field.is_per_block).unwrap_or(self.start);
                let before = self.form.field_start(at, group.unwrap_or(0));
                values.bind(id, Source::Run(self.run(b, base, before, [vector, field.ty.bytes()])));
            }
        }
        b.hold(values, if group.is_some() { &join.of_group } else { &join.of_block });
    }
}

/// Brings into registers the masks and the table that unpacking uses at least so many times.
pub fn hold_masks(b: &mut Builder, codes: &Codes, values: &mut Values, fewest_uses: usize) {
    let nodes = codes.graph.reachable(&codes.operands());
    for &id in &nodes {
        let uses = || nodes.iter().filter(|&&user| codes.graph[user].args.contains(&id)).count();
        match codes.graph[id].op {
            Op::Input(TABLE) if !values.has(id) => load_table(b, codes, values, id),
            Op::Literal(_) if uses() >= fewest_uses => b.hold(values, &[id]),
            _ => {}
        }
    }
}

fn load_table(b: &mut Builder, codes: &Codes, values: &mut Values, id: Id) {
    let table = codes.table.expect("only a table is looked up");
    let words = table.as_chunks().0.iter().map(|&bytes| Constant::Bits(u64::from_le_bytes(bytes)));
    let repeated: Vec<_> = words.cycle().take(b.target().lanes(8)).collect_vec();
    let address = b.constants(&repeated);
    values.bind(id, b.load(Source::Run(vector_at(b, address))));
}
