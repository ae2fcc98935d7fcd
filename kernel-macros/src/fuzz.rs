//! Random functions, whole or damaged: each must expand to code or to an error, and never panic.
//!
//! `KERNELS_FUZZ_CASES` sets how many are tried, after as many as `KERNELS_FUZZ_SKIP` says.

use std::panic;

use crate::family::expand;
use crate::{Adagrad, BlockKernel, Epilogue, LookupKernel, Microkernel, RowKernel};

use fastrand::Rng;
use proc_macro2::TokenStream;
use syn::ItemFn;

const TYPES: &str = "f32 f32 f32 f64 f64 f16 bf16 u8 i8 u16 i16 u32 i32 u64 i64";

/// Patterns of an expression. `$` is another of its type, and `?` one of any type but a half float.
const OF_ANY: &str = "($ + $); ($ - $); ($ * $); $.min($); $.max($); $.clamp($, $); (? as T); \
    (if $ < $ { $ } else { $ }); (if $ == $ || !($ >= $) { $ } else { $ }); ({ let t = $;t * t })";
const OF_FLOATS: &str = "($ / $); (-$); $.mul_add($, $); $.abs(); $.sqrt(); $.signum(); $.floor(); \
    $.copysign($); $.round_ties_even(); $.exp(); $.ln(); $.tanh(); $.erf(); T::NAN; 0.0T; 1e30T";
const OF_INTEGERS: &str = "($ & $); ($ | $); ($ ^ $); (!$); ($ << 3); ($ >> ?); $.wrapping_mul($); \
    $.wrapping_shl(? as u32); ($.abs_diff($) as T); ($.count_ones() as T); T::MIN; 0T; 127T";
const OF_HALVES: &str = "($ + $); ($ * $); T::from_f32($.to_f32().sqrt()); T::from_f32(? as f32)";
const OF_ROWS: &str = "($ + $); ($ - $); ($ * $); ($ / $); (-$); ($ * lr); ($ * $.mean()); \
    ($ + $.sum()); $.sqrt(); $.abs(); $.exp(); $.max($); $.mul_add($, $); $.lt($).select($, $)";

const ARGUMENTS: [&str; 6] = [
    "fast_math; unroll = 3; prefetch = 0; m = 2 , n = 3 , k = 2; cuda",
    "cuda",
    "fast_math; block_size = [ 1 , 17 ]; prefetch = 0; cuda",
    "fast_math; inline",
    "bits = 4; inline",
    "zero = 8; group = 16",
];
const ISAS: &str = r#"["avx512"] ["avx2"] ["avx"] ["neon"] ["ptx"] ["portable"] "avx""#;

/// What is put into a function to damage it.
const JUNK: &str = r#"acc a b x w h g self _ r#fn é f32 u8 f16 bool u128 usize Row Self mut & * - ! + /
    % << == && = += , ; . :: .. as if else let return () [] {} (a,b) [0] ||a ::<u8> <T> 'a' "a" b'a' true
    0 1 -1 64 300 0.5 1e999 1f16 2.5u8 0x1f32 99999999999999999999999999999999999999999 T::MAX LIMIT
    .0 .min() .abs(a) .sum() .exp() .to_f32() from mr isa k #[output] #[per_row] #[cfg(a)] m!() const"#;

struct Writer {
    rng: Rng,
    /// Each variable and its type.
    variables: Vec<(&'static str, &'static str)>,
}

