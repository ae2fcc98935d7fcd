//! Unpacks a segment's stored words into the bytes that a target's multiplications take.

use super::form::{Form, Meaning, WORDS};
use crate::graph::{Graph, Id, Op, Ty};

/// The input that holds a table of values, repeated in each 16 bytes. Input `i` is stored word `i`.
pub const TABLE: usize = WORDS;

/// What a segment's codes become. Each operand is a byte: a weight's integer plus `bias`.
#[derive(Clone, PartialEq)]
pub struct Codes {
    pub graph: Graph,
    /// For each word: one register of operands, or two of their parts.
    pub words: Vec<Vec<Id>>,
    pub bias: i32,
    /// The largest magnitude of an operand.
    pub greatest: i32,
    pub table: Option<[u8; 16]>,
}

impl Codes {
    pub fn unsigned(form: &Form) -> Self {
        match &form.meaning {
            Meaning::Offset(zero) if form.flipped_bits() == 0 => Self::as_stored(form, *zero),
            Meaning::Offset(zero) => Self::as_stored(form, *zero)
                .map(|graph, word| vec![with_bytes(graph, Op::Xor, word, form.flipped_bits())]),
            Meaning::Table(values) => {
                let least = values.iter().min().map_or(0, |&least| i32::from(least));
                Self::looked_up(form, values, -least)
            }
        }
    }

    pub fn signed(form: &Form) -> Self {
        match &form.meaning {
            Meaning::Offset(zero) if form.flipped_bits() == 0 => Self::as_stored(form, *zero),
            Meaning::Offset(zero) => Self { greatest: 128, ..Self::as_stored(form, zero - 128) },
            Meaning::Table(values) => Self::looked_up(form, values, 0),
        }
    }

    /// Follows each signed operand by its magnitude.
    pub fn with_magnitudes(self) -> Self {
        self.map(|graph, word| vec![word, graph.add(Op::Abs, Ty::I8, &[word])])
    }

    /// Halves each operand, for a multiplication that whole bytes would saturate.
    pub fn in_nibbles(self) -> Self {
        Self { greatest: 0xf, ..self }
            .map(|graph, word| vec![bit_field(graph, word, 0, 0xf), bit_field(graph, word, 4, 0xf)])
    }

    pub fn operands(&self) -> Vec<Id> {
        self.words.concat()
    }

    fn as_stored(form: &Form, bias: i32) -> Self {
        let (mut graph, mut words) = (Graph::default(), vec![Vec::new(); WORDS]);
        for piece in form.pieces() {
            let stored = graph.add(Op::Input(piece.stored), Ty::U32, &[]);
            let bits = bit_field(&mut graph, stored, piece.shift, piece.mask);
            let word = &mut words[piece.word];
            *word = vec![word.pop().map_or(bits, |rest| graph.add(Op::Or, Ty::U32, &[rest, bits]))];
        }
        Self { graph, words, bias, greatest: (1 << form.bits) - 1, table: None }
    }

    fn looked_up(form: &Form, values: &[i8], bias: i32) -> Self {
        let operands = || values.iter().map(|&value| i32::from(value) + bias);
        let mut table = [0; 16];
        table.iter_mut().zip(operands()).for_each(|(byte, operand)| *byte = operand as u8);
        let greatest = operands().map(i32::abs).max().unwrap_or(0);
        Self { greatest, table: Some(table), ..Self::as_stored(form, bias) }.map(|graph, word| {
            let table = graph.add(Op::Input(TABLE), Ty::U8, &[]);
            vec![graph.add(Op::Lookup, Ty::U8, &[table, word])]
        })
    }

    fn map(mut self, rule: impl Fn(&mut Graph, Id) -> Vec<Id>) -> Self {
        self.words.iter_mut().for_each(|word| *word = rule(&mut self.graph, word[0]));
        self
    }
}

/// x86 shifts no single bytes, but the mask drops whatever comes in from a neighbour.
fn bit_field(graph: &mut Graph, word: Id, shift: u32, mask: u8) -> Id {
    let shifted = if shift == 0 { word } else { graph.add(Op::ShrBy(shift), Ty::U32, &[word]) };
    if mask == u8::MAX { shifted } else { with_bytes(graph, Op::And, shifted, mask) }
}

fn with_bytes(graph: &mut Graph, op: Op, word: Id, byte: u8) -> Id {
    let bytes = graph.bits(Ty::U32, u32::from_ne_bytes([byte; 4]).into());
    graph.add(op, Ty::U32, &[word, bytes])
}
