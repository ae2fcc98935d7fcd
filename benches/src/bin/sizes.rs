//! Charts speed against square size, where a cliff between two paths is plain to see.

use std::iter;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use benches::gemm::{Field, Float, FloatType, Options, Shape};
use benches::peers;
use benches::report::{Row, geometric_mean};
use clap::Parser;
use plotters::prelude::*;

const DROPS_LISTED: usize = 10;
/// The peers' lines, told apart with any colour vision (Okabe and Ito). Ours is black.
const PEER_COLOURS: [RGBColor; 6] = [
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 158, 115),
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
];

/// Charts GFLOP/s against square size, and lists our largest drops from one size to the next.
#[derive(Parser)]
#[command(mut_arg("time", |time| time.default_value("4")))]
struct Arguments {
    /// The element type
    #[arg(long = "type", default_value = "f32", value_name = "TYPE")]
    float: FloatType,
    /// The thread count
    #[arg(long, default_value = "1", value_name = "N")]
    threads: NonZeroUsize,
    /// The last size
    #[arg(long, default_value = "512", value_name = "N")]
    largest: NonZeroUsize,
    /// Where to write the chart
    #[arg(long, default_value = "sizes.svg", value_name = "FILE")]
    svg: PathBuf,
    #[command(flatten)]
    options: Options,
}

fn run<T: Float>(arguments: &Arguments) -> Result<()> {
    let field = Field::<T>::load(&arguments.options, arguments.threads.get())?;
    let race = |size: usize| field.race(size.to_string(), Shape::square(size));
    let rows = (1..=arguments.largest.get()).map(race).collect::<Result<Vec<_>>>()?;

    println!("{}", field.title());
    print_drops(&rows);
    print_ratios(&rows);
    draw(&arguments.svg, &field.title(), &field.peer_names(), &rows)?;
    println!("wrote {}", arguments.svg.display());
    Ok(())
}

/// Compares shares of the peak, so that a change of clock speed is not taken for a cliff.
fn print_drops(rows: &[Row]) {
    let share = |row: &Row| row.ours / row.peak.unwrap_or(1.0);
    let steps = rows.iter().zip(&rows[1..]).map(|(a, b)| (1.0 - share(b) / share(a), a, b));
    let mut drops: Vec<_> = steps.filter(|(drop, ..)| *drop > 0.0).collect();
    drops.sort_by(|a, b| b.0.total_cmp(&a.0));
    println!("largest drops in our share of the peak:");
    for (drop, from, to) in drops.into_iter().take(DROPS_LISTED) {
        let (sizes, percent) = (format!("{} -> {}", from.case, to.case), 100.0 * drop);
        println!("{sizes:>12}{percent:5.0}%  {:.1} -> {:.1}", from.ours, to.ours);
    }
}

fn print_ratios(rows: &[Row]) {
    let mut ratios: Vec<_> = rows.iter().filter_map(|row| Some((row.ratio()?, row))).collect();
    if ratios.is_empty() {
        return;
    }
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mean = geometric_mean(ratios.iter().map(|(ratio, _)| *ratio));
    println!("against the best peer: geometric mean {mean:.3}x, worst:");
    for (ratio, row) in ratios.into_iter().take(DROPS_LISTED) {
        println!("{:>12}{ratio:6.2}x", row.case);
    }
}

fn draw(path: &Path, title: &str, peers: &[&str], rows: &[Row]) -> Result<()> {
    let speeds = |row: &Row| [row.peak, Some(row.ours)].into_iter().chain(row.peers.clone());
    let top = rows.iter().flat_map(speeds).flatten().fold(0.0, f64::max);

    let canvas = SVGBackend::new(path, (960, 540)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .caption(title, ("sans-serif", 22))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(56)
        .build_cartesian_2d(0..rows.len(), 0.0..1.05 * top)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.1))
        .label_style(("sans-serif", 16))
        .y_label_formatter(&|speed| format!("{speed:.0}"))
        .x_desc("m = n = k")
        .y_desc("GFLOP/s")
        .draw()?;

    let mut line = |name: &str, style: ShapeStyle, speed: &dyn Fn(&Row) -> Option<f64>| {
        let points = iter::zip(1.., rows).filter_map(|(size, row)| Some((size, speed(row)?)));
        chart.draw_series(LineSeries::new(points, style)).map(|series| {
            series.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        })
    };
    line("FMA peak", BLACK.mix(0.3).into(), &|row| row.peak)?;
    for (index, (name, colour)) in iter::zip(peers, PEER_COLOURS).enumerate() {
        line(name, colour.into(), &|row| row.peers[index])?;
    }
    line("kernels", BLACK.stroke_width(2), &|row| Some(row.ours))?;

    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(("sans-serif", 16))
        .background_style(WHITE.mix(0.85))
        .draw()?;
    Ok(canvas.present()?)
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    // SAFETY: no thread has been started.
    unsafe { peers::configure(arguments.options.avx2) };
    match arguments.float {
        FloatType::F32 => run::<f32>(&arguments),
        FloatType::F64 => run::<f64>(&arguments),
    }
}
