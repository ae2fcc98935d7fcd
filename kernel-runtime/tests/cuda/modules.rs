//! Loading modules, looking things up in them, and the checks before a launch.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::{env, ptr, thread};

use kernel_runtime::gpu::ptx::{Argument, Buffer, Error, Launch, Module, Options};

use crate::{Mock, STEP, message, step};

fn jit() -> Options {
    Options::new().driver_jit()
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_module_loads_once_per_device_source_and_options() {
    let mock = Mock::take();
    let (source, other) = (format!("{STEP}// once"), format!("{STEP}// other"));
    let keys = [
        (0, &source, jit()),
        (1, &source, jit()),
        (0, &other, jit()),
        (0, &source, jit().max_registers(32)),
    ];
    let before = mock.live_bytes(0);
    let load_all = || {
        keys.each_ref()
            .map(|(device, source, options)| Module::load(*device, source, options).unwrap())
    };
    let loaded =
        thread::scope(|scope| [(); 8].map(|()| scope.spawn(load_all)).map(|t| t.join().unwrap()));

    let distinct: HashSet<_> =
        loaded.as_flattened().iter().map(|module| ptr::from_ref(*module)).collect();
    assert_eq!(distinct.len(), 4);
    assert_eq!(mock.live_bytes(0) - before, 3 * 24, "each load makes one global of 24 bytes");
    assert_eq!(loaded[0][1].log(), "PTX 8.8 for sm_80, register limit 0");
    assert_eq!(loaded[0][3].log(), "PTX 8.8 for sm_90, register limit 32");
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_specific_target_survives_on_its_own_gpu() {
    let _mock = Mock::take();
    let module = Module::load(0, &STEP.replace("sm_75", "sm_90a"), &jit()).unwrap();
    assert_eq!(module.log(), "PTX 8.8 for sm_90a, register limit 0");
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_jit_failure_keeps_its_log_and_is_not_cached() {
    let _mock = Mock::take();
    for _ in 0..2 {
        let Err(Error::Compile(error)) = Module::load(0, &STEP.replace("ret", "bogus"), &jit())
        else {
            panic!()
        };
        let start = "the driver's JIT (CUDA 12.9) could not compile for sm_90, at line 4: ";
        assert!(error.to_string().starts_with(start), "{error}");
        assert!(error.log().ends_with("'bogus'"));
    }
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_ptxas_that_was_asked_for_is_never_replaced() {
    let _mock = Mock::take();
    let loaded = Module::load(0, STEP, &Options::new().ptxas("/no/such/ptxas"));
    assert!(matches!(loaded, Err(Error::Unusable { .. })), "{loaded:?}");
}

#[test]
#[ignore = "needs the mock CUDA driver, and ptxas 13"]
fn a_ptxas_newer_than_the_driver_is_explained() {
    let _mock = Mock::take();
    let error = message(Module::load(0, STEP, &Options::new()));
    assert!(
        error.starts_with("the driver (CUDA 12.9) cannot load")
            && error.contains("ptxas (CUDA 13."),
        "{error}"
    );
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn lookups_name_what_is_missing() {
    let _mock = Mock::take();
    let module = Module::load(0, STEP, &jit()).unwrap();
    assert_eq!(
        message(module.function("stop")),
        r#"the module has no entry "stop"; its entries are ["step"]"#
    );
    assert_eq!(message(module.global::<u8>("a\0b")), r#"the module has no global "a\0b""#);
    assert_eq!(message(module.global::<u8>("other")), r#"the module has no global "other""#);
    assert!(
        message(module.global::<[u8; 5]>("shape"))
            .contains("24 bytes, not a whole number of 5-byte")
    );
    assert!(matches!(module.global::<()>("shape"), Err(Error::GlobalSize { .. })));
    assert_eq!(module.global::<u64>("shape").unwrap().len(), 3);
    assert!(message(Module::load(2, STEP, &jit())).starts_with("there is no CUDA device 2"));

    let step = step(0);
    assert_eq!((step.registers(), step.local_bytes(), step.shared_bytes()), (10, 16, 64));
    assert_eq!((step.max_threads(), step.max_dynamic_shared_bytes()), (512, 96 * 1024 - 64));
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_launch_that_does_not_fit_enqueues_nothing() {
    let (mock, step) = (Mock::take(), step(0));
    let [here, there] = [0, 1].map(|device| mock.pool.stream_on(device, 0).unwrap());
    let [x, foreign] = [here, there].map(|stream| Buffer::<u32>::zeroed(stream, 1).unwrap());
    let (one, good): (_, &[&dyn Argument]) = (Launch::linear(1, 1), &[&x, &1u32, &1u32]);
    for (stream, shape, arguments, reason) in [
        (there, one, good, "the function is on device 0"),
        (here, one, &[&foreign, &1u32, &1u32], "the buffer is on device 1"),
        (here, one, &[&x, &1u32], "it takes arguments of [8, 4, 4] bytes, not [8, 4]"),
        (here, one, &[&x, &1u32, &1u64], "not [8, 4, 8]"),
        (here, Launch::linear(1, 0), good, "has 0 threads"),
        (here, Launch::new([1; 3], [32, 32, 1]), good, "has 1024 threads, not 1 to 512"),
        (here, Launch::new([1; 3], [u32::MAX; 3]), good, "exceeds [1024, 1024, 64]"),
        (here, Launch::new([1, 65536, 1], [1; 3]), good, "the grid [1, 65536, 1] exceeds"),
        (here, one.shared_bytes(u32::MAX), good, "shared memory exceed 98240"),
    ] {
        // SAFETY: none of these reaches the driver.
        let error = message(unsafe { step.launch(stream, shape, arguments) });
        assert!(error.contains(reason), "{error}");
    }
    // SAFETY: an empty grid touches nothing.
    unsafe { step.launch(here, Launch::linear(0, 32), good) }.unwrap();
    assert!(here.query().unwrap());
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn the_jit_gets_the_sources_own_header_if_it_refuses_a_new_one() {
    let _mock = Mock::take();
    let source = STEP.replace("sm_75", "sm_60").replace("ret", "shfl.down.b32 %r, %r, 1, 31");
    assert_eq!(
        Module::load(0, &source, &jit()).unwrap().log(),
        "PTX 7.0 for sm_60, register limit 0"
    );
}

#[test]
#[ignore = "needs the mock CUDA driver, and ptxas 13"]
fn a_module_is_shared_only_while_the_environment_names_the_same_ptxas() {
    let _mock = Mock::take();
    let original = env::var_os("KERNELS_PTXAS").unwrap();
    // SAFETY: the other tests wait for the mock, so no C code is reading the environment.
    let choose = |ptxas: &OsStr| unsafe { env::set_var("KERNELS_PTXAS", ptxas) };
    let (source, fake) = (format!("{STEP}// echo"), "tests/ptx/data/fake-ptxas");
    let [first, changed, again] = [fake, "absent", fake].map(|ptxas| {
        choose(ptxas.as_ref());
        Module::load(0, &source, &Options::new())
    });
    choose(&original);
    assert!(matches!(changed, Err(Error::Unusable { .. })), "{changed:?}");
    assert!(ptr::eq(first.unwrap(), again.unwrap()));
}
