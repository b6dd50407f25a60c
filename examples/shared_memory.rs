//! Two processes pass a tensor through shared memory. Neither copies an element.
//!
//!     cargo run --example shared_memory
#![allow(unsafe_code)]

use std::fs::File;
use std::process::Command;

use anyhow::{Result, ensure};
use memmap2::{Mmap, MmapMut};
use tensorwire::{DecodeOptions, EncodeOptions, Format, Tensor};

fn main() -> Result<()> {
    std::env::args().nth(1).map_or_else(produce, |path| consume(&path))
}

fn produce() -> Result<()> {
    // On Linux, a file in /dev/shm is only memory.
    let file = tempfile::NamedTempFile::new()?;
    file.as_file().set_len(1 << 20)?;
    // SAFETY: the file is our own, and nobody else has its name yet.
    let mut slot = unsafe { MmapMut::map_mut(file.as_file()) }?;

    let like = Tensor::scalar(0f32)?.broadcast(&[2, 3])?.with_name("depth").lazy();
    let (depth, _) = Format::Flatbuffer.reserve::<f32>(&like, &EncodeOptions::new(), &mut slot)?;
    depth.fill(1.5);

    // A real producer would signal through a queue, and wait for the slot to come back.
    ensure!(Command::new(std::env::current_exe()?).arg(file.path()).status()?.success());
    Ok(())
}

fn consume(path: &str) -> Result<()> {
    // SAFETY: the producer leaves the slot alone until this process has ended.
    let slot = unsafe { Mmap::map(&File::open(path)?) }?;
    let (tensors, len) = Format::Flatbuffer.decode_first(&slot[..], &DecodeOptions::new())?;
    println!("{len} bytes: {:?}", tensors[0].as_slice::<f32>()?);
    Ok(())
}
