//! The instruction sets that kernels are compiled for.

use crate::backend::{self, Backend};
use crate::features::Features;
use crate::graph::{Op, Ty};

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
    /// Those of the tier's [extensions](Isa::extensions) that it may use.
    pub extensions: Features,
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

    /// Whether the build may assemble this architecture's code. A macro is not told its target, so
    /// the manifest of `kernels` turns on a feature for it. Editors and rustdoc assemble nothing.
    pub fn is_assembled(self) -> bool {
        const READERS: [&str; 3] = ["rustdoc", "rust-analyzer", "rust-analyzer-proc-macro-srv"];
        let host = std::env::current_exe().unwrap_or_default();
        let only_reads = host.file_stem().is_some_and(|name| READERS.iter().any(|it| name == *it));
        let is_target = match self {
            Arch::X86 => cfg!(any(test, feature = "x86_64")),
            Arch::Aarch64 => cfg!(any(test, feature = "aarch64")),
        };
        is_target && !only_reads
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
    pub fn baseline(self) -> Features {
        match self {
            Isa::Avx512 => Features::AVX | Features::AVX2 | Features::AVX512F,
            Isa::Avx2 => Features::AVX | Features::AVX2,
            Isa::Avx => Features::AVX,
            Isa::Neon => Features::NEON,
            Isa::Ptx | Isa::Portable => Features::NONE,
        }
    }

    /// What only some CPUs of the tier have. A kernel that gains from any of it gets further
    /// variants, ahead of the plain one.
    pub fn extensions(self) -> Features {
        use Features as F;
        match self {
            Isa::Avx512 => F::AVX512VPOPCNTDQ | F::AVX512VNNI | F::AVX512BF16 | F::AVX512FP16,
            Isa::Avx2 => F::AVXVNNI,
            Isa::Neon => F::DOTPROD | F::FP16,
            Isa::Avx | Isa::Ptx | Isa::Portable => F::NONE,
        }
    }

    /// Whether this build emits the ISA's variants. The feature tested is this crate's own: a
    /// `cfg` in generated code would test the user's.
    pub fn is_enabled(self) -> bool {
        self != Isa::Avx512 || cfg!(feature = "avx512")
    }

    /// The tier with no extension, unless it is not one of assembly.
    pub fn target(self) -> Option<Target> {
        let vector_bytes = match self {
            Isa::Avx512 => 64,
            Isa::Avx2 | Isa::Avx => 32,
            Isa::Neon => 16,
            Isa::Ptx | Isa::Portable => return None,
        };
        Some(Target { isa: self, extensions: Features::NONE, vector_bytes })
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

    pub fn can_fuse(self) -> bool {
        self.backend().supports(self, Op::MulAdd, Ty::F32)
    }

    pub fn lanes(self, lane_bytes: usize) -> usize {
        self.vector_bytes / lane_bytes
    }

    /// The same target, with the narrowest registers that hold `bytes`.
    pub fn narrowed(self, bytes: usize) -> Target {
        Target { vector_bytes: bytes.next_power_of_two().clamp(16, self.vector_bytes), ..self }
    }

    /// Whether masks have registers of their own, which makes a partial vector nearly as quick as a whole one.
    pub fn has_masks(self) -> bool {
        self.backend().tail_class(self) == crate::ir::Class::Mask
    }

    /// With registers of half the width, of which a frame holds twice as many.
    pub fn halved(self) -> Option<Target> {
        Some(self.narrowed(self.vector_bytes / 2)).filter(|&narrower| narrower != self)
    }

    /// A name for symbols, distinct among a kernel's variants.
    pub fn label(self) -> String {
        let isa = self.isa.name();
        let append = |label: String, name: &String| label + "_" + name.trim_start_matches(isa);
        self.extensions.names().iter().fold(isa.into(), append)
    }
}
