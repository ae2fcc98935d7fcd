//! Collecting, mapping and sorting, in less code than the standard library's.
//!
//! Users build this crate unoptimised, and wait for every instance of a generic function. Each call of
//! `collect` or `array::map` makes about fifteen, and each call of `sort_by_key` about fifty.

pub trait Collect: Iterator + Sized {
    fn collect_vec(self) -> Vec<Self::Item> {
        let mut list = Vec::new();
        for item in self {
            list.push(item);
        }
        list
    }

    /// Stops at the first error.
    fn try_collect_vec<T, E>(self) -> Result<Vec<T>, E>
    where
        Self: Iterator<Item = Result<T, E>>,
    {
        let mut list = Vec::new();
        for item in self {
            list.push(item?);
        }
        Ok(list)
    }
}

impl<I: Iterator> Collect for I {}

/// As `array::map`.
pub trait MapEach<T, const N: usize> {
    fn map_each<U>(self, function: impl FnMut(T) -> U) -> [U; N];
}

impl<T> MapEach<T, 2> for [T; 2] {
    fn map_each<U>(self, mut function: impl FnMut(T) -> U) -> [U; 2] {
        let [a, b] = self;
        [function(a), function(b)]
    }
}

impl<T> MapEach<T, 3> for [T; 3] {
    fn map_each<U>(self, mut function: impl FnMut(T) -> U) -> [U; 3] {
        let [a, b, c] = self;
        [function(a), function(b), function(c)]
    }
}

/// Stable. Every caller shares one sort, of numbers that hold a key above a position.
pub fn sort_by_key<T: Copy>(items: &mut [T], key: impl Fn(&T) -> usize) {
    let (mut order, mut unsorted) = (Vec::new(), Vec::new());
    for item in &*items {
        order.push((key(item) as u128) << 64 | unsorted.len() as u128);
        unsorted.push(*item);
    }
    order.sort_unstable();
    for at in 0..items.len() {
        items[at] = unsorted[order[at] as u64 as usize];
    }
}
