//! Tensors as Arrow columns.

use std::sync::Arc;

use arrow_60::arrow_array::cast::AsArray;
use arrow_60::arrow_array::types::{Float32Type, Int32Type};
use arrow_60::arrow_array::*;
use arrow_60::arrow_schema::{DataType, Field, Schema};
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use tensorwire::bridge::{arrow_60, arrow_stream};
use tensorwire::ndarray::{Axis, array};
use tensorwire::ops::MemoryOrder;
use tensorwire::options::Rows;
use tensorwire::report::{Remedy, WarningKind};
use tensorwire::{DType, DecodeOptions, EncodeOptions, ErrorKind, Format, Limits, Result, Tensor};

use crate::support::*;

const FIXED: &str = "arrow.fixed_shape_tensor";

fn lists(size: i32, values: impl Array + 'static) -> ArrayRef {
    let item = Arc::new(Field::new("item", values.data_type().clone(), true));
    Arc::new(FixedSizeListArray::new(item, size, Arc::new(values), None))
}

fn field(array: &dyn Array, extension: &str, json: &str) -> Field {
    let metadata = [("ARROW:extension:name", extension), ("ARROW:extension:metadata", json)];
    let metadata = metadata.into_iter().filter(|_| !extension.is_empty());
    Field::new("x", array.data_type().clone(), true)
        .with_metadata(arrow_60::arrow_schema::Metadata::from_iter(metadata))
}

fn read(array: &dyn Array, extension: &str, json: &str) -> Result<Vec<Tensor<'static>>> {
    arrow_60::from_column(&field(array, extension, json), array).collect()
}

