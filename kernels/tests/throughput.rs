//! Has `llvm-mca` simulate the NEON inner loops of the stock products, since no test here runs on
//! an Arm CPU. `LLVM_MCA` names the program, of LLVM 17 or later.

#![cfg(target_arch = "aarch64")]

use std::io::Write;
use std::process::{Command, Stdio};

use kernels::{Listing, stock};

/// Each core with the number of pipes on which it can start a vector FMA.
const CORES: [(&str, f64); 2] = [("neoverse-n1", 2.0), ("neoverse-v1", 4.0)];
const ITERATIONS: usize = 300;

fn multiplies(body: &str) -> usize {
    body.matches("fmla").count()
}

/// The routine's innermost loop that multiplies most.
fn hot_loop(routine: &str) -> Option<String> {
    let lines: Vec<&str> = routine.lines().collect();
    let loops = lines.iter().enumerate().filter_map(|(head, line)| {
        let back = format!(" {}b", line.strip_suffix(':')?);
        let mut block = lines[head + 1..].iter().take_while(|line| !line.ends_with(':'));
        let length = 1 + block.position(|line| line.ends_with(&back))?;
        Some(lines[head..=head + length].join("\n"))
    });
    loops.max_by_key(|body| multiplies(body))
}

fn cycles_per_pass(core: &str, body: &str) -> f64 {
    let program = std::env::var("LLVM_MCA").unwrap_or_else(|_| "llvm-mca".into());
    let mut mca = Command::new(&program)
        .args(["-mtriple=aarch64", &format!("-mcpu={core}"), &format!("-iterations={ITERATIONS}")])
        .args(["-instruction-info=false", "-resource-pressure=false"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("{program}: {error}"));
    mca.stdin.take().unwrap().write_all(body.as_bytes()).unwrap();
    let output = mca.wait_with_output().unwrap();
    assert!(output.status.success(), "{program} failed on:\n{body}");
    let report = String::from_utf8(output.stdout).unwrap();
    let cycles = report.lines().find_map(|line| line.strip_prefix("Total Cycles:")).unwrap();
    cycles.trim().parse::<f64>().unwrap() / ITERATIONS as f64
}

/// Checks the whole tile, for each way of reading its operands.
fn assert_near_the_bound(listings: &[Listing]) {
    let listing = listings.iter().rfind(|listing| listing.isa() == "neon").unwrap();
    let routines = listing.text().split("\n\n").filter_map(|routine| routine.split_once(":\n"));
    let (tile, _) = routines.clone().find_map(|(name, _)| name.split_once("_packed")).unwrap();
    let is_whole_tile = |name: &str| {
        (name == tile || name.starts_with(&format!("{tile}_"))) && !name.contains("masked")
    };

    for (name, routine) in routines.filter(|(name, _)| is_whole_tile(name)) {
        let body = hot_loop(routine).unwrap();
        for (core, pipes) in CORES {
            let share = multiplies(&body) as f64 / pipes / cycles_per_pass(core, &body);
            println!("{name}: {:.1}% of the FMA bound on {core}", 100.0 * share);
            // Stores take turns on the vector pipes, so the bound is not that of a tile that packs.
            let is_near = (0.95..=1.0).contains(&share) || name.contains("copied");
            assert!(is_near, "{name} on {core}:\n{body}");
        }
    }
}

#[test]
#[ignore = "needs llvm-mca"]
fn f32_keeps_the_multipliers_busy() {
    assert_near_the_bound(stock::sgemm::ASSEMBLY);
}

#[test]
#[ignore = "needs llvm-mca"]
fn f64_keeps_the_multipliers_busy() {
    assert_near_the_bound(stock::dgemm::ASSEMBLY);
}
