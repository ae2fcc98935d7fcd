//! Moves the accumulators from and to C.
//!
//! They pass through shared memory a patch at a time, where one rolled loop meets them in C's
//! order. So accesses coalesce in either layout, and the epilogue is called from one place.

use super::tiling::{THREADS, Tiling};
use super::{Matrix, Span};
use crate::graph::lists::MapEach;
use crate::graph::{Comparison, Op, Ty};
use crate::ptx::code::Address;
use crate::ptx::epilogue::{self, Element};
use crate::ptx::reg::{Class, Reg, word};
use crate::ptx::scalar::{compare, from_word, literal, operation};

pub struct Output<'c> {
    pub c: Matrix<'c>,
    pub spans: [Span<'c>; 2],
    pub tiling: Tiling,
    pub scratch: Reg<'c>,
    pub thread: Reg<'c>,
}

impl<'c> Output<'c> {
    /// Sets the accumulators to C, and those outside C to zero.
    pub fn read(&self, accumulators: &[Reg<'c>]) {
        let (code, ty) = (self.thread.code(), self.tiling.accumulator);
        code.comment("Start from C");
        self.each_patch(|patch| {
            self.each_element(patch, |slot, exists, element| {
                let value = literal(code, ty, 0);
                code.when(exists, || value.set(epilogue::call_read(element.address, ty)));
                slot.store(word(ty), &[value]);
            });
            code.barrier();
            self.each_own(patch, accumulators, |slot, own| slot.load_into(word(ty), &[own]));
            code.barrier();
        });
    }

    /// Hands `alpha * accumulator + beta * C` to the epilogue.
    pub fn write(&self, accumulators: &[Reg<'c>], scales: [Reg<'c>; 2], operands: Vec<Reg<'c>>) {
        let (code, ty) = (self.thread.code(), self.tiling.accumulator);
        code.comment("Finish");
        let scales = scales.map_each(|scale| from_word(scale, ty));
        self.each_patch(|patch| {
            code.barrier();
            self.each_own(patch, accumulators, |slot, own| slot.store(word(ty), &[own]));
            code.barrier();
            self.each_element(patch, |slot, exists, element| {
                code.when(exists, || {
                    let value = scale(slot.load(word(ty)), ty, scales, element.address);
                    epilogue::call_write(value, element, &operands);
                });
            });
        });
    }

    /// A patch holds one run of rows by one run of columns from every thread.
    fn each_patch(&self, body: impl FnOnce(Reg<'c>)) {
        let (code, [rows, columns]) = (self.thread.code(), self.tiling.axes);
        code.for_each(code.value(Class::B32, 0), rows.runs() * columns.runs(), 1, body);
    }

    /// Visits the thread's accumulators in `patch`, each with its slot.
    fn each_own(&self, patch: Reg, accumulators: &[Reg<'c>], body: impl Fn(Address, Reg<'c>)) {
        let [rows, columns] = self.tiling.axes;
        let first =
            self.slot(self.spans[0].place * rows.run(), self.spans[1].place * columns.run());
        let (pitch, bytes) = (self.tiling.patch_pitch(), word(self.tiling.accumulator).bytes());
        for index in 0..rows.runs() * columns.runs() {
            let top = index / columns.runs() * rows.run();
            let left = index % columns.runs() * columns.run();
            patch.code().guarded(patch.eq(index), || {
                for (i, j) in (0..rows.run()).flat_map(|i| (0..columns.run()).map(move |j| (i, j)))
                {
                    let own = accumulators[(top + i) * columns.per_thread + left + j];
                    body(first.plus(i * pitch + j * bytes), own);
                }
            });
        }
    }

    /// Shares out the elements of `patch`, each with its slot and whether C has it.
    fn each_element(&self, patch: Reg<'c>, body: impl FnOnce(Address, Reg<'c>, Element<'c>)) {
        let ([height, width], across) = (self.tiling.patch(), self.tiling.axes[1].runs());
        let [row_stride, column_stride] =
            self.c.strides.map_each(|stride| stride.apply("abs.s64", &[]));
        let by_columns = row_stride.lt(column_stride);
        let (top, left) = (patch / across * height, patch % across * width);
        patch.code().for_each(self.thread, height * width, THREADS, |index| {
            let i = by_columns.select(index % height, index / width);
            let j = by_columns.select(index / height, index % width);
            let (row, column) = (top + i, left + j);
            let exists = row.lt(self.spans[0].count) & column.lt(self.spans[1].count);
            let (row, column) =
                (self.spans[0].first + row.wide(), self.spans[1].first + column.wide());
            body(self.slot(i, j), exists, Element { address: self.c.at(row, column), row, column });
        });
    }

    fn slot(&self, row: Reg<'c>, column: Reg<'c>) -> Address<'c> {
        let bytes = word(self.tiling.accumulator).bytes();
        (self.scratch + row * self.tiling.patch_pitch() + column * bytes).shared()
    }
}

/// `alpha * fold`, and unless beta is zero, plus `beta * C`.
fn scale<'c>(fold: Reg<'c>, ty: Ty, [alpha, beta]: [Reg<'c>; 2], c: Reg<'c>) -> Reg<'c> {
    let code = fold.code();
    let value = operation(Op::Mul, ty, &[alpha, fold]);
    code.when(compare(Comparison::Ne, ty, beta, literal(code, ty, 0)), || {
        let kept = operation(Op::Mul, ty, &[beta, epilogue::call_read(c, ty)]);
        value.set(operation(Op::Add, ty, &[value, kept]));
    });
    value
}
