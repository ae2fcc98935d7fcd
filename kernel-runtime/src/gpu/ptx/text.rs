//! Splits PTX into tokens, so that comments and strings are never taken for code.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Token<'a> {
    pub(super) text: &'a str,
    start: usize,
}

impl Token<'_> {
    pub(super) fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub(super) fn is_comment(&self) -> bool {
        self.text.starts_with("//") || self.text.starts_with("/*")
    }
}

/// Comments, strings, directives, names, numbers and single marks. An unclosed comment runs to
/// the end of the text, and an unclosed string to the end of its line.
pub(super) fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    let mut rest = source;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let start = source.len() - rest.len();
        let text;
        (text, rest) = rest.split_at(token_length(rest)?);
        Some(Token { text, start })
    })
}

/// The tokens that are not comments.
pub(super) fn code(source: &str) -> impl Iterator<Item = Token<'_>> {
    tokens(source).filter(|token| !token.is_comment())
}

/// `source` with each span replaced. The spans must not overlap.
pub(super) fn splice(source: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(span, _)| span.start);
    let (mut edited, mut copied) = (String::with_capacity(source.len()), 0);
    for (span, replacement) in edits {
        edited += &source[copied..span.start];
        edited += &replacement;
        copied = span.end;
    }
    edited + &source[copied..]
}

fn token_length(text: &str) -> Option<usize> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%');
    let first = text.chars().next()?;
    let tail = &text[first.len_utf8()..];
    let tail_length = match first {
        '/' if tail.starts_with('/') => tail.find(['\r', '\n']),
        '/' if tail.starts_with('*') => tail[1..].find("*/").map(|body| body + "**/".len()),
        '"' => tail.find(['"', '\n']).map(|body| body + 1),
        '0'..='9' => tail.find(|c| !in_name(c) && c != '.'),
        _ if first == '.' || in_name(first) => tail.find(|c| !in_name(c)),
        _ => Some(0),
    };
    Some(first.len_utf8() + tail_length.unwrap_or(tail.len()))
}
