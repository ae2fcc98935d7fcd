//! Exact k-NN and k-means on Fashion-MNIST, with no matrix of distances. Both are checked by plain loops.
//!
//! ```text
//! apt install dataset-fashion-mnist
//! cargo run --release --features nn --example neighbours [FOLDER]
//! ```
//!
//! The images and their labels are by Han Xiao, Kashif Rasul and Roland Vollgraf, of Zalando Research.

mod images;

use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use images::Images;
use kernels::{Gemm, MatMut, MatRef, nn};

const DEBIAN_FOLDER: &str = "/usr/share/datasets/fashion-mnist";
const NEIGHBOURS: usize = 5;
const CLUSTERS: usize = 64;
const ROUNDS: usize = 10;
/// The queries of each search that a plain loop repeats.
const CHECKED: usize = 16;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// For each query, the squared distances to its nearest rows of a base, and the numbers of those rows.
struct Nearest {
    distances: Vec<f32>,
    rows: Vec<u32>,
}

fn nearest(queries: &Images, base: MatRef<f32>, count: usize) -> Outcome<Nearest> {
    let m = queries.count();
    let (mut distances, mut rows) = (vec![0.0; m * count], vec![0; m * count]);
    Gemm::new(queries.matrix(), base.t()).kernel(nn::l2::TABLE).smallest(
        MatMut::row_major(&mut distances, m, count)?,
        MatMut::row_major(&mut rows, m, count)?,
    )?;
    let found = Nearest { distances, rows };
    (0..m).step_by(m.div_ceil(CHECKED)).try_for_each(|query| {
        let answers = query * count..(query + 1) * count;
        check(queries.image(query), base, &found.distances[answers.clone()], &found.rows[answers])
    })?;
    Ok(found)
}

/// Fails unless the distances are the least, in order, and each is that of its row.
fn check(query: &[f32], base: MatRef<f32>, distances: &[f32], rows: &[u32]) -> Outcome {
    let distance = |row: usize| {
        let differences = (0..).zip(query).filter_map(|(at, x)| Some(x - base.get(row, at)?));
        differences.map(|difference| f64::from(difference).powi(2)).sum::<f64>()
    };
    let mut sorted: Vec<f64> = (0..base.rows()).map(distance).collect();
    sorted.sort_by(f64::total_cmp);
    for ((&found, &row), least) in distances.iter().zip(rows).zip(sorted) {
        let is_near = |exact: f64| (f64::from(found) - exact).abs() <= 1e-5 * exact;
        if !is_near(least) || !is_near(distance(row as usize)) {
            return Err(
                format!("the search gave {found} at row {row}, and a loop gives {least}").into()
            );
        }
    }
    Ok(())
}

/// The share of the test images whose label is the commonest among their neighbours.
fn classify(training: &Images, test: &Images) -> Outcome<f64> {
    let found = nearest(test, training.matrix(), NEIGHBOURS)?;
    let vote = |rows: &[u32]| {
        let labels = || rows.iter().map(|&row| training.labels[row as usize]);
        // The last of equal counts wins, which in this order is the nearest.
        labels().rev().max_by_key(|&label| labels().filter(|&other| other == label).count())
    };
    let votes = found.rows.chunks(NEIGHBOURS).map(vote).zip(&test.labels);
    Ok(votes.filter(|&(vote, &label)| vote == Some(label)).count() as f64 / test.count() as f64)
}

/// Lloyd's algorithm, from the first images. Gives the mean squared distance to a centre in each round.
fn cluster(images: &Images) -> Outcome<Vec<f64>> {
    let (width, clusters) = (images.width, CLUSTERS.min(images.count()));
    let mut centres: Vec<f32> = (0..clusters).flat_map(|at| images.image(at)).copied().collect();
    let mut errors = Vec::new();
    for _ in 0..ROUNDS {
        let found = nearest(images, MatRef::row_major(&centres, clusters, width)?, 1)?;
        let total: f64 = found.distances.into_iter().map(f64::from).sum();
        errors.push(total / images.count() as f64);

        let mut members = vec![(0.0f32, vec![0.0; width]); clusters];
        for (image, centre) in found.rows.into_iter().enumerate() {
            let (count, sums) = &mut members[centre as usize];
            *count += 1.0;
            sums.iter_mut().zip(images.image(image)).for_each(|(sum, x)| *sum += x);
        }
        for (centre, (count, sums)) in
            centres.chunks_mut(width).zip(members).filter(|it| it.1.0 > 0.0)
        {
            centre.iter_mut().zip(sums).for_each(|(x, sum)| *x = sum / count);
        }
    }
    if !errors.is_sorted_by(|before, after| *after <= before * 1.0001) {
        return Err(format!("a round of k-means made the clusters worse: {errors:?}").into());
    }
    Ok(errors)
}

