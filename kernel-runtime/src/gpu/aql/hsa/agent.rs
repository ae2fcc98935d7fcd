//! The GPUs that the runtime finds, and what they are.

use super::abi::*;
use super::{Runtime, call};
use crate::gpu::aql::error::{Error, Result};
use crate::gpu::aql::{Gpu, Topology};

/// One GPU of this machine. It is also the [`Pool`](crate::gpu::aql::Pool) for its packets.
#[derive(Clone, Debug)]
pub struct Agent {
    pub(super) runtime: Runtime,
    pub(super) handle: Handle,
    allows_old_firmware: bool,
}

impl Runtime {
    /// The machine's GPUs, of any chip. It is an error if there is none.
    pub fn agents(&self) -> Result<Vec<Agent>> {
        let mut gpus = Vec::new();
        for handle in self.agent_handles()? {
            let agent = Agent { runtime: self.clone(), handle, allows_old_firmware: false };
            if agent.number(HSA_AGENT_INFO_DEVICE)? == HSA_DEVICE_TYPE_GPU {
                gpus.push(agent);
            }
        }
        if gpus.is_empty() {
            return Err(Error::Unavailable { reason: "the HSA runtime lists only CPUs".into() });
        }
        Ok(gpus)
    }
}

impl Agent {
    /// Its chip and topology, or an error if the chip has no table.
    pub fn gpu(&self) -> Result<Gpu> {
        let name = self.attribute(HSA_AGENT_INFO_NAME)?;
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        Gpu::new(&String::from_utf8_lossy(name))?.with_topology(Topology::new(
            self.number(HSA_AMD_AGENT_INFO_NUM_XCC)?,
            self.number(HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES)?,
            self.number(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)?,
            self.number(HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE)?,
        ))
    }

    /// Lets the queues made from the result submit to a GPU whose firmware AMD warns against.
    ///
    /// On gfx942, command-processor firmware before version 186 can fault or reset the GPU, for
    /// every process that is using it.
    #[must_use]
    pub fn allow_old_firmware(self) -> Self {
        Self { allows_old_firmware: true, ..self }
    }

    pub(super) fn check_firmware(&self, gpu: Gpu) -> Result<()> {
        let (found, minimum) =
            (self.number(HSA_AMD_AGENT_INFO_UCODE_VERSION)?, gpu.chip.min_firmware);
        if found < minimum && !self.allows_old_firmware {
            return Err(Error::OldFirmware { chip: gpu.chip(), found, minimum });
        }
        Ok(())
    }

    /// The handle in its `hsa_agent_t`.
    pub fn raw(&self) -> u64 {
        self.handle.0
    }

    pub(super) fn nearest_cpu(&self) -> Result<Handle> {
        let value = self.attribute(HSA_AMD_AGENT_INFO_NEAREST_CPU)?;
        Ok(Handle(u64::from_ne_bytes(value.as_chunks().0[0])))
    }

    pub(super) fn number(&self, attribute: u32) -> Result<u32> {
        Ok(u32::from_ne_bytes(self.attribute(attribute)?.as_chunks().0[0]))
    }

    fn attribute(&self, attribute: u32) -> Result<[u8; 64]> {
        #[repr(align(8))]
        struct Value([u8; 64]);
        let mut value = Value([0; 64]);
        let out = (&raw mut value).cast();
        // SAFETY: `value` is large and aligned enough for every agent attribute in `abi`.
        unsafe { call!(self.runtime, hsa_agent_get_info(self.handle, attribute, out)) }?;
        Ok(value.0)
    }
}
