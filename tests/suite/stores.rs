//! One suite, run over every store.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensorwire::*;

use crate::counted::Counted;
use crate::support::*;

struct Folder {
    store: Arc<dyn Store>,
    path: PathBuf,
}

impl Folder {
    fn names(&self) -> Vec<String> {
        let names = self.store.list(&self.path).unwrap().unwrap_or_default();
        let mut names: Vec<_> =
            names.iter().map(|entry| entry.name().to_str().unwrap().to_owned()).collect();
        names.sort();
        names
    }

    fn put(&self, name: &str, bytes: &[u8]) {
        let path = self.path.join(name);
        if path.is_absolute() {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        }
        let mut blob = self.store.create(&path).unwrap();
        blob.write_all(bytes).unwrap();
        blob.close().unwrap();
        blob.commit().unwrap();
    }

    fn get(&self, name: &str) -> Vec<u8> {
        let blob = self.store.open(&self.path.join(name)).unwrap().unwrap();
        let mut bytes = vec![0; blob.len() as usize];
        blob.read_at(0, &mut bytes).map(|()| bytes).unwrap()
    }

    fn remove(&self, name: &str) {
        self.store.remove(&[self.path.join(name)]).unwrap();
    }

    fn save(&self, name: &str, options: SaveOptions, tensors: &[Tensor<'_>]) -> Result<()> {
        options.store(self.store.clone()).save(self.path.join(name), tensors).map(drop)
    }

    fn load(&self, name: &str, options: OpenOptions) -> Result<Vec<Tensor<'static>>> {
        let mut inputs = options.store(self.store.clone()).open_all([self.path.join(name)])?;
        inputs.tensors().map(|tensor| tensor?.load()).collect()
    }

    fn load_all(&self) -> Result<Vec<Tensor<'static>>> {
        self.load("", OpenOptions::new())
    }
}

fn in_every_store(test: impl Fn(&Folder)) {
    let temporary = tempfile::tempdir().unwrap();
    test(&Folder { store: Arc::new(Memory::new()), path: "folder".into() });
    test(&Folder { store: Arc::new(Disk::new()), path: temporary.path().into() });
    test(&in_own_object_store());
    // `scripts/test-remote` sets this, beside a real server.
    if let Ok(bucket) = std::env::var("TENSORWIRE_TEST_BUCKET") {
        let path = Path::new(&bucket)
            .join(format!("suite{}", temporary.path().file_name().unwrap().display()));
        test(&Folder { store: Arc::new(tensorwire::store::Remote::new()), path });
    }
}

fn in_own_object_store() -> Folder {
    let own = Arc::new(store::object_store_0_14::memory::InMemory::new());
    let remote = store::Remote::new().object_store_0_14("s3://own", own);
    Folder { store: Arc::new(remote), path: "s3://own/folder".into() }
}

fn weights(names: &str) -> Vec<Tensor<'static>> {
    names
        .bytes()
        .map(|name| Tensor::scalar(name).unwrap().with_name(char::from(name).to_string()))
        .collect()
}

fn sharded() -> SaveOptions {
    SaveOptions::new().max_shard_size(1)
}

#[test]
fn a_file_appears_at_its_commit_and_a_dropped_one_leaves_nothing() {
    in_every_store(|folder| {
        let path = folder.path.join("a");
        folder.put("a", b"old");
        let mut blob = folder.store.create(&path).unwrap();
        blob.write_all(b"new").unwrap();
        assert_eq!(folder.get("a"), b"old");
        drop(blob);
        assert_eq!((folder.names(), folder.get("a")), (vec!["a".into()], b"old".into()));
        assert!(folder.store.list(&path).unwrap().is_none());
        assert!(folder.store.open(&path).unwrap().unwrap().read_at(2, &mut [0; 2]).is_err());
        folder.remove("a");
        folder.remove("a");
        assert!(folder.store.open(&path).unwrap().is_none());
    });
}

#[test]
fn every_format_is_saved_and_opened() {
    in_every_store(|folder| {
        let tensors = [counting(DType::I32, &[3, 2])];
        for format in writable() {
            folder.save("a", SaveOptions::new().format(*format), &tensors).unwrap();
            assert_eq!(folder.load("a", OpenOptions::new().format(*format)).unwrap(), tensors);
        }
    });
}

