//! The part of the HSA runtime's C interface that profiling needs, under its own names.

use std::ffi::{c_char, c_int, c_void};

use libloading::Library;

pub type Status = u32;

/// An agent, a pool or a signal: each is a struct of one 64-bit handle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Handle(pub u64);

/// `hsa_queue_t`.
#[repr(C)]
pub struct RawQueue {
    pub kind: u32,
    pub features: u32,
    pub base_address: *mut RawPacket,
    pub doorbell_signal: Handle,
    pub size: u32,
    pub reserved: u32,
    pub id: u64,
}

/// `hsa_ext_amd_aql_pm4_packet_t`, with the header and the 16 bits after it as one word.
#[repr(C)]
pub struct RawPacket {
    pub header: u32,
    pub body: [u32; 13],
    pub completion_signal: Handle,
}

pub type Visitor = unsafe extern "C" fn(Handle, *mut c_void) -> Status;

/// Declares constants, and lists them for the test against the real headers.
macro_rules! constants {
    ($($name:ident = $value:literal,)*) => {
        $(pub const $name: u32 = $value;)*
        #[cfg(test)]
        const CONSTANTS: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

constants! {
    HSA_STATUS_SUCCESS = 0,
    HSA_DEVICE_TYPE_GPU = 1,
    HSA_AGENT_INFO_NAME = 0,
    HSA_AGENT_INFO_QUEUE_MIN_SIZE = 13,
    HSA_AGENT_INFO_DEVICE = 17,
    HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT = 0xa002,
    HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES = 0xa00c,
    HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE = 0xa00d,
    HSA_AMD_AGENT_INFO_UCODE_VERSION = 0xa108,
    HSA_AMD_AGENT_INFO_NUM_XCC = 0xa111,
    HSA_AMD_AGENT_INFO_NEAREST_CPU = 0xa113,
    HSA_AMD_SEGMENT_GLOBAL = 0,
    HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0,
    HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5,
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT = 1,
    HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG = 4,
    HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS = 0,
    HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED = 0,
    HSA_QUEUE_TYPE_MULTI = 0,
    HSA_SIGNAL_CONDITION_LT = 2,
    HSA_WAIT_STATE_BLOCKED = 0,
    HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY = 3,
}

/// Declares the table of functions, and how to fill it.
macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Functions {
            /// Finds every function, or names the first that is missing.
            ///
            /// # Safety
            /// `library` must be an HSA runtime, and outlive every call through the table.
            pub unsafe fn find(library: &Library) -> Result<Self, &'static str> {
                Ok(Self {
                    // SAFETY: in an HSA runtime, this name has this type.
                    $($name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| stringify!($name))?,)*
                })
            }
        }
    };
}

functions! {
    hsa_init() -> Status;
    hsa_shut_down() -> Status;
    hsa_status_string(Status, *mut *const c_char) -> Status;
    hsa_system_get_info(u32, *mut c_void) -> Status;
    hsa_iterate_agents(Visitor, *mut c_void) -> Status;
    hsa_agent_get_info(Handle, u32, *mut c_void) -> Status;

    hsa_amd_agent_iterate_memory_pools(Handle, Visitor, *mut c_void) -> Status;
    hsa_amd_memory_pool_get_info(Handle, u32, *mut c_void) -> Status;
    hsa_amd_agent_memory_pool_get_info(Handle, Handle, u32, *mut c_void) -> Status;
    hsa_amd_memory_pool_allocate(Handle, usize, u32, *mut *mut c_void) -> Status;
    hsa_amd_memory_pool_free(*mut c_void) -> Status;
    hsa_amd_agents_allow_access(u32, *const Handle, *const u32, *const c_void) -> Status;
    hsa_amd_memory_fill(*mut c_void, u32, usize) -> Status;
    hsa_memory_copy(*mut c_void, *const c_void, usize) -> Status;

    hsa_signal_create(i64, u32, *const Handle, *mut Handle) -> Status;
    hsa_signal_destroy(Handle) -> Status;
    hsa_signal_store_screlease(Handle, i64);
    hsa_signal_wait_scacquire(Handle, u32, i64, u64, u32) -> i64;

    hsa_queue_create(
        Handle, u32, u32, *const c_void, *mut c_void, u32, u32, *mut *mut RawQueue
    ) -> Status;
    hsa_queue_destroy(*mut RawQueue) -> Status;
    hsa_queue_load_read_index_scacquire(*const RawQueue) -> u64;
    hsa_queue_load_write_index_scacquire(*const RawQueue) -> u64;
    hsa_queue_cas_write_index_scacq_screl(*const RawQueue, u64, u64) -> u64;
    hsa_amd_profiling_set_profiler_enabled(*mut RawQueue, c_int) -> Status;
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;
    use std::process::Command;
    use std::{env, fs};

    use super::*;
    use crate::gpu::aql::packet;

    #[test]
    #[ignore = "needs a C compiler, and ROCM_PATH to hold the HSA headers"]
    fn layouts_and_constants_match_the_real_headers() {
        let layouts = [
            ("sizeof(hsa_status_t)", size_of::<Status>()),
            ("sizeof(hsa_agent_t)", size_of::<Handle>()),
            ("sizeof(hsa_signal_t)", size_of::<Handle>()),
            ("sizeof(hsa_amd_memory_pool_t)", size_of::<Handle>()),
            ("sizeof(hsa_signal_value_t)", size_of::<i64>()),
            ("sizeof(hsa_queue_t)", size_of::<RawQueue>()),
            ("offsetof(hsa_queue_t, base_address)", offset_of!(RawQueue, base_address)),
            ("offsetof(hsa_queue_t, doorbell_signal)", offset_of!(RawQueue, doorbell_signal)),
            ("offsetof(hsa_queue_t, size)", offset_of!(RawQueue, size)),
            ("sizeof(packet)", size_of::<RawPacket>()),
            ("offsetof(packet, header)", offset_of!(RawPacket, header)),
            ("offsetof(packet, pm4_command[1])", offset_of!(RawPacket, body)),
            ("offsetof(packet, completion_signal)", offset_of!(RawPacket, completion_signal)),
        ];
        let mut source = String::from(
            "#include <stddef.h>\n\
             #include <hsa/hsa_ext_amd.h>\n\
             #include <hsa/hsa_ven_amd_aqlprofile.h>\n\
             typedef hsa_ext_amd_aql_pm4_packet_t packet;\n",
        );
        let header = [
            ("HSA_PACKET_TYPE_VENDOR_SPECIFIC", packet::HSA_PACKET_TYPE_VENDOR_SPECIFIC),
            ("HSA_PACKET_HEADER_TYPE", packet::HSA_PACKET_HEADER_TYPE),
            ("HSA_PACKET_HEADER_BARRIER", packet::HSA_PACKET_HEADER_BARRIER),
        ];
        let constants =
            CONSTANTS.iter().chain(&header).map(|&(name, value)| (name, value as usize));
        for (expression, value) in constants.chain(layouts) {
            source += &format!("_Static_assert({expression} == {value}, \"{expression}\");\n");
        }

        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("abi.c");
        fs::write(&file, source).unwrap();
        let include = format!("-I{}/include", env::var("ROCM_PATH").unwrap());
        let cc = Command::new("cc").args(["-fsyntax-only", &include]).arg(file).output().unwrap();
        assert!(cc.status.success(), "{}", String::from_utf8_lossy(&cc.stderr));
    }
}
