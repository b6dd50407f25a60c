//! ndarray in and out, equality and `Debug`.

use tensorwire::ndarray::{Array, Array2, ArrayD, arr0, array, s};
use tensorwire::*;

use crate::support::*;

fn matrix() -> Array2<i32> {
    Array::from_iter(0..12).into_shape_with_order((3, 4)).unwrap()
}

#[test]
fn dense_views_are_borrowed() {
    let matrix = matrix();
    let row = matrix.row(1);
    for (view, order) in [
        (matrix.view(), MemoryOrder::RowMajor),
        (matrix.t(), MemoryOrder::ColumnMajor),
        (matrix.slice(s![..;-1, ..;-1]), MemoryOrder::Strided),
        (row.broadcast((5, 4)).unwrap(), MemoryOrder::Strided),
    ] {
        let tensor = Tensor::try_from(view).unwrap();
        let back = tensor.view::<i32>().unwrap();
        assert_eq!(
            (back.as_ptr(), back.strides(), tensor.memory_order()),
            (view.as_ptr(), view.strides(), order)
        );
        assert!(tensor.to_array::<i32>().unwrap().is_view());
    }
}

#[test]
fn an_owned_array_with_gaps_moves_in_and_its_gaps_never_go_out() {
    let array = matrix()
        .mapv(|element| if element % 2 == 1 { element } else { 0x5ec2e7 })
        .slice_move(s![1.., 1..;2]);
    let address = array.as_ptr();
    let tensor = Tensor::try_from(array).unwrap();
    assert_eq!(tensor.view::<i32>().unwrap().as_ptr(), address);
    assert_eq!(tensor.strides(), Some(vec![16, 8]));
    for format in writable() {
        let bytes = encode(*format, std::slice::from_ref(&tensor));
        assert!(!bytes.windows(3).any(|bytes| bytes == [0xe7, 0xc2, 0x5e]), "{format}");
    }
}

#[test]
fn a_broadcast_of_a_view_with_gaps_stays_a_broadcast() {
    let matrix = matrix();
    let column = matrix.column(1);
    let tensor = Tensor::try_from(column.broadcast((1 << 40, 3)).unwrap()).unwrap();
    assert_eq!(tensor.strides(), Some(vec![0, 4]));
    assert_eq!(tensor, tensor.clone().into_owned());
    assert_eq!(
        format!("{tensor:?}"),
        "Tensor { dtype: i32, shape: [1099511627776, 3], cells: [1, 5, 9, 1, 5, 9, …], checksum: 620e8c58fcec7578, .. }"
    );
    for format in writable() {
        assert_eq!(format.encode(&tensor).unwrap_err().remedy(), Some(Remedy::RaiseExpansionBytes));
    }
}

#[test]
fn variable_elements_borrow_their_bytes_both_ways() {
    let words = array!["one".to_owned(), "two".to_owned()];
    let tensor = Tensor::from_strings(&words).unwrap();
    assert_eq!(tensor.to_array::<&str>().unwrap()[1].as_ptr(), words[1].as_ptr());
    for (format, dtype) in STREAMABLE.into_iter().zip([DType::Image; 3]) {
        let bytes = encode(format, &[sample(dtype)]);
        let tensor = format.decode(&bytes).unwrap();
        let element = tensor.to_array::<Media<'_>>().unwrap()[[0, 0]];
        assert_eq!((element.tag(), element.payload()), ("png", &b"\x89PNG"[..]));
        assert!(bytes.as_ptr_range().contains(&element.payload().as_ptr()));
    }
}

#[test]
fn an_item_needs_one_element_of_its_type() {
    assert_eq!(Tensor::try_from(array![[7u16]]).unwrap().item::<u16>().unwrap(), 7);
    assert_eq!(Tensor::from_strings(&arr0("hi")).unwrap().item::<&str>().unwrap(), "hi");
    assert_refused(
        counting(DType::U8, &[2]).item::<u8>(),
        ErrorKind::InvalidArgument,
        "2 elements",
    );
    assert_refused(counting(DType::U8, &[]).item::<i8>(), ErrorKind::TypeMismatch, "u8, not i8");
    assert_refused(
        sample(DType::Binary).to_array::<&str>(),
        ErrorKind::TypeMismatch,
        "binary, not string",
    );
}

#[test]
fn misaligned_elements_have_no_view_but_an_array() {
    let tensor =
        Tensor::from_element_bytes(DType::U16, &[2], misaligned(&[1, 0, 2, 0], 1)).unwrap();
    assert_refused(tensor.view::<u16>(), ErrorKind::NotViewable, "misaligned");
    assert_eq!(tensor.to_array::<u16>().unwrap(), array![1, 2].into_dyn());
}

#[test]
fn equality_is_by_bits_and_dimension_names_but_not_labels() {
    let floats = |bits: u32| Tensor::try_from(array![f32::from_bits(bits)]).unwrap();
    assert_eq!(floats(0x7fc0_0001), floats(0x7fc0_0001).with_name("other"));
    assert_ne!(floats(0), floats(0x8000_0000));
    assert_ne!(floats(0), floats(0).with_dim_names(["n"]).unwrap());
    let difference =
        floats(0x7fc0_0001).diff_with(&floats(0x7fc0_0002), &DiffOptions::new()).unwrap().unwrap();
    assert_eq!(difference.to_string(), "element [0]: NaN and NaN, whose byte 0 is 0x01 and 0x02");
}

#[test]
fn the_first_difference_is_found_past_the_first_block() {
    let mut array = Array2::<u64>::zeros((900, 1000));
    let zeros = Tensor::try_from(array.clone().reversed_axes()).unwrap();
    array[[5, 999]] = 1;
    assert_eq!(
        Tensor::try_from(array.t())
            .unwrap()
            .diff_with(&zeros, &DiffOptions::new())
            .unwrap()
            .unwrap()
            .cell(),
        Some(&[999, 5][..])
    );
}

#[test]
fn impossible_tensors_are_refused() {
    assert_refused(
        Tensor::try_from(ArrayD::<u8>::zeros(vec![1; 256])),
        ErrorKind::Unsupported,
        "rank 256",
    );
    assert_refused(
        Tensor::from_element_bytes(DType::U16, &[2], &[0; 5]),
        ErrorKind::Malformed,
        "4 bytes, not 5",
    );
    assert_refused(sample(DType::U8).with_dim_names(["one"]), ErrorKind::InvalidArgument, "2 axes");
    assert_refused(Media::new(&"x".repeat(256), b""), ErrorKind::InvalidArgument, "255");
}

#[test]
fn public_types_cross_threads() {
    fn shareable<T: Send + Sync + 'static>(_: &T) {}
    let tensor = sample(DType::String);
    let frame = Format::Compact.encode(&tensor).unwrap();
    shareable(&frame);
    shareable(&Format::Compact.decode(&[]).unwrap_err());
    let tensors = Format::Compact.decode_all(frame.to_vec().unwrap(), &DecodeOptions::new());
    assert_eq!(std::thread::spawn(|| tensors.single()).join().unwrap().unwrap(), tensor);
}
