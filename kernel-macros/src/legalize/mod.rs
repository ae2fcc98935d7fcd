//! Rewrites a graph into the operations that a target has, on lanes of one width.
//!
//! Every value gets a lane as wide as the graph's widest type, and at least 32 bits. Narrower
//! values are held widened and exact: an `i8` sign-extended, an `f16` as the `f32` of the same
//! value. The result is a graph of plain bits, in which a node's type is that of its operation.

mod cast;
mod expand;

use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Comparison, Graph, Id, Op, Ty};
use crate::target::{Isa, Target};

/// An operation that a target can neither do nor be taught.
#[derive(Debug)]
pub struct Unsupported {
    pub op: Op,
    pub ty: Ty,
}

impl Unsupported {
    /// In the user's words: the operation and its type may be of the compiler's making.
    pub fn explain(&self, isa: Isa) -> String {
        let (isa, Self { op, ty }) = (isa.name(), self);
        match op {
            Op::MulAdd | Op::MulSub => {
                format!(
                    "{isa} has no fused multiply-add, which `mul_add`, `exp`, `ln` and their kin need"
                )
            }
            Op::Shl | Op::Shr => format!("{isa} can shift only by a literal"),
            Op::BytePairProducts => format!("{isa} cannot multiply whole registers of bytes"),
            _ => format!("{isa} has no {op:?} on `{ty}`"),
        }
    }
}

pub type Legal = Result<Id, Unsupported>;

pub struct Legalizer {
    pub graph: Graph,
    pub target: Target,
    pub lane_bytes: usize,
}

/// The lane width that `roots` need.
pub fn lane_bytes(graph: &Graph, roots: &[Id]) -> usize {
    if graph.contains(roots, |node| node.ty.bytes() == 8) { 8 } else { 4 }
}

impl Legalizer {
    pub fn new(target: Target, lane_bytes: usize) -> Self {
        Self { graph: Graph::default(), target, lane_bytes }
    }

    /// Translates `roots` into lanes. An input is taken as it lies in memory, unless it is in
    /// the bit set `resident`, when it is in lanes already. Those in `numbers` are never NaN.
    pub fn import(
        &mut self,
        source: &Graph,
        roots: &[Id],
        resident: u64,
        numbers: u64,
    ) -> Result<Vec<Id>, Unsupported> {
        let is_number = source.numbers(numbers);
        source.translate(roots, |id, args| {
            let node = &source[id];
            match node.op {
                Op::Input(_) if node.inputs & resident != 0 => {
                    Ok(self.graph.add(node.op, self.lane_type(node.ty), &[]))
                }
                Op::Input(_) | Op::Named(_) | Op::Parameter(_) => {
                    let packed = self.graph.add(node.op, node.ty, &[]);
                    self.unpack(packed, node.ty)
                }
                Op::Min | Op::Max if node.ty.is_float() => {
                    let is_number = [0, 1].map_each(|at| is_number[node.args[at].0]);
                    self.extreme(node.op, self.lane_type(node.ty), [args[0], args[1]], is_number)
                }
                op => self.in_lanes(op, node.ty, args),
            }
        })
    }

    /// The type in which a lane holds a `ty`.
    pub fn lane_type(&self, ty: Ty) -> Ty {
        match ty {
            Ty::Bool => ty,
            _ if ty.bytes() == self.lane_bytes => ty,
            _ if ty.is_float() && self.lane_bytes == 4 => Ty::F32,
            _ if ty.is_float() => Ty::F64,
            _ => self.lane_integer(),
        }
    }

    fn lane_integer(&self) -> Ty {
        Ty::integer(self.lane_bytes, true)
    }

