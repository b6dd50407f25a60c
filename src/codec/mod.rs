//! What a format implements, and what it is given.
//!
//! A format is a [`Spec`]. It reads an [`Input`] into [`Contents`], whose members open as lazy
//! tensors, and writes lazy tensors to an [`Output`]. [`Selected`] and [`Encoder`] stand between it
//! and its users, and apply the selection, the limits and the loss checks for every format.

mod column;
mod contents;
mod encoder;
mod frames;
mod input;
#[cfg(any(feature = "arrow-60-core", feature = "onnx", feature = "safetensors", feature = "zarr"))]
pub(crate) mod keys;

pub(crate) mod names;
mod output;
mod select;
mod selected;
mod shards;
mod spec;
mod tensors;
pub(crate) mod wire;

pub use column::Column;
pub(crate) use column::{BatchWriter, TablePart, Tables};
pub(crate) use contents::*;
pub(crate) use encoder::*;
pub(crate) use frames::{Frames, RowShapes};
pub(crate) use input::Input;

pub(crate) use output::*;
pub(crate) use select::*;
pub(crate) use selected::*;
pub(crate) use shards::{SavedFolder, Shards};
pub(crate) use spec::*;
pub use tensors::Tensors;
