//! What the tests share: small catalogues, a pool that can be watched, and digests.

use std::cell::RefCell;
use std::fmt::Debug;
use std::rc::{Rc, Weak};

use kernel_runtime::gpu::aql::*;
use sha2::{Digest, Sha256};

pub fn gfx90a() -> Gpu {
    Gpu::new("gfx90a").unwrap()
}

pub fn gfx942() -> Gpu {
    Gpu::new("gfx942").unwrap()
}

pub fn gfx1030() -> Gpu {
    Gpu::new("gfx1030").unwrap()
}

pub fn gfx1100() -> Gpu {
    Gpu::new("gfx1100").unwrap()
}

/// A catalogue file from names and their definitions, such as `block: SQ, event: 4`.
pub fn yaml(entries: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    let mut text = String::from("rocprofiler-sdk:\n  counters-schema-version: 1\n  counters:\n");
    for (name, definition) in entries {
        let (name, definition) = (name.as_ref(), definition.as_ref());
        text += &format!("  - name: {name}\n    definitions:\n");
        text +=
            &format!("    - {{architectures: [gfx90a, gfx942, gfx1030, gfx1100], {definition}}}\n");
    }
    text
}

/// A catalogue in which each event is named `<BLOCK>_<id>`, followed by named formulas.
pub fn catalogue(gpu: Gpu, events: &[(&str, u32)], formulas: &[(&str, &str)]) -> Catalogue {
    let basic = events
        .iter()
        .map(|(block, id)| (format!("{block}_{id}"), format!("block: {block}, event: {id}")));
    let derived = formulas
        .iter()
        .map(|(name, formula)| (name.to_string(), format!("expression: '{formula}'")));
    Catalogue::from_yaml(gpu, &yaml(basic.chain(derived))).unwrap()
}

pub fn builtin_set(gpu: Gpu, names: &[&str]) -> CounterSet {
    CounterSet::new(gpu, &Catalogue::builtin(gpu).metrics(names).unwrap()).unwrap()
}

/// Decodes an output buffer in which each value is its own position.
pub fn numbered_samples(set: &CounterSet) -> Samples {
    let output: Vec<u8> = (0..set.output_bytes() as u64 / 8).flat_map(u64::to_le_bytes).collect();
    set.decode(&output).unwrap()
}

/// The samples in the order of the output buffer.
pub fn layout(set: &CounterSet) -> Vec<Sample> {
    let mut samples: Vec<_> = numbered_samples(set).iter().collect();
    samples.sort_by_key(|sample| sample.value());
    samples
}

#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T, Error>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "`{message}` lacks `{expected}`");
}

pub fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn sha256(words: &[u32]) -> String {
    Sha256::digest(bytes(words)).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The packet as AMD's encoder returns it, before the profiler fills in the header.
pub fn without_header<B>(packet: Packet<'_, B>) -> [u32; 16] {
    let mut words = packet.words();
    words[0] &= !0xffff;
    words
}

/// Hands out the addresses at which AMD's packets were recorded, and can be told to fail.
#[derive(Default)]
pub struct TestPool {
    pub inaccessible: Option<Usage>,
    pub exhausted: Option<Usage>,
    pub misalignment: u64,
    pub shortfall: usize,
    pub log: RefCell<Vec<Logged>>,
}

pub struct Logged {
    pub usage: Usage,
    pub bytes: usize,
    pub memory: Weak<RefCell<Vec<u8>>>,
}

impl TestPool {
    pub fn address(allocation: usize) -> u64 {
        0x3a10_1000_0000 + allocation as u64 * 0x1_1000_0000
    }

    pub fn live(&self) -> usize {
        self.log.borrow().iter().filter(|logged| logged.memory.strong_count() > 0).count()
    }

    /// Writes as the GPU would.
    pub fn poke(&self, allocation: usize, offset: usize, words: &[u32]) {
        let memory = self.log.borrow()[allocation].memory.upgrade().unwrap();
        memory.borrow_mut()[offset..][..words.len() * 4].copy_from_slice(&bytes(words));
    }
}

impl Pool for TestPool {
    type Buffer = TestBuffer;

    fn is_accessible(&self, usage: Usage) -> Result<bool, Error> {
        Ok(self.inaccessible != Some(usage))
    }

    fn allocate(&self, usage: Usage, bytes: usize) -> Result<TestBuffer, Error> {
        if self.exhausted == Some(usage) {
            return Err(Error::OutOfMemory { usage, bytes });
        }
        let mut log = self.log.borrow_mut();
        let address = Self::address(log.len()) + self.misalignment;
        let memory = Rc::new(RefCell::new(vec![0; bytes - self.shortfall]));
        log.push(Logged { usage, bytes, memory: Rc::downgrade(&memory) });
        Ok(TestBuffer { address, memory })
    }
}

#[derive(Debug)]
pub struct TestBuffer {
    address: u64,
    memory: Rc<RefCell<Vec<u8>>>,
}

impl Buffer for TestBuffer {
    fn address(&self) -> u64 {
        self.address
    }

    fn size(&self) -> usize {
        self.memory.borrow().len()
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        self.memory.borrow_mut()[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Error> {
        bytes.copy_from_slice(&self.memory.borrow()[offset..][..bytes.len()]);
        Ok(())
    }
}
