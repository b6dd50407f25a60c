//! What a folder on the disk stands for, and what replacing one may remove.

use std::fs;
use std::path::{Path, PathBuf};

use tensorwire::*;

use crate::support::*;

struct Folder(tempfile::TempDir);

impl Folder {
    /// Each file has one tensor, `x`, whose one element is the file's place in this list. A name that tells no format
    /// gets a few bytes of text.
    fn with(names: &[&str]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (place, name) in names.iter().enumerate() {
            let extension = Path::new(name).extension().and_then(|extension| extension.to_str());
            match extension
                .and_then(Format::from_extension)
                .filter(|format| *format != Format::Json && format.is_writable())
            {
                Some(format) => folder.put(name, encode(format, &[x(&[place as u8])])),
                None => folder.put(name, "{}"),
            }
        }
        folder
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        fs::write(self.at(name), bytes).unwrap();
    }

    /// All the elements, and the subjects of the warnings.
    fn read(&self, name: &str, options: OpenOptions) -> Result<(Vec<u8>, Vec<String>)> {
        let mut inputs = options.open_all([self.at(name)])?;
        let tensors = LazyTensor::load_all(inputs.tensors())?;
        let values = tensors.iter().flat_map(|tensor| tensor.to_vec::<u8>().unwrap_or_default());
        Ok((
            values.collect(),
            inputs.warnings().iter().flat_map(|one| one.subjects().to_vec()).collect(),
        ))
    }

    fn assert_gives(&self, values: &[u8], named: &[&str]) {
        let (own_values, own_named) = self.read("", OpenOptions::new()).unwrap();
        assert_eq!(
            (own_values, own_named),
            (values.into(), named.iter().map(|name| name.to_string()).collect())
        );
    }

    fn refusal(&self, name: &str) -> String {
        self.read(name, OpenOptions::new()).unwrap_err().to_string()
    }

    fn convert(&self, inputs: &[&str], output: &str, options: SaveOptions) -> Result<Vec<Warning>> {
        let inputs = OpenOptions::new().open_all(inputs.iter().map(|name| self.at(name)))?;
        let mut writer = options.create(self.at(output))?;
        writer.convert_all(inputs, &Changes::new())?;
        writer.finish()
    }

    fn save_zarr(&self, values: &[u8]) -> Result<Vec<Warning>> {
        SaveOptions::new()
            .encode(EncodeOptions::new().chunks(&[1]))
            .save(self.at("a.zarr"), &[x(values)])
    }
}

fn x(values: &[u8]) -> Tensor<'static> {
    Tensor::from_vec(&[values.len()], values.to_vec()).unwrap().with_name("x")
}

#[test]
fn a_table_with_a_log_is_refused_by_its_name_from_above_and_from_within() {
    for (log, name) in [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_versions/1.manifest", "Lance"),
        ("_spark_metadata/0", "Spark"),
    ] {
        let folder = Folder::with(&["t/data/day=1/a.parquet", &format!("t/{log}")]);
        for path in ["", "t", "t/data", "t/data/day=1"] {
            assert!(folder.refusal(path).contains(name), "{}", folder.refusal(path));
        }
        assert_eq!(folder.read("t/data/day=1/a.parquet", OpenOptions::new()).unwrap().0, [0]);
    }
}

#[test]
fn a_saved_dataset_is_the_files_that_its_state_lists_and_splits_stay_apart() {
    let folder = Folder::with(&[
        "train/b.arrow",
        "train/cache-1.arrow",
        "train/a.arrow",
        "train/dataset_info.json",
    ]);
    folder.put(
        "train/state.json",
        r#"{"_data_files": [{"filename": "b.arrow"}, {"filename": "a.arrow"}]}"#,
    );
    assert_eq!(folder.read("train", OpenOptions::new()).unwrap(), (vec![0, 2], vec![]));
    folder.put("dataset_dict.json", "{}");
    assert!(folder.refusal("").contains("splits: \"train\""));
    fs::remove_file(folder.at("train/a.arrow")).unwrap();
    assert!(folder.refusal("train").contains("a.arrow"));
}

fn table_of(stems: &str) -> Folder {
    let names = Vec::from_iter(stems.split(' ').map(|stem| format!("{stem}.parquet")));
    Folder::with(&Vec::from_iter(names.iter().map(String::as_str)))
}

