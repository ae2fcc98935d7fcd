//! Classifies single pieces of syntax, and says what to write in place of those that are refused.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Attribute, BinOp, Error, Expr, Ident, Path, Result, UnOp};

use super::term::Call;
use crate::graph::Ty;
use crate::graph::lists::Collect;

pub const NO_MACROS: &str = "a kernel cannot use macros; write the arithmetic here";

/// Whether `expr` is arithmetic on literals and named constants alone.
pub fn is_constant(expr: &Expr, is_variable: &impl Fn(&Ident) -> bool) -> bool {
    let constant = |expr| is_constant(expr, is_variable);
    match expr {
        Expr::Lit(_) => true,
        Expr::Path(path) => !path.path.get_ident().is_some_and(is_variable),
        Expr::Paren(inner) => constant(&inner.expr),
        Expr::Group(inner) => constant(&inner.expr),
        Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)) && constant(&unary.expr),
        // A chain grows on its left, so its right is the quicker to refute it.
        Expr::Binary(binary) => constant(&binary.right) && constant(&binary.left),
        Expr::Cast(cast) => constant(&cast.expr),
        Expr::Field(field) => constant(&field.base),
        Expr::Index(index) => constant(&index.expr) && constant(&index.index),
        Expr::Const(_) => true,
        _ => false,
    }
}

/// The operation, and whether it also assigns to its left.
pub fn operator(op: &BinOp) -> Result<(Call, bool)> {
    Ok(match op {
        BinOp::Add(_) => (Call::Add, false),
        BinOp::Sub(_) => (Call::Sub, false),
        BinOp::Mul(_) => (Call::Mul, false),
        BinOp::Div(_) => (Call::Div, false),
        BinOp::And(_) | BinOp::BitAnd(_) => (Call::And, false),
        BinOp::Or(_) | BinOp::BitOr(_) => (Call::Or, false),
        BinOp::BitXor(_) => (Call::Xor, false),
        BinOp::Shl(_) => (Call::Shl, false),
        BinOp::Shr(_) => (Call::Shr, false),
        BinOp::Eq(_) => (Call::Eq, false),
        BinOp::Ne(_) => (Call::Ne, false),
        BinOp::Lt(_) => (Call::Lt, false),
        BinOp::Le(_) => (Call::Le, false),
        BinOp::Gt(_) => (Call::Gt, false),
        BinOp::Ge(_) => (Call::Ge, false),
        BinOp::AddAssign(_) => (Call::Add, true),
        BinOp::SubAssign(_) => (Call::Sub, true),
        BinOp::MulAssign(_) => (Call::Mul, true),
        BinOp::DivAssign(_) => (Call::Div, true),
        BinOp::BitAndAssign(_) => (Call::And, true),
        BinOp::BitOrAssign(_) => (Call::Or, true),
        BinOp::BitXorAssign(_) => (Call::Xor, true),
        BinOp::ShlAssign(_) => (Call::Shl, true),
        BinOp::ShrAssign(_) => (Call::Shr, true),
        _ => {
            let message = "a kernel has no `%`; mask an integer with `&` for a power of two, \
                           or else cast to floats and write `x - y * (x / y).floor()`";
            return Err(Error::new_spanned(op, message));
        }
    })
}

pub fn operator_compares(op: &BinOp) -> bool {
    operator(op).is_ok_and(|(call, _)| call.compares())
}

/// Splits `f32::max`, however it is qualified.
pub fn owner_and_item(path: &Path) -> Option<(Ty, &Ident)> {
    let mut segments = path.segments.iter().rev();
    let item = &segments.next()?.ident;
    Some((Ty::named(&segments.next()?.ident.to_string())?, item))
}

/// The `f32` of `f32::max`, with its qualifiers.
pub fn owner(path: &Path) -> TokenStream {
    let (leading, segments) =
        (path.leading_colon, path.segments.iter().take(path.segments.len() - 1));
    quote!(#leading #(#segments)::*)
}

/// The type of a constant such as `f32::MAX`.
pub fn limit_type(path: &Path) -> Option<Ty> {
    const OWN_TYPE: [&str; 9] =
        ["MIN", "MAX", "INFINITY", "NEG_INFINITY", "NAN", "EPSILON", "MIN_POSITIVE", "ZERO", "ONE"];
    let (ty, item) = owner_and_item(path)?;
    if item == "BITS" { Some(Ty::U32) } else { OWN_TYPE.iter().any(|c| item == c).then_some(ty) }
}

/// What tells a `macro_rules!` variable from its caller's of the same name. Spans cannot be
/// compared on stable Rust, but they print their context.
pub fn hygiene(name: &Ident) -> String {
    format!("{:?}", Span::call_site().resolved_at(name.span()))
}

pub fn identifiers(tokens: TokenStream) -> Vec<Ident> {
    let within = |token| match token {
        TokenTree::Group(group) => identifiers(group.stream()),
        TokenTree::Ident(name) => vec![name],
        _ => Vec::new(),
    };
    tokens.into_iter().flat_map(within).collect_vec()
}

pub fn is_labelled(expr: &Expr) -> bool {
    matches!(expr, Expr::Block(syn::ExprBlock { label: Some(_), .. }))
}

/// A macro sees a statement before its `cfg` is decided, so it would compile both choices.
pub fn refuse_cfg(attributes: &[Attribute]) -> Result<()> {
    let conditional = |path: &Path| path.is_ident("cfg") || path.is_ident("cfg_attr");
    let message = "a kernel's body cannot use `cfg`; put it on the function or on a constant";
    match attributes.iter().find(|attribute| conditional(attribute.path())) {
        Some(attribute) => Err(Error::new_spanned(attribute, message)),
        None => Ok(()),
    }
}

pub fn unsupported(expr: &Expr) -> &'static str {
    match expr {
        Expr::While(_) | Expr::Loop(_) | Expr::Break(_) | Expr::Continue(_) => {
            "a kernel's loops run to their end; write `for _ in 0..4`, and an `if` inside"
        }
        Expr::Match(_) | Expr::Let(_) => "a kernel cannot match patterns; use `if` and `else`",
        Expr::Return(_) => "a kernel cannot `return`; use `if` and `else`, and end in the result",
        Expr::Macro(_) => NO_MACROS,
        Expr::Struct(_) => "a kernel has no structs; use a tuple",
        Expr::Reference(_) => "a kernel can borrow only for a call; use the value itself",
        _ => "a kernel is made of `let`, arithmetic, comparisons, casts and `if`; rewrite this",
    }
}
