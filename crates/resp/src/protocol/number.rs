//! Numbers as Redis reads and prints them.

use std::time::Duration;

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float as _, Round, Status};

use super::reply::{Failure, Outcome};

/// The longest text of a 64-bit integer.
pub(crate) const INTEGER_BYTES: usize = 20;
/// The longest text that Redis takes for a float.
const FLOAT_BYTES: usize = 5119;
/// The decimal places that Redis prints.
const PLACES: usize = 17;

/// Parses the one canonical spelling of an integer: no plus sign, space, leading zero or `-0`.
pub(crate) fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] => Some(0),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] if text.len() <= INTEGER_BYTES => {
            str::from_utf8(text).ok()?.parse().ok()
        }
        _ => None,
    }
}

/// An integer argument or value.
pub(crate) fn integer(text: &[u8]) -> Outcome<i64> {
    parse_integer(text).ok_or(Failure::new("ERR value is not an integer or out of range"))
}

/// A blocking command's time-out, given in seconds. Zero, for no end, gives `None`.
pub(crate) fn timeout(text: &[u8]) -> Outcome<Option<Duration>> {
    let seconds = str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok());
    let seconds = seconds.filter(|seconds| !seconds.is_nan());
    let seconds = seconds.ok_or(Failure::new("ERR timeout is not a float or out of range"))?;
    match u64::try_from((seconds * 1000.0).ceil() as i64) {
        Ok(0) => Ok(None),
        // Redis overflows where this saturates.
        Ok(milliseconds) if milliseconds < i64::MAX as u64 => {
            Ok(Some(Duration::from_millis(milliseconds)))
        }
        _ => Err(Failure::new("ERR timeout is negative")),
    }
}

/// The same, given in whole milliseconds.
pub(crate) fn timeout_ms(text: &[u8]) -> Outcome<Option<Duration>> {
    match parse_integer(text) {
        None => Err(Failure::new("ERR timeout is not an integer or out of range")),
        Some(..0) => Err(Failure::new("ERR timeout is negative")),
        Some(ms) => Ok((ms > 0).then(|| Duration::from_millis(ms.cast_unsigned()))),
    }
}

/// A score or a weight. One that a `double` cannot hold is refused, not rounded to zero or infinity.
pub(crate) fn parse_double(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    let number: f64 = text.parse().ok()?;
    let mut digits = text.bytes().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let is_lost =
        (number == 0.0 || number.is_infinite()) && digits.any(|d| matches!(d, b'1'..=b'9'));
    (!is_lost && !number.is_nan()).then_some(number)
}

