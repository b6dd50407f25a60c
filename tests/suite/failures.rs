//! Every input and output of several files, with each single call of its store disturbed in turn.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tensorwire::store::ListEntry;
use tensorwire::*;

use crate::support::*;

#[derive(Clone)]
enum Fault {
    Fails,
    /// The call has its effect, and its answer is lost.
    FailsAfterwards,
    /// This call and all later ones do nothing, as if the process were killed.
    Dies,
    /// Another program runs just before the call.
    Meanwhile(Arc<dyn Fn() + Send + Sync>),
}

#[derive(Clone)]
struct Faulty {
    files: Memory,
    calls: Arc<AtomicUsize>,
    at: usize,
    fault: Fault,
}

impl Faulty {
    fn call<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let (call, down) =
            (self.calls.fetch_add(1, Ordering::SeqCst), io::Error::other("the store is down"));
        match &self.fault {
            Fault::Dies if call >= self.at => Err(down),
            _ if call != self.at => work(),
            Fault::FailsAfterwards => work().and(Err(down)),
            Fault::Meanwhile(other) => {
                other();
                work()
            }
            _ => Err(down),
        }
    }
}

impl std::fmt::Debug for Faulty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a fault at call {}", self.at)
    }
}

impl Store for Faulty {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        Ok(self
            .call(|| self.files.open(path))?
            .map(|blob| Arc::new(FaultyBlob(self.clone(), blob)) as _))
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        self.call(|| self.files.list(folder))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewBlob>> {
        Ok(Box::new(FaultyNewBlob(self.clone(), self.call(|| self.files.create(path))?)))
    }

    fn remove(&self, paths: &[PathBuf]) -> io::Result<()> {
        paths.chunks(1).try_for_each(|path| self.call(|| self.files.remove(path)))
    }
}

struct FaultyBlob(Faulty, Arc<dyn Blob>);

impl Blob for FaultyBlob {
    fn len(&self) -> u64 {
        self.1.len()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.0.call(|| self.1.read_at(offset, into))
    }

    fn version(&self) -> Option<String> {
        self.1.version()
    }
}

struct FaultyNewBlob(Faulty, Box<dyn NewBlob>);

impl Write for FaultyNewBlob {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.call(|| self.1.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

impl NewBlob for FaultyNewBlob {
    fn close(&mut self) -> io::Result<()> {
        self.0.call(|| self.1.close())
    }

    fn commit(self: Box<Self>) -> io::Result<Option<String>> {
        let Self(store, blob) = *self;
        store.call(|| blob.commit())
    }
}

/// Runs the test with a fault at each call in turn, until there is none left to disturb.
fn at_each_call(fault: impl Fn(&Memory) -> Fault, test: impl Fn(&Memory, Arc<Faulty>)) {
    for at in 0.. {
        let files = Memory::new();
        let store = Arc::new(Faulty {
            fault: fault(&files),
            files: files.clone(),
            calls: Arc::default(),
            at,
        });
        test(&files, store.clone());
        if store.calls.load(Ordering::SeqCst) <= at {
            return assert!(at > 3, "only {at} calls");
        }
    }
}

/// Tensors of the same names and shapes for each seed, with some chunks of zeros, which Zarr doesn't store.
fn version(seed: u8) -> Vec<Tensor<'static>> {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut tensor = |name| {
        let mut values = Vec::from_iter((0..3).map(|_| random.next_u32() as i32 | 1));
        values[usize::from(seed) % 3] = 0;
        Tensor::from_vec(&[3], values).unwrap().with_name(name)
    };
    vec![tensor("a"), tensor("b"), tensor("c")]
}

/// A way to save tensors in the folder `out`, and the paths by which they are read.
#[derive(Clone, Copy)]
struct Layout {
    path: &'static str,
    options: fn() -> SaveOptions,
    read_as: &'static [&'static [&'static str]],
}

const SHARDS: Layout = Layout {
    path: "out/m.safetensors",
    options: || SaveOptions::new().max_shard_size(12),
    read_as: &[
        &["out"],
        &["out/m.safetensors.index.json"],
        &[
            "out/m-00001-of-00003.safetensors",
            "out/m-00002-of-00003.safetensors",
            "out/m-00003-of-00003.safetensors",
        ],
    ],
};
const TWO_SHARDS: Layout =
    Layout { options: || SaveOptions::new().max_shard_size(24), read_as: &[&["out"]], ..SHARDS };
const PLAIN: Layout =
    Layout { options: SaveOptions::new, read_as: &[&["out"], &["out/m.safetensors"]], ..SHARDS };
const ZARR: Layout = Layout {
    path: "out/a.zarr",
    options: || SaveOptions::new().encode(EncodeOptions::new().chunks(&[1])),
    read_as: &[&["out/a.zarr"], &["out/a.zarr/zarr.json"]],
};
/// What was there, and what takes its place.
const REPLACEMENTS: &[(Option<Layout>, Layout)] = &[
    (None, SHARDS),
    (Some(SHARDS), SHARDS),
    (Some(TWO_SHARDS), SHARDS),
    (Some(PLAIN), SHARDS),
    (Some(SHARDS), PLAIN),
    (None, ZARR),
    (Some(ZARR), ZARR),
];

impl Layout {
    fn save(self, store: Arc<dyn Store>, seed: u8) -> Result<()> {
        (self.options)().store(store).save(self.path, &version(seed)).map(drop)
    }

