//! What quantised weights take, while they are loaded and afterwards.

use fastrand::Rng;
use kernels::Gemm;
use kernels::quant::{Format, QuantizedMatrix};

use crate::counting::{ALLOCATED, ALLOCATIONS};
use crate::support::matrix::Layout;
use crate::{random, tensor, weights};

#[test]
fn loading_allocates_little_more_than_the_file_has() {
    for &format in Format::ALL {
        for n in [1, 7, 33, 85, 89, 97, 353, 377] {
            let (file, before) = (tensor(format, n, 512, &mut Rng::with_seed(1)), ALLOCATED.get());
            let w = QuantizedMatrix::from_gguf(format, &file, n, 512).unwrap();
            assert!(
                w.bytes() * 100 <= file.len() * 115,
                "{w:?} takes {} for {}",
                w.bytes(),
                file.len()
            );
            assert!((w.bytes()..w.bytes() + 4096).contains(&(ALLOCATED.get() - before)));
        }
    }
}

#[test]
fn a_product_makes_no_decoded_copy_of_the_weights() {
    let (mut rng, (n, k)) = (Rng::with_seed(2), (2048, 2048));
    let w = weights(Format::Q4_0, n, k, &mut rng);
    for (m, rounds) in [(1, false), (1, true), (9, false), (9, true)] {
        let [x, mut y] = [k, n].map(|cols| random(Layout::row_major(m, cols), &mut rng));
        let (product, before) =
            (Gemm::new(x.view(), &w).threads(1), (ALLOCATED.get(), ALLOCATIONS.get()));
        if rounds { product.int8_activations() } else { product }.run(y.view_mut()).unwrap();
        assert!(
            ALLOCATED.get() - before.0 <= n * k,
            "{m} rows took {}",
            ALLOCATED.get() - before.0
        );
        assert!(ALLOCATIONS.get() - before.1 <= 8);
    }
}
