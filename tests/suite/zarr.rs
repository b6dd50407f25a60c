//! Zarr: any chunking and any slice, what is read for those, the limits, and how a folder is replaced.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use proptest::prelude::*;
use tensorwire::ops::Slice;
use tensorwire::store::{Blob, Cancellation, Memory, NewBlob, Store};
use tensorwire::*;

use crate::support::*;

/// Notes the chunks that are opened.
#[derive(Debug, Default)]
struct Watched(Memory, Mutex<Vec<PathBuf>>);

impl Store for Watched {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        self.1.lock().unwrap().extend(
            path.parent().filter(|folder| !folder.ends_with("a.zarr")).map(|_| path.into()),
        );
        self.0.open(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        self.0.list(folder)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewBlob>> {
        self.0.create(path)
    }

    fn remove(&self, paths: &[PathBuf]) -> io::Result<()> {
        self.0.remove(paths)
    }
}

fn saved(tensors: &[Tensor<'_>], options: EncodeOptions) -> Result<Arc<Watched>> {
    let store = Arc::new(Watched::default());
    SaveOptions::new().store(store.clone()).encode(options).save("a.zarr", tensors).map(|_| store)
}

fn opened(store: &Arc<Watched>) -> Result<TensorFile<'static>> {
    OpenOptions::new().store(store.clone()).parallel(true).open("a.zarr")
}

fn first(store: &Arc<Watched>) -> LazyTensor<'static> {
    opened(store).unwrap().next().unwrap().unwrap()
}

/// An array of u8 whose fill value is 7, without a chunk.
fn described(shape: &str, chunks: &str) -> Arc<Watched> {
    let store = Arc::new(Watched::default());
    let document = format!(
        r#"{{"zarr_format": 2, "shape": {shape}, "chunks": {chunks}, "dtype": "|u1", "fill_value": 7, "order": "C"}}"#
    );
    store.0.insert("a.zarr/.zarray", document);
    store
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_view_of_any_chunking_is_that_of_the_tensor(
        dtype in dtypes().prop_filter("held", |dtype| holds(Format::Zarr, *dtype)),
        how in arrangements(),
        chunks in prop::array::uniform8(1..6isize),
        in_a_shard in prop::option::of(prop::array::uniform8(1..3isize)),
        compression in prop::sample::select(&[Compression::None, Compression::Zstd, Compression::Deflate][..]),
        cuts in prop::array::uniform8((-4..4isize, -3..4isize)),
    ) {
        let tensor = how.tensor(dtype).0;
        let rank = tensor.rank();
        let mut options = EncodeOptions::new().chunks(&chunks[..rank]).compression(compression).parallel(true);
        if let Some(counts) = in_a_shard {
            options = options.shards(&Vec::from_iter((0..rank).map(|axis| chunks[axis] * counts[axis])));
        }
        let lazy = first(&saved(std::slice::from_ref(&tensor), options)?);
        prop_assert_eq!(&lazy.load()?, &tensor);
        prop_assert_eq!(lazy.inspect()?.preview().to_owned(), tensor.preview());

        let slice = cuts.iter().zip(tensor.shape()).fold(Slice::new(), |slice, ((start, step), len)| match step {
            0 if *len > 0 => slice.at(start.rem_euclid(*len as isize)),
            0 => slice.range(..),
            _ => slice.stepped(Some(*start), None, *step),
        });
        fn viewed<'a>(tensor: LazyTensor<'a>, slice: &Slice) -> Result<[Tensor<'a>; 3]> {
            let part = tensor.slice(slice)?;
            let turned = part.transpose(&Vec::from_iter((0..part.rank()).rev()))?.insert_axis(0)?;
            let flat = turned.reshape(&[-1])?.slice(&"1::3".parse()?)?;
            Ok([part.load()?, turned.slice(&"...,::-1".parse()?)?.load()?, flat.load()?])
        }
        prop_assert_eq!(viewed(lazy, &slice)?, viewed(tensor.lazy(), &slice)?);
    }

    #[test]
    fn damage_to_a_shard_is_refused_or_changes_nothing(at in any::<prop::sample::Index>(), byte in any::<u8>()) {
        let tensor = counting(DType::I16, &[6, 5]);
        let store = saved(std::slice::from_ref(&tensor), EncodeOptions::new().chunks(&[3, 3]).shards(&[6, 6]))?;
        for file in ["a.zarr/c/0/0", "a.zarr/zarr.json"] {
            let mut bytes = store.0.get(file).unwrap().to_vec();
            *at.get_mut(&mut bytes) = byte;
            store.0.insert(file, bytes);
            for read in opened(&store).and_then(|mut file| file.load()).into_iter().flatten() {
                prop_assert!(read == tensor || (file.ends_with("json") && elements(&read).len() == read.len()));
            }
        }
    }
}

