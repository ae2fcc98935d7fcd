//! Values whose type only rustc knows, because it is that of a named constant.
//!
//! In `x >> SHIFT` or `f32::from(ZERO)`, nothing else has the constant's type. Such a value has no
//! node of its own: rustc converts it to a type that its user can take.

use std::collections::HashMap;

use quote::quote;
use syn::{Error, Expr, Result, parse_quote};

use super::Function;
use super::infer::Known;
use super::term::{Body, Call, Kind, Term, TermId};
use crate::expand::crate_path;
use crate::graph::rust::type_path;
use crate::graph::{Id, Ty};

pub const NOT_EVIDENT: &str =
    "the type of this constant is not evident; give it one, as in `X as u8` or `let x: u8 = X;`";

impl Body {
    /// A named constant of the term's type, unless that type is known.
    pub fn witness(&self, term: &Term) -> Option<&Term> {
        let is_witness = |other: &&Term| {
            matches!(other.kind, Kind::Named(_)) && self.types.are_one(other.ty, term.ty)
        };
        match self.types.known(term.ty) {
            Known::Exactly(_) => None,
            _ => self.terms.iter().find(is_witness),
        }
    }
}

/// The node for `operand`, which has a witness, as `user` of type `ty` takes it.
pub fn convert(
    function: &mut Function,
    (body, nodes): (&Body, &[Option<Id>]),
    (user, ty): (&Term, Ty),
    operand: TermId,
) -> Result<Id> {
    let witness = body.witness(&body.terms[operand]).expect("any other term has a node");
    let refusal = || Error::new_spanned(&witness.source, NOT_EVIDENT);
    let (to, may_be_half) = match user.kind {
        Kind::Call(Call::Shl | Call::Shr) => (Ty::U32, false),
        Kind::Cast if ty != Ty::Bool && !ty.is_half() => (ty, false),
        Kind::Convert if ty.is_integer() => (ty, false),
        Kind::Convert => (if ty == Ty::F64 { ty } else { Ty::F32 }, true),
        _ => return Err(refusal()),
    };
    let witness = witness.constant.as_ref().expect("a named constant is a constant");
    let done = HashMap::new();
    Converter { function, body, nodes, witness, to, may_be_half, done }
        .node(operand)
        .ok_or_else(refusal)
}

struct Converter<'a> {
    function: &'a mut Function,
    body: &'a Body,
    nodes: &'a [Option<Id>],
    witness: &'a Expr,
    to: Ty,
    /// Half floats have no `as`.
    may_be_half: bool,
    done: HashMap<TermId, Id>,
}

impl Converter<'_> {
    /// `None` unless the term is a constant, or a choice among constants.
    fn node(&mut self, at: TermId) -> Option<Id> {
        if let Some(&node) = self.done.get(&at) {
            return Some(node);
        }
        let term = &self.body.terms[at];
        let node = match (&term.constant, &term.kind, &term.args[..]) {
            (Some(constant), ..) => self.constant(constant),
            (None, Kind::Use, &[value]) => self.node(value)?,
            (None, Kind::Call(Call::Select), &[condition, then, otherwise]) => {
                let (then, otherwise) = (self.node(then)?, self.node(otherwise)?);
                self.function.graph.select(self.nodes[condition]?, then, otherwise)
            }
            _ => return None,
        };
        self.done.insert(at, node);
        Some(node)
    }

    fn constant(&mut self, constant: &Expr) -> Id {
        let (krate, witness) = (crate_path(), self.witness);
        // The witness gives a literal the type that it has in the function.
        let mut value = quote!((if true { #constant } else { #witness }));
        if self.may_be_half {
            value = quote!(#krate::__private::Constant(#value).to_f64());
        }
        let to = type_path(self.to, &krate);
        self.function.constant(parse_quote!(#value as #to), self.to)
    }
}