impl Writer {
    fn word(&mut self, words: &'static str) -> &'static str {
        self.rng.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap()
    }

    fn pattern(&mut self, patterns: &'static str) -> &'static str {
        self.rng.choice(patterns.split("; ").collect::<Vec<_>>()).unwrap()
    }

    fn expression(&mut self, ty: &'static str, depth: u32) -> String {
        let named: Vec<_> = self.variables.iter().filter(|it| it.1 == ty).map(|it| it.0).collect();
        if depth == 0 || (!named.is_empty() && self.rng.u8(..4) == 0) {
            return self.rng.choice(named).map_or_else(|| self.conversion(ty), str::to_owned);
        }
        let patterns = match ty {
            "Row" => OF_ROWS,
            "f16" | "bf16" => OF_HALVES,
            _ if self.rng.bool() => OF_ANY,
            "f32" | "f64" => OF_FLOATS,
            _ => OF_INTEGERS,
        };
        let pattern = self.pattern(patterns).replace('T', ty);
        let fill = |mark| match mark {
            '$' => self.expression(ty, depth - 1),
            '?' => {
                let other = self.word("f32 f64 u8 i16 u32 i32 u64 i64");
                self.expression(other, depth - 1)
            }
            _ => mark.to_string(),
        };
        pattern.chars().map(fill).collect()
    }

    fn conversion(&mut self, ty: &str) -> String {
        let (name, from) = self.variables[self.rng.usize(..self.variables.len())];
        let value = if from.ends_with("f16") { format!("{name}.to_f32()") } else { name.into() };
        match ty {
            "f16" | "bf16" => format!("{ty}::from_f32({value} as f32)"),
            _ => format!("({value} as {ty})"),
        }
    }

    /// The arguments and the function, for one of the attributes of [`outcome`].
    fn function(&mut self, attribute: usize) -> [String; 2] {
        let mut arguments = format!("isa = {}", self.word(ISAS));
        if self.rng.bool() {
            arguments += &format!(", {}", self.pattern(ARGUMENTS[attribute]));
        }
        let [x, y, z] = [(); 3].map(|()| self.word(TYPES));
        let depth = self.rng.u32(1..4);
        let function = match attribute {
            0 => {
                arguments += &format!(", identity = IDENTITY, mr = {}, nr = 1", self.rng.u8(1..9));
                self.variables = vec![("acc", x), ("a", y), ("b", z)];
                let sum = if self.rng.bool() { "acc + " } else { "" };
                format!(
                    "fn f(acc: {x}, a: {y}, b: {z}) -> {x} {{ {sum}{} }}",
                    self.expression(x, depth)
                )
            }
            1 => {
                self.variables = vec![("x", x), ("a", y), ("b", z)];
                let role = self.word("#[per_row] #[per_col] #[per_element] #[output]");
                format!(
                    "fn f(x: {x}, {role} a: {y}, b: {z}) -> {y} {{ {} }}",
                    self.expression(y, depth)
                )
            }
            4 => {
                let y = self.word("u8 i8");
                self.variables = vec![("acc", "f32"), ("a", y), ("w", "f32"), ("b", z)];
                let term = self.expression("f32", depth);
                format!("fn f(acc: f32, a: {y}, w: f32, b: {z}) -> f32 {{ acc + {term} }}")
            }
            5 => {
                arguments += &format!(", bits = {}", self.rng.u8(2..9));
                self.variables = vec![("x", "f32"), ("w", "f32"), ("h", "f32"), ("a", y), ("b", z)];
                let term = self.expression("f32", depth);
                let fields = format!("a: {y}, #[per_block] b: {z}");
                format!(
                    "fn f(acc: f32, x: f32, w: f32, h: f32, {fields}) -> f32 {{ acc + {term} }}"
                )
            }
            _ => {
                self.variables = vec![("(*w)", "Row"), ("g", "Row")];
                let [first, second] = [(); 2].map(|()| self.expression("Row", depth));
                let body = format!("*h += {first}.mean(); *w -= {second} * *h;");
                format!("fn f(w: &mut Row, h: &mut f32, g: Row, lr: f32) {{ {body} }}")
            }
        };
        // Lookups and blocks have no type of 64 bits.
        [arguments, if attribute < 4 { function } else { function.replace("64", "32") }]
    }

    /// `text` with one token removed, replaced or given another beside it.
    fn damaged(&mut self, text: &str) -> String {
        let spaced = text.parse::<TokenStream>().map_or(text.into(), |tokens| tokens.to_string());
        let spaced = spaced.replace('(', "( ").replace(')', " )");
        let mut words: Vec<_> = spaced.split(' ').collect();
        let at = self.rng.usize(..words.len());
        let junk = (self.rng.u8(..4) > 0).then(|| self.word(JUNK));
        words.splice(at..at + usize::from(junk.is_none() || self.rng.bool()), junk);
        words.join(" ")
    }
}

fn parse([arguments, function]: &[String; 2]) -> Option<(TokenStream, ItemFn)> {
    Some((arguments.parse().ok()?, syn::parse_str(function).ok()?))
}

/// Whether the function compiled, or `None` if the expansion panicked or is not Rust.
fn outcome(attribute: usize, text: &[String; 2]) -> Option<bool> {
    let expand = [
        expand::<Microkernel>,
        expand::<Epilogue>,
        expand::<Adagrad>,
        expand::<RowKernel>,
        expand::<LookupKernel>,
        expand::<BlockKernel>,
    ];
    panic::catch_unwind(|| {
        let (arguments, function) = parse(text).unwrap();
        let expansion = expand[attribute](crate::Invocation::new(arguments, function));
        syn::parse2::<syn::File>(expansion.clone()).unwrap();
        !expansion.to_string().contains("compile_error")
    })
    .ok()
}

#[test]
fn no_function_makes_an_attribute_panic() {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let first = setting("KERNELS_FUZZ_SKIP").unwrap_or(0);
    let (mut faults, mut tally) = (Vec::new(), [[0; 2]; ARGUMENTS.len()]);
    for seed in first..first + setting("KERNELS_FUZZ_CASES").unwrap_or(180) {
        let mut writer = Writer { rng: Rng::with_seed(seed), variables: Vec::new() };
        let attribute = seed as usize % ARGUMENTS.len();
        let mut text = writer.function(attribute);
        for _ in 0..writer.rng.usize(..4) {
            let (mut damaged, part) = (text.clone(), usize::from(writer.rng.u8(..4) > 0));
            // rustc hands an attribute only what parses.
            for _ in 0..20 {
                damaged[part] = writer.damaged(&text[part]);
                if parse(&damaged).is_some() {
                    text = damaged;
                    break;
                }
            }
        }
        match outcome(attribute, &text) {
            Some(compiled) => tally[attribute][usize::from(compiled)] += 1,
            None => faults.push(format!("case {seed}: #[attribute({})] {}", text[0], text[1])),
        }
    }
    println!("refused and compiled, for each attribute: {tally:?}");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(tally.as_flattened().iter().all(|&count| count > 0));
}

#[test]
fn a_call_that_could_name_no_macro_is_refused() {
    for callee in ["Self", "Self::f", "self", "a::super", "crate"] {
        let function = format!("fn f(x: f32) -> f32 {{ x + {callee}(x) }}");
        assert_eq!(outcome(1, &[String::new(), function]), Some(false), "{callee}");
    }
}

#[test]
fn a_body_may_start_with_an_inner_cfg() {
    let function = "fn f(x: f32) -> f32 { #![cfg(a)] x }";
    assert_eq!(outcome(1, &[String::new(), function.into()]), Some(true));
}
