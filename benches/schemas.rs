//! Messages by their schema, beside generated code in Rust and in Python.
//!
//!     scripts/peers cargo bench --bench schemas --no-default-features --features files,parquet

#[allow(dead_code)]
#[path = "peers/table.rs"]
mod table;

#[allow(warnings, clippy::all, unsafe_code, clippy::restriction, clippy::missing_errors_doc)]
mod generated {
    include!("../examples/request/request_generated.rs");
}

use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use flatbuffers::FlatBufferBuilder;
use generated::app::{Request, RequestArgs};
use table::{Table, Target, noise};
use tensorwire::bridge::flatbuffers_25;
use tensorwire::ops::Join;
use tensorwire::{Changes, DType, DecodeOptions, Format, OpenOptions, SaveOptions, Tensor};

const MESSAGES: usize = 200_000;
/// With its tables, a message of so many f32 has 1 KiB.
const SHAPE: [usize; 2] = [14, 16];

fn main() -> Result<()> {
    let schema = include_str!("../samples/request.fbs").parse()?;
    let (table, options) = (Table::new(String::new()), DecodeOptions::new().schema(&schema));
    one_message(&table, &options)?;
    log_to_parquet(&table, options.size_prefixed(true))
}

fn request(id: usize, image: &Tensor<'_>, is_size_prefixed: bool) -> Result<Vec<u8>> {
    let capacity = flatbuffers_25::capacity(std::slice::from_ref(image), 64)?;
    let mut builder = FlatBufferBuilder::with_capacity(capacity);
    let image = Some(flatbuffers_25::add(&mut builder, image)?);
    let root = Request::create(&mut builder, &RequestArgs { id: id as u64, image });
    if is_size_prefixed {
        builder.finish_size_prefixed(root, None)
    } else {
        builder.finish(root, None)
    }
    Ok(builder.finished_data().into())
}

fn one_message(table: &Table, options: &DecodeOptions) -> Result<()> {
    let small = request(7, &Tensor::zeros(DType::F32, &SHAPE)?, false)?;
    let large = request(7, &Tensor::zeros(DType::F32, &[1 << 14, 1 << 14])?, false)?;
    let first = |bytes: &[u8]| {
        let (tensors, _) = Format::FlatbufferMessage.decode_first(black_box(bytes), options)?;
        Ok::<_, tensorwire::Error>(black_box(&tensors)[1].len())
    };
    ensure!(first(&large)? == 1 << 28);
    let all =
        || Format::FlatbufferMessage.decode_all(black_box(&small), options).map(black_box).count();
    let bare = || {
        let request = flatbuffers::root::<Request>(black_box(&small)).ok()?;
        let image = request.image();
        let len: i64 = image.shape().iter().map(|axis| axis.size()).product();
        Some((
            request.id(),
            image.type__as_floating_point()?.precision(),
            len,
            image.cells()?.bytes(),
        ))
    };
    ensure!(bare().is_some() && all() == 2);

    let (work, peer) = ("`decode_first` of 1 KiB by its schema", "generated code and its verifier");
    table.compare(
        "`decode_first` of 1 GiB by its schema",
        "the same at 1 KiB",
        Target::AtMost(1.2),
        || first(&large),
        || first(&small),
    );
    table.compare(work, peer, Target::AtMost(3.0), || first(&small), bare);
    table.compare("`decode_all` of the same", peer, Target::AtMost(3.0), all, bare);
    Ok(())
}

fn log_to_parquet(table: &Table, options: DecodeOptions) -> Result<()> {
    let (folder, len) = (tempfile::tempdir()?, SHAPE[0] * SHAPE[1]);
    let [log, ours, theirs] =
        ["log.bin", "a.parquet", "b.parquet"].map(|name| folder.path().join(name));
    let message = |id: usize| {
        let values = (id * len..(id + 1) * len).map(|at| noise(at) as f32).collect();
        request(id, &Tensor::from_vec(&SHAPE, values)?, true)
    };
    std::fs::write(&log, (0..MESSAGES).map(message).collect::<Result<Vec<_>>>()?.concat())?;

    let mut best = [f64::MAX; 2];
    for _ in 0..3 {
        _ = [&ours, &theirs].map(std::fs::remove_file);
        let start = Instant::now();
        let mut writer = SaveOptions::new().create(&ours)?;
        let input = OpenOptions::new().decode(options.clone()).open(&log)?;
        writer.convert(input, &Changes::new().join(Join::Stack))?;
        writer.finish()?;
        best[0] = best[0].min(start.elapsed().as_secs_f64());

        let peer =
            Command::new("python").arg("benches/flatc_peer.py").args([&log, &theirs]).output()?;
        ensure!(peer.status.success(), "{}", String::from_utf8_lossy(&peer.stderr));
        best[1] = best[1].min(String::from_utf8(peer.stdout)?.trim().parse()?);
    }
    ensure!(tensorwire::load(&ours)? == tensorwire::load(&theirs)?);
    table.row(
        "200,000 messages of 1 KiB to Parquet",
        "flatc's Python and pyarrow",
        Target::Faster(10.0),
        best,
        "",
    );
    Ok(())
}
