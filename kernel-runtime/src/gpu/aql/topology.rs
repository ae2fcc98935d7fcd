//! One GPU: a chip, how many of each part it has, and the counter blocks that follow from both.

use std::fmt;

use super::chips::{BlockTable, CHIPS, Chip, Placement};
use super::error::{Error, Result};
use super::pm4::Dialect;

/// How many of each part a GPU has. Products and partitions of one chip differ in this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Topology {
    xccs: u32,
    engines: u32,
    compute_units: u32,
    arrays_per_engine: u32,
}

impl Topology {
    /// `engines` and `compute_units` count the whole GPU. [`Gpu::with_topology`] validates them.
    pub const fn new(xccs: u32, engines: u32, compute_units: u32, arrays_per_engine: u32) -> Self {
        Self { xccs, engines, compute_units, arrays_per_engine }
    }

    /// The compute dies, each with its own command processor.
    pub fn xccs(self) -> u32 {
        self.xccs
    }

    /// The shader engines of all XCCs.
    pub fn engines(self) -> u32 {
        self.engines
    }

    /// The compute units of all engines.
    pub fn compute_units(self) -> u32 {
        self.compute_units
    }

    /// The shader arrays in each engine.
    pub fn arrays_per_engine(self) -> u32 {
        self.arrays_per_engine
    }

    pub(super) fn engines_per_xcc(self) -> u32 {
        self.engines / self.xccs
    }

    pub(super) fn arrays(self) -> u32 {
        self.engines * self.arrays_per_engine
    }

    pub(super) fn processors_per_array(self) -> u32 {
        self.compute_units.div_ceil(2 * self.arrays())
    }

    /// The limits are the widths of the masks that select each part.
    fn broken_rule(self, dialect: Dialect) -> Option<&'static str> {
        if !(1..=8).contains(&self.xccs) {
            Some("there must be 1 to 8 XCCs")
        } else if self.xccs > 1 && dialect == Dialect::Rdna {
            Some("an RDNA chip has 1 XCC")
        } else if !(1..=32).contains(&self.engines) {
            Some("there must be 1 to 32 shader engines")
        } else if !self.engines.is_multiple_of(self.xccs) {
            Some("the shader engines must divide evenly among the XCCs")
        } else if !(1..=2).contains(&self.arrays_per_engine) {
            Some("each engine must have 1 or 2 arrays")
        } else if !(1..=UNITS_PER_ARRAY * self.arrays()).contains(&self.compute_units) {
            Some("there must be a compute unit, and at most 16 in each array")
        } else {
            None
        }
    }
}

/// The most compute units that a shader array can hold.
pub(super) const UNITS_PER_ARRAY: u32 = 16;

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { xccs, engines, compute_units, arrays_per_engine } = self;
        let arrays = if *arrays_per_engine == 1 { "array" } else { "arrays" };
        write!(
            f,
            "{xccs} XCC, {engines} SE, {compute_units} CU, {arrays_per_engine} {arrays} per SE"
        )
    }
}

/// A chip with a valid topology: all that packets depend on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Gpu {
    pub(super) chip: &'static Chip,
    topology: Topology,
}

impl Gpu {
    /// `gfx90a` with an MI210's topology, `gfx942` with an MI300X's, `gfx1030` with an
    /// RX 6900 XT's, or `gfx1100` with an RX 7900 XTX's.
    ///
    /// Target features, as in `gfx90a:xnack-`, are ignored.
    pub fn new(chip: &str) -> Result<Self> {
        let name = chip.split_once(':').map_or(chip, |(name, _features)| name);
        match CHIPS.into_iter().find(|known| known.name == name) {
            Some(chip) => Ok(Self { chip, topology: chip.default_topology }),
            None => {
                let known = CHIPS.map(|chip| chip.name).join(", ");
                Err(Error::UnknownChip { name: chip.into(), known })
            }
        }
    }

    /// The same chip with another topology.
    pub fn with_topology(self, topology: Topology) -> Result<Self> {
        match topology.broken_rule(self.chip.generation.dialect) {
            Some(reason) => Err(Error::Topology { topology, reason }),
            None => Ok(Self { topology, ..self }),
        }
    }

    /// The chip's name.
    pub fn chip(self) -> &'static str {
        self.chip.name
    }

    /// How many of each part it has.
    pub fn topology(self) -> Topology {
        self.topology
    }

    /// Its counter blocks.
    pub fn blocks(self) -> impl Iterator<Item = Block> {
        self.chip.blocks.iter().map(move |table| Block { table, topology: self.topology })
    }

    /// Event numbers, instance counts and commands mean nothing on another GPU.
    pub(super) fn check_same(self, found: Self) -> Result<()> {
        if self == found { Ok(()) } else { Err(Error::WrongGpu { expected: self, found }) }
    }

    /// The block with this name, such as `TCC`.
    pub fn block(self, name: &str) -> Option<Block> {
        self.blocks().find(|block| block.name() == name)
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.chip.name, self.topology)
    }
}

/// A kind of hardware unit that has counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub(super) table: &'static BlockTable,
    topology: Topology,
}

impl Block {
    /// AMD's name for it.
    pub fn name(self) -> &'static str {
        self.table.name
    }

    /// How many events each instance can count at once.
    pub fn counters(self) -> usize {
        self.table.slots.len()
    }

    /// How many instances can be programmed apart. Each recurs in every XCC, in every engine
    /// or in every workgroup processor.
    pub fn instances(self) -> u32 {
        match self.table.placement {
            Placement::Xcc(instances) | Placement::Engine(instances) => instances,
            Placement::WorkgroupProcessor => 1,
            // Arrays lose units unevenly to harvesting, so AMD reads one more than the average.
            Placement::ComputeUnit => {
                let average = self.topology.compute_units.div_ceil(self.topology.arrays());
                (average + 1).min(UNITS_PER_ARRAY)
            }
        }
    }

    /// Where in one XCC an instance has a value, in the order that they are read.
    pub(super) fn sites(self, xcc: u32) -> impl Iterator<Item = Site> {
        let topology = self.topology;
        let (engines, processors) = match self.table.placement {
            Placement::Xcc(_) => (None, None),
            Placement::Engine(_) | Placement::ComputeUnit => {
                (Some(topology.engines_per_xcc()), None)
            }
            Placement::WorkgroupProcessor => (
                Some(topology.engines_per_xcc()),
                Some(topology.arrays_per_engine * topology.processors_per_array()),
            ),
        };
        let each = |count: Option<u32>| (0..count.unwrap_or(1)).map(move |at| count.and(Some(at)));
        each(engines).flat_map(move |engine| {
            each(processors).map(move |processor| Site { xcc, engine, processor })
        })
    }
}

/// Where one copy of a block's instance is. A part is `None` if the block lies outside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Site {
    pub xcc: u32,
    pub engine: Option<u32>,
    /// The workgroup processor, numbered through the arrays of its engine.
    pub processor: Option<u32>,
}
