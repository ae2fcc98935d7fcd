//! Writes a graph back as scalar Rust, for the portable variants.
//!
//! The user's own function will not do: it may panic on overflow, which no variant may.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote};

use super::lists::MapEach;
use super::{Comparison, Graph, Id, Op, Reduction, Rounding, Ty};

pub struct Renderer<'a> {
    pub graph: &'a Graph,
    /// The expression for each [`Op::Named`].
    pub named: &'a [TokenStream],
    /// Whether a multiply-add may round twice where the CPU cannot fuse it.
    pub fast_math: bool,
}

/// The variable that holds a node's value.
pub fn variable(id: Id) -> Ident {
    format_ident!("__value{}", id.0)
}

/// The variable from which an input is read.
pub fn input(position: usize) -> Ident {
    format_ident!("__input{position}")
}

/// A type's full path, which no alias of the user's can redirect.
pub fn type_path(ty: Ty) -> TokenStream {
    let name = Ident::new(ty.name(), Span::call_site());
    if ty.is_half() { quote!(__kernels::#name) } else { quote!(::core::primitive::#name) }
}

/// The variant of the runtime's enum `name` that is called what `value` is here.
pub fn runtime_variant(name: &str, value: impl std::fmt::Debug) -> TokenStream {
    let [name, variant] = [name, &format!("{value:?}")].map_each(|it| format_ident!("{it}"));
    quote!(__kernels::__private::#name::#variant)
}

pub fn option(value: Option<impl quote::ToTokens>) -> TokenStream {
    let variant = value.map_or(quote!(None), |value| quote!(Some(#value)));
    quote!(::core::option::Option::#variant)
}

pub fn element_type(ty: Ty) -> TokenStream {
    runtime_variant("ElementType", ty)
}

pub fn reduction(reduction: Reduction) -> TokenStream {
    runtime_variant("Reduction", reduction)
}

impl Renderer<'_> {
    /// A block that evaluates to `root`.
    pub fn block(&self, root: Id) -> TokenStream {
        let statements = self.graph.reachable(&[root]).into_iter().map(|id| self.statement(id));
        let result = variable(root);
        quote!({ #(#statements)* #result })
    }

    /// The `let` that defines a node's [`variable`] from those of its operands.
    pub fn statement(&self, id: Id) -> TokenStream {
        let (name, ty, value) = (variable(id), type_path(self.graph[id].ty), self.expression(id));
        quote!(let #name: #ty = #value;)
    }

    fn expression(&self, id: Id) -> TokenStream {
        let node = &self.graph[id];
        let (ty, path) = (node.ty, type_path(node.ty));
        let [a, b, c] = [0, 1, 2].map_each(|at| node.args.get(at).copied().map(variable));
        let wraps = ty.is_integer();
        let amount = type_path(Ty::U32);
        match node.op {
            Op::Input(position) => {
                let name = input(position);
                quote!(#name)
            }
            Op::Literal(bits) => self.literal(ty, bits),
            Op::Named(index) => self.named[index].clone(),
            Op::Parameter(at) => quote!(__parameters.get::<#path>(#at)),
            Op::Add if wraps => quote!(#a.wrapping_add(#b)),
            Op::Sub if wraps => quote!(#a.wrapping_sub(#b)),
            Op::Mul if wraps => quote!(#a.wrapping_mul(#b)),
            Op::Neg if wraps => quote!(#a.wrapping_neg()),
            Op::Abs if wraps => quote!(#a.wrapping_abs()),
            Op::Min if wraps => quote!(::core::cmp::min(#a, #b)),
            Op::Max if wraps => quote!(::core::cmp::max(#a, #b)),
            Op::Add => quote!(#a + #b),
            Op::Sub => quote!(#a - #b),
            Op::Mul => quote!(#a * #b),
            Op::Div => quote!(#a / #b),
            Op::MulAdd if self.fast_math => {
                quote!(if __kernels::__private::HAS_FMA { #a.mul_add(#b, #c) } else { #a * #b + #c })
            }
            Op::MulAdd => quote!(#a.mul_add(#b, #c)),
            Op::Neg => quote!(-#a),
            Op::Abs => quote!(#a.abs()),
            // On aarch64, Rust's own methods do not ignore a signalling NaN.
            Op::Min => quote!(if (#a < #b) | #b.is_nan() { #a } else { #b }),
            Op::Max => quote!(if (#a > #b) | #b.is_nan() { #a } else { #b }),
            Op::CopySign => quote!(#a.copysign(#b)),
            Op::Sqrt => quote!(#a.sqrt()),
            Op::Round(Rounding::TiesEven) => quote!(#a.round_ties_even()),
            Op::Round(Rounding::Down) => quote!(#a.floor()),
            Op::Round(Rounding::TowardZero) => quote!(#a.trunc()),
            Op::And => quote!(#a & #b),
            Op::Or => quote!(#a | #b),
            Op::Xor => quote!(#a ^ #b),
            Op::Not => quote!(!#a),
            Op::Shl => quote!(#a.wrapping_shl(#b as #amount)),
            Op::Shr => quote!(#a.wrapping_shr(#b as #amount)),
            Op::CountOnes => quote!(#a.count_ones() as #path),
            // Clippy objects to these operators on floats, even in a macro.
            Op::Compare(Comparison::Eq, _) => quote!(::core::cmp::PartialEq::eq(&#a, &#b)),
            Op::Compare(Comparison::Ne, _) => quote!(::core::cmp::PartialEq::ne(&#a, &#b)),
            Op::Compare(Comparison::Lt, _) => quote!(#a < #b),
            Op::Compare(Comparison::Le, _) => quote!(#a <= #b),
            Op::Select => quote!(if #a { #b } else { #c }),
            Op::Cast(from) if from.is_half() => quote!(#a.to_f32() as #path),
            Op::Cast(_) if ty.is_half() => quote!(#path::from_f32(#a)),
            Op::Cast(_) => quote!(#a as #path),
            Op::CastTowardZero => quote!(__kernels::__private::toward_zero(#a)),
            Op::Bitcast(_) => quote!(#path::from_ne_bytes(#a.to_ne_bytes())),
            op => unreachable!("{op:?} is not a scalar operation of the source graph"),
        }
    }

    fn literal(&self, ty: Ty, bits: u64) -> TokenStream {
        let (path, value) = (type_path(ty), Literal::u64_suffixed(bits));
        match ty {
            Ty::Bool => quote!(#value != 0),
            _ if ty.is_float() => quote!(#path::from_bits(#value as _)),
            _ => quote!(#value as #path),
        }
    }
}
