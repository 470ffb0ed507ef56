//! A tensor's first elements, as TensorFlow writes them in messages and in `print_tensor`.

use std::fmt::Write as _;

use super::cast::Castable;
use super::{ByteString, DType, DTypes, Tensor, with_castable};

#[doc(hidden)]
impl Tensor {
    /// At most `limit` elements. Each row of a higher rank is in brackets, and what is cut short ends in `...`.
    pub fn summary(&self, limit: usize) -> String {
        if DTypes::COMPLEX.contains(self.dtype()) && !self.is_empty() {
            return "?".to_owned();
        }
        let (shown, mut text) = (limit.min(self.len()), String::new());
        let rows = self.shape().get(1..).unwrap_or_default();
        // How many bracketed lists begin at an element, which is also how many end before it.
        let boundaries =
            |index: usize| (0..rows.len()).filter(|&axis| index.is_multiple_of(rows[axis..].iter().product())).count();
        for index in 0..shown {
            let opening = boundaries(index);
            text.push_str(&if opening == 0 && index > 0 { " ".to_owned() } else { "[".repeat(opening) });
            self.push_element(&mut text, index);
            text.push_str(&"]".repeat(boundaries(index + 1)));
        }
        if shown < self.len() {
            let unclosed = rows.len() - boundaries(shown);
            text.push_str(if unclosed > 0 && unclosed == rows.len() { "..." } else { "" });
            text.push_str(&"]".repeat(unclosed));
            text.push_str("...");
        }
        text
    }

    pub fn push_element(&self, text: &mut String, index: usize) {
        let _ = match self.dtype() {
            DType::String => self.values::<ByteString>()[index].iter().try_for_each(|&byte| match byte {
                b'\n' | b'\r' | b'\t' | b' '..=b'~' => write!(text, "{}", byte.escape_ascii()),
                _ => write!(text, "\\{byte:03o}"),
            }),
            DType::F64 => text.write_str(&shortest::<f64>(self.values::<f64>()[index], [15, 17])),
            dtype => with_castable!(dtype.stored_as(), T => {
                let element = self.values::<T>()[index];
                match dtype {
                    DType::Bool => write!(text, "{}", element.cast::<u8>()),
                    _ if DTypes::FLOATS.contains(dtype) => text.write_str(&shortest::<f32>(element.cast(), [6, 9])),
                    _ => write!(text, "{element}"),
                }
            }, else write!(text, "<{dtype}>")),
        };
    }
}

/// Formats a float with `few` digits if they read back exactly, and otherwise with `enough`.
fn shortest<T: Castable + PartialEq + std::str::FromStr>(value: T, [few, enough]: [usize; 2]) -> String {
    let short = general(value.cast(), few);
    if short.parse().is_ok_and(|read: T| read == value) { short } else { general(value.cast(), enough) }
}

/// C's `%.*g`.
pub fn general(value: f64, digits: usize) -> String {
    let scientific = exponential(value, digits.max(1) - 1);
    let Some((mantissa, exponent)) = scientific.split_once('e') else { return scientific };
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    match exponent.parse::<i64>() {
        Ok(power) if (-4..digits.max(1) as i64).contains(&power) => {
            trimmed(&fixed(value, (digits.max(1) as i64 - 1 - power) as usize))
        }
        _ => format!("{}e{exponent}", trimmed(mantissa)),
    }
}

/// C's `%.*e`.
pub fn exponential(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$e}").to_lowercase();
    match text.split_once('e').and_then(|(mantissa, exponent)| Some((mantissa, exponent.parse::<i32>().ok()?))) {
        Some((mantissa, exponent)) => format!("{mantissa}e{exponent:+03}"),
        None => text,
    }
}

/// C's `%.*f`.
pub fn fixed(value: f64, decimals: usize) -> String {
    format!("{value:.decimals$}").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_bracketed_and_cut_as_tensorflow_does() {
        let summary = |shape: &[usize]| Tensor::new(shape, &[1, 2, 3, 4][..shape.iter().product()]).unwrap().summary(3);
        assert_eq!(summary(&[]), "1");
        assert_eq!(summary(&[0]), "");
        assert_eq!(summary(&[3]), "1 2 3");
        assert_eq!(summary(&[4]), "1 2 3...");
        assert_eq!(summary(&[2, 2]), "[1 2][3...]...");
        assert_eq!(summary(&[4, 1]), "[1][2][3]...");
        assert_eq!(summary(&[2, 1, 2]), "[[1 2]][[3...]]...");
    }

    #[test]
    fn floats_have_the_digits_that_they_need() {
        let values = [0.1, 1e10, 1.0 / 3.0, f32::NAN, -0.0, 100000.0, 1e-5, f32::NEG_INFINITY];
        assert_eq!(Tensor::new(&[8], &values).unwrap().summary(8), "0.1 1e+10 0.333333343 nan -0 100000 1e-05 -inf");
    }
}