#[test]
fn a_table_is_one_split_with_all_its_shards() {
    for (stems, why) in [
        ("test-00000-of-00001 train-00000-of-00001", r#"splits "test" and "train""#),
        ("train_gen-00000-of-00001-9f train_sft-00000-of-00001-3a", "splits"),
        ("a/a-00000-of-00001 b/b-00000-of-00001", "splits"),
        ("Train val", "splits"),
        ("train.clean test.clean", "splits"),
        ("train/0000 test/0000", "splits"),
        ("a-00000-of-00003 a-00002-of-00003", "2 of the 3 shards"),
        ("a-00000-of-00001 a-00000-of-00002 a-00001-of-00002", "stale"),
        ("a-00000-of-00002-9f a-00000-of-00002-3a", "stale"),
    ] {
        let said = table_of(stems).refusal("");
        assert!(said.contains(why), "{said}");
    }
    for stems in [
        "part-00000-5d1c0e6a-77fe.c000.snappy part-00001-5d1c0e6a-77fe.c000.snappy",
        "part-0a1b2c3d-000000 part-ffe01234-000000",
        "2026-01-01 2026-01-02",
        "2026-01-01-00000-of-00001 2026-01-02-00000-of-00001",
        "train-00001-of-00002 train-00002-of-00002",
        "split=test/test-00000-of-00001 split=train/train-00000-of-00001",
        "y=1/_k=1/a y=1/_k=2/a",
    ] {
        let tensors = open(table_of(stems).at("")).unwrap().load().unwrap();
        assert_eq!(tensors[0].to_vec::<u8>().unwrap(), [0, 1], "{stems}");
    }
}

#[test]
fn a_new_output_never_becomes_a_part_of_its_input_folder() {
    for (input, joining, apart) in [
        ("a.parquet", "all.parquet", "_all.parquet"),
        ("y=1/a.parquet", "y=1/all.parquet", "../all.parquet"),
        ("a.npy", "all.npy", "out/all.npy"),
        ("model.safetensors", "model-small.safetensors", "small.safetensors"),
    ] {
        let folder = Folder::with(&[input]);
        let beside = |output| folder.read("", OpenOptions::new().except(folder.at(output)));
        assert_refused(beside(joining), ErrorKind::InvalidArgument, "from now on");
        assert_eq!(beside(apart).unwrap().0, [0]);
    }
}

#[cfg(unix)]
#[test]
fn a_link_leads_neither_past_a_log_nor_to_the_same_rows() {
    for (link, end, why) in [
        ("t/sub", "../delta/k=a", "Delta"),
        ("t/latest", "run", "twice"),
        ("t/latest.parquet", "run/a.parquet", "twice"),
    ] {
        let folder =
            Folder::with(&["t/run/a.parquet", "delta/k=a/a.parquet", "delta/_delta_log/0.json"]);
        std::os::unix::fs::symlink(end, folder.at(link)).unwrap();
        assert!(folder.refusal("t").contains(why), "{}", folder.refusal("t"));
    }
}

#[test]
fn a_job_overwrites_only_an_old_output() {
    let overwrite = |folder: &Folder, path, format| {
        let mode = internal::SaveMode::Overwrite;
        internal::Job::new(folder.at(path), "id", format, mode, Remote::new()).commit(&[], false)
    };
    for (names, path, format, why) in [
        (&["k=a/a.parquet", "_delta_log/0.json"][..], "k=a", Format::Parquet, "Delta"),
        (&["c.pt"], "", Format::Safetensors, "c.pt"),
        (&["part-0.parquet", "stats.npy"], "", Format::Parquet, "stats.npy"),
        (&["model.safetensors", "optimizer.safetensors"], "", Format::Safetensors, "optimizer"),
    ] {
        let folder = Folder::with(names);
        assert!(overwrite(&folder, path, format).unwrap_err().to_string().contains(why));
        assert!(names.iter().all(|name| folder.at(name).exists()));
    }
    let folder = Folder::with(&["job/part-0.arrow", "job/part-notes.docx", "old/y=1/a.parquet"]);
    overwrite(&folder, "job", Format::Parquet).unwrap();
    assert!(!folder.at("job/part-0.arrow").exists() && folder.at("job/part-notes.docx").exists());
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../old/y=1", folder.at("job/y=1")).unwrap();
        assert_refused(
            overwrite(&folder, "job", Format::Parquet),
            ErrorKind::InvalidArgument,
            "link",
        );
    }
}

