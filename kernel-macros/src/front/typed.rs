//! Checks each term against its inferred type, and builds the graph.

use std::convert::Infallible;

use syn::{Error, Path, Result};

use super::helper::{HelperFunction, constant_name};
use super::operations::{can_panic, check, spell_out};
use super::term::{Body, Call, Kind, Term, TermId};
use super::{Function, NamedConstant, untyped};
use crate::graph::lists::Collect;
use crate::graph::{Comparison, Graph, Id, Op, Ty};

pub fn build(mut body: Body) -> Result<Function> {
    body.guess_types()?;
    let mut function = Function {
        graph: Graph::default(),
        names: super::Names { constants: Vec::new(), types: body.take_named_types() },
        results: Vec::new(),
        finals: Vec::new(),
        may_panic: false,
        operations: body.operations,
        constant_indices: Default::default(),
    };
    let mut nodes: Vec<Option<Id>> = Vec::new();
    for term in &body.terms {
        if body.is_untyped(term) {
            nodes.push(None);
            continue;
        }
        let operand = |&arg: &TermId| {
            nodes[arg]
                .unwrap_or_else(|| untyped::convert(&mut function, (&body, &nodes), term, arg))
        };
        let args = term.args.iter().map(operand).collect_vec();
        let node = function.node(term, body.types.resolve(term.ty), &args);
        nodes.push(Some(node.map_err(|why| Error::new_spanned(&term.source, why))?));
    }
    let declared = |term: TermId| nodes[term].expect("the signature gives its type");
    function.results = body.results.iter().copied().map(declared).collect_vec();
    function.finals = body.finals.iter().copied().map(declared).collect_vec();
    Ok(function)
}

type Checked = std::result::Result<Id, String>;

impl Function {
    /// A node for a constant expression of a numeric type.
    pub fn constant(&mut self, expr: syn::Expr, ty: Ty) -> Id {
        let (constants, text) = (&mut self.names.constants, quote::quote!(#expr).to_string());
        // All are evaluated in one scope, so only `$crate` or a macro can give one text two values.
        let text = if text.contains(['$', '!']) { constants.len().to_string() + "$" } else { text };
        let index = *self.constant_indices.entry((text, ty)).or_insert_with(|| {
            constants.push(NamedConstant { expr, ty });
            constants.len() - 1
        });
        self.graph.add(Op::Named(index), ty, &[])
    }

    fn node(&mut self, term: &Term, ty: Ty, args: &[Id]) -> Checked {
        match &term.kind {
            Kind::Input(position) => Ok(self.graph.add(Op::Input(*position), ty, &[])),
            Kind::Use => Ok(args[0]),
            Kind::Number(digits) => Ok(self.graph.bits(ty, number(digits, ty)?)),
            Kind::Bool(value) => {
                let byte = self.graph.bits(Ty::U8, u64::from(*value));
                Ok(self.is_set(byte))
            }
            Kind::Named(expr) if ty == Ty::Bool => {
                let byte = syn::parse_quote!((#expr) as ::core::primitive::u8);
                let byte = self.constant(byte, Ty::U8);
                Ok(self.is_set(byte))
            }
            Kind::Named(expr) => Ok(self.constant(expr.clone(), ty)),
            Kind::Cast if ty.is_half() || self.graph[args[0]].ty.is_half() => {
                Err("half floats have no `as`; write `x.to_f32()` or `f16::from_f32(x)`".into())
            }
            Kind::Cast | Kind::Convert => self.convert(args[0], ty),
            Kind::Position => {
                self.may_panic = true;
                self.position(args[0])
            }
            Kind::Helper { function, path, node } => Ok(self.import(function, path, *node, args)),
            Kind::Call(Call::FromBits) => Ok(self.graph.bitcast(args[0], ty)),
            Kind::Call(call) => {
                let operand = self.graph[args[usize::from(*call == Call::Select)]].ty;
                check(*call, operand)?;
                if matches!(call, Call::WrappingPow | Call::Powi)
                    && self.graph.literal(args[1]).is_none()
                {
                    let advice =
                        if *call == Call::Powi { "; for any other, use `powf`" } else { "" };
                    return Err(format!("the exponent must be a literal{advice}"));
                }
                self.may_panic |= can_panic(*call, operand);
                Ok(spell_out(&mut self.graph, *call, operand, args))
            }
        }
    }

    /// `node` of a helper's graph, on these arguments.
    fn import(&mut self, helper: &HelperFunction, path: &Path, node: Id, args: &[Id]) -> Id {
        self.may_panic |= helper.may_panic;
        let Ok(roots) = helper.graph.translate::<_, Infallible>(&[node], |id, operands| {
            let node = &helper.graph[id];
            Ok(match node.op {
                Op::Input(at) => args[at],
                Op::Named(index) => {
                    let name = constant_name(index);
                    self.constant(syn::parse_quote!(#path::#name), node.ty)
                }
                op => self.graph.add(op, node.ty, operands),
            })
        });
        roots[0]
    }

    /// `as usize`, as far as an array can reach.
    fn position(&mut self, mut value: Id) -> Checked {
        let ty = self.graph[value].ty;
        if ty.is_integer() && ty.bytes() == 8 {
            let args = [self.graph.cast(value, Ty::U64), self.graph.bits(Ty::U64, u32::MAX.into())];
            value = self.graph.add(Op::Min, Ty::U64, &args);
        }
        self.convert(value, Ty::U32)
    }

    /// Truth values exist only as the results of comparisons, which every ISA can hold.
    fn is_set(&mut self, byte: Id) -> Id {
        let zero = self.graph.bits(Ty::U8, 0);
        self.graph.compare(Comparison::Ne, byte, zero)
    }

    fn convert(&mut self, value: Id, to: Ty) -> Checked {
        let graph = &mut self.graph;
        Ok(match graph[value].ty {
            from if from == to => value,
            _ if to == Ty::Bool => return Err("compare instead, as in `x != 0`".into()),
            Ty::Bool => {
                let (one, zero) = (graph.bits(Ty::U8, 1), graph.bits(Ty::U8, 0));
                let byte = graph.select(value, one, zero);
                return self.convert(byte, to);
            }
            from if from.is_half() || to.is_half() => {
                let single = graph.cast(value, Ty::F32);
                graph.cast(single, to)
            }
            // The variable of a loop is a literal, and must not widen the lanes by its type.
            from => match graph
                .literal(value)
                .filter(|_| from.is_integer())
                .map(|it| from.integer_value(it))
            {
                Some(count) if to == Ty::F32 => graph.bits(to, (count as f32).to_bits().into()),
                Some(count) if to == Ty::F64 => graph.bits(to, (count as f64).to_bits()),
                Some(count) => graph.bits(to, count as u64),
                None => graph.cast(value, to),
            },
        })
    }
}

fn number(digits: &str, ty: Ty) -> std::result::Result<u64, String> {
    let bits = match ty {
        Ty::F32 => digits.parse::<f32>().ok().map(|value| value.to_bits().into()),
        Ty::F64 => digits.parse::<f64>().ok().map(f64::to_bits),
        // rustc's lint reports a literal that is out of range, and wraps it if allowed to.
        _ if ty.is_integer() => digits.parse::<i128>().ok().map(|value| value as u64),
        _ => None,
    };
    bits.ok_or_else(|| format!("this is not a literal of `{ty}`; use a named constant"))
}