#[test]
fn a_group_keeps_names_order_and_metadata() -> Result<()> {
    let texts = ["m", "1", "\"1\"", "\"m\"", "[1,2]", "[1, 2]", "", "NaN", "1e400", "{\"a\":null}"];
    let labelled =
        texts.iter().enumerate().try_fold(sample(DType::String), |tensor, (key, text)| {
            tensor.with_metadata(key.to_string(), *text)
        })?;
    let tensors = [
        labelled.with_name("z/größe").with_dim_names(["", "x"])?,
        counting(DType::F32, &[]),
        counting(DType::U8, &[0, 2]).with_name("c"),
        counting(DType::U8, &[3]).with_name("c"),
    ];
    let mut file = opened(&saved(&tensors, EncodeOptions::new().metadata("title", "t"))?)?;
    assert_eq!(file.metadata()["title"], "t");
    assert_same_with_labels(&file.load()?, &tensors);

    let named = |name| counting(DType::U8, &[1]).with_name(name);
    for name in ["../up", "/root", "a//b", "zarr.json", "a", "a\0"] {
        let refusal = saved(&[named("a/b"), named(name)], EncodeOptions::new()).unwrap_err();
        assert_eq!(refusal.remedy(), Some(Remedy::Rename), "{name}");
    }
    Ok(())
}

#[test]
fn a_slice_opens_only_its_chunks_and_a_rechunking_each_once() -> Result<()> {
    // It has several bands either way.
    let tensor = Tensor::from_vec(&[3000, 2000], Vec::from_iter(0..6_000_000i32))?;
    let plain = EncodeOptions::new().compression(Compression::None);
    for chunks in [[-1, 100], [150, -1], [700, 500]] {
        let store = saved(std::slice::from_ref(&tensor), plain.clone().chunks(&chunks))?;
        let (lazy, slice) = (first(&store), "140:160,90:110".parse()?);
        store.1.lock().unwrap().clear();
        assert_eq!(lazy.slice(&slice)?.load()?, tensor.slice(&slice)?);
        assert!(std::mem::take(&mut *store.1.lock().unwrap()).len() <= 2);

        let target = Arc::new(Watched::default());
        let mut writer = SaveOptions::new()
            .store(target.clone())
            .encode(plain.clone().chunks(&[1000, 1000]))
            .create("a.zarr")?;
        writer.write_lazy(lazy)?;
        writer.finish()?;
        assert_eq!(store.1.lock().unwrap().len(), 20);
        assert_eq!(first(&target).load()?, tensor);
    }
    Ok(())
}

#[test]
fn a_petabyte_of_fill_is_listed_and_sliced_but_not_read() -> Result<()> {
    for chunks in ["[1000, 1000, 1000]", "[1, 1, 1]", "[100000, 100000, 100000]"] {
        let lazy = first(&described("[100000, 100000, 100000]", chunks));
        assert!(lazy.inspect()?.preview().starts_with("[7, 7, 7"));
        assert_eq!(
            lazy.slice(&"-1, ::50000, :1".parse()?)?.load()?,
            Tensor::from_vec(&[2, 1], vec![7u8; 2])?
        );
        assert_refused(lazy.load(), ErrorKind::LimitExceeded, "a tensor of");
        assert_refused(lazy.index(0, 0)?.stats(), ErrorKind::LimitExceeded, "an expansion of");
    }
    // Its bytes are few, and its lookups are not.
    assert_refused(
        first(&described("[100000000]", "[1]")).load(),
        ErrorKind::LimitExceeded,
        "expansion",
    );
    Ok(())
}

