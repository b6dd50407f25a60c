//! What a model holds and what changed in it: errors, histograms, reductions, groups and sorting.

use num_complex::{Complex32, Complex64};
use proptest::prelude::*;
use serde_json::{Value, json};
use tensorwire::ops::{Landmark, Values};
use tensorwire::*;

use crate::command::tensorwire;
use crate::support::*;

fn floats(values: &[f64]) -> Tensor<'static> {
    Tensor::from_vec(&[values.len()], values.to_vec()).unwrap()
}

fn errors(a: &Tensor<'_>, b: &Tensor<'_>) -> Vec<f64> {
    Values::errors(&a.lazy(), &b.lazy()).unwrap().reduce(a.shape()).unwrap().first
}

#[test]
fn a_nan_hides_no_error_and_no_norm_leaves_the_range() {
    for scale in [1.0, 1e300, 1e-300] {
        let a = floats(&[3.0 * scale, 1.0, 4.0 * scale]);
        let b = floats(&[3.0 * scale, f64::NAN, 2.0 * scale]);
        let found = a.diff_with(&b, &DiffOptions::new().all(true)).unwrap().unwrap();
        assert_eq!((found.count(), found.not_finite()), (Some(2), Some(1)));
        assert_eq!((found.max_error(), found.max_at()), (Some(2.0 * scale), Some(&[2][..])));
        assert!((found.relative_error().unwrap() - 0.4).abs() < 1e-12);
        assert!(
            found.to_string().contains("1 by a NaN or an infinity, and the others by at most 2.0")
        );
    }
}

#[test]
fn an_infinite_error_is_no_nan_and_no_overflow_is_taken_for_one() {
    const INF: f64 = f64::INFINITY;
    let (a, b) = (floats(&[1.0, INF, INF]), floats(&[INF, -INF, INF]));
    assert_eq!(errors(&a, &b), [INF, -INF, 0.0]);
    let options = DiffOptions::new().tolerance(0.0, 1.0).all(true);
    assert_eq!(a.diff_with(&b, &options).unwrap().unwrap().not_finite(), Some(2));
    let found = floats(&[1e308; 9]).diff_with(&floats(&[-1e308; 9]), &options).unwrap().unwrap();
    assert!((found.relative_error().unwrap() - 2.0).abs() < 1e-12);
}

#[test]
fn a_group_has_statistics_of_all_its_elements_or_none() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("q.gguf"), project_file("samples/model-q4.gguf")).unwrap();
    save(folder.path().join("a.npz"), &[floats(&[1.0]).with_name("weight.norm")]).unwrap();
    let call = "inspect a.npz q.gguf --group 1 --stats --json";
    let done = tensorwire(folder.path(), call).output().unwrap();
    let first = done.stdout.split(|byte| *byte == b'\n').next().unwrap();
    let group: Value = serde_json::from_slice(first).unwrap();
    assert_eq!((&group["tensors"], &group["stats"]), (&json!(2), &Value::Null));
    assert!(String::from_utf8(done.stderr).unwrap().contains("--dequantize"));
}

#[test]
fn errors_are_exact_for_wide_integers_and_complex_numbers() {
    let wide = Tensor::from_vec(&[2], vec![1i64 << 53, (1 << 53) + 1]).unwrap();
    assert_eq!(errors(&wide, &floats(&[2f64.powi(53); 2])), [0.0, -1.0]);
    assert_eq!(Values::of(&wide.lazy()).unwrap().find(Landmark::Max, 0).unwrap(), Some(vec![1]));
    let a = Tensor::from_vec(&[1], vec![Complex32::new(3.0, 4.0)]).unwrap();
    let b = Tensor::from_vec(&[1], vec![Complex64::new(4.0, 3.0)]).unwrap();
    assert_eq!(errors(&a, &b), [2f64.sqrt()]);
    let found = a.diff_with(&b, &DiffOptions::new().tolerance(0.0, 0.0).all(true)).unwrap();
    assert_eq!(found.unwrap().max_error(), Some(2f64.sqrt()));
    assert_refused(Values::errors(&a.lazy(), &wide.lazy()), ErrorKind::TypeMismatch, "subtracted");
}

#[test]
fn a_scale_clips_only_far_outliers_and_the_histogram_counts_them() {
    let mut values = Vec::from_iter((0..1000).map(|at| f64::from(at % 100) - 30.0));
    let summary = |values: &[f64]| Values::of(&floats(values).lazy()).unwrap().summary().unwrap();
    assert_eq!(summary(&values).scale, [-69.0, 69.0]);
    (values[1], values[2]) = (1e30, f64::INFINITY);
    let scale = summary(&values).scale;
    assert!((69.0..100.0).contains(&scale[1]));
    let tensor = floats(&values).lazy();
    let found = Values::of(&tensor).unwrap().histogram(2, scale).unwrap();
    assert_eq!((found.counts, found.below, found.above), (vec![298, 700], 0, 1));
    assert_refused(
        Values::of(&tensor).unwrap().histogram(0, scale),
        ErrorKind::InvalidArgument,
        "bins",
    );
}

