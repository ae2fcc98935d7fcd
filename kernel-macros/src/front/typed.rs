//! Checks each term against its inferred type, and builds the graph from the few operations
//! that remain once the conveniences are spelled out.

use syn::{Error, Result};

use super::term::{Body, Call, Kind, Term, TermId};
use super::{Function, NamedConstant, untyped};
use crate::graph::{Comparison, Graph, Id, Op, Rounding, Ty};

pub fn build(mut body: Body) -> Result<Function> {
    body.guess_types()?;
    let mut function = Function {
        graph: Graph::default(),
        names: super::Names { constants: Vec::new(), types: body.take_named_types() },
        result: None,
        finals: Vec::new(),
        may_panic: false,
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
        let args: Vec<Id> = term.args.iter().map(operand).collect();
        let node = function.node(term, body.types.resolve(term.ty), &args);
        nodes.push(Some(node.map_err(|why| Error::new_spanned(&term.source, why))?));
    }
    let declared = |term: TermId| nodes[term].expect("the signature gives its type");
    function.result = body.result.map(declared);
    function.finals = body.finals.iter().copied().map(declared).collect();
    Ok(function)
}

type Checked = std::result::Result<Id, String>;

impl Function {
    /// A node for a constant expression of a numeric type.
    pub fn constant(&mut self, expr: syn::Expr, ty: Ty) -> Id {
        self.names.constants.push(NamedConstant { expr, ty });
        self.graph.add(Op::Named(self.names.constants.len() - 1), ty, &[])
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
            Kind::Call(call) => {
                let operand = self.graph[args[usize::from(*call == Call::Select)]].ty;
                check(*call, operand)?;
                if *call == Call::WrappingPow && !matches!(self.graph[args[1]].op, Op::Literal(_)) {
                    return Err("the exponent must be a literal".into());
                }
                self.may_panic |= can_panic(*call, operand);
                Ok(spell_out(&mut self.graph, *call, operand, args))
            }
        }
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
            _ => graph.cast(value, to),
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

fn check(call: Call, ty: Ty) -> std::result::Result<(), String> {
    use Call::*;
    let full_float = ty.is_float() && !ty.is_half();
    let (applies, to) = match call {
        Div if ty.is_integer() => {
            return Err(
                "a kernel cannot divide integers; shift with `>>`, or cast to a float".into()
            );
        }
        AbsDiff if ty.is_float() => return Err("write `(x - y).abs()` for floats".into()),
        Select | Eq | Ne => (true, ""),
        Add | Sub | Mul | Div | Min | Max | Clamp | Lt | Le | Gt | Ge => {
            (ty != Ty::Bool, "numbers")
        }
        Neg => (ty.is_float() || ty.is_signed(), "floats and signed integers"),
        Abs | Signum => (full_float || ty.is_signed(), "`f32`, `f64` and signed integers"),
        WrappingAbs => (ty.is_signed(), "signed integers"),
        Not | And | Or | Xor => (!ty.is_float(), "integers and `bool`"),
        Shl | Shr | AbsDiff | CountOnes | WrappingAdd | WrappingSub | WrappingMul | WrappingNeg
        | WrappingShl | WrappingShr | WrappingAddMixed | WrappingSubMixed | WrappingPow => {
            (ty.is_integer(), "integers")
        }
        MulAdd | CopySign | Floor | RoundTiesEven | Sqrt | Elementary(_) => {
            (full_float, "`f32` and `f64`")
        }
        Sum | Mean => (ty == Ty::F32, "rows"),
    };
    if applies { Ok(()) } else { Err(format!("this applies to {to}, not `{ty}`; convert first")) }
}

fn can_panic(call: Call, ty: Ty) -> bool {
    use Call::*;
    call == Clamp || (ty.is_integer() && matches!(call, Add | Sub | Mul | Neg | Abs | Shl | Shr))
}

/// `call` on operands of type `ty`, in the graph's operations.
fn spell_out(graph: &mut Graph, call: Call, ty: Ty, args: &[Id]) -> Id {
    let x = args[0];
    let op = match call {
        Call::Add | Call::WrappingAdd => Op::Add,
        Call::Sub | Call::WrappingSub => Op::Sub,
        Call::Mul | Call::WrappingMul => Op::Mul,
        Call::Neg | Call::WrappingNeg => Op::Neg,
        Call::Abs | Call::WrappingAbs => Op::Abs,
        Call::Shl | Call::WrappingShl => Op::Shl,
        Call::Shr | Call::WrappingShr => Op::Shr,
        Call::Div => Op::Div,
        Call::Not => Op::Not,
        Call::And => Op::And,
        Call::Or => Op::Or,
        Call::Xor => Op::Xor,
        Call::MulAdd => Op::MulAdd,
        Call::Min => Op::Min,
        Call::Max => Op::Max,
        Call::CopySign => Op::CopySign,
        Call::Floor => Op::Round(Rounding::Down),
        Call::RoundTiesEven => Op::Round(Rounding::TiesEven),
        Call::Sqrt => Op::Sqrt,
        Call::Sum => Op::Sum,
        Call::Elementary(function) => return graph.elementary(function, x),
        Call::WrappingAddMixed | Call::WrappingSubMixed => {
            let op = if call == Call::WrappingAddMixed { Op::Add } else { Op::Sub };
            let alike = graph.cast(args[1], ty);
            return graph.add(op, ty, &[x, alike]);
        }
        Call::WrappingPow => {
            let Op::Literal(exponent) = graph[args[1]].op else { unreachable!("it was checked") };
            return power(graph, x, exponent);
        }
        Call::Ne if ty == Ty::Bool => Op::Xor,
        Call::Eq if ty == Ty::Bool => {
            let differ = graph.add(Op::Xor, ty, args);
            return graph.add(Op::Not, ty, &[differ]);
        }
        Call::Select if ty == Ty::Bool => {
            let differ = graph.add(Op::Xor, ty, &args[1..]);
            let flip = graph.add(Op::And, ty, &[x, differ]);
            return graph.add(Op::Xor, ty, &[flip, args[2]]);
        }
        Call::Select => Op::Select,
        Call::Eq => return graph.compare(Comparison::Eq, x, args[1]),
        Call::Ne => return graph.compare(Comparison::Ne, x, args[1]),
        Call::Lt => return graph.compare(Comparison::Lt, x, args[1]),
        Call::Le => return graph.compare(Comparison::Le, x, args[1]),
        Call::Gt => return graph.compare(Comparison::Lt, args[1], x),
        Call::Ge => return graph.compare(Comparison::Le, args[1], x),
        Call::Clamp => {
            let below = graph.compare(Comparison::Lt, x, args[1]);
            let raised = graph.select(below, args[1], x);
            let above = graph.compare(Comparison::Lt, args[2], raised);
            return graph.select(above, args[2], raised);
        }
        Call::AbsDiff => {
            let extremes = [Op::Max, Op::Min].map(|op| graph.add(op, ty, args));
            let distance = graph.add(Op::Sub, ty, &extremes);
            return graph.cast(distance, ty.unsigned());
        }
        Call::Signum if ty.is_integer() => {
            let (least, greatest) = (graph.bits(ty, u64::MAX), graph.bits(ty, 1));
            let raised = graph.add(Op::Max, ty, &[x, least]);
            return graph.add(Op::Min, ty, &[raised, greatest]);
        }
        Call::Signum => {
            let one = graph.float(ty, 1.0);
            let sign = graph.add(Op::CopySign, ty, &[one, x]);
            let is_nan = graph.compare(Comparison::Ne, x, x);
            return graph.select(is_nan, x, sign);
        }
        Call::CountOnes => {
            let count = graph.add(Op::CountOnes, ty, args);
            return graph.cast(count, Ty::U32);
        }
        Call::Mean => {
            let (sum, width) = (graph.add(Op::Sum, ty, args), graph.add(Op::Width, ty, &[]));
            return graph.add(Op::Div, ty, &[sum, width]);
        }
    };
    graph.add(op, ty, args)
}

fn power(graph: &mut Graph, base: Id, exponent: u64) -> Id {
    let ty = graph[base].ty;
    let [left, right] = match exponent {
        0 => return graph.bits(ty, 1),
        1 => return base,
        _ if exponent.is_multiple_of(2) => [power(graph, base, exponent / 2); 2],
        _ => [power(graph, base, exponent - 1), base],
    };
    graph.add(Op::Mul, ty, &[left, right])
}
