//! Checks that a function and its attribute describe a format of weights, and reads them.

use syn::{Attribute, Error, Expr, ItemFn, Lit, Result, ReturnType, UnOp};

use super::BlockKernel;
use crate::family::Attributes;
use crate::front::attr::Arguments;
use crate::front::signature::{number_type, parameters};
use crate::front::{self, Dialect, Param, markers};
use crate::graph::Ty;
use crate::legalize::lane_bytes;
use crate::schedule::blocks::form::{Field, Form, Meaning, SEGMENT};
use crate::schedule::blocks::join::FIELDS;
use crate::target::Isa;

const EXAMPLE: &str = "#[block_kernel(bits = 4, zero = 8)]\n\
    fn q4_0(acc: f32, dot: f32, x_scale: f32, _x_sum: f32, scale: f16) -> f32 {\n    \
    (scale.to_f32() * dot).mul_add(x_scale, acc)\n}";
/// The runtime has room for this many of a group, and as many of a block.
pub const MOST_FIELDS: usize = 4;

pub fn read(
    function: &ItemFn,
    markers: &[Vec<Attribute>],
    given: &Attributes,
) -> Result<BlockKernel> {
    if let Some((_, tokens)) = given.naming(Isa::Ptx) {
        return Err(Error::new_spanned(
            tokens,
            "a block kernel runs only on CPUs; leave `ptx` out",
        ));
    }
    let signature = &function.sig;
    let declared = parameters(signature)?;
    if declared.len() < FIELDS {
        let message = format!(
            "a block kernel first takes the accumulator, the dot product, and the activations' \
             scale and sum:\n{EXAMPLE}"
        );
        return Err(Error::new(signature.paren_token.span.join(), message));
    }
    if !matches!(&signature.output, ReturnType::Type(_, ty) if number_type(ty)? == Ty::F32) {
        let message = "a block kernel returns the next accumulator; write `-> f32`";
        return Err(Error::new_spanned(signature, message));
    }

    let (mut fields, mut params) = (Vec::<Field>::new(), Vec::new());
    for ((name, typed), markers) in declared.into_iter().zip(markers) {
        let (ty, marker) =
            (number_type(&typed.ty)?, markers::kind(markers, &[("per_block", ())], &[])?);
        let is_per_block = marker.is_some();
        let alike = fields.iter().filter(|other| other.is_per_block == is_per_block).count();
        let fault = match params.len() {
            ..FIELDS if is_per_block => Some("only a field, after the fourth parameter, is `#[per_block]`".into()),
            ..FIELDS if ty != Ty::F32 => Some("the accumulator, the dot product, and the activations' scale and sum come first, each an `f32`".into()),
            ..FIELDS => None,
            _ if ty.bytes() > 4 => Some("a field has at most 32 bits".into()),
            _ if alike == MOST_FIELDS => Some(format!("a group has at most {MOST_FIELDS} fields, and so has a block")),
            _ => {
                fields.push(Field { ty, is_per_block });
                None
            }
        };
        if let Some(message) = fault {
            return Err(Error::new_spanned::<_, String>(&typed.ty, message));
        }
        params.push(Param::number(name, ty));
    }
    let form = form(&given.uses[0], fields, function)?;

    let language = (Dialect::Scalars, &given.helpers);
    let body = front::parse(&params, &[Ty::F32], &function.block, language)?;
    let (graph, result) = (body.graph, body.results[0]);
    if lane_bytes(&graph, &[result]) > 4 {
        let message = "a block kernel computes in 32 bits; use no `f64`, `i64` or `u64`";
        return Err(Error::new_spanned(&function.block, message));
    }
    Ok(BlockKernel { form, graph, result, names: body.names, may_panic: body.may_panic })
}

fn form(arguments: &Arguments, fields: Vec<Field>, function: &ItemFn) -> Result<Form> {
    let Some(bits) = arguments.integer("bits", 2..=8)? else {
        let message = format!("say how many bits a code has, as in:\n{EXAMPLE}");
        return Err(Error::new_spanned(&function.sig.ident, message));
    };
    let group = match arguments.integer("group", 0..=usize::MAX) {
        Ok(None) => SEGMENT,
        Ok(Some(group)) if matches!(group.value, 16 | SEGMENT) => group.value,
        _ => {
            let message =
                "`group` is 16 or 32; for a scale that more weights share, mark it `#[per_block]`";
            return Err(Error::new_spanned(arguments.key("group"), message));
        }
    };
    let codes = 1 << bits.value;
    let meaning = match (arguments.integer("zero", 0..=codes - 1)?, arguments.expr("values")?) {
        (Some(zero), Some(_)) => {
            return Err(Error::new_spanned(
                zero.tokens,
                "`values` gives each code's integer; remove `zero`",
            ));
        }
        (None, Some(list)) => Meaning::Table(values(list, codes)?),
        (zero, None) => Meaning::Offset(zero.map_or(0, |zero| zero.value as i32)),
    };
    Ok(Form { bits: bits.value as u32, group, meaning, fields })
}

fn values(list: &Expr, codes: usize) -> Result<Vec<i8>> {
    match list {
        _ if codes > 16 => {
            Err(Error::new_spanned(list, "only codes of up to 4 bits can have `values`"))
        }
        Expr::Array(array) if array.elems.len() == codes => array.elems.iter().map(value).collect(),
        _ => Err(Error::new_spanned(
            list,
            format!("list {codes} integer literals in brackets, one for each code"),
        )),
    }
}

fn value(expr: &Expr) -> Result<i8> {
    fn integer(expr: &Expr) -> Option<i32> {
        match expr {
            Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok(),
            Expr::Unary(it) if matches!(it.op, UnOp::Neg(_)) => integer(&it.expr)?.checked_neg(),
            Expr::Paren(it) => integer(&it.expr),
            Expr::Group(it) => integer(&it.expr),
            _ => None,
        }
    }
    let value = integer(expr).and_then(|value| i8::try_from(value).ok());
    value.ok_or_else(|| Error::new_spanned(expr, "a value is an integer literal from -128 to 127"))
}