#[test]
fn a_checkpoint_replaces_only_the_last_of_its_own_name() {
    in_every_store(|folder| {
        let other = sharded().format(Format::Safetensors);
        folder.save("m.small", other, &weights("xy")).unwrap();
        let others = folder.names();
        for (options, names, files) in [
            (sharded(), "abc", 4),
            (sharded(), "de", 3),
            (SaveOptions::new(), "f", 1),
            (sharded(), "gh", 3),
        ] {
            folder.save("m.safetensors", options, &weights(names)).unwrap();
            assert_eq!(folder.names().len(), others.len() + files, "{:?}", folder.names());
        }
        let index = |name| folder.load(name, OpenOptions::new()).unwrap();
        assert_eq!(index("m.safetensors.index.json"), weights("gh"));
        assert_eq!(index("m.small.safetensors.index.json"), weights("xy"));
    });
}

#[test]
fn a_checkpoint_is_whole_or_an_error() {
    in_every_store(|folder| {
        let (index, second) = ("m.safetensors.index.json", "m-00002-of-00003.safetensors");
        folder.save("m.safetensors", sharded(), &weights("abc")).unwrap();
        let text = folder.get(index);
        let mut partial: serde_json::Value = serde_json::from_slice(&text).unwrap();
        partial["weight_map"].as_object_mut().unwrap().remove("b");
        folder.put(index, partial.to_string().as_bytes());
        assert_refused(folder.load_all(), ErrorKind::Malformed, "00002-of-00003");

        folder.remove(index);
        assert_eq!(folder.load_all().unwrap(), weights("abc"));
        folder.put("m.safetensors.index.fp16.json", &text);
        assert_eq!(folder.load_all().unwrap(), weights("abc"));
        folder.remove(second);
        assert_refused(folder.load_all(), ErrorKind::Io, second);
        folder.remove("m.safetensors.index.fp16.json");
        assert_refused(folder.load_all(), ErrorKind::Malformed, "00002-of-00003");
    });
}

#[test]
fn an_index_hides_no_plain_file_and_its_metadata_is_the_checkpoints() {
    in_every_store(|folder| {
        folder.save("m.safetensors", sharded(), &weights("ab")).unwrap();
        let mut index: serde_json::Value =
            serde_json::from_slice(&folder.get("m.safetensors.index.json")).unwrap();
        index["metadata"]["step"] = 7.into();
        folder.put("m.safetensors.index.json", index.to_string().as_bytes());
        assert_eq!(*folder.load_all().unwrap()[1].metadata(), [("step".into(), "7".into())].into());
        folder.put("m.safetensors", &encode(Format::Safetensors, &weights("c")));
        assert_refused(folder.load_all(), ErrorKind::InvalidArgument, "two checkpoints");
    });
}

#[test]
fn a_folder_sorts_by_value_and_never_stands_for_the_output() {
    in_every_store(|folder| {
        for (name, tensor) in ["step-97", "step-0100", "step-101"].iter().zip(weights("abc")) {
            folder.put(name, &encode(Format::Flatbuffer, &[tensor]));
        }
        folder.put("_SUCCESS", b"");
        let stated = OpenOptions::new().format(Format::Flatbuffer);
        assert_eq!(folder.load("", stated.clone()).unwrap(), weights("abc"));
        let onto_an_input = stated.clone().except(folder.path.join("step-97"));
        assert_refused(folder.load("", onto_an_input), ErrorKind::InvalidArgument, "the output");
        folder.save("all.npz", SaveOptions::new(), &weights("abc")).unwrap();
        assert_eq!(folder.load("", stated.except(folder.path.join("all.npz"))).unwrap().len(), 3);
    });
}

fn counted(format: Format, tensor: &Tensor<'_>, options: &EncodeOptions) -> Arc<Counted> {
    let bytes = format.encode_all(std::slice::from_ref(tensor), options).unwrap().to_vec().unwrap();
    Counted::local(bytes)
}

#[test]
fn ten_rows_of_a_blob_read_little_of_it() {
    let tensor = counting(DType::F32, &[8192, 128]);
    let (rows, options) =
        ("5000:5010".parse().unwrap(), EncodeOptions::new().batch_bytes(256 << 10));
    // A zip's member has one checksum over all of it, and JSON has no offsets.
    let read_whole = [Format::Npz, Format::Pytorch, Format::Json];
    for format in writable().chain([&Format::Fvecs]).filter(|format| !read_whole.contains(format)) {
        let blob = counted(*format, &tensor, &options);
        let mut file = OpenOptions::new().format(*format).open_blob(blob.clone()).unwrap();
        let part = file.next().unwrap().unwrap().slice(&rows).unwrap().load().unwrap();
        assert_eq!(part, tensor.slice(&rows).unwrap());
        let read = blob.bytes_read();
        assert!(read < blob.len() / 8, "{format} read {read} bytes");
    }
}

