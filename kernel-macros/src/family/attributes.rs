//! Every use of an attribute on one function, and the arguments that all attributes share.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Error, Expr, Path, Result};

use crate::front::Helpers;
use crate::front::attr::{Arguments, Spanned};
use crate::target::{Isa, IsaChoice};

#[derive(Default)]
pub struct Attributes {
    pub uses: Vec<Arguments>,
    /// The `isa` of each use.
    choices: Vec<Option<Spanned<IsaChoice>>>,
    pub krate: Option<Path>,
    pub wants_ptx: bool,
    pub fast_math: bool,
    pub is_inline: bool,
    pub helpers: Helpers,
}

impl Attributes {
    pub fn parse(uses: Vec<TokenStream>, keys: &[&str]) -> Result<Self> {
        let mut all = Self::default();
        for tokens in uses {
            let arguments = Arguments::parse(tokens.clone(), keys)?;
            all.wants_ptx |= arguments.wants_ptx()?;
            all.fast_math |= arguments.flag("fast_math")?;
            all.is_inline |= arguments.flag("inline")?;
            let choice = arguments.isa()?;
            all.check_distinct(choice.as_ref(), &tokens)?;
            all.choices.push(choice);
            all.uses.push(arguments);
        }
        all.krate = all.agreed("crate", Arguments::krate, text)?;
        Ok(all)
    }

    fn check_distinct(
        &self,
        choice: Option<&Spanned<IsaChoice>>,
        tokens: &TokenStream,
    ) -> Result<()> {
        if let Some(choice) = choice
            && let Some(isa) = choice.value.named().iter().find(|&&isa| self.naming(isa).is_some())
        {
            let message = format!("another attribute names `{}`; merge the two", isa.name());
            return Err(Error::new_spanned(&choice.tokens, message));
        }
        if choice.is_none() && self.choices.iter().any(Option::is_none) {
            let message = "two attributes apply to every ISA; merge them, or give one an `isa`";
            return Err(Error::new_spanned(tokens, message));
        }
        Ok(())
    }

    /// An argument for the whole kernel, which has the same `essence` in each use that gives it.
    pub fn agreed<'a, T, E: PartialEq>(
        &'a self,
        key: &str,
        read: impl Fn(&'a Arguments) -> Result<Option<T>>,
        essence: impl Fn(&T) -> E,
    ) -> Result<Option<T>> {
        let mut agreed = None;
        for arguments in &self.uses {
            let Some(given) = read(arguments)? else { continue };
            if agreed.is_some_and(|earlier| essence(&earlier) != essence(&given)) {
                let message = format!(
                    "`{key}` is for the whole kernel, and differs from another attribute's; remove one"
                );
                return Err(Error::new_spanned(arguments.key(key), message));
            }
            agreed = Some(given);
        }
        Ok(agreed)
    }

    /// The use whose `isa` names this one, by its position, and that argument.
    pub fn naming(&self, isa: Isa) -> Option<(usize, &Expr)> {
        self.choices.iter().enumerate().find_map(|(at, choice)| {
            let choice = choice.as_ref().filter(|choice| choice.value.named().contains(&isa))?;
            Some((at, &choice.tokens))
        })
    }

    /// The use whose sizes are for `isa`: that which names it, or else that which names none.
    pub fn tuning(&self, isa: Isa) -> Option<usize> {
        self.naming(isa).map(|(at, _)| at).or(self.choices.iter().position(Option::is_none))
    }

    /// Whether the kernel is to have a variant for `isa`.
    pub fn includes(&self, isa: Isa) -> bool {
        let includes = |choice: &Spanned<IsaChoice>| choice.value.includes(isa);
        isa.is_enabled() && self.choices.iter().any(|choice| choice.as_ref().is_none_or(includes))
    }
}

/// What [`Attributes::agreed`] compares syntax by.
pub fn text(syntax: &impl ToTokens) -> String {
    syntax.to_token_stream().to_string()
}
