//! What a YAML scalar means to kubectl, which reads YAML 1.1 and turns it into JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// `tag` is the name of one of YAML's own tags. An error does not quote the text, which may be a Secret's.
pub fn tagged(tag: &str, text: &str) -> Result<Value, String> {
    let value = match tag {
        "null" | "bool" | "int" | "float" => plain(text)?,
        "binary" => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\n', '\r'], ""));
            bytes.map_or(Value::Null, |bytes| String::from_utf8_lossy(&bytes).into())
        }
        _ => return Ok(text.into()),
    };
    match (tag, &value) {
        ("null", Value::Null) | ("bool", Value::Bool(_)) | ("binary", Value::String(_)) => Ok(value),
        ("int" | "float", Value::Number(number)) if tag == "float" || !number.is_f64() => Ok(value),
        _ => Err(format!("the value does not fit its tag !!{tag}")),
    }
}

/// A scalar with no quotes and no tag.
pub fn plain(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ if [".nan", ".NaN", ".NAN"].contains(&text) || [".inf", ".Inf", ".INF"].contains(&split_sign(text).1) => {
            return Err(format!("JSON has no number {text}; put it in quotes"));
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) || text.starts_with("._") {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    let (is_negative, magnitude) = split_sign(&text);
    let (radix, digits) = match magnitude.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (if magnitude.starts_with('0') { 8 } else { 10 }, magnitude),
    };
    match u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+')) {
        Some(whole) if !is_negative => Some(whole.into()),
        Some(whole) if whole <= 1 << 63 => Some(0i64.wrapping_sub_unsigned(whole).into()),
        _ => text.parse::<f64>().ok().filter(|number| number.is_finite()).map(float),
    }
}

/// Go writes 3.0 as 3, so the API server takes it for a whole number.
pub fn float(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < i64::MAX as f64 { (number as i64).into() } else { number.into() }
}
