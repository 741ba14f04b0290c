//! Feeding a parser mutations of input that it accepts.

use std::time::Instant;

use fastrand::Rng;

use crate::{naming, report, soak_steps};

const QUICK: u64 = 2000;
/// A parser may hold this much, and so many bytes more for each byte of its input.
const MEMORY: u64 = 1 << 20;
const MEMORY_PER_BYTE: u64 = 256;

/// With spaces between them.
const WORDS: &str = "0 -1 +1 255 65536 2147483648 4294967295 4294967296 9223372036854775807 18446744073709551615 \
    340282366920938463463374607431768211455 FFFFFFFF e99 e-2147483648 . .. / , ; : = ' \" \\ # * - ( ) [ ] { } {{ }} \
    \n \r\n \t \0 é 🦀 \u{feff} \u{a0}";

/// `parse` says whether it accepted the input, and asserts what must then hold. It must not panic or hoard memory.
pub fn fuzz(samples: &[impl AsRef<[u8]>], parse: impl FnMut(&[u8]) -> bool) {
    fuzz_within(MEMORY, samples, parse);
}

pub fn fuzz_text(samples: &[impl AsRef<[u8]>], mut parse: impl FnMut(&str) -> bool) {
    fuzz(samples, |bytes| parse(&String::from_utf8_lossy(bytes)));
}

/// For a format that lets a short input announce up to `memory` bytes.
pub fn fuzz_within(memory: u64, samples: &[impl AsRef<[u8]>], mut parse: impl FnMut(&[u8]) -> bool) {
    let samples: Vec<&[u8]> = samples.iter().map(AsRef::as_ref).collect();
    for sample in &samples {
        assert!(parse(sample), "the sample {} is refused", sample.escape_ascii());
    }
    let (start, inputs, mut accepted) = (Instant::now(), QUICK.max(soak_steps() / 10), 0);
    for seed in 0..inputs {
        let input = mutant(&samples, &mut Rng::with_seed(seed));
        let attempt = || {
            let held = allocation_counter::measure(|| accepted += u64::from(parse(&input))).bytes_max;
            assert!(held <= memory + MEMORY_PER_BYTE * input.len() as u64, "it held {held} bytes");
        };
        naming(|| format!("seed {seed}: {}", input.escape_ascii()), attempt);
    }
    assert!(accepted > 0, "no mutation was accepted, so nothing past the first check was tried");
    report(&format!("{inputs} inputs, {accepted} accepted,"), start);
}

fn mutant(samples: &[&[u8]], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = rng.choice(samples).expect("a sample").to_vec();
    for _ in 0..rng.choice([1, 1, 1, 2, 2, 4]).unwrap() {
        let (start, end) = span(&bytes, rng);
        let old = &bytes[start..end];
        let new = match rng.u8(..16) {
            0 | 1 => Vec::new(),
            2 | 3 => old.iter().map(|_| rng.u8(..)).collect(),
            4 | 5 => vec![rng.choice([0, 0x7f, 0x80, 0xff, b'9', b'F']).unwrap(); old.len()],
            6 | 7 => {
                old.iter().take(1).map(|byte| byte ^ 1 << rng.u8(..8)).chain(old.iter().skip(1).copied()).collect()
            }
            8 | 9 => word(rng).into(),
            10 | 11 => [word(rng).as_bytes(), old].concat(),
            12 => old.repeat(rng.choice([2, 2, 30, 300, 20_000]).unwrap().min(100_000 / (old.len() + 1)).max(1)),
            13 | 14 => {
                let other = rng.choice(samples).unwrap();
                let (start, end) = span(other, rng);
                other[start..end].to_vec()
            }
            _ => {
                bytes.truncate(start);
                continue;
            }
        };
        bytes.splice(start..end, new);
    }
    bytes
}

/// A few bytes, a whole word or a whole line.
fn span(bytes: &[u8], rng: &mut Rng) -> (usize, usize) {
    let at = rng.usize(..=bytes.len());
    let around = |ends: fn(&u8) -> bool| {
        let start = bytes[..at].iter().rposition(ends).map_or(0, |last| last + 1);
        (start, at + bytes[at..].iter().position(ends).unwrap_or(bytes.len() - at))
    };
    match rng.u8(..8) {
        0..3 => around(|byte| !byte.is_ascii_alphanumeric()),
        3 => {
            let (start, end) = around(|byte| *byte == b'\n');
            (start, bytes.len().min(end + 1))
        }
        _ => (at, bytes.len().min(at + rng.choice([1, 1, 2, 4, 8]).unwrap())),
    }
}

fn word(rng: &mut Rng) -> &'static str {
    rng.choice(WORDS.split(' ').chain([" "]).collect::<Vec<_>>()).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "failed on seed")]
    fn a_parser_that_overflows_is_caught() {
        fuzz_text(&["12 k"], |text| text.split(' ').next().unwrap().parse::<u32>().is_ok_and(|count| count * 1024 > 0));
    }

    #[test]
    #[should_panic(expected = "failed on seed")]
    fn a_parser_that_trusts_a_length_is_caught() {
        fuzz(&[[0, 0, 1, 7]], |bytes| {
            let length = bytes.iter().take(3).fold(0, |length, byte| length << 8 | usize::from(*byte));
            std::hint::black_box(Vec::<u8>::with_capacity(length)).capacity() > 0
        });
    }
}
