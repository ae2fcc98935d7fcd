//! Lists a call's indices for its routine, a few hundred at a time, and cuts them into runs.
//!
//! Each thread goes through all the indices, and applies in order those of the rows that it owns. So the result is
//! that of one thread, and the memory does not grow.

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

use super::call::Call;
use super::coalesce::GroupLists;
use super::filter::Filter;
use super::indices::Integers;
use super::request::Request;
use super::routine::IndexRun;
use super::stage::Stage;
use crate::cpu;
use crate::dispatch::vectorized;
use crate::grid::{chunks, set_bits};
use crate::rows::stochastic::Noise;
use crate::scratch::written;

/// The most indices that are applied at a time.
const LISTED: usize = 256;
/// The most by which a prefetch may run ahead.
pub(super) const FURTHEST: usize = 64;
const BLOCK: usize = Filter::AT_ONCE;
const ROOM: usize = LISTED + FURTHEST;

/// Where the listed indices are in the caller's list.
#[derive(Clone, Copy)]
pub(super) enum Positions<'p> {
    From(usize),
    Listed(&'p [usize]),
}

/// One thread's part of a call.
pub(super) struct Lister<'a> {
    call: Call<'a>,
    request: &'a Request<'a>,
    stage: Option<Stage<'a>>,
    noise: Option<Noise>,
    distance: usize,
    /// The indices, and then the offsets of their noise.
    words: [[MaybeUninit<u64>; ROOM]; 2],
    runs: [MaybeUninit<IndexRun>; LISTED],
}

impl Positions<'_> {
    #[inline(always)]
    pub fn get(self, at: usize) -> usize {
        match self {
            Self::From(first) => first + at,
            Self::Listed(positions) => positions[at],
        }
    }
}

impl<'a> Lister<'a> {
    /// `distance` is at most [`FURTHEST`].
    #[inline(always)]
    pub fn new(
        mut call: Call<'a>,
        request: &'a Request,
        stage: Option<Stage<'a>>,
        noise: Option<Noise>,
        distance: usize,
    ) -> Self {
        call.args.ahead = distance * size_of::<u64>();
        call.args.to_noise = ROOM * size_of::<u64>();
        let (words, runs) = ([[MaybeUninit::uninit(); _]; 2], [MaybeUninit::uninit(); _]);
        Self { call, request, stage, noise, distance, words, runs }
    }