/// A score as Redis prints it, which is C's `%.17g`.
pub(crate) fn double_text(number: f64) -> String {
    const DIGITS: i32 = 17;
    if !number.is_finite() {
        return number.to_string().to_lowercase();
    }
    // Most scores are small whole numbers, whose shortest text is exact and quick to find.
    if number.fract() == 0.0 && number.abs() < 1e15 {
        return number.to_string();
    }
    let scientific = format!("{number:.*e}", DIGITS as usize - 1);
    let (digits, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("the exponent is an integer");
    if (-4..DIGITS).contains(&exponent) {
        trim_fraction(&format!("{number:.*}", (DIGITS - 1 - exponent) as usize)).to_owned()
    } else {
        format!("{}e{exponent:+03}", trim_fraction(digits))
    }
}

/// A decimal without the zeros that end its fraction.
pub(super) fn trim_fraction(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

/// The 80-bit `long double` in which Redis adds on x86-64, so that the last digits agree too.
#[derive(Clone, Copy)]
pub(crate) struct Float(X87DoubleExtended);

impl Float {
    pub fn parse(text: &[u8]) -> Outcome<Float> {
        parse_float(text).map(Float).ok_or(Failure::new("ERR value is not a valid float"))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The sum, rounded to 17 places and printed without an exponent or trailing zeros.
    pub fn sum_text(self, other: Float) -> Outcome<String> {
        let sum = (self.0 + other.0).value;
        if !sum.is_finite() {
            return Err(Failure::new("ERR increment would produce NaN or Infinity"));
        }
        let bits = sum.to_bits();
        let significand = bits & u128::from(u64::MAX);
        let fraction_bits = 16383 + 63 - ((bits >> 64) as i32 & 0x7fff);
        if fraction_bits <= 0 {
            // A whole number. With this much room the library prints every digit.
            return Ok(format!("{sum:FLOAT_BYTES$.FLOAT_BYTES$}"));
        }
        let unit = 10u128.pow(PLACES as u32);
        // The product is below 2^121, so any longer shift gives zero as well.
        let scaled = shift_to_nearest_even(significand * unit, fraction_bits.min(127));
        let sign = if sum.is_negative() && scaled != 0 { "-" } else { "" };
        let text = format!("{sign}{}.{:0PLACES$}", scaled / unit, scaled % unit);
        Ok(trim_fraction(&text).to_owned())
    }
}

fn parse_float(text: &[u8]) -> Option<X87DoubleExtended> {
    if text.len() > FLOAT_BYTES {
        return None;
    }
    let text = str::from_utf8(text).ok()?;
    // The standard library's grammar is C's for decimals; the float library's is looser.
    let rough: f64 = text.parse().ok()?;
    if !text.contains(|c: char| c.is_ascii_digit()) {
        return rough.is_infinite().then_some(X87DoubleExtended::INFINITY);
    }
    let parsed = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
    let vanished = parsed.value.is_zero() && parsed.status != Status::OK;
    (parsed.value.is_finite() && !vanished).then_some(parsed.value)
}

fn shift_to_nearest_even(number: u128, bits: i32) -> u128 {
    let odd = (number >> bits) & 1;
    (number + (1 << (bits - 1)) - 1 + odd) >> bits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(a: &str, b: &str) -> Option<String> {
        Float::parse(a.as_bytes()).ok()?.sum_text(Float::parse(b.as_bytes()).ok()?).ok()
    }

    #[test]
    fn integers_have_one_spelling() {
        for number in [0, 7, -7, i64::MAX, i64::MIN] {
            assert_eq!(parse_integer(number.to_string().as_bytes()), Some(number));
        }
        for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808"] {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn sums_print_as_in_redis() {
        for (a, b, expected) in [
            ("0.1", "0.2", "0.3"),
            ("10.50", "0.1", "10.6"),
            ("5.0e3", "2.0E2", "5200"),
            ("1", "-1", "0"),
            ("-1e-30", "0", "0"),
            ("-.5", "+0.", "-0.5"),
            ("1e20", "0", "100000000000000000000"),
            ("-1e30", "0", "-1000000000000000000024696061952"),
        ] {
            assert_eq!(sum(a, b).as_deref(), Some(expected), "{a} + {b}");
        }
    }

    #[test]
    fn doubles_print_as_in_redis() {
        for (text, expected) in [
            ("-0", "-0"),
            ("+Infinity", "inf"),
            ("-inf", "-inf"),
            ("100", "100"),
            ("2.50", "2.5"),
            ("0.1", "0.10000000000000001"),
            ("1e16", "10000000000000000"),
            ("1e17", "1e+17"),
            ("0.0001", "0.0001"),
            ("-0.00001", "-1.0000000000000001e-05"),
            ("5e-324", "4.9406564584124654e-324"),
        ] {
            assert_eq!(parse_double(text.as_bytes()).map(double_text).as_deref(), Some(expected));
        }
        for text in ["", " 1", "1 ", "1e", "nan", "1e309", "1e-400", "(1"] {
            assert_eq!(parse_double(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn bad_floats_are_refused() {
        let huge = "1e99999999999999999999";
        for text in ["", " 1", "1 ", "1e", ".", "nan", "inf", "1e5000", "1e-5000", huge] {
            assert_eq!(sum(text, "0"), None, "{text}");
        }
        assert_eq!(sum("1e4932", "1e4932"), None);
    }
}
