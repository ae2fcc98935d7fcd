//! The methods of numbers and of rows, and what each implies about types.

use quote::ToTokens;
use syn::{Error, Expr, Ident, Path, Result};

use super::{Reader, Value};
use crate::front::infer::Known;
use crate::front::syntax::owner;
use crate::front::term::{Call, Kind, METHODS, ROW_METHODS, TermId};
use crate::front::untyped::NOT_EVIDENT;
use crate::front::{Dialect, closest, one_of};
use crate::graph::Ty;
use crate::graph::lists::Collect;

impl Reader<'_> {
    /// `f32::max(a, b)` or `i32::from(a)`.
    pub(super) fn associated(
        &mut self,
        (ty, name): (Ty, &Ident),
        path: &Path,
        call: &syn::ExprCall,
        whole: &Expr,
    ) -> Result<TermId> {
        if name == "from_bits" && call.args.len() == 1 && matches!(ty, Ty::F32 | Ty::F64) {
            let (bits, float) = (self.value(&call.args[0])?, self.written(ty, owner(path)));
            self.require(bits, ty.unsigned())?;
            return self.push(Kind::Call(Call::FromBits), &[bits], float, whole);
        }
        let ty = self.written(ty, owner(path));
        if (name == "from" || name == "from_f32") && call.args.len() == 1 {
            let value = self.value(&call.args[0])?;
            if name == "from_f32" {
                self.require(value, Ty::F32)?;
            }
            return self.push(Kind::Convert, &[value], ty, whole);
        }
        let term = self.method(name, call.args.iter().collect_vec(), whole)?;
        self.unify(ty, self.terms[term].args[0])?;
        Ok(term)
    }

    pub(super) fn method(
        &mut self,
        name: &Ident,
        args: Vec<&Expr>,
        whole: &Expr,
    ) -> Result<TermId> {
        if name == "to_f32" && args.len() == 1 {
            let (value, ty) = (self.value(args[0])?, self.exactly(Ty::F32));
            return self.push(Kind::Convert, &[value], ty, whole);
        }
        if let ([row, function], true) = (&args[..], name == "map" && self.dialect == Dialect::Rows)
        {
            return self.map(row, function, whole);
        }
        let (call, arity) = self.look_up(name)?;
        if args.len() != arity {
            let mut message = format!(
                "`{name}` takes {} besides its receiver",
                ["no argument", "1 argument", "2 arguments"][arity - 1]
            );
            if matches!(call, Call::Min | Call::Max) && self.dialect == Dialect::Rows {
                message += &format!("; for one number from a row, write `x.reduce_{name}()`");
            }
            return Err(Error::new_spanned(whole, message));
        }
        let term = match self.count(args[arity - 1]) {
            Some(exponent) if matches!(call, Call::Powi | Call::WrappingPow) => {
                let (base, ty) = (self.value(args[0])?, self.types.fresh(Known::Integer));
                self.give_type(args[1], ty)?;
                let exponent = self.number(Value::Counter(exponent, ty), args[1])?;
                self.call(call, &[base, exponent], whole)?
            }
            _ => self.apply(call, args, whole)?,
        };
        // Only rows have these methods, whatever literals went into them.
        if call == Call::Select {
            self.require(term, Ty::F32)?;
        } else if call.reduces() || matches!(call, Call::Exchange(_)) {
            self.require(self.terms[term].args[0], Ty::F32)?;
        }
        Ok(term)
    }

    fn look_up(&self, name: &Ident) -> Result<(Call, usize)> {
        let has_rows = self.dialect == Dialect::Rows;
        let extra = if has_rows { ROW_METHODS } else { &[] };
        let methods = || METHODS.iter().chain(extra);
        if let Some(&(_, call, arity)) = methods().find(|method| name == method.0) {
            return Ok((call, arity));
        }
        let (word, names) = (name.to_string(), || methods().map(|method| method.0));
        let advice = match (word.as_str(), closest(&word, names())) {
            ("pow", _) => "write `wrapping_pow` for an integer, or `powi` for a float".into(),
            ("len", _) => "only a row has a length; write the number".into(),
            (word, _) if word.contains("_div") || word.contains("_rem") => {
                "shift with `>>`, or cast to a float".into()
            }
            ("log2", _) => "write `x.ln() * std::f32::consts::LOG2_E`".into(),
            ("tan", _) => "write `x.sin() / x.cos()`".into(),
            ("into", _) => "name the type, as in `f64::from(x)`".into(),
            ("count", _) if has_rows => "write it as in `x.gt(0.5).select(1.0, 0.0).sum()`".into(),
            ("dot", _) if has_rows => "write it as in `(x * x).sum()`".into(),
            (_, Some(near)) => format!("did you mean `{near}`?"),
            _ if has_rows => format!(
                "a row has `map`, for any scalar function, and `fill`. It can call {}",
                one_of(names())
            ),
            _ => format!("it can call {}", one_of(names())),
        };
        Err(Error::new_spanned(name, format!("a kernel cannot call `{name}`; {advice}")))
    }

    pub(super) fn apply<'e>(
        &mut self,
        call: Call,
        operands: impl IntoIterator<Item = &'e Expr>,
        whole: &Expr,
    ) -> Result<TermId> {
        let args = operands.into_iter().map(|arg| self.value(arg)).try_collect_vec()?;
        self.call(call, &args, whole)
    }

    /// Adds an operation, and what it implies about its operands' types.
    pub(super) fn call(
        &mut self,
        call: Call,
        args: &[TermId],
        at: &dyn ToTokens,
    ) -> Result<TermId> {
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
            Call::Powi => {
                self.require(args[1], Ty::I32)?;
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
            _ if call.compares() => self.exactly(Ty::Bool),
            (Call::IsNan | Call::IsFinite, _) => self.exactly(Ty::Bool),
            (Call::ToBits, Known::Exactly(ty)) => self.exactly(ty.unsigned()),
            (Call::ToBits, _) => return Err(Error::new_spanned(at, NOT_EVIDENT)),
            (Call::CountOnes | Call::Len, _) => self.exactly(Ty::U32),
            (Call::AbsDiff, Known::Exactly(ty)) if ty.is_integer() => self.exactly(ty.unsigned()),
            _ => operand,
        };
        self.push(Kind::Call(call), args, ty, at)
    }
}
