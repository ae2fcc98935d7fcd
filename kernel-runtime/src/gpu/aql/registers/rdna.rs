//! The thread-trace registers of gfx10 and gfx11, under AMD's names less `SQ_THREAD_TRACE_`.
//!
//! A GPU reports where its blocks of registers start. These addresses assume the starts of
//! Navi 21, as AMD's encoder does when it cannot ask.

use super::{Field, Register};

pub const COMPUTE_THREAD_TRACE_ENABLE: Register = Register(0x2e1e);

#[derive(Debug, PartialEq, Eq)]
pub struct TraceRegisters {
    pub buf0_base: Register,
    pub buf0_size: Register,
    pub wptr: Register,
    pub mask: Register,
    pub token_mask: Register,
    pub ctrl: Register,
    pub status: Register,
    pub dropped_cntr: Register,
}

pub const GFX10_TRACE: TraceRegisters = TraceRegisters {
    buf0_base: Register(0x2340),
    buf0_size: Register(0x2341),
    wptr: Register(0x2344),
    mask: Register(0x2345),
    token_mask: Register(0x2346),
    ctrl: Register(0x2347),
    status: Register(0x2348),
    dropped_cntr: Register(0x2349),
};

pub const GFX11_TRACE: TraceRegisters = TraceRegisters {
    buf0_base: Register(0xd9e8),
    buf0_size: Register(0xd9e9),
    wptr: Register(0xd9ef),
    mask: Register(0xd9ed),
    token_mask: Register(0xd9ee),
    ctrl: Register(0xd9ec),
    status: Register(0xd9f4),
    dropped_cntr: Register(0xd9fa),
};

pub mod buf0_size {
    use super::Field;
    pub const BASE_HI: Field = Field::bits(3, 0);
    /// In pages.
    pub const SIZE: Field = Field::bits(29, 8);
}

pub mod wptr {
    use super::Field;
    pub const OFFSET: Field = Field::bits(28, 0);
}

/// Whose instructions are recorded.
pub mod mask {
    use super::Field;
    pub const SIMD_SEL: Field = Field::bits(1, 0);
    pub const WGP_SEL: Field = Field::bits(7, 4);
    const WTYPE_INCLUDE: Field = Field::bits(16, 10);
    pub const COMPUTE_WAVES: u32 = WTYPE_INCLUDE.of(1 << 6);
    pub const EXCLUDE_NONDETAIL_SHADERDATA: u32 = 1 << 17;
}

/// Which kinds of token are recorded.
pub mod token_mask {
    use super::Field;
    pub const TOKEN_EXCLUDE: Field = Field::bits(10, 0);
    pub const VALU: u32 = 1 << 2;
    pub const WAVE_READY: u32 = 1 << 3;
    pub const WAVE: u32 = 1 << 4;
    pub const REG: u32 = 1 << 5;
    pub const IMMEDIATE: u32 = 1 << 6;
    pub const INST: u32 = 1 << 8;
    const REG_INCLUDE: Field = Field::bits(23, 16);
    pub const USERDATA: u32 = REG_INCLUDE.of(1 << 3);
    pub const INST_EXCLUDE: Field = Field::bits(25, 24);
    pub const REG_EXCLUDE: Field = Field::bits(28, 26);
}

pub mod ctrl {
    use super::Field;
    const MODE: Field = Field::bits(1, 0);
    pub const OFF: u32 = MODE.of(0);
    pub const ON: u32 = MODE.of(1);
    pub const HIWATER: Field = Field::bits(8, 6);
    pub const UTIL_TIMER: u32 = 1 << 13;
    pub const RT_FREQ: Field = Field::bits(17, 16);
    pub const LOWATER_OFFSET: Field = Field::bits(22, 20);
    pub const AUTO_FLUSH_MODE: u32 = 1 << 29;
    pub const DRAW_EVENT_EN: u32 = 1 << 31;

    pub mod gfx10 {
        pub const REG_STALL_EN: u32 = 1 << 9;
        pub const SPI_STALL_EN: u32 = 1 << 10;
        pub const SQ_STALL_EN: u32 = 1 << 11;
        pub const REG_DROP_ON_STALL: u32 = 1 << 12;
    }

    pub mod gfx11 {
        pub const SPI_STALL_EN: u32 = 1 << 11;
        pub const SQ_STALL_EN: u32 = 1 << 12;
    }
}

pub mod status {
    use super::Field;
    /// A bit for each pipe whose waves have yet to finish.
    pub const FINISH_PENDING: Field = Field::bits(9, 2);
    pub const UTC_ERROR: u32 = 1 << 24;
    pub const BUSY: u32 = 1 << 25;
}
