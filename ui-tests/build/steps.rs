//! Generates well-typed steps that never panic, and whose every result Rust defines.

use fastrand::Rng;

type Ty = &'static str;

/// The types that fit 32-bit lanes come first.
const TYPES: [Ty; 12] =
    ["f32", "f16", "bf16", "i8", "u8", "i16", "u16", "i32", "u32", "f64", "i64", "u64"];
const NARROW_TYPES: usize = 9;

// In a template, X, Y and Z are operands of the result's type, L is a literal of it, O its zero
// and T its name; C is a condition, S a `u32` and N a shift that is in range.
// Adding zero drops the sign of a zero, and the test of `y` that of a NaN: both are unspecified.
const ANY: &[&str] = &["(if C { X } else { Y })", "{ let mut w = X; if C { w = Y; } w }"];
const FLOAT: &[&str] = &["(X + Y)", "(X - Y)", "(X * Y)", "(X / Y)", "(-X)"];
const HALF: &[&str] = &["(X.min(Y) + O)", "(X.max(Y) + O)"];
const FULL_FLOAT: &[&str] = &[
    "X.mul_add(Y, Z)",
    "(X.min(Y) + 0.0)",
    "(X.max(Y) + 0.0)",
    "X.clamp(-2.5, 1e3)",
    "X.abs()",
    "X.signum()",
    "X.copysign({ let y = Y; if y != y { L } else { y } })",
    "X.floor()",
    "X.round_ties_even()",
    "X.sqrt()",
    "(X * L)",
];
const INTEGER: &[&str] = &[
    "X.wrapping_add(Y)",
    "X.wrapping_sub(Y)",
    "X.wrapping_mul(Y)",
    "X.wrapping_mul(L)",
    "X.wrapping_neg()",
    "X.wrapping_shl(S)",
    "X.wrapping_shr(S)",
    "(X << N)",
    "(X >> N)",
    "(X & Y)",
    "(X | Y)",
    "(X ^ Y)",
    "(!X)",
    "X.min(Y)",
    "X.max(Y)",
    "X.clamp(3, 100)",
    "(X.abs_diff(Y) as T)",
    "(X.count_ones() as T)",
    "(C as T)",
];
const SIGNED: &[&str] = &["X.wrapping_abs()", "X.signum()"];

/// The source of `step_{index}`, with its attribute. Successive indices walk the types.
pub fn random(rng: &mut Rng, index: usize, has_tile: bool) -> String {
    let is_wide = index % TYPES.len() >= NARROW_TYPES || rng.u8(..3) == 0;
    let types = &TYPES[..if is_wide { TYPES.len() } else { NARROW_TYPES }];
    let (acc, a, b) = (TYPES[index % TYPES.len()], pick(rng, types), pick(rng, types));
    // One vector, whole or partial.
    let (mr, unroll) = (rng.usize(3..=if is_wide { 4 } else { 8 }), rng.usize(1..=2));
    let mut step = Step { rng, types, variables: [("acc", acc), ("a", a), ("b", b)] };

    let mut result = step.operation(acc, 0);
    for ty in [a, b, pick(step.rng, types)] {
        let part = convert(&step.operation(ty, usize::from(ty == a)), ty, acc);
        result = if is_float(acc) {
            format!("if {} {{ {result} }}\n    else {{ {part} }}", step.comparison())
        } else {
            format!("{result}\n    .wrapping_add({part})")
        };
    }
    let identity = step.literal(acc);
    let tile = if has_tile { format!("mr = {mr}, nr = 1, ") } else { String::new() };
    format!(
        "#[microkernel(identity = {identity}, {tile}unroll = {unroll})]\n\
         fn step_{index}(acc: {acc}, a: {a}, b: {b}) -> {acc} {{\n    {result}\n}}\n"
    )
}

struct Step<'r> {
    rng: &'r mut Rng,
    types: &'static [Ty],
    variables: [(&'static str, Ty); 3],
}

impl Step<'_> {
    fn operation(&mut self, ty: Ty, depth: usize) -> String {
        let templates = match ty {
            _ if is_half(ty) => [ANY, FLOAT, HALF],
            _ if is_float(ty) => [ANY, FLOAT, FULL_FLOAT],
            _ => [ANY, INTEGER, if ty.starts_with('i') { SIGNED } else { &[] }],
        };
        let template = pick(self.rng, &templates.concat());
        let bits: u32 = ty.trim_start_matches(char::is_alphabetic).parse().expect("as in u8");
        let fill = |symbol| match symbol {
            'X' | 'Y' | 'Z' => self.operand(ty, depth),
            'L' => self.literal(ty),
            'C' => self.condition(),
            'S' => self.operand("u32", 0),
            'N' => self.rng.u32(..bits).to_string(),
            'T' => ty.into(),
            'O' => format!("{ty}::ZERO"),
            other => other.into(),
        };
        template.chars().map(fill).collect()
    }

    fn operand(&mut self, ty: Ty, depth: usize) -> String {
        if depth > 0 && self.rng.u8(..3) == 0 {
            let inner = if self.rng.bool() { ty } else { pick(self.rng, self.types) };
            return convert(&self.operation(inner, depth - 1), inner, ty);
        }
        let (name, from) = pick(self.rng, &self.variables);
        convert(name, from, ty)
    }

    fn condition(&mut self) -> String {
        match pick(self.rng, &["", "", "", "!", "&&", "||", "^", "=="]) {
            prefix @ ("" | "!") => format!("({prefix}{})", self.comparison()),
            operator => format!("({} {operator} {})", self.comparison(), self.comparison()),
        }
    }

    fn comparison(&mut self) -> String {
        let (name, ty) = pick(self.rng, &self.variables);
        let other = if self.rng.bool() { self.operand(ty, 0) } else { self.literal(ty) };
        format!(
            "({name} {} {other})",
            pick(self.rng, &["<", "<=", ">", ">=", "<", ">", "==", "!="])
        )
    }

    fn literal(&mut self, ty: Ty) -> String {
        match self.rng.u8(..4) {
            0 => format!("{ty}::{}", pick(self.rng, &["MIN", "MAX"])),
            _ if is_half(ty) => format!("{ty}::{}", pick(self.rng, &["ZERO", "ONE"])),
            _ if is_float(ty) => format!("({:.2}{ty})", 8.0 * self.rng.f32() - 4.0),
            _ if ty.starts_with('i') => format!("({}{ty})", self.rng.i8(..)),
            _ => format!("{}{ty}", self.rng.u8(..)),
        }
    }
}

fn convert(value: &str, from: Ty, to: Ty) -> String {
    match (from, to) {
        _ if from == to => value.into(),
        _ if is_half(from) => convert(&format!("{value}.to_f32()"), "f32", to),
        _ if is_half(to) => format!("{to}::from_f32({})", convert(value, from, "f32")),
        _ => format!("({value} as {to})"),
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn is_float(ty: Ty) -> bool {
    ty.contains('f')
}

fn is_half(ty: Ty) -> bool {
    ty.ends_with("f16")
}
