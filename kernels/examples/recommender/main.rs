//! Trains a recommender in 16 bits on a file of ratings, and then serves it from tables of 4 bits.
//!
//! ```text
//! cargo run --release --features embeddings --example recommender -- FILE
//! ```
//!
//! A rating is predicted as the dot product of its user's row and its item's.

mod ratings;

use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use fastrand::Rng;
use kernels::{Adagrad, Embeddings, Gemm, MatMut, MatRef, Rows, f16};
use ratings::{Rating, Ratings};

const WIDTH: usize = 32;
const EPOCHS: usize = 20;
const BATCH: usize = 256;
/// One rating in so many is held out.
const HELD_OUT: usize = 10;
const SUGGESTIONS: usize = 5;
const OPTIMISER: Adagrad = Adagrad::rowwise(0.05).weight_decay(0.1);

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The users of some ratings, and their items.
fn indices(ratings: &[Rating]) -> [Vec<usize>; 2] {
    ratings.iter().map(|it| (it.user, it.item)).collect::<(_, _)>().into()
}

/// For each rating: its user's row and its item's, side by side; and how far its prediction is too high.
fn predict(tables: [Embeddings; 2], ratings: &[Rating]) -> Outcome<(Vec<f32>, Vec<f32>)> {
    let (indices, mut pairs) = (indices(ratings), vec![0.0; ratings.len() * 2 * WIDTH]);
    Embeddings::lookup_all(
        &[0, 1].map(|at| (Rows::from_usize(&indices[at], WIDTH), tables[at])),
        &mut pairs,
    )?;
    let dot = |pair: &[f32]| pair.iter().zip(&pair[WIDTH..]).map(|(x, y)| x * y).sum::<f32>();
    let errors = pairs
        .chunks(2 * WIDTH)
        .zip(ratings)
        .map(|(pair, rating)| dot(pair) - rating.stars)
        .collect();
    Ok((pairs, errors))
}

fn train(
    ratings: &mut [Rating],
    counts: [usize; 2],
    mean: f32,
    rng: &mut Rng,
) -> Outcome<[Vec<f16>; 2]> {
    // Every prediction starts near the mean.
    let mut start = || f16::from_f32((mean / WIDTH as f32).sqrt() + 0.1 * (rng.f32() - 0.5));
    let mut tables = counts.map(|rows| Vec::from_iter((0..rows * WIDTH).map(|_| start())));
    let mut states = counts.map(|rows| vec![0.1; rows]);
    for _ in 0..EPOCHS {
        rng.shuffle(ratings);
        for batch in ratings.chunks(BATCH) {
            let (pairs, errors) = predict(tables.each_ref().map(|it| Embeddings::f16(it)), batch)?;
            // The gradient of a row is the other row of its pair, times the error.
            for (at, (indices, others)) in
                indices(batch).iter().zip([&pairs[WIDTH..], &pairs]).enumerate()
            {
                let rows =
                    Rows::from_usize(indices, WIDTH).weights(&errors).batch_stride(2 * WIDTH);
                OPTIMISER.apply_half(
                    rows.stochastic_rounding(rng.u64(..)),
                    &mut tables[at],
                    &mut states[at],
                    others,
                )?;
            }
        }
    }
    Ok(tables)
}

/// The items that a user is predicted to like best.
fn suggest([users, items]: [Embeddings; 2], user: usize, count: usize) -> Outcome<Vec<u32>> {
    let (mut own, mut all) = ([0.0; WIDTH], vec![0.0; count * WIDTH]);
    Rows::from_usize(&[user], WIDTH).lookup_in(users, &mut own)?;
    Rows::all(count, WIDTH).lookup_in(items, &mut all)?;
    let wanted = SUGGESTIONS.min(count);
    let (mut scores, mut best) = (vec![0.0; wanted], vec![0; wanted]);
    Gemm::new(MatRef::row_major(&own, 1, WIDTH)?, MatRef::row_major(&all, count, WIDTH)?.t())
        .largest(
            MatMut::row_major(&mut scores, 1, wanted)?,
            MatMut::row_major(&mut best, 1, wanted)?,
        )?;
    Ok(best)
}

