//! The module that applies one rule to the indexed rows of tables.
//!
//! Duplicates must apply in order, so the batch is sorted first. Each position becomes the key
//! `index << shift | position`, and the positions of one row are then neighbours, in order.
//! Every parameter is a 64-bit word, and blocks have [`THREADS`] threads.
//!
//! | Entry | Threads | Does |
//! |---|---|---|
//! | `scan` | One for each position and each offset | Checks indices and offsets; sorts each block's keys |
//! | `merge` | One for each key | Merges sorted runs in pairs |
//! | `update` | 16 for each key | Applies the rule, up to the first bad index |
//! | `update16`, `update32`, .. | 16 for each key | The same, unrolled, for widths that round up to that |

mod order;
mod pass;
mod update;

use super::code::Code;
use super::module::{HEADER, Module};
use crate::graph::Graph;
use crate::graph::lists::{Collect, sort_by_key};
use crate::schedule::rows::rule::{Rule, SUM_LANES};

const THREADS: usize = 256;
const KEY_BYTES: usize = 8;

/// Those of `block_sizes` that fit the registers get an unrolled entry.
pub fn module(rule: &Rule, block_sizes: &[usize]) -> Module {
    let rule = &if rule.fast_math { rule.rewritten(Graph::fuse) } else { rule.clone() };
    let per_lane = |width: &usize| width.div_ceil(SUM_LANES);
    let fits = |width: &usize| pass::fits_registers(rule, per_lane(width));
    let widths = block_sizes.iter().copied().filter(fits).collect_vec();
    let mut parts = vec![
        HEADER.into(),
        format!(".shared .align 16 .b8 block_keys[{}];\n", THREADS * KEY_BYTES),
        entry("scan", order::scan),
        entry("merge", order::merge),
        entry("update", |code| update::update(code, rule, None)),
    ];
    let mut lengths = widths.iter().map(per_lane).collect_vec();
    sort_by_key(&mut lengths, |&length| length);
    lengths.dedup();
    for length in lengths {
        let name = format!("update{}", length * SUM_LANES);
        parts.push(entry(&name, |code| update::update(code, rule, Some(length))));
    }
    let threads = [THREADS / SUM_LANES, SUM_LANES];
    Module { text: parts.join("\n"), threads, block_sizes: widths, ..Module::default() }
}

fn entry(name: &str, body: impl FnOnce(&Code)) -> String {
    let code = Code::default();
    body(&code);
    // Left to choose how many blocks share a multiprocessor, `ptxas` spills to fit one more.
    code.finish_entry(name, THREADS, 1)
}
