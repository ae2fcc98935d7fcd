//! Products and updates on another library's streams: wrapped, captured and released.
//!
//! They check what was waited for and what is allocated, so they must run one at a time.

use std::ffi::c_void;

use kernels::gpu::backends::Cuda;
use kernels::gpu::ptx::Buffer;
use kernels::gpu::stream::{Error, Pool, Stream};
use kernels::gpu::{Gemm, MatMut, MatRef, Rows};
use kernels::{Adagrad, gpu};
use libloading::Library;

use crate::support::{assert_refused, upload};

/// Calls a function of `mock.c` that takes one word.
fn mock<A, R>(name: &str, argument: A) -> R {
    // SAFETY: the pool has loaded the library already, and each caller gives the signature.
    unsafe {
        let library = Library::new("libcuda.so.1").unwrap();
        library.get::<extern "C" fn(A) -> R>(name).unwrap()(argument)
    }
}

fn wrap(pool: &Pool<Cuda>, raw: *mut c_void) -> Stream<'_, Cuda> {
    // SAFETY: the mock's foreign streams are never destroyed.
    unsafe { pool.wrap_external(0, raw) }.unwrap()
}

fn foreign_stream() -> *mut c_void {
    mock("mock_foreign_stream", 0i32)
}

/// Returns the nodes of the graph, or -1 if the capture broke.
fn capture(raw: *mut c_void, work: impl FnOnce()) -> i32 {
    mock::<_, ()>("mock_begin_capture", raw);
    work();
    mock("mock_end_capture", raw)
}

fn live_bytes() -> usize {
    mock("mock_live_bytes", 0i32)
}

/// An update of a table that has one row of one column.
struct Update {
    indices: Buffer<i32>,
    operands: [Buffer<f32>; 3],
}

impl Update {
    fn new(stream: Stream<'_, Cuda>, indices: &[i32]) -> Self {
        let operands = [1, 1, indices.len()].map(|length| upload(stream, &vec![1.0; length]));
        Self { indices: upload(stream, indices), operands }
    }

    fn apply(&mut self, stream: Stream<'_, Cuda>) -> Result<(), gpu::ptx::Error> {
        let [w, h, g] = &mut self.operands;
        Adagrad::new(0.1).apply_on(stream, Rows::new(&self.indices, 1), w, h, g)
    }
}

#[test]
#[ignore = "needs the mock CUDA driver to itself"]
fn releasing_reports_a_failed_update_and_waits_for_no_other_stream() {
    let pool = Pool::new(Cuda::open().unwrap());
    let (raw, other) = (foreign_stream(), pool.stream(0).unwrap());
    let (mut good, mut bad) = (Update::new(other, &[0]), Update::new(other, &[7]));
    let mut pending = upload(other, &[1u8]);
    good.apply(other).unwrap();
    other.synchronize().unwrap();
    let before = live_bytes();

    bad.apply(wrap(&pool, raw)).unwrap();
    pending.clear(other).unwrap();
    // Wrapping it again must not lose the failure either.
    let id = wrap(&pool, raw).id();
    assert_eq!(capture(raw, || assert_refused(pool.release_external(0, id), "captured")), 0);
    assert!(matches!(pool.release_external(0, id), Err(Error::Update(_))));
    assert!(matches!(pool.stream_from_id(0, id), Err(Error::UnknownStream { .. })));
    assert!(!other.query().unwrap());

    drop(pending);
    assert_eq!(live_bytes(), before - 1, "the stream's scratch is freed with the next buffer");
}

#[test]
#[ignore = "needs the mock CUDA driver to itself"]
fn scratch_grows_beside_a_capture_without_breaking_it_or_leaking() {
    let grown_by = |capture_another: bool| {
        let pool = Pool::new(Cuda::open().unwrap());
        let stream = pool.stream(0).unwrap();
        let (mut small, mut large) = (Update::new(stream, &[0]), Update::new(stream, &[0; 40]));
        small.apply(stream).unwrap();
        let before = live_bytes();
        let mut grow = || large.apply(stream).unwrap();
        if capture_another {
            assert_eq!(capture(foreign_stream(), grow), 0);
        } else {
            grow();
        }
        stream.synchronize().unwrap();
        live_bytes() - before
    };
    assert_eq!(grown_by(true), grown_by(false));
}

#[test]
#[ignore = "needs the mock CUDA driver to itself"]
fn a_product_can_be_captured_and_an_update_is_refused() {
    let pool = Pool::new(Cuda::open().unwrap());
    let raw = foreign_stream();
    let stream = wrap(&pool, raw);
    let (mut update, a, mut c) =
        (Update::new(stream, &[0]), upload(stream, &[2.0f32]), upload(stream, &[0.0]));
    update.apply(stream).unwrap();
    let nodes = capture(raw, || {
        let a = MatRef::row_major(&a, 1, 1).unwrap();
        Gemm::new(a, a).run(stream, MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
        assert_refused(
            update.apply(stream),
            "cannot run a sparse update on a stream that is being",
        );
    });
    assert_eq!(nodes, 1);
}
