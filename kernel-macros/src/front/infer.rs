//! Type inference by unification: enough of rustc's to give literals and constants its types.

use std::fmt;

use crate::graph::Ty;

/// A type that may not be known yet.
#[derive(Clone, Copy)]
pub struct Var(usize);

/// What is known about a type.
#[derive(Clone, Copy, PartialEq)]
pub enum Known {
    Nothing,
    Integer,
    Float,
    Exactly(Ty),
}

#[derive(Default)]
pub struct Types {
    parents: Vec<usize>,
    known: Vec<Known>,
}

impl Types {
    pub fn fresh(&mut self, known: Known) -> Var {
        self.parents.push(self.parents.len());
        self.known.push(known);
        Var(self.parents.len() - 1)
    }

    /// The same for variables that are one type.
    pub fn root(&self, Var(mut at): Var) -> usize {
        while self.parents[at] != at {
            at = self.parents[at];
        }
        at
    }

    pub fn known(&self, var: Var) -> Known {
        self.known[self.root(var)]
    }

    pub fn are_one(&self, first: Var, second: Var) -> bool {
        self.root(first) == self.root(second)
    }

    /// Makes two types one, or says how they differ.
    pub fn unify(&mut self, expected: Var, found: Var) -> Result<(), String> {
        let (first, second) = (self.known(expected), self.known(found));
        let both = match (first, second) {
            _ if first.admits(second) => second,
            _ if second.admits(first) => first,
            (Known::Exactly(ty), Known::Integer) if ty.is_float() => {
                return Err(format!("expected {first}, found {second}; write it as in `2.0`"));
            }
            _ => return Err(format!("expected {first}, found {second}; convert it with `as`")),
        };
        let (root, other) = (self.root(expected), self.root(found));
        self.parents[other] = root;
        self.known[root] = both;
        Ok(())
    }

    /// The type, with Rust's defaults for literals.
    pub fn resolve(&self, var: Var) -> Ty {
        match self.known(var) {
            Known::Nothing | Known::Integer => Ty::I32,
            Known::Float => Ty::F64,
            Known::Exactly(ty) => ty,
        }
    }
}

impl Known {
    fn admits(self, other: Known) -> bool {
        match (self, other) {
            (Known::Nothing, _) => true,
            (Known::Integer, Known::Exactly(ty)) => ty.is_integer(),
            (Known::Float, Known::Exactly(ty)) => ty.is_float() && !ty.is_half(),
            _ => self == other,
        }
    }
}

impl fmt::Display for Known {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Known::Nothing => f.write_str("a constant"),
            Known::Integer => f.write_str("an integer"),
            Known::Float => f.write_str("a float"),
            Known::Exactly(ty) => write!(f, "`{ty}`"),
        }
    }
}
