//! Carries a thread's floating-point mode to other threads, and their exception flags back.
//!
//! Rust itself never changes the mode, but a host may, to flush denormals or to round another way.

/// The direction of rounding, the treatment of denormals, and which exceptions trap.
#[derive(Clone, Copy)]
pub struct FloatMode(u32);

impl FloatMode {
    /// The mode in which a process starts.
    pub const DEFAULT: Self = Self(arch::DEFAULT_MODE);

    pub fn current() -> Self {
        Self(arch::read().0)
    }

    /// Runs `work` in this mode, and returns its result and the flags that it raised. The thread's
    /// own mode and flags are then as they were, unless `work` unwinds.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> (T, u32) {
        let own = arch::read();
        if own != (self.0, 0) {
            arch::write(self.0, 0);
        }
        let (result, after) = (work(), arch::read());
        if after != own {
            arch::write(own.0, own.1);
        }
        (result, after.1)
    }
}

/// Runs `work`, which must not unwind, so that an invalid operation or a division by zero neither
/// traps nor leaves a flag. This is for routines that meet those in work that they then discard.
pub fn ignoring_invalid<T>(work: impl FnOnce() -> T) -> T {
    let (mode, before) = arch::read();
    if arch::without_traps(mode) != mode {
        arch::write(arch::without_traps(mode), before);
    }
    let (result, after) = (work(), arch::read());
    let flags = after.1 & !arch::INVALID_OR_DIVISION | before;
    if after != (mode, flags) {
        arch::write(mode, flags);
    }
    result
}

/// Sets these flags on this thread. Setting a flag never traps.
pub fn raise(flags: u32) {
    let (mode, own) = arch::read();
    if flags & !own != 0 {
        arch::write(mode, own | flags);
    }
}

/// One register, MXCSR, holds both the mode and the flags.
#[cfg(all(target_arch = "x86_64", not(miri)))]
mod arch {
    use std::arch::asm;

    pub const DEFAULT_MODE: u32 = 0x1f80;
    pub const INVALID_OR_DIVISION: u32 = 0b101;
    const FLAGS: u32 = 0x3f;

    /// A bit seven places above each flag masks its trap.
    pub fn without_traps(mode: u32) -> u32 {
        mode | INVALID_OR_DIVISION << 7
    }

    pub fn read() -> (u32, u32) {
        let mut bits = 0u32;
        // SAFETY: the instruction writes four bytes, to a local of that size.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut bits, options(nostack, preserves_flags)) };
        (bits & !FLAGS, bits & FLAGS)
    }

    pub fn write(mode: u32, flags: u32) {
        // SAFETY: the mode is the default, or was read from this register by the thread whose work
        // is to run in it, so no reserved bit is set and that work gets the arithmetic it expects.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(mode | flags), options(nostack)) };
    }
}

/// FPCR holds the mode, and FPSR the flags.
#[cfg(all(target_arch = "aarch64", not(miri)))]
mod arch {
    use std::arch::asm;

    pub const DEFAULT_MODE: u32 = 0;
    pub const INVALID_OR_DIVISION: u32 = 0b11;

    /// A bit eight places above each flag enables its trap.
    pub fn without_traps(mode: u32) -> u32 {
        mode & !(INVALID_OR_DIVISION << 8)
    }

    pub fn read() -> (u32, u32) {
        let (mode, flags): (u64, u64);
        // SAFETY: any thread may read these registers, and doing so changes nothing.
        unsafe {
            asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) mode, out(reg) flags, options(nostack))
        };
        (mode as u32, flags as u32)
    }

    pub fn write(mode: u32, flags: u32) {
        let (mode, flags) = (u64::from(mode), u64::from(flags));
        // SAFETY: the mode is the default, or was read from this register by the thread whose work
        // is to run in it, so no reserved bit is set and that work gets the arithmetic it expects.
        unsafe {
            asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) mode, in(reg) flags, options(nostack))
        };
    }
}

/// Elsewhere, each thread keeps its own mode and flags.
#[cfg(any(miri, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod arch {
    pub const DEFAULT_MODE: u32 = 0;
    pub const INVALID_OR_DIVISION: u32 = 0;

    pub fn without_traps(mode: u32) -> u32 {
        mode
    }

    pub fn read() -> (u32, u32) {
        (DEFAULT_MODE, 0)
    }

    pub fn write(_mode: u32, _flags: u32) {}
}
