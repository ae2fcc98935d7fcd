//! The registers that profiling uses, and their fields, under AMD's names.
//!
//! Later generations keep gfx9's counter registers, but have trace registers of their own.

pub mod rdna;

/// A register's address, in 32-bit words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u32);

/// A run of bits in a register or a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    low: u32,
    width: u32,
}

impl Field {
    /// Bits `high` down to `low`, inclusive, as manuals write them.
    pub const fn bits(high: u32, low: u32) -> Self {
        Self { low, width: high - low + 1 }
    }

    pub const fn max(self) -> u32 {
        u32::MAX >> (32 - self.width)
    }

    /// `value` in place. It must have been validated: AMD's encoder would drop the excess bits.
    pub const fn of(self, value: u32) -> u32 {
        debug_assert!(value <= self.max());
        value << self.low
    }

    pub const fn all(self) -> u32 {
        self.of(self.max())
    }

    pub const fn extract(self, word: u32) -> u32 {
        (word >> self.low) & self.max()
    }
}

pub const COMPUTE_PERFCOUNT_ENABLE: Register = Register(0x2e0b);
pub const GRBM_GFX_INDEX: Register = Register(0xc200);
pub const SQ_THREAD_TRACE_BASE: Register = Register(0xc330);
pub const SQ_THREAD_TRACE_SIZE: Register = Register(0xc331);
pub const SQ_THREAD_TRACE_MASK: Register = Register(0xc332);
pub const SQ_THREAD_TRACE_TOKEN_MASK: Register = Register(0xc333);
pub const SQ_THREAD_TRACE_CTRL: Register = Register(0xc335);
pub const SQ_THREAD_TRACE_MODE: Register = Register(0xc336);
pub const SQ_THREAD_TRACE_BASE2: Register = Register(0xc337);
pub const SQ_THREAD_TRACE_TOKEN_MASK2: Register = Register(0xc338);
pub const SQ_THREAD_TRACE_WPTR: Register = Register(0xc339);
pub const SQ_THREAD_TRACE_STATUS: Register = Register(0xc33a);
pub const SQ_THREAD_TRACE_HIWATER: Register = Register(0xc33b);
pub const SQ_THREAD_TRACE_CNTR: Register = Register(0xc33c);
pub const SQ_THREAD_TRACE_USERDATA_2: Register = Register(0xc342);
pub const SQ_THREAD_TRACE_USERDATA_3: Register = Register(0xc343);
pub const CP_PERFMON_CNTL: Register = Register(0xd808);
pub const SQ_PERFCOUNTER_CTRL: Register = Register(0xd9e0);
pub const SQ_PERFCOUNTER_MASK: Register = Register(0xd9e1);
pub const SQ_PERFCOUNTER_CTRL2: Register = Register(0xd9e2);
pub const RLC_PERFMON_CLK_CNTL: Register = Register(0xdcbf);

/// Which copy of a repeated block the following register accesses reach.
pub mod grbm_gfx_index {
    use super::Field;
    pub const INSTANCE_INDEX: Field = Field::bits(7, 0);
    pub const SH_INDEX: Field = Field::bits(15, 8);
    pub const SE_INDEX: Field = Field::bits(23, 16);
    pub const SH_BROADCAST_WRITES: u32 = 1 << 29;
    pub const INSTANCE_BROADCAST_WRITES: u32 = 1 << 30;
    pub const SE_BROADCAST_WRITES: u32 = 1 << 31;
}

pub mod compute_perfcount_enable {
    pub const PERFCOUNT_ENABLE: u32 = 1 << 0;
}

pub mod rlc_perfmon_clk_cntl {
    /// Keeps clocks running, for a gated block does not count.
    pub const PERFMON_CLOCK_STATE: u32 = 1 << 0;
}

pub mod cp_perfmon_cntl {
    use super::Field;
    const PERFMON_STATE: Field = Field::bits(3, 0);
    pub const DISABLE_AND_RESET: u32 = PERFMON_STATE.of(0);
    pub const START_COUNTING: u32 = PERFMON_STATE.of(1);
    pub const STOP_COUNTING: u32 = PERFMON_STATE.of(2);
    pub const PERFMON_SAMPLE_ENABLE: u32 = 1 << 10;
}