#[test]
fn tensors_under_any_name_and_in_any_subfolder_are_named() {
    let folder = Folder::with(&["x.npy", "spiece.model"]);
    folder.put("best.model", encode(Format::Pytorch, &[x(&[1])]));
    folder.assert_gives(&[0], &["best.model"]);

    let table = Folder::with(&["y=1/a.parquet", "stats.npy"]);
    assert!(table.refusal("").contains("several formats"));
    assert_eq!(table.read("", OpenOptions::new().format(Format::Parquet)).unwrap().0, [0]);

    let with_a_store = Folder::with(&[]);
    with_a_store.save_zarr(&[1]).unwrap();
    assert!(with_a_store.refusal("").contains("a.zarr; name one"));
}

#[test]
fn a_models_folder_is_its_checkpoint_and_the_other_tensors_are_named() {
    let others = [
        "adapter.safetensors",
        "model.fp16.safetensors",
        "optimizer.pt",
        "tf_model.h5",
        "training_args.bin",
    ];
    let names =
        [&["model.safetensors", "config.json", "README.md", "1_Pooling/config.json"], &others[..]]
            .concat();
    Folder::with(&names).assert_gives(&[0], &others);
}

#[test]
fn files_of_several_formats_need_a_choice() {
    for other in ["model.pt", "weights.h5"] {
        let folder = Folder::with(&["stats.npy", other]);
        let error = folder.read("", OpenOptions::new()).unwrap_err();
        assert!(
            error.remedy() == Some(Remedy::ChooseFormat) && error.to_string().contains(other),
            "{error}"
        );
        assert_eq!(
            folder.read("", OpenOptions::new().format(Format::Npy)).unwrap(),
            (vec![0], vec![])
        );
    }
    assert!(Folder::with(&["a.parquet", "b.csv"]).refusal("").contains("b.csv"));
    Folder::with(&["a.npy", "labels.csv", "notes.xyz"])
        .assert_gives(&[0], &["notes.xyz", "labels.csv"]);
    Folder::with(&["a.parquet", "more/b.npy"]).assert_gives(&[0], &["more/b.npy"]);
}

#[test]
fn a_file_that_may_be_one_of_the_inputs_is_never_passed_over() {
    for name in ["b.parquet.gz", "b.pq", "day=1/000000_0"] {
        let folder = Folder::with(&["a.parquet"]);
        folder.put(name, encode(Format::Parquet, &[x(&[1])]));
        assert!(folder.refusal("").contains(name), "{}", folder.refusal(""));
    }
}

#[cfg(unix)]
#[test]
fn a_dangling_link_or_a_pipe_is_an_error_wherever_it_may_hide_values() {
    let link = |folder: &Folder, name| std::os::unix::fs::symlink("gone", folder.at(name)).unwrap();
    let table = Folder::with(&["day=1/a.parquet"]);
    link(&table, "day=2");
    assert!(table.refusal("").contains("day=2: it is a symbolic link"));

    // The larger store is not listed.
    for len in [2, 1100] {
        for name in ["a.zarr/x/c/1", "a.zarr/x/c", "a.zarr/x"] {
            let folder = Folder::with(&[]);
            folder.save_zarr(&vec![1; len]).unwrap();
            fs::rename(folder.at(name), folder.at("elsewhere")).unwrap();
            link(&folder, name);
            assert!(
                folder.refusal("a.zarr").contains("leads nowhere"),
                "{}",
                folder.refusal("a.zarr")
            );
        }
    }
    let with_a_pipe = Folder::with(&["a.npy"]);
    assert!(
        std::process::Command::new("mkfifo")
            .arg(with_a_pipe.at("b.npy"))
            .status()
            .unwrap()
            .success()
    );
    assert!(with_a_pipe.refusal("").contains("no regular file"));
}

#[test]
fn a_stores_stray_files_are_named_or_refused() {
    let with = |name: &str| {
        let folder = Folder::with(&[]);
        folder.save_zarr(&[1, 2]).unwrap();
        folder.put(name, "stray");
        folder
    };
    for name in ["notes.npy", "x/c/0.bak"] {
        let read = with(&format!("a.zarr/{name}")).read("a.zarr", OpenOptions::new());
        assert_eq!(read.unwrap(), (vec![1, 2], vec![name.into()]));
    }
    for name in ["x/c.1", "y/c/0"] {
        assert!(with(&format!("a.zarr/{name}")).refusal("a.zarr").contains("looks like a chunk"));
    }
}

