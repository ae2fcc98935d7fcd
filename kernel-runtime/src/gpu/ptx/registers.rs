//! Makes a register limit hold for the entries that have directives of their own.
//!
//! `--maxrregcount` and the JIT's option yield to an entry's `.maxnreg`, `.maxntid` or `.reqntid`.
//! The switch that reverses this is missing from older compilers, and would also raise a lower
//! limit. So the limit is written into each such entry, without moving any line.

use std::ops::Range;

use super::text::{Token, code, splice};

/// The most registers that a thread can have.
const MAX_REGISTERS: u32 = 255;

pub(super) fn limit_registers(source: &str, limit: Option<u32>) -> String {
    // `.maxnreg` takes no other limit, so that is left to the compiler's option.
    let Some(limit @ 1..=MAX_REGISTERS) = limit else { return source.to_owned() };
    let tokens: Vec<_> = code(source).collect();
    let entries = tokens.split(|token| token.text == ".entry").skip(1);
    let heads = entries.filter_map(|entry| entry.split(|token| token.text == "{").next());
    splice(source, heads.flat_map(|head| limit_entry(head, limit)).collect())
}

/// The edits to one entry, whose tokens before its body are `head`.
fn limit_entry(head: &[Token<'_>], limit: u32) -> Vec<(Range<usize>, String)> {
    let find = |names: [&str; 2]| head.iter().find(|token| names.contains(&token.text));
    let own_limits = head.windows(2).filter(|pair| pair[0].text == ".maxnreg").map(|pair| pair[1]);
    let own_limits: Vec<_> = own_limits.collect();
    match find([".maxntid", ".reqntid"]) {
        Some(threads) if own_limits.is_empty() => {
            // Without a block count, `.maxnreg` could give a thread more than lets one block run.
            let has_blocks = find([".minnctapersm", ".maxnctapersm"]).is_some();
            let blocks = if has_blocks { "" } else { " .minnctapersm 1" };
            vec![(threads.span(), format!(".maxnreg {limit}{blocks} {}", threads.text))]
        }
        _ => {
            let is_higher = |own: &&Token<'_>| integer(own.text).is_some_and(|own| own > limit);
            own_limits.iter().filter(is_higher).map(|own| (own.span(), limit.to_string())).collect()
        }
    }
}

/// A literal, which PTX writes as C does.
fn integer(text: &str) -> Option<u32> {
    let text = text.strip_suffix('U').unwrap_or(text);
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u32::from_str_radix(digits, radix).ok()
}
