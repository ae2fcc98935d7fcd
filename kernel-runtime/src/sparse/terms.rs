//! The weight of each index in its bag.

use super::request::Request;

impl Request<'_> {
    /// What the mean multiplies each weight of a bag by.
    #[inline(always)]
    pub fn share(&self, bag: usize) -> f32 {
        let counts = |&position: &usize| Some(self.indices.get(position)) != self.padding;
        match self.padding {
            _ if !self.mean => 1.0,
            None => 1.0 / self.bag(bag).len() as f32,
            Some(_) => 1.0 / self.bag(bag).filter(counts).count() as f32,
        }
    }

    #[inline(always)]
    pub fn weight(&self, position: usize, share: f32) -> f32 {
        self.weights.map_or(share, |weights| weights[position] * share)
    }

    /// Visits each index of a bag with its weight, padding aside.
    #[inline(always)]
    pub fn each_term(&self, bag: usize, mut visit: impl FnMut(usize, f32)) {
        let share = self.share(bag);
        for position in self.bag(bag) {
            let index = self.indices.get(position);
            if Some(index) != self.padding {
                visit(index as usize, self.weight(position, share));
            }
        }
    }
}
