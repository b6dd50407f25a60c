//! Permutations of all sizes, alone and with a cast.

use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use tensorwire::{CastMode, DType, Tensor};

use crate::table::{Table, in_memcpys, noise};

/// A shape and a new order of its axes.
type Permutation<'p> = (&'p [usize], &'p [usize]);

/// Ranks 2 to 6, with long and short axes first and last, after the cases of the HPTT paper.
const PERMUTATIONS: &[Permutation] = &[
    (&[7200, 7000], &[1, 0]),
    (&[1200, 42000], &[1, 0]),
    (&[370, 370, 368], &[1, 0, 2]),
    (&[350, 380, 380], &[0, 2, 1]),
    (&[380, 350, 380], &[2, 1, 0]),
    (&[90, 78, 90, 80], &[2, 1, 0, 3]),
    (&[72, 96, 76, 96], &[3, 0, 2, 1]),
    (&[72, 96, 76, 96], &[2, 0, 3, 1]),
    (&[72, 76, 96, 96], &[1, 0, 3, 2]),
    (&[96, 72, 76, 96], &[3, 2, 1, 0]),
    (&[44, 27, 29, 46, 32], &[1, 3, 2, 0, 4]),
    (&[27, 48, 29, 27, 48], &[4, 0, 3, 2, 1]),
    (&[27, 29, 27, 48, 48], &[2, 0, 4, 1, 3]),
    (&[48, 27, 29, 27, 48], &[4, 3, 2, 1, 0]),
    (&[14, 15, 32, 15, 32, 16], &[4, 1, 0, 3, 2, 5]),
    (&[14, 15, 32, 15, 15, 32], &[1, 4, 0, 5, 3, 2]),
    (&[14, 15, 15, 32, 15, 32], &[2, 0, 4, 1, 5, 3]),
    (&[32, 14, 15, 15, 15, 32], &[5, 4, 3, 2, 1, 0]),
];

const MODEL_LAYOUTS: &[Permutation] = &[
    // Attention heads, and keys.
    (&[16, 512, 16, 64], &[0, 2, 1, 3]),
    (&[16, 512, 16, 64], &[0, 2, 3, 1]),
    // Convolution weights.
    (&[1024, 1024, 3, 3], &[0, 2, 3, 1]),
    (&[1024, 1024, 3, 3], &[2, 3, 1, 0]),
    // Patches.
    (&[64, 3, 14, 16, 14, 16], &[0, 2, 4, 1, 3, 5]),
    // Audio channels.
    (&[4_000_000, 2], &[1, 0]),
    (&[1_400_000, 6], &[1, 0]),
    // Many small matrices.
    (&[500_000, 4, 4], &[0, 2, 1]),
    (&[8000, 32, 32], &[0, 2, 1]),
    // A turned image.
    (&[1440, 2048, 3], &[1, 0, 2]),
];

/// What one request holds.
const REQUEST_LAYOUTS: &[Permutation] = &[
    // Images and masks.
    (&[224, 224, 3], &[2, 0, 1]),
    (&[3, 300, 300], &[1, 2, 0]),
    (&[320, 320, 3], &[1, 0, 2]),
    (&[360, 480, 2], &[2, 0, 1]),
    (&[4, 256, 256], &[1, 2, 0]),
    (&[480, 640], &[1, 0]),
    (&[512, 512], &[1, 0]),
    (&[21, 128, 128], &[1, 2, 0]),
    (&[160, 160, 5], &[2, 0, 1]),
    (&[224, 224, 3], &[2, 1, 0]),
    (&[84, 4200], &[1, 0]),
    // Kernels.
    (&[256, 128, 3, 3], &[2, 3, 1, 0]),
    (&[256, 128, 3, 3], &[0, 2, 3, 1]),
    (&[256, 128, 3, 3], &[1, 0, 2, 3]),
    (&[3, 3, 128, 256], &[3, 2, 0, 1]),
    (&[256, 3, 3, 64], &[0, 3, 1, 2]),
    (&[768, 3, 7, 7], &[0, 2, 3, 1]),
    (&[256, 256, 2, 2], &[0, 1, 3, 2]),
    (&[512, 80, 3], &[0, 2, 1]),
    // Spectrograms.
    (&[80, 3000], &[1, 0]),
    (&[500, 257, 2], &[1, 0, 2]),
    (&[500, 257, 2], &[2, 1, 0]),
    (&[2, 257, 500], &[2, 1, 0]),
    // Space to depth, and back.
    (&[3, 160, 2, 160, 2], &[2, 4, 0, 1, 3]),
    (&[160, 2, 160, 2, 3], &[0, 2, 1, 3, 4]),
    (&[160, 2, 160, 2, 3], &[1, 3, 4, 0, 2]),
    (&[3, 2, 2, 160, 160], &[0, 3, 1, 4, 2]),
    (&[3, 3, 3, 100, 100], &[0, 3, 1, 4, 2]),
    (&[64, 28, 2, 28, 2], &[0, 2, 4, 1, 3]),
    (&[3, 14, 16, 14, 16], &[1, 3, 2, 4, 0]),
];

