//! The arguments of `#[adagrad_kernel]`.

use proc_macro2::TokenStream;
use syn::{Error, Expr, Path, Result};

use crate::front::attr::{Arguments, Spanned, integer};
use crate::target::{Isa, IsaChoice};

const KEYS: &[&str] = &["block_size", "prefetch", "isa", "cuda", "fast_math", "crate"];

// Unrolling a wider row gains nothing, and prefetching further evicts what it fetched.
const MAX_BLOCK_SIZE: usize = 1024;
const MAX_PREFETCH: usize = 1024;

pub struct Options {
    pub block_sizes: Vec<usize>,
    pub prefetch: Option<usize>,
    pub fast_math: bool,
    pub wants_ptx: bool,
    pub krate: Option<Path>,
    isa: Option<Spanned<IsaChoice>>,
}

impl Options {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        let arguments = Arguments::parse(tokens, KEYS)?;
        Ok(Self {
            block_sizes: block_sizes(arguments.expr("block_size")?)?,
            prefetch: arguments.integer("prefetch", 0..=MAX_PREFETCH)?.map(|rows| rows.value),
            fast_math: arguments.flag("fast_math")?,
            wants_ptx: arguments.wants_ptx()?,
            krate: arguments.krate()?,
            isa: arguments.isa()?,
        })
    }

    pub fn includes(&self, isa: Isa) -> bool {
        self.isa.as_ref().is_none_or(|choice| choice.value.includes(isa))
    }

    /// The `isa` argument, if it names `isa`.
    pub fn naming(&self, isa: Isa) -> Option<&Expr> {
        let choice = self.isa.as_ref()?;
        choice.value.named().contains(&isa).then_some(&choice.tokens)
    }
}

/// `block_size = 64` or `block_size = [64, 128]`.
fn block_sizes(argument: Option<&Expr>) -> Result<Vec<usize>> {
    let listed: Vec<&Expr> = match argument {
        Some(Expr::Array(list)) => list.elems.iter().collect(),
        one_or_none => one_or_none.into_iter().collect(),
    };
    let mut sizes = Vec::new();
    for expr in listed {
        let size = integer("block_size", expr, &(1..=MAX_BLOCK_SIZE))?.value;
        if sizes.contains(&size) {
            return Err(Error::new_spanned(expr, format!("{size} is listed twice; remove one")));
        }
        sizes.push(size);
    }
    Ok(sizes)
}
