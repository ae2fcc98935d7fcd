//! Compiles a PTX file with `ptxas` and prints each entry's registers and spills. Needs no GPU.

use std::error::Error;
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use kernels::gpu::ptx::{Options, Ptxas, Target};

const USAGE: &str = "usage: ptx_report FILE --target sm_90 [--max-registers N] [--ptxas PATH]";

struct Request {
    file: PathBuf,
    target: Target,
    ptxas: Option<PathBuf>,
    options: Options,
}

fn parse(mut words: impl Iterator<Item = OsString>) -> Result<Request, Box<dyn Error>> {
    let (mut file, mut target, mut ptxas, mut options) = (None, None, None, Options::new());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let (flag, attached) =
            text.split_once('=').map_or((&*text, None), |(a, b)| (a, Some(b.into())));
        let value = || attached.or_else(|| words.next()).ok_or(format!("{flag} needs a value"));
        match flag {
            "--target" => target = Some(value()?.to_string_lossy().parse()?),
            "--ptxas" => ptxas = Some(value()?.into()),
            "--max-registers" => {
                let limit = value()?;
                let number = limit.to_str().and_then(|limit| limit.parse().ok());
                options = options.max_registers(
                    number.ok_or(format!("{limit:?} is not a number of registers"))?,
                );
            }
            _ if file.is_none() && !flag.starts_with('-') => file = Some(PathBuf::from(&word)),
            _ => return Err(format!("unexpected argument {word:?}").into()),
        }
    }
    let (file, target) = (file.ok_or("FILE is missing")?, target.ok_or("--target is missing")?);
    Ok(Request { file, target, ptxas, options })
}

fn report(request: &Request) -> Result<(), Box<dyn Error>> {
    let bytes = std::fs::read(&request.file)?;
    let ptxas = request.ptxas.as_ref().map_or_else(Ptxas::find, Ptxas::at)?;
    // PTX is ASCII, but its comments may be in any encoding.
    let cubin =
        ptxas.assemble(&String::from_utf8_lossy(&bytes), request.target, &request.options)?;

    cubin
        .log()
        .lines()
        .filter(|line| line.contains("warning :"))
        .for_each(|line| eprintln!("{line}"));
    if cubin.entries().is_empty() {
        eprintln!("{} has no entries", request.file.display());
    }
    for entry in cubin.entries() {
        writeln!(
            std::io::stdout(),
            "{}: {} registers, {} bytes spilled, {} bytes reloaded, {} bytes shared",
            entry.name(),
            entry.registers(),
            entry.spill_store_bytes(),
            entry.spill_load_bytes(),
            entry.shared_bytes(),
        )?;
    }
    Ok(())
}

fn main() -> ExitCode {
    if std::env::args_os().any(|word| word == "--help" || word == "-h") {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let request = match parse(std::env::args_os().skip(1)) {
        Ok(request) => request,
        Err(error) => {
            eprintln!("{error}\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    match report(&request) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{}: {error}", request.file.display());
            ExitCode::FAILURE
        }
    }
}
