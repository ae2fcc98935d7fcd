//! Expressions: operators, literals and constants, and what builds or takes apart a tuple.

use std::rc::Rc;

use quote::ToTokens;
use syn::{BinOp, Error, Expr, ItemConst, Lit, Result, UnOp, parse_quote};

use super::{MAX_OPERATIONS, Reader, Value, too_long};
use crate::front::Dialect;
use crate::front::Passing;
use crate::front::groups::without_parentheses;
use crate::front::infer::{Known, Var};
use crate::front::signature::{is_named, scalar_type};
use crate::front::syntax::{
    identifiers, is_constant, is_labelled, limit_type, operator, operator_compares, unsupported,
};
use crate::front::term::{Call, Kind, TermId};
use crate::graph::Ty;
use crate::graph::lists::Collect;

impl Reader<'_> {
    /// An expression of any type.
    pub(super) fn any(&mut self, expr: &Expr) -> Result<Value> {
        if let Some(counter) = self.counter(expr)? {
            return Ok(counter);
        }
        match self.place(expr).map(|place| self.at(&place)) {
            Some(Value::Number(_)) => return self.value(expr).map(Value::Number),
            Some(other) => return Ok(other.clone()),
            None if self.is_constant(expr) => return self.value(expr).map(Value::Number),
            None => {}
        }
        match expr {
            Expr::Paren(inner) => self.any(&inner.expr),
            Expr::Group(inner) => self.any(&inner.expr),
            Expr::Block(_) | Expr::If(_) | Expr::ForLoop(_) if !is_labelled(expr) => {
                self.effect(expr)
            }
            Expr::Tuple(tuple) => {
                tuple.elems.iter().map(|it| self.any(it)).try_collect_vec().map(Value::Parts)
            }
            Expr::Array(_) | Expr::Repeat(_) => self.array(expr),
            Expr::Index(index) => self.index(index),
            Expr::Field(field) => self.field(field),
            Expr::Cast(cast) if is_named(&cast.ty, "usize") => self.position(&cast.expr),
            Expr::Closure(closure) => Ok(self.closure(closure)),
            Expr::Call(call) => self.call_function(call, expr),
            Expr::MethodCall(call) if call.method == "fill" && self.dialect == Dialect::Rows => {
                self.fill(call)
            }
            _ => self.value(expr).map(Value::Number),
        }
    }

    pub(super) fn is_constant(&self, expr: &Expr) -> bool {
        is_constant(expr, &|name| self.find(name).is_some())
    }

    /// A constant expression, with the `const`s of the body that it needs, so that it can stand outside.
    pub(super) fn enclosed(&self, expr: &Expr) -> Expr {
        let (mut items, mut names) =
            (Vec::<Rc<ItemConst>>::new(), identifiers(expr.to_token_stream()));
        while let Some(name) = names.pop() {
            if let Some(Value::Constant(item)) =
                self.declaration(&name).map(|at| &self.variables[at].value)
                && items.iter().all(|known| known.ident != name)
            {
                names.extend(identifiers(item.to_token_stream()));
                items.push(item.clone());
            }
        }
        let (items, inner) = (items.iter().map(|item| &**item), without_parentheses(expr));
        if items.len() == 0 { expr.clone() } else { parse_quote!({ #(#items)* #inner }) }
    }

    /// An expression that is one number.
    pub(super) fn value(&mut self, expr: &Expr) -> Result<TermId> {
        // A long chain is refused on the way down, before it can exhaust the stack.
        // `nesting` limits brackets, but only within one function.
        let is_bracket = matches!(expr, Expr::Paren(_) | Expr::Group(_) | Expr::Block(_));
        let operations = usize::from(!is_bracket || self.calls > 0);
        if self.pending > MAX_OPERATIONS {
            return Err(too_long(expr));
        }
        self.pending += operations;
        let term = self.term(expr)?;
        self.pending -= operations;
        if self.is_constant(expr) {
            self.terms[term].constant = Some(self.enclosed(expr));
        }
        Ok(term)
    }

    fn term(&mut self, expr: &Expr) -> Result<TermId> {
        if let Some(counter) = self.counter(expr)? {
            return self.number(counter, expr);
        }
        if let Some(place) = self.place(expr) {
            let value = self.number(self.at(&place).clone(), expr)?;
            let used = self.regard(value, self.terms[value].is_row, expr)?;
            if self.variables[place.0].passing == Passing::Mutable {
                self.terms[used].is_borrow = matches!(without_parentheses(expr), Expr::Path(_));
            }
            return Ok(used);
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
                self.push(Kind::Named(self.enclosed(expr)), &[], ty, expr)
            }
            Expr::Binary(binary) => match operator(&binary.op)? {
                (_, true) => Err(no_value()),
                (call, false) => self.binary(call, binary),
            },
            Expr::Cast(cast) if !is_named(&cast.ty, "usize") => {
                let (value, ty) = (self.value(&cast.expr)?, scalar_type(&cast.ty)?);
                let ty = self.written(ty, cast.ty.to_token_stream());
                self.push(Kind::Cast, &[value], ty, expr)
            }
            Expr::MethodCall(call) => {
                let args = std::iter::once(&*call.receiver).chain(&call.args).collect_vec();
                self.method(&call.method, args, expr)
            }
            Expr::Block(_) | Expr::If(_) | Expr::ForLoop(_) if !is_labelled(expr) => {
                let value = self.effect(expr)?;
                self.number(value, expr)
            }
            Expr::Call(_)
            | Expr::Index(_)
            | Expr::Field(_)
            | Expr::Cast(_)
            | Expr::Tuple(_)
            | Expr::Array(_)
            | Expr::Repeat(_)
            | Expr::Closure(_) => {
                let value = self.any(expr)?;
                self.number(value, expr)
            }
            _ => Err(Error::new_spanned(expr, unsupported(expr))),
        }
    }

    /// Most operators on constants stay in the graph, where their use gives them a type. rustc
    /// keeps the divisions, which may be of integers, and the comparisons, which hide the type.
    fn is_named_constant(&self, expr: &Expr) -> bool {
        let left_to_rustc = |binary: &syn::ExprBinary| {
            matches!(binary.op, BinOp::Div(_) | BinOp::Rem(_)) || operator_compares(&binary.op)
        };
        self.is_constant(expr) && !matches!(expr, Expr::Binary(binary) if !left_to_rustc(binary))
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

    pub(super) fn literal(&mut self, literal: &Lit, sign: &str, at: &Expr) -> Result<TermId> {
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
        if call.compares() && [left, right].iter().any(|&side| self.terms[side].is_row) {
            let method = format!("{call:?}").to_lowercase();
            let message = format!(
                "a row is compared by `{method}`, and `select` then chooses each element; \
                 write it as in `x.{method}(0.5).select(0.0, 1.0)`"
            );
            return Err(Error::new_spanned(binary, message));
        }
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
}
