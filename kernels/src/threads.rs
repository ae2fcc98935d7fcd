//! Runs your own loops on the threads that products use.
//!
//! Between two products, a loop that is given to rayon must wake its workers, which takes tens of
//! microseconds. [`for_each`] finds them still waiting.

use kernel_runtime::private::threads;

/// Calls `work(task)` once for each of `0..tasks`, and returns when all the calls have.
///
/// The caller and up to [`count`]` - 1` workers of its rayon pool each take the next task when they
/// are free, so a few tasks for each thread share the work evenly. Tasks may also run one after
/// another on the caller, so none may wait for a later one. They may run products, `par_iter` or
/// loops of their own, but not `rayon::broadcast`: the caller runs nothing else while it waits.
///
/// ```
/// use std::sync::Mutex;
///
/// let mut data = vec![1.0f32; 4096];
/// let chunks: Vec<_> = data.chunks_mut(1024).map(Mutex::new).collect();
/// kernels::threads::for_each(chunks.len(), |task| {
///     chunks[task].lock().unwrap().iter_mut().for_each(|x| *x *= 2.0);
/// });
/// assert!(data.iter().all(|&x| x == 2.0));
/// ```
///
/// # Panics
///
/// A task's panic resumes in the caller, once the running tasks have ended. Those that had not
/// begun never do.
pub fn for_each(tasks: usize, work: impl Fn(usize) + Sync) {
    threads::run(if tasks > 1 { count() } else { 1 }, tasks, &work);
}

/// The most threads that a product or [`for_each`] would use if this thread called it: the size of
/// its rayon pool, or `KERNELS_NUM_THREADS` if that is less.
pub fn count() -> usize {
    threads::available(None)
}
