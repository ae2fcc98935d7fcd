//! A body as straight-line terms: names are resolved and branches are selects, but the types
//! may be open and the operations are still those of the source.

use std::collections::HashSet;
use std::rc::Rc;

use proc_macro2::TokenStream;
use syn::{Expr, Path};

use super::NamedType;
use super::helper::HelperFunction;
use super::infer::{Types, Var};
use crate::graph::elementary::Elementary;
use crate::graph::lists::Collect;
use crate::graph::{Exchange, Id, Reduction};

pub type TermId = usize;

pub struct Term {
    pub kind: Kind,
    pub args: Vec<TermId>,
    pub ty: Var,
    /// Whether it is a `Row` or a `Mask`, of which `ty` is the element.
    pub is_row: bool,
    /// The `map`s on whose element it depends, as a bit for each depth of call.
    pub maps: u32,
    /// Whether it is a `&mut` parameter itself, and not the value behind it.
    pub is_borrow: bool,
    /// As it was written, if rustc can evaluate it.
    pub constant: Option<Expr>,
    /// The first and last tokens, for errors.
    pub source: TokenStream,
}

pub enum Kind {
    Input(usize),
    /// A variable where it is read, so that an error points there.
    Use,
    /// Decimal digits, with their sign.
    Number(String),
    Bool(bool),
    Named(Expr),
    /// `as`.
    Cast,
    /// `from`, `to_f32` or `from_f32`.
    Convert,
    /// A number as an index: a `u32`, which is very large if the number is negative.
    Position,
    Call(Call),
    /// One of the values that a helper computes from these arguments.
    Helper {
        function: Rc<HelperFunction>,
        path: Path,
        node: Id,
    },
}

/// An operator or a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Not,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Select,
    WrappingAdd,
    WrappingSub,
    /// With an operand of the other signedness.
    WrappingAddMixed,
    WrappingSubMixed,
    WrappingMul,
    WrappingPow,
    WrappingNeg,
    WrappingAbs,
    WrappingShl,
    WrappingShr,
    MulAdd,
    Min,
    Max,
    Clamp,
    Abs,
    AbsDiff,
    Signum,
    CopySign,
    Floor,
    Ceil,
    Trunc,
    Round,
    RoundTiesEven,
    Sqrt,
    Recip,
    Powi,
    Powf,
    IsNan,
    IsFinite,
    ToBits,
    FromBits,
    SaturatingAdd,
    SaturatingSub,
    Elementary(Elementary),
    CountOnes,
    Reduce(Reduction),
    Mean,
    Len,
    Exchange(Exchange),
}

impl Call {
    /// Whether it makes one number of a row.
    pub fn reduces(self) -> bool {
        matches!(self, Call::Reduce(_) | Call::Mean | Call::Len)
    }

    pub fn compares(self) -> bool {
        matches!(self, Call::Eq | Call::Ne | Call::Lt | Call::Le | Call::Gt | Call::Ge)
    }
}

/// Each method's name, and its number of operands with the receiver.
pub const METHODS: &[(&str, Call, usize)] = &[
    ("mul_add", Call::MulAdd, 3),
    ("min", Call::Min, 2),
    ("max", Call::Max, 2),
    ("clamp", Call::Clamp, 3),
    ("abs", Call::Abs, 1),
    ("abs_diff", Call::AbsDiff, 2),
    ("signum", Call::Signum, 1),
    ("copysign", Call::CopySign, 2),
    ("floor", Call::Floor, 1),
    ("round_ties_even", Call::RoundTiesEven, 1),
    ("sqrt", Call::Sqrt, 1),
    ("exp", Call::Elementary(Elementary::Exp), 1),
    ("ln", Call::Elementary(Elementary::Ln), 1),
    ("tanh", Call::Elementary(Elementary::Tanh), 1),
    ("erf", Call::Elementary(Elementary::Erf), 1),
    ("exp2", Call::Elementary(Elementary::Exp2), 1),
    ("exp_m1", Call::Elementary(Elementary::ExpM1), 1),
    ("ln_1p", Call::Elementary(Elementary::Ln1p), 1),
    ("sin", Call::Elementary(Elementary::Sin), 1),
    ("cos", Call::Elementary(Elementary::Cos), 1),
    ("powi", Call::Powi, 2),
    ("powf", Call::Powf, 2),
    ("recip", Call::Recip, 1),
    ("ceil", Call::Ceil, 1),
    ("trunc", Call::Trunc, 1),
    ("round", Call::Round, 1),
    ("is_nan", Call::IsNan, 1),
    ("is_finite", Call::IsFinite, 1),
    ("to_bits", Call::ToBits, 1),
    ("saturating_add", Call::SaturatingAdd, 2),
    ("saturating_sub", Call::SaturatingSub, 2),
    ("count_ones", Call::CountOnes, 1),
    ("wrapping_add", Call::WrappingAdd, 2),
    ("wrapping_sub", Call::WrappingSub, 2),
    ("wrapping_add_signed", Call::WrappingAddMixed, 2),
    ("wrapping_add_unsigned", Call::WrappingAddMixed, 2),
    ("wrapping_sub_signed", Call::WrappingSubMixed, 2),
    ("wrapping_sub_unsigned", Call::WrappingSubMixed, 2),
    ("wrapping_mul", Call::WrappingMul, 2),
    ("wrapping_pow", Call::WrappingPow, 2),
    ("wrapping_neg", Call::WrappingNeg, 1),
    ("wrapping_abs", Call::WrappingAbs, 1),
    ("wrapping_shl", Call::WrappingShl, 2),
    ("wrapping_shr", Call::WrappingShr, 2),
];

pub const ROW_METHODS: &[(&str, Call, usize)] = &[
    ("sum", Call::Reduce(Reduction::Sum), 1),
    ("mean", Call::Mean, 1),
    ("reduce_max", Call::Reduce(Reduction::Max), 1),
    ("reduce_min", Call::Reduce(Reduction::Min), 1),
    ("len", Call::Len, 1),
    ("swap_pairs", Call::Exchange(Exchange::Pairs), 1),
    ("swap_halves", Call::Exchange(Exchange::Halves), 1),
    ("eq", Call::Eq, 2),
    ("ne", Call::Ne, 2),
    ("lt", Call::Lt, 2),
    ("le", Call::Le, 2),
    ("gt", Call::Gt, 2),
    ("ge", Call::Ge, 2),
    ("select", Call::Select, 3),
];

pub struct Body {
    pub terms: Vec<Term>,
    pub types: Types,
    /// Each type that is written, with the variable that it sets.
    pub written: Vec<(Var, NamedType)>,
    pub results: Vec<TermId>,
    pub finals: Vec<TermId>,
    pub operations: usize,
}

impl Body {
    /// The written types, once each, without those of values that nothing uses.
    pub fn take_named_types(&mut self) -> Vec<NamedType> {
        let mut is_used = vec![false; self.terms.len()];
        self.results.iter().chain(&self.finals).for_each(|&root| is_used[root] = true);
        let mut used_types = HashSet::new();
        for (at, term) in self.terms.iter().enumerate().rev() {
            if is_used[at] {
                used_types.insert(self.types.root(term.ty));
                term.args.iter().for_each(|&arg| is_used[arg] = true);
            }
        }
        let mut seen = HashSet::new();
        let written = self.written.drain(..);
        let used = written.filter(|(var, _)| used_types.contains(&self.types.root(*var)));
        used.map(|(_, named)| named)
            .filter(|named| seen.insert(named.tokens.to_string()))
            .collect_vec()
    }
}
