//! Calls of closures, of the body's own functions and of helpers. Each is inlined.

use std::cell::OnceCell;
use std::rc::Rc;

use syn::{Error, Expr, ItemFn, Pat, Path, Result, ReturnType};

use super::statements::{Place, indirect_write};
use super::{Reader, Value, element_meets_row};
use crate::front::helper::Helper;
use crate::front::signature::{parameters, passing, ungroup};
use crate::front::syntax::owner_and_item;
use crate::front::term::{Kind, TermId};
use crate::front::{Dialect, Passing};
use crate::graph::Ty;
use crate::graph::lists::Collect;

/// A call within so many others is taken for a recursion.
const DEEPEST_CALL: usize = 16;

/// A closure, or a function that the body declares.
pub(super) struct Closure {
    inputs: Vec<Pat>,
    output: ReturnType,
    body: Expr,
    scope: Option<usize>,
    /// The arguments and the result of its first call. Every other has their types.
    first_call: OnceCell<Value>,
}

/// An argument, and where it could go back to as a `&mut`.
type Argument = (Value, Option<Place>);

impl Reader<'_> {
    pub(super) fn function(function: &ItemFn, scope: Option<usize>) -> Result<Value> {
        let inputs = parameters(&function.sig)?
            .into_iter()
            .map(|(_, typed)| typed.clone().into())
            .collect_vec();
        let body =
            syn::ExprBlock { attrs: Vec::new(), label: None, block: (*function.block).clone() }
                .into();
        let (output, first_call) = (function.sig.output.clone(), OnceCell::new());
        Ok(Value::Closure(Rc::new(Closure { inputs, output, body, scope, first_call })))
    }

    pub(super) fn closure(&mut self, closure: &syn::ExprClosure) -> Value {
        let mut scope = self.scope;
        if closure.capture.is_some() {
            // `move` gives it copies, which later assignments do not reach.
            let visible = self.visible().collect_vec();
            for at in visible.into_iter().rev() {
                if self.variables[at].passing == Passing::Value {
                    self.variables.push(super::Variable {
                        outer: scope,
                        is_moved: true,
                        ..self.variables[at].clone()
                    });
                    scope = Some(self.variables.len() - 1);
                }
            }
        }
        let (inputs, output) =
            (closure.inputs.iter().cloned().collect_vec(), closure.output.clone());
        let (body, first_call) = ((*closure.body).clone(), OnceCell::new());
        Value::Closure(Rc::new(Closure { inputs, output, body, scope, first_call }))
    }

    pub(super) fn call_function(&mut self, call: &syn::ExprCall, whole: &Expr) -> Result<Value> {
        if let Expr::Path(syn::ExprPath { qself, path, .. }) = &*call.func {
            // `<$ty>::max`, as a macro writes it.
            let owner = qself.as_ref().filter(|it| it.position == 0).map(|it| ungroup(&it.ty));
            let path = match owner {
                Some(syn::Type::Path(owner)) if owner.qself.is_none() => {
                    &syn::parse_quote!(#owner #path)
                }
                _ => path,
            };
            if let Some(found) = owner_and_item(path) {
                return self.associated(found, path, call, whole).map(Value::Number);
            }
            if path.segments.len() == 2 && path.segments[0].ident == "usize" && call.args.len() == 1
            {
                return self.position(&call.args[0]);
            }
        }
        let mut arguments = Vec::new();
        for argument in &call.args {
            let referent = if let Expr::Reference(it) = argument { &it.expr } else { argument };
            let is_borrowed = matches!(argument, Expr::Reference(_));
            let is_writable = |place: &Place| {
                self.variables[place.0].passing == Passing::Mutable
                    || (is_borrowed && !self.holds_borrow(place))
            };
            let place = self.place(referent).filter(is_writable);
            arguments.push((self.any(referent)?, place));
        }
        self.invoke(&call.func, arguments, whole)
    }

    /// `row.map(function)`. The graph has a row as one of its elements, so this is a call.
    pub(super) fn map(&mut self, row: &Expr, function: &Expr, whole: &Expr) -> Result<TermId> {
        if matches!(function, Expr::Path(it) if owner_and_item(&it.path).is_some()) {
            let message = "`map` takes a closure or a helper; write it as in `x.map(|v| v.exp())`";
            return Err(Error::new_spanned(function, message));
        }
        let elements = self.value(row)?;
        self.require(elements, Ty::F32)?;
        let element = self.regard(elements, false, row)?;
        let own = 1 << self.calls;
        self.terms[element].maps = own;
        let result = self.invoke(function, vec![(Value::Number(element), None)], whole)?;
        let result = self.number(result, whole)?;
        self.require(result, Ty::F32)?;
        if self.terms[result].maps & !own != 0 {
            return Err(element_meets_row(whole));
        }
        let mapped = self.regard(result, true, whole)?;
        self.terms[mapped].maps = 0;
        Ok(mapped)
    }

    fn invoke(&mut self, function: &Expr, arguments: Vec<Argument>, whole: &Expr) -> Result<Value> {
        let refusal = || {
            let message = "a kernel can call only its own functions and closures, and those marked `#[helper]`";
            Error::new_spanned(function, message)
        };
        match function {
            Expr::Group(inner) => self.invoke(&inner.expr, arguments, whole),
            Expr::Path(syn::ExprPath { qself, path, .. }) if self.place(function).is_none() => {
                // What belongs to a type cannot be a helper, and would get a stranger error.
                let owner = path.segments.iter().rev().nth(1).map(|it| it.ident.to_string());
                let is_of_type = owner.is_some_and(|it| {
                    it.starts_with(char::is_uppercase) || Ty::named(&it).is_some()
                });
                if qself.is_some() || is_of_type {
                    return Err(refusal());
                }
                self.call_helper(path, arguments, whole)
            }
            _ => match self.any(function)? {
                Value::Closure(closure) => self.inline(&closure, arguments, whole),
                _ => Err(refusal()),
            },
        }
    }

    fn inline(
        &mut self,
        closure: &Closure,
        arguments: Vec<Argument>,
        whole: &Expr,
    ) -> Result<Value> {
        check_count(closure.inputs.len(), arguments.len(), whole)?;
        if self.calls == DEEPEST_CALL {
            let message = format!(
                "a kernel cannot recurse, or nest more than {DEEPEST_CALL} calls; use a `for` loop"
            );
            return Err(Error::new_spanned(whole, message));
        }
        self.charge(1, whole)?;
        let caller = std::mem::replace(&mut self.scope, closure.scope);
        let (mut given, mut borrowed) = (Vec::new(), Vec::new());
        for (pattern, (value, place)) in closure.inputs.iter().zip(arguments) {
            let passing =
                if let Pat::Type(typed) = pattern { passing(&typed.ty).0 } else { Passing::Value };
            given.push(value.clone());
            self.bind(pattern, passing, value)?;
            if passing == Passing::Mutable {
                borrowed.extend(Some(place.ok_or_else(|| indirect_write(whole))?).zip(self.scope));
            }
        }
        self.calls += 1;
        let mut result = self.effect(&closure.body)?;
        self.calls -= 1;
        if let ReturnType::Type(_, ty) = &closure.output {
            result = self.annotate(ty, result)?;
        }
        self.scope = caller;
        // A `&mut` is exclusive, so copying its value in and out again is the same.
        for (place, parameter) in borrowed {
            self.replace(&place, self.variables[parameter].value.clone(), whole)?;
        }
        let this_call = Value::Parts(vec![Value::Parts(given), result.clone()]);
        self.unify_values(closure.first_call.get_or_init(|| this_call.clone()), &this_call, whole)?;
        Ok(result)
    }

    fn call_helper(
        &mut self,
        path: &Path,
        arguments: Vec<Argument>,
        whole: &Expr,
    ) -> Result<Value> {
        let (path, helper) = self.helpers.get(path)?;
        let args = arguments.iter().map(|(value, _)| self.number(value.clone(), whole));
        let args = args.try_collect_vec()?;
        let function = match helper {
            Helper::Method(call, arity) => {
                check_count(arity, args.len(), whole)?;
                return self.call(call, &args, whole).map(Value::Number);
            }
            Helper::Function(function) => function,
        };
        check_count(function.parameters.len(), args.len(), whole)?;
        if function.takes_rows && self.dialect != Dialect::Rows {
            return Err(Error::new_spanned(
                whole,
                "this helper is for rows, and there are none here",
            ));
        }
        if !function.takes_rows && args.iter().any(|&arg| self.terms[arg].is_row) {
            let message = "this helper takes numbers, and is given a row; apply it to each element, as in \
                           `x.map(silu)`";
            return Err(Error::new_spanned(whole, message));
        }
        self.charge(function.operations, whole)?;
        args.iter().zip(&function.parameters).try_for_each(|(&arg, it)| self.require(arg, it.0))?;
        let output = |this: &mut Self, (node, is_row)| {
            let ty = this.exactly(function.graph[node].ty);
            let kind = Kind::Helper { function: function.clone(), path: path.clone(), node };
            let term = this.push(kind, &args, ty, whole)?;
            this.terms[term].is_row = is_row;
            Result::Ok(Value::Number(term))
        };
        for (at, (_, place)) in arguments.iter().enumerate() {
            if let Some(node) = function.parameters[at].1 {
                let place = place.as_ref().ok_or_else(|| indirect_write(whole))?;
                let value = output(self, (node, self.terms[args[at]].is_row))?;
                self.replace(place, value, whole)?;
            }
        }
        let results = function.results.iter().map(|&result| output(self, result));
        let mut results = results.try_collect_vec()?;
        Ok(if results.len() == 1 { results.remove(0) } else { Value::Parts(results) })
    }
}

fn check_count(taken: usize, given: usize, call: &Expr) -> Result<()> {
    let message = format!("the number of arguments must be {taken}, and not {given}");
    if taken == given { Ok(()) } else { Err(Error::new_spanned(call, message)) }
}
