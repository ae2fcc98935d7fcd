//! Checks a batch's indices and sorts its positions by row. None of this depends on the rule.
//!
//! Keys are distinct, so a key's place in sorted order is the number of smaller keys, and no
//! thread waits for another's result.

use std::fmt::Display;

use super::{KEY_BYTES, THREADS};
use crate::graph::Ty;
use crate::graph::lists::MapEach;
use crate::ptx::cast::cast;
use crate::ptx::code::Code;
use crate::ptx::reg::{Class, Reg};

/// The indices and offsets of a batch, which are `i32` or `i64`.
#[derive(Clone, Copy)]
pub struct Batch<'c> {
    pub count: Reg<'c>,
    /// The rows of the tables. Keys with this for their row are skipped.
    pub rows: Reg<'c>,
    pub shift: Reg<'c>,
    /// Zero, or the offsets' address.
    pub offsets: Reg<'c>,
    pub bags: Reg<'c>,
    /// For each position, its bag as a `u64`. Unused without offsets.
    pub bag_of: Reg<'c>,
    /// Zero, or the address of a `u64` for each offset that starts as zero and comes to count the
    /// bag's indices, padding aside.
    pub bag_sizes: Reg<'c>,
    /// The address of a word that starts as zero. The first fault raises it: a bad index to the
    /// number of positions from it on, and a bad offset to `count` plus the offsets from it on.
    pub undone: Reg<'c>,
    pub keys: Reg<'c>,
    indices: Reg<'c>,
    index_bytes: Reg<'c>,
}

impl<'c> Batch<'c> {
    pub fn parameters(code: &'c Code) -> Self {
        Self {
            count: code.parameter("count"),
            rows: code.parameter("rows"),
            shift: code.parameter("shift").narrow(),
            indices: code.parameter("indices"),
            index_bytes: code.parameter("index_bytes"),
            offsets: code.parameter("offsets"),
            bags: code.parameter("bags"),
            bag_of: code.parameter("bag_of"),
            bag_sizes: code.parameter("bag_sizes"),
            undone: code.parameter("undone"),
            keys: code.parameter("keys"),
        }
    }

    /// The key in `slot`, or past the end one that is greater than any.
    pub fn key(self, slot: Reg<'c>) -> Reg<'c> {
        let (key, address) = (no_key(slot.code()), self.keys + slot * KEY_BYTES);
        slot.code().guarded(slot.lt(self.count), || address.global().load_into(Ty::U64, &[key]));
        key
    }

    /// The index or offset that `undone` blames.
    pub fn culprit(self, undone: Reg<'c>) -> Reg<'c> {
        let is_offset = self.count.lt(undone);
        let end = is_offset.select(self.count + self.bags + 1, self.count);
        self.integer(is_offset.select(self.offsets, self.indices), end - undone)
    }

    /// Extended by its sign, so that a negative one is beyond any table.
    fn integer(self, array: Reg<'c>, at: Reg<'c>) -> Reg<'c> {
        let (code, address) = (at.code(), (array + at * self.index_bytes).global());
        let value = code.fresh(Class::B64);
        code.either(
            self.index_bytes.eq(Ty::I64.bytes()),
            || address.load_into(Ty::I64, &[value]),
            || value.set(cast(address.load(Ty::I32), Ty::I32, Ty::I64)),
        );
        value
    }

    fn blame(self, undone: Reg<'c>) {
        reduce("max", self.undone, undone);
    }
}

pub fn scan(code: &Code) {
    let batch = Batch::parameters(code);
    let [pads, padding] = ["pads", "padding"].map_each(|name| code.parameter(name));
    let position = code.thread_in_grid();
    let has_bags = batch.offsets.ne(0);
    code.when(has_bags & batch.bags.ge(position), || check_offset(batch, position));

    let (key, exists) = (no_key(code), position.lt(batch.count));
    code.when(exists, || {
        let index = batch.integer(batch.indices, position);
        let is_padding = pads.ne(0) & index.eq(padding);
        code.when(!is_padding & index.ge(batch.rows), || batch.blame(batch.count - position));
        code.when(has_bags & !is_padding, || join_bag(batch, position));
        key.set(is_padding.select(batch.rows, index.min(batch.rows)) << batch.shift | position);
    });

    code.comment("Sort the block's keys");
    let (thread, shared) = (code.value(Class::B32, "%tid.x"), code.value(Class::B32, "block_keys"));
    (shared + thread * KEY_BYTES).shared().store(Ty::U64, &[key]);
    code.barrier();
    code.return_if(!exists);
    let rank = code.value(Class::B32, 0);
    const AT_ONCE: usize = 8;
    code.for_each(shared, shared + THREADS * KEY_BYTES, AT_ONCE * KEY_BYTES, |others| {
        for at in 0..AT_ONCE {
            let is_smaller = others.shared().plus(at * KEY_BYTES).load(Ty::U64).lt(key);
            rank.set(is_smaller.select(rank + 1, rank));
        }
    });
    let slot = position - thread.wide() + rank.wide();
    (batch.keys + slot * KEY_BYTES).global().store(Ty::U64, &[key]);
}

/// The offsets must rise from 0 to `count`.
fn check_offset<'c>(batch: Batch<'c>, at: Reg<'c>) {
    let (Batch { count, bags, offsets, .. }, is_first) = (batch, at.eq(0));
    let own = batch.integer(offsets, at);
    let previous = batch.integer(offsets, is_first.select(at, at - 1));
    let is_misplaced = (is_first & own.ne(0)) | (at.eq(bags) & own.ne(count));
    at.code().when(is_misplaced | own.lt(previous) | count.lt(own), || {
        batch.blame(count + bags + 1 - at);
    });
}