#[test]
fn nested_chunks_that_nothing_declares_are_found() {
    let folder = Folder::with(&[]);
    let array = r#"{"zarr_format": 2, "shape": [2, 1], "chunks": [1, 1], "dtype": "|u1", "order": "C", "fill_value": 0}"#;
    [(".zarray", array), ("0/0", "a"), ("1/0", "b")]
        .into_iter()
        .for_each(|(name, text)| folder.put(name, text));
    folder.assert_gives(b"ab", &[]);
}

#[test]
fn chunks_under_other_keys_are_refused_in_a_store_that_is_not_listed() {
    let array = r#"{"zarr_format": 2, "shape": [1, 1100], "chunks": [1, 1], "dtype": "|u1", "order": "C",
        "fill_value": 0, "dimension_separator": "."}"#;
    let folder = Folder::with(&[]);
    folder.put(".zarray", array);
    (0..1100).for_each(|column| folder.put(&format!("0/{column}"), "a"));
    assert!(folder.refusal("").contains("looks like a chunk"));
}

#[cfg(unix)]
#[test]
fn older_chunks_that_are_moved_into_an_open_store_are_an_error() {
    for moved in ["a.zarr/x/c/1", "a.zarr/x/c"] {
        let [folder, other] = [1, 2].map(|value| {
            let folder = Folder::with(&[]);
            folder.save_zarr(&[value; 1100]).unwrap();
            folder
        });
        let mut file = open(folder.at("a.zarr")).unwrap();
        fs::rename(folder.at(moved), folder.at("old")).unwrap();
        fs::rename(other.at(moved), folder.at(moved)).unwrap();
        assert_refused(file.load(), ErrorKind::Io, "changed");
    }
}

#[test]
fn a_stores_consolidated_metadata_counts_toward_no_limit_beside_its_folders() {
    let folder = Folder::with(&[]);
    let tensors = Vec::from_iter((0..150).map(|at| x(&[0]).with_name(format!("t{at}"))));
    save(folder.at("a.zarr"), &tensors).unwrap();
    let limits = DecodeOptions::new().limits(Limits::new().header_bytes(700_000));
    assert_eq!(folder.read("a.zarr", OpenOptions::new().decode(limits)).unwrap().0.len(), 150);
}

#[test]
fn nothing_is_written_into_a_consolidated_group() {
    for (version, list) in [(ZarrVersion::V2, ".zmetadata"), (ZarrVersion::V3, "zarr.json")] {
        let folder = Folder::with(&[]);
        let options = SaveOptions::new()
            .format(Format::Zarr)
            .encode(EncodeOptions::new().zarr_version(version));
        options.save(folder.at("a.zarr"), &[x(&[1]).with_name("g/x")]).unwrap();
        let save = |path| options.save(folder.at(path), &[x(&[2]).with_name("")]);
        for path in ["a.zarr/g/x", "a.zarr/new"] {
            assert_refused(save(path), ErrorKind::InvalidArgument, "consolidated");
        }
        fs::remove_file(folder.at("a.zarr").join(list)).unwrap();
        save("a.zarr/g/x").unwrap();
    }
}

#[test]
fn a_strangers_file_is_taken_for_no_chunk_and_no_mark() {
    for name in ["2024/01", "video.partial", "_unfinished"] {
        let folder = Folder::with(&[]);
        folder.save_zarr(&[1]).unwrap();
        folder.put(&format!("a.zarr/x/c/0.{:032x}.partial", 7), "of zarr-python");
        folder.save_zarr(&[1]).unwrap();
        folder.put(&format!("a.zarr/{name}"), "mine");
        assert_refused(folder.save_zarr(&[2]), ErrorKind::InvalidArgument, name);
    }
}

#[cfg(unix)]
#[test]
fn replacing_links_to_a_checkpoint_leaves_that_checkpoint_alone() {
    for shard_size in [1, 2, 3] {
        let folder = Folder::with(&["real/config.json", "links/config.json"]);
        let tensors = |value| ["a", "b", "c"].map(|name| x(&[value]).with_name(name));
        SaveOptions::new()
            .max_shard_size(1)
            .save(folder.at("real/m.safetensors"), &tensors(1))
            .unwrap();
        fs::remove_file(folder.at("real/config.json")).unwrap();
        for file in fs::read_dir(folder.at("real")).unwrap().map(Result::unwrap) {
            std::os::unix::fs::symlink(file.path(), folder.at("links").join(file.file_name()))
                .unwrap();
        }
        let options = SaveOptions::new().max_shard_size(shard_size);
        options.save(folder.at("links/m.safetensors"), &tensors(2)).unwrap();
        for (name, value) in [("real", 1), ("links", 2)] {
            assert_eq!(load(folder.at(name)).unwrap(), tensors(value));
        }
    }
}

