//! Lists the stock tables, or prints the assembly of one variant.
//!
//! `inspect [TABLE [ISA]]`

use std::io::{self, Write};
use std::process::ExitCode;

use kernels::{Listing, RuleTable, Table, stock};

struct Entry {
    name: &'static str,
    /// A line for each.
    variants: Vec<String>,
    listings: &'static [Listing],
}

fn product<A, B, Acc>(table: &Table<A, B, Acc>, listings: &'static [Listing]) -> Entry {
    let describe = |variant: &kernels::Variant| {
        let state = status(std::ptr::eq(variant, table.selected()), variant.can_run());
        format!("{variant:16} {state:10} {}", variant.features().join(" "))
    };
    Entry {
        name: table.name(),
        variants: table.variants().iter().map(describe).collect(),
        listings,
    }
}

fn rule(table: &RuleTable, listings: &'static [Listing]) -> Entry {
    let describe = |variant: &kernels::RuleVariant| {
        let state = status(std::ptr::eq(variant, table.selected()), variant.can_run());
        format!("{:16} {state:10} {}", variant.isa(), variant.features().join(" "))
    };
    let variants = table.variants().iter().map(describe).collect();
    Entry { name: table.name(), variants, listings }
}

fn status(is_selected: bool, can_run: bool) -> &'static str {
    match (is_selected, can_run) {
        (true, _) => "selected",
        (_, true) => "runs",
        _ => "cannot run",
    }
}

fn entries() -> Vec<Entry> {
    vec![
        product(stock::sgemm::TABLE, stock::sgemm::ASSEMBLY),
        product(stock::dgemm::TABLE, stock::dgemm::ASSEMBLY),
        product(stock::f16_f16::TABLE, stock::f16_f16::ASSEMBLY),
        product(stock::bf16_bf16::TABLE, stock::bf16_bf16::ASSEMBLY),
        product(stock::hgemm::TABLE, stock::hgemm::ASSEMBLY),
        product(stock::u8_i8::TABLE, stock::u8_i8::ASSEMBLY),
        product(stock::i8_i8::TABLE, stock::i8_i8::ASSEMBLY),
        product(stock::i16_i16::TABLE, stock::i16_i16::ASSEMBLY),
        product(stock::f32_i8::TABLE, stock::f32_i8::ASSEMBLY),
        product(stock::u8_u8::TABLE, stock::u8_u8::ASSEMBLY),
        rule(stock::adagrad::TABLE, stock::adagrad::ASSEMBLY),
        rule(stock::rowwise::TABLE, stock::rowwise::ASSEMBLY),
    ]
}

fn report(arguments: &[String]) -> Result<String, String> {
    let entries = entries();
    let summary =
        |entry: &Entry| format!("{}\n    {}\n", entry.name, entry.variants.join("\n    "));
    let find = |name: &str| {
        entries.iter().find(|entry| entry.name == name).ok_or_else(|| {
            let names: Vec<_> = entries.iter().map(|entry| entry.name).collect();
            format!("there is no table `{name}`; choose from {}", names.join(", "))
        })
    };
    match arguments {
        [] => Ok(entries.iter().map(summary).collect()),
        [name] if !name.starts_with('-') => find(name).map(summary),
        [name, isa] => {
            let listings = find(name)?.listings;
            let texts: Vec<_> =
                listings.iter().filter(|listing| listing.isa() == isa).map(Listing::text).collect();
            if texts.is_empty() {
                let mut isas: Vec<_> = listings.iter().map(Listing::isa).collect();
                isas.dedup();
                return Err(format!(
                    "`{name}` has no assembly for `{isa}`; choose from {}",
                    isas.join(", ")
                ));
            }
            Ok(texts.concat())
        }
        _ => Err("usage: inspect [TABLE [ISA]]".into()),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> =
        std::env::args_os().skip(1).map(|it| it.to_string_lossy().into()).collect();
    // A reader such as `head` may close the pipe early.
    let print = |text: String| match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.to_string()),
        _ => Ok(()),
    };
    match report(&arguments).and_then(print) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}
