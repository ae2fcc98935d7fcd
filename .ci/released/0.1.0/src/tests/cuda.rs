//! The `cuda` feature. What needs a GPU only compiles.

#![allow(dead_code)]

use std::ffi::c_void;
use std::time::Duration;

use kernels::gpu::backends::Cuda;
use kernels::gpu::ptx::{
    self, Argument, Buffer, Compiler, CudaRelease, Error, Header, Launch, Module, Options, Pod,
    PtxVersion, Ptxas, Target,
};
use kernels::gpu::stream::{Pool, Stream};
use kernels::gpu::{self, Gemm, MatMut, MatRef, Rows};
use kernels::{Adagrad, Row, adagrad_kernel, epilogue, epilogues, microkernel, stock};

use super::{Outcome, isas};

#[microkernel(isa = "ptx", identity = i32::MIN, mr = 4, nr = 4)]
fn widest(acc: i32, a: i32, b: i32) -> i32 {
    acc.max(a.min(b))
}

#[epilogue(isa = ["ptx"])]
fn every_marker(
    x: i32,
    scale: f32,
    #[per_row] row: f32,
    #[per_col] col: u8,
    #[per_element] other: f32,
    #[output] old: f32,
) -> f32 {
    x as f32 * scale + row + f32::from(col) + other + old
}

#[adagrad_kernel(isa = ["ptx"], block_size = [32])]
fn counted(w: &mut Row, anchor: &Row, seen: &mut f64, scale: &f32, g: Row, tick: f64) {
    *seen += tick;
    *w -= *scale * g + *anchor;
}

#[test]
fn ptx_is_one_more_variant() {
    assert_eq!(isas(widest::ASSEMBLY), ["avx", "avx2", "avx512", "neon", "ptx"]);
    assert_eq!([isas(every_marker::ASSEMBLY), isas(counted::ASSEMBLY)], [["ptx"]; 2]);
    assert_eq!(counted::TABLE.selected().isa(), "portable");
    assert!(isas(stock::sgemm::ASSEMBLY).contains(&"ptx"));
}

#[test]
fn a_header_is_rewritten() -> Outcome {
    const VERSION: PtxVersion = PtxVersion::new(8, 4);
    let target: Target = "sm_90".parse()?;
    assert_eq!("12.4".parse::<CudaRelease>()?.ptx_version()?, VERSION);
    assert_eq!(target.min_ptx_version(), Some("7.8".parse()?));
    let text = ptx::rewrite(".version 7.0\n.target sm_70\n", VERSION, target)?;
    assert!(text.contains(".version 8.4") && text.contains(&format!(".target {target}")));
    assert_eq!(Header::default(), Header::Raise);
    Ok(())
}

