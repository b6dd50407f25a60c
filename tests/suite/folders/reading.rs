//! What a folder stands for.

use super::*;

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
fn load_refuses_a_stream_that_may_be_cut() {
    let (folder, stream) = (Folder::with(&[]), encode(Format::ArrowStream, &[x(&[1])]));
    folder.put("a.arrows", &stream[..stream.len() - 8]);
    assert_refused(load(folder.at("a.arrows")), ErrorKind::Truncated, "end marker");
}