#[test]
fn an_output_replaces_no_shard_of_its_input() {
    let folder = Folder::with(&[]);
    let tensors = ["a", "b"].map(|name| x(&[1]).with_name(name));
    SaveOptions::new().max_shard_size(1).save(folder.at("m.safetensors"), &tensors).unwrap();
    let only_b = OpenOptions::new().decode(DecodeOptions::new().select(["b"]));
    let mut writer = SaveOptions::new().create(folder.at("m-00001-of-00002.safetensors")).unwrap();
    writer.convert(only_b.open(folder.at("")).unwrap(), &Changes::new()).unwrap();
    assert_refused(writer.finish(), ErrorKind::WouldLoseData, "a part of its input");
}

#[test]
fn a_checkpoint_is_not_flattened_onto_itself_by_any_way() {
    let folder = Folder::with(&[]);
    folder.put("c.pt", project_file("samples/checkpoint.pt"));
    let mut writer = SaveOptions::new().create(folder.at("c.pt")).unwrap();
    open(folder.at("c.pt")).unwrap().for_each(|tensor| writer.write_lazy(tensor.unwrap()).unwrap());
    assert_refused(writer.finish(), ErrorKind::WouldLoseData, "own input");
    if cfg!(target_os = "linux") {
        let mut command =
            crate::command::tensorwire(&folder.at(""), "convert - -o c.pt --rename model=net");
        let said =
            command.stdin(fs::File::open(folder.at("c.pt")).unwrap()).output().unwrap().stderr;
        assert!(String::from_utf8_lossy(&said).contains("own input"));
    }
}

#[test]
fn a_store_that_changes_after_it_was_opened_is_an_error() {
    let changes: [fn(&Folder, usize); 4] = [
        |folder, _| fs::rename(folder.at("a.zarr"), folder.at("b.zarr")).unwrap(),
        |folder, len| drop(folder.save_zarr(&vec![2; len]).unwrap()),
        |folder, _| fs::remove_file(folder.at("a.zarr/x/c/1")).unwrap(),
        |folder, _| folder.put("a.zarr/x/c/1", fs::read(folder.at("a.zarr/x/c/0")).unwrap()),
    ];
    for len in [3, 1100] {
        for change in changes {
            let folder = Folder::with(&[]);
            folder.save_zarr(&vec![1; len]).unwrap();
            let mut file = open(folder.at("a.zarr")).unwrap();
            change(&folder, len);
            assert_refused(file.load(), ErrorKind::Io, "changed");
        }
    }
}

#[test]
fn a_file_that_is_replaced_before_its_turn_never_gives_the_new_values() {
    for paths in [&[""][..], &["a.npy", "b.npy"]] {
        let folder = Folder::with(&["a.npy", "b.npy"]);
        let mut inputs =
            OpenOptions::new().open_all(paths.iter().map(|path| folder.at(path))).unwrap();
        save(folder.at("b.npy"), &[x(&[9])]).unwrap();
        match LazyTensor::load_all(inputs.tensors()) {
            Ok(tensors) => assert_eq!(tensors[1].to_vec::<u8>().unwrap(), [1]),
            refused => assert_refused(refused, ErrorKind::Io, "changed"),
        }
    }
}

#[test]
fn replacing_a_store_removes_no_other_file_whenever_that_has_come() {
    let folder = Folder::with(&[]);
    let writer = SaveOptions::new().create(folder.at("a.zarr")).unwrap();
    folder.put("a.zarr/thesis.txt", "mine");
    assert_refused(writer.finish(), ErrorKind::InvalidArgument, "not ours");

    fs::remove_dir_all(folder.at("a.zarr")).unwrap();
    folder.save_zarr(&[1]).unwrap();
    folder.put("a.zarr/.DS_Store", "litter");
    let writer = SaveOptions::new().create(folder.at("a.zarr")).unwrap();
    folder.put("a.zarr/x/thesis.txt", "mine");
    assert_refused(writer.finish(), ErrorKind::InvalidArgument, "thesis.txt");
    assert_refused(folder.save_zarr(&[2]), ErrorKind::InvalidArgument, "thesis.txt");
    fs::remove_file(folder.at("a.zarr/x/thesis.txt")).unwrap();
    folder.save_zarr(&[2]).unwrap();
    assert_eq!(fs::read_dir(folder.at("")).unwrap().count(), 1);
}

