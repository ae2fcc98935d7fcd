//! PM4 type-3 packets, the language of the GPU's command processor.

use super::Topology;
use super::error::{Error, Result};
use super::registers::{Field, GRBM_GFX_INDEX, Register, cp_coher_cntl, gcr_cntl, grbm_gfx_index};

/// Generations differ in how they copy to memory and flush their caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Gfx9,
    Rdna,
}

#[derive(Clone, Copy)]
enum Opcode {
    PredExec = 0x23,
    WaitRegMem = 0x3c,
    IndirectBuffer = 0x3f,
    CopyData = 0x40,
    EventWrite = 0x46,
    AcquireMem = 0x58,
    SetShReg = 0x76,
    SetUconfigReg = 0x79,
}

/// Register writes name their target by its distance from the start of its space.
const SH_SPACE: u32 = 0x2c00;
const UCONFIG_SPACE: u32 = 0xc000;

/// The registers below those spaces are privileged, and only `COPY_DATA` reaches them.
const fn is_privileged(Register(address): Register) -> bool {
    address < SH_SPACE
}

const ADDRESS_BITS: u32 = 48;

const fn header(opcode: Opcode, body_words: usize) -> u32 {
    const TYPE: Field = Field::bits(31, 30);
    const COUNT: Field = Field::bits(29, 16);
    const OPCODE: Field = Field::bits(15, 8);
    TYPE.of(3) | COUNT.of(body_words as u32 - 1) | OPCODE.of(opcode as u32)
}

/// The low and high words.
pub const fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// Checks that packets can name `bytes` bytes at `address`.
pub fn check_address(what: &'static str, address: u64, bytes: u64, alignment: u64) -> Result<()> {
    let fits = address.checked_add(bytes).is_some_and(|end| end <= 1 << ADDRESS_BITS);
    if address != 0 && address.is_multiple_of(alignment) && fits {
        return Ok(());
    }
    let allowed = format!(
        "a non-zero multiple of {alignment} with room for {bytes} bytes below 2^{ADDRESS_BITS}"
    );
    Err(Error::out_of_range(what, address, allowed))
}

/// The packet that runs `words` words of commands at `address`.
pub fn indirect_buffer(address: u64, words: usize) -> [u32; 4] {
    // No valid topology, even with every counter in use, comes near the limit of this field.
    const IB_SIZE: Field = Field::bits(19, 0);
    const VALID: u32 = 1 << 23;
    const CACHE_POLICY_STREAM: u32 = 1 << 28;
    let [low, high] = split(address);
    let control = IB_SIZE.of(words as u32) | VALID | CACHE_POLICY_STREAM;
    [header(Opcode::IndirectBuffer, 3), low, high, control]
}

/// A source or destination of `COPY_DATA`.
#[derive(Clone, Copy)]
pub enum Operand {
    Register(Register),
    Memory(u64),
    Immediate(u32),
    GpuClock,
}

impl Operand {
    fn words(self) -> [u32; 2] {
        match self {
            Self::Register(Register(word)) | Self::Immediate(word) => [word, 0],
            Self::Memory(address) => split(address),
            Self::GpuClock => [0, 0],
        }
    }
}

/// The options of `COPY_DATA`.
pub mod copy {
    /// Both sides use the streaming cache policy, not LRU.
    pub const STREAM: u32 = 1 << 13 | 1 << 25;
    /// 64 bits move, not 32.
    pub const WIDE: u32 = 1 << 16;
    /// The next packet waits until the write has landed.
    pub const CONFIRM: u32 = 1 << 20;
}

/// A command buffer being written.
pub struct Pm4 {
    dialect: Dialect,
    words: Vec<u32>,
}

