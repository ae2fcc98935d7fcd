//! CPU products as the jobs of host streams.

use std::sync::{Arc, Mutex};

use kernels::gpu::backends::Host;
use kernels::gpu::stream::Priority;
use kernels::{Error, Gemm, MatMut, MatRef};

/// Large enough for a product to use rayon's threads beside its queue's.
const SIZE: usize = 256;

fn square(matrix: &Mutex<Vec<f32>>, rows: usize) -> Result<(), Error> {
    let mut matrix = matrix.lock().unwrap();
    let old = matrix.clone();
    let old = MatRef::row_major(&old, rows, SIZE)?;
    Gemm::new(old, old).run(MatMut::row_major(&mut matrix, rows, SIZE)?)
}

#[test]
fn products_follow_events_and_report_errors_at_the_next_synchronise() {
    let pool = Host::pool();
    let [first, second] = [Priority::Low, Priority::High].map(|it| pool.stream(it).unwrap());
    let matrix = Arc::new(Mutex::new(vec![1.0; SIZE * SIZE]));
    let job = |rows| {
        let matrix = Arc::clone(&matrix);
        move || Ok(square(&matrix, rows)?)
    };

    first.enqueue(job(SIZE)).unwrap();
    second.wait(&first.record().unwrap()).unwrap();
    second.enqueue(job(3)).unwrap();
    second.enqueue(job(SIZE)).unwrap();

    let error = second.synchronize().unwrap_err();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    let text: String = causes.map(|cause| cause.to_string()).collect();
    assert!(text.contains("cannot multiply 3×256 by 3×256"), "{text}");
    assert!(matrix.lock().unwrap().iter().all(|&x| x == SIZE.pow(3) as f32));
}
