//! The library and the command, through their public surface. One binary links faster than many.

mod arrays;
mod bad_input;
mod casts;
mod changes;
mod checksums;
mod columns;
mod command;
mod command_io;
mod decthings;
mod exactness;
mod files;
mod flatbuffers;
mod frames;
mod frozen;
mod headerless;
mod hex;
mod json;
mod kserve;
mod labels;
mod layers;
mod model_files;
mod model_formats;
mod models;
mod operations;
mod options;
mod ownership;
mod peers;
mod properties;
#[cfg(feature = "serde")]
mod serde_forms;
mod snapshots;
mod stores;
mod streams;
mod support;
mod tables;
mod zarr;
