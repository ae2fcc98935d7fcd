//! Reads labelled images from a pair of gzipped IDX files, as MNIST and Fashion-MNIST are published.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use kernels::MatRef;

use crate::Outcome;

pub struct Images {
    pixels: Vec<f32>,
    /// The pixels of one image.
    pub width: usize,
    pub labels: Vec<u8>,
}

impl Images {
    /// `part` is `train` or `t10k`.
    pub fn read(folder: &Path, part: &str) -> Outcome<Self> {
        let ([count, rows, cols], pixels) =
            idx(&folder.join(format!("{part}-images-idx3-ubyte.gz")))?;
        let ([labelled], labels) = idx(&folder.join(format!("{part}-labels-idx1-ubyte.gz")))?;
        if count != labelled {
            return Err(format!("`{part}` has {count} images and {labelled} labels").into());
        }
        Ok(Self { pixels: pixels.into_iter().map(f32::from).collect(), width: rows * cols, labels })
    }

    pub fn count(&self) -> usize {
        self.labels.len()
    }

    pub fn image(&self, index: usize) -> &[f32] {
        &self.pixels[index * self.width..][..self.width]
    }

    /// It has an image in each row.
    pub fn matrix(&self) -> MatRef<'_, f32> {
        MatRef::row_major(&self.pixels, self.count(), self.width).expect("the sizes were checked")
    }
}

/// The sizes and the elements of an array of bytes.
fn idx<const RANK: usize>(path: &Path) -> Outcome<([usize; RANK], Vec<u8>)> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| MultiGzDecoder::new(file).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    let words = bytes.as_chunks().0;
    if words.len() <= RANK || words[0] != [0, 0, 8, RANK as u8] {
        return Err(format!("{name} is not an IDX file of bytes in {RANK} dimensions").into());
    }
    let sizes = std::array::from_fn(|axis| u32::from_be_bytes(words[1 + axis]) as usize);
    let elements = bytes.split_off(4 * (1 + RANK));
    if elements.is_empty() || sizes.into_iter().fold(1, usize::saturating_mul) != elements.len() {
        return Err(format!("{name} has {} elements for sizes of {sizes:?}", elements.len()).into());
    }
    Ok((sizes, elements))
}