fn run(folder: &Path, out: &mut dyn Write) -> Outcome {
    let (training, test) = (Images::read(folder, "train")?, Images::read(folder, "t10k")?);
    let start = Instant::now();
    let right = 100.0 * classify(&training, &test)?;
    let (m, n, time) = (test.count(), training.count(), start.elapsed());
    writeln!(out, "{NEIGHBOURS}-NN of {m} images in {n}: {right:.1}% right, in {time:.1?}")?;

    let start = Instant::now();
    let errors = cluster(&training)?;
    let [first, last] = [0, ROUNDS - 1].map(|round| (errors[round] / training.width as f64).sqrt());
    let time = start.elapsed();
    writeln!(
        out,
        "k-means: {ROUNDS} rounds took a pixel's RMS error from {first:.1} to {last:.1}, in {time:.1?}"
    )?;
    Ok(())
}

fn main() -> ExitCode {
    let folder = std::env::args_os().nth(1).unwrap_or(DEBIAN_FOLDER.into());
    let Err(error) = run(Path::new(&folder), &mut io::stdout()) else { return ExitCode::SUCCESS };
    eprintln!("neighbours: {error}");
    eprintln!("usage: neighbours [FOLDER], by default that of Debian's dataset-fashion-mnist");
    ExitCode::FAILURE
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn write_idx(path: &Path, sizes: &[u32], elements: &[u8]) {
        let header = [0x800 + sizes.len() as u32].into_iter().chain(sizes.iter().copied());
        let mut file = GzEncoder::new(std::fs::File::create(path).unwrap(), Compression::fast());
        file.write_all(
            &header.flat_map(u32::to_be_bytes).chain(elements.to_vec()).collect::<Vec<_>>(),
        )
        .unwrap();
    }

    /// Images of 3×3, whose label is their brightness.
    fn folder() -> tempfile::TempDir {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        for (part, count) in [("train", 300), ("t10k", 40)] {
            let labels: Vec<u8> = (0..count).map(|_| rng.u8(..4)).collect();
            let pixels: Vec<u8> =
                (0..9 * labels.len()).map(|at| 60 * labels[at / 9] + rng.u8(..20)).collect();
            write_idx(
                &folder.path().join(format!("{part}-images-idx3-ubyte.gz")),
                &[count, 3, 3],
                &pixels,
            );
            write_idx(
                &folder.path().join(format!("{part}-labels-idx1-ubyte.gz")),
                &[count],
                &labels,
            );
        }
        folder
    }

    fn report(folder: &Path) -> Result<String, String> {
        let mut out = Vec::new();
        run(folder, &mut out).map_err(|error| error.to_string())?;
        Ok(String::from_utf8(out).unwrap())
    }

    #[test]
    fn classes_that_lie_apart_are_told_apart() {
        assert!(
            report(folder().path()).unwrap().starts_with("5-NN of 40 images in 300: 100.0% right")
        );
    }

    #[test]
    fn the_check_fails_on_a_row_that_is_not_the_nearest() {
        let base = MatRef::row_major(&[1.0, 3.0], 2, 1).unwrap();
        assert!(check(&[0.0], base, &[1.0], &[0]).is_ok());
        assert!(
            check(&[0.0], base, &[9.0], &[1]).is_err()
                && check(&[0.0], base, &[1.0], &[1]).is_err()
        );
    }

    #[test]
    fn a_damaged_file_is_named() {
        let folder = folder();
        let labels = folder.path().join("t10k-labels-idx1-ubyte.gz");
        for (sizes, elements, cause) in [
            (&[40][..], 39, "ubyte.gz has 39 elements for sizes of [40]"),
            (&[40, 1], 40, "ubyte.gz is not an IDX file of bytes in 1 dimensions"),
            (&[39], 39, "`t10k` has 40 images and 39 labels"),
        ] {
            write_idx(&labels, sizes, &vec![0; elements]);
            assert!(report(folder.path()).unwrap_err().ends_with(cause));
        }
        std::fs::write(&labels, "this is not gzipped").unwrap();
        assert!(report(folder.path()).unwrap_err().ends_with("ubyte.gz: invalid gzip header"));
    }

    #[test]
    #[ignore = "needs Debian's dataset-fashion-mnist, and a release build"]
    fn fashion_mnist_is_classified_and_clustered() {
        let [training, test] =
            ["train", "t10k"].map(|part| Images::read(DEBIAN_FOLDER.as_ref(), part).unwrap());
        assert!((0.85..0.86).contains(&classify(&training, &test).unwrap()));
        let errors = cluster(&training).unwrap();
        assert!(errors[ROUNDS - 1] < 0.7 * errors[0]);
    }
}
