//! The table of options, and selecting by many globs or on two sides.

use tensorwire::*;

use crate::support::*;

#[test]
fn every_choice_and_flag_of_the_table_can_be_set() {
    for setting in OPTIONS {
        let mut settings = Settings::new(|_, _| None);
        let flag = (setting.kind == Kind::Flag).then_some("false");
        for value in (setting.choices)().into_iter().chain(flag) {
            settings.set(setting.name, value).unwrap();
        }
        if flag.is_some() || !(setting.choices)().is_empty() {
            assert_refused(
                settings.set(setting.name, "other"),
                ErrorKind::InvalidArgument,
                "other",
            );
        }
    }
}

#[test]
fn a_remedy_is_spelled_for_its_front_end() {
    let error = Format::Npy.encode(&sample(DType::BF16)).unwrap_err();
    assert!(
        error
            .spelled(|name, value| Some(format!("{name}={}", value?)))
            .ends_with("pass cast=f32, which keeps every value")
    );
    assert_eq!(error.spelled(|_, _| None), error.reason());
}

#[test]
fn globs_match_whichever_of_their_texts_is_looked_for() {
    let names = ["layers.1.w", "layers.12.w", "layers.2.b", "a/b", "x[1]", "é"];
    let bytes = encode(Format::Flatbuffer, &names.map(|name| sample(DType::U8).with_name(name)));
    for (globs, expected) in [
        (&["layers.1*.w", "layers.?.b"][..], &names[..3]),
        (&["*.[!1].*"], &names[2..3]),
        (&["a/*", "x[[]1[]]", "?"], &names[3..]),
    ] {
        let options = DecodeOptions::new().matching(globs.iter().copied());
        let found = Format::Flatbuffer
            .decode_all(&bytes, &options)
            .map(|tensor| tensor.unwrap().name().unwrap().to_owned());
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_selector_needs_only_one_side_of_a_comparison() {
    let folder = tempfile::tempdir().unwrap();
    let [table, array, fewer] =
        ["a.parquet", "a.npy", "a.npz"].map(|name| folder.path().join(name));
    let tensors = [
        counting(DType::F32, &[2, 3]).with_name("emb"),
        counting(DType::I64, &[2]).with_name("id"),
    ];
    save(&table, &tensors).unwrap();
    [&array, &fewer].into_iter().for_each(|path| _ = save(path, &tensors[..1]).unwrap());
    let diff = |other, options| {
        let [mut a, mut b] = OpenOptions::new().decode(options).open_sides([&table], [other])?;
        diff_all(a.tensors(), b.tensors(), &DiffOptions::new())
    };
    assert!(diff(&array, DecodeOptions::new().select(["emb"])).unwrap().is_empty());
    assert!(diff(&fewer, DecodeOptions::new().excluding(["id"])).unwrap().is_empty());
    assert_refused(
        diff(&fewer, DecodeOptions::new().excluding(["x"])),
        ErrorKind::InvalidArgument,
        "any input",
    );
}

fn settings() -> Settings {
    Settings::new(|name, _| Some(format!("--{name}")))
}

fn names(names: &[&str]) -> Vec<NameOrNumber> {
    names.iter().map(|name| NameOrNumber::Name(name.to_string())).collect()
}

fn changed(settings: &Settings, tensor: &Tensor<'static>) -> LazyTensor<'static> {
    settings.apply([tensor.lazy()]).unwrap().tensors.remove(0)
}

#[test]
fn a_number_in_text_is_an_axiss_number_and_a_name_needs_quotes_or_a_list() {
    let tensor = counting(DType::U8, &[2, 3]).with_dim_names(["1", "0"]).unwrap();
    for (text, shape) in [("0,1", [2, 3]), ("(1, -2,)", [3, 2]), ("['0', \"1\"]", [3, 2])] {
        let mut settings = settings();
        settings.set("transpose", text).unwrap();
        assert_eq!(changed(&settings, &tensor).shape(), shape, "{text}");
    }
    let mut settings = settings();
    settings.set_list("transpose", &names(&["0", "1"])).unwrap();
    assert_eq!(changed(&settings, &tensor).shape(), [3, 2]);
    let by_numbers = Changes::new().transpose([0, 1]).apply([Ok(tensor.lazy())]).unwrap();
    assert_eq!(by_numbers[0].shape(), [2, 3]);
}

#[test]
fn names_arrive_as_they_are() {
    let tensor = counting(DType::U8, &[2, 3]).with_name("year=2020");
    for (text, expected) in [
        (" N , W ", [Some("N"), Some("W")]),
        ("N,", [Some("N"), None]),
        ("x [m],it's", [Some("x [m]"), Some("it's")]),
        ("'a, b', \" c\"", [Some("a, b"), Some(" c")]),
        ("[\"H\",null]", [Some("H"), None]),
    ] {
        let mut settings = settings();
        settings.set("dim-names", text).unwrap();
        assert_eq!(Vec::from_iter(changed(&settings, &tensor).dim_names()), expected);
    }
    for unclear in ["[H,W]", "'a'b,c", "[\"\\u00e9\"]"] {
        assert_refused(settings().set("dim-names", unclear), ErrorKind::InvalidArgument, "quotes");
    }

    let mut settings = settings();
    settings.set_list("dim-names", &names(&["a, b", " c]"])).unwrap();
    settings.set("rename", "'year=20'=y=").unwrap();
    let result = changed(&settings, &tensor);
    assert_eq!(Vec::from_iter(result.dim_names()), [Some("a, b"), Some(" c]")]);
    assert_eq!(result.name(), Some("y=20"));
}

#[test]
fn an_empty_list_takes_nothing_in_any_format() {
    let tensors = ["a", "b"].map(|name| counting(DType::F32, &[2, 3]).with_name(name));
    let none = || std::iter::empty::<String>();
    for format in writable() {
        for count in [1, 2] {
            let Ok(frame) = format.encode_all(&tensors[..count], &EncodeOptions::new()) else {
                continue;
            };
            let bytes = frame.to_vec().unwrap();
            let mut by_name = settings();
            by_name.set_list("select", &[]).unwrap();
            let (selected, matched) =
                (DecodeOptions::new().select(none()), DecodeOptions::new().matching(none()));
            for options in [selected, matched, by_name.decode_options()] {
                assert_eq!(format.decode_all(&bytes, &options).count(), 0, "{format}");
            }
        }
    }
    let cast = Changes::new().cast(DType::F64).only(none());
    assert_eq!(cast.apply([Ok(tensors[0].lazy())]).unwrap()[0].dtype(), DType::F32);
}

#[test]
fn in_a_list_a_number_is_an_index_and_a_name_is_never_one() {
    let tensors = ["1", "0", "x"].map(|name| counting(DType::U8, &[2]).with_name(name));
    for format in [Format::Flatbuffer, Format::Safetensors, Format::ArrowFile] {
        let bytes = encode(format, &tensors);
        let selected = |items: &[NameOrNumber]| -> Result<Vec<String>> {
            let mut settings = settings();
            settings.set_list("select", items)?;
            let found = format.decode_all(&bytes, &settings.decode_options());
            found.map(|tensor| Ok(tensor?.name().unwrap().to_owned())).collect()
        };
        assert_eq!(selected(&[0.into(), 2.into()]).unwrap(), ["1", "x"], "{format}");
        assert_eq!(selected(&names(&["0"])).unwrap(), ["0"], "{format}");
        assert_refused(selected(&names(&["2"])), ErrorKind::InvalidArgument, "there is no");
    }
}

#[test]
fn a_pair_is_refused_by_a_call_that_would_not_heed_it() {
    let mut settings = settings();
    settings.set_pair("metadata", "k", "v").unwrap();
    assert_refused(settings.check_for(&[Group::Reading]), ErrorKind::InvalidArgument, "no meaning");
}

#[test]
fn advice_names_only_the_options_of_its_call() {
    let advice = |error: &Error, group| {
        let spelling: Spelling = |name, _| Some(format!("--{name}"));
        let message = error.spelled_for(spelling, |setting| setting.group == group);
        message.strip_prefix(&error.reason()).unwrap().to_owned()
    };
    let twins = [2, 3].map(|len| counting(DType::U8, &[len]).with_name("a"));
    let strict = EncodeOptions::new().on_duplicate(OnDuplicate::Error);
    let repeated = Format::Npz.encode_all(&twins, &strict).unwrap_err();
    assert_eq!(advice(&repeated, Group::Writing), "; choose with --on-duplicate");
    let second = Format::Npy.encode_all(&twins, &strict).unwrap_err();
    assert_eq!(advice(&second, Group::Writing), "");
    assert_eq!(advice(&second, Group::Reading), "; choose with --select");
    let untyped = Format::Raw.decode(vec![0u8]).unwrap_err();
    assert!(advice(&untyped, Group::Writing).starts_with("; when you open the input, say"));
}
