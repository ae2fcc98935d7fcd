//! Checks that a function is an epilogue, and reads it.

use syn::{Attribute, Error, ItemFn, Result, ReturnType};

use super::Epilogue;
use crate::family::Attributes;
use crate::front::signature::{number_type, parameters};
use crate::front::{self, Dialect, Param, markers};
use crate::graph::lists::Collect;
use crate::schedule::elementwise::{Origin, Parameter};

const EXAMPLE: &str = "fn relu(x: f32, #[per_col] bias: f32) -> f32 {\n    (x + bias).max(0.0)\n}";
/// The runtime's `verify` has room for this many.
const MAX_PARAMETERS: usize = 32;

const MARKERS: [(&str, Origin); 7] = [
    ("per_row", Origin::PerRow),
    ("per_col", Origin::PerCol),
    ("per_element", Origin::PerElement),
    ("output", Origin::Output),
    ("row_index", Origin::RowIndex),
    ("col_index", Origin::ColIndex),
    ("batch_index", Origin::BatchIndex),
];

pub fn read(function: &ItemFn, markers: &[Vec<Attribute>], given: &Attributes) -> Result<Epilogue> {
    let signature = &function.sig;
    let declared = parameters(signature)?;
    let parentheses = signature.paren_token.span.join();
    if declared.is_empty() {
        let message = format!("an epilogue first takes one element of the product:\n{EXAMPLE}");
        return Err(Error::new(parentheses, message));
    }
    if let Some((_, extra)) = declared.get(MAX_PARAMETERS) {
        let message = format!("an epilogue is limited to {MAX_PARAMETERS} parameters");
        return Err(Error::new_spanned(extra, message));
    }
    let ReturnType::Type(_, returns) = &signature.output else {
        let message = "an epilogue returns the element of C; write its type, as in `-> f32`";
        return Err(Error::new_spanned(signature, message));
    };
    let returns = number_type(returns)?;

    let (mut parameters, mut params) = (Vec::<Parameter>::new(), Vec::new());
    for ((name, typed), markers) in declared.into_iter().zip(markers) {
        let (ty, origin) = (number_type(&typed.ty), origin(markers, &parameters)?);
        let is_index = matches!(origin, Origin::RowIndex | Origin::ColIndex | Origin::BatchIndex);
        if is_index && !ty.as_ref().is_ok_and(|ty| ty.is_integer() && ty.bytes() >= 4) {
            return Err(Error::new_spanned(
                &typed.ty,
                "an index is an `i32`, `u32`, `i64` or `u64`",
            ));
        }
        let ty = ty?;
        if origin == Origin::Output && ty != returns {
            let message = format!("`#[output]` is C's previous value; write `{returns}`");
            return Err(Error::new_spanned(&typed.ty, message));
        }
        parameters.push(Parameter { ty, origin });
        params.push(Param::number(name, ty));
    }
    if function.block.stmts.is_empty() {
        let message = format!("write what becomes of one element here, as in:\n{EXAMPLE}");
        return Err(Error::new_spanned(&function.block, message));
    }

    let body =
        front::parse(&params, &[returns], &function.block, (Dialect::Scalars, &given.helpers))?;
    let result = body.results[0];
    let parameter_names = params.into_iter().map(|param| param.name).collect_vec();
    let (graph, names, may_panic) = (body.graph, body.names, body.may_panic);
    Ok(Epilogue {
        parameters,
        parameter_names,
        graph,
        result,
        names,
        may_panic,
        fast_math: given.fast_math,
    })
}

fn origin(marked: &[Attribute], earlier: &[Parameter]) -> Result<Origin> {
    let Some((origin, marker)) = markers::kind(marked, &MARKERS, &[])? else {
        return Ok(if earlier.is_empty() { Origin::Sum } else { Origin::Scalar });
    };
    let message = if earlier.is_empty() {
        "the first parameter is the element of the product; put one before this"
    } else if origin == Origin::Output && earlier.iter().any(|other| other.origin == origin) {
        "C has one previous value; remove this parameter"
    } else {
        return Ok(origin);
    };
    Err(Error::new_spanned(marker, message))
}
