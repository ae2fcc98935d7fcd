//! The instruction sets that kernels are compiled for.

use crate::backend::{self, Backend};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86,
    Aarch64,
}

/// A tier of an architecture. Higher tiers come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    Avx512,
    Avx2,
    Avx,
    Neon,
    /// For NVIDIA GPUs. It has no [`Target`], and is compiled only when it is asked for.
    Ptx,
    Portable,
}

/// Instructions that only some CPUs of a tier have. A kernel that gains from one gets a
/// variant with it, ahead of the plain one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    CountOnes,
    /// VNNI, or `sdot`.
    IntegerDots,
    Bf16Dots,
    /// Arithmetic on `f16` lanes.
    Halves,
}

/// What an attribute's `isa` asks for.
#[derive(Clone, Debug)]
pub enum IsaChoice {
    /// This tier, those below it, and every other architecture.
    UpTo(Isa),
    Exactly(Vec<Isa>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub isa: Isa,
    pub extension: Option<Extension>,
    /// The width of the registers in use, which may be less than the ISA's widest.
    pub vector_bytes: usize,
}

impl Arch {
    /// The value of `cfg(target_arch)`.
    pub fn name(self) -> &'static str {
        match self {
            Arch::X86 => "x86_64",
            Arch::Aarch64 => "aarch64",
        }
    }
}

impl Isa {
    pub const ALL: [Isa; 6] =
        [Isa::Avx512, Isa::Avx2, Isa::Avx, Isa::Neon, Isa::Ptx, Isa::Portable];

    pub fn name(self) -> &'static str {
        match self {
            Isa::Avx512 => "avx512",
            Isa::Avx2 => "avx2",
            Isa::Avx => "avx",
            Isa::Neon => "neon",
            Isa::Ptx => "ptx",
            Isa::Portable => "portable",
        }
    }

    /// `None` for an ISA that is not assembled.
    pub fn arch(self) -> Option<Arch> {
        match self {
            Isa::Avx512 | Isa::Avx2 | Isa::Avx => Some(Arch::X86),
            Isa::Neon => Some(Arch::Aarch64),
            Isa::Ptx | Isa::Portable => None,
        }
    }

    /// The features that every variant of the tier requires. Its instructions may add more.
    pub fn baseline(self) -> &'static [&'static str] {
        match self {
            Isa::Avx512 => &["avx", "avx2", "avx512f"],
            Isa::Avx2 => &["avx", "avx2"],
            Isa::Avx => &["avx"],
            Isa::Neon => &["neon"],
            _ => &[],
        }
    }

    /// Whether this build emits the ISA's variants. The feature tested is this crate's own: a
    /// `cfg` in generated code would test the user's.
    pub fn is_enabled(self) -> bool {
        self != Isa::Avx512 || cfg!(feature = "avx512")
    }

    /// The tier's targets, the plain one last.
    pub fn targets(self) -> Vec<Target> {
        use Extension::*;
        let (vector_bytes, extensions): (usize, &[Extension]) = match self {
            Isa::Avx512 => (64, &[CountOnes, IntegerDots, Bf16Dots, Halves]),
            Isa::Avx2 => (32, &[IntegerDots]),
            Isa::Avx => (32, &[]),
            Isa::Neon => (16, &[IntegerDots, Halves]),
            Isa::Ptx | Isa::Portable => return Vec::new(),
        };
        let extensions = extensions.iter().copied().map(Some).chain([None]);
        extensions.map(|extension| Target { isa: self, extension, vector_bytes }).collect()
    }
}

impl IsaChoice {
    /// The ISAs that the attribute names, and that its tile is for.
    pub fn named(&self) -> &[Isa] {
        match self {
            IsaChoice::UpTo(isa) => std::slice::from_ref(isa),
            IsaChoice::Exactly(list) => list,
        }
    }

    pub fn includes(&self, isa: Isa) -> bool {
        match self {
            IsaChoice::UpTo(top) if top.arch().is_some() => isa.arch() != top.arch() || isa >= *top,
            IsaChoice::UpTo(Isa::Ptx) => true,
            _ => self.named().contains(&isa),
        }
    }
}

impl Target {
    pub fn arch(self) -> Arch {
        self.isa.arch().expect("only assembled ISAs have targets")
    }

    pub fn backend(self) -> &'static dyn Backend {
        match self.arch() {
            Arch::X86 => &backend::x86::X86,
            Arch::Aarch64 => &backend::aarch64::Aarch64,
        }
    }

    pub fn has(self, extension: Extension) -> bool {
        self.extension == Some(extension)
    }

    pub fn lanes(self, lane_bytes: usize) -> usize {
        self.vector_bytes / lane_bytes
    }

    /// The same target, with the narrowest registers that hold `bytes`.
    pub fn narrowed(self, bytes: usize) -> Target {
        Target { vector_bytes: bytes.next_power_of_two().clamp(16, self.vector_bytes), ..self }
    }

    /// With registers of half the width, of which a frame holds twice as many.
    pub fn halved(self) -> Option<Target> {
        Some(self.narrowed(self.vector_bytes / 2)).filter(|&narrower| narrower != self)
    }

    /// A name for symbols, distinct among a kernel's variants.
    pub fn label(self) -> String {
        match self.extension {
            Some(extension) => format!("{}_{extension:?}", self.isa.name()).to_lowercase(),
            None => self.isa.name().into(),
        }
    }
}