    /// Elements of `ty` as they lie in memory, into lanes.
    pub fn unpack(&mut self, packed: Id, ty: Ty) -> Legal {
        match ty {
            _ if ty.bytes() == self.lane_bytes => Ok(packed),
            Ty::F16 => {
                let single = self.emit(Op::Extend(ty), Ty::F32, &[packed])?;
                self.unpack(single, Ty::F32)
            }
            Ty::Bf16 => {
                let bits = self.emit(Op::Extend(Ty::U16), Ty::U32, &[packed])?;
                let single = self.emit(Op::ShlBy(16), Ty::U32, &[bits])?;
                self.unpack(single, Ty::F32)
            }
            _ => self.emit(Op::Extend(ty), self.lane_type(ty), &[packed]),
        }
    }

    /// Lanes into elements of `ty` as they lie in memory, rounding a float to nearest.
    pub fn pack(&mut self, value: Id, ty: Ty) -> Legal {
        match ty {
            _ if ty.bytes() == self.lane_bytes => Ok(value),
            Ty::F16 => {
                let single = self.pack(value, Ty::F32)?;
                self.emit(Op::Pack(Ty::F32), ty, &[single])
            }
            Ty::Bf16 => {
                let single = self.pack(value, Ty::F32)?;
                let bits = self.round_to_bf16(single)?;
                self.emit(Op::Pack(Ty::U32), Ty::U16, &[bits])
            }
            _ => self.emit(Op::Pack(self.lane_type(ty)), ty, &[value]),
        }
    }

    /// Adds an operation on full lanes, or the sequence that stands in for it.
    pub fn emit(&mut self, op: Op, ty: Ty, args: &[Id]) -> Legal {
        if let (Op::Pack(_), &[value]) = (op, args)
            && self.graph[value].op == Op::Extend(ty)
        {
            return Ok(self.graph[value].args[0]);
        }
        if self.supports(op, ty) {
            Ok(self.graph.add(op, ty, args))
        } else {
            self.expand(op, ty, args)
        }
    }

    fn supports(&self, op: Op, ty: Ty) -> bool {
        self.target.backend().supports(self.target, op, ty)
    }

    fn with_bits(&mut self, op: Op, ty: Ty, value: Id, bits: u64) -> Legal {
        let literal = self.graph.bits(ty, bits);
        self.emit(op, ty, &[value, literal])
    }

    fn with_float(&mut self, op: Op, ty: Ty, value: Id, number: f64) -> Legal {
        let literal = self.graph.float(ty, number);
        self.emit(op, ty, &[value, literal])
    }

    fn compare(&mut self, comparison: Comparison, ty: Ty, left: Id, right: Id) -> Legal {
        self.emit(Op::Compare(comparison, ty), Ty::Bool, &[left, right])
    }

    /// An operation of the source graph, on operands that are in lanes.
    fn in_lanes(&mut self, op: Op, ty: Ty, args: &[Id]) -> Legal {
        let lane = self.lane_type(ty);
        match op {
            Op::Literal(bits) if ty.is_float() => Ok(self.graph.float(lane, ty.float_value(bits))),
            Op::Literal(bits) => Ok(self.graph.bits(lane, ty.integer_value(bits) as u64)),
            Op::Compare(comparison, of) => {
                self.compare(comparison, self.lane_type(of), args[0], args[1])
            }
            Op::Select => self.select(lane, [args[0], args[1], args[2]]),
            Op::Cast(from) => self.cast(args[0], from, ty),
            Op::Bitcast(from) => {
                let packed = self.pack(args[0], from)?;
                self.unpack(packed, ty)
            }
            Op::Shl | Op::Shr => self.shift(op, ty, args[0], args[1]),
            Op::CountOnes => {
                let bits = self.wrap(args[0], ty.unsigned())?;
                self.emit(op, lane, &[bits])
            }
            _ if lane == ty => self.emit(op, ty, args),
            Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Abs | Op::Not if ty.is_integer() => {
                let value = self.emit(op, lane, args)?;
                self.wrap(value, ty)
            }
            Op::Add | Op::Sub | Op::Mul | Op::Div | Op::MulAdd | Op::Sqrt => {
                let singles = args.iter().map(|&arg| self.pack(arg, Ty::F32));
                let singles = singles.try_collect_vec()?;
                let single = self.emit(op, Ty::F32, &singles)?;
                let value = self.unpack(single, Ty::F32)?;
                self.cast(value, Ty::F32, ty)
            }
            // The rest give a narrow value when their operands are narrow.
            _ => self.emit(op, lane, args),
        }
    }

