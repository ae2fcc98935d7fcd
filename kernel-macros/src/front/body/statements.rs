//! Blocks, bindings, assignments, branches and loops.

use std::rc::Rc;

use quote::ToTokens;
use syn::{Block, Error, Expr, Item, Pat, RangeLimits, Result, Stmt, Type, UnOp};

use super::{Reader, UNIT, Value, Variable, element_meets_row, too_long};
use crate::front::infer::Known;
use crate::front::signature::{is_named, scalar_type, ungroup};
use crate::front::syntax::{NO_MACROS, identifiers, operator, refuse_cfg};
use crate::front::term::{Call, TermId};
use crate::front::{Dialect, Passing};
use crate::graph::Ty;
use crate::graph::lists::Collect;

/// A variable, and the way down to one of its parts.
pub(super) type Place = (usize, Vec<usize>);

/// A `&mut` is copied in and out again, which needs to know whose it is.
pub(super) fn indirect_write(at: &dyn ToTokens) -> Error {
    let message = "a kernel cannot write through a reference that it has renamed or chosen; \
                   give the `&mut` parameter itself, or borrow a variable here";
    Error::new_spanned(at, message)
}

impl Reader<'_> {
    pub(super) fn block(&mut self, block: &Block) -> Result<Value> {
        let (outer, mut value) = (self.scope, UNIT);
        self.declare_items(block)?;
        for statement in &block.stmts {
            value = match statement {
                Stmt::Local(local) => self.local(local).map(|()| UNIT)?,
                Stmt::Expr(expr, None) => self.effect(expr)?,
                Stmt::Expr(expr, Some(_)) => self.effect(expr).map(|_| UNIT)?,
                Stmt::Item(_) => UNIT,
                Stmt::Macro(call) => return Err(Error::new_spanned(&call.mac, NO_MACROS)),
            };
        }
        self.scope = outer;
        Ok(value)
    }

    /// An item is in scope all through its block, and so is in that of the other items.
    fn declare_items(&mut self, block: &Block) -> Result<()> {
        let items = block
            .stmts
            .iter()
            .filter_map(|it| if let Stmt::Item(it) = it { Some(it) } else { None });
        let scope = Some(self.variables.len().wrapping_add(items.clone().count()).wrapping_sub(1));
        // A constant is evaluated with those that are in scope where it is used.
        let mut mentioned = Vec::new();
        for at in self.visible() {
            if let Value::Constant(outer) = &self.variables[at].value {
                mentioned.extend(identifiers(outer.expr.to_token_stream()));
            }
        }
        for item in items {
            let (name, attributes, value) = match item {
                Item::Const(it) if mentioned.contains(&it.ident) => {
                    let message =
                        "an outer constant is defined by another of this name; rename this one";
                    return Err(Error::new_spanned(&it.ident, message));
                }
                Item::Const(it) => (&it.ident, &it.attrs, Value::Constant(Rc::new(it.clone()))),
                Item::Fn(it) => (&it.sig.ident, &it.attrs, Self::function(it, scope)?),
                _ => {
                    let message = "a kernel can declare only `fn` and `const`; move this outside the function";
                    return Err(Error::new_spanned(item, message));
                }
            };
            refuse_cfg(attributes)?;
            self.declare(Some(name), Passing::Value, value);
        }
        Ok(())
    }

    fn local(&mut self, local: &syn::Local) -> Result<()> {
        refuse_cfg(&local.attrs)?;
        let refusal = || Error::new_spanned(local, "write `let name = value;`");
        let init = local.init.as_ref().filter(|init| init.diverge.is_none()).ok_or_else(refusal)?;
        let value = self.any(&init.expr)?;
        self.bind(&local.pat, Passing::Value, value)
    }

    pub(super) fn bind(&mut self, pattern: &Pat, passing: Passing, value: Value) -> Result<()> {
        match (pattern, value) {
            (Pat::Ident(name), value) if name.by_ref.is_none() && name.subpat.is_none() => {
                self.declare(Some(&name.ident), passing, value);
            }
            (Pat::Wild(_), value) => self.declare(None, passing, value),
            (Pat::Paren(inner), value) => self.bind(&inner.pat, passing, value)?,
            (Pat::Type(typed), value) => {
                let value = self.annotate(&typed.ty, value)?;
                self.bind(&typed.pat, passing, value)?;
            }
            (
                Pat::Tuple(syn::PatTuple { elems, .. }) | Pat::Slice(syn::PatSlice { elems, .. }),
                Value::Parts(parts),
            ) if elems.len() == parts.len() => {
                elems
                    .iter()
                    .zip(parts)
                    .try_for_each(|(pattern, part)| self.bind(pattern, passing, part))?;
            }
            _ => {
                let message = "write a name, or one for each part of a tuple that the body builds";
                return Err(Error::new_spanned(pattern, message));
            }
        }
        Ok(())
    }

    /// `value`, which the body says is of this type.
    pub(super) fn annotate(&mut self, ty: &Type, value: Value) -> Result<Value> {
        Ok(match (ungroup(ty), value) {
            (Type::Infer(_), value) | (_, value @ Value::Closure(_)) => value,
            (Type::Reference(reference), value) => self.annotate(&reference.elem, value)?,
            (Type::Tuple(tuple), Value::Parts(parts)) if tuple.elems.len() == parts.len() => {
                let parts = tuple.elems.iter().zip(parts).map(|(ty, part)| self.annotate(ty, part));
                Value::Parts(parts.try_collect_vec()?)
            }
            (Type::Array(array), Value::Parts(parts)) => {
                let parts = parts.into_iter().map(|part| self.annotate(&array.elem, part));
                Value::Parts(parts.try_collect_vec()?)
            }
            (_, value @ (Value::Counter(..) | Value::Position(_))) if is_named(ty, "usize") => {
                value
            }
            // rustc checks the types that only rules name, such as `Row`.
            (_, value) if self.dialect == Dialect::Rows && scalar_type(ty).is_err() => value,
            (_, value) => {
                let written = self.written(scalar_type(ty)?, ty.to_token_stream());
                let term = self.number(value.clone(), ty)?;
                self.unify(written, term)?;
                value
            }
        })
    }

    /// Reads an expression that may assign, and need not have a value.
    pub(super) fn effect(&mut self, expr: &Expr) -> Result<Value> {
        match expr {
            Expr::Block(inner) if inner.label.is_none() => {
                refuse_cfg(&inner.attrs)?;
                self.block(&inner.block)
            }
            Expr::If(branch) => self.branch(branch),
            Expr::ForLoop(repeated) => self.unroll(repeated).map(|()| UNIT),
            Expr::Assign(assign) => {
                refuse_cfg(&assign.attrs)?;
                self.assign(expr, &assign.left, None, &assign.right)
            }
            Expr::Binary(binary) if operator(&binary.op).is_ok_and(|(_, assigns)| assigns) => {
                refuse_cfg(&binary.attrs)?;
                self.assign(expr, &binary.left, Some(operator(&binary.op)?.0), &binary.right)
            }
            _ => self.any(expr),
        }
    }

    fn assign(
        &mut self,
        whole: &Expr,
        place: &Expr,
        call: Option<Call>,
        value: &Expr,
    ) -> Result<Value> {
        let mut value = self.any(value)?;
        if let Some(call) = call {
            let args = [self.value(place)?, self.number(value, whole)?];
            value = Value::Number(self.call(call, &args, whole)?);
        }
        self.check_rows(place, &value, whole)?;
        self.store(place, value).map(|()| UNIT)
    }

    /// The graph has a row as one of its elements, and rustc's own error would give no advice.
    fn check_rows(&self, target: &Expr, value: &Value, whole: &Expr) -> Result<()> {
        let is_row = |value: &Value| match *value {
            Value::Number(term) => Some(self.terms[term].is_row),
            _ => None,
        };
        let message = match (self.place(target).and_then(|it| is_row(self.at(&it))), is_row(value))
        {
            (Some(true), Some(false)) => {
                "this assigns one number to a row; to set every element, write it as in `w.fill(0.0)`"
            }
            (Some(false), Some(true)) => {
                "this assigns a row to one number; reduce it, as in `x.sum()`, `x.mean()` or \
                 `x.reduce_max()`"
            }
            _ => return Ok(()),
        };
        Err(Error::new_spanned(whole, message))
    }

    /// `row.fill(value)`.
    pub(super) fn fill(&mut self, call: &syn::ExprMethodCall) -> Result<Value> {
        let [value] = Vec::from_iter(&call.args)[..] else {
            return Err(Error::new_spanned(call, "`fill` takes 1 argument besides its receiver"));
        };
        let element = self.value(value)?;
        if self.terms[element].maps != 0 {
            return Err(element_meets_row(call));
        }
        if self.place(&call.receiver).is_some_and(|place| self.holds_borrow(&place)) {
            return Err(indirect_write(call));
        }
        let row = self.regard(element, true, value)?;
        self.store(&call.receiver, Value::Number(row)).map(|()| UNIT)
    }

    /// Whether this is another name for a `&mut` parameter.
    pub(super) fn holds_borrow(&self, place: &Place) -> bool {
        let is_borrow =
            matches!(*self.at(place), Value::Number(term) if self.terms[term].is_borrow);
        is_borrow && self.variables[place.0].passing != Passing::Mutable
    }

    fn store(&mut self, target: &Expr, value: Value) -> Result<()> {
        if let (Expr::Tuple(targets), Value::Parts(parts)) = (target, &value) {
            return targets
                .elems
                .iter()
                .zip(parts)
                .try_for_each(|(it, part)| self.store(it, part.clone()));
        }
        let message = "only a `let mut` variable or a `&mut` parameter can be assigned";
        let place = self.place(target).ok_or_else(|| Error::new_spanned(target, message))?;
        self.replace(&place, value, target)
    }

    pub(super) fn replace(&mut self, place: &Place, value: Value, at: &dyn ToTokens) -> Result<()> {
        if self.variables[place.0].is_moved {
            return Err(Error::new_spanned(
                at,
                "a `move` closure cannot assign to its copies; remove that word",
            ));
        }
        let old = self.at(place).clone();
        self.unify_values(&old, &value, at)?;
        let part = |value, &index: &usize| match value {
            &mut Value::Parts(ref mut parts) => &mut parts[index],
            _ => unreachable!("a place leads through tuples and arrays"),
        };
        *place.1.iter().fold(&mut self.variables[place.0].value, part) = value;
        Ok(())
    }

    /// Gives two values one type, part by part.
    pub(super) fn unify_values(
        &mut self,
        first: &Value,
        second: &Value,
        at: &dyn ToTokens,
    ) -> Result<()> {
        let ty = |value: &Value| match *value {
            Value::Number(term) => Some(self.terms[term].ty),
            Value::Counter(_, ty) => Some(ty),
            _ => None,
        };
        match (first, second, ty(first), ty(second)) {
            (Value::Parts(first), Value::Parts(second), ..) if first.len() == second.len() => {
                first.iter().zip(second).try_for_each(|(x, y)| self.unify_values(x, y, at))
            }
            (_, &Value::Number(term), Some(expected), _) => self.unify(expected, term),
            (.., Some(x), Some(y)) => {
                self.types.unify(x, y).map_err(|why| Error::new_spanned(at, why))
            }
            (Value::Parts(_), ..) | (_, Value::Parts(_), ..) => {
                Err(Error::new_spanned(at, "these do not have the same number of parts"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn at(&self, (variable, path): &Place) -> &Value {
        path.iter().fold(&self.variables[*variable].value, |value, &index| match value {
            Value::Parts(parts) => &parts[index],
            _ => unreachable!("a place leads through tuples and arrays"),
        })
    }

    /// What `name`, `*name`, `name.0` or `name[0]` refers to.
    pub(super) fn place(&self, expr: &Expr) -> Option<Place> {
        let within = |base: &Expr, index: usize| {
            let mut place = self.place(base)?;
            matches!(self.at(&place), Value::Parts(parts) if index < parts.len()).then(|| {
                place.1.push(index);
                place
            })
        };
        match expr {
            Expr::Path(path) => Some((self.find(path.path.get_ident()?)?, Vec::new())),
            Expr::Paren(inner) => self.place(&inner.expr),
            Expr::Group(inner) => self.place(&inner.expr),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                self.place(&unary.expr).filter(|it| self.variables[it.0].passing != Passing::Value)
            }
            Expr::Field(syn::ExprField { base, member: syn::Member::Unnamed(field), .. }) => {
                within(base, field.index as usize)
            }
            Expr::Index(index) => within(&index.expr, self.count(&index.index)?.try_into().ok()?),
            _ => None,
        }
    }

    /// Runs both arms, and selects the value and whatever they assigned. A condition on the
    /// variables of loops is decided here.
    fn branch(&mut self, branch: &syn::ExprIf) -> Result<Value> {
        refuse_cfg(&branch.attrs)?;
        let otherwise =
            |this: &mut Self| branch.else_branch.as_ref().map_or(Ok(UNIT), |it| this.effect(&it.1));
        if let Some(holds) = self.decide(&branch.cond) {
            return if holds { self.block(&branch.then_branch) } else { otherwise(self) };
        }
        let condition = self.value(&branch.cond)?;
        self.require(condition, Ty::Bool)?;
        if self.terms[condition].is_row {
            let message = "this holds for some elements of a row and not for others; choose each with \
                           `select`, as in `x.is_nan().select(0.0, 1.0)`";
            return Err(Error::new_spanned(&branch.cond, message));
        }
        let before = self.variables.clone();
        let then = self.block(&branch.then_branch)?;
        let mut after_then = std::mem::replace(&mut self.variables, before);
        after_then.truncate(self.variables.len());
        let otherwise = otherwise(self)?;
        self.merge(condition, &after_then, branch)?;
        self.select(condition, then, otherwise, branch)
    }

    /// Gives each variable its value in `taken` where `condition` holds.
    pub(super) fn merge(
        &mut self,
        condition: TermId,
        taken: &[Variable],
        at: &dyn ToTokens,
    ) -> Result<()> {
        for (index, variable) in taken.iter().enumerate().take(self.variables.len()) {
            let other = self.variables[index].value.clone();
            self.variables[index].value =
                self.select(condition, variable.value.clone(), other, at)?;
        }
        Ok(())
    }

    pub(super) fn select(
        &mut self,
        condition: TermId,
        then: Value,
        otherwise: Value,
        at: &dyn ToTokens,
    ) -> Result<Value> {
        use Value::*;
        Ok(match (then, otherwise) {
            (Number(x), Number(y)) if x == y => Number(x),
            (Position(x), Position(y)) if x == y => Position(x),
            (Counter(x, ty), Counter(y, _)) if x == y => Counter(x, ty),
            (Closure(x), Closure(y)) if Rc::ptr_eq(&x, &y) => Closure(x),
            (Constant(x), Constant(_)) => Constant(x),
            (Parts(x), Parts(y)) if x.len() == y.len() => {
                let parts = x.into_iter().zip(y).map(|(x, y)| self.select(condition, x, y, at));
                Parts(parts.try_collect_vec()?)
            }
            (Parts(_), _) | (_, Parts(_)) => {
                return Err(Error::new_spanned(at, "give both `if` and `else` a value"));
            }
            (x, y) => {
                let args = [condition, self.number(x, at)?, self.number(y, at)?];
                Number(self.call(Call::Select, &args, at)?)
            }
        })
    }

    fn unroll(&mut self, repeated: &syn::ExprForLoop) -> Result<()> {
        refuse_cfg(&repeated.attrs)?;
        for value in self.items_of(&repeated.expr)? {
            let outer = self.scope;
            self.charge(1, &repeated.expr)?;
            self.bind(&repeated.pat, Passing::Value, value)?;
            self.block(&repeated.body)?;
            self.scope = outer;
        }
        Ok(())
    }

    /// What a loop goes through.
    fn items_of(&mut self, expr: &Expr) -> Result<Vec<Value>> {
        let refusal = || {
            let message = "a kernel loops only over a range of literals, or over an array that its body \
                           builds, with no `iter()`; write it as in `for _ in 0..4` or `for term in [x, y]`";
            Error::new_spanned(expr, message)
        };
        match expr {
            Expr::Paren(inner) => self.items_of(&inner.expr),
            Expr::Group(inner) => self.items_of(&inner.expr),
            Expr::Range(syn::ExprRange { start: Some(start), end: Some(end), limits, .. }) => {
                let (first, last) = self.count(start).zip(self.count(end)).ok_or_else(refusal)?;
                let past = last + i128::from(matches!(limits, RangeLimits::Closed(_)));
                if past - first > 1 << 16 {
                    return Err(too_long(expr));
                }
                let ty = self.types.fresh(Known::Integer);
                [start, end].into_iter().try_for_each(|bound| self.give_type(bound, ty))?;
                Ok((first..past).map(|count| Value::Counter(count, ty)).collect_vec())
            }
            Expr::MethodCall(call) => {
                let items = self.items_of(&call.receiver)?.into_iter();
                let stride = call.args.first().and_then(|it| self.count(it)?.try_into().ok());
                match stride {
                    None if call.method == "rev" => Ok(items.rev().collect_vec()),
                    Some(stride @ 1..) if call.method == "step_by" => {
                        Ok(items.step_by(stride).collect_vec())
                    }
                    _ => Err(refusal()),
                }
            }
            _ => match self.any(expr)? {
                Value::Parts(parts) => Ok(parts),
                _ => Err(refusal()),
            },
        }
    }
}
