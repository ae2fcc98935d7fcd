//! Prints a race as a table: each contender's speed, and ours against the best of the rest.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

/// One case of a race. Higher speeds are better.
pub struct Row {
    /// What was run.
    pub case: String,
    /// Our speed.
    pub ours: f64,
    /// The peers' speeds, in the table's order; `None` where one cannot run the case.
    pub peers: Vec<Option<f64>>,
    /// The hardware's limit, measured alongside.
    pub peak: Option<f64>,
}

impl Row {
    /// Our speed over the best peer's.
    pub fn ratio(&self) -> Option<f64> {
        self.peers.iter().flatten().copied().reduce(f64::max).map(|best| self.ours / best)
    }
}

/// Rows printed as they are measured, then summed up.
pub struct Table {
    title: String,
    peers: Vec<&'static str>,
    case_width: usize,
    rows: Vec<Row>,
}

impl Table {
    /// Prints the heading, leaving `case_width` columns for each row's case.
    pub fn start(title: String, peers: Vec<&'static str>, case_width: usize) -> Self {
        println!("\n{title}");
        let table = Self { title, peers, case_width, rows: Vec::new() };
        let columns = [&["kernels"], &table.peers[..], &["peak", "of peak", "vs best"]].concat();
        table.print_line("", columns.into_iter().map(String::from));
        table
    }

    /// Prints and keeps a row.
    pub fn push(&mut self, row: Row) {
        let speeds = [&[Some(row.ours)], &row.peers[..], &[row.peak]].concat();
        let speeds = speeds.into_iter().map(|speed| speed.map(format_speed));
        let share = row.peak.map(|peak| format!("{:.0}%", 100.0 * row.ours / peak));
        let ratio = row.ratio().map(|ratio| format!("{ratio:.2}x"));
        let cells = speeds.chain([share, ratio]).map(|cell| cell.unwrap_or_else(|| "-".into()));
        self.print_line(&row.case, cells);
        self.rows.push(row);
    }

    /// Prints the geometric mean of our ratios to the best peer, and the worst of them; then our
    /// share of the peak where we come closest to it.
    pub fn print_summary(&self) {
        let ratios = || self.rows.iter().filter_map(|row| Some((row.ratio()?, &row.case)));
        if let Some((worst, case)) = ratios().min_by(|a, b| a.0.total_cmp(&b.0)) {
            let mean = geometric_mean(ratios().map(|(ratio, _)| ratio));
            println!(
                "against the best peer: geometric mean {mean:.3}x, worst {worst:.3}x ({case})"
            );
        }
        let shares = self.rows.iter().filter_map(|row| Some((row.ours / row.peak?, &row.case)));
        if let Some((share, case)) = shares.max_by(|a, b| a.0.total_cmp(&b.0)) {
            println!("closest to the peak: {:.1}% ({case})", 100.0 * share);
        }
    }

    /// Prints the geometric mean of our speed over a goal: so many `times` the best peer's, or this `share` of the
    /// peak if that is less. Nobody runs faster than a true peak, so one that is beaten is raised.
    pub fn print_goal(&self, times: f64, share: f64) {
        let over_goal = |row: &Row| {
            let peer = row.ours / row.ratio()?;
            let peak = row.peak.map_or(f64::INFINITY, |peak| peak.max(peer).max(row.ours));
            Some(row.ours / (times * peer).min(share * peak))
        };
        let mean = geometric_mean(self.rows.iter().filter_map(over_goal));
        println!(
            "against the lesser of {times}x that peer and {share}x the peak: geometric mean {mean:.3}x"
        );
    }

    /// The positions of up to so many rows in which we do worst against the best peer, the worst first.
    pub fn worst(&self, count: usize) -> Vec<usize> {
        let rows = self.rows.iter().enumerate();
        let mut ratios: Vec<_> = rows.filter_map(|(at, row)| Some((row.ratio()?, at))).collect();
        ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
        ratios.into_iter().take(count).map(|(_, at)| at).collect()
    }

    fn print_line(&self, case: &str, cells: impl Iterator<Item = String>) {
        let cells: String = cells.map(|cell| format!("{cell:>9}")).collect();
        println!("{case:width$}{cells}", width = self.case_width);
    }
}

fn format_speed(speed: f64) -> String {
    format!("{speed:.*}", if speed < 10.0 { 2 } else { 1 })
}

/// The geometric mean, which is NaN of nothing.
pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let logarithms: Vec<f64> = values.into_iter().map(f64::ln).collect();
    (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
}

/// A CSV file with one line for each speed measured.
pub struct CsvFile(csv::Writer<File>);

impl CsvFile {
    /// Creates the file, so that a bad path is found before the race is run.
    pub fn create(path: &Path) -> Result<Self> {
        let mut writer = csv::Writer::from_path(path)
            .with_context(|| format!("cannot create {}", path.display()))?;
        writer.write_record(["race", "case", "contender", "speed"])?;
        Ok(Self(writer))
    }

    /// Appends the rows of `table`.
    pub fn append(&mut self, table: &Table) -> Result<()> {
        for row in &table.rows {
            let peers = table.peers.iter().copied().zip(row.peers.iter().copied());
            let others = [("kernels", Some(row.ours)), ("peak", row.peak)];
            for (contender, speed) in peers.chain(others) {
                if let Some(speed) = speed {
                    let speed = format!("{speed:.3}");
                    self.0.write_record([&table.title, &row.case, contender, &speed])?;
                }
            }
        }
        Ok(self.0.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_is_to_the_best_peer_that_ran() {
        let row = |peers| Row { case: String::new(), ours: 6.0, peers, peak: Some(100.0) };
        assert_eq!(row(vec![Some(2.0), None, Some(4.0)]).ratio(), Some(1.5));
        assert_eq!(row(vec![None]).ratio(), None);
    }

    #[test]
    fn the_mean_is_geometric() {
        assert!((geometric_mean([0.5, 8.0]) - 2.0).abs() < 1e-12);
    }
}
