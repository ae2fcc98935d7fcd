//! The tensors of a safetensors or a GGUF file.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::pod_collect_to_vec;
use gguf_rs_lib::format::metadata::Metadata;
use gguf_rs_lib::reader::GGUFFileReader;
use half::slice::HalfFloatSliceExt;
use kernels::quant::{Format, QuantizedMatrix};
use kernels::{MatRef, bf16, f16};
use safetensors::{Dtype, SafeTensors};

/// The numbers that ggml gives to the types that have no blocks.
const GGML_FLOATS: [(u32, Dtype); 3] = [(0, Dtype::F32), (1, Dtype::F16), (30, Dtype::BF16)];

/// The rows of a tensor, one after another.
pub enum Tensor {
    Floats(Vec<f32>),
    Blocks(Format, Vec<u8>),
}

impl Tensor {
    fn of_floats(dtype: Dtype, bytes: &[u8]) -> Result<Self> {
        Ok(Self::Floats(match dtype {
            Dtype::F32 => pod_collect_to_vec(bytes),
            Dtype::F16 => pod_collect_to_vec::<u8, f16>(bytes).to_f32_vec(),
            Dtype::BF16 => pod_collect_to_vec::<u8, bf16>(bytes).to_f32_vec(),
            _ => bail!("its type, {dtype}, is not supported"),
        }))
    }

    /// Its rows, of `k` weights each, become the columns of an operand. Floats are rounded to Q8_0.
    pub fn quantized(&self, k: usize) -> Result<QuantizedMatrix> {
        Ok(match self {
            Self::Floats(all) => {
                QuantizedMatrix::quantize(Format::Q8_0, MatRef::col_major(all, k, all.len() / k)?)?
            }
            Self::Blocks(format, bytes) => {
                let rows = bytes.len() / format.block_bytes() * format.block_len() / k;
                QuantizedMatrix::from_gguf(*format, bytes, rows, k)?
            }
        })
    }
}

pub trait Checkpoint: Sync {
    /// Outermost axis first. `None` if there is no such tensor.
    fn shape(&self, name: &str) -> Option<Vec<usize>>;

    /// The tensor must exist.
    fn read(&self, name: &str) -> Result<Tensor>;

    fn tensor(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let found = self.shape(name).with_context(|| format!("the model has no tensor {name}"))?;
        ensure!(
            found == shape,
            "{name} has the shape {found:?}, and the model's settings give {shape:?}"
        );
        self.read(name).with_context(|| format!("cannot read {name}"))
    }

    /// Refuses a file of more than so many layers. `name` gives some tensor of each.
    fn check_last_layer(&self, layers: usize, name: impl Fn(usize) -> String) -> Result<()> {
        ensure!(
            self.shape(&name(layers)).is_none(),
            "the model's settings give {layers} layers, and it has more"
        );
        Ok(())
    }

    fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        match self.tensor(name, shape)? {
            Tensor::Floats(floats) => Ok(floats),
            Tensor::Blocks(format, _) => bail!("{name} is in {format}, and must be in floats"),
        }
    }
}

pub struct Safetensors {
    file: Vec<u8>,
    /// Where the tensors start in the file.
    start: usize,
    index: safetensors::tensor::Metadata,
}

impl Safetensors {
    pub fn new(file: Vec<u8>) -> Result<Self> {
        let (header_bytes, index) =
            SafeTensors::read_metadata(&file).context("it is truncated, or not safetensors")?;
        Ok(Self { file, start: size_of::<u64>() + header_bytes, index })
    }
}

impl Checkpoint for Safetensors {
    fn shape(&self, name: &str) -> Option<Vec<usize>> {
        Some(self.index.info(name)?.shape.clone())
    }

    fn read(&self, name: &str) -> Result<Tensor> {
        let info = self.index.info(name).context("it does not exist")?;
        Tensor::of_floats(
            info.dtype,
            &self.file[self.start..][info.data_offsets.0..info.data_offsets.1],
        )
    }
}

pub struct Gguf {
    pub metadata: Metadata,
    reader: Mutex<GGUFFileReader<BufReader<File>>>,
}

impl Gguf {
    pub fn open(path: &Path) -> Result<Self> {
        let reader = GGUFFileReader::new(BufReader::new(File::open(path)?))
            .context("it is truncated, or not GGUF of version 3")?;
        Ok(Self { metadata: reader.metadata().clone(), reader: reader.into() })
    }

    pub fn tensor_names(&self) -> Vec<String> {
        self.reader().tensor_names().into_iter().map(String::from).collect()
    }

    fn reader(&self) -> std::sync::MutexGuard<'_, GGUFFileReader<BufReader<File>>> {
        self.reader.lock().expect("reading does not panic")
    }
}

impl Checkpoint for Gguf {
    fn shape(&self, name: &str) -> Option<Vec<usize>> {
        Some(
            self.reader()
                .get_tensor_info(name)?
                .shape()
                .dims()
                .iter()
                .rev()
                .map(|&it| it as usize)
                .collect(),
        )
    }

    fn read(&self, name: &str) -> Result<Tensor> {
        let ty = self.reader().get_tensor_info(name).context("it does not exist")?.tensor_type();
        let bytes = self.reader().load_tensor_data(name)?.context("it is empty")?.into_owned();
        match GGML_FLOATS.into_iter().find(|it| it.0 == ty as u32) {
            Some((_, dtype)) => Tensor::of_floats(dtype, &bytes),
            None => Ok(Tensor::Blocks(
                Format::from_ggml_type(ty as u32)
                    .with_context(|| format!("it is in {}", ty.name()))?,
                bytes,
            )),
        }
    }
}
