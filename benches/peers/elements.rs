//! Elements that must be validated: bools and strings.

use std::hint::black_box;

use anyhow::{Result, ensure};
use decthings_api::tensor::{DecthingsTensor, OwnedDecthingsTensor};
use tensorwire::Tensor;
use tensorwire::bridge::compact;
use tensorwire::bytes::Bytes;
use tensorwire::ndarray::Array1;

use crate::table::{Table, Target, memcpy, noise};

pub fn run(table: &Table) -> Result<()> {
    bools(table)?;
    strings(table, "ASCII", "abcdefghijklmnopqrstuvwxyz")?;
    strings(table, "not ASCII", "abcdefghijklmnäöüßéñжя宽高😀")
}

fn bools(table: &Table) -> Result<()> {
    let array = Array1::from_shape_fn(1 << 24, |index| noise(index).is_multiple_of(2));
    let encoded = compact::encode(&Tensor::try_from(&array)?)?.to_vec()?;
    ensure!(compact::decode(&encoded)?.view::<bool>()? == array.view().into_dyn());
    let view =
        || compact::decode(black_box(&encoded))?.view::<bool>().map(|view| black_box(view).len());
    table.compare(
        "bool, 16M elements, validated to a view",
        "memcpy",
        Target::AtMost(0.5),
        view,
        memcpy(array.len()),
    );

    let elements = &encoded[encoded.len() - array.len()..];
    let safe = || bytemuck::checked::try_cast_slice::<u8, bool>(black_box(elements)).is_ok();
    table.compare(
        "bool, the same by bytemuck's safe cast",
        "memcpy",
        Target::None,
        safe,
        memcpy(array.len()),
    );
    Ok(())
}

/// A million words of 3 to 12 letters.
fn strings(table: &Table, kind: &str, alphabet: &str) -> Result<()> {
    let work = |what| format!("1M short strings, {kind}: {what}");
    let works = ["validate and decode to a tensor", "validate and decode to an ndarray", "encode"]
        .map(work);
    if !works.iter().any(|work| table.wants(work)) {
        return Ok(());
    }
    let letters: Vec<char> = alphabet.chars().collect();
    let letter = |index| letters[noise(index) as usize % letters.len()];
    let word = |index| {
        (0..3 + noise(index) as usize % 10).map(|at| letter(index * 16 + at)).collect::<String>()
    };
    let words = Array1::from_shape_fn(1_000_000, word);

    let ours = Tensor::from_strings(&words)?;
    let theirs = decthings_api::ndarray::Array::from_iter(words.iter().map(|word| word.as_str()));
    let theirs = DecthingsTensor::String(theirs.into_dyn().into());
    let encoded = Bytes::from(theirs.serialize());
    ensure!(compact::encode(&ours)?.to_vec()? == encoded);
    ensure!(compact::decode(encoded.clone())?.to_array::<&str>()?.iter().eq(&words));

    let decode = || compact::decode(black_box(&encoded).clone());
    let their_decode = || OwnedDecthingsTensor::from_bytes(black_box(&encoded).clone());
    let peer = "`decthings-api`";
    table.compare(&works[0], peer, Target::Faster(8.0), decode, || {
        their_decode().map(|owned| drop(black_box(owned.tensor())))
    });
    table.compare(
        &works[1],
        peer,
        Target::Faster(8.0),
        || decode()?.to_array::<&str>().map(|array| drop(black_box(array))),
        || their_decode().map(|owned| drop(black_box(owned.tensor()))),
    );
    let mut buffer = vec![1; encoded.len()];
    table.compare(
        &works[2],
        peer,
        Target::Faster(1.5),
        || compact::encode(black_box(&ours))?.copy_to_slice(black_box(&mut buffer)),
        || black_box(&theirs).serialize(),
    );
    Ok(())
}
