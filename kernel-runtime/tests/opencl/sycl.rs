//! A pool that shares queues with a real SYCL runtime. `.ci/checks/65-sycl` builds its side,
//! `sycl_client.cpp`, and names the library in `SYCL_CLIENT`.

use std::ffi::c_void;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, slice, thread};

use cl3::event::CL_COMPLETE;
use kernel_runtime::gpu::backends::OpenCl;
use kernel_runtime::gpu::stream::{Pool, Priority, Stream};
use libloading::Library;

use crate::fixture::{Gate, WORDS, Words};

type Raw = *mut c_void;

/// The functions of `sycl_client.cpp`.
struct Client {
    create: extern "C" fn(bool) -> Raw,
    adopt: extern "C" fn(Raw, Raw) -> Raw,
    destroy: extern "C" fn(Raw),
    native_context: extern "C" fn(Raw) -> Raw,
    native_queue: extern "C" fn(Raw) -> Raw,
    allocate: extern "C" fn(Raw, usize) -> *mut u32,
    copy: extern "C" fn(Raw, *mut u32, *const u32, usize),
    wait: extern "C" fn(Raw),
}

static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    // SAFETY: the fields have the functions' signatures, and the library is never unloaded.
    unsafe {
        let library =
            Box::leak(Box::new(Library::new(env::var_os("SYCL_CLIENT").unwrap()).unwrap()));
        Client {
            create: *library.get("client_create").unwrap(),
            adopt: *library.get("client_adopt").unwrap(),
            destroy: *library.get("client_destroy").unwrap(),
            native_context: *library.get("client_native_context").unwrap(),
            native_queue: *library.get("client_native_queue").unwrap(),
            allocate: *library.get("client_allocate").unwrap(),
            copy: *library.get("client_copy").unwrap(),
            wait: *library.get("client_wait").unwrap(),
        }
    }
});

fn pool_beside(queue: Raw) -> Pool<OpenCl> {
    // SAFETY: the SYCL queue keeps its context live.
    Pool::new(unsafe { OpenCl::with_context((CLIENT.native_context)(queue)) }.unwrap())
}

/// Has SYCL copy words on `queue`, a kernel step them on another stream of the pool, and SYCL copy
/// the result. `shared` is the pool's name for `queue`.
///
/// A gate holds up one stage at a time, so a later one that did not wait would read stale words.
fn assert_ordered_both_ways(queue: Raw, shared: Stream<'_, OpenCl>) {
    let (pool, bytes) = (shared.pool(), 4 * WORDS);
    let (words, other) = (Words::new(pool), pool.stream(Priority::High).unwrap());
    for gated in [shared, other] {
        let [input, middle, output] = [5, 0, 0].map(|value| {
            let memory = (CLIENT.allocate)(queue, bytes);
            // SAFETY: the memory is new, and this long. It is never freed.
            unsafe { slice::from_raw_parts_mut(memory, WORDS) }.fill(value);
            memory
        });
        let gate = gated.submit(|raw| Gate::close(pool, raw)).unwrap();

        (CLIENT.copy)(queue, middle, input, bytes);
        other.wait(&shared.record().unwrap()).unwrap();
        // SAFETY: `middle` has `WORDS` words.
        other.submit(|raw| unsafe { words.step_in_place(raw, middle, 2) }).unwrap();
        shared.wait(&other.record().unwrap()).unwrap();
        (CLIENT.copy)(queue, output, middle, bytes);

        let was_held_up = !shared.query().unwrap();
        thread::sleep(Duration::from_millis(300));
        gate.open(CL_COMPLETE);
        (CLIENT.wait)(queue);
        // SAFETY: the last copy into it has finished.
        assert_eq!(unsafe { slice::from_raw_parts(output, WORDS) }, [3 * 5 + 2; WORDS]);
        assert!(was_held_up && other.query().unwrap());
    }
}

#[test]
#[ignore = "needs a SYCL runtime"]
fn a_sycl_queue_is_an_external_stream() {
    let queue = (CLIENT.create)(true);
    let pool = pool_beside(queue);
    // SAFETY: the SYCL queue keeps its native one live.
    let stream = unsafe { pool.wrap_external(0, (CLIENT.native_queue)(queue)) }.unwrap();
    assert_ordered_both_ways(queue, stream);

    pool.release_external(0, stream.id()).unwrap();
    drop(pool);
    // The queue and its context outlive the pool.
    (CLIENT.wait)(queue);
    (CLIENT.destroy)(queue);
}

#[test]
#[ignore = "needs a SYCL runtime"]
fn a_pooled_stream_is_a_sycl_queue() {
    let first = (CLIENT.create)(true);
    let pool = pool_beside(first);
    let stream = pool.stream(Priority::Normal).unwrap();
    let queue = stream.submit(|raw| (CLIENT.adopt)(raw, first)).unwrap();
    assert_ordered_both_ways(queue, stream);

    // The stream outlives SYCL's use of it.
    (CLIENT.destroy)(queue);
    let words = Words::new(&pool);
    stream.submit(|raw| words.step(raw, 9)).unwrap();
    words.assert_all(stream, 9);
}

#[test]
#[ignore = "needs a SYCL runtime"]
fn unsuitable_sycl_queues_are_refused() {
    let [in_order, out_of_order] = [true, false].map(|in_order| (CLIENT.create)(in_order));
    for (pool, queue, reason) in [
        (pool_beside(out_of_order), out_of_order, "it is out of order"),
        (Pool::new(OpenCl::open().unwrap()), in_order, "`OpenCl::with_context`"),
    ] {
        // SAFETY: the SYCL queue is never destroyed.
        let error = unsafe { pool.wrap_external(0, (CLIENT.native_queue)(queue)) }.unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}