#[test]
fn a_commit_that_fails_on_a_disk_puts_the_old_checkpoint_back() {
    let folder = Folder::with(&[]);
    let tensors = |value| ["a", "b", "c"].map(|name| x(&[value]).with_name(name));
    SaveOptions::new().max_shard_size(2).save(folder.at("m.safetensors"), &tensors(1)).unwrap();
    // No file can take the place of a folder.
    fs::create_dir(folder.at("m-00003-of-00003.safetensors")).unwrap();
    let saved = SaveOptions::new().max_shard_size(1).save(folder.at("m.safetensors"), &tensors(2));
    assert_eq!(saved.unwrap_err().kind(), ErrorKind::Io);
    folder.assert_gives(&[1, 1, 1], &[]);
    assert_eq!(fs::read_dir(folder.at("")).unwrap().count(), 4);
}

#[test]
fn writers_side_by_side_on_a_disk_all_succeed_and_leave_one_version() {
    let folder = Folder::with(&[]);
    for (output, input, options) in [
        ("m.safetensors", "", SaveOptions::new().max_shard_size(1)),
        ("a.zarr", "a.zarr", SaveOptions::new()),
    ] {
        std::thread::scope(|scope| {
            for value in 1..=6 {
                let tensors = ["a", "b", "c"].map(|name| x(&[value]).with_name(name));
                let (options, output) = (&options, folder.at(output));
                scope.spawn(move || options.save(output, &tensors).unwrap());
            }
        });
        let (values, _) = folder.read(input, OpenOptions::new()).unwrap();
        assert_eq!(values, [values[0]; 3]);
    }
}

#[test]
fn an_input_is_replaced_only_if_nothing_is_lost() {
    let folder = Folder::with(&["a.safetensors", "b.safetensors"]);
    folder.convert(&["a.safetensors"], "a.safetensors", SaveOptions::new()).unwrap();
    let without_names = SaveOptions::new().format(Format::Npy);
    assert_refused(
        folder.convert(&["a.safetensors"], "a.safetensors", without_names),
        ErrorKind::WouldLoseData,
        "own input",
    );

    let tensors = ["a", "b"].map(|name| x(&[1]).with_name(name));
    SaveOptions::new().max_shard_size(1).save(folder.at("m.safetensors"), &tensors).unwrap();
    save(folder.at("a.zarr"), &tensors).unwrap();
    let shards = ["m-00001-of-00002.safetensors", "m-00002-of-00002.safetensors"];
    for (part, whole) in [(shards[0], "m.safetensors"), ("a.zarr/a", "a.zarr")] {
        assert_refused(
            folder.convert(&[part], whole, SaveOptions::new()),
            ErrorKind::WouldLoseData,
            "only a part",
        );
    }
    folder.convert(&shards, "m.safetensors", SaveOptions::new()).unwrap();
    folder.convert(&["a.zarr"], "a.zarr", SaveOptions::new()).unwrap();
    for output in ["m.safetensors", "a.zarr"] {
        assert_eq!(load(folder.at(output)).unwrap(), tensors);
    }
}

#[test]
fn load_refuses_a_stream_that_may_be_cut() {
    let (folder, stream) = (Folder::with(&[]), encode(Format::ArrowStream, &[x(&[1])]));
    folder.put("a.arrows", &stream[..stream.len() - 8]);
    assert_refused(load(folder.at("a.arrows")), ErrorKind::Truncated, "end marker");
}

#[test]
fn a_models_usual_name_tells_the_format_of_an_output() {
    let folder = Folder::with(&[]);
    save(folder.at("pytorch_model.bin"), &[x(&[7])]).unwrap();
    assert_eq!(open(folder.at("")).unwrap().format(), Format::Pytorch);
}

/// Converts as the command does. The options are those of a command line, as `NAME:VALUE`.
fn convert_with(folder: &Folder, input: &str, output: &str, options: &str) -> Result<Vec<Warning>> {
    let settings = settings_of(options);
    let (open, save) = (settings.open_options(), settings.save_options());
    convert([folder.at(input)], folder.at(output), &open, &settings.changes(), &save)
}

