//! Every kernel against the plain loop, at every alignment.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn noise(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at.wrapping_mul(0x9e37_79b9) >> 13) as u8).collect()
}

fn plain_loop(bytes: &[u8], layout: &Layout) -> Vec<u8> {
    let mut out = Vec::new();
    for position in 0..layout.element_count() {
        let index = layout.index_of(position);
        let steps = index.iter().zip(layout.strides()).map(|(at, stride)| *at as isize * stride);
        let offset = layout.origin().checked_add_signed(steps.sum()).unwrap();
        out.extend_from_slice(&bytes[offset..][..layout.width()]);
    }
    out
}

/// Runs `gather` into each of these offsets from a cache line, and checks the bytes around it too.
fn check(
    layout: &Layout,
    shifts: impl IntoIterator<Item = usize>,
    gather: impl Fn(&Strided<'_>, &mut [u8]),
) {
    let elements = noise(layout.span());
    let expected = plain_loop(&elements, layout);
    for shift in shifts {
        let source = [&vec![0; shift % 17], &elements[..]].concat();
        let mut buffer = vec![0xaa; expected.len() + 192];
        let start = buffer.as_ptr().align_offset(64) + shift;
        let place = start..start + expected.len();
        gather(&Strided::new(&source[shift % 17..], layout), &mut buffer[place.clone()]);
        assert!(buffer[place.clone()] == expected, "{layout:?} at {shift}");
        buffer.drain(place);
        assert_eq!(buffer, [0xaa; 192]);
    }
}

fn by_runs(source: &Strided<'_>, out: &mut [u8]) {
    let mut given = 0;
    let visited = source.for_each_run(|position, run| {
        given += run.len();
        std::io::Write::write_all(&mut &mut out[position * source.width..], run)
    });
    assert!(visited.is_ok() && given == out.len());
}

/// Checks the planner's choice, and each kernel that only some processors would choose.
fn check_kernels(layout: &Layout, shifts: impl IntoIterator<Item = usize> + Clone) {
    check(layout, shifts.clone(), |source, out| source.gather(out));
    #[cfg(all(tensorwire_avx512, not(tensorwire_portable)))]
    if vbmi::is_available() && layout.element_count() > 0 {
        check(layout, shifts.clone(), |source, out| {
            planner::plan_without_tiles(&planner::merged(source), out.len())(source.bytes, out)
        });
        check(layout, shifts, |source, out| {
            vbmi::kernel(&planner::merged(source), usize::MAX).unwrap()(source.bytes, out)
        });
    }
}

/// Miri has time for only one.
fn every_shift() -> impl Iterator<Item = usize> + Clone {
    (0..64).rev().take(if cfg!(miri) { 1 } else { 64 })
}

fn layout(shape: &[usize], element_strides: &[isize], width: usize) -> Layout {
    let strides = element_strides.iter().map(|stride| stride * width as isize);
    Layout::row_major(shape.into(), width).unwrap().with_strides(strides).unwrap()
}

/// Dense arrays that are then permuted, stepped, reversed and broadcast.
fn layouts() -> impl Strategy<Value = Layout> {
    let len = prop_oneof![3 => 1..5usize, 3 => 5..40usize, 1 => 60..140usize];
    let step = prop_oneof![8 => Just(1), 4 => -2..=5isize];
    let axes = prop::collection::vec((len, step, any::<u8>()), 0..5);
    (axes, prop::sample::select(vec![1, 2, 4, 8, 16]))
        .prop_filter("small", |(axes, _)| axes.iter().map(|a| a.0).product::<usize>() < 20_000)
        .prop_map(|(mut axes, width)| {
            let mut elements = 1;
            for (len, step, _) in axes.iter_mut().rev() {
                (*step, elements) =
                    (*step * elements, elements * *len as isize * step.abs().max(1));
            }
            axes.sort_by_key(|(_, _, rank)| *rank);
            let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().map(|a| (a.0, a.1)).unzip();
            layout(&shape, &strides, width)
        })
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(if cfg!(miri) { 6 } else { 600 })
    })]

    #[test]
    fn any_layout_gathers_like_the_plain_loop(layout in layouts(), shift in 0..64usize) {
        check_kernels(&layout, [shift]);
    }

    #[test]
    fn blocks_join_to_the_whole(layout in layouts(), max_bytes in 16..5000usize) {
        check(&layout, [0], |source, mut out| {
            for block in source.blocks(max_bytes) {
                assert!(block.byte_len() <= max_bytes);
                std::io::Write::write_all(&mut out, block.row_major(&mut Vec::new())).unwrap();
            }
        });
    }

    #[test]
    fn runs_cover_each_element_once(layout in layouts()) {
        check(&layout, [0], by_runs);
    }

    #[test]
    fn pieces_on_threads_join_to_the_whole(layout in layouts(), pieces in 1..9usize) {
        check(&layout, [3], |source, out| crate::base::Resources::new().threads(3).run(|| source.gather_in_pieces(pieces, out)).unwrap());
    }

    #[test]
    fn strides_need_not_be_multiples_of_the_width(strides in [-40..40isize, -40..40isize]) {
        let layout = Layout::row_major([9, 21][..].into(), 4).unwrap();
        check_kernels(&layout.with_strides(strides.into_iter()).unwrap(), [1]);
    }
}

