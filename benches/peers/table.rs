//! Timing, and the table of results.

use std::hint::black_box;
use std::time::{Duration, Instant};

const ROUNDS: usize = 21;
/// For work so slow that each round is long.
const FEW_ROUNDS: usize = 5;
const ROUND_TIME: Duration = Duration::from_millis(8);

#[derive(Clone, Copy)]
pub enum Target {
    /// Our time, as a multiple of the peer's.
    AtMost(f64),
    /// The peer's time, as a multiple of ours.
    Faster(f64),
    /// Shown like `AtMost`, for information.
    None,
}

pub struct Table {
    filter: String,
}

impl Table {
    pub fn new(filter: String) -> Self {
        println!("| work | time | beside | ratio | target | |\n|---|--:|---|--:|---|---|");
        Self { filter }
    }

    pub fn wants(&self, work: &str) -> bool {
        work.contains(&self.filter)
    }

    pub fn row(
        &self,
        work: &str,
        peer: &str,
        target: Target,
        [ours, theirs]: [f64; 2],
        remark: &str,
    ) {
        let verdict = |is_met| if is_met { "met" } else { "**missed**" };
        let (ratio, target) = match target {
            Target::AtMost(most) => (
                format!("{:.2}", ours / theirs),
                format!("≤ {most}: {}", verdict(ours / theirs <= most)),
            ),
            Target::Faster(least) => (
                format!("{:.1}x as fast", theirs / ours),
                format!("≥ {least}x: {}", verdict(theirs / ours >= least)),
            ),
            Target::None => (format!("{:.2}", ours / theirs), String::new()),
        };
        let time = match ours {
            ..1e-6 => format!("{:.0} ns", ours * 1e9),
            ..1e-3 => format!("{:.0} µs", ours * 1e6),
            _ => format!("{:.1} ms", ours * 1e3),
        };
        println!("| {work} | {time} | {peer} | {ratio} | {target} | {remark} |");
    }

    /// The geometric mean and the worst of many cases, in memcpys. Each case goes to standard error.
    pub fn summary(&self, work: &str, [mean, worst]: [f64; 2], cases: &[(String, [f64; 2])]) {
        let ratio = |(_, [ours, memcpy]): &&(String, [f64; 2])| ours / memcpy;
        cases.iter().for_each(|case| eprintln!("{}: {:.2}", case.0, ratio(&case)));
        let Some((name, times)) = cases.iter().max_by(|a, b| ratio(a).total_cmp(&ratio(b))) else {
            return;
        };
        let means = [0, 1].map(|side| {
            (cases.iter().map(|(_, times)| times[side].ln()).sum::<f64>() / cases.len() as f64)
                .exp()
        });
        self.row(
            &format!("{work}: geometric mean"),
            "memcpy",
            Target::AtMost(mean),
            means,
            &format!("{} cases", cases.len()),
        );
        self.row(&format!("{work}: worst"), "memcpy", Target::AtMost(worst), *times, name);
    }

    pub fn compare<A, B>(
        &self,
        work: &str,
        peer: &str,
        target: Target,
        mut ours: impl FnMut() -> A,
        mut theirs: impl FnMut() -> B,
    ) {
        if self.wants(work) {
            self.row(
                work,
                peer,
                target,
                race([&mut repeated(&mut ours), &mut repeated(&mut theirs)]),
                "",
            );
        }
    }
}

/// Runs its work this many times.
pub type Runner<'r> = &'r mut dyn FnMut(u32);

pub fn repeated<T>(mut work: impl FnMut() -> T) -> impl FnMut(u32) {
    move |times| (0..times).for_each(|_| drop(black_box(work())))
}

/// The median seconds of one run of each. They take turns, so that noise hits them alike.
pub fn race<const N: usize>(mut runners: [Runner<'_>; N]) -> [f64; N] {
    let time = |runner: &mut Runner<'_>, times: u32| {
        // Leaves the caches as this runner has them, not the one before.
        runner(1);
        let start = Instant::now();
        runner(times);
        start.elapsed()
    };
    let repeats = runners.each_mut().map(|runner| {
        (0..).map(|power| 1 << power).find(|times| time(runner, *times) >= ROUND_TIME).unwrap_or(1)
    });
    let rounds = if time(&mut runners[0], 1) > 3 * ROUND_TIME { FEW_ROUNDS } else { ROUNDS };
    let mut samples = [(); N].map(|()| vec![0.0; rounds]);
    for round in 0..rounds {
        for ((runner, times), samples) in runners.iter_mut().zip(repeats).zip(&mut samples) {
            samples[round] = time(runner, times).as_secs_f64() / f64::from(times);
        }
    }
    samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[rounds / 2]
    })
}

/// A copy of this many bytes between buffers that are already in memory. Both start a page, since at some
/// other distances glibc's copy takes ten times as long.
pub fn memcpy(len: usize) -> impl FnMut() {
    const PAGE: usize = 4096;
    let (from, mut to) = (vec![1u8; len + PAGE], vec![2u8; len + PAGE]);
    let [source, place] = [&from, &to].map(|buffer| buffer.as_ptr().align_offset(PAGE));
    move || black_box(&mut to[place..][..len]).copy_from_slice(black_box(&from[source..][..len]))
}

pub fn in_memcpys<T>(bytes: usize, work: impl FnMut() -> T) -> [f64; 2] {
    race([&mut repeated(work), &mut repeated(memcpy(bytes))])
}

/// Bits that follow no pattern, the same in every run.
pub fn noise(index: usize) -> u64 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}
