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
