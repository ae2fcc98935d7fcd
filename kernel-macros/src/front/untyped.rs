//! Values whose type only rustc knows, because it is that of a named constant.
//!
//! In `x >> SHIFT` or `f32::from(ZERO)`, nothing else has the constant's type. Such a value has no
//! node of its own: rustc converts it to a type that its user can take.

use std::collections::HashMap;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Expr, Result, parse_quote};

use super::Function;
use super::groups::without_parentheses;
use super::infer::Known;
use super::term::{Body, Call, Kind, Term, TermId};
use crate::graph::rust::type_path;
use crate::graph::{Id, Ty};

pub const NOT_EVIDENT: &str =
    "the type of this constant is not evident; give it one, as in `X as u8` or `let x: u8 = X;`";

impl Body {
    /// The constants that have the same type as `term`.
    fn constants_like(&self, term: &Term) -> impl Iterator<Item = &Expr> {
        let alike = self.terms.iter().filter(move |other| self.types.are_one(other.ty, term.ty));
        alike
            .filter_map(|other| if let Kind::Named(expr) = &other.kind { Some(expr) } else { None })
    }

    pub fn is_untyped(&self, term: &Term) -> bool {
        match self.types.known(term.ty) {
            Known::Exactly(_) => false,
            Known::Nothing => true,
            _ => self.constants_like(term).any(|expr| has_name(expr.to_token_stream())),
        }
    }

    /// The type in which `user` can take an untyped operand, if there is one.
    fn conversion(&self, user: &Term) -> Option<Ty> {
        match (&user.kind, self.types.resolve(user.ty)) {
            (Kind::Call(Call::Shl | Call::Shr), _) => Some(Ty::U32),
            (Kind::Convert, ty) if ty.is_half() => Some(Ty::F32),
            (Kind::Cast | Kind::Convert, ty) if ty != Ty::Bool && !ty.is_half() => Some(ty),
            _ => None,
        }
    }

    /// An untyped operand that cannot be converted, being neither a constant nor a choice of them.
    fn obstacle(&self) -> Option<&Term> {
        let mut converts: Vec<bool> = Vec::new();
        for term in &self.terms {
            converts.push(match (&term.kind, &term.args[..]) {
                (Kind::Use, values) | (Kind::Call(Call::Select), [_, values @ ..]) => {
                    values.iter().all(|&value| converts[value])
                }
                _ => term.constant.is_some(),
            });
        }
        let users = self.terms.iter().filter(|user| !self.is_untyped(user));
        let operands = users.flat_map(|user| user.args.iter().map(move |&arg| (user, arg)));
        operands
            .filter(|&(user, arg)| !converts[arg] || self.conversion(user).is_none())
            .map(|(_, arg)| &self.terms[arg])
            .find(|operand| self.is_untyped(operand))
    }

    /// Gives each obstacle the default type of the literals beside it, for rustc to confirm.
    pub fn guess_types(&mut self) -> Result<()> {
        while let Some(term) = self.obstacle() {
            let (var, ty) = (term.ty, self.types.resolve(term.ty));
            if self.types.known(var) == Known::Nothing {
                return Err(Error::new_spanned(self.constants_like(term).next(), NOT_EVIDENT));
            }
            let guess = self.types.fresh(Known::Exactly(ty));
            self.types.unify(guess, var).expect("a literal can have its default type");
            let path = type_path(ty);
            for term in self.terms.iter_mut().filter(|term| self.types.are_one(term.ty, var)) {
                if let Kind::Named(expr) = &mut term.kind {
                    *expr = parse_quote!(__kernels::__private::guessed::<#path>(#expr));
                }
            }
        }
        Ok(())
    }
}

fn has_name(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => has_name(group.stream()),
        other => matches!(other, TokenTree::Ident(_)),
    })
}

/// The node for an untyped `operand`, as `user` takes it. No obstacle may be left.
pub fn convert(
    function: &mut Function,
    (body, nodes): (&Body, &[Option<Id>]),
    user: &Term,
    operand: TermId,
) -> Id {
    Converter { function, body, nodes, user, done: HashMap::new() }.node(operand)
}

struct Converter<'a> {
    function: &'a mut Function,
    body: &'a Body,
    nodes: &'a [Option<Id>],
    user: &'a Term,
    done: HashMap<TermId, Id>,
}

impl Converter<'_> {
    fn node(&mut self, at: TermId) -> Id {
        if let Some(&node) = self.done.get(&at) {
            return node;
        }
        let term = &self.body.terms[at];
        let node = match (&term.constant, &term.args[..]) {
            (Some(constant), _) => self.constant(term, constant),
            (None, &[value]) => self.node(value),
            (None, &[condition, then, otherwise]) => {
                let condition = self.nodes[condition].expect("a condition is a `bool`");
                let (then, otherwise) = (self.node(then), self.node(otherwise));
                self.function.graph.select(condition, then, otherwise)
            }
            _ => unreachable!("it would be an obstacle"),
        };
        self.done.insert(at, node);
        node
    }

    fn constant(&mut self, term: &Term, constant: &Expr) -> Id {
        let span = Span::call_site().located_at(constant.span());
        // The others give a literal the type that it has in the function.
        let others = self.body.constants_like(term);
        let constant = without_parentheses(constant);
        let mut value = quote_spanned!(span=> (match 0 { #(1 => #others,)* _ => #constant }));
        if matches!(self.user.kind, Kind::Convert) {
            value = quote!(__kernels::__private::castable(#value));
        }
        let to = self.body.conversion(self.user).expect("it would be an obstacle");
        let path = type_path(to);
        self.function.constant(parse_quote!(#value as #path), to)
    }
}
