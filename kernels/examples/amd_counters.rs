//! Plans the passes for AMD performance counters and prints their PM4. It needs no GPU.

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use kernels::gpu::aql::{Catalogue, Counter, CounterSet, Gpu, Topology};

const USAGE: &str = "usage: amd_counters CHIP COUNTER... [--defs FILE] \
                     [--topology XCC,SE,CU,ARRAYS] [--output-address 0x...]";

/// Any address would do; nothing is allocated.
const DEFAULT_OUTPUT_ADDRESS: u64 = 0x3a10_1000_0000;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Default)]
struct Arguments {
    /// The chip, then the counters.
    names: Vec<String>,
    defs: Option<String>,
    topology: Option<Topology>,
    output_address: Option<u64>,
    help: bool,
}

impl Arguments {
    fn parse(mut words: impl Iterator<Item = String>) -> Result<Self> {
        let mut arguments = Self::default();
        while let Some(word) = words.next() {
            let (option, attached) = match word.split_once('=') {
                Some((option, value)) => (option, Some(value.to_owned())),
                None => (word.as_str(), None),
            };
            let value =
                || attached.or_else(|| words.next()).ok_or(format!("{option} needs a value"));
            match option {
                "--defs" => arguments.defs = Some(value()?),
                "--topology" => arguments.topology = Some(parse_topology(&value()?)?),
                "--output-address" => arguments.output_address = Some(parse_address(&value()?)?),
                "--help" | "-h" => arguments.help = true,
                _ if word.starts_with('-') => Err(format!("unknown option `{option}`\n{USAGE}"))?,
                _ => arguments.names.push(word),
            }
        }
        Ok(arguments)
    }
}

fn parse_topology(text: &str) -> Result<Topology> {
    let numbers: Option<Vec<u32>> = text.split(',').map(|n| n.trim().parse().ok()).collect();
    match numbers.as_deref() {
        Some(&[xccs, engines, units, arrays]) => Ok(Topology::new(xccs, engines, units, arrays)),
        _ => Err(format!("the topology `{text}` is not four numbers, such as 8,32,304,1").into()),
    }
}

fn parse_address(text: &str) -> Result<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    let address = digits.and_then(|digits| u64::from_str_radix(&digits.replace('_', ""), 16).ok());
    Ok(address.ok_or(format!("the address `{text}` is not 0x and up to 16 hex digits"))?)
}

fn run(words: impl Iterator<Item = String>, out: &mut impl Write) -> Result<()> {
    let arguments = Arguments::parse(words)?;
    if arguments.help {
        return Ok(writeln!(out, "{USAGE}")?);
    }
    let [chip, counters @ ..] = &arguments.names[..] else { return Err(USAGE.into()) };
    let gpu = Gpu::new(chip)?;
    let gpu = gpu.with_topology(arguments.topology.unwrap_or(gpu.topology()))?;
    if counters.is_empty() {
        return Err(format!("name at least one counter\n{USAGE}").into());
    }
    let catalogue = match &arguments.defs {
        Some(path) => Catalogue::from_path(gpu, path)?,
        None => Catalogue::installed(gpu)?,
    };

    let passes = CounterSet::plan(gpu, &catalogue.metrics(counters)?)?;
    let address = arguments.output_address.unwrap_or(DEFAULT_OUTPUT_ADDRESS);
    let commands = passes.iter().map(|set| Ok(set.encode(address)?)).collect::<Result<Vec<_>>>()?;

    writeln!(out, "{gpu:?}: {} pass{}", passes.len(), if passes.len() == 1 { "" } else { "es" })?;
    for (number, (set, pm4)) in (1..).zip(passes.iter().zip(&commands)) {
        let names: Vec<_> = set.counters().iter().map(Counter::name).collect();
        writeln!(out, "pass {number}: {}", names.join(" "))?;
        for (label, words) in [("start", pm4.start()), ("stop", pm4.stop()), ("read", pm4.read())] {
            write!(out, "{label}:")?;
            words.iter().try_for_each(|word| write!(out, " {word:08x}"))?;
            writeln!(out)?;
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut out = BufWriter::new(io::stdout().lock());
    let Err(error) = run(words, &mut out).and_then(|()| Ok(out.flush()?)) else {
        return ExitCode::SUCCESS;
    };
    if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("amd_counters: {error}");
    ExitCode::FAILURE
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(line: &str) -> Result<String> {
        let mut out = Vec::new();
        run(line.split_whitespace().map(String::from), &mut out)?;
        Ok(String::from_utf8(out)?)
    }

    #[test]
    fn prints_three_lines_of_words_for_each_pass() {
        let text = output(
            "gfx942 TCC_HIT TCC_MISS TCC_REQ TCC_READ TCC_WRITE[2] \
             --topology=1,4,38,1 --output-address 0x12345600",
        )
        .unwrap();
        let lines: Vec<_> = text.lines().collect();
        assert_eq!(lines.len(), 9);
        assert!(lines[0].ends_with(": 2 passes"));
        assert_eq!(lines[5], "pass 2: TCC_WRITE[2]");

        let gpu = Gpu::new("gfx942").unwrap().with_topology(Topology::new(1, 4, 38, 1)).unwrap();
        let metrics = Catalogue::builtin(gpu).metrics(["TCC_WRITE[2]"]).unwrap();
        let pm4 = CounterSet::new(gpu, &metrics).unwrap().encode(0x1234_5600).unwrap();
        let hex = |words: &[u32]| words.iter().map(|w| format!(" {w:08x}")).collect::<String>();
        assert_eq!(lines[6], format!("start:{}", hex(pm4.start())));
        assert_eq!(lines[7], format!("stop:{}", hex(pm4.stop())));
        assert_eq!(lines[8], format!("read:{}", hex(pm4.read())));
    }

    #[test]
    fn names_the_argument_at_fault() {
        for (line, expected) in [
            ("", "usage"),
            ("gfx90a", "at least one counter"),
            ("gfx90a SQ_WAVES --defs", "--defs needs a value"),
            ("gfx90a SQ_WAVES --defs absent.yaml", "absent.yaml"),
            ("gfx90a SQ_WAVES --topology 1,8", "`1,8`"),
            ("gfx90a SQ_WAVES --output-address 4096", "`4096`"),
            ("gfx90a SQ_WAVES --fast", "`--fast`"),
        ] {
            let message = output(line).unwrap_err().to_string();
            assert!(message.contains(expected), "{line}: {message}");
        }
    }
}
