//! Reads a module's declarations and operands, and resolves their names.

use std::collections::HashMap;

use crate::Error;
use crate::decode::{Operand, decode};
use crate::memory::SHARED_BASE;
use crate::program::{Function, Instruction, Program, Value};
use crate::ty::Ty;

const PUNCTUATION: &str = "(){}[]<>,;:+-@!";

struct Parser<'t> {
    /// Each with its line, last first.
    tokens: Vec<(usize, &'t str)>,
    line: usize,
    program: Program,
    function: Function,
    /// A later declaration hides an earlier one, which is all that nested scopes need.
    registers: HashMap<String, usize>,
    labels: HashMap<&'t str, usize>,
    shared: HashMap<&'t str, u64>,
}

pub fn program(text: &str) -> Result<Program, Error> {
    let lines = (1..).zip(text.lines());
    let mut tokens: Vec<_> =
        lines.flat_map(|(number, line)| words(line).map(move |word| (number, word))).collect();
    tokens.reverse();
    let (program, function, registers, labels, shared) = Default::default();
    let mut parser = Parser { tokens, line: 0, program, function, registers, labels, shared };
    while !parser.tokens.is_empty() {
        parser.item().map_err(|why| format!("line {}: {why}", parser.line))?;
    }
    Ok(parser.program)
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_mark = |c: char| PUNCTUATION.contains(c);
    let code = line.split("//").next().unwrap_or_default();
    let pieces = code.split_whitespace().flat_map(move |word| word.split_inclusive(is_mark));
    let split = pieces.flat_map(move |piece| {
        <[&str; 2]>::from(piece.split_at(piece.trim_end_matches(is_mark).len()))
    });
    split.filter(|word| !word.is_empty())
}

fn number(word: &str) -> Option<u64> {
    match word.split_at_checked(2) {
        Some(("0x" | "0f" | "0d", digits)) => u64::from_str_radix(digits, 16).ok(),
        _ => word.parse().ok(),
    }
}

