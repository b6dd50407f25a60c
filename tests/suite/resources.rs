//! The same bytes and the same answers with any threads and any memory, and one cancellation for all work.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use proptest::prelude::*;
use tensorwire::store::Cancellation;
use tensorwire::*;

use crate::support::*;

const INPUTS: [(&str, &str); 6] = [
    ("in.npz", ""),
    ("deflated.npz", "compression:deflate"),
    ("in.parquet", "batch-bytes:700000"),
    ("in.arrow", "compression:lz4 batch-bytes:900000"),
    ("in.zarr", "chunks:70,500"),
    ("in.pt", ""),
];
const OUTPUTS: [(&str, &str); 6] = [
    ("out.safetensors", ""),
    ("out.npz", "compression:deflate"),
    ("out.parquet", "compression:lz4 batch-bytes:500000"),
    ("out.arrow", "compression:zstd batch-bytes:500000"),
    ("out.arrow", ""),
    ("out.json", "slice::30"),
];
const CHANGES: [&str; 4] = ["", "cast:f64", "transpose:1,0 rows:one", "slice:3::2 cast:i32"];

/// Each of its two tensors is several pieces.
fn folder() -> &'static std::path::Path {
    static FOLDER: std::sync::LazyLock<tempfile::TempDir> = std::sync::LazyLock::new(|| {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let values = |step| Vec::from_iter((0..333 * 999).map(|at: i64| at / step));
        let tensors = [("a", 7), ("b", 1000)].map(|(name, step)| {
            Tensor::from_vec(&[333, 999], values(step)).unwrap().with_name(name)
        });
        for (name, options) in INPUTS {
            settings_of(options).save_options().save(folder.path().join(name), &tensors).unwrap();
        }
        folder
    });
    FOLDER.path()
}

fn converted(input: &str, output: &str, options: &str) -> Vec<u8> {
    let (settings, store) = (settings_of(options), Arc::new(Memory::new()));
    let mut writer = settings.save_options().store(store.clone()).create(output).unwrap();
    let input = settings.open_options().open(folder().join(input)).unwrap();
    writer.convert(input, &settings.changes()).unwrap();
    writer.finish().unwrap();
    store.get(output).unwrap().into()
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn an_outputs_bytes_dont_depend_on_the_resources(
        (input, _) in prop::sample::select(&INPUTS[..]),
        (output, own) in prop::sample::select(&OUTPUTS[..]),
        changes in prop::sample::select(&CHANGES[..]),
        threads in prop::sample::select(&[2, 3, 64][..]),
        memory in prop::sample::select(&["16MiB", "128MiB"][..]),
    ) {
        let options = format!("{changes} {own}");
        let shared = converted(input, output, &format!("{options} threads:{threads} memory:{memory}"));
        prop_assert!(shared == converted(input, output, &options));
    }
}

#[test]
fn answers_dont_depend_on_the_resources_or_the_format() {
    let answers = |input: &str, options: &str| {
        let open =
            |name: &str| settings_of(options).open_options().open(folder().join(name)).unwrap();
        let (a, b) =
            (open(input).next().unwrap().unwrap(), open("in.npz").last().unwrap().unwrap());
        let differences =
            [false, true].map(|all| a.diff_with(&b, &DiffOptions::new().all(all)).unwrap());
        format!(
            "{:?} {:?} {differences:?}",
            a.stats().unwrap(),
            a.load().unwrap().digest().unwrap()
        )
    };
    let expected = answers("in.npz", "");
    for (input, _) in INPUTS {
        assert_eq!(answers(input, "threads:5 memory:16MiB"), expected, "{input}");
    }
}

#[test]
fn threads_test_a_checksum_together() {
    let mut bytes = std::fs::read(folder().join("in.npz")).unwrap();
    bytes[1_500_000] ^= 1;
    let damaged = tempfile::Builder::new().suffix(".npz").tempfile().unwrap();
    std::fs::write(&damaged, bytes).unwrap();
    let tensor = settings_of("threads:4").open_options().open(&damaged).unwrap().next().unwrap();
    assert_refused(tensor.unwrap().stats(), ErrorKind::Malformed, "checksum");
}

#[test]
fn a_cancellation_stops_reading_computing_and_writing() {
    let (cancellation, written) = (Cancellation::new(), Arc::new(AtomicU64::new(0)));
    let resources = Resources::new().threads(3).cancellation(&cancellation);
    let options = OpenOptions::new().decode(DecodeOptions::new().resources(&resources));
    let tensor = options.open(folder().join("in.parquet")).unwrap().next().unwrap().unwrap();
    let (stopping, count) = (cancellation.clone(), Arc::clone(&written));
    let progress = move |bytes| {
        count.fetch_add(bytes, Ordering::Relaxed);
        stopping.flag().store(true, Ordering::SeqCst);
    };
    let saving = SaveOptions::new().format(Format::Npy).progress(progress);
    let mut writer = saving.create_in(std::io::sink()).unwrap();
    let outcome = writer.write_lazy(tensor.clone()).and_then(|()| writer.finish());
    assert_refused(outcome, ErrorKind::Cancelled, "cancelled");
    assert!(written.load(Ordering::Relaxed) < 2 << 20);
    assert_refused(tensor.stats(), ErrorKind::Cancelled, "cancelled");
}

#[test]
fn the_cancellation_of_an_input_does_not_hide_that_of_the_call() -> anyhow::Result<()> {
    let (of_input, of_call) = (Cancellation::new(), Cancellation::new());
    let tensor = LazyTensor::from(Tensor::zeros(DType::F32, &[1000])?).cast(DType::F64)?;
    let tensor = tensor.resources(&Resources::new().cancellation(&of_input));
    let load = || Resources::new().cancellation(&of_call).run(|| tensor.load());
    assert_eq!(load()?.len(), 1000);
    of_call.cancel();
    assert_eq!(load().unwrap_err().kind(), ErrorKind::Cancelled);
    Ok(())
}
