//! All-pairs shortest paths: square the matrix of distances, with min for plus and plus for times.

use kernels::{Error, Gemm, MatMut, MatRef, microkernel};

#[microkernel(identity = f32::INFINITY)]
fn min_plus(acc: f32, a: f32, b: f32) -> f32 {
    acc.min(a + b)
}

const SIDE: usize = 20;
const NODES: usize = SIDE * SIDE;

/// The right answer on a square grid of streets.
fn blocks_apart(from: usize, to: usize) -> f32 {
    ((from / SIDE).abs_diff(to / SIDE) + (from % SIDE).abs_diff(to % SIDE)) as f32
}

fn main() -> Result<(), Error> {
    let expected: Vec<f32> =
        (0..NODES * NODES).map(|at| blocks_apart(at / NODES, at % NODES)).collect();
    // At first, only neighbours are joined.
    let mut distances: Vec<f32> =
        expected.iter().map(|&far| if far <= 1.0 { far } else { f32::INFINITY }).collect();

    // Each product doubles the number of streets that a path may take.
    let mut previous = vec![0.0; NODES * NODES];
    let mut products = 0;
    while distances != previous {
        std::mem::swap(&mut distances, &mut previous);
        let paths = MatRef::row_major(&previous, NODES, NODES)?;
        let longer = MatMut::row_major(&mut distances, NODES, NODES)?;
        Gemm::new(paths, paths).kernel(min_plus::TABLE).run(longer)?;
        products += 1;
    }

    assert_eq!(distances, expected);
    let isa = min_plus::TABLE.selected().isa();
    println!(
        "{NODES} nodes, {products} products on {isa}: corner to corner is {}",
        distances[NODES - 1]
    );
    Ok(())
}

#[test]
fn finds_every_distance() -> Result<(), Error> {
    main()
}
