//! Checks that a function is an epilogue, and reads it.

use syn::{Attribute, Error, FnArg, Ident, ItemFn, Meta, Result, ReturnType};

use crate::front::signature::{number_type, parameters};
use crate::front::{self, Dialect, NamedConstant, NamedType, Param, Passing, closest};
use crate::graph::{Graph, Id, Ty};

const EXAMPLE: &str = "fn relu(x: f32, #[per_col] bias: f32) -> f32 {\n    (x + bias).max(0.0)\n}";
/// The runtime's `verify` has room for this many.
const MAX_PARAMETERS: usize = 32;

/// Where a parameter's value comes from. The runtime has an enum of the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The first parameter: the finished element of the product.
    Sum,
    Scalar,
    PerRow,
    PerCol,
    PerElement,
    /// C's previous value.
    Output,
}

const MARKERS: [(&str, Role); 4] = [
    ("per_row", Role::PerRow),
    ("per_col", Role::PerCol),
    ("per_element", Role::PerElement),
    ("output", Role::Output),
];

pub struct Parameter {
    pub name: Option<Ident>,
    pub ty: Ty,
    pub role: Role,
}

/// Parameter `i` is the graph's input `i`.
pub struct Source {
    pub parameters: Vec<Parameter>,
    pub graph: Graph,
    pub result: Id,
    pub named: Vec<NamedConstant>,
    pub types: Vec<NamedType>,
    pub may_panic: bool,
}

impl Source {
    /// The bit set of the parameters that have one of these roles.
    pub fn inputs(&self, roles: &[Role]) -> u64 {
        let bit =
            |(at, parameter): (usize, &Parameter)| u64::from(roles.contains(&parameter.role)) << at;
        self.parameters.iter().enumerate().map(bit).sum()
    }
}

/// Removes and returns each parameter's attributes, other than lint levels.
pub fn take_markers(function: &mut ItemFn) -> Vec<Vec<Attribute>> {
    let is_marker = |attr: &mut Attribute| {
        !["allow", "expect", "warn", "deny", "forbid"].iter().any(|lint| attr.path().is_ident(lint))
    };
    let take = |input: &mut FnArg| match input {
        FnArg::Typed(typed) => typed.attrs.extract_if(.., is_marker).collect(),
        FnArg::Receiver(_) => Vec::new(),
    };
    function.sig.inputs.iter_mut().map(take).collect()
}

pub fn read(function: &ItemFn, markers: &[Vec<Attribute>]) -> Result<Source> {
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

    let mut parameters: Vec<Parameter> = Vec::new();
    for ((name, typed), markers) in declared.into_iter().zip(markers) {
        let (ty, role) = (number_type(&typed.ty)?, role(markers, &parameters)?);
        if role == Role::Output && ty != returns {
            let message = format!("`#[output]` is C's previous value; write `{returns}`");
            return Err(Error::new_spanned(&typed.ty, message));
        }
        parameters.push(Parameter { name, ty, role });
    }
    if function.block.stmts.is_empty() {
        let message = format!("write what becomes of one element here, as in:\n{EXAMPLE}");
        return Err(Error::new_spanned(&function.block, message));
    }

    let param =
        |it: &Parameter| Param { name: it.name.clone(), ty: it.ty, passing: Passing::Value };
    let params: Vec<Param> = parameters.iter().map(param).collect();
    let body = front::parse(&params, Some(returns), &function.block, Dialect::Scalars)?;
    let result = body.result.expect("the front end refuses a body with no result");
    Ok(Source {
        parameters,
        graph: body.graph,
        result,
        named: body.named,
        types: body.types,
        may_panic: body.may_panic,
    })
}

fn role(markers: &[Attribute], earlier: &[Parameter]) -> Result<Role> {
    let Some(marker) = markers.first() else {
        return Ok(if earlier.is_empty() { Role::Sum } else { Role::Scalar });
    };
    let word = marker.path().get_ident().map(Ident::to_string).unwrap_or_default();
    let Some((_, role)) = MARKERS.into_iter().find(|(name, _)| word == *name) else {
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
        _ if role == Role::Output && earlier.iter().any(|other| other.role == role) => {
            (marker, "C has one previous value; remove this parameter")
        }
        _ => return Ok(role),
    };
    Err(Error::new_spanned(at, message))
}
