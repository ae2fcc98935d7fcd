//! The HSA backend, against a mock built from the real headers, and the real runtime with no GPU.

use std::env;
use std::ffi::{CStr, c_char, c_int};
use std::process::Command;
use std::time::Duration;

use kernel_runtime::gpu::aql::hsa::{Agent, AgentBuffer, Queue, Runtime};
use kernel_runtime::gpu::aql::*;
use libloading::Library;
use tempfile::TempPath;

use crate::support::*;

const FOREVER: Duration = Duration::MAX;

/// A copy of `mock_hsa.c` of its own, so that tests share no state.
struct Mock {
    path: TempPath,
    library: Library,
}

impl Mock {
    fn new() -> Self {
        let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"));
        let path = file.unwrap().into_temp_path();
        let status = Command::new("cc")
            .args(["-shared", "-fPIC", "-Wall", "-Werror"])
            .arg(format!("-isystem{}/include", env::var("ROCM_PATH").unwrap()))
            .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/aql/mock_hsa.c"), "-o"])
            .arg(&path)
            .status();
        assert!(status.unwrap().success());
        // SAFETY: the mock has no initialisers.
        Self { library: unsafe { Library::new(&*path) }.unwrap(), path }
    }

    fn agents(&self) -> Result<Vec<Agent>, Error> {
        // SAFETY: the C compiler has checked the mock's functions against the headers.
        unsafe { Runtime::load_from(&self.path) }?.agents()
    }

    fn agent(&self) -> Agent {
        self.agents().unwrap().remove(0)
    }

    fn fault(&self, name: &'static CStr) {
        // SAFETY: this is its type, and the string outlives the mock.
        unsafe {
            self.library.get::<extern "C" fn(*const c_char)>("mock_fault").unwrap()(name.as_ptr())
        }
    }

    fn live(&self) -> c_int {
        // SAFETY: this is its type.
        unsafe { self.library.get::<extern "C" fn() -> c_int>("mock_live").unwrap()() }
    }
}

fn counters(agent: &Agent) -> Result<CounterPackets<AgentBuffer>, Error> {
    CounterPackets::new(&builtin_set(agent.gpu()?, &["SQ_WAVES"]), agent)
}

fn trace(agent: &Agent) -> TracePackets<AgentBuffer> {
    TracePackets::new(ThreadTrace::new(agent.gpu().unwrap()).buffer_size(1 << 20), agent).unwrap()
}

#[test]
fn a_missing_library_is_an_error() {
    // SAFETY: there is no such library.
    let runtime = unsafe { Runtime::load_from("./absent/libhsa-runtime64.so") };
    assert_error(runtime, "no AMD GPU is available: cannot load ./absent/libhsa-runtime64.so");
}

#[test]
#[ignore = "needs the HSA runtime in ROCM_PATH, and no AMD GPU"]
fn the_real_runtime_explains_that_there_is_no_gpu() {
    // Getting as far as `hsa_init` shows that the library has every function.
    assert_error(Runtime::load(), "no AMD GPU is available: hsa_init failed");
}

#[test]
#[ignore = "needs a C compiler, and ROCM_PATH to hold the HSA headers"]
fn agents_report_their_chip_and_topology() {
    let mock = Mock::new();
    let agents = mock.agents().unwrap();
    assert_eq!(agents.iter().map(Agent::raw).collect::<Vec<_>>(), [2, 3, 4]);
    let expected = gfx942().with_topology(Topology::new(6, 24, 228, 1)).unwrap();
    assert_eq!(agents[0].gpu().unwrap(), expected);
    assert_error(agents[2].gpu(), "unknown chip `gfx803`");
}

#[test]
#[ignore = "needs a C compiler, and ROCM_PATH to hold the HSA headers"]
fn counters_make_the_round_trip() {
    let mock = Mock::new();
    {
        let agent = mock.agent();
        let (packets, mut queue) = (counters(&agent).unwrap(), agent.queue().unwrap());
        let values = || packets.samples().unwrap().iter().map(Sample::value).collect::<Vec<_>>();
        assert_eq!(values(), [0; 24]);

        // SAFETY: `queue` outlives it.
        let mut borrowed = unsafe { Queue::from_raw(&agent, queue.raw()) }.unwrap();
        // Six packets wrap around the mock's ring.
        for queue in [&mut queue, &mut borrowed] {
            for packet in [packets.start(), packets.read(), packets.stop()] {
                queue.submit(packet.unwrap(), FOREVER).unwrap();
            }
        }
        assert_eq!(values(), [0xd1c1_0000_d1c0; 24]);
    }
    assert_eq!(mock.live(), 0);
}

