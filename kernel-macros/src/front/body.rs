//! Reads a function's body into terms, and refuses whatever is outside the subset.

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{BinOp, Block, Error, Expr, Ident, Lit, Pat, Result, Stmt, UnOp};

use super::infer::{Known, Types, Var};
use super::signature::scalar_type;
use super::syntax::{
    NO_MACROS, hygiene, is_constant, is_labelled, limit_type, operator, operator_compares, owner,
    owner_and_item, refuse_cfg, unsupported,
};
use super::term::{Body, Call, Kind, METHODS, ROW_METHODS, Term, TermId};
use super::untyped::NOT_EVIDENT;
use super::{Dialect, NamedType, Param, Passing, closest, one_of};
use crate::graph::Ty;

/// As written. An elementary function becomes up to 70 nodes, so this bounds the graph too.
const MAX_OPERATIONS: usize = 1000;

#[derive(Clone)]
struct Variable {
    /// Its name and its [`hygiene`], unless it is `_`.
    name: Option<Rc<[String; 2]>>,
    passing: Passing,
    value: TermId,
}

impl Variable {
    fn new(name: Option<&Ident>, passing: Passing, value: TermId) -> Self {
        Self { name: name.map(|name| Rc::new([name.to_string(), hygiene(name)])), passing, value }
    }
}

struct Reader {
    terms: Vec<Term>,
    operations: usize,
    /// The operations whose operands are being read.
    pending: usize,
    types: Types,
    written: Vec<(Var, NamedType)>,
    /// In scope, innermost last. The parameters come first.
    variables: Vec<Variable>,
    dialect: Dialect,
}

pub fn read(
    params: &[Param],
    returns: Option<Ty>,
    block: &Block,
    dialect: Dialect,
) -> Result<Body> {
    let mut reader = Reader {
        terms: Vec::new(),
        operations: 0,
        pending: 0,
        types: Types::default(),
        written: Vec::new(),
        variables: Vec::new(),
        dialect,
    };
    for (position, param) in params.iter().enumerate() {
        let ty = reader.exactly(param.ty);
        let value = reader.push(Kind::Input(position), &[], ty, &param.name)?;
        reader.variables.push(Variable::new(param.name.as_ref(), param.passing, value));
    }
    let result = reader.block(block)?;
    if let Some(ty) = returns {
        let last = block.stmts.last().map_or(block.to_token_stream(), Stmt::to_token_stream);
        let message = "the body must end in its result, with no `;` after it";
        reader.require(result.ok_or_else(|| Error::new_spanned(last, message))?, ty)?;
    }
    let finals = reader.variables.iter().map(|variable| variable.value).collect();
    Ok(Body { terms: reader.terms, types: reader.types, written: reader.written, result, finals })
}

fn too_long(at: &dyn ToTokens) -> Error {
    Error::new_spanned(at, format!("a kernel's body is limited to {MAX_OPERATIONS} operations"))
}

impl Reader {
    fn exactly(&mut self, ty: Ty) -> Var {
        self.types.fresh(Known::Exactly(ty))
    }

    /// The type that the body writes as `tokens`.
    fn written(&mut self, ty: Ty, tokens: TokenStream) -> Var {
        let var = self.exactly(ty);
        self.written.push((var, NamedType { tokens, ty }));
        var
    }

    fn push(&mut self, kind: Kind, args: &[TermId], ty: Var, at: &dyn ToTokens) -> Result<TermId> {
        self.operations += usize::from(!matches!(kind, Kind::Use));
        if self.operations > MAX_OPERATIONS {
            return Err(too_long(at));
        }
        let mut tokens = at.to_token_stream().into_iter();
        let source: TokenStream = tokens.next().into_iter().chain(tokens.last()).collect();
        self.terms.push(Term { kind, args: args.to_vec(), ty, constant: None, source });
        Ok(self.terms.len() - 1)
    }

    fn unify(&mut self, expected: Var, term: TermId) -> Result<()> {
        let term = &self.terms[term];
        self.types.unify(expected, term.ty).map_err(|why| Error::new_spanned(&term.source, why))
    }

