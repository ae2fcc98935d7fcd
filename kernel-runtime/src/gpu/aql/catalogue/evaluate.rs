//! Computes a metric from samples.

use super::formula::{Operator, Reduction, Step};
use super::{Counter, Metric};
use crate::gpu::aql::Samples;
use crate::gpu::aql::error::{Error, Result};
use crate::gpu::aql::topology::Site;

/// One number, or one for each place that a counter has a value.
struct Values {
    /// The instance, and where it is. A single number has none, and combines with anything.
    places: Vec<(u32, Site)>,
    numbers: Vec<f64>,
}

impl Values {
    fn single(number: f64) -> Self {
        Self { places: Vec::new(), numbers: vec![number] }
    }

    fn combine(self, operator: Operator, other: Self) -> Option<Self> {
        let apply = |a: f64, b: f64| match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide if b == 0.0 => 0.0,
            Operator::Divide => a / b,
        };
        let (places, numbers) = match (&self.numbers[..], &other.numbers[..]) {
            (all, &[b]) => (self.places, all.iter().map(|&a| apply(a, b)).collect()),
            (&[a], all) => (other.places, all.iter().map(|&b| apply(a, b)).collect()),
            (left, right) if self.places == other.places => {
                (self.places, left.iter().zip(right).map(|(&a, &b)| apply(a, b)).collect())
            }
            _ => return None,
        };
        Some(Self { places, numbers })
    }

    fn reduce(self, reduction: Reduction) -> Self {
        let numbers = self.numbers.iter().copied();
        Self::single(match reduction {
            Reduction::Sum => numbers.sum(),
            Reduction::Mean => numbers.sum::<f64>() / self.numbers.len() as f64,
            Reduction::Min => numbers.fold(f64::INFINITY, f64::min),
            Reduction::Max => numbers.fold(f64::NEG_INFINITY, f64::max),
        })
    }
}

impl Metric {
    /// Its value: one number if the formula reduces its counters, else one for each place that
    /// they are counted, ordered by instance, XCC, engine and workgroup processor.
    ///
    /// Division by zero gives zero, as in ROCm's profiler.
    pub fn evaluate(&self, samples: &Samples) -> Result<Vec<f64>> {
        const BALANCED: &str = "a compiled formula has an operand for every operator";
        samples.gpu().check_same(self.gpu)?;
        let mut stack: Vec<Values> = Vec::new();
        for &step in &self.steps {
            let values = match step {
                Step::Number(number) => Values::single(number),
                Step::Counter(index) => self.load(&self.counters[index], samples)?,
                Step::Reduce(reduction) => stack.pop().expect(BALANCED).reduce(reduction),
                Step::Binary(operator) => {
                    let (right, left) = stack.pop().zip(stack.pop()).expect(BALANCED);
                    let reason = "it combines counters from different places; reduce them first";
                    left.combine(operator, right)
                        .ok_or_else(|| Error::metric(&self.name, reason))?
                }
            };
            stack.push(values);
        }
        Ok(stack.pop().expect(BALANCED).numbers)
    }

    fn load(&self, counter: &Counter, samples: &Samples) -> Result<Values> {
        if counter.events().any(|event| samples.of(event).next().is_none()) {
            return Err(self.not_collected(counter));
        }
        let (places, numbers) = counter
            .events()
            .flat_map(|event| samples.of(event))
            .map(|s| ((s.event().instance(), s.site()), s.value() as f64))
            .unzip();
        Ok(Values { places, numbers })
    }
}