    /// The seed of what each of its paths reads as, unless that is refused.
    fn versions(self, files: &Memory) -> Vec<Option<u8>> {
        let seed = |paths: &&[&str]| {
            let tensors = read(Arc::new(files.clone()), paths).ok()?;
            Some(
                (1..=3)
                    .find(|seed| tensors == version(*seed))
                    .unwrap_or_else(|| panic!("{paths:?}: {tensors:?}")),
            )
        };
        self.read_as.iter().map(seed).collect()
    }

    fn assert_is(self, files: &Memory, seed: u8) {
        assert!(
            self.versions(files).iter().all(|own| *own == Some(seed)),
            "{:?}",
            self.versions(files)
        );
    }
}

fn read(store: Arc<dyn Store>, paths: &[&str]) -> Result<Vec<Tensor<'static>>> {
    LazyTensor::load_all(OpenOptions::new().store(store).open_all(paths)?.tensors())
}

fn all_files(files: &Memory, folder: &Path) -> Vec<PathBuf> {
    let entries = files.list(folder).unwrap().unwrap_or_default();
    let below = |entry: &ListEntry| match folder.join(entry.name()) {
        path if entry.is_folder() => all_files(files, &path),
        path => vec![path],
    };
    entries.iter().flat_map(below).collect()
}

#[test]
fn a_failed_output_is_the_old_one_or_the_new_one_or_none_and_the_next_run_mends_it() {
    for fault in [Fault::Fails, Fault::FailsAfterwards, Fault::Dies] {
        for (old, new) in REPLACEMENTS {
            let clean = Memory::new();
            new.save(Arc::new(clean.clone()), 2).unwrap();
            at_each_call(
                |_| fault.clone(),
                |files, store| {
                    if let Some(old) = old {
                        old.save(Arc::new(files.clone()), 1).unwrap();
                    }
                    if new.save(store, 2).is_ok() {
                        new.assert_is(files, 2);
                    }
                    old.iter().chain([new]).for_each(|layout| drop(layout.versions(files)));
                    new.save(Arc::new(files.clone()), 2).unwrap();
                    new.assert_is(files, 2);
                    assert_eq!(all_files(files, "out".as_ref()), all_files(&clean, "out".as_ref()));
                },
            );
        }
    }
}

#[test]
fn two_writers_leave_one_whole_output_or_none() {
    for &(old, new) in REPLACEMENTS {
        let second = |files: &Memory| {
            let files = Arc::new(files.clone());
            Fault::Meanwhile(Arc::new(move || drop(new.save(files.clone(), 3))))
        };
        at_each_call(second, |files, store| {
            if let Some(old) = old {
                old.save(Arc::new(files.clone()), 1).unwrap();
            }
            let first = new.save(store, 2);
            let versions = new.versions(files);
            assert!(
                !versions.contains(&Some(1)) && (first.is_err() || !versions.contains(&None)),
                "{versions:?}"
            );
            new.save(Arc::new(files.clone()), 2).unwrap();
            new.assert_is(files, 2);
        });
    }
}

/// Puts the version of a seed into the folder `out`.
type Put = Arc<dyn Fn(&Memory, u8) + Send + Sync>;

/// Each way to do that, with the paths by which it is read.
fn inputs() -> Vec<(Put, &'static [&'static str])> {
    let mut inputs: Vec<(Put, _)> = Vec::new();
    for layout in [SHARDS, ZARR] {
        for paths in layout.read_as {
            inputs.push((
                Arc::new(move |files, seed| layout.save(Arc::new(files.clone()), seed).unwrap()),
                *paths,
            ));
        }
    }
    let each_in_a_file = |files: &Memory, seed| {
        for tensor in version(seed) {
            files.insert(
                format!("out/{}.npz", tensor.name().unwrap()),
                encode(Format::Npz, &[tensor]),
            );
        }
    };
    inputs.push((Arc::new(each_in_a_file), &["out"]));
    for (format, name) in [(Format::Parquet, "part.parquet"), (Format::ArrowFile, "part.arrow")] {
        let a_row_in_each_part = move |files: &Memory, seed| {
            for row in 0..3 {
                let slice = format!("{row}:{}", row + 1).parse().unwrap();
                let columns = Vec::from_iter(
                    version(seed).iter().map(|column| column.slice(&slice).unwrap()),
                );
                files.insert(format!("out/{}/{row}-{name}", row / 2), encode(format, &columns));
            }
        };
        inputs.push((Arc::new(a_row_in_each_part), &["out"]));
    }
    inputs
}

#[test]
fn an_input_whose_store_fails_is_right_or_an_error_of_io() {
    for (put, paths) in inputs() {
        at_each_call(
            |_| Fault::Fails,
            |files, store| {
                put(files, 1);
                match read(store.clone(), paths) {
                    Ok(tensors) => assert_eq!(tensors, version(1), "{paths:?}, {store:?}"),
                    Err(error) => {
                        assert_eq!(error.kind(), ErrorKind::Io, "{paths:?}, {store:?}: {error}")
                    }
                }
            },
        );
    }
}

#[test]
fn an_input_that_is_replaced_or_removed_meanwhile_is_one_version_or_an_error() {
    for (put, paths) in inputs() {
        for is_replaced in [true, false] {
            let change = |files: &Memory| {
                let (files, put) = (files.clone(), put.clone());
                Fault::Meanwhile(Arc::new(move || match is_replaced {
                    true => put(&files, 2),
                    false => files.remove(&all_files(&files, "out".as_ref())).unwrap(),
                }))
            };
            at_each_call(change, |files, store| {
                put(files, 1);
                if let Ok(tensors) = read(store.clone(), paths) {
                    assert!(
                        tensors == version(1) || tensors == version(2),
                        "{paths:?}, {store:?}: {tensors:?}"
                    );
                }
            });
        }
    }
}