#[test]
fn a_failed_read_is_io_wherever_it_comes() {
    let tensor = counting(DType::I32, &[300, 100]);
    let deflated = EncodeOptions::new().compression(Compression::Deflate);
    let plain = writable().map(|format| (*format, EncodeOptions::new()));
    for (format, options) in plain.chain([(Format::Npz, deflated)]) {
        let blob = counted(format, &tensor, &options);
        let load = || OpenOptions::new().format(format).open_blob(blob.clone())?.load();
        for fails_at in (0..).step_by(1500) {
            blob.fail_after(fails_at);
            let Err(error) = load() else { break };
            assert_eq!(error.kind(), ErrorKind::Io, "{format}: {error}");
        }
    }
}

#[test]
fn an_input_that_changes_is_an_error_and_the_output_stays() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["a.npy", "b.npy"].map(|name| folder.path().join(name));
    save(&input, &[counting(DType::F32, &[1 << 19])]).unwrap();
    std::fs::write(&output, "old").unwrap();
    let tensor = open(&input).unwrap().next().unwrap().unwrap();
    std::fs::File::options().write(true).open(&input).unwrap().set_len(1 << 20).unwrap();
    let mut writer = SaveOptions::new().create(&output).unwrap();
    let written = writer.write_lazy(tensor).and_then(|()| writer.finish());
    assert_refused(written, ErrorKind::Io, "a.npy");
    assert_eq!(std::fs::read(output).unwrap(), b"old");
}

#[cfg(unix)]
#[test]
fn sharding_in_place_keeps_the_mode() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.safetensors");
    save(&path, &weights("ab")).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    for (options, names) in [(sharded(), "ab"), (sharded(), "abc"), (SaveOptions::new(), "a")] {
        options.save(&path, &weights(names)).unwrap();
        for file in folder.path().read_dir().unwrap().map(Result::unwrap) {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        }
    }
}

#[cfg(unix)]
#[test]
fn links_are_followed_within_a_cache_and_no_further() {
    let root = tempfile::tempdir().unwrap();
    let [blobs, snapshot] = ["blobs", "snapshot"].map(|name| root.path().join(name));
    [&blobs, &snapshot].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    sharded().save(blobs.join("m.safetensors"), &weights("ab")).unwrap();
    for file in blobs.read_dir().unwrap().map(Result::unwrap) {
        std::os::unix::fs::symlink(
            Path::new("../blobs").join(file.file_name()),
            snapshot.join(file.file_name()),
        )
        .unwrap();
    }
    assert_eq!(load(&snapshot).unwrap(), weights("ab"));

    let index = "m.safetensors.index.json";
    std::fs::rename(blobs.join(index), snapshot.join(index)).unwrap();
    assert_eq!(load(&snapshot).unwrap_err().remedy(), Some(Remedy::FollowLinks));
    assert_eq!(
        OpenOptions::new().follow_links(true).open(&snapshot).unwrap().load().unwrap().len(),
        2
    );
}

#[cfg(target_os = "linux")]
#[test]
fn live_tensors_hold_few_files_open() {
    let folder = tempfile::tempdir().unwrap();
    let tensor = counting(DType::I32, &[2000]);
    (0..300).for_each(|n| {
        _ = save(folder.path().join(format!("{n}.npy")), std::slice::from_ref(&tensor)).unwrap()
    });
    let tensors: Vec<_> = OpenOptions::new()
        .open_all([folder.path()])
        .unwrap()
        .tensors()
        .map(Result::unwrap)
        .collect();
    assert!(tensors.iter().all(|lazy| lazy.load().unwrap() == tensor));
    let descriptors = Path::new("/proc/self/fd").read_dir().unwrap();
    let targets = descriptors.filter_map(|descriptor| descriptor.ok()?.path().read_link().ok());
    assert!(targets.filter(|target| target.starts_with(folder.path())).count() <= 32);
}

fn column(name: &str, values: &[u8]) -> Tensor<'static> {
    Tensor::from_vec(&[values.len()], values.to_vec()).unwrap().with_name(name)
}

