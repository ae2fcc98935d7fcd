use kernels::{Row, adagrad_kernel};

#[adagrad_kernel(block_size = [64, 0])]
fn zero(w: &mut Row) {}

#[adagrad_kernel(block_size = [64, 32, 64])]
fn repeated(w: &mut Row) {}

#[adagrad_kernel(block_sizes = [64])]
fn misspelt(w: &mut Row) {}

#[adagrad_kernel(prefetch = -1)]
fn backwards(w: &mut Row) {}

#[adagrad_kernel(block_size = 16)]
#[adagrad_kernel(block_size = 32)]
fn stacked(w: &mut Row) {}

#[adagrad_kernel(isa = ["avx"])]
fn unfusable(w: &mut Row, g: Row) {
    *w = g.mul_add(g, *w);
}

fn main() {}
