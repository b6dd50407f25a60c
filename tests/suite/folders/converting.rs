//! Conversions into a folder.

use super::*;

#[test]
fn a_models_usual_name_tells_the_format_of_an_output() {
    let folder = Folder::with(&[]);
    save(folder.at("pytorch_model.bin"), &[x(&[7])]).unwrap();
    assert_eq!(open(folder.at("")).unwrap().format(), Format::Pytorch);
}

/// Converts as the command does.
fn convert_with(folder: &Folder, input: &str, output: &str, options: &str) -> Result<Vec<Warning>> {
    let settings = settings_of(options);
    let (open, save) = (settings.open_options(), settings.save_options());
    convert([folder.at(input)], folder.at(output), &open, &settings.changes(), &save)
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