impl Pm4 {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, words: Vec::new() }
    }

    pub fn finish(self) -> Vec<u32> {
        self.words
    }

    fn emit(&mut self, opcode: Opcode, body: &[u32]) {
        self.words.push(header(opcode, body.len()));
        self.words.extend(body);
    }

    pub fn set(&mut self, register: Register, value: u32) {
        let Register(address) = register;
        if is_privileged(register) {
            self.copy(Operand::Immediate(value), Operand::Register(register), 0);
        } else if address >= UCONFIG_SPACE {
            self.emit(Opcode::SetUconfigReg, &[address - UCONFIG_SPACE, value]);
        } else {
            self.emit(Opcode::SetShReg, &[address - SH_SPACE, value]);
        }
    }

    /// Directs register accesses to one shader engine and one block instance; `None` means all.
    pub fn select(&mut self, engine: Option<u32>, instance: Option<u32>) {
        use grbm_gfx_index::*;
        let engine = engine.map_or(SE_BROADCAST_WRITES, |index| SE_INDEX.of(index));
        let instance = instance.map_or(INSTANCE_BROADCAST_WRITES, |index| INSTANCE_INDEX.of(index));
        self.set(GRBM_GFX_INDEX, engine | SH_BROADCAST_WRITES | instance);
    }

    pub fn select_all(&mut self) {
        self.select(None, None);
    }

    /// Directs register accesses to the first shader array of one engine.
    pub fn select_first_array(&mut self, engine: u32) {
        use grbm_gfx_index::*;
        self.set(GRBM_GFX_INDEX, SE_INDEX.of(engine) | SH_INDEX.of(0) | INSTANCE_BROADCAST_WRITES);
    }

    /// Directs register accesses to one workgroup processor of one array.
    pub fn select_processor(&mut self, engine: u32, array: u32, processor: u32) {
        use grbm_gfx_index::*;
        // The two bits below the processor choose one of its SIMDs.
        let instance = INSTANCE_INDEX.of(processor << 2);
        self.set(GRBM_GFX_INDEX, SE_INDEX.of(engine) | SH_INDEX.of(array) | instance);
    }

    /// Waits for every compute wave in flight.
    pub fn wait_idle(&mut self) {
        const EVENT_TYPE: Field = Field::bits(5, 0);
        const EVENT_INDEX: Field = Field::bits(11, 8);
        const CS_PARTIAL_FLUSH: u32 = EVENT_TYPE.of(7) | EVENT_INDEX.of(4);
        self.emit(Opcode::EventWrite, &[CS_PARTIAL_FLUSH]);
    }

    /// Polls until `register & mask != reference`.
    pub fn wait_not_equal(&mut self, Register(address): Register, mask: u32, reference: u32) {
        const FUNCTION_NOT_EQUAL: u32 = 4;
        const POLL_INTERVAL: u32 = 4;
        // AMD's encoder passes the offset as if it were a byte address, which clears two bits.
        let offset = (address - UCONFIG_SPACE) & !3;
        let body = [FUNCTION_NOT_EQUAL, offset, 0, reference, mask, POLL_INTERVAL];
        self.emit(Opcode::WaitRegMem, &body);
    }

    /// Polls until `register & mask == 0`.
    pub fn wait_clear(&mut self, Register(address): Register, mask: u32, poll_interval: u32) {
        const FUNCTION_EQUAL: u32 = 3;
        self.emit(Opcode::WaitRegMem, &[FUNCTION_EQUAL, address, 0, 0, mask, poll_interval]);
    }

    /// Copies a register to memory.
    pub fn store(&mut self, register: Register, address: u64, options: u32) {
        let policy = if self.dialect == Dialect::Gfx9 { copy::STREAM } else { 0 };
        self.copy(Operand::Register(register), Operand::Memory(address), policy | options);
    }

    pub fn copy(&mut self, from: Operand, to: Operand, options: u32) {
        const SRC_SEL: Field = Field::bits(3, 0);
        const DST_SEL: Field = Field::bits(11, 8);
        let source = match from {
            Operand::Register(register) if is_privileged(register) => 4,
            Operand::Register(_) => 0,
            Operand::Memory(_) => 1,
            Operand::Immediate(_) => 5,
            Operand::GpuClock => 9,
        };
        let destination = match to {
            Operand::Register(register) if is_privileged(register) => 4,
            Operand::Register(_) => 0,
            // Through the L2 cache.
            Operand::Memory(_) if self.dialect == Dialect::Rdna => 2,
            Operand::Memory(_) => 5,
            Operand::Immediate(_) | Operand::GpuClock => unreachable!("not writable"),
        };
        let control = SRC_SEL.of(source) | DST_SEL.of(destination) | options;
        let ([from_low, from_high], [to_low, to_high]) = (from.words(), to.words());
        self.emit(Opcode::CopyData, &[control, from_low, from_high, to_low, to_high]);
    }

    /// Writes a range back from the GPU's caches, so that the host sees it.
    pub fn flush(&mut self, address: u64, bytes: u64) {
        use cp_coher_cntl::*;
        const UNIT: u64 = 256;
        const POLL_INTERVAL: u32 = 16;
        let caches = TC_ACTION_ENA
            | TC_WB_ACTION_ENA
            | TCL1_ACTION_ENA
            | SH_ICACHE_ACTION_ENA
            | SH_KCACHE_ACTION_ENA;
        // AMD's rounding. It is exact for an aligned address, which a pool's always is.
        let units = (address % UNIT + bytes) / UNIT + u64::from(!bytes.is_multiple_of(UNIT));
        let ([size_low, size_high], [base_low, base_high]) = (split(units), split(address / UNIT));
        let range = [size_low, size_high, base_low, base_high, POLL_INTERVAL];
        let body = match self.dialect {
            Dialect::Gfx9 => [&[caches][..], &range].concat(),
            Dialect::Rdna => {
                [&[0][..], &range, &[gcr_cntl::SEQ_FORWARD | gcr_cntl::GL2_WB]].concat()
            }
        };
        self.emit(Opcode::AcquireMem, &body);
    }

    /// Has only one XCC run what `write` emits; otherwise each of them runs every command.
    pub fn on_xcc(
        &mut self,
        topology: Topology,
        xcc: u32,
        write: impl FnOnce(&mut Self),
    ) -> Result<()> {
        const EXEC_COUNT: Field = Field::bits(13, 0);
        const VIRTUAL_XCC_ID_SELECT: Field = Field::bits(31, 24);
        let mut body = Self::new(self.dialect);
        write(&mut body);
        if topology.xccs() > 1 {
            let words = body.words.len() as u32;
            if words > EXEC_COUNT.max() {
                let allowed = format!("at most {}; use fewer counters a pass", EXEC_COUNT.max());
                return Err(Error::out_of_range(
                    "the word count of one XCC",
                    words.into(),
                    allowed,
                ));
            }
            let predicate = EXEC_COUNT.of(words) | VIRTUAL_XCC_ID_SELECT.of(1 << xcc);
            self.emit(Opcode::PredExec, &[predicate]);
        }
        self.words.append(&mut body.words);
        Ok(())
    }
}