fn stream(batches: &[RecordBatch], options: IpcWriteOptions) -> Vec<u8> {
    let mut writer =
        StreamWriter::try_new_with_options(Vec::new(), batches[0].schema_ref(), options).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

fn frames() -> [Tensor<'static>; 3] {
    [[2, 3], [1, 5], [0, 2]].map(|shape| {
        counting(DType::I16, &shape).with_name("x").with_dim_names(["H", "W"]).unwrap()
    })
}

#[test]
fn numbers_share_their_buffer_both_ways() {
    let tensor = counting(DType::F32, &[4, 2, 3]);
    let address = tensor.view::<f32>().unwrap().as_ptr();
    let (field, array) = arrow_60::to_column(&tensor).unwrap();
    assert_eq!(
        array.as_fixed_size_list().values().as_primitive::<Float32Type>().values().as_ptr(),
        address
    );
    let tail = arrow_60::from_column(&field, &array.slice(1, 3)).single().unwrap();
    assert_eq!(
        (tail.shape(), tail.view::<f32>().unwrap().as_ptr()),
        (&[3, 2, 3][..], address.wrapping_add(6))
    );
}

#[test]
fn every_permutation_is_read_as_strides_with_its_names() {
    let physical = counting(DType::I16, &[2, 2, 3, 4]);
    let values = Int16Array::from_iter_values(0..48);
    let (address, array) = (values.values().as_ptr(), lists(24, values));
    for (key, order) in ["permutation", "permutations"].into_iter().cycle().zip([
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ]) {
        let json = format!(
            r#"{{"shape":[2,3,4],"dim_names":["a","b","c"],"{key}":{order:?},"other":null}}"#
        );
        let tensor = read(&array, FIXED, &json).unwrap().remove(0);
        let logical = physical
            .view::<i16>()
            .unwrap()
            .permuted_axes(&[0, order[0] + 1, order[1] + 1, order[2] + 1][..]);
        assert_eq!(tensor.view::<i16>().unwrap(), logical);
        assert_eq!(
            (tensor.view::<i16>().unwrap().as_ptr(), tensor.memory_order()),
            (address, MemoryOrder::Permuted)
        );
        assert!(tensor.dim_names().skip(1).eq(order.map(|axis| Some(["a", "b", "c"][axis]))));
    }
    let words = lists(4, StringArray::from(vec!["a", "b", "c", "d"]));
    let transposed = read(&words, FIXED, r#"{"shape":[2,2],"permutation":[1,0]}"#).unwrap();
    assert_eq!(transposed, [Tensor::from_strings(&array![[["a", "c"], ["b", "d"]]]).unwrap()]);
}

#[test]
fn batches_of_sliced_arrays_are_joined() {
    let words = ["skip", "a", "a text too long to lie in its view", ""];
    let pairs = ListArray::from_iter_primitive::<Int32Type, _, _>(
        [vec![9], vec![0, 1], vec![2, 3], vec![4, 5]].map(|row| Some(row.into_iter().map(Some))),
    );
    let batch = RecordBatch::try_from_iter([
        ("small", Arc::new(StringArray::from_iter_values(words)) as ArrayRef),
        ("view", Arc::new(StringViewArray::from_iter_values(words))),
        ("flag", Arc::new(BooleanArray::from(vec![None, Some(true), Some(false), Some(true)]))),
        ("pairs", Arc::new(pairs)),
    ]);
    let batch = batch.unwrap().slice(1, 3);
    let strings = Tensor::from_strings(&words[1..]).unwrap();
    let expected = [
        strings.clone(),
        strings,
        Tensor::try_from(array![true, false, true]).unwrap(),
        counting(DType::I32, &[3, 2]),
    ];
    assert_eq!(
        arrow_60::from_record_batches(
            &batch.schema(),
            std::slice::from_ref(&batch),
            &DecodeOptions::new()
        )
        .map(Result::unwrap)
        .collect::<Vec<_>>(),
        expected
    );
    let bytes = stream(
        &[batch.slice(0, 1), batch.slice(1, 0), batch.slice(1, 2)],
        IpcWriteOptions::default(),
    );
    assert_eq!(decode(Format::ArrowStream, bytes).unwrap(), expected);
}

#[test]
fn the_default_rows_fit_the_tensors() {
    let named = |name, shape| counting(DType::U8, shape).with_name(name);
    for (tensors, rows, extensions) in [
        (vec![named("x", &[3]), named("x", &[3])], 2, vec![Some(FIXED)]),
        (frames().to_vec(), 3, vec![Some("arrow.variable_shape_tensor")]),
        (vec![named("a", &[5]), named("b", &[5, 2])], 5, vec![None, Some(FIXED)]),
        (vec![named("a", &[5]), named("b", &[])], 1, vec![Some(FIXED), Some(FIXED)]),
    ] {
        let batch = arrow_60::to_record_batch(&tensors, &EncodeOptions::new()).unwrap();
        assert_eq!(batch.num_rows(), rows);
        assert!(
            batch
                .schema_ref()
                .fields()
                .iter()
                .map(|field| field.extension_type_name())
                .eq(extensions)
        );
    }
}

#[test]
fn a_one_row_column_with_other_rows_reads_as_any_column() {
    let tensor = counting(DType::U8, &[2, 3]);
    let batch = arrow_60::to_record_batch(
        std::slice::from_ref(&tensor),
        &EncodeOptions::new().rows(Rows::One),
    )
    .unwrap();
    let twice =
        arrow_stream::decode(stream(&[batch.clone(), batch], IpcWriteOptions::default())).unwrap();
    assert_eq!(twice.view::<u8>().unwrap().index_axis(Axis(0), 1), tensor.view::<u8>().unwrap());
}

#[test]
fn a_row_is_selected_by_its_column_or_by_its_index() {
    let bytes = encode(Format::ArrowFile, &frames());
    let select = |selector| {
        Format::ArrowFile.decode_all(&bytes, &DecodeOptions::new().select([selector])).single()
    };
    assert_eq!([select("x.1").unwrap(), select("2").unwrap()], frames()[1..]);
    assert_refused(select("x.3"), ErrorKind::InvalidArgument, "3 rows");
}

#[test]
fn unselected_columns_are_not_looked_at_and_the_schemas_metadata_is_noticed() {
    let labels = Date32Array::from(vec![1, 2]);
    let batch = RecordBatch::try_from_iter([
        ("label", Arc::new(labels) as ArrayRef),
        ("n", Arc::new(Int32Array::from(vec![0, 1]))),
    ])
    .unwrap();
    let schema = Schema::new(batch.schema().fields().clone()).with_metadata([("pandas", "{}")]);
    let bytes = stream(&[batch.with_schema(Arc::new(schema)).unwrap()], IpcWriteOptions::default());
    assert_refused(decode(Format::ArrowStream, &bytes), ErrorKind::Unsupported, "column \"label\"");
    let tensors = arrow_stream::decode_all(&bytes, &DecodeOptions::new().select(["n"]));
    assert_eq!(tensors.warnings().kinds(), [WarningKind::InputMetadataLeftOut]);
    assert_eq!(tensors.single().unwrap(), counting(DType::I32, &[2]));
}

#[test]
fn a_range_index_of_pandas_goes_on_from_batch_to_batch() {
    let json = r#"{"index_columns": [{"kind": "range", "name": "id", "start": 9, "stop": 2, "step": -2}]}"#;
    let schema = Schema::new(vec![Field::new("x", DataType::Int32, false)])
        .with_metadata([("pandas", json)]);
    let batch =
        RecordBatch::try_new(Arc::new(schema), vec![Arc::new(Int32Array::from(vec![0, 1]))])
            .unwrap();
    let bytes = stream(&[batch.clone(), batch], IpcWriteOptions::default());
    let mut file = tensorwire::OpenOptions::new().open_reader(bytes.as_slice()).unwrap();
    let ids = std::iter::from_fn(|| file.next_batch().unwrap())
        .map(|batch| batch[1].load().unwrap().to_vec::<i64>().unwrap());
    assert_eq!(Vec::from_iter(ids), [[9, 7], [5, 3]]);
}

#[test]
fn bad_columns_are_refused_with_their_column_and_row() {
    let six = lists(6, Int16Array::from_iter_values(0..12));
    let ragged =
        ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1)]), Some(vec![])]);
    let variable =
        arrow_60::to_record_batch(&frames(), &EncodeOptions::new()).unwrap().column(0).clone();
    let (children, arrays, _) = variable.as_struct().clone().into_parts();
    let shifted =
        StructArray::new(children, vec![arrays[0].slice(0, 2), arrays[1].slice(1, 2)], None);
    let cases = [
        (
            "null element",
            read(&lists(2, Int16Array::from(vec![Some(1), Some(2), Some(3), None])), "", ""),
        ),
        ("ragged", read(&ragged, "", "")),
        ("dates", read(&Date32Array::from(vec![1]), "", "")),
        ("another extension", read(&StringArray::from(vec!["{}"]), "arrow.json", "")),
        ("no list", read(&Int16Array::from(vec![1]), FIXED, r#"{"shape":[1]}"#)),
        ("no JSON", read(&six, FIXED, "shape")),
        ("no shape", read(&six, FIXED, "{}")),
        ("negative size", read(&six, FIXED, r#"{"shape":[-2,-3]}"#)),
        ("shape misfit", read(&six, FIXED, r#"{"shape":[2,2]}"#)),
        ("too few names", read(&six, FIXED, r#"{"shape":[2,3],"dim_names":["a"]}"#)),
        ("no permutation", read(&six, FIXED, r#"{"shape":[2,3],"permutation":[1,1]}"#)),
        ("row misfit", read(&shifted, "arrow.variable_shape_tensor", "")),
        (
            "not uniform",
            read(&variable, "arrow.variable_shape_tensor", r#"{"uniform_shape":[2,null]}"#),
        ),
        (
            "another field's array",
            arrow_60::from_column(&Field::new("x", DataType::Int8, false), &six).collect(),
        ),
    ];
    insta::assert_snapshot!(
        cases.map(|(case, result)| format!("{case}\n    {:?}", result.unwrap_err())).join("\n")
    );
}

#[test]
fn sizes_past_32_bits_are_refused_before_any_copy() {
    let one = array![0u8];
    let repeated = |shape: &[usize]| Tensor::try_from(one.broadcast(shape).unwrap()).unwrap();
    for tensors in
        [vec![repeated(&[1, 1 << 31])], vec![repeated(&[1 << 30]), repeated(&[(1 << 30) + 1])]]
    {
        let error = arrow_60::to_record_batch(&tensors, &EncodeOptions::new()).unwrap_err();
        assert_eq!(
            (error.kind(), error.remedy()),
            (ErrorKind::LimitExceeded, Some(Remedy::ChangeRows))
        );
    }
}

#[test]
fn compression_shared_views_and_empty_rows_count_as_expansion() {
    let options = DecodeOptions::new().limits(Limits::new().expansion_bytes(100_000));
    let column = |array: ArrayRef| RecordBatch::try_from_iter([("x", array)]).unwrap();

    let zstd = IpcWriteOptions::default()
        .try_with_compression(Some(arrow_ipc::CompressionType::ZSTD))
        .unwrap();
    let compressed = stream(&[column(Arc::new(Int32Array::from(vec![0; 100_000])))], zstd);

    let mut views = builder::StringViewBuilder::new().with_deduplicate_strings();
    (0..1000).for_each(|_| views.append_value("x".repeat(1000)));
    let views = stream(&[column(Arc::new(views.finish()))], IpcWriteOptions::default());

    let empty_rows = encode(Format::ArrowStream, &vec![counting(DType::U8, &[0]); 1000]);
    for bytes in [compressed, views, empty_rows] {
        assert!(decode(Format::ArrowStream, &bytes).is_ok());
        let error = arrow_stream::decode_all(&bytes, &options).next().unwrap().unwrap_err();
        assert_eq!(error.remedy(), Some(Remedy::RaiseExpansionBytes));
    }
}

/// A buffer that its owner goes on writing to, as numpy does under pyarrow.
#[cfg(feature = "arrow-60-ffi")]
#[allow(unsafe_code)]
mod changing {
    use std::ptr::NonNull;

    use arrow_60::arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
    use arrow_buffer::Buffer;
    use arrow_data::ArrayData;

    use super::*;

    struct Writable(NonNull<[u8]>);

    impl Writable {
        fn new<T: bytemuck::Pod>(items: &[T]) -> Self {
            Self(bytemuck::cast_slice_mut::<T, u8>(items.to_vec().leak()).into())
        }

        fn buffer(&self) -> Buffer {
            // SAFETY: the bytes are never freed.
            unsafe { Buffer::from_custom_allocation(self.0.cast(), self.0.len(), Arc::new(())) }
        }

        fn fill(&self, byte: u8) {
            // SAFETY: the bytes are never freed, and no slice of them is in use.
            unsafe { self.0.cast::<u8>().write_bytes(byte, self.0.len()) }
        }
    }

    /// `spoil` runs once the array has been checked by its producer.
    fn import(data: ArrayData, extension: &str, spoil: impl FnOnce()) -> Result<Tensor<'static>> {
        let schema = FFI_ArrowSchema::try_from(field(&make_array(data.clone()), extension, ""));
        let array = FFI_ArrowArray::new(&data);
        spoil();
        // SAFETY: the array has the type of the schema, and nothing writes to it meanwhile.
        unsafe { arrow_60::from_c_array(&schema.unwrap(), array, &DecodeOptions::new()) }?.single()
    }

    fn array(data_type: DataType, buffers: &[&Writable], children: Vec<ArrayData>) -> ArrayData {
        let buffers = buffers.iter().map(|own| own.buffer()).collect();
        ArrayData::try_new(data_type, 2, None, 0, buffers, children).unwrap()
    }

    #[test]
    fn what_was_checked_stays_as_it_was_and_numbers_are_shared() {
        let (offsets, text) = (Writable::new(&[0i32, 1, 3]), Writable::new(b"abc"));
        let flags = Writable::new(&[0u8, 1]);
        let strings = import(array(DataType::Utf8, &[&offsets, &text], vec![]), "", || {}).unwrap();
        let bools = import(array(DataType::Int8, &[&flags], vec![]), "arrow.bool8", || {}).unwrap();
        let numbers = import(array(DataType::Int8, &[&flags], vec![]), "", || {}).unwrap();
        assert_eq!(numbers.as_slice::<i8>().unwrap().as_ptr(), flags.0.cast().as_ptr());

        [offsets, text, flags].iter().for_each(|buffer| buffer.fill(0xff));
        assert_eq!(strings, Tensor::from_strings(&["a", "bc"]).unwrap().with_name("x"));
        assert_eq!(bools.to_vec::<bool>().unwrap(), [false, true]);
    }

    #[test]
    fn keys_and_views_that_were_spoiled_are_refused() {
        let (keys, values) = (Writable::new(&[0i8, 1]), Int32Array::from(vec![7, 8]).into_data());
        let data_type = DataType::Dictionary(DataType::Int8.into(), DataType::Int32.into());
        let spoiled = import(array(data_type, &[&keys], vec![values]), "", || keys.fill(9));
        assert_refused(spoiled, ErrorKind::Malformed, "out of bounds");

        let views = Writable::new(&[0u128; 2]);
        let spoiled = import(array(DataType::Utf8View, &[&views], vec![]), "", || views.fill(0x7f));
        assert_refused(spoiled, ErrorKind::Malformed, "buffer index");
    }
}
