//! Streams of random indices.

use clap::ValueEnum;

/// How often each row comes up.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Distribution {
    /// All alike.
    Uniform,
    /// In inverse proportion to its rank, with the ranks scattered over the table.
    Zipf,
}

/// Batches of indices, which repeat only after they have touched more than any cache holds.
pub struct IndexStream {
    indices: Vec<i64>,
    batch: usize,
    next: usize,
}

impl IndexStream {
    /// `batches` batches of `batch` indices below `rows`.
    pub fn new(distribution: Distribution, rows: usize, batch: usize, batches: usize) -> Self {
        const LARGE_PRIME: u64 = 2_654_435_761;
        let mut random = fastrand::Rng::with_seed(1);
        let draw = |_| match distribution {
            Distribution::Uniform => random.usize(..rows) as i64,
            Distribution::Zipf => {
                let rank = (rows as f64 + 1.0).powf(random.f64()) as u64;
                (rank * LARGE_PRIME % rows as u64) as i64
            }
        };
        Self { indices: (0..batch * batches).map(draw).collect(), batch, next: 0 }
    }

    /// The next batch.
    pub fn batch(&mut self) -> &[i64] {
        let first = self.next;
        self.next = (first + self.batch) % self.indices.len();
        &self.indices[first..][..self.batch]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zipf_favours_a_few_rows_and_uniform_none() {
        let most_frequent = |distribution| {
            let mut counts = [0; 1000];
            let mut stream = IndexStream::new(distribution, 1000, 10_000, 1);
            stream.batch().iter().for_each(|&index| counts[index as usize] += 1);
            counts.into_iter().max().unwrap()
        };
        assert!((900..1100).contains(&most_frequent(Distribution::Zipf)));
        assert!(most_frequent(Distribution::Uniform) < 30);
    }
}
