//! Reads the size of each entry's parameters, so that a launch can check its arguments.

use std::collections::BTreeMap;

use super::text::code;

/// By entry name. An entry whose parameters cannot be sized has `None`.
pub(super) fn parameter_sizes(source: &str) -> BTreeMap<String, Option<Vec<usize>>> {
    let tokens: Vec<_> = code(source).map(|token| token.text).collect();
    let entries = tokens.split(|token| *token == ".entry").skip(1);
    let signatures = entries.filter_map(|entry| {
        let (name, rest) = entry.split_first()?;
        let list = match rest {
            ["(", list @ ..] => list.split(|token| *token == ")").next()?,
            _ => &[],
        };
        let parameters = list.split(|token| *token == ",").filter(|tokens| !tokens.is_empty());
        Some((name.to_string(), parameters.map(size).collect()))
    });
    signatures.collect()
}

/// The size of one declaration, such as `.param .align 8 .b8 name[24]`.
fn size(parameter: &[&str]) -> Option<usize> {
    let bits = parameter.iter().find_map(|token| {
        token.strip_prefix('.')?.strip_prefix(['b', 's', 'u', 'f'])?.parse::<usize>().ok()
    })?;
    match parameter {
        _ if parameter.iter().any(|token| token.starts_with(".v")) => None,
        [.., "]", "[", _, "]"] => None,
        // A leading zero would make the length octal.
        [.., "[", length, "]"] if !length.starts_with('0') => {
            length.parse::<usize>().ok()?.checked_mul(bits / 8)
        }
        [.., "]"] => None,
        _ => Some(bits / 8),
    }
}

#[cfg(test)]
mod tests {
    use super::parameter_sizes;

    #[test]
    fn sizes_come_from_entries_alone() {
        let sizes = parameter_sizes(
            "// .entry hidden(.param .u8 x)
            .func helper(.param .u8 x) { ret; }
            .visible .entry mixed(
                .param .u64 .ptr.global.align 16 pointer, // .param .u8 gone,
                .param.f32 factor, .param .s16 u8,
                .param .align 8 .b8 block[24]
            ) .maxntid 256, 1, 1 { .param .b32 local; call helper, (local); }
            .entry empty() { ret; }
            .entry bare { ret; }
            .entry opaque(.param .u32 n, .param .texref image) { ret; }
            .entry hex(.param .b8 block[0x10]) { ret; }",
        );
        let expected = [
            ("bare", Some(vec![])),
            ("empty", Some(vec![])),
            ("hex", None),
            ("mixed", Some(vec![8, 4, 2, 24])),
            ("opaque", None),
        ];
        assert_eq!(sizes, expected.map(|(name, sizes)| (name.to_owned(), sizes)).into());
    }
}
