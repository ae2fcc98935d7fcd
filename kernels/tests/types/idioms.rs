//! The compiler picks an instruction by what a step computes, however it is spelled.

use kernels::{Listing, microkernel, stock};

#[microkernel(mr = 8, nr = 2, unroll = 1, m = 3, n = 5, k = 3)]
fn narrow_product(acc: i32, a: i8, b: u8) -> i32 {
    (b as i16 * i16::from(a)) as i32 + acc
}

#[microkernel(mr = 8, nr = 2, unroll = 1)]
fn unsigned(acc: u32, a: u8, b: u8) -> u32 {
    acc + u32::from(a) * u32::from(b)
}

/// Its product overflows, so a dot-product instruction would give another result.
#[microkernel(mr = 8, nr = 2, unroll = 1)]
fn overflowing(acc: i32, a: i16, b: i16) -> i32 {
    acc + i32::from(a.wrapping_mul(b))
}

#[microkernel(mr = 8, nr = 2, unroll = 1)]
fn seven_bits(acc: i32, a: i8, b: u8) -> i32 {
    acc + i32::from(a) * i32::from(b & 0x7f)
}

#[microkernel(mr = 8, nr = 2, unroll = 1)]
fn some_low_bits(acc: i32, a: u8, b: i8) -> i32 {
    (0x35 & i32::from(a)) * i32::from(b) + acc
}

/// Two of its products may exceed 16 bits.
#[microkernel(mr = 8, nr = 2, unroll = 1)]
fn high_bits(acc: i32, a: i8, b: u8) -> i32 {
    acc + i32::from(a) * i32::from(b & 0xfe)
}

#[microkernel(mr = 8, nr = 2, unroll = 1)]
fn hamming_of_bytes(acc: u32, a: u8, b: u8) -> u32 {
    acc + (a ^ b).count_ones()
}

#[microkernel(mr = 8, nr = 2, unroll = 1)]
fn hamming_of_words(acc: u64, a: u64, b: u64) -> u64 {
    acc + u64::from((a ^ b).count_ones())
}

#[test]
fn variants_match_their_functions() {
    narrow_product::TABLE.verify().unwrap();
    unsigned::TABLE.verify().unwrap();
    overflowing::TABLE.verify().unwrap();
    seven_bits::TABLE.verify().unwrap();
    some_low_bits::TABLE.verify().unwrap();
    high_bits::TABLE.verify().unwrap();
    hamming_of_bytes::TABLE.verify().unwrap();
    hamming_of_words::TABLE.verify().unwrap();
}

fn has(listings: &[Listing], isa: &str, instruction: &str) -> bool {
    listings.iter().any(|listing| listing.isa() == isa && listing.text().contains(instruction))
}

#[test]
fn each_idiom_gets_its_instruction() {
    for bytes in [narrow_product::ASSEMBLY, unsigned::ASSEMBLY, stock::i8_i8::ASSEMBLY] {
        assert!(has(bytes, "avx2", "{vex} vpdpbusd") && has(bytes, "avx2", "vpmaddwd"));
        assert!(has(bytes, "neon", "dot v") && has(bytes, "neon", "smlal"));
        assert!(!has(bytes, "avx2", "vpmaddubsw"));
    }
    for masked in [seven_bits::ASSEMBLY, some_low_bits::ASSEMBLY] {
        assert!(has(masked, "avx2", "{vex} vpdpbusd") && has(masked, "avx2", "vpmaddubsw"));
        assert!(has(masked, "neon", "sdot"));
    }
    assert!(!has(high_bits::ASSEMBLY, "avx2", "vpmaddubsw"));
    assert!(has(stock::i16_i16::ASSEMBLY, "avx2", "vpdpwssd"));
    assert!(!has(overflowing::ASSEMBLY, "avx2", "vpmaddwd"));
    assert!(has(hamming_of_words::ASSEMBLY, "avx2", "vpshufb"));
    assert!(has(hamming_of_bytes::ASSEMBLY, "neon", "cnt"));
}

#[cfg(feature = "avx512")]
#[test]
fn avx512_has_a_variant_for_each_extension() {
    assert!(has(stock::u8_i8::ASSEMBLY, "avx512", "vpdpbusd"));
    assert!(has(stock::bf16_bf16::ASSEMBLY, "avx512", "vdpbf16ps"));
    assert!(has(stock::hgemm::ASSEMBLY, "avx512", "vfmadd231ph"));
    assert!(has(hamming_of_words::ASSEMBLY, "avx512", "vpopcntq"));
}
