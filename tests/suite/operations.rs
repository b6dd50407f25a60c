//! Views, joins, casts, statistics and comparisons, against ndarray and plain loops.

use proptest::prelude::*;
use tensorwire::ndarray::{self, ArrayD, Axis};
use tensorwire::*;

use crate::support::*;

/// The same tensor with elements that are made on demand, so that nothing can be viewed in place.
fn made(tensor: &Tensor<'static>) -> LazyTensor<'static> {
    LazyTensor::stack(&[tensor.lazy()], 0).unwrap().remove_axis(0).unwrap()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn views_agree_with_ndarray(
        how in arrangements(),
        start in -6..6isize,
        step in 1..4usize,
        axis: prop::sample::Index,
    ) {
        let array = how.array(|bits| bits as i32).insert_axis(Axis(0));
        let axis = axis.index(array.ndim());
        let len = array.len_of(Axis(axis)) as isize;
        let first = if start < 0 { (start + len).max(0) } else { start.min(len) };
        let mut expected =
            array.slice_axis(Axis(axis), ndarray::Slice::new(first, None, step as isize));
        expected.invert_axis(Axis(axis));
        let expected = expected.reversed_axes();
        let slice = (0..axis).fold(Slice::new(), |slice, _| slice.range(..)).stepped(
            Some(start),
            None,
            step as isize,
        );
        let order: Vec<usize> = (0..array.ndim()).rev().collect();
        let strings = array.mapv(|element| element.to_string());
        let (numbers, strings) = (
            Tensor::try_from(array.clone()).unwrap(),
            Tensor::from_strings(&strings).unwrap().into_owned(),
        );
        for lazy in [numbers.lazy(), made(&numbers), strings.lazy(), made(&strings)] {
            let view = lazy.slice(&slice).unwrap().flip(axis).unwrap().transpose(&order).unwrap();
            prop_assert_eq!(view.shape(), expected.shape());
            for tensor in [
                view.load().unwrap(),
                view.reshape(&[expected.len() as isize]).unwrap().load().unwrap(),
            ] {
                let elements = tensor.to_vec::<i32>().unwrap_or_else(|_| {
                    tensor
                        .to_array::<&str>()
                        .unwrap()
                        .iter()
                        .map(|element| element.parse().unwrap())
                        .collect()
                });
                prop_assert!(elements.iter().eq(expected.iter()));
            }
        }
    }

    #[test]
    fn any_reshape_keeps_the_row_major_order(
        dtype in dtypes(),
        how in arrangements(),
        parts in 1..7usize,
    ) {
        let (tensor, expected) = how.tensor(dtype);
        prop_assume!(tensor.len() % parts == 0);
        for sizes in [[parts as isize, 1, -1], [-1, 1, parts as isize]] {
            prop_assert_eq!(&elements(&tensor.reshape(&sizes).unwrap()), &expected);
        }
    }

    #[test]
    fn joins_undo_their_splits(
        dtype in dtypes(),
        how in arrangements(),
        axis: prop::sample::Index,
    ) {
        let tensor = how.tensor(dtype).0.insert_axis(0).unwrap();
        let axis = axis.index(tensor.rank());
        let parts = tensor.unstack(axis).unwrap();
        prop_assume!(!parts.is_empty());
        prop_assert_eq!(&Tensor::stack(&parts, axis).unwrap(), &tensor);
        let slabs: Vec<_> = parts.iter().map(|part| part.insert_axis(axis).unwrap()).collect();
        prop_assert_eq!(&Tensor::concat(&slabs, axis).unwrap(), &tensor);
    }

    #[test]
    fn statistics_agree_with_a_plain_loop(
        dtype in dtypes().prop_filter("real", |dtype| dtype.is_real() && *dtype != DType::F64),
        how in arrangements(),
    ) {
        let tensor = how.tensor(dtype).0;
        let (values, stats) = (
            tensor.cast_with(DType::F64, CastMode::Saturate).unwrap().to_vec::<f64>().unwrap(),
            tensor.stats().unwrap(),
        );
        let count =
            |is_one: fn(f64) -> bool| values.iter().filter(|value| is_one(**value)).count() as u64;
        prop_assert_eq!(
            [stats.nan(), stats.inf(), stats.zeros()],
            [count(f64::is_nan), count(f64::is_infinite), count(|value| value == 0.0)]
        );
        let finite =
            ndarray::Array1::from_iter(values.iter().copied().filter(|value| value.is_finite()));
        prop_assert_eq!(
            [stats.min(), stats.max()],
            [f64::min, f64::max].map(|pick| finite.iter().copied().reduce(pick))
        );
        if let Some((mean, std)) = stats.mean().zip(stats.std()) {
            let margin = 1e-9 * finite.fold(0.0, |most: f64, value| most.max(value.abs()));
            prop_assert!(
                (mean - finite.mean().unwrap()).abs() <= margin
                    && (std - finite.std(0.0)).abs() <= margin
            );
        }
    }
}

#[test]
fn views_copy_nothing_and_names_follow_their_axes() {
    let image = counting(DType::U8, &[4, 5, 3]).with_dim_names(["H", "W", "C"]).unwrap();
    let view = image
        .slice(&"1:, 2".parse().unwrap())
        .unwrap()
        .transpose(&[1, 0])
        .unwrap()
        .broadcast(&[2, 3, 3])
        .unwrap();
    assert!(view.dim_names().eq([None, Some("C"), Some("H")]));
    assert_eq!(view.view::<u8>().unwrap().as_ptr(), image.as_slice::<u8>().unwrap()[21..].as_ptr());
    assert_eq!(image.reshape(&[-1]).unwrap_err().remedy(), Some(Remedy::DropDimNames));
    let split =
        image.without_dim_names().transpose(&[1, 0, 2]).unwrap().reshape(&[5, 2, 2, 3]).unwrap();
    assert_eq!(split.strides(), Some(vec![3, 30, 15, 1]));
}

#[test]
fn what_doesnt_fit_the_shape_is_refused() {
    let tensor = counting(DType::U8, &[2, 3]);
    let slice = |text: &str| text.parse().and_then(|slice| tensor.slice(&slice));
    let cases = [
        slice("2"),
        slice("0,0,0"),
        slice("::0"),
        slice("...,..."),
        slice("1.5"),
        slice(""),
        tensor.transpose(&[0, 0]),
        tensor.flip(2),
        tensor.remove_axis(0),
        tensor.insert_axis(3),
        tensor.broadcast(&[3, 3]),
        tensor.reshape(&[4, -1]),
        tensor.reshape(&[-1, -1]),
        Tensor::from_vec(&[2], vec![1u8]),
        Tensor::concat(&[], 0),
        Tensor::stack(&[tensor.clone(), counting(DType::U8, &[3, 2])], 0),
        Tensor::concat(&[tensor.clone(), counting(DType::I8, &[2, 3])], 0),
    ];
    insta::assert_snapshot!(cases.map(|case| format!("{:?}", case.unwrap_err())).join("\n"));
    assert_refused(
        counting(DType::U8, &[1 << 40, 0]).unstack(0),
        ErrorKind::LimitExceeded,
        "expansion",
    );
    assert_eq!(
        slice(&format!("{}:{}:{}", isize::MAX, isize::MIN, isize::MIN))
            .unwrap()
            .to_vec::<u8>()
            .unwrap(),
        [3, 4, 5]
    );
}

#[test]
fn each_mode_takes_what_it_says_and_a_refusal_advises_the_one_that_would_do() {
    let cast = |values: &[f32], dtype, mode| {
        Tensor::from_slice(&[values.len()], values)?
            .cast_with(dtype, mode)?
            .cast(DType::F32)?
            .to_vec::<f32>()
    };
    assert_eq!(cast(&[0.5, 1.5, 255.4], DType::U8, CastMode::Round).unwrap(), [0.0, 2.0, 255.0]);
    assert_eq!(
        cast(&[f32::INFINITY, -1e9], DType::F8E4M3Fn, CastMode::Saturate).unwrap(),
        [448.0, -448.0]
    );
    assert_eq!(
        cast(&[f32::INFINITY, 1e9], DType::F16, CastMode::Saturate).unwrap(),
        [f32::INFINITY, 65504.0]
    );
    for (values, remedy) in [
        ([0.5, 1.0], Some(Remedy::Round)),
        ([0.5, 255.5], Some(Remedy::Saturate)),
        ([0.5, f32::NAN], None),
    ] {
        assert_eq!(cast(&values, DType::U8, CastMode::Exact).unwrap_err().remedy(), remedy);
    }
}

#[test]
fn threads_change_no_result() {
    let array = ArrayD::from_shape_fn(vec![1100, 1000], |index| {
        ((index[0] * 7919 + index[1] * 31) % 1009) as f32 / 7.0
    });
    let tensor = Tensor::try_from(array).unwrap().lazy();
    let [one, many] = [false, true].map(|parallel| {
        let tensor = tensor.clone().parallel(parallel);
        let halved = tensor.cast_with(DType::BF16, CastMode::Round).unwrap();
        let difference = halved
            .diff_with(&tensor, &DiffOptions::new().tolerance(0.0, 0.002).all(true))
            .unwrap()
            .unwrap();
        (tensor.stats().unwrap(), halved.digest().unwrap(), difference.to_string())
    });
    assert_eq!(one, many);
}

#[test]
fn a_tolerance_is_numpys_and_is_exact_for_wide_integers() {
    let within = |a: Tensor<'_>, b: Tensor<'_>, atol, rtol| {
        a.diff_with(&b, &DiffOptions::new().tolerance(atol, rtol).all(true))
            .unwrap()
            .map(|difference| (difference.count().unwrap(), difference.max_error().unwrap()))
    };
    let floats = |values: &[f64]| Tensor::from_vec(&[values.len()], values.to_vec()).unwrap();
    assert_eq!(
        within(
            floats(&[f64::NAN, f64::INFINITY, -0.0, 9.0]),
            floats(&[f64::NAN, f64::INFINITY, 0.0, 10.0]),
            0.0,
            0.1
        ),
        None
    );
    assert_eq!(within(floats(&[10.0, 1.0]), floats(&[9.0, 4.0]), 0.0, 0.1), Some((2, 3.0)));
    assert_eq!(
        within(floats(&[1.0, 9.0]), floats(&[f64::INFINITY, 1.0]), 1.0, 1.0),
        Some((2, 8.0))
    );
    assert_eq!(
        within(Tensor::scalar(i64::MAX).unwrap(), Tensor::scalar(1u64 << 63).unwrap(), 0.5, 0.0),
        Some((1, 1.0))
    );
    assert_eq!(
        Tensor::scalar(u64::MAX).unwrap().stats().unwrap().integer_range(),
        Some((u64::MAX.into(), u64::MAX.into()))
    );
}

#[test]
fn dtypes_go_by_their_long_names_but_not_by_ambiguous_ones() {
    assert_eq!(
        ["torch.bfloat16", "Float16", "int64", "int4"].map(|name| name.parse::<DType>().unwrap()),
        [DType::BF16, DType::F16, DType::I64, DType::Int4]
    );
    ["i4", "float", "int"].iter().for_each(|name| {
        assert_refused(name.parse::<DType>(), ErrorKind::InvalidArgument, "ambiguous")
    });
    for dtype in DType::ALL {
        assert_eq!(
            with_element!(*dtype, T => Some(T::DTYPE), _ => None),
            dtype.width().map(|_| *dtype)
        );
    }
}