#[test]
fn measures_are_the_same_where_threads_cut_within_runs() {
    let part = |len: usize| {
        let values = (0..len).map(|at| if at == 200_000 { f64::NAN } else { (at as f64).sin() });
        floats(&Vec::from_iter(values)).lazy()
    };
    let tensor = LazyTensor::concat(&[part(150_001), part(249_999)], 0).unwrap();
    let bytes = Format::Parquet
        .encode_lazy(&[tensor.with_name("x")], &EncodeOptions::new().batch_bytes(300_000));
    let bytes = bytes.unwrap().to_vec().unwrap();
    let [one, many] = [1, 4].map(|threads| {
        let tensor = OpenOptions::new().open_bytes(&bytes).unwrap().next().unwrap().unwrap();
        let tensor = tensor.resources(&Resources::new().threads(threads));
        let halved = tensor.cast_with(DType::BF16, CastMode::Round).unwrap();
        let found = tensor.diff_with(&halved, &DiffOptions::new().tolerance(0.0, 0.0).all(true));
        let values = Values::of(&tensor).unwrap();
        assert_eq!(values.find(Landmark::Nan, 70_000).unwrap(), Some(vec![350_001]));
        assert_eq!(values.find(Landmark::Nan, 350_002).unwrap(), None);
        format!(
            "{:?}",
            (found, values.summary(), values.reduce(&[7]), values.histogram(5, [0.0, 1.0]))
        )
    });
    assert_eq!(one, many);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_reduction_keeps_each_cells_extremes_and_nans(
        axes in prop::collection::vec((0..14usize, 1..6usize), 0..4),
        seed in 1..1000usize,
    ) {
        let (shape, size): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        let value = |at: usize| [f64::NAN, f64::INFINITY].get(at * seed % 97).copied().unwrap_or((at * seed % 89) as f64 - 40.0);
        let array = ndarray::ArrayD::from_shape_vec(shape.clone(), (0..shape.iter().product()).map(value).collect()).unwrap();
        let cells = Values::of(&Tensor::try_from(array.clone()).unwrap().lazy()).unwrap().reduce(&size).unwrap();
        prop_assert!(cells.shape.iter().zip(&size).all(|(len, most)| len <= most));
        for (at, index) in ndarray::indices(cells.shape.clone()).into_iter().enumerate() {
            let own = array.slice_each_axis(|axis| {
                let (nth, step) = (index[axis.axis.0], cells.steps[axis.axis.0]);
                (nth * step..axis.len.min((nth + 1) * step)).into()
            });
            let [min, max] = [f64::min, f64::max].map(|pick| own.iter().copied().fold(f64::NAN, pick));
            prop_assert_eq!(
                format!("{:?}", (cells.first[at], cells.min[at], cells.max[at], cells.nan[at])),
                format!("{:?}", (own.first().unwrap(), min, max, own.iter().any(|one| one.is_nan())))
            );
        }
    }
}

#[test]
fn the_command_groups_and_sorts() {
    let folder = tempfile::tempdir().unwrap();
    let write = |file: &str, tensors: &[(&str, &[f64])]| {
        let tensors = tensors.iter().map(|(name, values)| floats(values).with_name(name));
        save(folder.path().join(file), &Vec::from_iter(tensors)).unwrap();
    };
    write(
        "a.npz",
        &[("h.10.w", &[1.0]), ("h.2.w", &[0.0]), ("h.2/b", &[2.0, f64::NAN]), ("old", &[])],
    );
    write("b.npz", &[("h.10.w", &[1.5]), ("h.2.w", &[0.1]), ("h.2/b", &[2.0, 1.0])]);
    let text = |call: &str| {
        String::from_utf8(tensorwire(folder.path(), call).output().unwrap().stdout).unwrap()
    };
    let column = |call: &str, key: &str| -> Value {
        text(call)
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()[key].take())
            .collect()
    };
    assert_eq!(
        text("inspect a.npz --group 2 --sort bytes"),
        "name  tensors  elements  size\nh.2   2        3         24 B\nh.10  1        1         8 B\n\
         old   1        0         0 B\ntotal: 4 tensors, 4 elements, 32 B\n"
    );
    assert!(
        text("inspect a.npz b.npz --sort max")
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("a.npz  2  h.2/b")
    );
    assert_eq!(
        column("inspect a.npz --json --sort name", "name"),
        json!(["h.2.w", "h.2/b", "h.10.w", "old"])
    );
    assert_eq!(column("inspect a.npz --json --group 1 --sort nan", "stats")[0]["mean"], 1.0);
    let diff = "diff a.npz b.npz --json --sort relative_error";
    assert_eq!(column(diff, "name"), json!(["h.2/b", "h.2.w", "h.10.w", "old"]));
    assert_eq!(column(diff, "relative_error"), json!([0.0, null, 0.5, null]));
    assert_eq!(column(diff, "not_finite"), json!([1, 0, 0, null]));
    assert_eq!(column("diff a.npz b.npz --json --sort max-error", "name")[0], "h.2/b");
    assert_eq!(
        tensorwire(folder.path(), "diff a.npz b.npz --sort bytes").output().unwrap().status.code(),
        Some(2)
    );
}