#[test]
#[ignore = "needs a C compiler, and ROCM_PATH to hold the HSA headers"]
fn every_failure_is_named_and_leaks_nothing() {
    let mock = Mock::new();
    let profile = || {
        let agent = mock.agents()?.remove(0);
        agent.queue()?.submit(counters(&agent)?.start().unwrap(), Duration::ZERO)
    };
    let check = |fault, expected: &str| {
        mock.fault(fault);
        assert_error(profile(), expected);
        assert_eq!(mock.live(), 0, "{fault:?}");
    };
    for function in [
        c"hsa_init",
        c"hsa_queue_create",
        c"hsa_amd_profiling_set_profiler_enabled",
        c"hsa_amd_memory_pool_allocate",
        c"hsa_amd_agents_allow_access",
        c"hsa_amd_memory_fill",
        c"hsa_memory_copy",
        c"hsa_signal_create",
    ] {
        check(function, &format!("{} failed with status 0x1000", function.to_str().unwrap()));
    }
    check(c"no gpu", "lists only CPUs");
    check(c"no access", "cannot reach the output memory");
    check(c"old firmware", "gfx942 has CP firmware 185, and profiling with one before 186");
    check(c"full", "did not finish");
    check(c"stall", "did not finish");
}

#[test]
#[ignore = "needs a C compiler, and ROCM_PATH to hold the HSA headers"]
fn packets_for_another_gpu_are_not_submitted() {
    let mock = Mock::new();
    let agents = mock.agents().unwrap();
    let mut queue = agents[0].queue().unwrap();
    let elsewhere = counters(&agents[1]).unwrap();
    assert_error(queue.submit(elsewhere.start().unwrap(), FOREVER), "cannot reach");
    let other_chip =
        CounterPackets::new(&builtin_set(gfx90a(), &["SQ_WAVES"]), &agents[0]).unwrap();
    assert_error(queue.submit(other_chip.start().unwrap(), FOREVER), "this is for gfx90a");
}

#[test]
#[ignore = "needs a C compiler, and ROCM_PATH to hold the HSA headers"]
fn memory_lives_while_the_gpu_may_use_it() {
    let mock = Mock::new();
    let agent = mock.agent();
    let mut queue = agent.queue().unwrap();
    let idle = mock.live();

    mock.fault(c"stall");
    let late = queue.submit(counters(&agent).unwrap().read().unwrap(), Duration::ZERO);
    assert_error(late, "did not finish");
    assert_eq!(mock.live(), idle + 3, "two buffers and a signal");

    mock.fault(c"");
    let stopped = trace(&agent);
    queue.submit(stopped.before_kernel(), FOREVER).unwrap();
    queue.submit(stopped.after_kernel(), FOREVER).unwrap();
    drop(stopped);
    assert_eq!(mock.live(), idle);

    queue.submit(trace(&agent).before_kernel(), FOREVER).unwrap();
    drop(queue);
    assert_eq!(mock.live(), idle - 1 + 3, "a trace that never stopped keeps its three buffers");
}

#[test]
#[ignore = "needs a C compiler, and ROCM_PATH to hold the HSA headers"]
fn old_firmware_gets_no_packet_unless_it_is_allowed() {
    let mock = Mock::new();
    mock.fault(c"old firmware");
    let agent = mock.agent();
    let (packets, mut queue) = (counters(&agent).unwrap(), agent.queue().unwrap());
    let has_run = || packets.samples().unwrap().iter().any(|sample| sample.value() != 0);
    assert_error(queue.submit(packets.read().unwrap(), FOREVER), "allow_old_firmware");
    assert_error(queue.submit(trace(&agent).before_kernel(), FOREVER), "allow_old_firmware");
    assert!(!has_run());

    // SAFETY: `queue` outlives it.
    let mut allowed = unsafe { Queue::from_raw(&agent.allow_old_firmware(), queue.raw()) }.unwrap();
    allowed.submit(packets.read().unwrap(), FOREVER).unwrap();
    assert!(has_run());
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs a C compiler, and ROCM_PATH to hold the HSA headers"]
fn a_ring_in_device_memory_gets_the_body_then_the_header_then_the_doorbell() {
    let mock = Mock::new();
    mock.fault(c"device ring");
    let agent = mock.agent();
    let packets = counters(&agent).unwrap();
    // The mock aborts if a fence is missing.
    agent.queue().unwrap().submit(packets.read().unwrap(), FOREVER).unwrap();
    assert!(packets.samples().unwrap().iter().all(|sample| sample.value() != 0));
}
