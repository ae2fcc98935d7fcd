//! Reads a function of rows into a [`Rule`], whose inputs and writes are of the types in memory.

use std::convert::Infallible;

use syn::{Attribute, Error, Ident, ItemFn, PatType, Result, ReturnType};

use crate::family::Attributes;
use crate::front::signature::{parameters, passing};
use crate::front::{self, Dialect, Names, Param, Passing, markers};
use crate::graph::lists::Collect;
use crate::graph::{Comparison, Graph, Id, Op, Rounding, Ty};
use crate::schedule::rows::rule::{Extent, Operand, Role, Rule};

/// A parameter, as the function declares it.
pub struct Declared {
    /// `None` for `_`.
    pub name: Option<Ident>,
    /// The type in the body, of an element if it is a row.
    pub ty: Ty,
    pub is_reference: bool,
    pub operand: Operand,
}

pub struct Body {
    pub declared: Vec<Declared>,
    pub rule: Rule,
    pub names: Names,
    pub may_panic: bool,
}

impl Declared {
    /// `classify` gives the role and the type of a parameter, from its declaration and its markers.
    pub fn all(
        function: &ItemFn,
        markers: &[Vec<Attribute>],
        most: usize,
        classify: impl Fn(&PatType, &[Attribute]) -> Result<(Role, Ty)>,
    ) -> Result<Vec<Self>> {
        let parameters = parameters(&function.sig)?;
        if let Some((_, extra)) = parameters.get(most) {
            let message = format!("a function of rows takes at most {most} parameters");
            return Err(Error::new_spanned(extra, message));
        }
        if let ReturnType::Type(..) = &function.sig.output {
            let message =
                "a function of rows returns nothing; assign to a `&mut` parameter instead";
            return Err(Error::new_spanned(&function.sig.output, message));
        }
        let declare = |((name, typed), markers): ((_, &PatType), &Vec<Attribute>)| {
            let ((role, ty), (passing, _)) = (classify(typed, markers)?, passing(&typed.ty));
            let stored = match markers::stored(markers)? {
                Some((_, marker)) if role == Role::Scalar || ty != Ty::F32 => {
                    let message =
                        "`#[stored]` is for rows and per-row entries of `f32`; remove this";
                    return Err(Error::new_spanned(marker, message));
                }
                None if ty == Ty::Bool => Ty::U8,
                stored => stored.map_or(ty, |(stored, _)| stored),
            };
            let operand = Operand { role, ty: stored, is_mutable: passing == Passing::Mutable };
            Ok(Self { name, ty, is_reference: passing != Passing::Value, operand })
        };
        parameters.into_iter().zip(markers).map(declare).try_collect_vec()
    }

    fn param(&self) -> Param {
        let passing = match self.is_reference {
            true if self.operand.is_mutable => Passing::Mutable,
            true => Passing::Shared,
            false => Passing::Value,
        };
        Param { name: self.name.clone(), ty: self.ty, passing, is_row: self.operand.role.is_row() }
    }
}

impl Body {
    /// `example` is a function that the attribute accepts.
    pub fn read(
        function: &ItemFn,
        declared: Vec<Declared>,
        given: &Attributes,
        example: &str,
    ) -> Result<Self> {
        if !declared.iter().any(|it| it.operand.is_mutable) {
            let message = format!("this needs a `&mut` parameter to write to, as in:\n{example}");
            return Err(Error::new(function.sig.paren_token.span.join(), message));
        }
        let params = declared.iter().map(Declared::param).collect_vec();
        let body = front::parse(&params, &[], &function.block, (Dialect::Rows, &given.helpers))?;
        let changes = |&(at, value): &(usize, Id)| {
            declared[at].operand.is_mutable && body.graph[value].op != Op::Input(at)
        };
        let writes = body.finals.iter().copied().enumerate().filter(changes).collect_vec();
        if writes.is_empty() {
            let message =
                format!("this writes nothing; assign to a `&mut` parameter, as in:\n{example}");
            return Err(Error::new_spanned(&function.block, message));
        }

        let operands = declared.iter().map(Declared::compiled).collect_vec();
        let (graph, writes) = with_conversions(&body.graph, &writes, &operands);
        let (exchanged, fast_math) = (Vec::new(), given.fast_math);
        let rule = Rule {
            graph,
            operands,
            exchanged,
            width_multiple: 1,
            writes,
            fast_math,
            is_stochastic: false,
        };
        check_rows(&rule, function)?;
        Ok(Self {
            declared,
            rule: rule.without_exchanges(),
            names: body.names,
            may_panic: body.may_panic,
        })
    }
}

/// The same graph and writes, with each operand widened as it is read and rounded as it is written.
fn with_conversions(
    source: &Graph,
    writes: &[(usize, Id)],
    operands: &[Operand],
) -> (Graph, Vec<(usize, Id)>) {
    let (mut graph, roots) = (Graph::default(), writes.iter().map(|it| it.1).collect_vec());
    let Ok(values) = source.translate::<_, Infallible>(&roots, |id, args| {
        Ok(match source[id].op {
            Op::Input(at) => {
                let stored = graph.add(Op::Input(at), operands[at].ty, &[]);
                if source[id].ty == Ty::Bool {
                    let zero = graph.bits(Ty::U8, 0);
                    return Ok(graph.compare(Comparison::Ne, stored, zero));
                }
                graph.cast(stored, source[id].ty)
            }
            op => graph.add(op, source[id].ty, args),
        })
    });
    let narrow = |(&(at, _), mut value): (&(usize, Id), Id)| {
        if graph[value].ty.is_float() && operands[at].ty.is_integer() {
            value = graph.add(Op::Round(Rounding::TiesEven), Ty::F32, &[value]);
        }
        (at, graph.cast(value, operands[at].ty))
    };
    let writes = writes.iter().zip(values).map(narrow).collect_vec();
    (graph, writes)
}

/// The lanes of a pass are as wide as an `f32`.
fn check_rows(rule: &Rule, function: &ItemFn) -> Result<()> {
    let extents = rule.extents();
    for &(at, value) in &rule.writes {
        let is_wide = |id: &Id| {
            let (node, is_reduced) =
                (&rule.graph[*id], matches!(rule.graph[*id].op, Op::Reduce(_)));
            (extents[id.0] == Extent::Element || is_reduced)
                && node.args.iter().chain([id]).any(|&part| rule.graph[part].ty.bytes() == 8)
        };
        let message = if rule.graph.reachable(&[value]).iter().any(is_wide) {
            "this is computed from a row's elements in 64 bits, but rows hold only `f32`"
        } else if rule.operands[at].role == Role::Entry && extents[value.0] == Extent::Element {
            "this is one number, but is assigned a row; take the row's `sum()` or `mean()`"
        } else {
            continue;
        };
        return Err(Error::new_spanned(&function.sig.inputs[at], message));
    }
    Ok(())
}
