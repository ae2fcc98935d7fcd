//! Random functions that are valid, and that are hard on registers: they have many constants,
//! ladders of `else if`, mixed types, and values that stay alive to the end.

use fastrand::Rng;

type Ty = &'static str;

const TYPES: &str = "f32 f32 f32 f32 f64 f64 f16 bf16 u8 i8 u16 i16 u32 i32 u64 i64";

/// Patterns of an expression, in which `$` is an operand and `T` their type.
const OF_HALVES: &str = "$ + $; $ * $ - $; $.max($)";
const OF_FLOATS: &str = "$ * $ + ($ - $ * $); $ + $; $ * $; $ / $; $.min($); $.abs().sqrt() - $; \
    $.clamp($, $); $.copysign($); $.floor() * $; $.signum() + $";
const OF_INTEGERS: &str = "$ * $ + ($ - $ * $); $ + $; $ ^ ($ & $); ($ >> 3) | $; $.max($); \
    ($.abs_diff($) as T); ($.count_ones() as T) - $; $.clamp($, $)";
/// What `avx` lacks.
const FUSED: &str = "$.mul_add($, $); $.mul_add($, $); $.exp(); $.ln(); $.tanh(); $.erf()";
const SHIFTS: &str = "$ << $; $ >> $";

pub struct Writer {
    pub rng: Rng,
    /// Whether it keeps to the operations of `avx`.
    pub is_plain: bool,
    variables: Vec<(String, Ty)>,
}

