//! The layer against whichever real `ptxas` the environment names.

use std::process::Command;

use kernel_runtime::gpu::ptx::{Cubin, Error, Header, Options, PtxVersion, Ptxas};

use crate::{compile_error, rows, target};

const SAMPLE: &str = include_str!("data/sample.ptx");

fn assemble(source: &str, name: &str, options: Options) -> Result<Cubin, Error> {
    Ptxas::find().unwrap().assemble(source, target(name), &options)
}

fn empty_kernel(version: PtxVersion, target: &str) -> String {
    format!(".version {version}\n.target {target}\n.address_size 64\n.entry k() {{ ret; }}\n")
}

/// The version `steps` minor numbers away, if there is one.
fn neighbour(version: PtxVersion, steps: i32) -> Option<PtxVersion> {
    let text = version.to_string();
    let (major, minor) = text.split_once('.')?;
    Some(PtxVersion::new(
        major.parse().ok()?,
        minor.parse::<u32>().ok()?.checked_add_signed(steps)?,
    ))
}

#[test]
#[ignore = "needs ptxas"]
fn resources_are_reported_per_entry() {
    let cubin = assemble(SAMPLE, "sm_90", Options::new().max_registers(24)).unwrap();
    assert!(cubin.bytes().starts_with(b"\x7fELF"));
    let [caller, spill, tiny] = cubin.entries() else { panic!("{}", cubin.log()) };
    assert_eq!([caller.name(), spill.name(), tiny.name()], ["caller", "spill", "tiny"]);
    assert_eq!([caller.shared_bytes(), spill.shared_bytes(), tiny.shared_bytes()], [0, 1024, 0]);
    assert_eq!((tiny.registers(), tiny.spill_store_bytes(), tiny.stack_bytes()), (4, 0, 0));
    for entry in [caller, spill] {
        assert_eq!(entry.registers(), 24);
        // Of 40 live words, at least 16 cannot be in registers.
        let bytes = [entry.spill_store_bytes(), entry.spill_load_bytes(), entry.stack_bytes()];
        assert!(bytes.iter().all(|bytes| (64..=256).contains(bytes)), "{}", cubin.log());
    }

    let unlimited = assemble(SAMPLE, "sm_90", Options::new()).unwrap();
    let spill = unlimited.entry("spill").unwrap();
    assert!(spill.registers() >= 40 && spill.spill_store_bytes() == 0, "{spill:?}");
}

#[test]
#[ignore = "needs ptxas"]
fn an_error_has_the_line_of_the_original() {
    let source = SAMPLE.replace("call reverse", "shout reverse");
    let line = 1 + source.lines().position(|line| line.contains("shout")).unwrap();
    for source in [source.clone(), format!("\u{feff}{}// é", source.replace('\n', "\r\n"))] {
        let error = compile_error(assemble(&source, "sm_80", Options::new()));
        assert_eq!(error.line(), Some(line), "{error}");
    }
    let error = compile_error(assemble("", "sm_80", Options::new()));
    assert!(error.log().contains("Missing .version"), "{error}");
}

#[test]
#[ignore = "needs ptxas"]
fn ptx_newer_than_ptxas_fails_unless_its_header_is_replaced() {
    let ptxas = Ptxas::find().unwrap();
    let newer = neighbour(ptxas.release().ptx_version().unwrap(), 1).unwrap();
    let source = empty_kernel(newer, "sm_80");
    let message = compile_error(assemble(&source, "sm_80", Options::new())).to_string();
    let tool = format!("{} (CUDA {})", ptxas.path().display(), ptxas.release());
    assert!(message.starts_with(&tool), "{message}");
    assert!(message.contains(&format!("Unsupported .version {newer}")), "{message}");
    assemble(&source, "sm_80", Options::new().header(Header::Replace)).unwrap();
}

#[test]
#[ignore = "needs ptxas"]
fn every_target_has_its_lowest_version_or_a_clear_error() {
    let ptxas = Ptxas::find().unwrap();
    let help = Command::new(ptxas.path()).arg("--help").output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    let keep = || Options::new().header(Header::Keep);
    let mut supported = 0;
    for (name, _) in rows(include_str!("data/targets.txt")) {
        let fitted = assemble(&empty_kernel(PtxVersion::new(6, 0), "sm_70"), name, Options::new());
        if !help.contains(&format!("'{name}'")) {
            let error = compile_error(fitted);
            assert_eq!(error.compiler().release(), ptxas.release());
            assert!(error.log().contains(&format!("'{name}' is not defined")), "{error}");
            continue;
        }
        fitted.unwrap();
        let lowest = target(name).min_ptx_version().unwrap();
        assemble(&empty_kernel(lowest, name), name, keep()).unwrap();
        if let Some(below) = neighbour(lowest, -1) {
            compile_error(assemble(&empty_kernel(below, name), name, keep()));
        }
        supported += 1;
    }
    assert!(supported >= 14, "only {supported} targets were tried");
}

#[test]
#[ignore = "needs ptxas"]
fn instructions_that_later_headers_forbid_still_compile() {
    for (version, own, instruction) in [
        (PtxVersion::new(6, 0), "sm_60", "shfl.down.b32 %r, %r, 1, 31;"),
        (PtxVersion::new(7, 0), "sm_60", "vote.ballot.b32 %r, %p;"),
        (PtxVersion::new(6, 3), "sm_75", "shfl.up.b32 %r, %r, 1, 0;"),
    ] {
        let body = format!(".reg .b32 %r; .reg .pred %p; {instruction} ret;");
        let source = empty_kernel(version, own).replace("ret;", &body);
        for header in [Header::Raise, Header::Replace] {
            let cubin = assemble(&source, "sm_90", Options::new().header(header)).unwrap();
            assert!(cubin.log().contains("'k' for 'sm_90'"), "{}", cubin.log());
        }
    }
}

#[test]
#[ignore = "needs ptxas"]
fn a_register_limit_holds_whatever_directives_an_entry_has() {
    // A hundred live words, so that the entry takes all the registers that it may.
    let loads = (0..100).map(|i| format!("ld.volatile.global.b32 %r{i}, [%d + {}];", 4 * i));
    let stores = (0..100).map(|i| format!("st.volatile.global.b32 [%d], %r{i};"));
    let body = String::from_iter(loads.chain(stores));
    for (directives, limit, expected) in [
        (".maxntid 256, 1, 1\n.minnctapersm 2", 32, 32),
        (".maxntid 256", 32, 32),
        (".reqntid 256", 32, 32),
        (".maxnreg 64", 32, 32),
        (".maxntid 256 .maxnreg 0x40", 32, 32),
        (".maxnreg 040", 36, 32),
        (".maxntid 1024", 96, 64),
        (".maxntid 1024 .minnctapersm 2", 96, 32),
        (".maxntid 1024", 1000, 64),
    ] {
        let source = format!(
            ".version 7.0 .target sm_75 .address_size 64 .entry k(.param .u64 p) {directives}
            {{ .reg .b32 %r<100>; .reg .b64 %d; ld.param.u64 %d, [p]; {body} }}"
        );
        let cubin = assemble(&source, "sm_90", Options::new().max_registers(limit)).unwrap();
        assert_eq!(cubin.entries()[0].registers(), expected, "{directives}, limit {limit}");
    }
}
