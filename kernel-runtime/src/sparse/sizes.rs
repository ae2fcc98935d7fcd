//! The checks of a call that need only lengths, and so serve a device's buffers too.

use crate::Error;
use crate::rows::{Role, RowParameter};

/// The lengths of a call's lists, and the shape of its rows.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub indices: usize,
    pub width: usize,
    pub offsets: Option<usize>,
    pub weights: Option<usize>,
    pub stride: Option<usize>,
}

impl Sizes {
    /// Checks all that does not depend on the tables. The other methods rely on it.
    #[inline]
    pub fn check(&self) -> Result<(), Error> {
        let Self { indices, width, .. } = *self;
        if width == 0 {
            return Err(Error::Options { reason: "the width of a row must be at least 1" });
        }
        if self.stride() < width {
            return Err(Error::BatchStride { stride: self.stride(), width });
        }
        if let Some(found) = self.weights.filter(|&weights| weights != indices) {
            return Err(Error::Length { what: "weights", found, expected: indices });
        }
        if self.offsets == Some(0) {
            return Err(Error::Options {
                reason: "the offsets are empty; n bags need n + 1 of them",
            });
        }
        Ok(())
    }

    #[inline]
    pub fn batch_rows(&self) -> usize {
        self.offsets.map_or(self.indices, |offsets| offsets - 1)
    }

    #[inline]
    pub fn stride(&self) -> usize {
        self.stride.unwrap_or(self.width)
    }

    /// Checks the length of each argument, and returns the number of rows in the tables, which the
    /// first of them decides.
    #[inline]
    pub fn check_arguments<'p>(
        &self,
        lengths: impl Iterator<Item = (&'p RowParameter, usize)>,
    ) -> Result<usize, Error> {
        let (width, mut table_rows) = (self.width, None);
        for (&RowParameter { name: what, role, .. }, found) in lengths {
            let per_row = match role {
                Role::Table => width,
                Role::Entry => 1,
                Role::Batch => {
                    self.check_batch(what, found)?;
                    continue;
                }
                Role::Scalar | Role::PerCol => continue,
            };
            let rows = match table_rows {
                Some(rows) => rows,
                None if per_row == 1 => found,
                None => self.table_rows(what, found)?,
            };
            let expected =
                per_row.checked_mul(rows).ok_or(Error::TooLarge { shape: (rows, width) })?;
            if found != expected {
                return Err(Error::Length { what, found, expected });
            }
            table_rows = Some(rows);
        }
        Ok(table_rows.unwrap_or(0))
    }

    /// The number of rows in a table of `len` elements.
    #[inline]
    pub fn table_rows(&self, what: &'static str, len: usize) -> Result<usize, Error> {
        let (rows, width) = (len / self.width, self.width);
        if rows * width == len { Ok(rows) } else { Err(Error::PartialRow { what, len, width }) }
    }

    #[inline]
    pub fn check_batch(&self, what: &'static str, found: usize) -> Result<(), Error> {
        let expected = match self.batch_rows().checked_sub(1) {
            Some(last) => last
                .checked_mul(self.stride())
                .and_then(|start| start.checked_add(self.width))
                .ok_or(Error::TooLarge { shape: (last + 1, self.stride()) })?,
            None => 0,
        };
        let fits = found == expected || (found > expected && self.stride.is_some());
        if fits { Ok(()) } else { Err(Error::Length { what, found, expected }) }
    }
}
