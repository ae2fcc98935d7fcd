//! Checks that a function is an epilogue, and reads it.

use syn::{Attribute, Error, Ident, ItemFn, Meta, Result, ReturnType};

use super::Epilogue;
use crate::front::signature::{number_type, parameters};
use crate::front::{self, Dialect, Helpers, Param, Passing, closest};
use crate::schedule::elementwise::{Origin, Parameter};

const EXAMPLE: &str = "fn relu(x: f32, #[per_col] bias: f32) -> f32 {\n    (x + bias).max(0.0)\n}";
/// The runtime's `verify` has room for this many.
const MAX_PARAMETERS: usize = 32;

const MARKERS: [(&str, Origin); 4] = [
    ("per_row", Origin::PerRow),
    ("per_col", Origin::PerCol),
    ("per_element", Origin::PerElement),
    ("output", Origin::Output),
];

pub fn read(function: &ItemFn, markers: &[Vec<Attribute>], helpers: &Helpers) -> Result<Epilogue> {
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
        let (ty, origin) = (number_type(&typed.ty)?, origin(markers, &parameters)?);
        if origin == Origin::Output && ty != returns {
            let message = format!("`#[output]` is C's previous value; write `{returns}`");
            return Err(Error::new_spanned(&typed.ty, message));
        }
        parameters.push(Parameter { ty, origin });
        params.push(Param { name, ty, passing: Passing::Value });
    }
    if function.block.stmts.is_empty() {
        let message = format!("write what becomes of one element here, as in:\n{EXAMPLE}");
        return Err(Error::new_spanned(&function.block, message));
    }

    let body = front::parse(&params, &[returns], &function.block, (Dialect::Scalars, helpers))?;
    let result = body.results[0];
    let parameter_names = params.into_iter().map(|param| param.name).collect();
    let (graph, names, may_panic) = (body.graph, body.names, body.may_panic);
    Ok(Epilogue { parameters, parameter_names, graph, result, names, may_panic })
}

fn origin(markers: &[Attribute], earlier: &[Parameter]) -> Result<Origin> {
    let Some(marker) = markers.first() else {
        return Ok(if earlier.is_empty() { Origin::Sum } else { Origin::Scalar });
    };
    let word = marker.path().get_ident().map(Ident::to_string).unwrap_or_default();
    let Some((_, origin)) = MARKERS.into_iter().find(|(name, _)| word == *name) else {
        let advice = match closest(&word, MARKERS.map(|(name, _)| name)) {
            Some(near) => format!("did you mean `#[{near}]`?"),
            None => "use `#[per_row]`, `#[per_col]`, `#[per_element]` or `#[output]`".into(),
        };
        return Err(Error::new_spanned(marker, format!("unknown kind of parameter; {advice}")));
    };
    let (at, message) = match markers.get(1) {
        Some(second) => (second, "a parameter is of one kind; remove this"),
        _ if !matches!(marker.meta, Meta::Path(_)) => (marker, "this takes no arguments"),
        _ if earlier.is_empty() => {
            (marker, "the first parameter is the element of the product; put one before this")
        }
        _ if origin == Origin::Output && earlier.iter().any(|other| other.origin == origin) => {
            (marker, "C has one previous value; remove this parameter")
        }
        _ => return Ok(origin),
    };
    Err(Error::new_spanned(at, message))
}
