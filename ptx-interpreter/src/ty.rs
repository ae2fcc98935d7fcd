//! The type suffixes of instructions, and the values that bits have under them.

use half::f16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// `.u`, `.b` and `.pred`.
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ty {
    pub kind: Kind,
    pub bits: u32,
}

impl Ty {
    pub fn parse(suffix: &str) -> Option<Self> {
        let (kind, bits) = match suffix.split_at_checked(1)? {
            ("p", "red") => (Kind::Unsigned, 1),
            ("u" | "b", bits @ ("8" | "16" | "32" | "64")) => (Kind::Unsigned, bits.parse().ok()?),
            ("s", bits @ ("8" | "16" | "32" | "64")) => (Kind::Signed, bits.parse().ok()?),
            ("f", bits @ ("16" | "32" | "64")) => (Kind::Float, bits.parse().ok()?),
            _ => return None,
        };
        Some(Self { kind, bits })
    }

    pub fn is_float(self) -> bool {
        self.kind == Kind::Float
    }

    pub fn bytes(self) -> usize {
        self.bits as usize / 8
    }

    /// The low bits of `raw`, extended by the sign if the type has one.
    pub fn integer(self, raw: u64) -> i128 {
        let unused = 64 - self.bits;
        match self.kind {
            Kind::Signed => ((raw << unused) as i64 >> unused).into(),
            _ => (raw << unused >> unused).into(),
        }
    }

    pub fn float(self, raw: u64) -> f64 {
        match self.bits {
            16 => f16::from_bits(raw as u16).to_f64(),
            32 => f32::from_bits(raw as u32).into(),
            _ => f64::from_bits(raw),
        }
    }

    /// The bits of `value` rounded to nearest. As on a GPU, a NaN loses its sign and payload.
    pub fn round(self, value: f64) -> u64 {
        match self.bits {
            _ if value.is_nan() => u64::MAX >> (65 - self.bits),
            // Only an `f32` is ever narrowed this far, so nothing is rounded twice.
            16 => f16::from_f32(value as f32).to_bits().into(),
            32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }
}
