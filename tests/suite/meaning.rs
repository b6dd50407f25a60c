//! Scales, missing values, units and named axes, through casts, joins, comparisons and formats.

use std::sync::Arc;

use proptest::prelude::*;
use tensorwire::*;

use crate::support::*;

fn with<T: Element>(values: &[T], keys: &[(&str, &str)]) -> Tensor<'static> {
    let tensor = Tensor::from_vec(&[values.len()], values.to_vec()).unwrap().with_name("v");
    keys.iter().fold(tensor, |tensor, (key, value)| tensor.with_metadata(*key, *value).unwrap())
}

fn unpacked(tensor: &Tensor<'_>) -> Result<Tensor<'static>> {
    let bytes = encode(Format::Flatbuffer, std::slice::from_ref(tensor));
    Format::Flatbuffer.decode_all(bytes, &DecodeOptions::new().dequantize(true)).single()
}

fn shown(tensor: &Tensor<'_>) -> String {
    let values =
        tensor.clone().without_metadata().cast(DType::F64).unwrap().to_vec::<f64>().unwrap();
    format!("{} {values:?} {:?}", tensor.dtype(), tensor.metadata())
}

/// Each file is a list of tensors.
fn convert(files: &[&[Tensor<'_>]], options: &str) -> Result<Vec<Tensor<'static>>> {
    let (store, settings) = (Arc::new(Memory::new()), settings_of(options));
    let paths = Vec::from_iter((0..files.len()).map(|number| format!("{number}.fb")));
    paths
        .iter()
        .zip(files)
        .for_each(|(path, tensors)| store.insert(path, encode(Format::Flatbuffer, tensors)));
    let mut writer = SaveOptions::new().store(store.clone()).create("out.fb")?;
    writer.convert_all(
        settings.open_options().store(store.clone()).open_all(&paths)?,
        &settings.changes(),
    )?;
    writer.finish()?;
    decode(Format::Flatbuffer, store.get("out.fb").unwrap())
}

fn named(name: &str, shape: &[usize], first: i32) -> Tensor<'static> {
    let values = (first..).take(shape.iter().product()).collect();
    Tensor::from_vec(shape, values).unwrap().with_name(name)
}

fn weather(start: i32) -> Vec<Tensor<'static>> {
    let on = |tensor: Tensor<'static>, axes: &[&str]| tensor.with_dim_names(axes).unwrap();
    vec![
        on(named("t", &[3, 3], start), &["time", "lat"]),
        on(named("time", &[3], start), &["time"]),
        on(named("lat", &[3], 0), &["lat"]),
    ]
}

#[test]
fn dequantizing_gives_the_values_and_the_dtypes_that_xarray_does() {
    let cases = [
        with(
            &[3i16, -1, 6],
            &[("scale_factor", "0.5"), ("add_offset", "10"), ("_FillValue", "-1"), ("units", "K")],
        ),
        with(&[1u8, 254, 255], &[("missing_value", "[254, 255]")]),
        with(&[1i32, 0], &[("_FillValue", "0")]),
        with(&[1.5f32, 1e20], &[("_FillValue", "1e+20")]),
        with(&[1.5f64, 1e20], &[("_FillValue", "QIy1eB2vFUQ=")]),
        with(&[0.0f32, -0.0, 1.0], &[("_FillValue", "0")]),
        with(&[-2i8, -1], &[("_Unsigned", "true"), ("_FillValue", "-1")]),
        with(&[-2i8], &[("_Unsigned", "true")]),
        with(&[2.0f32], &[("_FillValue", "NaN")]),
    ];
    insta::assert_snapshot!(cases.map(|tensor| shown(&unpacked(&tensor).unwrap())).join("\n"), @r#"
    f64 [11.5, NaN, 13.0] {"units": "K"}
    f32 [1.0, NaN, NaN] {}
    f64 [1.0, NaN] {}
    f32 [1.5, NaN] {}
    f64 [1.5, NaN] {}
    f32 [NaN, NaN, 1.0] {}
    f32 [254.0, NaN] {}
    u8 [254.0] {}
    f32 [2.0] {}
    "#);
    assert_refused(
        unpacked(&with(&[i64::MAX], &[("_FillValue", "0")])),
        ErrorKind::WouldLoseData,
        "has no value",
    );
    assert_refused(
        unpacked(&with(&[1u8], &[("scale_factor", "[1, 2]")])),
        ErrorKind::Unsupported,
        "not one number",
    );
}

#[test]
fn a_cast_takes_the_marks_along_and_no_value_becomes_one() {
    let gap = with(&[1.5f64, 1e20], &[("_FillValue", "1e20")]);
    let casts = [
        gap.cast(DType::F32),
        gap.cast(DType::F16),
        with(&[3i16, -1], &[("_FillValue", "-1")]).cast(DType::F32),
    ];
    insta::assert_snapshot!(casts.map(|cast| shown(&cast.unwrap())).join("\n"), @r#"
    f32 [1.5, 1.0000000200408773e20] {"_FillValue": "1.0000000200408773e20"}
    f16 [1.5, NaN] {"_FillValue": "NaN"}
    f32 [3.0, -1.0] {"_FillValue": "-1.0"}
    "#);
    let near = with(&[-9999.2f32, -9999.0], &[("missing_value", "-9999")]);
    assert_refused(
        near.cast_with(DType::I16, CastMode::Round),
        ErrorKind::WouldLoseData,
        "would become the mark",
    );
    assert_refused(
        with(&[1i16, -1], &[("_FillValue", "-1")]).cast(DType::U8),
        ErrorKind::WouldLoseData,
        "no value -1",
    );
    assert!(
        with(&[255i16], &[("_FillValue", "-1")]).cast(DType::U8).unwrap().metadata().is_empty()
    );
    assert_refused(
        with(&[-2i8], &[("_Unsigned", "true")]).cast(DType::I16),
        ErrorKind::WouldLoseData,
        "_Unsigned",
    );
}

#[test]
fn a_scale_is_never_left_out_unasked() {
    let packed = with(&[3i32], &[("scale_factor", "0.5")]);
    for format in writable() {
        for tensors in [vec![packed.clone()], vec![packed.clone(), named("other", &[1], 0)]] {
            match format.encode_all(&tensors, &EncodeOptions::new()) {
                Ok(frame) => {
                    let back = decode(*format, frame.to_vec().unwrap()).unwrap();
                    assert_eq!(back[0].metadata(), packed.metadata(), "{format}");
                    assert!(
                        back.iter().skip(1).all(|other| other.metadata().is_empty()),
                        "{format}"
                    );
                }
                Err(error) => assert_eq!(error.kind(), ErrorKind::WouldLoseData, "{format}"),
            }
        }
    }
    let harmless = with(&[3f32], &[("scale_factor", "1"), ("_FillValue", "NaN"), ("units", "K")]);
    assert_eq!(
        Format::Npy.encode(&harmless).unwrap().warnings().last().unwrap().subjects().len(),
        3
    );
    assert!(convert(&[&[packed]], "drop-metadata:scale*").unwrap()[0].metadata().is_empty());
}

#[test]
fn a_scale_that_safetensors_holds_for_its_file_stays_with_its_tensors() -> Result<()> {
    let (store, packed) = (Arc::new(Memory::new()), with(&[3i32], &[("scale_factor", "0.5")]));
    store.insert("a.safetensors", encode(Format::Safetensors, std::slice::from_ref(&packed)));
    store.insert("b.safetensors", encode(Format::Safetensors, &[named("other", &[1], 0)]));
    let write = |output: &str| {
        let mut writer = SaveOptions::new().store(store.clone()).create(output)?;
        let inputs =
            OpenOptions::new().store(store.clone()).open_all(["a.safetensors", "b.safetensors"])?;
        writer.convert_all(inputs, &Changes::new())?;
        writer.finish().and_then(|_| OpenOptions::new().store(store.clone()).open(output)?.load())
    };
    for output in ["c.zarr", "c.parquet"] {
        assert_same_with_labels(&write(output)?, &[packed.clone(), named("other", &[1], 0)]);
    }
    assert_refused(write("c.safetensors"), ErrorKind::WouldLoseData, "scale_factor");
    Ok(())
}

#[test]
fn tensors_that_mean_something_else_differ_and_are_not_joined() {
    let of = |key, value| with(&[3i16], &[(key, value)]);
    for (key, same, other) in [
        ("scale_factor", ["0.5", "5e-1"], "0.25"),
        ("_FillValue", ["-1", "-1.0"], "-2"),
        ("units", ["K", "K"], "degC"),
        ("calendar", ["standard", "gregorian"], "noleap"),
    ] {
        let [a, b, c] = [same[0], same[1], other].map(|value| of(key, value));
        assert!(a.diff_with(&b, &DiffOptions::new()).unwrap().is_none());
        assert!(
            a.diff_with(&c, &DiffOptions::new()).unwrap().unwrap().to_string().starts_with(key)
        );
        assert_eq!(Tensor::concat(&[a.clone(), b], 0).unwrap().metadata(), a.metadata());
        assert_refused(Tensor::stack(&[a, c], 0), ErrorKind::InvalidArgument, key);
    }
    let npy = encode(Format::Npy, &[with(&[3i16], &[])]);
    let plain = OpenOptions::new().open_bytes(npy).unwrap().next().unwrap().unwrap();
    assert!(plain.diff_with(&of("units", "K").lazy(), &DiffOptions::new()).unwrap().is_none());
    let [a, b] = ["me", "you"].map(|author| of("author", author));
    assert!(a.diff_with(&b, &DiffOptions::new()).unwrap().is_none());
    assert!(a.diff_with(&b, &DiffOptions::new().compare_metadata(true)).unwrap().is_some());
}

#[test]
fn a_dataset_keeps_its_coordinates_in_step_or_is_refused() {
    let (january, february) = (weather(0), weather(100));
    let [t, time, lat] = &convert(&[&january], "slice:time=1:,lat=::-2").unwrap()[..] else {
        panic!()
    };
    assert_eq!(
        [t, time, lat].map(|one| one.to_vec::<i32>().unwrap()),
        [&[5, 3, 8, 6][..], &[1, 2], &[2, 0]]
    );
    for options in ["slice:::-1", "only:t slice:time=::-1", "concat"] {
        assert_refused(
            convert(&[&january, &february], options),
            ErrorKind::InvalidArgument,
            "share the axis",
        );
    }
    assert_refused(
        convert(&[&january], "slice:day=0"),
        ErrorKind::InvalidArgument,
        "an axis \"day\"",
    );

    let shapes = |options| {
        Vec::from_iter(
            convert(&[&january, &february], options)
                .unwrap()
                .iter()
                .map(|one| one.shape().to_vec()),
        )
    };
    assert_eq!(shapes("concat axis:time drop-dim-names"), [&[6, 3][..], &[6], &[3]]);
    assert_refused(
        convert(&[&january, &february], "concat axis:lat"),
        ErrorKind::InvalidArgument,
        "differs from the first",
    );
    let members = convert(&[&january, &january], "stack axis:member").unwrap();
    assert!(
        members[0].dim_names().flatten().eq(["member", "time", "lat"])
            && members[1..] == january[1..]
    );
}

#[test]
fn a_join_needs_each_name_in_every_input() {
    let (whole, lacking) = ([named("a", &[1], 0), named("b", &[1], 0)], [named("a", &[1], 0)]);
    for options in ["stack", "concat select:b"] {
        assert_refused(
            convert(&[&whole, &lacking], options),
            ErrorKind::InvalidArgument,
            "1.fb lacks the tensor \"b\"",
        );
    }
    assert_eq!(convert(&[&whole, &[], &whole], "stack").unwrap()[1].shape(), [2, 1]);
}

#[test]
fn renamed_tensors_are_joined_by_their_number_or_as_selected() {
    let experts = |numbers: &[i32]| {
        Vec::from_iter(numbers.iter().map(|n| named(&format!("l7.e{n}.w"), &[1], *n)))
    };
    let shards: [&[_]; 2] =
        [&experts(&[0, 10]), &[experts(&[11, 2]), vec![named("norm", &[1], 5)]].concat()];
    let stacked = convert(&shards, r"rename-regex:e\d+=e concat").unwrap();
    assert_eq!(stacked[0].to_vec::<i32>().unwrap(), [0, 2, 10, 11]);

    let parts = [named("k", &[1], 1), named("q", &[1], 0), named("v", &[1], 2)];
    let error = convert(&[&parts], "rename-regex:.=qkv concat").unwrap_err();
    assert_eq!(error.remedy(), Some(Remedy::Fuse));
    let selected =
        convert(&[&parts], "select:q select:k select:v rename-regex:.=qkv concat").unwrap();
    assert_eq!(selected[0].to_vec::<i32>().unwrap(), [0, 1, 2]);
}

#[test]
fn fusing_and_splitting_take_whole_parts_of_names() {
    let parts = [named("l.k.w", &[2, 1], 10), named("l.qq.w", &[1], 0), named("l.q.w", &[2, 2], 0)];
    let fused = convert(&[&parts], "fuse:qk=q,k axis:-1").unwrap();
    let whole = Tensor::from_vec(&[2, 3], vec![0, 1, 10, 2, 3, 11]).unwrap().with_name("l.qk.w");
    assert_same_with_labels(&fused, &[parts[1].clone(), whole]);
    let back = convert(&[&fused], "split:qk=q:2,k axis:1").unwrap();
    assert_same_with_labels(&back, &[1, 2, 0].map(|at| parts[at].clone()));
    assert_refused(
        convert(&[&fused], "split:qk=q,k axis:1"),
        ErrorKind::InvalidArgument,
        "its 3 can't be split",
    );
    assert_refused(
        convert(&[&parts], "fuse:qkv=q,k,v"),
        ErrorKind::InvalidArgument,
        "no \"l.v.w\"",
    );
    assert_refused(convert(&[&parts], "fuse:ab=a,b"), ErrorKind::InvalidArgument, "matches");
}

#[test]
fn each_glob_has_its_axis_and_the_rest_is_written_once() {
    let rank = |first| {
        [named("up", &[1, 2], first), named("down", &[2, 1], first), named("norm", &[2], 0)]
    };
    let whole = convert(&[&rank(0), &rank(2)], "concat axis:up=0 axis:down=1").unwrap();
    let values = Vec::from_iter(whole.iter().map(|one| one.to_vec::<i32>().unwrap()));
    assert_eq!(values, [&[0, 1, 2, 3][..], &[0, 2, 1, 3], &[0, 1]]);
    assert_refused(
        convert(&[&rank(0), &rank(2)], "concat axis:up=0"),
        ErrorKind::InvalidArgument,
        "differs",
    );
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_part_of_a_join_along_an_inner_axis_is_ndarrays(
        outer in 1..300usize, lens in prop::collection::vec(0..40usize, 1..4), inner in 1..20usize, start in 0..300isize,
    ) {
        let tensors = Vec::from_iter(lens.iter().zip(0..).map(|(len, at)| named("x", &[outer, *len, inner], at << 20)));
        let arrays = Vec::from_iter(tensors.iter().map(|tensor| tensor.view::<i32>().unwrap()));
        let expected = Tensor::try_from(ndarray::concatenate(ndarray::Axis(1), &arrays).unwrap()).unwrap();
        let joined = LazyTensor::concat(&Vec::from_iter(tensors.iter().map(Tensor::lazy)), 1).unwrap();
        let slice = Slice::new().range(start % outer as isize..);
        prop_assert!(joined.slice(&slice).unwrap().load().unwrap() == expected.slice(&slice).unwrap());
    }
}

#[test]
fn a_table_of_one_row_says_why() {
    let tensors = [named("id", &[5], 0), named("vector", &[4, 2], 0)];
    let frame = Format::Parquet.encode_all(&tensors, &EncodeOptions::new()).unwrap();
    assert_eq!(frame.warnings()[0].subjects(), [r#""id" has 5 rows, and "vector" has 4 rows"#]);
    let asked = Format::Parquet.encode_all(&tensors, &EncodeOptions::new().rows(Rows::One));
    assert!(asked.unwrap().warnings().is_empty());
}

#[test]
fn a_files_metadata_never_gives_a_tensor_a_scale() -> Result<()> {
    let store = Arc::new(Memory::new());
    store.insert(
        "own.safetensors",
        encode(Format::Safetensors, &[with(&[4i16], &[("scale_factor", "0.5")])]),
    );
    let of_group = EncodeOptions::new().metadata("scale_factor", "10");
    SaveOptions::new()
        .store(store.clone())
        .encode(of_group)
        .save("group.zarr", &[with(&[2f64], &[])])?;
    let reading =
        OpenOptions::new().store(store.clone()).decode(DecodeOptions::new().dequantize(true));
    for (input, output) in [
        ("own.safetensors", "a.safetensors"),
        ("own.safetensors", "a.npz"),
        ("group.zarr", "b.safetensors"),
    ] {
        let mut writer = SaveOptions::new().store(store.clone()).create(output)?;
        writer.convert(reading.open(input)?, &Changes::new())?;
        writer.finish()?;
        assert_eq!(reading.open(output)?.load()?[0].to_vec::<f64>()?, [2.0]);
    }
    Ok(())
}

#[test]
fn a_valid_range_is_unpacked_with_its_values() {
    let keys = [("scale_factor", "-0.5"), ("valid_range", "[2,8]"), ("valid_min", "2")];
    let shown = shown(&unpacked(&with(&[4i16], &keys)).unwrap());
    assert_eq!(shown, r#"f64 [-2.0] {"valid_max": "-1.0", "valid_range": "[-4.0,-1.0]"}"#);
    let keys = [("scale_factor", "0.5"), ("valid_range", "[0,-6]"), ("_Unsigned", "true")];
    assert_eq!(unpacked(&with(&[4i16], &keys)).unwrap().metadata()["valid_range"], "[0.0,32765.0]");
}

#[test]
fn episodes_are_joined_only_if_each_has_every_name() {
    let join = |names: &str, renames: &str| {
        let tensors = Vec::from_iter(names.split(' ').map(|name| named(name, &[1], 0)));
        convert(&[&tensors], &format!("{renames} concat"))
    };
    for names in ["e0/a e1/a e1/b e2/b", "e0/a e1/a e1/b", "e0/a e0/b e1/a e1/b e2/a"] {
        assert_refused(
            join(names, r"rename-regex:e\d/="),
            ErrorKind::InvalidArgument,
            "only one of",
        );
    }
    assert_eq!(join("e0/a e0/b e1/a e1/b", r"rename-regex:e\d/=").unwrap().len(), 2);
    let splits = "rename-regex:e[01]=train rename-regex:e[23]=test";
    assert_eq!(join("e0/a e1/a e2/a e3/a", splits).unwrap().len(), 2);
}

#[test]
fn indexes_into_unlike_tables_are_unlike() {
    for key in ["palette", "enum"] {
        let [a, b] = ["[0,1]", "[1,0]"].map(|table| [with(&[0u8, 1], &[(key, table)])]);
        assert_refused(convert(&[&a, &b], "stack"), ErrorKind::InvalidArgument, key);
        assert!(convert(&[&a, &b], &format!("stack drop-metadata:{key}")).is_ok());
    }
}

#[test]
fn a_join_or_a_cut_that_would_misplace_elements_is_refused() {
    let experts = |numbers: &[i32], first| {
        Vec::from_iter(numbers.iter().map(|n| named(&format!("e{n}"), &[1], first + n)))
    };
    let joined =
        convert(&[&experts(&[0, 1], 0), &experts(&[1, 0], 10)], r"rename-regex:\d= concat");
    assert_eq!(joined.unwrap()[0].to_vec::<i32>().unwrap(), [0, 1, 10, 11]);
    let with_gap = convert(&[&experts(&[0, 1, 3], 0)], r"rename-regex:\d= stack");
    assert_refused(with_gap, ErrorKind::InvalidArgument, "number 2 is missing");

    let (data, t) = (weather(0), weather(0).remove(0));
    let turned = convert(&[&data], "transpose:lat,time").unwrap();
    assert_eq!(turned[1..], data[1..]);
    let crossed = convert(&[&[t], &turned[..1]], "concat axis:time drop-dim-names");
    assert_refused(crossed, ErrorKind::InvalidArgument, "its axes are");
    for options in ["slice:1", "unstack"] {
        assert_refused(convert(&[&data], options), ErrorKind::InvalidArgument, "share the axis");
    }
}

#[test]
fn an_f8_weight_stays_under_its_scales() {
    let pair = |name: &str, rows: usize| {
        let weight = Tensor::zeros(DType::F8E4M3Fn, &[rows, 128])
            .unwrap()
            .with_name(format!("{name}.weight"));
        [
            weight,
            Tensor::zeros(DType::F32, &[2, 1])
                .unwrap()
                .with_name(format!("{name}.weight_scale_inv")),
        ]
    };
    let whole_blocks = [pair("q", 256), pair("k", 256)].concat();
    for options in ["fuse:qk=q,k", "transpose:1,0", "stack"] {
        convert(&[&whole_blocks], options).unwrap();
    }
    for options in ["slice:1:", "only:*weight transpose:1,0"] {
        assert_refused(convert(&[&whole_blocks], options), ErrorKind::WouldLoseData, "its scales");
    }
    let uneven = [pair("q", 192), pair("k", 256)].concat();
    assert_refused(convert(&[&uneven], "fuse:qk=q,k"), ErrorKind::WouldLoseData, "its scales");
}

#[test]
fn an_axis_keeps_its_name_until_the_last_change_that_needs_it() {
    let t = &weather(0)[..1];
    let rows = convert(&[t, t], "concat unstack axis:time drop-dim-names").unwrap();
    assert_eq!(rows, [0, 3, 6, 0, 3, 6].map(|first| named("t", &[3], first)));

    let parts = [("q", 0), ("k", 1)].map(|(name, first)| {
        named(name, &[1], first).with_dim_names([format!("{name}_out")]).unwrap()
    });
    assert_eq!(convert(&[&parts], "fuse:qk=q,k drop-dim-names").unwrap(), [named("qk", &[2], 0)]);
    assert_refused(
        convert(&[&parts], "fuse:qk=q,k"),
        ErrorKind::InvalidArgument,
        "unlike dimension names",
    );
}

#[test]
fn the_marks_of_strings_and_complex_numbers_count_too() {
    let marked =
        |dtype, mark| sample(dtype).without_dim_names().with_metadata("_FillValue", mark).unwrap();
    for (dtype, marks) in [(DType::String, ["a", "b"]), (DType::Complex64, ["[1,0]", "[0,1]"])] {
        let joined = Tensor::stack(&marks.map(|mark| marked(dtype, mark)), 0);
        assert_refused(joined, ErrorKind::InvalidArgument, "_FillValue");
    }
    assert!(
        Tensor::stack(&["[1,0]", "[1.0, 0.0]"].map(|mark| marked(DType::Complex64, mark)), 0)
            .is_ok()
    );
    assert_refused(
        Format::Npy.encode(&marked(DType::Complex64, "[1,0]")),
        ErrorKind::WouldLoseData,
        "_FillValue",
    );
    assert!(Format::Npy.encode(&marked(DType::Complex64, r#"["NaN",0.0]"#)).is_ok());
}

#[test]
fn a_mark_that_each_dtype_rounds_its_own_way_is_no_difference() {
    let keys = [("_FillValue", "1e20")];
    let tolerant = DiffOptions::new().tolerance(0.0, 0.0);
    assert!(with(&[1f32], &keys).diff_with(&with(&[1f64], &keys), &tolerant).unwrap().is_none());
}

#[test]
fn halving_a_checkpoint_spares_its_counters_in_one_file_and_in_shards() -> Result<()> {
    let of = |name, shape: &[usize]| named(name, shape, 257).cast(DType::F32).unwrap();
    let state = [of("decay", &[]), of("state.0.step", &[1]), of("bias", &[1]), of("steps", &[2])];
    let store = Arc::new(Memory::new());
    store.insert("in/pytorch_model-00001-of-00001.bin", encode(Format::Pytorch, &state));
    let entries = state.iter().map(|own| (own.name().unwrap(), "pytorch_model-00001-of-00001.bin"));
    let index = serde_json::json!({"weight_map": serde_json::Value::from_iter(entries)});
    store.insert("in/pytorch_model.bin.index.json", index.to_string().into_bytes());

    let halve = Changes::new().cast_floats(DType::BF16).cast_mode(CastMode::Round);
    let (open, save) = (OpenOptions::new().store(store.clone()), SaveOptions::new().store(store));
    for output in ["one.pt", "out/"] {
        tensorwire::convert(["in"], output, &open, &halve, &save)?;
        let tensors = open.open(output)?.load()?;
        let mut wide = Vec::from_iter(
            tensors.iter().filter(|own| own.dtype() == DType::F32).map(Tensor::name),
        );
        wide.sort();
        assert_eq!(
            (wide, tensors.len()),
            (vec![Some("decay"), Some("state.0.step")], 4),
            "{output}"
        );
    }
    Ok(())
}
