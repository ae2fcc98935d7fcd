//! Turns text into numbered words, and passages of them into batches of examples.

use std::collections::HashMap;

use fastrand::Rng;

/// A rarer word gets no vector.
const FEWEST_USES: usize = 5;
/// A line is a passage, and a longer one is cut into several.
const LONGEST_PASSAGE: usize = 32;
/// The share of passages that is held out, and a bound on their number.
const HELD_OUT: (usize, usize) = (20, 4000);
/// A word's context is this many words on each side.
const WINDOW: usize = 4;
/// The candidates of an example: its true word, and then random ones.
pub const CANDIDATES: usize = 6;

pub struct Corpus {
    /// The most frequent first.
    pub words: Vec<String>,
    pub training: Vec<Vec<i32>>,
    pub held_out: Vec<Vec<i32>>,
    /// Each word, as many times as it should be drawn as a false candidate.
    lottery: Vec<i32>,
}

/// Each example is a bag of context words and its [`CANDIDATES`] for the word in the middle.
pub struct Batch {
    pub contexts: Vec<i32>,
    pub offsets: Vec<i32>,
    pub candidates: Vec<i32>,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_accent = |c| ('\u{300}'..='\u{36f}').contains(&c);
    text.split(move |c: char| !c.is_alphanumeric() && !is_accent(c)).filter(|word| !word.is_empty())
}

impl Corpus {
    /// The error completes a sentence that starts with the text's name.
    pub fn new(text: &str) -> Result<Self, String> {
        let text = text.to_lowercase();
        let mut uses = HashMap::new();
        words(&text).for_each(|word| *uses.entry(word).or_insert(0) += 1);
        if uses.is_empty() {
            return Err("has no words".into());
        }
        let mut kept: Vec<_> = uses.into_iter().filter(|&(_, uses)| uses >= FEWEST_USES).collect();
        kept.sort_by_key(|&(word, uses)| (usize::MAX - uses, word));
        let ids: HashMap<&str, i32> = kept.iter().map(|&(word, _)| word).zip(0..).collect();

        let mut training = Vec::new();
        for line in text.split(['\n', '\r']) {
            let line: Vec<i32> = words(line).filter_map(|word| ids.get(word).copied()).collect();
            let passages = line.chunks(LONGEST_PASSAGE).filter(|passage| passage.len() > 1);
            training.extend(passages.map(<[i32]>::to_vec));
        }
        if training.len() < 2 || kept.len() < 2 {
            return Err(format!(
                "has too little text: it needs lines of words that occur {FEWEST_USES} times or more"
            ));
        }
        Rng::with_seed(1).shuffle(&mut training);
        let held_out =
            training.split_off(training.len() - (training.len() / HELD_OUT.0).clamp(1, HELD_OUT.1));

        let tickets = |(id, &(_, uses)): (i32, &(_, usize))| {
            std::iter::repeat_n(id, (uses as f64).powf(0.75) as usize)
        };
        let lottery = (0..).zip(&kept).flat_map(tickets).collect();
        let words = kept.into_iter().map(|(word, _)| word.into()).collect();
        Ok(Self { words, training, held_out, lottery })
    }

    /// An example for each word of the passages.
    pub fn batch(&self, passages: &[impl AsRef<[i32]>], random: &mut Rng) -> Batch {
        let mut batch = Batch { contexts: Vec::new(), offsets: vec![0], candidates: Vec::new() };
        for passage in passages.iter().map(AsRef::as_ref) {
            for (at, &word) in passage.iter().enumerate() {
                batch.contexts.extend(&passage[at.saturating_sub(WINDOW)..at]);
                batch.contexts.extend(passage[at + 1..].iter().take(WINDOW));
                batch.offsets.push(batch.contexts.len() as i32);
                let draw = |_| self.lottery[random.usize(..self.lottery.len())];
                batch.candidates.push(word);
                batch.candidates.extend((1..CANDIDATES).map(draw));
            }
        }
        batch
    }
}