/// The fields above the event number, which every block keeps in its lowest bits.
pub mod sq_perfcounter_select {
    use super::Field;
    pub const SQC_BANK_MASK: Field = Field::bits(15, 12);
    pub const SQC_CLIENT_MASK: Field = Field::bits(19, 16);
    pub const SIMD_MASK: Field = Field::bits(27, 24);
}

/// Which shader stages and address spaces are counted.
pub mod sq_perfcounter_ctrl {
    use super::Field;
    pub const PS_EN: u32 = 1 << 0;
    pub const VS_EN: u32 = 1 << 1;
    pub const GS_EN: u32 = 1 << 2;
    pub const ES_EN: u32 = 1 << 3;
    pub const HS_EN: u32 = 1 << 4;
    pub const LS_EN: u32 = 1 << 5;
    pub const CS_EN: u32 = 1 << 6;
    pub const VMID_MASK: Field = Field::bits(31, 16);
}

/// On gfx11, which address spaces are counted.
pub mod sq_perfcounter_ctrl2 {
    use super::Field;
    pub const FORCE_EN: u32 = 1 << 0;
    pub const VMID_EN: Field = Field::bits(16, 1);
}

/// Which compute units of each shader array are counted.
pub mod sq_perfcounter_mask {
    use super::Field;
    pub const SH0_MASK: Field = Field::bits(15, 0);
    pub const SH1_MASK: Field = Field::bits(31, 16);
}

pub mod sq_thread_trace_mask {
    use super::Field;
    pub const CU_SEL: Field = Field::bits(4, 0);
    pub const REG_STALL_EN: u32 = 1 << 7;
    pub const SIMD_EN: Field = Field::bits(11, 8);
    pub const SPI_STALL_EN: u32 = 1 << 14;
    pub const SQ_STALL_EN: u32 = 1 << 15;
}

/// Which kinds of token are recorded.
pub mod sq_thread_trace_token_mask {
    use super::Field;
    pub const MISC: u32 = 1 << 0;
    pub const TIME: u32 = 1 << 1;
    pub const REG: u32 = 1 << 2;
    pub const WAVE_START: u32 = 1 << 3;
    pub const REG_CS: u32 = 1 << 5;
    pub const WAVE_END: u32 = 1 << 6;
    pub const INST: u32 = 1 << 10;
    pub const INST_PC: u32 = 1 << 11;
    pub const USERDATA: u32 = 1 << 12;
    pub const ISSUE: u32 = 1 << 13;
    pub const REG_CS_PRIV: u32 = 1 << 15;
    pub const REG_MASK: Field = Field::bits(23, 16);
}

pub mod sq_thread_trace_token_mask2 {
    use super::Field;
    pub const INST_MASK: Field = Field::bits(31, 0);
}

pub mod sq_thread_trace_mode {
    use super::Field;
    pub const MASK_CS: Field = Field::bits(20, 18);
    const MODE: Field = Field::bits(22, 21);
    pub const OFF: u32 = MODE.of(0);
    pub const ON: u32 = MODE.of(1);
    pub const AUTOFLUSH_EN: u32 = 1 << 25;
}

pub mod sq_thread_trace_size {
    use super::Field;
    /// In pages.
    pub const SIZE: Field = Field::bits(21, 0);
}

pub mod sq_thread_trace_ctrl {
    pub const RESET_BUFFER: u32 = 1 << 31;
}

pub mod sq_thread_trace_wptr {
    use super::Field;
    pub const WPTR: Field = Field::bits(29, 0);
    pub const BYTES_PER_STEP: u64 = 32;
}

pub mod sq_thread_trace_status {
    pub const UTC_ERROR: u32 = 1 << 28;
    pub const BUSY: u32 = 1 << 30;
    pub const FULL: u32 = 1 << 31;
}

/// The flags of `ACQUIRE_MEM` from gfx10 on.
pub mod gcr_cntl {
    pub const GL2_WB: u32 = 1 << 15;
    pub const SEQ_FORWARD: u32 = 1 << 16;
}

/// The flags of `ACQUIRE_MEM` on gfx9: which caches to write back and invalidate.
pub mod cp_coher_cntl {
    pub const TC_WB_ACTION_ENA: u32 = 1 << 18;
    pub const TCL1_ACTION_ENA: u32 = 1 << 22;
    pub const TC_ACTION_ENA: u32 = 1 << 23;
    pub const SH_KCACHE_ACTION_ENA: u32 = 1 << 27;
    pub const SH_ICACHE_ACTION_ENA: u32 = 1 << 29;
}
