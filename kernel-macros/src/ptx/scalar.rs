//! Lowers the source graph to scalar PTX, with Rust's results bit for bit.
//!
//! Float arithmetic always names its rounding, which also forbids `ptxas` to fuse it.

use std::collections::HashMap;
use std::fmt::Display;

use super::cast::{cast, normalize, suffix};
use super::code::Code;
use super::module::hole;
use super::reg::{Class, Reg};
use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Comparison, Graph, Id, Op, Rounding, Ty};

/// The nodes of a graph that are already in registers.
#[derive(Clone)]
pub struct Values<'c> {
    code: &'c Code,
    graph: &'c Graph,
    inputs: HashMap<usize, Reg<'c>>,
    parameters: Vec<Reg<'c>>,
    nodes: HashMap<Id, Reg<'c>>,
}

impl<'c> Values<'c> {
    pub fn new(code: &'c Code, graph: &'c Graph) -> Self {
        Self { code, graph, inputs: HashMap::new(), parameters: Vec::new(), nodes: HashMap::new() }
    }

    pub fn with_input(mut self, position: usize, value: Reg<'c>) -> Self {
        self.inputs.insert(position, value);
        self
    }

    pub fn with_parameters(self, parameters: Vec<Reg<'c>>) -> Self {
        Self { parameters, ..self }
    }

    /// Supplies nodes that were computed elsewhere.
    pub fn with_nodes(mut self, nodes: impl IntoIterator<Item = (Id, Reg<'c>)>) -> Self {
        self.nodes.extend(nodes);
        self
    }

    /// Computes `id`, and whatever it needs that is not yet known.
    pub fn get(&mut self, id: Id) -> Reg<'c> {
        for id in self.graph.depth_first(&[id], |id| self.nodes.contains_key(&id)) {
            let node = &self.graph[id];
            let args = node.args.iter().map(|arg| self.nodes[arg]).collect_vec();
            let value = match node.op {
                Op::Input(position) => self.inputs[&position],
                Op::Parameter(at) => self.parameters[at],
                Op::Literal(bits) => literal(self.code, node.ty, bits),
                Op::Named(index) => from_word(self.code.value(Class::B64, hole(index)), node.ty),
                op => operation(op, node.ty, &args),
            };
            self.nodes.insert(id, value);
        }
        self.nodes[&id]
    }

    /// Computes `ids`, in the form that [`Values::with_nodes`] takes.
    pub fn get_all(mut self, ids: &[Id]) -> Vec<(Id, Reg<'c>)> {
        ids.iter().map(|&id| (id, self.get(id))).collect_vec()
    }
}

pub fn literal(code: &Code, ty: Ty, bits: u64) -> Reg<'_> {
    let extended = if ty.bytes() < 4 { u64::from(ty.integer_value(bits) as u32) } else { bits };
    code.value(Class::of(ty), format!("{extended:#x}"))
}

/// The number of type `ty` in the low bits of a 64-bit register.
pub fn from_word(word: Reg<'_>, ty: Ty) -> Reg<'_> {
    normalize(word.resize(Class::of(ty)), ty)
}

/// `op` on `args`, with a result of type `ty`.
pub fn operation<'c>(op: Op, ty: Ty, args: &[Reg<'c>]) -> Reg<'c> {
    let x = args[0];
    match op {
        Op::And => x & args[1],
        Op::Or => x | args[1],
        Op::Xor => x ^ args[1],
        Op::Not => normalize(!x, ty),
        Op::Select => x.select(args[1], args[2]),
        Op::Compare(comparison, of) => compare(comparison, of, x, args[1]),
        Op::Cast(from) => cast(x, from, ty),
        Op::Bitcast(_) => normalize(x, ty),
        _ if ty.is_float() => float(op, ty, args),
        _ => integer(op, ty, args),
    }
}

pub fn compare<'c>(comparison: Comparison, ty: Ty, x: Reg<'c>, y: Reg<'c>) -> Reg<'c> {
    if ty.is_half() {
        return compare(comparison, Ty::F32, cast(x, ty, Ty::F32), cast(y, ty, Ty::F32));
    }
    let relation = match comparison {
        Comparison::Eq => "eq",
        // PTX's `ne` is false of a NaN.
        Comparison::Ne if ty.is_float() => "neu",
        Comparison::Ne => "ne",
        Comparison::Lt => "lt",
        Comparison::Le => "le",
    };
    x.code().compute(Class::Predicate, &format!("setp.{relation}.{}", suffix(ty)), &[&x, &y])
}

fn float<'c>(op: Op, ty: Ty, args: &[Reg<'c>]) -> Reg<'c> {
    let x = args[0];
    let [sign, magnitude] =
        [ty.sign_bit(), ty.sign_bit() - 1].map_each(|mask| format!("{mask:#x}"));
    let name = match op {
        // PTX's own `neg` and `abs` may lose a NaN's sign, which `copysign` can show.
        Op::Neg => return x ^ sign,
        Op::Abs => return x & magnitude,
        Op::CopySign => return (x & magnitude) | (args[1] & sign),
        _ if ty.is_half() => {
            let singles = args.iter().map(|&arg| cast(arg, ty, Ty::F32)).collect_vec();
            return cast(float(op, Ty::F32, &singles), Ty::F32, ty);
        }
        Op::Add => "add.rn",
        Op::Sub => "sub.rn",
        Op::Mul => "mul.rn",
        Op::Div => "div.rn",
        Op::MulAdd => "fma.rn",
        Op::Sqrt => "sqrt.rn",
        Op::Min => "min",
        Op::Max => "max",
        Op::Round(Rounding::TiesEven) => &format!("cvt.rni.{ty}"),
        Op::Round(Rounding::Down) => &format!("cvt.rmi.{ty}"),
        Op::Round(Rounding::TowardZero) => &format!("cvt.rzi.{ty}"),
        _ => unreachable!("{op:?} is not a float operation of the source graph"),
    };
    let others = args[1..].iter().map(|arg| arg as &dyn Display).collect_vec();
    x.apply(&format!("{name}.{ty}"), &others)
}

fn integer<'c>(op: Op, ty: Ty, args: &[Reg<'c>]) -> Reg<'c> {
    let (x, typed) = (args[0], |name| format!("{name}.{}", suffix(ty)));
    let amount = || args[1].narrow() & (ty.bits() - 1);
    let overflowing = match op {
        Op::Min => return x.apply(&typed("min"), &[&args[1]]),
        Op::Max => return x.apply(&typed("max"), &[&args[1]]),
        Op::Shr => return x.apply(&typed("shr"), &[&amount()]),
        Op::CountOnes => {
            let (bits, opcode) = (normalize(x, ty.unsigned()), format!("popc.{}", x.class.bits()));
            return x.code().compute(Class::B32, &opcode, &[&bits]).resize(x.class);
        }
        Op::Add => x + args[1],
        Op::Sub => x - args[1],
        Op::Mul => x * args[1],
        Op::Neg => x.apply(&format!("neg.{}", suffix(ty.signed())), &[]),
        Op::Abs => x.apply(&typed("abs"), &[]),
        Op::Shl => x << amount(),
        _ => unreachable!("{op:?} is not an integer operation of the source graph"),
    };
    normalize(overflowing, ty)
}
