//! Checks that a function adds an element of a table to a sum, and reads it.

use syn::{Error, ItemFn, Result, ReturnType};

use super::LookupKernel;
use crate::family::Attributes;
use crate::front::signature::{number_type, parameters};
use crate::front::{self, Dialect, Param};
use crate::graph::Ty;
use crate::legalize::lane_bytes;
use crate::schedule::lookup::{ACC, ELEMENT, FIELDS, RowForm, WEIGHT};
use crate::target::Isa;

const EXAMPLE: &str = "fn scaled(acc: f32, element: i8, weight: f32, scale: f16) -> f32 {\n    \
    (weight * scale.to_f32()).mul_add(f32::from(element), acc)\n}";
const MOST_FIELDS: usize = 4;

pub fn read(function: &ItemFn, given: &Attributes) -> Result<LookupKernel> {
    if let Some((_, tokens)) = given.naming(Isa::Ptx) {
        return Err(Error::new_spanned(
            tokens,
            "a lookup kernel runs only on CPUs; leave `ptx` out",
        ));
    }
    let has_nibbles = match given.uses[0].integer("bits", 4..=4) {
        Ok(bits) => bits.is_some(),
        Err(_) => {
            let message = "write `bits = 4` for two elements in each byte, or else remove this";
            return Err(Error::new_spanned(given.uses[0].key("bits"), message));
        }
    };
    let (signature, declared) = (&function.sig, parameters(&function.sig)?);
    if declared.len() < FIELDS {
        let message = format!(
            "a lookup kernel first takes the accumulator, an element and its row's weight:\n{EXAMPLE}"
        );
        return Err(Error::new(signature.paren_token.span.join(), message));
    }
    if !matches!(&signature.output, ReturnType::Type(_, ty) if number_type(ty)? == Ty::F32) {
        let message = "a lookup kernel returns the next accumulator; write `-> f32`";
        return Err(Error::new_spanned(signature, message));
    }

    let (mut types, mut params) = (Vec::new(), Vec::new());
    for (name, typed) in declared {
        let ty = number_type(&typed.ty)?;
        let fault = match types.len() {
            ACC | WEIGHT if ty != Ty::F32 => "the accumulator and the weight are each an `f32`",
            ELEMENT if has_nibbles && ty != Ty::U8 => "an element of 4 bits comes as a `u8`",
            _ if ty.bytes() > 4 => "an element or a field has at most 32 bits",
            FIELDS if types[ELEMENT] != Ty::U8 && types[ELEMENT] != Ty::I8 => {
                "only a row of `u8` or `i8` can have fields after its elements"
            }
            at if at == FIELDS + MOST_FIELDS => "a row has at most 4 fields",
            _ => {
                types.push(ty);
                params.push(Param::number(name, ty));
                continue;
            }
        };
        return Err(Error::new_spanned(&typed.ty, fault));
    }

    let body =
        front::parse(&params, &[Ty::F32], &function.block, (Dialect::Scalars, &given.helpers))?;
    let (graph, result) = (body.graph, body.results[0]);
    if lane_bytes(&graph, &[result]) > 4 {
        let message = "a lookup kernel computes in 32 bits; use no `f64`, `i64` or `u64`";
        return Err(Error::new_spanned(&function.block, message));
    }
    let form = RowForm { element: types[ELEMENT], has_nibbles, fields: types[FIELDS..].to_vec() };
    Ok(LookupKernel { form, graph, result, names: body.names, may_panic: body.may_panic })
}