fn products(stream: Stream<'_, Cuda>) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
    let (reals, mut result) = (Buffer::from_slice(stream, &[1.0; 4])?, Buffer::zeroed(stream, 4)?);
    let (integers, bytes) = (Buffer::from_slice(stream, &[1; 4])?, Buffer::zeroed(stream, 2)?);
    let a: MatRef<f32> = MatRef::row_major(&reals, 2, 2)?;
    let b = MatRef::strided(&reals, 0, (a.rows(), a.cols()), (1, 2))?.t().block((0, 0), (2, 2))?;
    let mut c = MatMut::row_major(&mut result, 2, 2)?;
    Gemm::new(a, b).alpha(2.0).beta(1.0).run(stream, c.reborrow())?;
    Gemm::new(a, b).accumulate().run(stream, c.reborrow().t().block((0, 0), (2, 2))?)?;
    let finish: gpu::Epilogue<'_, f32, f32> = epilogues::bias_gelu::on_device(&reals);
    Gemm::new(a, b).epilogue(finish).run(stream, c.reborrow())?;
    let _: (usize, usize, MatRef<'_, f32>) = (c.rows(), c.cols(), c.as_ref());

    let wide = MatRef::col_major(&integers, 2, 2)?;
    Gemm::new(wide, wide)
        .kernel(widest::TABLE)
        .epilogue(every_marker::on_device(0.5, &reals, &bytes, a))
        .run(stream, c)?;
    MatMut::col_major(&mut result, 2, 2)?;
    MatMut::strided(&mut result, 0, (2, 2), (2, 1))?;
    Ok(result.to_vec(stream)?)
}

fn updates(stream: Stream<'_, Cuda>, [mut w, mut h, g]: [Buffer<f32>; 3]) -> Result<(), Error> {
    let (indices, mut counts) = (Buffer::from_slice(stream, &[1, 2])?, Buffer::zeroed(stream, 3)?);
    let rows = Rows::new(&indices, 32).bags(&indices).weights(&g).mean();
    let rows = rows.padding(-1).batch_stride(64).coalesce();
    Adagrad::new(0.01).counter_on_device(&counts, 10).apply_on(stream, rows, &mut w, &mut h, &g)?;
    stock::rowwise::apply_on(stream, rows, &mut w, &mut h, &g, 0.01, 1e-8)?;
    counted::apply_on(stream, rows, &mut w, &h, &mut counts, &h, &g, 1.0)
}

fn copies<T: Pod>(stream: Stream<'_, Cuda>, values: &mut [T]) -> Result<u64, Error> {
    let (from, mut to) = (Buffer::from_slice(stream, values)?, Buffer::<T>::zeroed(stream, 1)?);
    to.clear(stream)?;
    to.copy_from(stream, &from)?;
    to.write(stream, values)?;
    to.read(stream, values)?;
    let _: (usize, bool, usize) = (to.len(), to.is_empty(), to.device());
    Ok(to.raw())
}

#[allow(unsafe_code)]
fn launches(source: &str) -> Outcome {
    let (stream, own) = (Cuda::pool()?.current_stream()?, Pool::new(Cuda::open()?));
    let _: (String, [*mut c_void; 2]) =
        (own.backend().device_name(0)?, [own.backend().raw_context(0)?, stream.raw()?]);
    let options = Options::new().ptxas("ptxas").driver_jit().header(Header::Keep);
    let options = options.max_registers(32).time_limit(Duration::from_secs(1));

    let module: &'static Module = Module::load(stream.device(), source, &options)?;
    let _: (usize, Target, &str) = (module.device(), module.target(), module.log());
    let _: (&Compiler, Option<&ptx::Cubin>) = (module.compiler(), module.cubin());
    let (scale, x) = (module.function("scale")?, module.global::<f32>("x")?);
    let _: (&str, [u32; 2]) = (scale.name(), [scale.registers(), scale.max_threads()]);
    let _: [u32; 3] = [scale.local_bytes(), scale.shared_bytes(), scale.max_dynamic_shared_bytes()];
    let arguments: [&dyn Argument; 3] = [&x, &2.0f32, &3u32];
    for shape in const { [Launch::linear(1, 32), Launch::new([1; 3], [32, 1, 1]).shared_bytes(4)] }
    {
        // SAFETY: this function is never called.
        unsafe { scale.launch(stream, shape, &arguments) }?;
    }
    Ok(())
}

fn assembles(source: &str) -> Outcome {
    match Ptxas::at("ptxas")?.assemble(source, Target::of_device(0)?, &Options::default()) {
        Ok(cubin) => {
            let _: (&[u8], &str, &[ptx::Entry]) = (cubin.bytes(), cubin.log(), cubin.entries());
            let entry = cubin.entry("scale").ok_or("no entry")?;
            let _: (&str, [u32; 2]) = (entry.name(), [entry.registers(), entry.shared_bytes()]);
            let _: [u32; 3] =
                [entry.stack_bytes(), entry.spill_store_bytes(), entry.spill_load_bytes()];
        }
        Err(Error::Compile(error)) => {
            let _: (Option<usize>, &str) = (error.line(), error.log());
            assert!(error.compiler().release() <= CudaRelease::of_driver()?);
        }
        Err(Error::Arguments(error) | Error::Stream(gpu::stream::Error::Update(error))) => {
            let _: kernels::Error = error;
        }
        Err(other) => return Err(other.into()),
    }
    Ok(())
}