impl Writer {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self { is_plain: rng.bool(), rng, variables: Vec::new() }
    }

    pub fn step(&mut self) -> String {
        let types = self.types();
        let [acc, a, b] = [(); 3].map(|()| self.pick(&types));
        self.variables = vec![("acc".into(), acc), ("a".into(), a), ("b".into(), b)];
        format!("fn f(acc: {acc}, a: {a}, b: {b}) -> {acc} {{ {} }}", self.body(&types, acc))
    }

    pub fn step_with_parameters(&mut self) -> String {
        let types = self.types();
        let names = ["acc".into()]
            .into_iter()
            .chain((0..self.rng.usize(3..=10)).map(|at| format!("p{at}")));
        self.variables = names.map(|name| (name, self.pick(&types))).collect();
        let parameters =
            Vec::from_iter(self.variables.iter().map(|(name, ty)| format!("{name}: {ty}")));
        let acc = self.variables[0].1;
        format!("fn f({}) -> {acc} {{ {} }}", parameters.join(", "), self.body(&types, acc))
    }

    pub fn epilogue(&mut self) -> String {
        let types = self.types();
        let (mut parameters, output) = (Vec::new(), self.pick(&types));
        for at in 0..self.count() {
            let role = self.pick(&["", "#[per_row]", "#[per_col]", "#[per_element]", "#[output]"]);
            let (role, ty) = match (at, role) {
                (1, "#[output]") => (role, output),
                (0, _) | (_, "#[output]") => ("", self.pick(&types)),
                _ => (role, self.pick(&types)),
            };
            parameters.push(format!("{role} p{at}: {ty}"));
            self.variables.push((format!("p{at}"), ty));
        }
        format!("fn f({}) -> {output} {{ {} }}", parameters.join(", "), self.body(&types, output))
    }

    pub fn block_kernel(&mut self) -> String {
        let narrow: Vec<Ty> = TYPES.split(' ').filter(|ty| !ty.ends_with("64")).collect();
        let types: Vec<Ty> = (0..self.rng.usize(1..=3)).map(|_| self.pick(&narrow)).collect();
        let mut parameters = Vec::new();
        for at in 0..self.rng.usize(4..=12) {
            let ty = if at < 4 { "f32" } else { self.pick(&types) };
            let marker = if at >= 4 && at % 2 == 1 { "#[per_block]" } else { "" };
            parameters.push(format!("{marker} p{at}: {ty}"));
            self.variables.push((format!("p{at}"), ty));
        }
        // No block kernel has a variant for AVX.
        self.is_plain = false;
        format!("fn f({}) -> f32 {{ {} }}", parameters.join(", "), self.body(&types, "f32"))
    }

    pub fn rule(&mut self) -> String {
        self.of_rows(17, &[("", "Row"), ("", "&Row"), ("", "&f32"), ("", "f32")])
    }

    pub fn row_kernel(&mut self) -> String {
        let entries = [("#[per_row]", "f32"), ("#[per_row]", "i64"), ("#[per_row]", "u8")];
        self.of_rows(
            28,
            &[&[("", "Row"), ("#[per_col]", "Row"), ("", "f32"), ("", "bf16")][..], &entries]
                .concat(),
        )
    }

    /// `kinds` are the markers and the types of the parameters that it may add.
    fn of_rows(&mut self, most: usize, kinds: &[(&str, Ty)]) -> String {
        let mut parameters = vec![format!("{} w: &mut Row, h: &mut f64, g: Row", self.stored())];
        self.variables = vec![("(*w)".into(), "Row"), ("g".into(), "Row"), ("(*h)".into(), "f64")];
        for at in 0..self.count().min(most) {
            let (marker, declared) = self.pick(kinds);
            let (ty, star) = declared.strip_prefix('&').map_or((declared, ""), |ty| (ty, "*"));
            let stored = if ty == "Row" || declared == "&f32" { self.stored() } else { "" };
            parameters.push(format!("{marker} {stored} p{at}: {declared}"));
            self.variables.push((format!("({star}p{at})"), ty));
        }
        let body = self.body(&["Row", "Row", "f32", "f64", "i32"], "Row");
        let swap = self.pick(&["", "", "", ".swap_pairs()", ".swap_halves()"]);
        let total = self.pick(&["sum", "reduce_max", "reduce_min", "len"]);
        format!(
            "fn f({}) {{ *w -= {{ {body} }}{swap}; *h += w.{total}() as f64; }}",
            parameters.join(", ")
        )
    }

    fn stored(&mut self) -> &'static str {
        self.pick(&[
            "",
            "",
            "",
            "",
            "#[stored(f16)]",
            "#[stored(bf16)]",
            "#[stored(i8)]",
            "#[stored(u8)]",
        ])
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Usually a few, and now and then as many as the largest register file.
    fn count(&mut self) -> usize {
        if self.rng.u8(..16) == 0 { self.rng.usize(8..=32) } else { self.rng.usize(1..=3) }
    }

    fn types(&mut self) -> Vec<Ty> {
        let all: Vec<Ty> = TYPES.split(' ').collect();
        (0..self.rng.usize(1..=3)).map(|_| self.pick(&all)).collect()
    }

    /// Some `let`s, and a result of type `ty`. If they are many it reads each twice, far apart.
    fn body(&mut self, types: &[Ty], ty: Ty) -> String {
        let (count, first, mut text) = (self.count(), self.variables.len(), String::new());
        for at in 0..count {
            let ty = self.pick(types);
            let is_ladder = self.rng.usize(..2 + count) == 0;
            let value = if is_ladder { self.ladder(ty) } else { self.operation(ty) };
            text += &format!("let v{at}: {ty} = {value}; ");
            self.variables.push((format!("v{at}"), ty));
        }
        let mut terms: Vec<String> =
            self.variables[first..].iter().map(|it| convert(it, ty)).collect();
        if count > 3 {
            terms.extend(terms.clone().into_iter().rev());
        }
        format!("{text}{} + {}", convert(&self.variables[0], ty), terms.join(" - "))
    }

    fn ladder(&mut self, ty: Ty) -> String {
        let (subject, of) = self.variables[self.rng.usize(..self.variables.len())].clone();
        let mut text = self.variable(ty);
        for _ in 0..self.pick(&[1, 2, 3, 7, 16]) {
            let (bound, value) = (self.constant(of), self.operand(ty));
            text = match (of, ty) {
                ("Row", "Row") => format!("{subject}.lt({bound}).select({value}, {text})"),
                ("Row", _) => {
                    format!("if {subject}.mean() < {bound} {{ {value} }} else {{ {text} }}")
                }
                (_, "Row") => format!("if {subject} < {bound} {{ g * {value} }} else {{ {text} }}"),
                _ => format!("if {subject} < {bound} {{ {value} }} else {{ {text} }}"),
            };
        }
        text
    }

    fn operation(&mut self, ty: Ty) -> String {
        let patterns = match (ty, self.is_plain || self.rng.u8(..4) > 0) {
            ("f16" | "bf16", _) => OF_HALVES,
            ("f32" | "f64" | "Row", true) => OF_FLOATS,
            ("f32" | "f64" | "Row", false) => FUSED,
            (_, true) => OF_INTEGERS,
            (_, false) => SHIFTS,
        };
        let pattern = self.pick(&Vec::from_iter(patterns.split("; "))).replace('T', ty);
        let pattern = pattern.replacen('$', &self.variable(ty), 1);
        pattern
            .chars()
            .map(|mark| if mark == '$' { self.operand(ty) } else { mark.into() })
            .collect()
    }

    fn operand(&mut self, ty: Ty) -> String {
        if self.rng.bool() { self.variable(ty) } else { self.constant(ty) }
    }

    fn variable(&mut self, ty: Ty) -> String {
        convert(&self.variables[self.rng.usize(..self.variables.len())], ty)
    }

    /// A literal, or a constant that only rustc can evaluate.
    fn constant(&mut self, ty: Ty) -> String {
        let (number, ty) = (self.rng.u8(1..8), if ty == "Row" { "f32" } else { ty });
        match ty {
            "f16" | "bf16" => format!("{ty}::from_f32({number}.5)"),
            _ if self.rng.u8(..4) == 0 => format!("({number} as {ty})"),
            "f32" | "f64" => format!("{number}.{}{ty}", self.rng.u8(..)),
            _ => format!("{}{ty}", self.rng.u8(..128)),
        }
    }
}

fn convert((value, from): &(String, Ty), to: Ty) -> String {
    let single = |value: String| convert(&(value, "f32"), to);
    match (*from, to) {
        _ if *from == to => value.clone(),
        ("Row", _) => single(format!("{value}.sum()")),
        ("f16" | "bf16", _) => single(format!("{value}.to_f32()")),
        (_, "Row") => format!("(g * {value} as f32)"),
        (_, "f16" | "bf16") => format!("{to}::from_f32({value} as f32)"),
        _ => format!("({value} as {to})"),
    }
}
