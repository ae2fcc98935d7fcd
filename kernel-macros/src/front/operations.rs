//! Which types each operator and method takes, and what it is in the graph's few operations.

use super::term::Call;
use crate::graph::lists::MapEach;
use crate::graph::{Comparison, Graph, Id, Op, Reduction, Rounding, Ty};

pub fn check(call: Call, ty: Ty) -> Result<(), String> {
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
        SaturatingAdd | SaturatingSub => (ty.is_integer(), "integers"),
        IsNan | IsFinite => (ty.is_float(), "floats"),
        Ceil | Trunc | Round | Recip | Powi | Powf | ToBits | FromBits => {
            (full_float, "`f32` and `f64`")
        }
        Shl | Shr | AbsDiff | CountOnes | WrappingAdd | WrappingSub | WrappingMul | WrappingNeg
        | WrappingShl | WrappingShr | WrappingAddMixed | WrappingSubMixed | WrappingPow => {
            (ty.is_integer(), "integers")
        }
        MulAdd | CopySign | Floor | RoundTiesEven | Sqrt | Elementary(_) => {
            (full_float, "`f32` and `f64`")
        }
        Reduce(_) | Mean | Len | Exchange(_) => (ty == Ty::F32, "rows"),
    };
    if applies { Ok(()) } else { Err(format!("this applies to {to}, not `{ty}`; convert first")) }
}

pub fn can_panic(call: Call, ty: Ty) -> bool {
    use Call::*;
    call == Clamp || (ty.is_integer() && matches!(call, Add | Sub | Mul | Neg | Abs | Shl | Shr))
}

/// `call` on operands of type `ty`, in the graph's operations.
pub fn spell_out(graph: &mut Graph, call: Call, ty: Ty, args: &[Id]) -> Id {
    let x = args[0];
    let op = match call {
        Call::Add | Call::WrappingAdd => Op::Add,
        Call::Sub | Call::WrappingSub => Op::Sub,
        Call::Mul | Call::WrappingMul => Op::Mul,
        Call::Neg | Call::WrappingNeg => Op::Neg,
        Call::Abs | Call::WrappingAbs => Op::Abs,
        Call::Shl | Call::WrappingShl | Call::Shr | Call::WrappingShr => {
            let op = if matches!(call, Call::Shl | Call::WrappingShl) { Op::Shl } else { Op::Shr };
            let wide = graph.literal(args[1]).filter(|_| graph[args[1]].ty.bytes() == 8);
            let amount = wide.map_or(args[1], |amount| graph.bits(Ty::U32, amount));
            return graph.add(op, ty, &[x, amount]);
        }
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
        Call::Trunc => Op::Round(Rounding::TowardZero),
        Call::Sqrt => Op::Sqrt,
        Call::Ceil => {
            let negated = graph.add(Op::Neg, ty, args);
            let floor = graph.add(Op::Round(Rounding::Down), ty, &[negated]);
            return graph.add(Op::Neg, ty, &[floor]);
        }
        Call::Round => {
            // Adding a whole half would carry the float just below it up to one.
            let half = graph.float(
                ty,
                if ty == Ty::F32 { 0.5f32.next_down().into() } else { 0.5f64.next_down() },
            );
            let outward = graph.add(Op::CopySign, ty, &[half, x]);
            let moved = graph.add(Op::Add, ty, &[x, outward]);
            return graph.add(Op::Round(Rounding::TowardZero), ty, &[moved]);
        }
        Call::Recip => {
            let one = graph.float(ty, 1.0);
            return graph.add(Op::Div, ty, &[one, x]);
        }
        Call::Powi => {
            let exponent = graph.literal(args[1]).expect("it was checked") as i32;
            let power = power(graph, x, exponent.unsigned_abs().into());
            return if exponent < 0 { spell_out(graph, Call::Recip, ty, &[power]) } else { power };
        }
        Call::Powf => return graph.powf(x, args[1]),
        Call::IsNan => return graph.compare(Comparison::Ne, x, x),
        Call::IsFinite => {
            let ty = if ty.is_half() { Ty::F32 } else { ty };
            let (x, infinity) = (graph.cast(x, ty), graph.float(ty, f64::INFINITY));
            let magnitude = graph.add(Op::Abs, ty, &[x]);
            return graph.compare(Comparison::Lt, magnitude, infinity);
        }
        Call::ToBits => return graph.bitcast(x, ty.unsigned()),
        Call::FromBits => unreachable!("its type is not that of its operand"),
        Call::SaturatingAdd => return saturating(graph, Op::Add, x, args[1]),
        Call::SaturatingSub => return saturating(graph, Op::Sub, x, args[1]),
        Call::Reduce(Reduction::Sum) => Op::Reduce(Reduction::Sum),
        Call::Reduce(extreme) => {
            // Adding zero makes a zero positive, so the order of the search cannot show.
            let args = [graph.add(Op::Reduce(extreme), ty, args), graph.float(ty, 0.0)];
            return graph.add(Op::Add, ty, &args);
        }
        Call::Len => return graph.add(Op::Width, Ty::U32, &[]),
        Call::Exchange(exchange) => Op::Exchange(exchange),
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
            let extremes = [Op::Max, Op::Min].map_each(|op| graph.add(op, ty, args));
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
            let sum = graph.add(Op::Reduce(Reduction::Sum), ty, args);
            let width = graph.add(Op::Width, ty, &[]);
            return graph.add(Op::Div, ty, &[sum, width]);
        }
    };
    graph.add(op, ty, args)
}

fn power(graph: &mut Graph, base: Id, exponent: u64) -> Id {
    let ty = graph[base].ty;
    let [left, right] = match exponent {
        0 if ty.is_float() => return graph.float(ty, 1.0),
        0 => return graph.bits(ty, 1),
        1 => return base,
        _ if exponent.is_multiple_of(2) => [power(graph, base, exponent / 2); 2],
        _ => [power(graph, base, exponent - 1), base],
    };
    graph.add(Op::Mul, ty, &[left, right])
}

/// Adds or subtracts no more of `y` than `x` has room for.
fn saturating(graph: &mut Graph, op: Op, x: Id, y: Id) -> Id {
    let ty = graph[x].ty;
    let (least, greatest) = ty.range();
    let [least, greatest, pivot] =
        [least, greatest, -i128::from(op == Op::Sub)].map_each(|it| graph.bits(ty, it as u64));
    let mut of = |op, left, right| graph.add(op, ty, &[left, right]);
    let y = if ty.is_signed() {
        let (low, high) = (of(Op::Min, x, pivot), of(Op::Max, x, pivot));
        let (floor, ceiling) = match op {
            Op::Add => (of(Op::Sub, least, low), of(Op::Sub, greatest, high)),
            _ => (of(Op::Sub, high, greatest), of(Op::Sub, low, least)),
        };
        let raised = of(Op::Max, y, floor);
        of(Op::Min, raised, ceiling)
    } else {
        let room = if op == Op::Add { of(Op::Sub, greatest, x) } else { x };
        of(Op::Min, y, room)
    };
    of(op, x, y)
}