#[test]
fn channels_and_steps_gather_at_every_alignment() {
    for width in [1, 2, 4, 8, 16] {
        for channels in 2..=5 {
            let apart = channels as isize;
            for layout in [
                layout(&[channels, 131], &[1, apart], width),
                layout(&[131, channels], &[1, 131], width),
                layout(&[131, channels], &[apart, -1], width),
                layout(&[131], &[apart], width),
                layout(&[channels, 131], &[131, -1], width),
            ] {
                check_kernels(&layout, every_shift());
            }
        }
    }
}

#[test]
fn streamed_transpositions_equal_their_safe_twin_at_every_alignment() {
    fn twin<const W: usize>(source: &Strided<'_>, out: &mut [u8]) {
        let (rows, columns) = (source.axes[0], source.axes[1]);
        let (bytes, origin) = (source.bytes, source.origin);
        let plane = planes::Plane { bytes, origin, rows, columns, pitch: columns.len };
        planes::tiles::<W>(&plane)(&plane, out.as_chunks_mut().0);
    }
    type Gather = fn(&Strided<'_>, &mut [u8]);
    let twins: [(usize, Gather); 4] =
        [(1, twin::<1>), (2, twin::<2>), (4, twin::<4>), (8, twin::<8>)];
    for (width, twin) in twins {
        // Around the edges of a block, a tile and a tile's overlap.
        for (column_bytes, row_bytes) in
            [(16, 512), (24, 576), (16, 584), (40, 1096), (2056, 600), (1032, 40)]
        {
            let (rows, columns) = (column_bytes / width, row_bytes / width + column_bytes % 3 % 2);
            let layout = layout(&[rows, columns], &[1, rows as isize], width);
            let shifts = every_shift().step_by(if column_bytes > 1000 { 45 } else { 1 });
            check(&layout, shifts, |source, out| planner::gather(source, out, usize::MAX));
            check(&layout, [5], twin);
        }
    }
}

#[test]
fn grids_of_short_and_reversed_axes_gather_at_every_alignment() {
    for width in [1, 2, 3, 4, 8, 12, 40] {
        let layouts = [
            layout(&[5, 7, 9, 6], &[1, 5, 35, 315], width),
            layout(&[3, 7, 6, 5, 9], &[1890, 9, 315, 63, 1], width),
            layout(&[40, 3, 21], &[-1, 40, -120], width),
            layout(&[4, 9, 2, 17], &[-9, 1, 0, 36], width),
        ];
        for layout in layouts {
            check(&layout, every_shift(), |source, out| planner::gather(source, out, usize::MAX));
        }
    }
}

#[test]
fn streamed_lines_gather_at_every_alignment() {
    for mirrored_or_halved_pixels in [-3, 6] {
        let layout = layout(&[1500, 3], &[mirrored_or_halved_pixels, 1], 1);
        check(&layout, every_shift(), |source, out| planner::gather(source, out, usize::MAX));
    }
    for (width, stride) in [(1, 2), (2, 4), (4, 2), (8, 3), (16, 2), (1, -1), (4, -1), (4, 1)] {
        let len = 4200 / width;
        let layout = layout(&[2, len], &[8 * len as isize, stride], width);
        check(&layout, every_shift(), |source, out| planner::gather(source, out, usize::MAX));
    }
}

#[test]
fn patterns_and_small_grids_gather_at_every_alignment() {
    for width in [1, 2, 3, 4] {
        let layouts = [
            layout(&[131, 3, 5], &[15, 1, 3], width),
            layout(&[2, 70, 4, 4], &[2000, -16, 1, -4], width),
            layout(&[6, 2, 271], &[1, 1700, 6], width),
            layout(&[263, 9], &[1, 263], width),
            layout(&[2, 19, 35], &[700, 1, 19], width),
            layout(&[70, 17], &[-1, 70], width),
        ];
        for layout in layouts {
            check_kernels(&layout, every_shift());
            check(&layout, [0], |source, out| table::kernel(source)(source.bytes, out));
        }
    }
}

#[test]
fn blocks_of_every_raggedness_gather_like_the_plain_loop() {
    for width in [1, 2, 4, 6, 8, 9, 32] {
        for (rows, columns) in [2, 7, 16, 33, 270]
            .into_iter()
            .flat_map(|rows| (2..36).chain([127, 130, 257]).map(move |columns| (rows, columns)))
        {
            let layout = layout(&[rows, 1 + rows % 2, columns], &[1, 0, rows as isize], width);
            check_kernels(&layout, [columns % 64]);
        }
    }
}

#[test]
fn runs_of_many_tiles_cover_each_element_once() {
    for layout in [
        layout(&[300, 1300], &[-1, 300], 1),
        layout(&[3, 150, 410], &[1, 1230, -3], 2),
        layout(&[70, 3, 2100], &[1, 0, 70], 4),
        layout(&[90, 1100], &[-2300, 2], 8),
    ] {
        check(&layout, [1], by_runs);
    }
}
