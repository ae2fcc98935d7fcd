//! The arguments of `#[microkernel]`, gathered from every use of it on one function.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Error, Expr, Path, Result};

use crate::front::attr::{Arguments, Spanned};
use crate::schedule::fixed::Size;
use crate::target::{Isa, IsaChoice};

const KEYS: &[&str] = &[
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
    "crate",
];

// No tile beyond these fits any register file, and no unroll beyond this pays for its build time.
pub const MAX_MR: usize = 512;
pub const MAX_NR: usize = 32;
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
}

impl Tuning {
    /// `mr` and `nr`.
    pub fn sides(&self) -> [Option<usize>; 2] {
        [&self.mr, &self.nr].map(|side| side.as_ref().map(|side| side.value))
    }
}

#[derive(Default)]
pub struct Options {
    /// One for each use of the attribute.
    tunings: Vec<(Option<Spanned<IsaChoice>>, Tuning)>,
    pub identity: Option<Expr>,
    pub fast_math: bool,
    pub wants_ptx: bool,
    pub fixed: Option<Size>,
    pub krate: Option<Path>,
}

impl Options {
    pub fn parse(attributes: Vec<TokenStream>) -> Result<Self> {
        let mut options = Options::default();
        for tokens in attributes {
            options.add(&Arguments::parse(tokens.clone(), KEYS)?, &tokens)?;
        }
        Ok(options)
    }

    fn add(&mut self, arguments: &Arguments, tokens: &TokenStream) -> Result<()> {
        let again = |key: &str| {
            let message = format!(
                "`{key}` is for the whole kernel, and differs from another attribute's; remove one"
            );
            Error::new_spanned(arguments.key(key), message)
        };
        self.wants_ptx |= arguments.wants_ptx()?;
        self.fast_math |= arguments.flag("fast_math")?;
        if contradicts(&mut self.identity, arguments.expr("identity")?.cloned()) {
            return Err(again("identity"));
        }
        if contradicts(&mut self.krate, arguments.krate()?) {
            return Err(again("crate"));
        }
        if let Some(size) = fixed_size(arguments)?
            && self.fixed.replace(size).is_some_and(|earlier| earlier != size)
        {
            return Err(again("m"));
        }

        let tuning = Tuning {
            mr: arguments.integer("mr", 1..=MAX_MR)?,
            nr: arguments.integer("nr", 1..=MAX_NR)?,
            unroll: arguments.integer("unroll", 1..=MAX_UNROLL)?.map(|unroll| unroll.value),
            prefetch: arguments.integer("prefetch", 0..=MAX_PREFETCH)?.map(|steps| steps.value),
        };
        let isa = arguments.isa()?;
        match &isa {
            Some(choice) => {
                if let Some(twice) =
                    choice.value.named().iter().find(|&&isa| self.naming(isa).is_some())
                {
                    let message =
                        format!("another attribute names `{}`; merge the two", twice.name());
                    return Err(Error::new_spanned(&choice.tokens, message));
                }
            }
            None if self.tunings.iter().any(|(isa, _)| isa.is_none()) => {
                let message = "two attributes apply to every ISA; merge them, or give one an `isa`";
                return Err(Error::new_spanned(tokens, message));
            }
            None => {}
        }
        self.tunings.push((isa, tuning));
        Ok(())
    }

    /// The `isa` argument that names `isa`, with the tuning beside it.
    pub fn naming(&self, isa: Isa) -> Option<(&Expr, &Tuning)> {
        self.tunings.iter().find_map(|(choice, tuning)| {
            let choice = choice.as_ref().filter(|choice| choice.value.named().contains(&isa))?;
            Some((&choice.tokens, tuning))
        })
    }

    /// `None` if the kernel is to have no variant for `isa`.
    pub fn tuning(&self, isa: Isa) -> Option<Tuning> {
        let general = self.tunings.iter().find(|(choice, _)| choice.is_none());
        let mut choices = self.tunings.iter().filter_map(|(choice, _)| choice.as_ref());
        match (self.naming(isa), general) {
            (Some((_, tuning)), _) | (None, Some((_, tuning))) => Some(tuning.clone()),
            (None, None) => choices.any(|choice| choice.value.includes(isa)).then(Tuning::default),
        }
    }
}

/// Records what one attribute gives, and says whether an earlier one gave something else.
fn contradicts<T: ToTokens>(recorded: &mut Option<T>, given: Option<T>) -> bool {
    let Some(given) = given else { return false };
    let text = given.to_token_stream().to_string();
    recorded.replace(given).is_some_and(|earlier| earlier.to_token_stream().to_string() != text)
}

fn fixed_size(arguments: &Arguments) -> Result<Option<Size>> {
    let [m, n, k] = ["m", "n", "k"].map(|key| arguments.integer(key, 1..=MAX_FIXED));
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
