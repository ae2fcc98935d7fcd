//! The CPUs that the process may use, which a thread that has pinned itself does not see.

use std::thread::available_parallelism;

/// How many threads the process can run at once, within its affinity and any quota.
pub fn process_cpus() -> usize {
    unpinned(|| available_parallelism().map_or(1, usize::from))
}

pub use os::{has_one_cpu, unpinned};

#[cfg(all(target_os = "linux", not(miri)))]
mod os {
    use std::ffi::c_ulong;

    /// As many CPUs as Linux can be built for, one to a bit.
    type Mask = [c_ulong; 8192 / c_ulong::BITS as usize];
    const EMPTY: Mask = [0; _];
    const THIS_THREAD: libc::pid_t = 0;

    fn mask_of(thread: libc::pid_t) -> Option<Mask> {
        let mut mask = EMPTY;
        // SAFETY: the size is that of the buffer, in which any bits are valid.
        let status =
            unsafe { libc::sched_getaffinity(thread, size_of::<Mask>(), mask.as_mut_ptr().cast()) };
        (status == 0).then_some(mask)
    }

    fn set_mask(mask: &Mask) {
        // SAFETY: the size is that of the buffer. A refusal leaves the thread as it was.
        unsafe { libc::sched_setaffinity(THIS_THREAD, size_of::<Mask>(), mask.as_ptr().cast()) };
    }

    /// This thread's CPUs, and those that any thread has. Linux keeps no mask for a whole process.
    fn masks() -> Option<[Mask; 2]> {
        let listed = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let threads = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let others = threads.chain([std::process::id() as libc::pid_t]).filter_map(mask_of);
        let own = mask_of(THIS_THREAD)?;
        Some([
            own,
            others.fold(own, |all, mask| std::array::from_fn(|word| all[word] | mask[word])),
        ])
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
