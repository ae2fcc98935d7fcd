//! A `#[helper]` as its callers get it: a typed graph, written as text.
//!
//! Its own helpers are inlined, and its constants are only numbers here, so nothing in it can come to
//! mean something else where it is called.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;
use std::rc::Rc;

use proc_macro2::Ident;
use quote::{ToTokens, format_ident};
use syn::{Error, Path, PathArguments, PathSegment, Result};

use super::term::{Call, METHODS};
use crate::graph::lists::{Collect, MapEach};
use crate::graph::{self, Comparison, Graph, Id, Op, Reduction, Rounding, Ty};

/// Starts each text, since a caller may have another version of this crate.
const FORMAT: &str = "graph1";

#[derive(Clone)]
pub enum Helper {
    Function(Rc<HelperFunction>),
    /// A function of `kernels::math`, with its number of arguments.
    Method(Call, usize),
}

pub struct HelperFunction {
    pub graph: Graph,
    /// Each one's type and, if it is a `&mut`, its last value.
    pub parameters: Vec<(Ty, Option<Id>)>,
    /// Each with whether it is a row.
    pub results: Vec<(Id, bool)>,
    pub takes_rows: bool,
    pub may_panic: bool,
    /// As the limit on a body counts them.
    pub operations: usize,
}

/// The helpers that a body calls, as far as they have been fetched.
#[derive(Default)]
pub struct Helpers {
    pub fetched: Vec<(Path, String)>,
    /// The one to fetch before the body is read again.
    pub missing: RefCell<Option<Path>>,
}

impl Helpers {
    /// Returns the path without generic arguments too.
    pub fn get(&self, path: &Path) -> Result<(Path, Helper)> {
        let mut path = path.clone();
        path.segments.iter_mut().for_each(|segment| segment.arguments = PathArguments::None);
        let text = |path: &Path| path.to_token_stream().to_string();
        let Some((_, found)) = self.fetched.iter().find(|(known, _)| text(known) == text(&path))
        else {
            // A helper is fetched by calling the macro of its name, which cannot be a keyword or in a type.
            let is_keyword =
                |it: &PathSegment| ["self", "super", "crate"].iter().any(|word| it.ident == word);
            let names_no_macro = path.segments.iter().any(|it| it.ident == "Self")
                || path.segments.last().is_some_and(is_keyword);
            self.missing.replace((!names_no_macro).then(|| path.clone()));
            return Err(Error::new_spanned(path, "this is not a helper"));
        };
        let method = METHODS.iter().find(|it| it.0 == found).map(|it| Helper::Method(it.1, it.2));
        let message = "this helper is from a version of `kernels` that this one cannot read";
        match method.or_else(|| Some(Helper::Function(HelperFunction::parse(found)?.into()))) {
            Some(helper) => Ok((path, helper)),
            None => Err(Error::new_spanned(path, message)),
        }
    }
}

/// The associated constant, of the struct beside a helper, that holds one of its named constants.
pub fn constant_name(index: usize) -> Ident {
    format_ident!("__CONSTANT{index}")
}

impl HelperFunction {
    /// Lines of words: the facts, the parameters, the results, and then each node.
    pub fn text(&self) -> String {
        let Self { takes_rows, may_panic, operations, .. } = self;
        let mut text = format!("{FORMAT} {takes_rows} {may_panic} {operations}\n");
        for (ty, last) in &self.parameters {
            _ = write!(text, "{ty}={} ", last.map_or(String::new(), |id| id.0.to_string()));
        }
        let numbers = |ids: &[Id]| ids.iter().map(|id| format!(" {}", id.0)).collect::<String>();
        text.push('\n');
        for (id, is_row) in &self.results {
            _ = write!(text, "{}={is_row} ", id.0);
        }
        for node in (0..self.graph.len()).map(|at| &self.graph[Id(at)]) {
            _ = write!(text, "\n{} {}{}", name(node.op), node.ty, numbers(&node.args));
        }
        text
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.split('\n').map(str::split_whitespace);
        let facts = lines.next()?.collect_vec();
        let &[FORMAT, takes_rows, may_panic, operations] = &facts[..] else { return None };
        let id = |word: &str| word.parse().ok().map(Id);
        let parameter = |word: &str| {
            word.split_once('=').and_then(|(ty, last)| Some((Ty::named(ty)?, id(last))))
        };
        let parameters = lines.next()?.map(parameter).collect::<Option<_>>()?;
        let result = |word: &str| {
            word.split_once('=').and_then(|(at, is_row)| Some((id(at)?, is_row.parse().ok()?)))
        };
        let results = lines.next()?.map(result).collect::<Option<_>>()?;

        let (mut graph, ops): (_, HashMap<_, _>) =
            (Graph::default(), source_ops().map(|op| (name(op), op)).collect());
        for mut words in lines {
            let word = words.next()?;
            let op = match word.strip_suffix(')').and_then(|word| word.split_once('(')) {
                Some(("Input", at)) => Op::Input(at.parse().ok()?),
                Some(("Named", at)) => Op::Named(at.parse().ok()?),
                Some(("Literal", bits)) => Op::Literal(bits.parse().ok()?),
                _ => *ops.get(word)?,
            };
            graph.add(op, Ty::named(words.next()?)?, &words.map(id).collect::<Option<Vec<_>>>()?);
        }
        let (takes_rows, may_panic) = (takes_rows.parse().ok()?, may_panic.parse().ok()?);
        Some(Self {
            graph,
            parameters,
            results,
            takes_rows,
            may_panic,
            operations: operations.parse().ok()?,
        })
    }
}

fn name(op: Op) -> String {
    format!("{op:?}").replace(' ', "")
}

/// Those that the front end makes, other than leaves.
fn source_ops() -> impl Iterator<Item = Op> {
    use {Comparison::*, Op::*};
    let arithmetic = [Add, Sub, Mul, Div, MulAdd, Neg, Abs, Min, Max, CopySign, Sqrt];
    let others = [And, Or, Xor, Not, Shl, Shr, CountOnes, Select, Width];
    let reductions = [Reduction::Sum, Reduction::Max, Reduction::Min].map_each(Reduce);
    let exchanges = [graph::Exchange::Pairs, graph::Exchange::Halves].map_each(Exchange);
    let roundings = [Rounding::TiesEven, Rounding::Down, Rounding::TowardZero].map_each(Round);
    let typed = |ty| {
        [Cast(ty), Bitcast(ty), Compare(Eq, ty), Compare(Ne, ty), Compare(Lt, ty), Compare(Le, ty)]
    };
    arithmetic
        .into_iter()
        .chain(others)
        .chain(roundings)
        .chain(reductions)
        .chain(exchanges)
        .chain(Ty::NUMBERS.into_iter().flat_map(typed))
}
