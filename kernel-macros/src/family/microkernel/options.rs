//! The arguments of `#[microkernel]`, gathered from every use of it on one function.

use syn::{Error, Expr, Result};

use crate::family::attributes::{Attributes, text};
use crate::front::attr::{Arguments, Spanned};
use crate::graph::lists::{Collect, MapEach};
use crate::schedule::fixed::Size;
use crate::target::Isa;

pub const KEYS: &[&str] = &[
    "mr",
    "nr",
    "unroll",
    "prefetch",
    "isa",
    "cuda",
    "identity",
    "fast_math",
    "m",
    "n",
    "k",
    "inline",
    "crate",
];

// No tile beyond these fits any register file, and no unroll beyond this pays for its build time.
const MAX_MR: usize = 512;
const MAX_NR: usize = 32;
const MAX_UNROLL: usize = 16;
const MAX_PREFETCH: usize = 1024;
const MAX_FIXED: usize = 32;

/// What the user chose for some ISAs. The compiler chooses the rest.
#[derive(Clone, Default)]
pub struct Tuning {
    pub mr: Option<Spanned<usize>>,
    pub nr: Option<Spanned<usize>>,
    pub unroll: Option<usize>,
    pub prefetch: Option<usize>,
    pub is_for_named_isa: bool,
}

impl Tuning {
    /// `mr` and `nr`.
    pub fn sides(&self) -> [Option<usize>; 2] {
        [&self.mr, &self.nr].map_each(|side| side.as_ref().map(|side| side.value))
    }

    /// An error about the tile.
    pub fn refusal(&self, message: String) -> Error {
        Error::new_spanned(self.nr.as_ref().or(self.mr.as_ref()).map(|side| &side.tokens), message)
    }
}

pub struct Options {
    /// For each of [`Isa::ALL`].
    tunings: [Tuning; 6],
    pub identity: Option<Expr>,
    pub fast_math: bool,
    pub fixed: Option<Size>,
}

impl Options {
    pub fn read(given: &Attributes) -> Result<Self> {
        let identity =
            given.agreed("identity", |arguments| arguments.expr("identity"), text)?.cloned();
        let fixed = given.agreed("m", fixed_size, |&size| size)?;
        let tunings = given.uses.iter().map(tuning).try_collect_vec()?;
        let tunings = Isa::ALL.map(|isa| {
            // A tile for every CPU is not one for a GPU, nor for plain Rust.
            let is_for_named_isa = given.naming(isa).is_some();
            let at = given.tuning(isa).filter(|_| is_for_named_isa || isa.arch().is_some());
            at.map(|at| Tuning { is_for_named_isa, ..tunings[at].clone() }).unwrap_or_default()
        });
        Ok(Self { tunings, identity, fast_math: given.fast_math, fixed })
    }

    pub fn tuning(&self, isa: Isa) -> &Tuning {
        &self.tunings[isa as usize]
    }
}

fn tuning(arguments: &Arguments) -> Result<Tuning> {
    Ok(Tuning {
        mr: arguments.integer("mr", 1..=MAX_MR)?,
        nr: arguments.integer("nr", 1..=MAX_NR)?,
        unroll: arguments.integer("unroll", 1..=MAX_UNROLL)?.map(|unroll| unroll.value),
        prefetch: arguments.integer("prefetch", 0..=MAX_PREFETCH)?.map(|steps| steps.value),
        is_for_named_isa: false,
    })
}

fn fixed_size(arguments: &Arguments) -> Result<Option<Size>> {
    let [m, n, k] = ["m", "n", "k"].map_each(|key| arguments.integer(key, 1..=MAX_FIXED));
    match (m?, n?, k?) {
        (Some(m), Some(n), Some(k)) => Ok(Some(Size { m: m.value, n: n.value, k: k.value })),
        (None, None, None) => Ok(None),
        (m, n, k) => {
            let message =
                "a fixed size needs all of `m`, `n` and `k`; for a tile, write `mr` and `nr`";
            Err(Error::new_spanned(m.or(n).or(k).map(|given| given.tokens), message))
        }
    }
}