/// Returns the RMS errors on held-out ratings: of their mean, in 16 bits, and in 4.
fn run(text: &str, out: &mut dyn Write) -> Outcome<[f32; 3]> {
    let (Ratings { mut list, users, items }, mut rng) = (Ratings::parse(text)?, Rng::with_seed(1));
    if list.len() < HELD_OUT {
        return Err(
            format!("it has {} ratings, and at least {HELD_OUT} are needed", list.len()).into()
        );
    }
    writeln!(out, "{} ratings by {} users of {} items", list.len(), users.len(), items.len())?;
    rng.shuffle(&mut list);
    let held_out = list.split_off(list.len() - list.len() / HELD_OUT);
    let mean = (list.iter().map(|it| f64::from(it.stars)).sum::<f64>() / list.len() as f64) as f32;
    let halves = train(&mut list, [users.len(), items.len()], mean, &mut rng)?;

    let [of_users, of_items] = halves
        .each_ref()
        .map(|it| Embeddings::quantize_4bit(&Vec::from_iter(it.iter().map(|x| x.to_f32())), WIDTH));
    let nibbles = [of_users?, of_items?];
    let (trained, served) = (
        halves.each_ref().map(|it| Embeddings::f16(it)),
        nibbles.each_ref().map(|it| Embeddings::fused_4bit(it)),
    );
    let errors = [
        Vec::from_iter(held_out.iter().map(|it| mean - it.stars)),
        predict(trained, &held_out)?.1,
        predict(served, &held_out)?.1,
    ];
    let errors @ [of_mean, in_16, in_4] =
        errors.map(|it| (it.iter().map(|x| x * x).sum::<f32>() / it.len() as f32).sqrt());
    writeln!(
        out,
        "RMS error on held-out ratings: {of_mean:.3} by their mean, {in_16:.3} in 16 bits, {in_4:.3} in 4 bits"
    )?;
    let best = Vec::from_iter(
        suggest(served, 0, items.len())?.into_iter().map(|item| items[item as usize]),
    );
    writeln!(out, "the best items for user {}: {}", users[0], best.join(", "))?;
    Ok(errors)
}

fn main() -> ExitCode {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: recommender FILE, whose lines each have a user, an item and a rating");
        return ExitCode::FAILURE;
    };
    let text = std::fs::read_to_string(&path).map_err(Box::from);
    let Err(error) = text.and_then(|text| run(&text, &mut io::stdout())) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("recommender: {}: {error}", Path::new(&path).display());
    ExitCode::FAILURE
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each user gives 5 to the items of its own parity, and 2 to the others.
    fn parities() -> String {
        (0..1600)
            .map(|at| format!("u{},{},{}\n", at / 40, at % 40, 5 - 3 * ((at / 40 + at) % 2)))
            .collect()
    }

    #[test]
    fn tastes_are_learnt_and_survive_in_four_bits() {
        let [of_mean, in_16, in_4] = run(&parities(), &mut io::sink()).unwrap();
        assert!(of_mean > 1.4 && in_16 < 0.3 && in_4 < 0.3, "{of_mean}, {in_16}, {in_4}");
    }

    #[test]
    fn a_file_from_a_spreadsheet_reads_as_a_plain_one() {
        let saved =
            Ratings::parse("\u{feff}user\titem\tstars\r\n\"a\"\tx\t4.5\t2020\r\n\r\nb\tx\t1\r\n")
                .unwrap();
        assert_eq!(
            (saved.users, saved.items, saved.list[0].stars),
            (vec!["a", "b"], vec!["x"], 4.5)
        );
        for (text, cause) in [
            ("a;x;4", "line 1 needs"),
            ("a,x,4\nb,x,good", "line 2 has \"good\""),
            ("a,x,nan", "line 1 has"),
            ("", "it has 0"),
        ] {
            assert!(run(text, &mut io::sink()).unwrap_err().to_string().starts_with(cause));
        }
    }

    #[test]
    #[ignore = "needs MovieLens 100K, in the file that MOVIELENS names"]
    fn movielens_is_predicted_far_better_than_by_its_mean() {
        let text = std::fs::read_to_string(std::env::var_os("MOVIELENS").unwrap()).unwrap();
        let [of_mean, in_16, in_4] = run(&text, &mut io::stdout()).unwrap();
        assert!(of_mean > 1.1 && in_16 < 0.95 && in_4 < in_16 + 0.01);
    }
}
