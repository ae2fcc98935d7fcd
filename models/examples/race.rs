//! Races the whole models against ONNX Runtime and llama.cpp, in turns. Each keeps its best time.

#[path = "../peers/peer.rs"]
mod peer;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use models::bert::{Bert, Precision};
use models::llama::{Llama, Session};
use peer::{ENCODER, Peer, installed};

const FEWEST_TURNS: usize = 3;
/// Long enough for the last contender's idle threads to sleep.
const PAUSE: Duration = Duration::from_millis(10);
/// Any token takes as long as another.
const TOKEN: u32 = 100;

/// Prints tokens a second: ours, the peer's, and their ratio.
#[derive(Parser)]
struct Arguments {
    /// What to measure
    #[arg(value_delimiter = ',', default_value = "f32,int8,llama")]
    races: Vec<Race>,
    /// The GGUF files
    #[arg(long, value_delimiter = ',', default_value = "Q8_0,Q4_0,Q4_K_M")]
    types: Vec<String>,
    /// The threads of each contender
    #[arg(long, default_value = "1")]
    threads: std::num::NonZeroUsize,
    /// Milliseconds for each case
    #[arg(long, default_value_t = 1000, value_name = "MS")]
    time: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Race {
    /// The encoder, against ONNX Runtime
    F32,
    /// The encoder in 8 bits, against ONNX Runtime's quantised model
    Int8,
    /// The language model, against the faster of llama.cpp with flash attention and without
    Llama,
}

impl Arguments {
    /// The peers are asked `question`, and answer in seconds. Returns the ratio.
    fn race(
        &self,
        case: &str,
        tokens: usize,
        mut ours: impl FnMut() -> Result<()>,
        (peers, question): (&mut [Peer], &str),
    ) -> Result<f64> {
        let (start, mut turns, mut best) = (Instant::now(), 0, [f64::INFINITY; 2]);
        while turns < FEWEST_TURNS || start.elapsed() < Duration::from_millis(self.time) {
            std::thread::sleep(PAUSE);
            let turn = Instant::now();
            ours()?;
            best[0] = best[0].min(turn.elapsed().as_secs_f64());
            for peer in &mut *peers {
                std::thread::sleep(PAUSE);
                best[1] = best[1].min(peer.ask(question)?[0]);
            }
            turns += 1;
        }
        let [ours, theirs] = best.map(|seconds| tokens as f64 / seconds);
        println!("{case:32}{ours:10.1}{theirs:10.1}{:8.2}x", ours / theirs);
        Ok(ours / theirs)
    }

    fn encoder(&self, precision: Precision, file: &str) -> Result<()> {
        let (model, mut ratios) = (Bert::load(Path::new(ENCODER), precision)?, Vec::new());
        let mut peer = [Peer::onnx_runtime(file, self.threads.get())?];
        for (batch, length) in
            [1, 8].into_iter().flat_map(|batch| [16, 64, 128, 256].map(|length| (batch, length)))
        {
            let (sentences, case) =
                (vec![vec![TOKEN; length]; batch], format!("{precision:?}, {batch} × {length}"));
            let ours = || model.hidden_states(&sentences).map(drop);
            ratios.push(self.race(
                &case,
                batch * length,
                ours,
                (&mut peer, &format!("time {sentences:?}")),
            )?);
        }
        println!(
            "geometric mean {:.2}x",
            ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64)
        );
        Ok(())
    }

    fn llama(&self, name: &str) -> Result<()> {
        let file = format!("{name}.gguf");
        let model = Llama::load(&installed(&file)?)?;
        let [plain, flash] =
            [false, true].map(|flash| Peer::llama_cpp(&file, self.threads.get(), flash));
        let (mut peers, mut session) = ([plain?, flash?], Session::new(&model, 2304)?);
        for (case, kept, count, batches) in [
            ("prompt of 512", 0, 512, 1),
            ("generation", 0, 1, 16),
            ("generation at 2048", 2048, 1, 16),
        ] {
            session.truncate(0);
            if kept > 0 {
                session.predict(&vec![TOKEN; kept])?;
            }
            let ours = || {
                session.truncate(kept);
                (0..batches)
                    .try_fold(TOKEN, |token, _| session.predict(&vec![token; count]))
                    .map(drop)
            };
            self.race(
                &format!("{name}, {case}"),
                count * batches,
                ours,
                (&mut peers, &format!("time {kept} {count} {batches}")),
            )?;
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    rayon::ThreadPoolBuilder::new().num_threads(arguments.threads.get()).build_global()?;
    println!("{}, {} threads", kernels::cpu::model(), arguments.threads);
    arguments.races.iter().try_for_each(|race| match race {
        Race::F32 => arguments.encoder(Precision::Float, "f32.onnx"),
        Race::Int8 => arguments.encoder(Precision::Int8, "int8.onnx"),
        Race::Llama => arguments.types.iter().try_for_each(|name| arguments.llama(name)),
    })
}
