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
                .filter(|format| *format != Format::Json)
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
    let of_the_hub = Folder::with(&["test-00000-of-00001.parquet", "train-00000-of-00001.parquet"]);
    assert!(of_the_hub.refusal("").contains("splits test and train"));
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