#[test]
fn the_parts_of_a_folder_and_its_partitions_are_one_table() {
    for format in [Format::Parquet, Format::ArrowFile, Format::ArrowStream] {
        in_every_store(|folder| {
            let put = |name: &str, columns: &[Tensor<'_>]| {
                folder.put(&format!("{name}.{}", format.extensions()[0]), &encode(format, columns));
            };
            put("day=10/a", &[column("x", &[3]), column("id", &[30])]);
            put("day=9/a", &[column("id", &[10, 20]), column("x", &[1, 2])]);
            put("day=9/b", &[Tensor::zeros(DType::F32, &[0]).unwrap().with_name("x")]);
            put("_temporary/a", &[column("x", &[99])]);
            let days = Tensor::from_strings(&["9", "9", "10"]).unwrap().with_name("day");
            let table = [column("id", &[10, 20, 30]), column("x", &[1, 2, 3]), days];
            assert_same_with_labels(&folder.load_all().unwrap(), &table);

            put("day=11/a", &[column("x", &[4])]);
            assert_refused(folder.load_all(), ErrorKind::Unsupported, "lacks the column \"id\"");
            let only_x = OpenOptions::new().decode(DecodeOptions::new().select(["x"]));
            assert_eq!(folder.load("", only_x).unwrap(), [column("x", &[1, 2, 3, 4])]);
        });
    }
}

#[test]
fn tables_without_a_common_column_stay_apart() {
    in_every_store(|folder| {
        let tables = [column("a", &[1]), column("b", &[2, 3])];
        folder.put("1.parquet", &encode(Format::Parquet, &tables[..1]));
        folder.put("2.parquet", &encode(Format::Parquet, &tables[1..]));
        assert_same_with_labels(&folder.load_all().unwrap(), &tables);
    });
}

#[test]
fn a_subfolder_of_another_format_is_passed_over_with_a_warning() {
    in_every_store(|folder| {
        for name in ["a.npy", "more/b.npy"] {
            folder.put(name, &encode(Format::Npy, &weights("a")));
        }
        let options = OpenOptions::new().store(folder.store.clone());
        let mut inputs = options.open_all([&folder.path]).unwrap();
        assert_eq!(inputs.tensors().count(), 1);
        assert_eq!(inputs.warnings().kinds(), [WarningKind::SubfolderLeftOut]);
    });
}

#[test]
fn an_own_object_store_takes_parts_in_order_empty_files_and_long_listings() {
    let folder = in_own_object_store();
    let large = Vec::from_iter((0..20u8).map(|mib| vec![mib; 1 << 20])).concat();
    for bytes in [&large[..], b""] {
        folder.put("a", bytes);
        assert!(folder.get("a") == bytes);
    }
    let tensors = [counting(DType::I32, &[1100])];
    let options = SaveOptions::new().encode(EncodeOptions::new().chunks(&[1]));
    folder.save("a.zarr", options, &tensors).unwrap();
    assert_eq!(folder.load("a.zarr", OpenOptions::new()).unwrap(), tensors);
}

#[test]
fn a_url_is_shown_without_its_secrets() {
    for (url, shown) in [
        ("https://me:p%40ss@host:8/a@b.npy?token=1#x", "https://host:8/a@b.npy"),
        ("s3://KEY:se/cret@bucket/a.npy", "s3://bucket/a.npy"),
        ("HTTP:/me:hush@host/a?hush", "http:/host/a"),
        ("https://host/a.npy#access_token=hush", "https://host/a.npy"),
        ("s3://bucket/a#1.npy", "s3://bucket/a#1.npy"),
        ("abfss://box@a.dfs.test/a.npy?sig=hush", "abfss://box@a.dfs.test/a.npy"),
        ("abfss://box:hush@a.dfs.test/a.npy", "abfss://a.dfs.test/a.npy"),
        ("ftp://token@host", "ftp://host"),
        ("./what?:/a@b", "./what?:/a@b"),
    ] {
        assert_eq!(tensorwire::store::describe(url), shown);
    }
    let remote = tensorwire::store::Remote::new().header("a", "hush").variable("B", "hush");
    assert!(!format!("{:?}", OpenOptions::new().remote(remote)).contains("hush"));
}

#[test]
fn what_is_meant_as_a_url_never_becomes_a_local_folder() {
    for (path, why) in [("s3:/bucket/a.npy", "pathlib"), ("hdfs://host/a.npy", "not supported")] {
        assert!(save(path, &weights("a")).unwrap_err().to_string().contains(why));
        assert!(open(path).unwrap_err().to_string().contains(why));
    }
}

#[test]
fn a_url_is_read_from_inside_an_async_runtime() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a.npy", server.local_addr().unwrap());
    let tensor = counting(DType::I32, &[3, 2]);
    let body = Format::Npy.encode(&tensor).unwrap().to_vec().unwrap();
    std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        io::BufRead::lines(io::BufReader::new(&client))
            .take_while(|line| !line.as_ref().unwrap().is_empty())
            .count();
        client
            .write_all(&[b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n", body.as_slice()].concat())
            .unwrap();
    });
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(runtime.block_on(async { load(url) }).unwrap(), [tensor]);
}
