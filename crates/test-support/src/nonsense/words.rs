//! The raw material: values at the edges, and values that mean something in some other field.

use fastrand::Rng;

const NUMBERS: [i64; 24] =
    [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 10, 50, 51, 100, 255, 256, 1024, 56790, 65535, 65536, 1_000_000, -1];
const EXTREMES: [i64; 6] = [i32::MAX as i64, i32::MIN as i64, u32::MAX as i64, 1 << 53, i64::MAX, i64::MIN];

/// With spaces between them.
const NAMES: &str = "a b data test admin local postgres mongod server client console name type default holdfast-tools";
const MEANINGFUL: &str = "0 1 -1 1.5 NaN 1e309 0% 50% 100% 101% 4294967295% true null 1Gi 1Ki 8Ei 1e30 9223372036854775807 \
    1ns 0s 10s 720h 2562047h 2562047h2562047h 99999999999h 17.4 8.0 8.0.23 4294967295.0 4294967295.0.0 18446744073709551615.0.0 \
    UTC Europe/Berlin @daily / /data /opt/aerospike /dev/a ../.. 192.0.2.7 192.0.2.0/24 2001:db8::1 db.example.com \
    *.example.com db.example.com:5696 https://db.example.com holdfast.dev/engine app.kubernetes.io/name net.port \
    user.conf read.test $external .spec.name";
const ODD: [&str; 16] = [
    "",
    " ",
    "\n",
    "a\nb",
    "a b",
    "\0",
    "\u{feff}a",
    "é",
    "İß",
    "🦀",
    "\"'`\\",
    "$(A)",
    "{{a}}",
    "}",
    "a;b=c:d",
    "-.-",
];
/// Around the limits of labels, names, lines and files.
const LENGTHS: [usize; 12] = [31, 52, 53, 63, 64, 200, 253, 254, 901, 4096, 65_537, 300_000];

/// For each pattern in the CRDs: how it starts, and texts that match it.
const MATCHES: [(&str, &[&str]); 3] = [
    ("^([01]?[0-9]|2[0-3]):", &["0:00", "00:00", "02:30", "23:59"]),
    ("^[1-9][0-9]{0,8}[wdhs]$", &["1s", "3660d", "3661d", "999999999w"]),
    ("^https?://", &["http://", "https://s3.example.com:0", "https://[2001:db8::1]/a", "https://a:b@s3.example.com?c"]),
];

pub fn number(rng: &mut Rng) -> i64 {
    if rng.u8(..5) == 0 { rng.choice(EXTREMES) } else { rng.choice(NUMBERS) }.unwrap()
}

pub fn name(rng: &mut Rng) -> String {
    word(NAMES, rng)
}

pub fn text(rng: &mut Rng) -> String {
    match rng.u8(..10) {
        0..4 => name(rng),
        4..7 => word(MEANINGFUL, rng),
        7 | 8 => rng.choice(ODD).unwrap().into(),
        _ => rng.choice(["a", "a", "9", "é", "a."]).unwrap().repeat(rng.choice(LENGTHS).unwrap()),
    }
}

pub fn matching(pattern: &str, rng: &mut Rng) -> String {
    let (_, texts) = MATCHES.iter().find(|(start, _)| pattern.starts_with(start)).expect("a pattern in MATCHES");
    texts[rng.usize(..texts.len())].into()
}

fn word(words: &str, rng: &mut Rng) -> String {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap().into()
}