/// Whatever the offsets hold, the bag found exists if any does.
fn join_bag<'c>(batch: Batch<'c>, position: Reg<'c>) {
    let code = position.code();
    let ends_before = |bag| position.ge(batch.integer(batch.offsets, bag + 1));
    let last = batch.bags - batch.bags.min(1);
    let bag = partition_point(code.value(Class::B64, 0), last, ends_before);
    (batch.bag_of + position * KEY_BYTES).global().store(Ty::U64, &[bag]);
    code.when(batch.bag_sizes.ne(0), || reduce("add", batch.bag_sizes + bag * KEY_BYTES, 1));
}

fn reduce(operation: &str, address: Reg, value: impl Display) {
    address.code().emit(&format!("red.global.{operation}.u64"), &[&format!("[{address}]"), &value]);
}

/// `from` has sorted runs of `run` keys, a power of two, and `to` gets runs twice as long.
pub fn merge(code: &Code) {
    let [count, run, from, to] = ["count", "run", "from", "to"].map(|name| code.parameter(name));
    let slot = code.thread_in_grid();
    code.return_if(slot.ge(count));
    let key_in = |slot| (from + Reg::wide(slot) * KEY_BYTES).global().load(Ty::U64);
    let key = key_in(slot);
    let other_run = ((slot & !(run - 1)) ^ run).min(count);
    let end = (other_run + run).min(count);
    let smaller = partition_point(other_run, end, |other| key_in(other).lt(key)) - other_run;
    (to + ((slot & !run) + smaller) * KEY_BYTES).global().store(Ty::U64, &[key]);
}

/// The first number in `start..end` that is not `before` the point, or `end`.
fn partition_point<'c>(
    start: Reg<'c>,
    end: Reg<'c>,
    before: impl FnOnce(Reg<'c>) -> Reg<'c>,
) -> Reg<'c> {
    let (low, high) = (start.copy(), end.copy());
    start.code().repeat_while(
        || low.lt(high),
        || {
            let middle = (low + high) >> 1;
            let is_before = before(middle);
            low.set(is_before.select(middle + 1, low));
            high.set(is_before.select(high, middle));
        },
    );
    low
}

fn no_key(code: &Code) -> Reg<'_> {
    code.value(Class::B64, format!("{:#x}", u64::MAX))
}