    fn require(&mut self, term: TermId, ty: Ty) -> Result<()> {
        let expected = self.exactly(ty);
        self.unify(expected, term)
    }

    /// The innermost variable of this name and hygiene, or failing that of this name.
    fn find(&self, name: &Ident) -> Option<usize> {
        let word = name.to_string();
        let names = self.variables.iter().enumerate().rev();
        let names = names.filter_map(|(at, variable)| Some((at, variable.name.as_deref()?)));
        let mut namesakes = names.filter(|(_, [other, _])| *other == word).peekable();
        let (innermost, context) = (namesakes.peek()?.0, hygiene(name));
        Some(namesakes.find(|(_, [_, other])| *other == context).map_or(innermost, |(at, _)| at))
    }

    fn block(&mut self, block: &Block) -> Result<Option<TermId>> {
        let outer = self.variables.len();
        let mut value = None;
        for statement in &block.stmts {
            value = match statement {
                Stmt::Local(local) => self.bind(local).map(|()| None)?,
                Stmt::Expr(expr, semicolon) => self.effect(expr)?.filter(|_| semicolon.is_none()),
                Stmt::Item(item) => {
                    let message = "a kernel cannot declare items; move this outside the function";
                    return Err(Error::new_spanned(item, message));
                }
                Stmt::Macro(call) => return Err(Error::new_spanned(&call.mac, NO_MACROS)),
            };
        }
        self.variables.truncate(outer);
        Ok(value)
    }

