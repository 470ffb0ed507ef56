//! `--expect`: comparing results with a file.

use std::path::PathBuf;

use chainrt::npy::Contents;
use chainrt::num_complex::Complex;
use chainrt::{ByteString, DType, DTypes, Element, Tensor};

use super::inputs::read_arrays;
use super::{Failure, Outcome, note};

#[derive(clap::Args)]
pub struct Comparison {
    /// Compare the results with an .npz or .npy file, and fail if they differ
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// Relative tolerance of --expect: a float may differ from the expected one by atol + rtol * |expected|
    #[arg(long, default_value_t = 1e-4, value_name = "X", value_parser = parse_tolerance, requires = "expect")]
    rtol: f64,
    /// Absolute tolerance of --expect: a float may differ from the expected one by atol + rtol * |expected|
    #[arg(long, default_value_t = 1e-5, value_name = "X", value_parser = parse_tolerance, requires = "expect")]
    atol: f64,
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&tolerance: &f64| tolerance >= 0.0).ok_or("expected a number that is not negative")
}

impl Comparison {
    pub(super) fn is_wanted(&self) -> bool {
        self.expect.is_some()
    }

    /// The arrays of the file that `--expect` names, if it names one.
    pub(super) fn read(&self) -> Outcome<Vec<(String, Tensor)>> {
        let Some(path) = &self.expect else { return Ok(Vec::new()) };
        match read_arrays(path)? {
            Contents::Array(tensor) => Ok(vec![("arr_0".to_owned(), tensor)]),
            Contents::Archive(arrays) if arrays.is_empty() => {
                Err(Failure::Input(format!("{} has no arrays", path.display())))
            }
            Contents::Archive(arrays) => Ok(arrays),
        }
    }

    /// Every expected array must match the result of its name or position. A result may go without one.
    pub(super) fn check(&self, expected: &[(String, Tensor)], results: &[(&str, &Tensor)]) -> Outcome {
        let Some(path) = &self.expect else { return Ok(()) };
        let mut has_failed = false;
        for (key, wanted) in expected {
            let by_position = || results.get(key.strip_prefix("arr_")?.parse::<usize>().ok()?);
            let difference = match results.iter().find(|result| result.0 == key).or_else(by_position) {
                Some((_, found)) => self.difference(found, wanted)?,
                None => Some(format!(
                    "there is no such result among {:?}",
                    results.iter().map(|result| result.0).collect::<Vec<_>>()
                )),
            };
            if let Some(difference) = difference {
                note(format_args!("error: '{}' does not match {}: {difference}", key.escape_debug(), path.display()));
                has_failed = true;
            }
        }
        if has_failed {
            return Err(Failure::Reported);
        }
        note(format_args!(
            "{} of {} results compared with {}: all match",
            expected.len(),
            results.len(),
            path.display()
        ));
        Ok(())
    }

    fn difference(&self, found: &Tensor, wanted: &Tensor) -> Outcome<Option<String>> {
        if (found.dtype(), found.shape()) != (wanted.dtype(), wanted.shape()) {
            return Ok(Some(format!(
                "it is {}{:?}, but {}{:?} is expected",
                found.dtype(),
                found.shape(),
                wanted.dtype(),
                wanted.shape()
            )));
        }
        let is_close = |found: f64, wanted: f64| {
            found == wanted
                || (found.is_nan() && wanted.is_nan())
                || (wanted.is_finite() && (found - wanted).abs() <= self.atol + self.rtol * wanted.abs())
        };
        match found.dtype() {
            DType::String => mismatches::<ByteString>(found, wanted, |a, b| a == b),
            DType::U64 => mismatches::<u64>(found, wanted, |a, b| a == b),
            dtype if DTypes::FLOATS.contains(dtype) => mismatches(found, wanted, |&a, &b| is_close(a, b)),
            dtype if DTypes::COMPLEX.contains(dtype) => {
                mismatches::<Complex<f64>>(found, wanted, |a, b| is_close(a.re, b.re) && is_close(a.im, b.im))
            }
            _ => mismatches::<i64>(found, wanted, |a, b| a == b),
        }
    }
}

/// Compares the two as `T`, and describes the first element that differs.
fn mismatches<T: Element + std::fmt::Debug>(
    found: &Tensor,
    wanted: &Tensor,
    agree: impl Fn(&T, &T) -> bool,
) -> Outcome<Option<String>> {
    let (found, wanted) = (found.cast(T::DTYPE)?, wanted.cast(T::DTYPE)?);
    let pairs = found.as_slice::<T>().into_iter().flatten().zip(wanted.as_slice::<T>().into_iter().flatten());
    let mut differing = pairs.enumerate().filter(|(_, (a, b))| !agree(a, b));
    Ok(differing.next().map(|(mut flat, (a, b))| {
        let mut index = found.shape().to_vec();
        for size in index.iter_mut().rev() {
            (*size, flat) = (flat % *size, flat / *size);
        }
        format!(
            "{} of {} elements differ; at {index:?} it is {a:?}, but {b:?} is expected",
            1 + differing.count(),
            found.len()
        )
    }))
}
