//! The entries of generated modules: joins, loads and launches them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::gpu::backends::Cuda;
use crate::gpu::ptx::{Argument, Error, Function, Launch, Module, Options};
use crate::gpu::stream::{Stream, lock};

/// In a block of any entry.
pub(super) const THREADS: usize = 256;
/// In a product's module, what precedes this line is replaced by an epilogue's module.
const JOINT: &str = "// The product.";

/// A module, in the parts that the compiler wrote.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub text: &'static str,
    pub epilogue: Option<&'static str>,
}

/// A device, the addresses of a source's parts, and an entry's name. Hashing the text itself, as
/// [`Module::load`] does, would take longer than a launch.
type Key = (usize, usize, Option<usize>, String);

impl Source {
    /// The entry `name`, loaded on first use.
    pub fn entry(self, device: usize, name: &str) -> Result<Entry, Error> {
        static LOADED: Mutex<BTreeMap<Key, Function>> = Mutex::new(BTreeMap::new());
        let address = |text: &str| text.as_ptr().addr();
        let key = (device, address(self.text), self.epilogue.map(address), name.into());
        if let Some(&function) = lock(&LOADED).get(&key) {
            return Ok(Entry(function));
        }
        // The driver always knows its own GPU, which a `ptxas` that happens to be found may not.
        let options = Options::new().driver_jit();
        let function = Module::load(device, &self.joined(), &options)?.function(name)?;
        lock(&LOADED).insert(key, function);
        Ok(Entry(function))
    }

    fn joined(self) -> String {
        match (self.epilogue, self.text.find(JOINT)) {
            (None, _) => self.text.into(),
            (Some(epilogue), Some(joint)) => [epilogue, "\n", &self.text[joint..]].concat(),
            (Some(_), None) => unreachable!("only products are given epilogues"),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry(Function);

impl Entry {
    /// # Safety
    ///
    /// `words` must meet the entry's contract, and address only buffers on the stream's device.
    pub unsafe fn launch(
        self,
        stream: Stream<'_, Cuda>,
        blocks: usize,
        words: &[u64],
    ) -> Result<(), Error> {
        let arguments: Vec<&dyn Argument> = words.iter().map(|word| word as _).collect();
        // `launch` refuses a grid of this many.
        let blocks = blocks.try_into().unwrap_or(u32::MAX);
        // SAFETY: the caller's promise; and a buffer waits for its device before it is freed.
        unsafe { self.0.launch(stream, Launch::linear(blocks, THREADS as u32), &arguments) }
    }
}
