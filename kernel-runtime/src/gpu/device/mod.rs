//! Products and sparse updates on device buffers, through the `ptx` variants of their tables.
//!
//! Each call checks its arguments as the CPU's does, then queues its launches and returns. The
//! compiler's `ptx` module documents what each entry takes.

mod entry;
mod epilogue;
mod product;
mod rows;
mod update;
mod view;
mod workspace;

pub use epilogue::Epilogue;
pub use rows::Rows;
pub use view::{MatMut, MatRef};
pub(crate) use workspace::Workspace;

/// What generated code and the `kernels` crate name.
pub mod private {
    pub use super::epilogue::{DeviceOperand, bind_device_epilogue};
    pub use super::product::DeviceProduct;
    pub use super::update::{DeviceArgument, apply_rule_on};
}
