//! A continuous bag of words with negative sampling: two embedding layers and a dot product.

use fastrand::Rng;
use kernels::{Adagrad, Error, Gemm, HugePages, MatMut, MatRef, Rows};

use crate::corpus::{Batch, CANDIDATES};

const WIDTH: usize = 64;
const RATE: f32 = 0.1;

/// A table with the state of its optimiser.
struct Embedding {
    vectors: HugePages<f32>,
    squares: Vec<f32>,
}

impl Embedding {
    fn new(words: usize, element: impl FnMut(usize) -> f32) -> Result<Self, Error> {
        Ok(Self { vectors: HugePages::from_fn(words * WIDTH, element)?, squares: vec![0.0; words] })
    }

    fn lookup(&self, rows: Rows<i32>, bags: usize) -> Result<Vec<f32>, Error> {
        let mut pooled = vec![0.0; bags * WIDTH];
        rows.lookup(&self.vectors, &mut pooled)?;
        Ok(pooled)
    }

    fn descend(&mut self, rows: Rows<i32>, grads: &[f32]) -> Result<(), Error> {
        Adagrad::rowwise(RATE).eps(1e-6).apply(rows, &mut self.vectors, &mut self.squares, grads)
    }
}

pub struct Model {
    contexts: Embedding,
    candidates: Embedding,
}

/// What the model makes of a batch.
struct Guess {
    /// Each example's mean context vector.
    hidden: Vec<f32>,
    /// For each candidate, its probability of being the true word, less 1 if it is.
    errors: Vec<f32>,
}

fn context_rows(batch: &Batch) -> Rows<'_, i32> {
    Rows::new(&batch.contexts, WIDTH).bags(&batch.offsets).mean()
}

fn dot(x: &[f32], y: &[f32]) -> f32 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

impl Model {
    pub fn new(words: usize, random: &mut Rng) -> Result<Self, Error> {
        let contexts = Embedding::new(words, |_| (random.f32() - 0.5) / WIDTH as f32)?;
        Ok(Self { contexts, candidates: Embedding::new(words, |_| 0.0)? })
    }

    fn guess(&self, batch: &Batch) -> Result<Guess, Error> {
        let hidden = self.contexts.lookup(context_rows(batch), batch.offsets.len() - 1)?;
        let error = |(at, &word): (usize, &i32)| {
            let vector = &self.candidates.vectors[word as usize * WIDTH..][..WIDTH];
            let score = dot(&hidden[at / CANDIDATES * WIDTH..], vector);
            1.0 / (1.0 + (-score).exp()) - f32::from(at % CANDIDATES == 0)
        };
        let errors = batch.candidates.iter().enumerate().map(error).collect();
        Ok(Guess { hidden, errors })
    }

    /// The mean cross-entropy of an example.
    pub fn loss(&self, batch: &Batch) -> Result<f64, Error> {
        let errors = self.guess(batch)?.errors;
        let surprise = |error: &f32| -f64::from(1.0 - error.abs()).max(1e-7).ln();
        Ok(errors.iter().map(surprise).sum::<f64>() / (errors.len() / CANDIDATES) as f64)
    }

    pub fn train(&mut self, batch: &Batch) -> Result<(), Error> {
        let Guess { hidden, errors } = self.guess(batch)?;
        // Weighted by their errors, an example's candidates pool into the gradient of its hidden
        // vector, and that vector is the gradient of each of them.
        let offsets: Vec<i32> = (0..=errors.len() as i32).step_by(CANDIDATES).collect();
        let candidates = Rows::new(&batch.candidates, WIDTH).bags(&offsets).weights(&errors);
        let hidden_grads = self.candidates.lookup(candidates, offsets.len() - 1)?;
        self.candidates.descend(candidates, &hidden)?;
        self.contexts.descend(context_rows(batch), &hidden_grads)
    }

    /// For each query, the `count` other words at the least angle from it.
    pub fn nearest(&self, queries: &[i32], count: usize) -> Result<Vec<Vec<i32>>, Error> {
        let (vectors, words) = (&self.contexts.vectors, self.contexts.squares.len());
        let wanted = self.contexts.lookup(Rows::new(queries, WIDTH), queries.len())?;
        let mut products = vec![0.0; queries.len() * words];
        let a = MatRef::row_major(&wanted, queries.len(), WIDTH)?;
        let b = MatRef::row_major(vectors, words, WIDTH)?.t();
        Gemm::new(a, b).run(MatMut::row_major(&mut products, queries.len(), words)?)?;

        let norms: Vec<f32> = vectors.chunks(WIDTH).map(|row| dot(row, row).sqrt()).collect();
        let nearest = |(&query, products): (&i32, &[f32])| {
            let closeness = |&word: &i32| products[word as usize] / norms[word as usize];
            let mut others: Vec<i32> = (0..words as i32).filter(|&word| word != query).collect();
            others.sort_by(|x, y| closeness(y).total_cmp(&closeness(x)));
            others.truncate(count);
            others
        };
        Ok(queries.iter().zip(products.chunks(words)).map(nearest).collect())
    }
}
