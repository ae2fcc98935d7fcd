//! What the front end makes of a body. `ui-tests` holds the errors' wording and spans.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{ItemFn, ReturnType};

use super::signature::{number_type, parameters};
use super::{Dialect, Function, Param, closest, one_of, parse};
use crate::graph::{Id, Op};

fn read(function: TokenStream) -> syn::Result<Function> {
    let function: ItemFn = syn::parse2(function)?;
    let param =
        |(name, typed): (_, &syn::PatType)| Ok(Param::number(name, number_type(&typed.ty)?));
    let params: syn::Result<Vec<_>> = parameters(&function.sig)?.into_iter().map(param).collect();
    let ReturnType::Type(_, returns) = &function.sig.output else { panic!("give it a result") };
    parse(
        &params?,
        &[number_type(returns)?],
        &function.block,
        (Dialect::Scalars, &Default::default()),
    )
}

fn floats(body: TokenStream) -> syn::Result<Function> {
    read(quote!(fn f(x: f32, y: f32, z: f32) -> f32 { #body }))
}

fn integers(body: TokenStream) -> syn::Result<Function> {
    read(quote!(fn f(x: i32, y: u8, z: i64) -> i32 { #body }))
}

/// The result as an S-expression.
fn shown(function: syn::Result<Function>) -> String {
    fn show(function: &Function, id: Id) -> String {
        let node = &function.graph[id];
        let ty = node.ty;
        let args =
            || node.args.iter().map(|&arg| show(function, arg)).collect::<Vec<_>>().join(" ");
        match node.op {
            Op::Input(position) => ["x", "y", "z"][position].into(),
            Op::Literal(bits) if ty.is_float() => format!("{}{ty}", ty.float_value(bits)),
            Op::Literal(bits) => format!("{}{ty}", ty.integer_value(bits)),
            Op::Named(index) => {
                format!("[{}]{ty}", function.names.constants[index].expr.to_token_stream())
            }
            Op::Compare(comparison, _) => format!("({comparison:?} {})", args()),
            Op::Cast(_) => format!("({ty} {})", args()),
            op => format!("({op:?} {})", args()),
        }
    }
    let function = function.unwrap();
    show(&function, function.results[0])
}

#[test]
fn only_mul_add_fuses() {
    assert_eq!(shown(floats(quote!(x + y * z))), "(Add x (Mul y z))");
    assert_eq!(shown(floats(quote!(y.mul_add(z, x)))), "(MulAdd y z x)");
    assert_eq!(shown(floats(quote!(f32::mul_add(y, z, x)))), "(MulAdd y z x)");
}

#[test]
fn a_literal_takes_its_type_from_a_later_use() {
    assert_eq!(shown(floats(quote!(let half = 0.5; x * half))), "(Mul x 0.5f32)");
    assert_eq!(shown(integers(quote!((y & 3) as i32))), "(i32 (And y 3u8))");
    assert_eq!(shown(integers(quote!(x ^ -2147483648))), "(Xor x -2147483648i32)");
}

#[test]
fn an_unconstrained_literal_has_the_default_type() {
    assert_eq!(shown(floats(quote!(let tenth = 0.1; tenth as f32))), "(f32 0.1f64)");
    assert_eq!(shown(integers(quote!((z >> 3) as i32))), "(i32 (Shr z 3i32))");
}

#[test]
fn constants_are_left_to_rustc() {
    assert_eq!(shown(floats(quote!(x * SCALE))), "(Mul x [SCALE]f32)");
    assert_eq!(shown(integers(quote!(x + N / 2))), "(Add x [N / 2]i32)");
    assert_eq!(shown(floats(quote!(x * N as f32))), "(Mul x [N as f32]f32)");
}

#[test]
fn a_block_s_names_end_with_it() {
    assert_eq!(shown(floats(quote!(let w = { let x = y; -x }; w / x))), "(Div (Neg y) x)");
}

#[test]
fn branches_and_their_assignments_become_selects() {
    let expected = "(Select (Lt y x) y x)";
    assert_eq!(shown(floats(quote!(if x > y { y } else { x }))), expected);
    assert_eq!(shown(floats(quote!(let mut w = x; if x > y { w = y; } w))), expected);
}

#[test]
fn an_assignment_counts_only_where_it_would_have_run() {
    let after = |operator: TokenStream| {
        shown(floats(quote!(let mut w = x; let _ = (y < z) #operator { w = y; y < x }; w)))
    };
    assert_eq!(after(quote!(&&)), "(Select (Lt y z) y x)");
    assert_eq!(after(quote!(||)), "(Select (Lt y z) x y)");
    assert_eq!(after(quote!(&)), "y");
}

#[test]
fn equal_expressions_share_a_node() {
    let function = floats(quote!((y * z) - (z * y))).unwrap();
    let args = &function.graph[function.results[0]].args;
    assert_eq!(args[0], args[1]);
}

#[test]
fn overflow_and_clamp_are_known_to_panic() {
    assert!(integers(quote!(x + 1)).unwrap().may_panic);
    assert!(floats(quote!(x.clamp(y, z))).unwrap().may_panic);
    assert!(!integers(quote!(x.wrapping_add(1))).unwrap().may_panic);
    assert!(!floats(quote!(x + y)).unwrap().may_panic);
}

#[test]
fn what_is_outside_the_subset_is_refused_with_advice() {
    for (function, advice) in [
        (integers(quote!(x / 2)), "shift with `>>`"),
        (integers(quote!(x % 2)), "mask an integer"),
        (integers(quote!(x + y)), "expected `i32`, found `u8`"),
        (integers(quote!(x.sqrt())), "applies to `f32` and `f64`"),
        (floats(quote!(x * 2)), "`2.0`"),
        (floats(quote!(x.powi(y as i32))), "`powf`"),
        (floats(quote!(x.muladd(y, z))), "did you mean `mul_add`?"),
        (floats(quote!(x.max())), "takes 1"),
        (floats(quote!(x + y;)), "no `;`"),
        (
            floats(quote!(if x < y {
                x
            })),
            "both `if` and `else`",
        ),
        (floats(quote!(let n = N; (n + n) as f32)), "not evident"),
        (integers(quote!(x.wrapping_pow(y as u32))), "must be a literal"),
        (integers(quote!(x.wrapping_div(2))), "shift with `>>`"),
        (floats(quote!(#[cfg(a)] let x = y; x)), "cannot use `cfg`"),
    ] {
        let message = function.err().expect(advice).to_string();
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn an_absurd_body_is_refused() {
    let statements = std::iter::repeat_n(quote!(let x = x + y;), 5000);
    let error = floats(quote!(#(#statements)* x)).err().unwrap();
    assert!(error.to_string().contains("limited to 1000 operations"));
}

#[test]
fn sums_are_told_from_other_folds() {
    let is_sum = |body| {
        let function = floats(body).unwrap();
        function.graph.adds_to(function.results[0], 0)
    };
    assert!(is_sum(quote!(y.mul_add(z, x))));
    assert!(is_sum(quote!(y + x - z)));
    assert!(is_sum(quote!(if y < z { x + 1.0 } else { x })));
    for body in [quote!(y - x), quote!(x + x), quote!(x * y), quote!(x.mul_add(y, z)), quote!(y)] {
        assert!(!is_sum(body.clone()), "{body}");
    }
    assert!(!is_sum(quote!(if x < z { x + y } else { x })));

    // 2¹⁰⁰ paths lead from this result to the accumulator.
    let statements = std::iter::repeat_n(
        quote!(if y < z {
            w += y;
        }),
        100,
    );
    assert!(is_sum(quote!(let mut w = x; #(#statements)* w)));
}

#[test]
fn only_a_near_word_is_suggested() {
    assert_eq!(closest("AVX-512", ["avx2", "avx512"]), Some("avx512"));
    assert_eq!(closest("sse", ["avx2", "avx512"]), None);
    assert_eq!(one_of(["a", "b", "c"]), "`a`, `b` or `c`");
}

#[test]
fn nesting_is_limited_whatever_makes_it() {
    let fits = |[before, after]: [&str; 2], count: usize| {
        let text = format!("{}x{}", before.repeat(count), after.repeat(count));
        super::nesting::check(&text.parse().unwrap()).is_ok()
    };
    for (parts, allowed, refused) in [
        (["(", ")"], 700, 750),
        (["{", "}"], 430, 450),
        (["x + (", ")"], 430, 460),
        (["x.max(", ")"], 600, 620),
        (["", " + x"], 2300, 2400),
        (["", ".abs()"], 1000, 5000),
        (["", " as f32"], 1000, 5000),
    ] {
        assert!(fits(parts, allowed) && !fits(parts, refused), "{parts:?}");
    }
    assert!(fits(["x += (x); ", ""], 5000));
}
