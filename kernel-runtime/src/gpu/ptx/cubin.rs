//! What `ptxas` produces: machine code, and each entry's resources as read from its log.

use std::fmt;

/// Machine code for one target.
#[derive(Clone)]
pub struct Cubin {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    log: String,
}

impl Cubin {
    pub(super) fn new(bytes: Vec<u8>, log: String) -> Self {
        Self { bytes, entries: read_entries(&log), log }
    }

    /// The ELF image.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The kernels, ordered by name.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The kernel of that name.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    /// Everything that `ptxas` printed, warnings included.
    pub fn log(&self) -> &str {
        &self.log
    }
}

impl fmt::Debug for Cubin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cubin").field("entries", &self.entries).finish_non_exhaustive()
    }
}

/// Whether `image` is a 64-bit ELF file that reaches to the end of both of its tables of headers,
/// which come last in a cubin.
pub(super) fn is_whole(image: &[u8]) -> bool {
    // Where the file header has each table's offset, its entries' size and their count.
    const TABLES: [[usize; 3]; 2] = [[0x20, 0x36, 0x38], [0x28, 0x3a, 0x3c]];
    let Some(header) = image.first_chunk::<64>() else { return false };
    let field = |at: usize, bytes: usize| {
        header[at..][..bytes].iter().rfold(0, |value, &byte| value << 8 | u128::from(byte))
    };
    let end =
        |[offset, size, count]: [usize; 3]| field(offset, 8) + field(size, 2) * field(count, 2);
    header.starts_with(b"\x7fELF\x02")
        && TABLES.into_iter().all(|table| end(table) <= image.len() as u128)
}

/// The resources of one kernel. Stack and spills include those of the functions that it calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    name: String,
    registers: u32,
    stack_bytes: u32,
    spill_store_bytes: u32,
    spill_load_bytes: u32,
    shared_bytes: u32,
}

impl Entry {
    /// The name after `.entry`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Registers per thread.
    pub fn registers(&self) -> u32 {
        self.registers
    }

    /// Bytes of stack per thread.
    pub fn stack_bytes(&self) -> u32 {
        self.stack_bytes
    }

    /// Bytes stored by the spill instructions in the code.
    pub fn spill_store_bytes(&self) -> u32 {
        self.spill_store_bytes
    }

    /// Bytes loaded by the spill instructions in the code.
    pub fn spill_load_bytes(&self) -> u32 {
        self.spill_load_bytes
    }

    /// Bytes of static shared memory per block.
    pub fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }
}

/// An entry's section of the log holds its own figures, then those of each function it calls.
fn read_entries(log: &str) -> Vec<Entry> {
    let sections = log.split("Compiling entry function '").skip(1);
    let mut entries: Vec<_> = sections
        .filter_map(|section| {
            let (name, figures) = section.split_once('\'')?;
            Some(Entry {
                name: name.to_owned(),
                registers: total(figures, " registers"),
                stack_bytes: total(figures, " bytes stack frame"),
                spill_store_bytes: total(figures, " bytes spill stores"),
                spill_load_bytes: total(figures, " bytes spill loads"),
                shared_bytes: total(figures, " bytes smem"),
            })
        })
        .collect();
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    entries
}

/// The sum of the numbers before `unit`. Warnings repeat figures, so they are passed over.
fn total(section: &str, unit: &str) -> u32 {
    let lines = section.lines().filter(|line| !line.contains("warning :"));
    let numbers =
        lines.filter_map(|line| line.split_once(unit)?.0.rsplit(' ').next()?.parse().ok());
    numbers.fold(0, u32::saturating_add)
}
