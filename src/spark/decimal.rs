//! Exact arithmetic on the digits of decimals. `None` means an overflow.

use arrow::datatypes::i256;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};

use super::types::MOST_DIGITS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rounding {
    HalfUp,
    HalfEven,
    Ceiling,
    Floor,
    TowardsZero,
}

pub(crate) fn wide(digits: i128) -> i256 {
    i256::from_i128(digits)
}

pub(crate) fn power_of_ten(exponent: i32) -> Option<i256> {
    let exponent = exponent.try_into().ok()?;
    10_i128.checked_pow(exponent).map(wide).or_else(|| wide(10).checked_pow(exponent))
}

pub(crate) fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i256> {
    let quotient = match (dividend.to_i128(), divisor.to_i128()) {
        (Some(dividend), Some(divisor)) => wide(dividend.checked_div(divisor)?),
        _ => dividend.checked_div(divisor)?,
    };
    let rest = (dividend - quotient * divisor).wrapping_abs();
    let (half, sign) = (rest.cmp(&(divisor.wrapping_abs() - rest)), dividend.signum() * divisor.signum());
    let goes_on = match rounding {
        Rounding::HalfUp => half.is_ge(),
        Rounding::HalfEven => half.is_gt() || (half.is_eq() && quotient & i256::ONE == i256::ONE),
        Rounding::Ceiling => rest != i256::ZERO && sign.is_positive(),
        Rounding::Floor => rest != i256::ZERO && sign.is_negative(),
        Rounding::TowardsZero => false,
    };
    Some(if goes_on { quotient + sign } else { quotient })
}

/// The same number with `more` digits after its point, or fewer if that is negative.
pub(crate) fn shift(digits: i256, more: i32, rounding: Rounding) -> Option<i256> {
    match more {
        _ if more == 0 || digits == i256::ZERO => Some(digits),
        1.. => digits.checked_mul(power_of_ten(more)?),
        _ => divide(digits, power_of_ten(more.saturating_neg().min(2 * MOST_DIGITS))?, rounding),
    }
}

pub(crate) fn rescale(digits: i128, from: i32, to: i32) -> Option<i128> {
    shift(wide(digits), to - from, Rounding::HalfUp)?.to_i128()
}

pub(crate) fn text(digits: i128, scale: i32) -> String {
    let (sign, scale) = (if digits < 0 { "-" } else { "" }, scale as usize);
    let text = format!("{:0width$}", digits.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = text.split_at(text.len() - scale);
    if scale == 0 { format!("{sign}{whole}") } else { format!("{sign}{whole}.{fraction}") }
}

pub(crate) fn to_double(digits: i128, scale: i32) -> f64 {
    // Up to these sizes both numbers are exact, so the quotient is rounded only once.
    match digits.unsigned_abs() < 1 << 53 && scale <= 22 {
        true => digits as f64 / 10_i128.pow(scale as u32) as f64,
        false => text(digits, scale).parse().unwrap_or(f64::NAN),
    }
}

/// A number as Java reads it into a decimal.
pub(crate) fn parse(text: &str) -> Option<BigDecimal> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let is_plain = unsigned.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    // A huge exponent would be written out in full when the number is rounded.
    (is_plain && exponent.parse::<i16>().is_ok()).then(|| text.parse().ok())?
}

/// By way of its shortest text, so that 1.1 stays 1.1. `None` if it is not finite.
pub(crate) fn of_double(value: f64) -> Option<BigDecimal> {
    parse(&format!("{value:e}"))
}

pub(crate) fn digits_at(number: &BigDecimal, scale: i32) -> Option<i128> {
    number.with_scale_round(scale.into(), RoundingMode::HalfUp).into_bigint_and_exponent().0.to_i128()
}

/// Java gives a decimal below 0.000001 an exponent.
pub(crate) fn java_text(digits: i128, scale: i32) -> String {
    let places = digits.unsigned_abs().to_string().len() as i32 - 1;
    match places - scale {
        exponent @ ..-6 => format!("{}E{exponent}", text(digits, places)),
        _ => text(digits, scale),
    }
}