impl<'t> Parser<'t> {
    fn next(&mut self) -> Result<&'t str, Error> {
        let (line, word) = self.tokens.pop().ok_or("the module ends early")?;
        self.line = line;
        Ok(word)
    }

    fn accept(&mut self, word: &str) -> bool {
        self.tokens.pop_if(|(_, next)| *next == word).is_some()
    }

    fn expect(&mut self, expected: &str) -> Result<(), Error> {
        let found = self.next()?;
        if found == expected { Ok(()) } else { Err(format!("expected {expected}, not {found}")) }
    }

    fn number(&mut self) -> Result<u64, Error> {
        let is_negative = self.accept("-");
        let word = self.next()?;
        let value = number(word).ok_or_else(|| format!("{word} is not a number"))?;
        Ok(if is_negative { value.wrapping_neg() } else { value })
    }

    fn ty(&mut self) -> Result<Ty, Error> {
        let word = self.next()?;
        word.strip_prefix('.').and_then(Ty::parse).ok_or_else(|| format!("{word} is not a type"))
    }

    /// Items between commas, up to and including `end`.
    fn list<T>(
        &mut self,
        end: &str,
        item: fn(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        while !self.accept(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn item(&mut self) -> Result<(), Error> {
        match self.next()? {
            ".version" | ".target" => self.next().map(drop),
            ".address_size" => self.expect("64"),
            ".visible" | ".weak" => Ok(()),
            ".shared" => self.shared(),
            kind @ (".entry" | ".func") => self.function(kind == ".entry"),
            word => Err(format!("unsupported directive {word}")),
        }
    }

    /// `.align A .b8 name[N];`
    fn shared(&mut self) -> Result<(), Error> {
        self.expect(".align")?;
        let start = self.program.shared_bytes.next_multiple_of(self.number()? as usize);
        let (ty, name) = (self.ty()?, self.next()?);
        self.expect("[")?;
        self.program.shared_bytes = start + ty.bytes() * self.number()? as usize;
        self.shared.insert(name, SHARED_BASE + start as u64);
        self.expect("]")?;
        self.expect(";")
    }

    fn function(&mut self, is_entry: bool) -> Result<(), Error> {
        self.function = Function { is_entry, max_threads: 1024, ..Function::default() };
        (self.registers, self.labels) = Default::default();
        if self.accept("(") {
            self.function.results = self.list(")", Self::parameter)?;
        }
        self.function.name = self.next()?.into();
        self.expect("(")?;
        self.function.parameters = self.list(")", Self::parameter)?;
        if self.accept(".maxntid") {
            self.function.max_threads = self.number()? as u32;
            [",", "1", ",", "1"].into_iter().try_for_each(|word| self.expect(word))?;
        }
        if self.accept(".minnctapersm") {
            self.number()?;
        }
        if !self.accept(";") {
            self.expect("{")?;
            self.scope()?;
        }
        if let Some((name, _)) = self.labels.iter().find(|l| self.function.labels[*l.1].is_none()) {
            return Err(format!("{name} is not declared"));
        }
        let function = std::mem::take(&mut self.function);
        match self.program.functions.iter_mut().find(|declared| declared.name == function.name) {
            Some(declared) => *declared = function,
            None => self.program.functions.push(function),
        }
        Ok(())
    }

    fn parameter(&mut self) -> Result<usize, Error> {
        if !self.accept(".reg") {
            self.expect(".param")?;
        }
        let (ty, name) = (self.ty()?, self.next()?);
        Ok(self.declare(name.into(), ty))
    }

    fn declare(&mut self, name: String, ty: Ty) -> usize {
        self.registers.insert(name, self.function.widths.len());
        self.function.widths.push(ty.bits);
        self.function.widths.len() - 1
    }

    /// `.type name;` or `.type name<count>;`
    fn registers(&mut self) -> Result<(), Error> {
        let (ty, name) = (self.ty()?, self.next()?);
        if self.accept("<") {
            for index in 0..self.number()? {
                self.declare(format!("{name}{index}"), ty);
            }
            self.expect(">")?;
        } else {
            self.declare(name.into(), ty);
        }
        self.expect(";")
    }

    fn label(&mut self, name: &'t str) -> usize {
        *self.labels.entry(name).or_insert_with(|| {
            self.function.labels.push(None);
            self.function.labels.len() - 1
        })
    }

    fn scope(&mut self) -> Result<(), Error> {
        loop {
            match self.next()? {
                "}" => return Ok(()),
                "{" => self.scope()?,
                ".reg" | ".param" => self.registers()?,
                ".shared" => self.shared()?,
                ".pragma" => self.list(";", Self::next).map(drop)?,
                "@" => {
                    let wanted = !self.accept("!");
                    let predicate = self.operand()?.register().ok_or("a guard is a register")?;
                    let opcode = self.next()?;
                    self.instruction(Some((predicate, wanted)), opcode)?;
                }
                name if self.accept(":") => {
                    let label = self.label(name);
                    self.function.labels[label] = Some(self.function.instructions.len());
                }
                opcode => self.instruction(None, opcode)?,
            }
        }
    }

    fn instruction(&mut self, guard: Option<(usize, bool)>, opcode: &str) -> Result<(), Error> {
        let (line, operands) = (self.line, self.list(";", Self::operand)?);
        let action = decode(&opcode.split('.').collect::<Vec<_>>(), &operands)
            .ok_or_else(|| format!("unsupported instruction or operands: {opcode}"))?;
        self.function.instructions.push(Instruction { line, guard, action });
        Ok(())
    }

    fn operand(&mut self) -> Result<Operand, Error> {
        let value = match self.next()? {
            "{" => return self.list("}", Self::operand).map(Operand::List),
            "(" => return self.list(")", Self::operand).map(Operand::List),
            "[" => {
                let base = self.operand()?.value().ok_or("an address starts with a value")?;
                let offset = if self.accept("+") { self.number()? } else { 0 };
                return self.expect("]").map(|()| Operand::Address(base, offset));
            }
            "-" => Value::Number(self.number()?.wrapping_neg()),
            "%tid.x" => Value::Thread,
            "%ntid.x" => Value::Threads,
            "%ctaid.x" => Value::Block,
            "%nctaid.x" => Value::Blocks,
            word => match (self.registers.get(word), self.shared.get(word).copied()) {
                (Some(&register), _) => Value::Register(register),
                (_, address) => match address.or(number(word)) {
                    Some(number) => Value::Number(number),
                    None => return Ok(self.destination(word)),
                },
            },
        };
        Ok(Operand::Value(value))
    }

    fn destination(&mut self, name: &'t str) -> Operand {
        match self.program.functions.iter().position(|function| function.name == name) {
            Some(function) => Operand::Function(function),
            None => Operand::Label(self.label(name)),
        }
    }
}