#[test]
fn a_sparse_array_is_justified_by_the_chunks_that_it_has() -> Result<()> {
    let store = described("[5120, 1048576]", "[1, 1048576]");
    let plan = |limits| {
        let options =
            OpenOptions::new().store(store.clone()).decode(DecodeOptions::new().limits(limits));
        options.open("a.zarr")?.next().unwrap()?.element_bytes()
    };
    assert_refused(plan(Limits::new()), ErrorKind::LimitExceeded, "expansion");
    store.0.insert("a.zarr/500.0", vec![1; 1 << 20]);
    assert_eq!(plan(Limits::new())?.len(), 5 << 30);
    assert_refused(
        plan(Limits::new().expansion_bytes(4 << 30)),
        ErrorKind::LimitExceeded,
        "expansion",
    );
    store.0.insert("a.zarr/3.0", vec![1; 8191]);
    assert_refused(first(&store).index(0, 3)?.load(), ErrorKind::Malformed, "\"3.0\"");
    Ok(())
}

#[test]
fn only_a_zarr_store_is_replaced_and_only_by_a_whole_one() -> anyhow::Result<()> {
    let (folder, old) = (tempfile::tempdir()?, [counting(DType::U8, &[4]).with_name("old")]);
    let stores: [Arc<dyn Store>; 2] = [Arc::new(store::Disk::new()), Arc::new(Memory::new())];
    for store in stores {
        let (path, cancellation) = (folder.path().join("a.zarr"), Cancellation::new());
        let (saving, opening) =
            (SaveOptions::new().store(store.clone()), OpenOptions::new().store(store.clone()));
        let fail = || {
            let mut writer = saving.create(&path)?;
            writer.write(&counting(DType::U8, &[9]).with_name("good"))?;
            writer.write_lazy(Tensor::scalar(-1i8)?.lazy().cast(DType::U8)?.with_name("bad"))?;
            writer.finish()
        };
        assert!(fail().is_err() && store.list(&path)?.is_none());
        saving.save(&path, &old)?;
        let writer = saving.clone().cancellation(&cancellation).create(&path)?;
        cancellation.cancel();
        assert!(writer.finish().is_err() && fail().is_err());
        assert_same_with_labels(&opening.open(&path)?.load()?, &old);

        // It is its own input.
        let mut writer = saving.create(&path)?;
        writer.write_lazy(opening.open(&path)?.next().unwrap()?.with_name("new"))?;
        writer.finish()?;
        assert_eq!(opening.open(&path)?.load()?, old);
        for (folder, only) in [(path.as_path(), "new"), (folder.path(), "a.zarr")] {
            let mut entries = store.list(folder)?.unwrap_or_default();
            entries.retain(ListEntry::is_folder);
            assert_eq!(Vec::from_iter(entries.iter().map(ListEntry::name)), [only]);
        }
        let over_its_chunks = saving.clone().format(Format::Zarr).save(path.join("new/c"), &old);
        assert_refused(over_its_chunks, ErrorKind::InvalidArgument, "not ours to replace");
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_link_in_a_store_leads_neither_out_of_it_nor_round_and_round() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, secret) = (folder.path().join("a.zarr"), folder.path().join("secret"));
    let plain = SaveOptions::new().encode(EncodeOptions::new().compression(Compression::None));
    plain.save(&path, &[counting(DType::U8, &[2]).with_name("x")])?;
    fs::rename(path.join("x/c/0"), &secret)?;
    std::os::unix::fs::symlink(&secret, path.join("x/c/0"))?;
    assert_eq!(load(&path).unwrap_err().remedy(), Some(Remedy::FollowLinks));
    std::os::unix::fs::symlink(&path, path.join("loop"))?;
    assert_refused(load(&path), ErrorKind::LimitExceeded, "groups deep");
    Ok(())
}

#[test]
fn a_fill_value_loses_its_padding_as_stored_bytes_do() {
    let store = Arc::new(Watched::default());
    let document = r#"{"zarr_format": 2, "shape": [2], "chunks": [1], "dtype": "|S3", "fill_value": "YWIA", "order": "C"}"#;
    store.0.insert("a.zarr/.zarray", document.to_owned());
    store.0.insert("a.zarr/0", "ab\0".to_owned());
    let [stored, absent] = [0, 1].map(|at| first(&store).index(0, at).unwrap().load().unwrap());
    assert_eq!(absent, stored);
}