fn settings_of(options: &str) -> Settings {
    let mut settings = Settings::new(|_, _| None);
    for (name, value) in options.split(' ').map(|option| option.split_once(':').unwrap()) {
        settings.set(name, value).unwrap();
    }
    settings
}

#[test]
fn a_groups_scale_never_becomes_that_of_the_tensors_in_shards() {
    let folder = Folder::with(&[]);
    let scaled = EncodeOptions::new().metadata("scale_factor", "2");
    SaveOptions::new().encode(scaled).save(folder.at("a.zarr"), &[x(&[1])]).unwrap();
    let warnings = convert_with(&folder, "a.zarr", "out/", "to:safetensors max-shard-size:9");
    assert_eq!(warnings.unwrap()[0].subjects(), ["scale_factor"]);
    assert!(load(folder.at("out")).unwrap()[0].metadata().is_empty());
}

#[test]
fn nulls_are_filled_only_in_the_chosen_columns_by_any_way() {
    use bridge::arrow_60::arrow_array::{RecordBatch, UInt8Array};

    let column = |name| (name, std::sync::Arc::new(UInt8Array::from(vec![Some(1), None])) as _);
    let batch = RecordBatch::try_from_iter(["a", "b"].map(column)).unwrap();
    let mut table = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    table.write(&batch).unwrap();
    let folder = Folder::with(&[]);
    folder.put("t.parquet", table.into_inner().unwrap());

    let read = |options| {
        let settings = settings_of(options);
        let file = settings.open_options().open(folder.at("t.parquet"))?;
        LazyTensor::load_all(settings.changes().apply(file)?.into_iter().map(Ok))
    };
    assert_eq!(read("fill-null:7 only:*").unwrap()[1].to_vec::<u8>().unwrap(), [1, 7]);
    let sharded = "fill-null:7 only:a to:safetensors max-shard-size:9";
    for refusal in [
        read("fill-null:7 only:a").unwrap_err(),
        read("fill-null:7 except:b").unwrap_err(),
        convert_with(&folder, "t.parquet", "out/", sharded).unwrap_err(),
    ] {
        assert!(refusal.to_string().contains("\"b\": row 1"), "{refusal}");
    }
}

#[test]
fn a_table_replaces_the_old_partitions_with_their_folders_and_is_sliced_across_its_parts() {
    let folder = Folder::with(&[
        "in/k=1/a.parquet",
        "in/k=2/a.parquet",
        "in/k=3/a.parquet",
        "out/k=1/old.parquet",
        "out/y=1/m=2/old.parquet",
    ]);
    convert_with(&folder, "in", "out/", "overwrite:true slice:1:").unwrap();
    assert_eq!(folder.read("out", OpenOptions::new()).unwrap().0, [1, 2]);
    assert!(!folder.at("out/y=1").exists());
}

#[test]
fn standard_input_goes_to_no_folder() {
    let (folder, open) = (Folder::with(&[]), OpenOptions::new().dash_is_stdin(true));
    let save = SaveOptions::new().format(Format::Npy);
    let refusal = convert(["-"], folder.at("out/"), &open, &Changes::new(), &save);
    assert_refused(refusal, ErrorKind::InvalidArgument, "write one file");
}

#[test]
fn the_tasks_of_a_shared_conversion_give_a_folder_a_store_or_a_file() {
    let folder = Folder::with(&["in/k=1/a.parquet", "in/k=2/a.parquet"]);
    for (output, task_count) in [("out/", 2), ("out.zarr", 2), ("out.npz", 1)] {
        let open = settings_of("select:x").open_options();
        let (inputs, place) = (vec![folder.at("in")], folder.at(output));
        let (changes, save) = (Changes::new(), SaveOptions::new());
        let job = internal::SharedConversion::new(inputs, place, "id", open, changes, save);
        let (tasks, commit, _) = job.plan(2, 1 << 20).unwrap();
        assert_eq!(tasks.len(), task_count);
        let staged = Vec::from_iter(tasks.iter().flat_map(|task| job.run(task).unwrap().0));
        commit.commit(&staged).and_then(|()| commit.clean_up()).unwrap();
        assert_eq!(folder.read(output, OpenOptions::new()).unwrap().0, [0, 1]);
    }
}
