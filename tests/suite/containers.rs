//! HDF5 and PNG: their own libraries' files, and damage to those.

use std::sync::Arc;

use bytes::Bytes;
use proptest::prelude::*;
use tensorwire::store::Memory;
use tensorwire::*;

use crate::support::*;

const FILES: [(Format, &str); 4] = [
    (Format::Hdf5, "tests/fixtures/h5py-earliest.h5"),
    (Format::Hdf5, "tests/fixtures/h5py-latest.h5"),
    (Format::Hdf5, "samples/weather.nc"),
    (Format::Png, "tests/fixtures/pillow.png"),
];

#[test]
fn each_kind_of_index_gives_the_matrix() -> Result<()> {
    for (format, path) in &FILES[..2] {
        let bytes = project_file(path);
        let (texts, matrices): (Vec<_>, Vec<_>) =
            decode(*format, &bytes)?.into_iter().partition(|own| own.name() == Some("group/text"));
        assert_eq!(elements(&texts[0]), ["a", "größe"].map(str::as_bytes));
        assert!(
            matrices.len() >= 3 && matrices.iter().all(|own| *own == counting(DType::F32, &[2, 3]))
        );
    }
    Ok(())
}

#[test]
fn a_file_is_told_after_a_user_block() -> Result<()> {
    let bytes = Bytes::from([&[b'x'; 1024][..], &project_file(FILES[1].1)].concat());
    assert_eq!(OpenOptions::new().open_blob(Arc::new(bytes))?.load()?.len(), 5);
    Ok(())
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    for (format, path) in FILES {
        let bytes = project_file(path);
        for len in (0..bytes.len()).rev().step_by(1 + bytes.len() / 100) {
            assert!(decode(format, &bytes[..len]).is_err(), "{path} at {len}");
        }
    }
}

#[test]
fn damage_is_refused_or_leaves_sound_tensors() {
    let byte = prop_oneof![any::<u8>(), Just(0xff), Just(0)];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), byte), 1..9);
    let options = DecodeOptions::new().limits(Limits::new().expansion_bytes(1 << 20));
    let files = FILES.map(|(format, path)| (format, project_file(path)));
    let mut runner = proptest::test_runner::TestRunner::new(seeded(2000));
    let outcome = runner.run(&(0..files.len(), edits), |(file, edits)| {
        let (format, mut bytes) = files[file].clone();
        // Most of a small file is padding.
        let used = Vec::from_iter((1..bytes.len()).filter(|at| bytes[at - 1..=*at] != [0, 0]));
        edits.iter().for_each(|(at, byte)| bytes[*at.get(&used)] = *byte);
        for tensor in format.decode_all(&bytes, &options).flatten() {
            prop_assert_eq!(elements(&tensor).len(), tensor.len());
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn an_image_beside_other_tensors_is_only_named() -> Result<()> {
    let (store, image) = (Arc::new(Memory::new()), [counting(DType::U8, &[2, 3])]);
    let (save, open) = (SaveOptions::new().store(store.clone()), OpenOptions::new().store(store));
    save.save("run/plot.png", &image)?;
    assert_eq!(open.open("run")?.load()?, image);
    save.save("run/data/part-0.parquet", &[counting(DType::F32, &[4])])?;
    let mut table = open.open("run")?;
    assert_eq!(table.load()?, [counting(DType::F32, &[4])]);
    assert_eq!(table.warnings()[0].subjects(), ["plot.png"]);
    assert_eq!(open.format(Format::Png).open("run")?.load()?, image);
    Ok(())
}
