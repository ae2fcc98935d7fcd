//! The stock products that need no assembly of their own. Each function has its portable variant,
//! and borrows the others from the tables that are compiled in full.

use std::sync::LazyLock;

use kernel_runtime::private::{Format, KernelSet, with_kernels};

use super::{bf16_bf16, f16_f16, i8_i8, i16_i16, sgemm, u8_i8};
use crate::{Number, Table, bf16, f16, microkernel};

#[microkernel(fast_math, isa = "portable")]
fn f32_f16(acc: f32, a: f32, b: f16) -> f32 {
    a.mul_add(b.to_f32(), acc)
}

#[microkernel(fast_math, isa = "portable")]
fn f16_f32(acc: f32, a: f16, b: f32) -> f32 {
    a.to_f32().mul_add(b, acc)
}

#[microkernel(fast_math, isa = "portable")]
fn f32_bf16(acc: f32, a: f32, b: bf16) -> f32 {
    a.mul_add(b.to_f32(), acc)
}

#[microkernel(fast_math, isa = "portable")]
fn bf16_f32(acc: f32, a: bf16, b: f32) -> f32 {
    a.to_f32().mul_add(b, acc)
}

#[microkernel(isa = "portable")]
fn i8_u8(acc: i32, a: i8, b: u8) -> i32 {
    acc.wrapping_add(i32::from(a) * i32::from(b))
}

pub type Borrowed<A, B, Acc = f32> = LazyLock<Table<A, B, Acc>>;

pub static I8_U8: Borrowed<i8, u8, i32> = LazyLock::new(|| {
    let [unsigned, signed] = KernelSet::both(u8_i8::TABLE);
    // SAFETY: it is the same product, with A and B in each other's places.
    unsafe { with_kernels(i8_u8::TABLE, [signed, unsigned]) }
});

// These keep their halves narrow in memory, and convert them each time that they are loaded.
pub static F32_F16: Borrowed<f32, f16> = LazyLock::new(|| half_b(f32_f16::TABLE, f16_f16::TABLE));
pub static F16_F32: Borrowed<f16, f32> = LazyLock::new(|| half_a(f16_f32::TABLE, f16_f16::TABLE));
pub static F32_BF16: Borrowed<f32, bf16> =
    LazyLock::new(|| half_b(f32_bf16::TABLE, bf16_bf16::TABLE));
pub static BF16_F32: Borrowed<bf16, f32> =
    LazyLock::new(|| half_a(bf16_f32::TABLE, bf16_bf16::TABLE));

// These convert them once, when they are packed.
pub static WIDE_F16_F16: Borrowed<f16, f16> = LazyLock::new(|| wide(f16_f16::TABLE));
pub static WIDE_BF16_BF16: Borrowed<bf16, bf16> = LazyLock::new(|| wide(bf16_bf16::TABLE));
pub static WIDE_F32_F16: Borrowed<f32, f16> = LazyLock::new(|| wide(f32_f16::TABLE));
pub static WIDE_F16_F32: Borrowed<f16, f32> = LazyLock::new(|| wide(f16_f32::TABLE));
pub static WIDE_F32_BF16: Borrowed<f32, bf16> = LazyLock::new(|| wide(f32_bf16::TABLE));
pub static WIDE_BF16_F32: Borrowed<bf16, f32> = LazyLock::new(|| wide(bf16_f32::TABLE));
pub static WIDE_U8_I8: Borrowed<u8, i8, i32> = LazyLock::new(|| wide_pairs(u8_i8::TABLE));
pub static WIDE_I8_U8: Borrowed<i8, u8, i32> = LazyLock::new(|| wide_pairs(i8_u8::TABLE));
pub static WIDE_I8_I8: Borrowed<i8, i8, i32> = LazyLock::new(|| wide_pairs(i8_i8::TABLE));

/// `sgemm`'s kernels, for `V` loaded as vectors and `S` broadcast.
fn widened<V: Number, S: Number>() -> KernelSet {
    let [set, _] = KernelSet::both(sgemm::TABLE);
    set.packing_with(Format::new::<V, f32, 1>(), Format::new::<S, f32, 1>())
}

/// The kernels of `halves` that load them one by one, for `f32`s broadcast.
fn narrow<H: Number>(halves: &Table<H, H, f32>) -> KernelSet {
    let [set, _] = KernelSet::both(halves);
    set.packing_with(Format::new::<H, H, 1>(), Format::new::<f32, f32, 1>())
}

fn half_a<H: Number>(
    product: &Table<H, f32, f32>,
    halves: &Table<H, H, f32>,
) -> Table<H, f32, f32> {
    // SAFETY: every table here sums the products of its operands' values in `f32`.
    unsafe { with_kernels(product, [narrow(halves), widened::<f32, H>()]) }
}

fn half_b<H: Number>(
    product: &Table<f32, H, f32>,
    halves: &Table<H, H, f32>,
) -> Table<f32, H, f32> {
    // SAFETY: as in `half_a`.
    unsafe { with_kernels(product, [widened::<f32, H>(), narrow(halves)]) }
}

fn wide<A: Number, B: Number>(product: &Table<A, B, f32>) -> Table<A, B, f32> {
    // SAFETY: as in `half_a`.
    unsafe { with_kernels(product, [widened::<A, B>(), widened::<B, A>()]) }
}

fn wide_pairs<A: Number, B: Number>(product: &Table<A, B, i32>) -> Table<A, B, i32> {
    let [a, b] = [Format::new::<A, i16, 2>(), Format::new::<B, i16, 2>()];
    let [with_a, with_b] = KernelSet::both(i16_i16::TABLE);
    // SAFETY: both tables sum the products of their operands' values, which an `i16` holds.
    unsafe { with_kernels(product, [with_a.packing_with(a, b), with_b.packing_with(b, a)]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_variant_agrees_with_its_function() {
        I8_U8.verify().unwrap();
        F32_F16.verify().unwrap();
        F16_F32.verify().unwrap();
        F32_BF16.verify().unwrap();
        BF16_F32.verify().unwrap();
        WIDE_F32_F16.verify().unwrap();
        WIDE_BF16_F32.verify().unwrap();
        WIDE_U8_I8.verify().unwrap();
        WIDE_I8_U8.verify().unwrap();
        WIDE_I8_I8.verify().unwrap();
    }
}
