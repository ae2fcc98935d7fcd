//! The CPUs that the process may use, which a thread that has pinned itself does not see.

use std::thread::available_parallelism;

use once_cell::sync::Lazy;

/// How many threads the process can run at once, within its affinity and any quota.
pub fn process_cpus() -> usize {
    static CPUS: Lazy<usize> =
        Lazy::new(|| unpinned(|| available_parallelism().map_or(1, usize::from)));
    *CPUS
}

pub use os::{has_one_cpu, unpinned};

#[cfg(all(target_os = "linux", not(miri)))]
mod os {
    use std::ffi::{c_int, c_ulong};

    /// As many CPUs as Linux can be built for, one to a bit.
    type Mask = [c_ulong; 8192 / c_ulong::BITS as usize];
    const EMPTY: Mask = [0; _];
    const THIS_THREAD: c_int = 0;

    unsafe extern "C" {
        fn sched_getaffinity(thread: c_int, bytes: usize, mask: *mut Mask) -> c_int;
        fn sched_setaffinity(thread: c_int, bytes: usize, mask: *const Mask) -> c_int;
    }

    fn mask_of(thread: c_int) -> Option<Mask> {
        let mut mask = EMPTY;
        // SAFETY: the size is that of the buffer, in which any bits are valid.
        let status = unsafe { sched_getaffinity(thread, size_of::<Mask>(), &mut mask) };
        (status == 0).then_some(mask)
    }

    fn set_mask(mask: &Mask) {
        // SAFETY: the size is that of the buffer. A refusal leaves the thread as it was.
        unsafe { sched_setaffinity(THIS_THREAD, size_of::<Mask>(), mask) };
    }

    /// This thread's CPUs, and those that any thread has. Linux keeps no mask for a whole process.
    fn masks() -> Option<[Mask; 2]> {
        let own = mask_of(THIS_THREAD)?;
        let mut all = own;
        let mut include = |thread: Option<c_int>| {
            let mask = thread.and_then(mask_of).unwrap_or(EMPTY);
            all.iter_mut().zip(&mask).for_each(|(word, more)| *word |= more);
        };
        include(Some(std::process::id() as c_int));
        if let Ok(threads) = std::fs::read_dir("/proc/self/task") {
            for entry in threads {
                include(entry.ok().and_then(|entry| entry.file_name().to_str()?.parse().ok()));
            }
        }
        Some([own, all])
    }

    /// Whether the process is confined to one CPU at present.
    pub fn has_one_cpu() -> bool {
        masks().is_some_and(|[_, all]| all.iter().map(|word| word.count_ones()).sum::<u32>() == 1)
    }

    /// Runs `work`, which must not unwind, with this thread allowed on all of the process's CPUs.
    pub fn unpinned<T>(work: impl FnOnce() -> T) -> T {
        let Some([own, all]) = masks().filter(|[own, all]| own != all) else { return work() };
        set_mask(&all);
        let result = work();
        set_mask(&own);
        result
    }
}

/// Other systems count the process's CPUs whichever thread asks.
#[cfg(not(all(target_os = "linux", not(miri))))]
mod os {
    pub fn has_one_cpu() -> bool {
        false
    }

    pub fn unpinned<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
}