    /// # Safety
    ///
    /// The call was bound for the request. The indices before `end` that are kept are of rows of its tables that no
    /// other thread has.
    #[inline(always)]
    pub unsafe fn apply_before(&mut self, end: usize, filter: Filter) {
        // SAFETY: each is called as it requires.
        unsafe {
            match filter.keeps_all() && self.request.weights.is_none() {
                true => self.apply_all(end),
                false => self.apply_some(end, filter),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`apply_before`](Self::apply_before), with every index kept, and no weights.
    #[inline]
    unsafe fn apply_all(&mut self, end: usize) {
        let (request, mut bag) = (self.request, 0);
        for part in chunks(&(0..end), LISTED) {
            let indices = self.list_indices(&part, end);
            let runs = match request.offsets {
                // The runs of the first list serve again, further on in the batch.
                None if self.stage.is_none() && part.start > 0 => {
                    self.call.args.offset = part.start.wrapping_mul(self.stride());
                    part.len()
                }
                None => self.list_singly(Positions::From(part.start), part.len()),
                Some(offsets) => self.list_bags(offsets, &mut bag, &part),
            };
            // SAFETY: the indices and their runs are listed.
            unsafe { self.apply(indices, Positions::From(part.start), [part.len(), runs]) };
        }
    }

    /// # Safety
    ///
    /// As for [`apply_before`](Self::apply_before).
    #[inline]
    unsafe fn apply_some(&mut self, end: usize, filter: Filter) {
        let (request, mut listed, mut bag) = (self.request, 0, 0);
        let mut origins = [[MaybeUninit::uninit(); LISTED]; 2];
        let (mut room, mut bags) = ([MaybeUninit::uninit(); BLOCK], [0; BLOCK]);
        let has_bags = request.offsets.is_some();
        for block in chunks(&(0..end), BLOCK) {
            let (indices, kept) = vectorized(
                #[inline(always)]
                || {
                    let indices = request.indices.copy_to(block.start, &mut room[..block.len()]);
                    (indices, filter.kept(indices))
                },
            );
            if let Some(offsets) = request.offsets {
                offsets.each_bag(&mut bag, &block, |bag, part| bags[part].fill(bag));
            }
            for at in set_bits(kept) {
                self.words[0][listed].write(indices[at]);
                origins[0][listed].write(block.start + at);
                origins[1][listed].write(bags[at]);
                listed += 1;
            }
            if listed > LISTED - BLOCK {
                // The last few wait for the next list, so that their rows can be prefetched.
                let count = listed - self.distance;
                // SAFETY: so many indices were kept, and `distance` more.
                unsafe { self.apply_kept(&origins, count, has_bags) };
                self.words[0].copy_within(count..listed, 0);
                origins.iter_mut().for_each(|list| list.copy_within(count..listed, 0));
                listed = self.distance;
            }
        }
        self.words[0][listed..][..self.distance].fill(MaybeUninit::new(0));
        // SAFETY: so many indices were kept.
        unsafe { self.apply_kept(&origins, listed, has_bags) };
    }

    /// # Safety
    ///
    /// As for [`apply`](Self::apply), but for the runs. `origins` has the position and the bag of each index.
    #[inline]
    unsafe fn apply_kept(
        &mut self,
        origins: &[[MaybeUninit<usize>; LISTED]; 2],
        count: usize,
        has_bags: bool,
    ) {
        // SAFETY: so many of each are written.
        let [positions, bags] = origins.each_ref().map(|list| unsafe { written(&list[..count]) });
        let positions = Positions::Listed(positions);
        let runs =
            if has_bags { self.list_neighbours(bags) } else { self.list_singly(positions, count) };
        // SAFETY: the runs are now listed too.
        unsafe { self.apply(None, positions, [count, runs]) };
    }

    /// Applies the rule to the sum of each group.
    ///
    /// # Safety
    ///
    /// The call was bound for the request, and finds its rows of the batches at the addresses of these sums. The
    /// indices are of rows of its tables that no other thread has.
    #[inline]
    pub unsafe fn apply_groups(&mut self, groups: GroupLists) {
        let GroupLists { indices, positions, sums, are_scattered } = groups;
        for part in chunks(&(0..indices.len()), LISTED) {
            let words = &mut self.words[0][..part.len() + self.distance];
            let known = &indices[part.start..indices.len().min(part.start + words.len())];
            words.iter_mut().zip(known).for_each(|(to, &it)| _ = to.write(it));
            words[known.len()..].fill(MaybeUninit::new(0));
            for (run, &sum) in self.runs.iter_mut().zip(&sums[part.clone()]) {
                run.write(IndexRun::new(1, sum));
            }
            if are_scattered {
                sums[part.clone()]
                    .iter()
                    .for_each(|&sum| cpu::prefetch(ptr::without_provenance(sum)));
            }
            let positions = Positions::Listed(positions.get(part.clone()).unwrap_or_default());
            // SAFETY: the indices and their runs are listed.
            unsafe { self.apply(None, positions, [part.len(); 2]) };
        }
    }

    /// Lists the indices at these positions, and `distance` numbers more, unless the caller's own list can serve.
    #[inline(always)]
    fn list_indices(&mut self, positions: &Range<usize>, end: usize) -> Option<&'a [i64]> {
        let (indices, len) = (self.request.indices, positions.len() + self.distance);
        if let (Integers::Wide(list), None) = (indices, self.noise)
            && let Some(own) = list[..end].get(positions.start..positions.start + len)
        {
            return Some(own);
        }
        let (known, past) = self.words[0][..len].split_at_mut(len.min(end - positions.start));
        vectorized(
            #[inline(always)]
            || _ = indices.copy_to(positions.start, known),
        );
        past.fill(MaybeUninit::new(0));
        None
    }

    /// What the offset of a run grows by for each row of the batch. A stage takes the row's number.
    #[inline(always)]
    fn stride(&self) -> usize {
        if self.stage.is_some() { 1 } else { self.request.stride_bytes() }
    }

    /// Lists a run for each index, and returns their number, as the next two do.
    #[inline(always)]
    fn list_singly(&mut self, positions: Positions, count: usize) -> usize {
        let stride = self.stride();
        for (at, run) in self.runs[..count].iter_mut().enumerate() {
            run.write(IndexRun::new(1, positions.get(at).wrapping_mul(stride)));
        }
        count
    }

    /// Lists a run for each bag that has some of these positions.
    #[inline]
    fn list_bags(&mut self, offsets: Integers, bag: &mut usize, positions: &Range<usize>) -> usize {
        let (stride, mut runs) = (self.stride(), 0);
        offsets.each_bag(bag, positions, |bag, part| {
            let count = part.end - part.start;
            self.runs[runs].write(IndexRun::new(count, bag.wrapping_mul(stride)));
            runs += usize::from(count > 0);
        });
        runs
    }

    /// Lists a run for each stretch of indices whose bags, which are given, are the same, and that have no weights.
    #[inline(always)]
    fn list_neighbours(&mut self, bags: &[usize]) -> usize {
        let (stride, mut start, mut runs) = (self.stride(), 0, 0);
        let has_weights = self.request.weights.is_some();
        for (at, &bag) in bags.iter().enumerate() {
            self.runs[runs].write(IndexRun::new(at + 1 - start, bag.wrapping_mul(stride)));
            let is_last = has_weights | (bags.get(at + 1) != Some(&bag));
            (runs, start) =
                (runs + usize::from(is_last), select_unpredictable(is_last, at + 1, start));
        }
        runs
    }

    /// # Safety
    ///
    /// So many indices are listed, or are the caller's `own`, with `distance` numbers after them, and so many runs that count them all. They
    /// are of rows of the tables that no other thread has.
    #[inline(always)]
    unsafe fn apply(
        &mut self,
        own: Option<&[i64]>,
        positions: Positions,
        [count, runs]: [usize; 2],
    ) {
        if let Some(noise) = self.noise {
            let offsets = self.words[1][..count].iter_mut().enumerate();
            let offset = |at| (noise.start(positions.get(at)) * size_of::<f32>()) as u64;
            vectorized(
                #[inline(always)]
                || offsets.for_each(|(at, it)| _ = it.write(offset(at))),
            );
        }
        let indices = own.map_or(self.words.as_ptr().cast(), |own| own.as_ptr().cast());
        // SAFETY: the lists are complete, and the row of each run is a sum, or else `bind` found it in the batch.
        unsafe {
            if self.call.walks_first {
                self.call.walk_pages(slice::from_raw_parts(indices, count + self.distance));
            }
            let runs = slice::from_raw_parts_mut(self.runs.as_mut_ptr().cast(), runs);
            match &mut self.stage {
                Some(stage) => stage.apply(&mut self.call, indices, positions, runs),
                None if count > 0 => self.call.run(indices, runs),
                None => {}
            }
        }
    }
}
