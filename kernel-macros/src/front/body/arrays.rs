//! Arrays and tuples, and the integers that are known while a body is read.

use proc_macro2::Literal;
use syn::{BinOp, Error, Expr, Lit, Member, Result, UnOp, parse_quote};

use super::{MAX_OPERATIONS, Reader, Value, too_long};
use crate::front::infer::{Known, Var};
use crate::front::signature::{is_named, scalar_type};
use crate::front::term::{Call, Kind, TermId};
use crate::graph::Ty;
use crate::graph::lists::Collect;

/// An array that is indexed by a value becomes a choice among all its entries.
const MOST_ENTRIES: usize = 16;

impl Reader<'_> {
    /// The value of arithmetic on integer literals and the variables of loops.
    pub(super) fn count(&self, expr: &Expr) -> Option<i128> {
        match expr {
            Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. })
                if !number.suffix().starts_with('f') =>
            {
                number.base10_parse::<u64>().ok().map(i128::from)
            }
            Expr::Path(path) => match self.variables[self.find(path.path.get_ident()?)?].value {
                Value::Counter(count, _) => Some(count),
                _ => None,
            },
            Expr::Paren(inner) => self.count(&inner.expr),
            Expr::Group(inner) => self.count(&inner.expr),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
                Some(-self.count(&unary.expr)?)
            }
            Expr::Cast(cast) => {
                let ty = if is_named(&cast.ty, "usize") {
                    Ty::U32
                } else {
                    scalar_type(&cast.ty).ok()?
                };
                let (least, greatest) = Some(ty).filter(|ty| ty.is_integer())?.range();
                self.count(&cast.expr).filter(|count| (least..=greatest).contains(count))
            }
            Expr::Binary(binary) => {
                // A chain grows on its left, so its right is the quicker to refute it.
                let (right, left) = (self.count(&binary.right)?, self.count(&binary.left)?);
                match binary.op {
                    BinOp::Add(_) => left.checked_add(right),
                    BinOp::Sub(_) => left.checked_sub(right),
                    BinOp::Mul(_) => left.checked_mul(right),
                    BinOp::Div(_) => left.checked_div(right),
                    BinOp::Rem(_) => left.checked_rem(right),
                    _ => None,
                }
                .filter(|count| count.unsigned_abs() <= u64::MAX.into())
            }
            _ => None,
        }
    }

    /// The same as a value, if it is not made of literals alone, which rustc has rules for.
    pub(super) fn counter(&mut self, expr: &Expr) -> Result<Option<Value>> {
        let Some(count) = self.count(expr).filter(|_| !self.is_constant(expr)) else {
            return Ok(None);
        };
        let ty = self.types.fresh(Known::Integer);
        self.give_type(expr, ty)?;
        Ok(Some(Value::Counter(count, ty)))
    }

    /// Makes `ty` the type of an expression that has a [count](Self::count).
    pub(super) fn give_type(&mut self, expr: &Expr, ty: Var) -> Result<()> {
        let own = match expr {
            Expr::Paren(syn::ExprParen { expr, .. })
            | Expr::Group(syn::ExprGroup { expr, .. })
            | Expr::Unary(syn::ExprUnary { expr, .. }) => {
                return self.give_type(expr, ty);
            }
            Expr::Binary(binary) => {
                return [&binary.left, &binary.right]
                    .into_iter()
                    .try_for_each(|it| self.give_type(it, ty));
            }
            Expr::Cast(cast) if is_named(&cast.ty, "usize") => self.exactly(Ty::U64),
            Expr::Cast(cast) => {
                self.written(scalar_type(&cast.ty)?, quote::ToTokens::to_token_stream(&cast.ty))
            }
            Expr::Lit(literal) => match literal.lit.suffix() {
                "" => return Ok(()),
                suffix => self.exactly(Ty::named(suffix).unwrap_or(Ty::U64)),
            },
            _ => match self.place(expr).map(|place| self.at(&place)) {
                Some(&Value::Counter(_, own)) => own,
                _ => return Ok(()),
            },
        };
        self.types.unify(ty, own).map_err(|why| Error::new_spanned(expr, why))
    }

    /// Whether a comparison of the variables of loops holds.
    pub(super) fn decide(&self, condition: &Expr) -> Option<bool> {
        let Expr::Binary(binary) = condition else { return None };
        let order = self.count(&binary.left)?.cmp(&self.count(&binary.right)?);
        let holds = match binary.op {
            BinOp::Eq(_) => order.is_eq(),
            BinOp::Ne(_) => order.is_ne(),
            BinOp::Lt(_) => order.is_lt(),
            BinOp::Le(_) => order.is_le(),
            BinOp::Gt(_) => order.is_gt(),
            BinOp::Ge(_) => order.is_ge(),
            _ => return None,
        };
        (!self.is_constant(condition)).then_some(holds)
    }

    /// `[a, b]` or `[a; 2]`.
    pub(super) fn array(&mut self, expr: &Expr) -> Result<Value> {
        let parts: Vec<Value> = match expr {
            Expr::Array(list) => list.elems.iter().map(|it| self.any(it)).try_collect_vec()?,
            Expr::Repeat(repeat) => {
                let message = "write the length as a literal";
                let length = self
                    .count(&repeat.len)
                    .ok_or_else(|| Error::new_spanned(&repeat.len, message))?;
                let length = usize::try_from(length).ok().filter(|&it| it <= MAX_OPERATIONS);
                let (length, part) =
                    (length.ok_or_else(|| too_long(expr))?, self.any(&repeat.expr)?);
                self.charge(length * part.numbers(), expr)?;
                vec![part; length]
            }
            _ => unreachable!("it is an array"),
        };
        parts.iter().try_for_each(|part| self.unify_values(&parts[0], part, expr))?;
        Ok(Value::Parts(parts))
    }

    pub(super) fn field(&mut self, field: &syn::ExprField) -> Result<Value> {
        if let Some(constant) = self.part_of_constant(&field.clone().into())? {
            return self.named(constant, field).map(Value::Number);
        }
        let part = match (self.any(&field.base)?, &field.member) {
            (Value::Parts(parts), Member::Unnamed(at)) => parts.into_iter().nth(at.index as usize),
            _ => None,
        };
        part.ok_or_else(|| Error::new_spanned(field, "only a tuple or a constant has this field"))
    }

    /// `expr as usize`.
    pub(super) fn position(&mut self, expr: &Expr) -> Result<Value> {
        self.value(expr).map(Value::Position)
    }

    /// A constant's field or element, with each index that is known here as a literal.
    fn part_of_constant(&mut self, expr: &Expr) -> Result<Option<Expr>> {
        Ok(match expr {
            _ if self.is_constant(expr) => Some(expr.clone()),
            Expr::Field(syn::ExprField { base, member, .. }) => {
                self.part_of_constant(base)?.map(|base| parse_quote!(#base.#member))
            }
            Expr::Index(index) => {
                match (self.part_of_constant(&index.expr)?, self.known_index(&index.index)?) {
                    (Some(base), Some(at)) => Some(element(&base, Literal::usize_unsuffixed(at))),
                    _ => None,
                }
            }
            _ => None,
        })
    }

    fn known_index(&mut self, index: &Expr) -> Result<Option<usize>> {
        let Some(count) = self.count(index) else { return Ok(None) };
        // It is a `usize`, and this is the nearest type that a kernel has.
        let ty = self.exactly(Ty::U64);
        self.give_type(index, ty)?;
        count.try_into().map(Some).map_err(|_| Error::new_spanned(index, "this index is negative"))
    }

    fn named(&mut self, constant: Expr, at: &dyn quote::ToTokens) -> Result<TermId> {
        let (constant, ty) = (self.enclosed(&constant), self.types.fresh(Known::Nothing));
        let term = self.push(Kind::Named(constant.clone()), &[], ty, at)?;
        self.terms[term].constant = Some(constant);
        Ok(term)
    }

    pub(super) fn index(&mut self, index: &syn::ExprIndex) -> Result<Value> {
        if let Some(constant) = self.part_of_constant(&index.clone().into())? {
            return self.named(constant, index).map(Value::Number);
        }
        let entries = match self.part_of_constant(&index.expr)? {
            Some(array) => self.entries_of_constant(&array, index)?,
            None => match self.any(&index.expr)? {
                Value::Parts(parts) => parts,
                _ => return Err(Error::new_spanned(&index.expr, "only an array can be indexed")),
            },
        };
        match self.known_index(&index.index)? {
            Some(at) => entries
                .into_iter()
                .nth(at)
                .ok_or_else(|| Error::new_spanned(index, "this is past the array's end")),
            None => self.choose(entries, index),
        }
    }

    /// Only rustc knows the array's length, so the last entry is repeated as far as an index can go.
    fn entries_of_constant(&mut self, array: &Expr, index: &syn::ExprIndex) -> Result<Vec<Value>> {
        let count = self
            .greatest(&index.index)
            .map_or(MOST_ENTRIES, |it| MOST_ENTRIES.min(it.saturating_add(1)));
        let entry = |at: usize| {
            let entry = parse_quote!(__kernels::__private::entry(&#array, #at, #MOST_ENTRIES));
            self.named(entry, index).map(Value::Number)
        };
        (0..count).map(entry).try_collect_vec()
    }

    /// What an index such as `(x & 3) as usize` cannot exceed.
    fn greatest(&self, index: &Expr) -> Option<usize> {
        match index {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Cast(syn::ExprCast { expr, .. }) => {
                self.greatest(expr)
            }
            Expr::Binary(binary) if matches!(binary.op, BinOp::BitAnd(_)) => {
                self.count(&binary.right)?.try_into().ok()
            }
            _ => None,
        }
    }

    /// The entry at a position that is not known here, or the last if that is past the end.
    fn choose(&mut self, entries: Vec<Value>, index: &syn::ExprIndex) -> Result<Value> {
        if !(1..=MOST_ENTRIES).contains(&entries.len()) {
            let message =
                format!("an array that is indexed by a value has 1 to {MOST_ENTRIES} entries");
            return Err(Error::new_spanned(index, message));
        }
        let Value::Position(position) = self.any(&index.index)? else {
            return Err(Error::new_spanned(&index.index, "write the index as in `code as usize`"));
        };
        let ty = self.exactly(Ty::U32);
        let position = self.push(Kind::Position, &[position], ty, index)?;
        let mut entries = entries.into_iter().enumerate().rev();
        let (_, mut chosen) = entries.next().expect("there is an entry");
        for (at, entry) in entries {
            let at = self.number(Value::Counter(at as i128, ty), index)?;
            let is_here = self.call(Call::Eq, &[position, at], index)?;
            chosen = self.select(is_here, entry, chosen, index)?;
        }
        Ok(chosen)
    }
}

impl Value {
    fn numbers(&self) -> usize {
        if let Value::Parts(parts) = self {
            1 + parts.iter().map(Value::numbers).sum::<usize>()
        } else {
            1
        }
    }
}

fn element(array: &Expr, at: Literal) -> Expr {
    parse_quote!(#array[#at])
}
