//! Reads a function's body into terms, and refuses whatever is outside the subset.
//!
//! It runs the body on symbols: a loop is unrolled, a call is inlined, both arms of a branch are
//! taken, and a tuple is only a list of terms.

mod arrays;
mod calls;
mod expressions;
mod methods;
mod statements;

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Block, Error, Ident, ItemConst, Result, Stmt};

use self::calls::Closure;
use super::infer::{Known, Types, Var};
use super::syntax::hygiene;
use super::term::{Body, Call, Kind, Term, TermId};
use super::{Dialect, Helpers, NamedType, Param, Passing};
use crate::graph::Ty;
use crate::graph::lists::Collect;

/// With loops unrolled and calls inlined. An elementary function becomes up to 120 nodes, so this
/// bounds the graph too.
const MAX_OPERATIONS: usize = 1000;

/// What a name or an expression stands for.
#[derive(Clone)]
enum Value {
    Number(TermId),
    /// A tuple or an array. With no parts, it is `()`.
    Parts(Vec<Value>),
    /// An integer that follows from the variables of loops, and so is known here.
    Counter(i128, Var),
    /// A number that was cast to `usize`, which can only index an array.
    Position(TermId),
    Closure(Rc<Closure>),
    /// A `const` that the body declares.
    Constant(Rc<ItemConst>),
}

const UNIT: Value = Value::Parts(Vec::new());

#[derive(Clone)]
struct Variable {
    /// Its name and its [`hygiene`], unless it is `_`.
    name: Option<Rc<[String; 2]>>,
    passing: Passing,
    value: Value,
    /// Whether it is the copy that a `move` closure took.
    is_moved: bool,
    /// The one that was innermost when this was declared.
    outer: Option<usize>,
}

struct Reader<'h> {
    terms: Vec<Term>,
    operations: usize,
    /// The operations whose operands are being read, and the calls among them.
    pending: usize,
    calls: usize,
    types: Types,
    written: Vec<(Var, NamedType)>,
    /// All so far, since a closure may outlive a block. The parameters come first.
    variables: Vec<Variable>,
    /// The innermost that is in scope.
    scope: Option<usize>,
    dialect: Dialect,
    helpers: &'h Helpers,
}

/// `returns` has one type for a number, and one for each part of a tuple.
pub fn read(
    params: &[Param],
    returns: &[Ty],
    block: &Block,
    (dialect, helpers): (Dialect, &Helpers),
) -> Result<Body> {
    let mut reader = Reader {
        terms: Vec::new(),
        operations: 0,
        pending: 0,
        calls: 0,
        types: Types::default(),
        written: Vec::new(),
        variables: Vec::new(),
        scope: None,
        dialect,
        helpers,
    };
    for (position, param) in params.iter().enumerate() {
        let ty = reader.exactly(param.ty);
        let value = reader.push(Kind::Input(position), &[], ty, &param.name)?;
        reader.terms[value].is_row = param.is_row;
        reader.declare(param.name.as_ref(), param.passing, Value::Number(value));
    }
    let last = block.stmts.last().map_or(block.to_token_stream(), Stmt::to_token_stream);
    let parts = match reader.block(block)? {
        _ if returns.is_empty() => Vec::new(),
        Value::Parts(parts) if parts.is_empty() => {
            let message = "the body must end in its result, with no `;` after it";
            return Err(Error::new_spanned(last, message));
        }
        Value::Parts(parts) => parts,
        number => vec![number],
    };
    if parts.len() != returns.len() {
        return Err(Error::new_spanned(last, "this is not of the type that the function returns"));
    }
    let mut results = Vec::new();
    for (part, &ty) in parts.into_iter().zip(returns) {
        results.push(reader.number(part, &last)?);
        reader.require(results[results.len() - 1], ty)?;
    }
    let finals =
        (0..params.len()).map(|at| reader.number(reader.variables[at].value.clone(), &last));
    let finals = finals.try_collect_vec()?;
    let Reader { terms, types, written, operations, .. } = reader;
    Ok(Body { terms, types, written, results, finals, operations })
}

/// The graph has a row as one of its elements, so it could not tell the two apart.
fn element_meets_row(at: &dyn ToTokens) -> Error {
    let message = "the element of a `map` cannot be combined with a whole row; reduce that row before the `map`";
    Error::new_spanned(at, message)
}

fn too_long(at: &dyn ToTokens) -> Error {
    Error::new_spanned(at, format!("a kernel's body is limited to {MAX_OPERATIONS} operations"))
}

