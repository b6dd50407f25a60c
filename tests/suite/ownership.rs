//! Changing a tensor's elements, taking them out, and casting them into a caller's buffer.

use tensorwire::bridge::{compact, flatbuffer_bundle};
use tensorwire::ndarray::{Array, array, s};
use tensorwire::*;

use crate::support::*;

fn address(tensor: &Tensor<'_>) -> usize {
    tensor.as_ptr().unwrap().addr()
}

#[test]
fn the_only_owner_gives_its_vector_away() {
    let folder = tempfile::tempdir().unwrap();
    let numbers = Tensor::from_vec(&[300, 400], Vec::from_iter(0..120_000)).unwrap();
    let (path, matrix) = (folder.path().join("a.npy"), numbers.cast(DType::F32).unwrap());
    save(&path, std::slice::from_ref(&matrix)).unwrap();
    let owners = [
        Tensor::from_vec(&[300, 400], matrix.to_vec::<f32>().unwrap()).unwrap(),
        Tensor::try_from(matrix.to_array::<f32>().unwrap().into_owned()).unwrap(),
        numbers.cast(DType::F32).unwrap(),
        load(&path).unwrap().remove(0),
    ];
    for (case, tensor) in owners.into_iter().enumerate() {
        let (before, values) = (address(&tensor), tensor.into_vec::<f32>().unwrap());
        assert!(
            values.as_ptr().addr() == before && values == matrix.to_vec::<f32>().unwrap(),
            "{case}"
        );
    }

    let columns = Array::from_iter(0..6).into_shape_with_order((2, 3)).unwrap().reversed_axes();
    let (before, expected) = (columns.as_ptr(), columns.clone().into_dyn());
    let back = Tensor::try_from(columns).unwrap().into_array::<i32>().unwrap();
    assert_eq!((back.as_ptr(), &back), (before, &expected));
}

#[test]
fn any_other_tensor_gives_a_copy_in_its_own_order() {
    let whole = Tensor::from_vec(&[2, 3], vec![0i16, 1, 2, 3, 4, 5]).unwrap();
    let sliced =
        |slice: &str| whole.cast(DType::I32).unwrap().slice(&slice.parse().unwrap()).unwrap();
    for (slice, values) in
        [("1", &[3, 4, 5][..]), ("::-1, 1", &[4, 1]), (":, ::2", &[0, 2, 3, 5]), ("0:0", &[])]
    {
        assert_eq!(sliced(slice).into_vec::<i32>().unwrap(), values);
        assert_eq!(Vec::from_iter(sliced(slice).into_array::<i32>().unwrap()), values);
        assert_eq!(sliced(slice).as_mut_slice::<i32>().unwrap(), values);
        assert_eq!(
            Vec::from_iter(sliced(slice).view_mut::<i32>().unwrap().iter().copied()),
            values
        );
    }
    assert_eq!(whole.clone().into_vec::<i16>().unwrap(), whole.as_slice::<i16>().unwrap());
    assert_refused(whole.into_vec::<u16>(), ErrorKind::TypeMismatch, "i16");
}

#[test]
fn a_change_is_made_in_place_or_else_to_a_copy() {
    let matrix = Tensor::from_vec(&[2, 2], vec![1u8, 2, 3, 4]).unwrap().with_name("m");
    let bytes = flatbuffer_bundle::encode(&matrix).unwrap().to_vec().unwrap();
    let (mut owner, mut borrower) = (
        flatbuffer_bundle::decode(bytes.clone()).unwrap(),
        flatbuffer_bundle::decode(&bytes).unwrap(),
    );
    let (before, mut sharer) = (address(&owner), matrix.transpose(&[1, 0]).unwrap());
    for tensor in [&mut owner, &mut borrower, &mut sharer] {
        tensor.view_mut::<u8>().unwrap()[[0, 1]] = 9;
    }
    assert_eq!(
        (address(&owner), owner.as_bytes(), owner.name()),
        (before, Some(&[1, 9, 3, 4][..]), Some("m"))
    );
    assert_eq!((&borrower, sharer.as_bytes()), (&owner, Some(&[1, 9, 2, 4][..])));
    assert_eq!(
        (matrix.as_bytes(), &flatbuffer_bundle::decode(&bytes).unwrap()),
        (Some(&[1, 2, 3, 4][..]), &matrix)
    );

    let mut flags = Tensor::scalar(false).unwrap().broadcast(&[2]).unwrap();
    flags.as_mut_slice().unwrap()[1] = true;
    assert_eq!(flags.into_vec::<bool>().unwrap(), [false, true]);
}

#[test]
fn a_view_outlives_a_tensor_that_borrows() {
    let array = array![[1.0f32, 2.0], [3.0, 4.0]];
    let flipped = array.slice(s![..;-1, ..]);
    let view = Tensor::try_from(flipped).unwrap().borrowed_view::<f32>().unwrap();
    assert_eq!((view.as_ptr(), view), (flipped.as_ptr(), flipped.into_dyn()));
    let owner = compact::decode(vec![7, 1, 1, 5]).unwrap();
    assert_refused(owner.borrowed_view::<u8>(), ErrorKind::NotViewable, "doesn't borrow");
}

#[test]
fn a_cast_into_a_buffer_names_the_first_refused_element_in_any_layout() {
    let mut values = vec![1.0f32; 700 * 900];
    (values[5], values[900 * 650]) = (0.5, 300.0);
    let columns = Tensor::from_vec(&[700, 900], values).unwrap().transpose(&[1, 0]).unwrap();
    let mut out = vec![0u8; columns.len()];
    assert_eq!(
        columns.cast_into(&mut out, CastMode::Exact).unwrap_err().cell(),
        Some(&[0, 650][..])
    );
    columns.cast_into(&mut out, CastMode::Saturate).unwrap();
    assert_eq!(
        (out[650], out[5 * 700], out.iter().filter(|value| **value == 1).count()),
        (255, 0, out.len() - 2)
    );
    assert_refused(
        columns.cast_into(&mut out[1..], CastMode::Saturate),
        ErrorKind::InvalidArgument,
        "the buffer has",
    );

    let mut flags = [false; 2];
    Tensor::from_vec(&[2], vec![0u8, 1]).unwrap().cast_into(&mut flags, CastMode::Exact).unwrap();
    assert_eq!(flags, [false, true]);
}
