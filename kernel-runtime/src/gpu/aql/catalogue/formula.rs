//! Compiles a name, through the formulas that it refers to, into postfix steps over counters.
//!
//! ```text
//! sum       = product (("+" | "-") product)*
//! product   = factor (("*" | "/") factor)*
//! factor    = number | "-" factor | "(" sum ")" | reference | constant
//!           | "reduce(" sum "," ("sum" | "avr" | "min" | "max") ")"
//!           | "accumulate(" reference "," ("LOW_RES" | "HIGH_RES") ")"
//! reference = name ("[" instance "]")?
//! ```

use super::{Catalogue, Counter, Definition, Metric};
use crate::gpu::aql::Gpu;
use crate::gpu::aql::error::{Error, Result};

/// Bounds the recursion, through parentheses and derived names alike.
const MAX_DEPTH: usize = 64;
/// Bounds the text compiled, which a few formulas can double again and again.
const MAX_EXPANDED_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Copy, Debug)]
pub enum Reduction {
    Sum,
    Mean,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Number(f64),
    /// An index into the metric's counters.
    Counter(usize),
    Binary(Operator),
    Reduce(Reduction),
}

pub fn compile(catalogue: &Catalogue, request: &str) -> Result<Metric> {
    let mut text = Cursor { owner: request, rest: request };
    let (name, instance) = text.reference()?;
    text.end()?;

    let description = catalogue.entry(name)?.description.clone();
    let (counters, steps) = (Vec::new(), Vec::new());
    let metric = Metric { gpu: catalogue.gpu, name: request.into(), description, counters, steps };
    let mut compiler = Compiler { catalogue, metric, open: Vec::new(), depth: 0, bytes: 0 };
    compiler.expand(name, instance)?;
    Ok(compiler.metric)
}

/// The properties of the GPU that AMD's formulas name.
fn constant(gpu: Gpu, name: &str) -> Option<f64> {
    let (topology, generation) = (gpu.topology(), gpu.chip.generation);
    Some(f64::from(match name {
        "array_count" => topology.arrays(),
        "simd_arrays_per_engine" => topology.arrays_per_engine(),
        "simd_count" => topology.compute_units() * generation.simds_per_unit,
        "simd_per_cu" => generation.simds_per_unit,
        "wave_front_size" => generation.wave_size,
        // Not rounded: older catalogues multiply it back to count the compute units.
        "cu_per_simd_array" => {
            return Some(f64::from(topology.compute_units()) / f64::from(topology.arrays()));
        }
        _ => return None,
    }))
}

struct Compiler<'a> {
    catalogue: &'a Catalogue,
    metric: Metric,
    /// The derived names being expanded, outermost first.
    open: Vec<&'a str>,
    depth: usize,
    bytes: usize,
}

impl<'a> Compiler<'a> {
    fn emit(&mut self, step: Step) {
        self.metric.steps.push(step);
    }

    fn emit_counter(&mut self, counter: Counter) {
        let counters = &mut self.metric.counters;
        let index = counters.iter().position(|known| *known == counter).unwrap_or_else(|| {
            counters.push(counter);
            counters.len() - 1
        });
        self.emit(Step::Counter(index));
    }

    fn refuse<T>(&self, reason: String) -> Result<T> {
        Err(Error::metric(&self.metric.name, reason))
    }

    fn expand(&mut self, name: &'a str, instance: Option<u32>) -> Result<()> {
        let definition = &self.catalogue.entry(name)?.definition;
        let (Definition::Derived { formula }, None) = (definition, instance) else {
            return self.counter(name, instance).map(|counter| self.emit_counter(counter));
        };
        if self.open.contains(&name) {
            return self.refuse(format!("it is circular: {} -> {name}", self.open.join(" -> ")));
        }
        self.bytes += formula.len();
        if self.bytes > MAX_EXPANDED_BYTES {
            return self.refuse(format!("it expands to more than {MAX_EXPANDED_BYTES} bytes"));
        }
        self.open.push(name);
        let mut text = Cursor { owner: name, rest: formula };
        self.sum(&mut text)?;
        self.open.pop();
        text.end()
    }

    fn counter(&self, name: &str, instance: Option<u32>) -> Result<Counter> {
        match &self.catalogue.entry(name)?.definition {
            Definition::Basic { block, event } => {
                Counter::new(self.metric.gpu, name, block, *event, instance)
            }
            Definition::Derived { .. } => self.refuse(format!(
                "`{name}` is derived, but only a hardware counter has instances or accumulates"
            )),
        }
    }

    fn sum(&mut self, text: &mut Cursor<'a>) -> Result<()> {
        self.chain(text, [('+', Operator::Add), ('-', Operator::Subtract)], Self::product)
    }

    fn product(&mut self, text: &mut Cursor<'a>) -> Result<()> {
        self.chain(text, [('*', Operator::Multiply), ('/', Operator::Divide)], Self::factor)
    }