impl Reader<'_> {
    fn exactly(&mut self, ty: Ty) -> Var {
        self.types.fresh(Known::Exactly(ty))
    }

    /// The type that the body writes as `tokens`.
    fn written(&mut self, ty: Ty, tokens: TokenStream) -> Var {
        let var = self.exactly(ty);
        self.written.push((var, NamedType { tokens, ty }));
        var
    }

    fn charge(&mut self, operations: usize, at: &dyn ToTokens) -> Result<()> {
        self.operations += operations;
        if self.operations > MAX_OPERATIONS { Err(too_long(at)) } else { Ok(()) }
    }

    fn push(&mut self, kind: Kind, args: &[TermId], ty: Var, at: &dyn ToTokens) -> Result<TermId> {
        self.charge(usize::from(!matches!(kind, Kind::Use)), at)?;
        let mut tokens = at.to_token_stream().into_iter();
        let source: TokenStream = tokens.next().into_iter().chain(tokens.last()).collect();
        let is_row = args.iter().any(|&arg| self.terms[arg].is_row)
            && !matches!(kind, Kind::Call(call) if call.reduces());
        if is_row
            && matches!(
                kind,
                Kind::Cast | Kind::Convert | Kind::Position | Kind::Call(Call::ToBits)
            )
        {
            let message = "a row holds only `f32`; convert each element inside a `map`, as in \
                           `x.map(|v| (v as i32 & 7) as f32)`";
            return Err(Error::new_spanned(at, message));
        }
        let maps = args.iter().fold(0, |maps, &arg| maps | self.terms[arg].maps);
        if maps != 0 && args.iter().any(|&arg| self.terms[arg].is_row) {
            return Err(element_meets_row(at));
        }
        let is_borrow = matches!(kind, Kind::Call(Call::Select)) && self.terms[args[1]].is_borrow;
        self.terms.push(Term {
            kind,
            args: args.to_vec(),
            ty,
            is_row,
            maps,
            is_borrow,
            constant: None,
            source,
        });
        Ok(self.terms.len() - 1)
    }

    /// The same value, taken for a row or else for one element.
    fn regard(&mut self, term: TermId, is_row: bool, at: &dyn ToTokens) -> Result<TermId> {
        let value = match self.terms[term].kind {
            Kind::Use => self.terms[term].args[0],
            _ => term,
        };
        let used = self.push(Kind::Use, &[value], self.terms[value].ty, at)?;
        let Term { maps, is_borrow, .. } = self.terms[term];
        let used_term = &mut self.terms[used];
        (used_term.is_row, used_term.maps, used_term.is_borrow) = (is_row, maps, is_borrow);
        Ok(used)
    }

    fn unify(&mut self, expected: Var, term: TermId) -> Result<()> {
        let term = &self.terms[term];
        self.types.unify(expected, term.ty).map_err(|why| Error::new_spanned(&term.source, why))
    }

    fn require(&mut self, term: TermId, ty: Ty) -> Result<()> {
        let expected = self.exactly(ty);
        self.unify(expected, term)
    }

    /// `value`, where only one number will do.
    fn number(&mut self, value: Value, at: &dyn ToTokens) -> Result<TermId> {
        let message = match value {
            Value::Number(term) => return Ok(term),
            Value::Counter(count, ty) => {
                return self.push(Kind::Number(count.to_string()), &[], ty, at);
            }
            Value::Parts(parts) if parts.is_empty() => "this has no value; end it in an expression",
            Value::Parts(_) => "this is several numbers; take one of them, as in `x.0` or `x[0]`",
            Value::Position(_) => {
                "a `usize` can only index an array; compute in `u32`, and cast last"
            }
            Value::Closure(_) | Value::Constant(_) => "this is a function; call it",
        };
        Err(Error::new_spanned(at, message))
    }

    fn declare(&mut self, name: Option<&Ident>, passing: Passing, value: Value) {
        let name = name.map(|name| Rc::new([name.to_string(), hygiene(name)]));
        self.variables.push(Variable { name, passing, value, is_moved: false, outer: self.scope });
        self.scope = Some(self.variables.len() - 1);
    }

    /// The variables in scope, innermost first.
    fn visible(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(self.scope, |&at| self.variables[at].outer)
    }

    /// The innermost declaration of this name and hygiene, or failing that of this name.
    fn declaration(&self, name: &Ident) -> Option<usize> {
        let word = name.to_string();
        let names = self.visible().filter_map(|at| Some((at, self.variables[at].name.as_deref()?)));
        let mut namesakes = names.filter(|(_, [other, _])| *other == word).peekable();
        let (innermost, context) = (namesakes.peek()?.0, hygiene(name));
        Some(namesakes.find(|(_, [_, other])| *other == context).map_or(innermost, |(at, _)| at))
    }

    /// The same, unless it is a constant, which is for rustc to evaluate.
    fn find(&self, name: &Ident) -> Option<usize> {
        self.declaration(name).filter(|&at| !matches!(self.variables[at].value, Value::Constant(_)))
    }
}