    /// A choice between the two floats that were compared, as in `clamp`, is one instruction.
    fn select(&mut self, ty: Ty, [condition, then, otherwise]: [Id; 3]) -> Legal {
        let condition_node = &self.graph[condition];
        let is_less = ty.is_float() && condition_node.op == Op::Compare(Comparison::Lt, ty);
        match condition_node.args[..] {
            [x, y] if is_less && [x, y] == [then, otherwise] => {
                self.emit(Op::MinOrSecond, ty, &[then, otherwise])
            }
            [x, y] if is_less && [y, x] == [then, otherwise] => {
                self.emit(Op::MaxOrSecond, ty, &[then, otherwise])
            }
            _ => self.emit(Op::Select, ty, &[condition, then, otherwise]),
        }
    }

    /// Keeps the bits of an integer that fit `ty`, and widens them again.
    fn wrap(&mut self, value: Id, ty: Ty) -> Legal {
        let (lane, spare) = (self.lane_integer(), self.lane_bytes as u32 * 8 - ty.bits());
        if spare == 0 {
            Ok(value)
        } else if ty.is_signed() {
            let raised = self.emit(Op::ShlBy(spare), lane, &[value])?;
            self.emit(Op::ShrBy(spare), lane, &[raised])
        } else {
            self.with_bits(Op::And, lane, value, ty.ones())
        }
    }

    fn shift(&mut self, op: Op, ty: Ty, value: Id, amount: Id) -> Legal {
        let (lane, mask) = (Ty::integer(self.lane_bytes, ty.is_signed()), u64::from(ty.bits() - 1));
        let shifted = if let Some(amount) = self.graph.literal(amount) {
            let amount = (amount & mask) as u32;
            let op = if op == Op::Shl { Op::ShlBy(amount) } else { Op::ShrBy(amount) };
            self.emit(op, lane, &[value])?
        } else {
            let amount = self.with_bits(Op::And, lane, amount, mask)?;
            self.emit(op, lane, &[value, amount])?
        };
        if op == Op::Shl { self.wrap(shifted, ty) } else { Ok(shifted) }
    }

    /// `value`, with a signalling NaN made quiet. Arithmetic never gives one.
    fn quieted(&mut self, ty: Ty, value: Id) -> Legal {
        use Op::*;
        let node = &self.graph[value];
        match node.op {
            Add | Sub | Mul | Div | MulAdd | Sqrt | MinOfQuiet | MaxOfQuiet if node.ty == ty => {
                Ok(value)
            }
            _ => self.emit(MaxOfQuiet, ty, &[value, value]),
        }
    }

    /// A float `Min` or `Max`: one instruction everywhere if an operand cannot be NaN.
    fn extreme(&mut self, op: Op, ty: Ty, [x, y]: [Id; 2], is_number: [bool; 2]) -> Legal {
        if self.supports(op, ty) {
            return self.emit(op, ty, &[x, y]);
        }
        let of_quiet = if op == Op::Min { Op::MinOfQuiet } else { Op::MaxOfQuiet };
        if self.supports(of_quiet, ty) {
            let x = if is_number[0] { x } else { self.quieted(ty, x)? };
            let y = if is_number[1] { y } else { self.quieted(ty, y)? };
            return self.emit(of_quiet, ty, &[x, y]);
        }
        let op = if op == Op::Min { Op::MinOrSecond } else { Op::MaxOrSecond };
        match is_number {
            [_, true] => self.emit(op, ty, &[x, y]),
            [true, _] => self.emit(op, ty, &[y, x]),
            _ => {
                let extreme = self.emit(op, ty, &[x, y])?;
                let is_nan = self.compare(Comparison::Ne, ty, y, y)?;
                self.emit(Op::Select, ty, &[is_nan, x, extreme])
            }
        }
    }
}
