//! The formats of GGUF files.

use std::fmt;

use kernel_runtime::private::bad_value;

use crate::Error;

/// How a GGUF tensor's weights are stored. The names are ggml's.
#[allow(non_camel_case_types, reason = "they are known by these names")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// 4 bits, and a scale for 32 weights.
    Q4_0 = 2,
    /// 4 bits, and a scale and an offset for 32 weights.
    Q4_1 = 3,
    /// 5 bits, and a scale for 32 weights.
    Q5_0 = 6,
    /// 5 bits, and a scale and an offset for 32 weights.
    Q5_1 = 7,
    /// 8 bits, and a scale for 32 weights.
    Q8_0 = 8,
    /// 4 bits, and a scale and an offset of 6 bits for 32 weights, in blocks of 256.
    Q4_K = 12,
    /// As `Q4_K`, with 5 bits.
    Q5_K = 13,
    /// 6 bits, and a scale of 8 bits for 16 weights, in blocks of 256.
    Q6_K = 14,
    /// 4 bits that choose among unevenly spaced values, and a scale for 32 weights.
    IQ4_NL = 20,
    /// Floats of 4 bits, and a power of two for 32 weights.
    MXFP4 = 39,
}

use Format::*;

impl Format {
    /// Every format.
    pub const ALL: &[Format] = &[Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K, IQ4_NL, MXFP4];

    /// The format of this `ggml_type`, as a GGUF file gives it for each tensor.
    pub fn from_ggml_type(number: u32) -> Result<Self, Error> {
        let known = "2, 3, 6, 7, 8, 12, 13, 14, 20 or 39: Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, \
                     Q6_K, IQ4_NL or MXFP4";
        let format = Self::ALL.iter().find(|format| format.ggml_type() == number);
        format.copied().ok_or_else(|| bad_value("the ggml type", number, known))
    }

    /// Its `ggml_type`.
    pub const fn ggml_type(self) -> u32 {
        self as u32
    }

    /// Its name, such as `"Q4_K"`.
    pub const fn name(self) -> &'static str {
        self.facts().0
    }

    /// The weights in a block. k is a multiple of this.
    pub const fn block_len(self) -> usize {
        self.facts().1
    }

    /// The bytes of a block in a file.
    pub const fn block_bytes(self) -> usize {
        self.facts().2
    }

    const fn facts(self) -> (&'static str, usize, usize) {
        match self {
            Q4_0 => ("Q4_0", 32, 18),
            Q4_1 => ("Q4_1", 32, 20),
            Q5_0 => ("Q5_0", 32, 22),
            Q5_1 => ("Q5_1", 32, 24),
            Q8_0 => ("Q8_0", 32, 34),
            Q4_K => ("Q4_K", 256, 144),
            Q5_K => ("Q5_K", 256, 176),
            Q6_K => ("Q6_K", 256, 210),
            IQ4_NL => ("IQ4_NL", 32, 18),
            MXFP4 => ("MXFP4", 32, 17),
        }
    }
}

impl TryFrom<u32> for Format {
    type Error = Error;

    fn try_from(number: u32) -> Result<Self, Error> {
        Self::from_ggml_type(number)
    }
}

impl From<Format> for u32 {
    fn from(format: Format) -> u32 {
        format.ggml_type()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
