//! What an output may replace or remove.

use super::*;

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