const CAST_LAYOUTS: &[Permutation] = &[
    (&[224, 224, 3], &[2, 0, 1]),
    (&[1080, 1920, 3], &[2, 0, 1]),
    (&[3, 640, 640], &[1, 2, 0]),
    (&[8, 3, 224, 224], &[0, 2, 3, 1]),
    (&[80, 3000], &[1, 0]),
    (&[2000, 3000], &[1, 0]),
    (&[21, 128, 128], &[1, 2, 0]),
    (&[512, 256, 3, 3], &[2, 3, 1, 0]),
];

pub fn run(table: &Table) -> Result<()> {
    use DType::*;
    let same = |dtypes: &[DType]| Vec::from_iter(dtypes.iter().map(|dtype| [*dtype; 2]));
    let kind = |work, targets, dtypes: &[[DType; 2]], all: &[Permutation]| {
        let mut cases = Vec::new();
        for (dtypes, case) in dtypes
            .iter()
            .filter(|_| table.wants(work))
            .flat_map(|dtypes| all.iter().map(move |case| (dtypes, case)))
        {
            cases.push(measured(*dtypes, *case)?);
        }
        table.summary(work, targets, &cases);
        anyhow::Ok(())
    };
    kind("permutations of 200 MB of f32", [2.0, 3.5], &same(&[F32]), PERMUTATIONS)?;
    kind("layouts of models", [2.0, 3.5], &same(&[U8, F16, F32]), MODEL_LAYOUTS)?;
    kind("layouts of one request", [2.5, 4.5], &same(&[U8, F16, F32, F64]), REQUEST_LAYOUTS)?;
    let pairs = [[U8, F32], [U8, F16], [F32, F16], [F32, U8], [F16, F32], [F64, F32]];
    kind("transpositions with a cast", [2.0, 3.5], &pairs, CAST_LAYOUTS)?;

    // Each line of this file is a shape and an order, such as `384,355,384 2,1,0`.
    let Some(path) = std::env::var_os("TENSORWIRE_PERMUTATIONS") else { return Ok(()) };
    let (text, mut own) = (std::fs::read_to_string(path)?, Vec::new());
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let numbers =
            |list: &str| list.split(',').map(str::parse).collect::<Result<Vec<usize>, _>>();
        let (shape, order) =
            line.split_once(char::is_whitespace).context("a line lacks its order")?;
        own.push((numbers(shape)?, numbers(order)?));
    }
    let own = Vec::from_iter(own.iter().map(|(shape, order)| (&shape[..], &order[..])));
    kind("your own list of f32", [1.9, 3.2], &same(&[F32]), &own)
}

fn measured([from, to]: [DType; 2], (shape, order): Permutation) -> Result<(String, [f64; 2])> {
    let (len, width) = (shape.iter().product::<usize>(), from.width().unwrap_or(1));
    let source = if from == to {
        Tensor::from_element_bytes(
            from,
            shape,
            Vec::from_iter((0..len * width).map(|index| noise(index) as u8)),
        )?
    } else {
        Tensor::from_vec(shape, Vec::from_iter((0..len).map(|index| noise(index) as u8)))?
            .cast(from)?
    };
    let tensor = source.transpose(order)?;
    let frame = tensor.lazy().cast_with(to, CastMode::Round)?.element_bytes()?;
    let (mut out, strides) = (frame.to_vec()?, tensor.strides().unwrap_or_default());
    let (cast, to_width) = (source.cast_with(to, CastMode::Round)?, out.len() / len);
    for position in (0..len).step_by(997) {
        let step = |(rest, offset), (len, stride): (&usize, &isize)| {
            (rest / len, offset + rest % len * *stride as usize / width)
        };
        let (_, at) = tensor.shape().iter().zip(&strides).rfold((position, 0), step);
        let expected = &cast.as_bytes().unwrap_or_default()[at * to_width..][..to_width];
        ensure!(out[position * to_width..][..to_width] == *expected, "{shape:?} is wrong");
    }
    let dtypes = if from == to { from.to_string() } else { format!("{from} as {to}") };
    let times = in_memcpys(out.len().max(len * width), || frame.copy_to_slice(black_box(&mut out)));
    Ok((format!("{dtypes} {shape:?} to {order:?}"), times))
}
