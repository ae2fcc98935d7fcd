//! Schedules: each lays one kind of routine out as loops and unrolled steps, for any target.

pub mod blocks;
pub mod dot;
pub mod elementwise;
pub mod fixed;
pub mod idiom;
mod idle;
pub mod lookup;
pub mod pack;
mod pieces;
pub mod rows;
pub mod shallow;
pub mod step;
pub mod tile;

use crate::ir::{Address, Builder, IntOp, Reg};

const CACHE_LINE: usize = 64;

/// A `#[repr(C)]` struct of the runtime's, all of 8-byte fields, through which a routine takes
/// its arguments. Each expansion has rustc confirm the offsets.
pub struct Layout {
    pub name: &'static str,
    pub fields: &'static [&'static str],
}

impl Layout {
    /// The addresses of the fields, by name, of the struct at `base`.
    pub fn at(&'static self, base: Reg) -> impl Fn(&str) -> Address + Copy {
        move |name| {
            let position = self.fields.iter().position(|&field| field == name);
            base.at(8 * position.unwrap_or_else(|| panic!("{} has no field {name}", self.name)))
        }
    }
}

/// Addresses lines a run-time stride apart, with the same few registers however many they are.
#[derive(Clone, Copy)]
struct Lines {
    stride: Reg,
    /// The distance between groups of as many lines as one base register can address.
    group_stride: Reg,
    group: usize,
}

impl Lines {
    fn new(b: &mut Builder, stride: Address, count: usize) -> Self {
        let group = usize::from(b.target().backend().largest_index_scale()).min(2) + 1;
        let stride = b.scalar(stride);
        let mut group_stride = stride;
        if count > group {
            for _ in 1..group {
                group_stride = b.int(IntOp::Add, group_stride, stride);
            }
        }
        Self { stride, group_stride, group }
    }

    /// Gives the address of each line from `first` in turn.
    fn walk(self, first: Reg) -> impl FnMut(&mut Builder) -> Address {
        let (mut base, mut line) = (first, 0);
        move |b| {
            if line == self.group {
                (base, line) = (b.int(IntOp::Add, base, self.group_stride), 0);
            }
            line += 1;
            if line == 1 { base.at(0) } else { base.indexed(self.stride, line as u8 - 1) }
        }
    }
}