    /// Operands joined by operators of one precedence, from the left.
    fn chain(
        &mut self,
        text: &mut Cursor<'a>,
        operators: [(char, Operator); 2],
        operand: fn(&mut Self, &mut Cursor<'a>) -> Result<()>,
    ) -> Result<()> {
        operand(self, text)?;
        while let Some((_, operator)) = operators.into_iter().find(|&(sign, _)| text.eat(sign)) {
            operand(self, text)?;
            self.emit(Step::Binary(operator));
        }
        Ok(())
    }

    fn factor(&mut self, text: &mut Cursor<'a>) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return self.refuse(format!("its formulas nest more than {MAX_DEPTH} deep"));
        }
        if text.eat('(') {
            self.sum(text)?;
            text.expect(')')?;
        } else if text.eat('-') {
            self.emit(Step::Number(0.0));
            self.factor(text)?;
            self.emit(Step::Binary(Operator::Subtract));
        } else if let Some(number) = text.number() {
            self.emit(Step::Number(number));
        } else {
            match text.reference()? {
                (function, None) if text.eat('(') => self.call(function, text)?,
                (name, None) if !self.catalogue.entries.contains_key(name) => {
                    let Some(value) = constant(self.metric.gpu, name) else {
                        return self.refuse(format!("it refers to `{name}`, which is not defined"));
                    };
                    self.emit(Step::Number(value));
                }
                (name, instance) => self.expand(name, instance)?,
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn call(&mut self, function: &str, text: &mut Cursor<'a>) -> Result<()> {
        match function {
            "reduce" => {
                use Reduction::*;
                self.sum(text)?;
                let choices = [("sum", Sum), ("avr", Mean), ("min", Min), ("max", Max)];
                let (_, reduction) = text.last_argument(&choices)?;
                self.emit(Step::Reduce(reduction));
            }
            "accumulate" => {
                let (name, instance) = text.reference()?;
                let chip = self.metric.gpu.chip;
                let choices =
                    [("LOW_RES", chip.accumulate_low_res), ("HIGH_RES", chip.accumulate_high_res)];
                let (resolution, event) = text.last_argument(&choices)?;
                match self.counter(name, instance)?.accumulated(event, resolution) {
                    Some(counter) => self.emit_counter(counter),
                    None => return self.refuse(format!("only SQ accumulates, not `{name}`")),
                }
            }
            _ => return self.refuse(format!("`{function}` is neither reduce nor accumulate")),
        }
        Ok(())
    }
}

/// The unread part of a formula or a request.
struct Cursor<'a> {
    /// The metric whose text this is.
    owner: &'a str,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    fn eat(&mut self, sign: char) -> bool {
        let after = self.rest.trim_start().strip_prefix(sign);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    /// Consumes the next name or number, if `accept` takes it.
    fn word<T>(&mut self, accept: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let text = self.rest.trim_start();
        let mut length = word_length(text);
        // A sign ends a word, unless it is that of an exponent, as in `1e-3`.
        if let Some(exponent) = text[length..].strip_prefix(['+', '-']) {
            let with_exponent = length + 1 + word_length(exponent);
            if length > 0 && text[..with_exponent].parse::<f64>().is_ok() {
                length = with_exponent;
            }
        }
        let (word, rest) = text.split_at(length);
        accept(word).inspect(|_| self.rest = rest)
    }

    fn number(&mut self) -> Option<f64> {
        self.word(|word| word.parse().ok().filter(|number: &f64| number.is_finite()))
    }

    fn reference(&mut self) -> Result<(&'a str, Option<u32>)> {
        let name = self.word(|word| (!word.is_empty()).then_some(word));
        let name = name.ok_or_else(|| self.expected("a name"))?;
        if !self.eat('[') {
            return Ok((name, None));
        }
        let instance = self.word(|word| word.parse().ok());
        let instance = instance.ok_or_else(|| self.expected("an instance number"))?;
        self.expect(']')?;
        Ok((name, Some(instance)))
    }

    /// Reads `, keyword)`.
    fn last_argument<T: Copy>(&mut self, choices: &[(&'a str, T)]) -> Result<(&'a str, T)> {
        self.expect(',')?;
        let Some(&choice) = self.word(|word| choices.iter().find(|choice| choice.0 == word)) else {
            let keywords: Vec<_> = choices.iter().map(|choice| choice.0).collect();
            return Err(self.expected(&keywords.join(" or ")));
        };
        self.expect(')')?;
        Ok(choice)
    }

    fn expect(&mut self, sign: char) -> Result<()> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    fn end(&self) -> Result<()> {
        if self.rest.trim().is_empty() { Ok(()) } else { Err(self.expected("nothing more")) }
    }

    fn expected(&self, what: &str) -> Error {
        let reason = match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{rest:.40}`"),
        };
        Error::metric(self.owner, reason)
    }
}

fn word_length(text: &str) -> usize {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
    text.find(|c| !in_word(c)).unwrap_or(text.len())
}
