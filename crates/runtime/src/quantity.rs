//! Kubernetes quantities, such as `1.5Gi`.

/// The quantity rounded up to a whole number, or `None` if it is malformed, negative or out of range.
pub fn bytes(quantity: &str) -> Option<u64> {
    u64::try_from(thousandths(quantity)?.div_ceil(1000)).ok()
}

/// The quantity in thousandths, rounded up, which is the precision at which Kubernetes compares them.
pub fn thousandths(quantity: &str) -> Option<u128> {
    let quantity = quantity.strip_prefix('+').unwrap_or(quantity);
    let end = quantity.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(quantity.len());
    let (number, suffix) = quantity.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let (power_of_two, power_of_ten): (u32, i32) = match suffix {
        "" => (0, 0),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let exponent = power_of_ten.checked_sub(i32::try_from(fraction.len()).ok()? - 3)?;
    let scale = 10u128.checked_pow(exponent.unsigned_abs())?;
    let value = digits.checked_mul(1 << power_of_two)?;
    if exponent < 0 { Some(value.div_ceil(scale)) } else { value.checked_mul(scale) }
}

/// A number of bytes, for people.
pub fn size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.checked_ilog(1024) {
        None | Some(0) => format!("{bytes} B"),
        Some(power) => format!("{:.1} {}", bytes as f64 / 1024u64.pow(power) as f64, units[power as usize]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_the_largest_unit_that_fits() {
        assert_eq!([0, 1023, 1536, 3 << 30, u64::MAX].map(size), ["0 B", "1023 B", "1.5 KiB", "3.0 GiB", "16.0 EiB"]);
    }

    #[test]
    fn reads_every_notation() {
        for (text, want) in [("1Gi", 1 << 30), ("1.5Ki", 1536), (".5k", 500), ("12e2", 1200), ("1500m", 2), ("+7", 7)] {
            assert_eq!(bytes(text), Some(want), "{text}");
        }
        for text in ["", "Gi", "1GB", "1 Gi", "-1", "1.2.3", "1gi", "99Ei", "1e99", "1e-2147483648"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }

    #[test]
    fn a_fuzzed_quantity_equals_its_value_in_thousandths() {
        holdfast_test_support::fuzz_text(&["1.5Gi", "500m", "12e2", "+.5E-3", "8Ei"], |text| {
            let Some(value) = thousandths(text) else { return false };
            assert_eq!((thousandths(&format!("{value}m")), bytes(&format!("{value}m"))), (Some(value), bytes(text)));
            true
        });
    }
}