    fn bind(&mut self, local: &syn::Local) -> Result<()> {
        refuse_cfg(&local.attrs)?;
        let refusal = || Error::new_spanned(local, "write `let name = value;`, one name at a time");
        let init = local.init.as_ref().filter(|init| init.diverge.is_none()).ok_or_else(refusal)?;
        let (pattern, ty) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(&typed.ty)),
            pattern => (pattern, None),
        };
        let name = match pattern {
            Pat::Ident(name) if name.by_ref.is_none() => Some(&name.ident),
            Pat::Wild(_) => None,
            _ => return Err(refusal()),
        };
        let value = self.value(&init.expr)?;
        match ty.map(|ty| (scalar_type(ty), ty)) {
            // rustc checks the types that only rules name, such as `Row`.
            Some((Err(_), _)) if self.dialect == Dialect::Rows => {}
            Some((ty, tokens)) => {
                let ty = self.written(ty?, tokens.to_token_stream());
                self.unify(ty, value)?;
            }
            None => {}
        }
        self.variables.push(Variable::new(name, Passing::Value, value));
        Ok(())
    }

    /// Reads an expression that may assign, and need not have a value.
    fn effect(&mut self, expr: &Expr) -> Result<Option<TermId>> {
        match expr {
            Expr::Block(inner) if inner.label.is_none() => {
                refuse_cfg(&inner.attrs)?;
                self.block(&inner.block)
            }
            Expr::If(branch) => self.branch(branch),
            Expr::Assign(assign) => {
                refuse_cfg(&assign.attrs)?;
                self.assign(expr, &assign.left, None, &assign.right)
            }
            Expr::Binary(binary) => match operator(&binary.op)? {
                (call, true) => {
                    refuse_cfg(&binary.attrs)?;
                    self.assign(expr, &binary.left, Some(call), &binary.right)
                }
                _ => self.value(expr).map(Some),
            },
            _ => self.value(expr).map(Some),
        }
    }

    fn assign(
        &mut self,
        whole: &Expr,
        place: &Expr,
        call: Option<Call>,
        value: &Expr,
    ) -> Result<Option<TermId>> {
        let message = "only a `let mut` variable or a `&mut` parameter can be assigned";
        let variable = self.place(place).ok_or_else(|| Error::new_spanned(place, message))?;
        let mut value = self.value(value)?;
        let old = self.variables[variable].value;
        if let Some(call) = call {
            value = self.call(call, &[old, value], whole)?;
        }
        self.unify(self.terms[old].ty, value)?;
        self.variables[variable].value = value;
        Ok(None)
    }

    /// The variable that `name` or `*name` refers to.
    fn place(&self, expr: &Expr) -> Option<usize> {
        match expr {
            Expr::Path(path) => self.find(path.path.get_ident()?),
            Expr::Paren(inner) => self.place(&inner.expr),
            Expr::Group(inner) => self.place(&inner.expr),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                self.place(&unary.expr).filter(|&at| self.variables[at].passing != Passing::Value)
            }
            _ => None,
        }
    }

    /// Runs both arms, and selects the value and whatever they assigned.
    fn branch(&mut self, branch: &syn::ExprIf) -> Result<Option<TermId>> {
        refuse_cfg(&branch.attrs)?;
        let condition = self.value(&branch.cond)?;
        self.require(condition, Ty::Bool)?;
        let before = self.variables.clone();
        let then = self.block(&branch.then_branch)?;
        let after_then = std::mem::replace(&mut self.variables, before);
        let otherwise = branch.else_branch.as_ref().map(|(_, arm)| self.effect(arm)).transpose()?;
        self.merge(condition, &after_then, branch)?;
        match (then, otherwise.flatten()) {
            (Some(then), Some(otherwise)) => {
                self.call(Call::Select, &[condition, then, otherwise], branch).map(Some)
            }
            (None, None) => Ok(None),
            _ => Err(Error::new_spanned(branch, "give both `if` and `else` a value")),
        }
    }

    /// Gives each variable its value in `taken` where `condition` holds.
    fn merge(&mut self, condition: TermId, taken: &[Variable], at: &dyn ToTokens) -> Result<()> {
        for (index, variable) in taken.iter().enumerate() {
            let other = self.variables[index].value;
            if variable.value != other {
                self.variables[index].value =
                    self.call(Call::Select, &[condition, variable.value, other], at)?;
            }
        }
        Ok(())
    }

    fn value(&mut self, expr: &Expr) -> Result<TermId> {
        // A long chain is refused on the way down, before it can exhaust the stack.
        let operations =
            usize::from(!matches!(expr, Expr::Paren(_) | Expr::Group(_) | Expr::Block(_)));
        if self.pending > MAX_OPERATIONS {
            return Err(too_long(expr));
        }
        self.pending += operations;
        let term = self.term(expr)?;
        self.pending -= operations;
        if is_constant(expr, &|name| self.find(name).is_some()) {
            self.terms[term].constant = Some(expr.clone());
        }
        Ok(term)
    }

    fn term(&mut self, expr: &Expr) -> Result<TermId> {
        if let Some(variable) = self.place(expr) {
            let mut value = self.variables[variable].value;
            if matches!(self.terms[value].kind, Kind::Use) {
                value = self.terms[value].args[0];
            }
            return self.push(Kind::Use, &[value], self.terms[value].ty, expr);
        }
        let no_value = || Error::new_spanned(expr, "this has no value; end it in an expression");
        match expr {
            Expr::Paren(inner) => self.value(&inner.expr),
            Expr::Group(inner) => self.value(&inner.expr),
            Expr::Lit(literal) => self.literal(&literal.lit, "", expr),
            Expr::Unary(unary) => match (&unary.op, &*unary.expr) {
                (UnOp::Neg(_), Expr::Lit(literal)) => self.literal(&literal.lit, "-", expr),
                (UnOp::Neg(_), operand) => self.apply(Call::Neg, [operand], expr),
                (UnOp::Not(_), operand) => self.apply(Call::Not, [operand], expr),
                _ => Err(Error::new_spanned(expr, "only a reference parameter takes `*`")),
            },
            _ if self.is_named_constant(expr) => {
                let ty = self.constant_type(expr)?;
                self.push(Kind::Named(expr.clone()), &[], ty, expr)
            }
            Expr::Binary(binary) => match operator(&binary.op)? {
                (_, true) => Err(no_value()),
                (call, false) => self.binary(call, binary),
            },
            Expr::Cast(cast) => {
                let (value, ty) = (self.value(&cast.expr)?, scalar_type(&cast.ty)?);
                let ty = self.written(ty, cast.ty.to_token_stream());
                self.push(Kind::Cast, &[value], ty, expr)
            }
            Expr::MethodCall(call) => {
                let args = std::iter::once(&*call.receiver).chain(&call.args).collect();
                self.method(&call.method, args, expr)
            }
            Expr::Call(call) => self.associated(call, expr),
            Expr::Block(_) | Expr::If(_) if !is_labelled(expr) => {
                self.effect(expr)?.ok_or_else(no_value)
            }
            _ => Err(Error::new_spanned(expr, unsupported(expr))),
        }
    }

    /// Most operators on constants stay in the graph, where their use gives them a type. rustc
    /// keeps the divisions, which may be of integers, and the comparisons, which hide the type.
    fn is_named_constant(&self, expr: &Expr) -> bool {
        let is_variable = |name: &Ident| self.find(name).is_some();
        let left_to_rustc = |binary: &syn::ExprBinary| {
            matches!(binary.op, BinOp::Div(_) | BinOp::Rem(_)) || operator_compares(&binary.op)
        };
        is_constant(expr, &is_variable)
            && !matches!(expr, Expr::Binary(binary) if !left_to_rustc(binary))
    }

    fn constant_type(&mut self, expr: &Expr) -> Result<Var> {
        let ty = match expr {
            Expr::Cast(cast) => Some(scalar_type(&cast.ty)?),
            Expr::Binary(binary) if operator_compares(&binary.op) => Some(Ty::Bool),
            Expr::Path(path) => limit_type(&path.path),
            _ => None,
        };
        let is_literal = |expr: &Expr| matches!(expr, Expr::Lit(_));
        let open = match expr {
            Expr::Binary(binary) if ty.is_none() && is_literal(&binary.right) => {
                let divisor = self.value(&binary.right)?;
                self.types.known(self.terms[divisor].ty)
            }
            _ => Known::Nothing,
        };
        Ok(self.types.fresh(ty.map_or(open, Known::Exactly)))
    }

    fn literal(&mut self, literal: &Lit, sign: &str, at: &Expr) -> Result<TermId> {
        let (digits, open) = match literal {
            Lit::Int(number) => (number.base10_digits(), Known::Integer),
            Lit::Float(number) => (number.base10_digits(), Known::Float),
            Lit::Bool(value) => {
                let ty = self.exactly(Ty::Bool);
                return self.push(Kind::Bool(value.value), &[], ty, at);
            }
            _ => return Err(Error::new_spanned(at, "write a number, `true` or `false`")),
        };
        let known = match literal.suffix() {
            "" => open,
            suffix => Known::Exactly(Ty::named(suffix).ok_or_else(|| {
                Error::new_spanned(at, format!("a kernel has no `{suffix}`; use a narrower type"))
            })?),
        };
        let ty = self.types.fresh(known);
        self.push(Kind::Number(format!("{sign}{digits}")), &[], ty, at)
    }

    fn binary(&mut self, call: Call, binary: &syn::ExprBinary) -> Result<TermId> {
        let left = self.value(&binary.left)?;
        let is_lazy = matches!(binary.op, BinOp::And(_) | BinOp::Or(_));
        let before = if is_lazy { self.variables.clone() } else { Vec::new() };
        let right = self.value(&binary.right)?;
        // What the right of `&&` or `||` assigns counts only where it would have run.
        match binary.op {
            BinOp::And(_) => {
                let after = std::mem::replace(&mut self.variables, before);
                self.merge(left, &after, binary)?;
            }
            BinOp::Or(_) => self.merge(left, &before, binary)?,
            _ => {}
        }
        self.call(call, &[left, right], binary)
    }

    /// `f32::max(a, b)` or `i32::from(a)`.
    fn associated(&mut self, call: &syn::ExprCall, whole: &Expr) -> Result<TermId> {
        let found = match &*call.func {
            Expr::Path(path) => owner_and_item(&path.path).zip(Some(&path.path)),
            _ => None,
        };
        let message = "a kernel cannot call other functions; write the arithmetic here";
        let ((ty, name), path) = found.ok_or_else(|| Error::new_spanned(&call.func, message))?;
        let ty = self.written(ty, owner(path));
        if (name == "from" || name == "from_f32") && call.args.len() == 1 {
            let value = self.value(&call.args[0])?;
            if name == "from_f32" {
                self.require(value, Ty::F32)?;
            }
            return self.push(Kind::Convert, &[value], ty, whole);
        }
        let term = self.method(name, call.args.iter().collect(), whole)?;
        self.unify(ty, self.terms[term].args[0])?;
        Ok(term)
    }

    fn method(&mut self, name: &Ident, args: Vec<&Expr>, whole: &Expr) -> Result<TermId> {
        if name == "to_f32" && args.len() == 1 {
            let (value, ty) = (self.value(args[0])?, self.exactly(Ty::F32));
            return self.push(Kind::Convert, &[value], ty, whole);
        }
        let (call, arity) = self.look_up(name)?;
        if args.len() != arity {
            let message = format!("`{name}` takes {} besides its receiver", arity - 1);
            return Err(Error::new_spanned(whole, message));
        }
        let term = self.apply(call, args, whole)?;
        // Only rows have these methods, whatever literals went into them.
        if matches!(call, Call::Select | Call::Sum | Call::Mean) {
            self.require(term, Ty::F32)?;
        }
        Ok(term)
    }

    fn look_up(&self, name: &Ident) -> Result<(Call, usize)> {
        let extra = if self.dialect == Dialect::Rows { ROW_METHODS } else { &[] };
        let methods = || METHODS.iter().chain(extra);
        if let Some(&(_, call, arity)) = methods().find(|method| name == method.0) {
            return Ok((call, arity));
        }
        let (word, names) = (name.to_string(), || methods().map(|method| method.0));
        let advice = match (word.as_str(), closest(&word, names())) {
            ("powi" | "pow" | "powf", _) => "multiply instead, as in `x * x`".into(),
            (word, _) if word.contains("_div") || word.contains("_rem") => {
                "shift with `>>`, or cast to a float".into()
            }
            ("recip", _) => "write `1.0 / x`".into(),
            ("round", _) => "write `round_ties_even`".into(),
            ("ceil", _) => "write `-(-x).floor()`".into(),
            ("is_nan", _) => "write `x != x`".into(),
            ("into", _) => "name the type, as in `f64::from(x)`".into(),
            (_, Some(near)) => format!("did you mean `{near}`?"),
            _ => format!("it can call {}", one_of(names())),
        };
        Err(Error::new_spanned(name, format!("a kernel cannot call `{name}`; {advice}")))
    }

    fn apply<'e>(
        &mut self,
        call: Call,
        operands: impl IntoIterator<Item = &'e Expr>,
        whole: &Expr,
    ) -> Result<TermId> {
        let args = operands.into_iter().map(|arg| self.value(arg)).collect::<Result<Vec<_>>>()?;
        self.call(call, &args, whole)
    }

    /// Adds an operation, and what it implies about its operands' types.
    fn call(&mut self, call: Call, args: &[TermId], at: &dyn ToTokens) -> Result<TermId> {
        let alike = match call {
            Call::Select => {
                self.require(args[0], Ty::Bool)?;
                &args[1..]
            }
            Call::WrappingAddMixed | Call::WrappingSubMixed => {
                let receiver = &self.terms[args[0]];
                let Known::Exactly(ty) = self.types.known(receiver.ty) else {
                    return Err(Error::new_spanned(&receiver.source, NOT_EVIDENT));
                };
                if ty.is_integer() {
                    self.require(args[1], Ty::integer(ty.bytes(), !ty.is_signed()))?;
                }
                &args[..1]
            }
            Call::WrappingShl | Call::WrappingShr | Call::WrappingPow => {
                self.require(args[1], Ty::U32)?;
                &args[..1]
            }
            Call::Shl | Call::Shr => &args[..1],
            _ => args,
        };
        let operand = self.terms[alike[0]].ty;
        for &other in &alike[1..] {
            self.unify(operand, other)?;
        }
        let ty = match (call, self.types.known(operand)) {
            (Call::Eq | Call::Ne | Call::Lt | Call::Le | Call::Gt | Call::Ge, _) => {
                self.exactly(Ty::Bool)
            }
            (Call::CountOnes, _) => self.exactly(Ty::U32),
            (Call::AbsDiff, Known::Exactly(ty)) if ty.is_integer() => self.exactly(ty.unsigned()),
            _ => operand,
        };
        self.push(Kind::Call(call), args, ty, at)
    }
}
