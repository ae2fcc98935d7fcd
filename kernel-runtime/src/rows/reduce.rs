//! The order in which every variant reduces a row.

const LANES: usize = 16;

#[derive(Clone, Copy)]
#[doc(hidden)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

impl Reduction {
    #[inline(always)]
    fn identity(self) -> f32 {
        match self {
            Reduction::Sum => 0.0,
            Reduction::Max => f32::NEG_INFINITY,
            Reduction::Min => f32::INFINITY,
        }
    }

    /// An extreme so far is never NaN, so one comparison ignores a term that is.
    #[inline(always)]
    fn combine(self, so_far: f32, term: f32) -> f32 {
        match self {
            Reduction::Sum => so_far + term,
            Reduction::Max if term > so_far => term,
            Reduction::Min if term < so_far => term,
            _ => so_far,
        }
    }
}

/// Several reductions in one pass. Each takes its term `i` into lane `i % 16`, and then halves the lanes.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterators would be slow to compile")]
pub fn reduce<const N: usize>(
    width: usize,
    kinds: [Reduction; N],
    mut terms: impl FnMut(usize) -> [f32; N],
) -> [f32; N] {
    let mut lanes = [[0.0; LANES]; N];
    for at in 0..N {
        lanes[at] = [kinds[at].identity(); LANES];
    }
    let mut take = |first: usize, count: usize| {
        for lane in 0..count {
            let terms = terms(first + lane);
            for at in 0..N {
                lanes[at][lane] = kinds[at].combine(lanes[at][lane], terms[at]);
            }
        }
    };
    for group in 0..width / LANES {
        take(group * LANES, LANES);
    }
    take(width - width % LANES, width % LANES);
    let mut totals = [0.0; N];
    for at in 0..N {
        totals[at] = halve(kinds[at], lanes[at]);
    }
    totals
}

#[inline]
fn halve(kind: Reduction, mut lanes: [f32; LANES]) -> f32 {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = kind.combine(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}
