//! The entries of generated modules: joins, loads and launches them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::dispatch::{Compiled, Dispatch, PtxModule};
use crate::gpu::backends::Cuda;
use crate::gpu::ptx::{Argument, Error, Function, Launch, Module, Options};
use crate::gpu::stream::{Stream, lock};

/// A generated module, and for a product perhaps an epilogue's to join to it.
#[derive(Clone, Copy)]
pub(super) struct Program {
    pub module: &'static PtxModule,
    pub epilogue: Option<&'static PtxModule>,
}

/// A device, the addresses of a program's parts, and an entry's name. Hashing the text itself, as
/// [`Module::load`] does, would take longer than a launch.
type Key = (usize, usize, Option<usize>, String);

impl Program {
    pub fn of<V: Compiled>(table: &Dispatch<V>) -> Result<Self, Error> {
        let module = table.variants.iter().find_map(|variant| variant.requirements().module);
        Ok(Self {
            module: module.ok_or(Error::NoVariant { kernel: table.identity.name })?,
            epilogue: None,
        })
    }

    /// In a block of any entry.
    pub fn threads(self) -> usize {
        self.module.threads.iter().product()
    }

    /// The entry `name`, loaded on first use.
    pub fn entry(self, device: usize, name: &str) -> Result<Entry, Error> {
        static LOADED: Mutex<BTreeMap<Key, Function>> = Mutex::new(BTreeMap::new());
        let address = |module: &PtxModule| module.text.as_ptr().addr();
        let key = (device, address(self.module), self.epilogue.map(address), name.into());
        if let Some(&function) = lock(&LOADED).get(&key) {
            return Ok(Entry { function, threads: self.threads() });
        }
        // The driver always knows its own GPU, which a `ptxas` that happens to be found may not.
        let options = Options::new().driver_jit();
        let function = Module::load(device, &self.joined(), &options)?.function(name)?;
        lock(&LOADED).insert(key, function);
        Ok(Entry { function, threads: self.threads() })
    }

    fn joined(self) -> String {
        let (own, rest) = self.module.text.split_at(self.module.epilogue_bytes);
        [self.epilogue.map_or(own, |epilogue| epilogue.text), rest].concat()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    function: Function,
    threads: usize,
}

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
        // SAFETY: the words are what the entry takes, and no buffer is freed under a pool's stream.
        unsafe {
            self.function.launch(stream, Launch::linear(blocks, self.threads as u32), &arguments)
        }
    }
}
