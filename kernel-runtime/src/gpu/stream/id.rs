//! Priorities, and the bit layout of stream IDs.

use std::fmt;

const INDEX_BITS: u32 = 5;
const KIND_BITS: u32 = 3;
const KIND_SHIFT: u32 = 1;
const INDEX_SHIFT: u32 = KIND_SHIFT + KIND_BITS;
const POOLED_TAG: u64 = 1;

/// How many queues a pool keeps for each priority on each device.
pub const STREAMS_PER_PRIORITY: usize = 1 << INDEX_BITS;

/// How urgent a stream's work is.
///
/// As a number, and in comparisons, smaller is more urgent: -1 is high, 0 normal and 1 low. Converting from an `i32`
/// clamps to that range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Background work.
    Low = 1,
    /// The driver's default.
    #[default]
    Normal = 0,
    /// Work that should overtake the rest.
    High = -1,
}

impl Priority {
    /// By [`kind`](Self::kind).
    pub(super) const ALL: [Self; 3] = [Self::Low, Self::Normal, Self::High];

    /// The priority number: 1, 0 or -1.
    pub const fn number(self) -> i32 {
        self as i32
    }

    /// The kind field of an ID: 0 for low, up to 2 for high.
    pub(crate) const fn kind(self) -> usize {
        (Self::Low as i32 - self as i32) as usize
    }
}

impl From<i32> for Priority {
    #[inline]
    fn from(number: i32) -> Self {
        match number {
            ..0 => Self::High,
            0 => Self::Normal,
            1.. => Self::Low,
        }
    }
}

/// Names a stream within one device of one pool.
///
/// | Bits 63-9 | 8-4 | 3-1 | 0 |
/// |---|---|---|---|
/// | zero | index, 0 to 31 | 0 low, 1 normal, 2 high | 1 |
///
/// An even ID is instead the address of an external queue. Any bits make a `StreamId`;
/// [`Pool::stream_from_id`](super::Pool::stream_from_id) decides whether they name a stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(u64);

impl StreamId {
    /// The ID with these bits.
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The ID's bits.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// Whether the ID has the form of an external queue's.
    pub const fn is_external(self) -> bool {
        self.0 & POOLED_TAG == 0
    }

    pub(super) const fn pooled(priority: Priority, index: usize) -> Self {
        Self((index as u64) << INDEX_SHIFT | (priority.kind() as u64) << KIND_SHIFT | POOLED_TAG)
    }

    /// Every pooled ID, by priority and then by index.
    pub(super) fn all_pooled() -> impl Iterator<Item = Self> {
        Priority::ALL.into_iter().flat_map(|priority| {
            (0..STREAMS_PER_PRIORITY).map(move |index| Self::pooled(priority, index))
        })
    }

    /// The priority and index, if this is a well-formed pooled ID.
    #[inline]
    pub(super) fn slot(self) -> Option<(Priority, usize)> {
        let kind = (self.0 >> KIND_SHIFT) % (1 << KIND_BITS);
        let priority = *Priority::ALL.get(kind as usize)?;
        let index = (self.0 >> INDEX_SHIFT) as usize % STREAMS_PER_PRIORITY;
        (Self::pooled(priority, index) == self).then_some((priority, index))
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StreamId({self})")
    }
}
