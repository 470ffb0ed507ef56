//! Numbers as spreadsheets write them, with either decimal mark and with thousands in groups.

use std::borrow::Cow;

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

impl DecimalMark {
    /// The mark that a text shows, by being a number with that one alone.
    pub(super) fn shown_by(text: &str) -> Option<Self> {
        let reads = |mark: &Self| mark.plain(text).is_some_and(|plain| plain.parse::<f64>().is_ok());
        match [Self::Point, Self::Comma].map(|mark| Some(mark).filter(reads)) {
            [only, None] | [None, only] => only,
            _ => None,
        }
    }

    /// The number without groups and with a point, or `None` if its groups are not of three digits.
    pub(super) fn plain(self, text: &str) -> Option<Cow<'_, str>> {
        if self == Self::Point && text.bytes().all(|byte| byte.is_ascii_graphic() && !b",'".contains(&byte)) {
            return Some(text.into());
        }
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let text = text.replace('\u{2212}', "-");
        let (whole, fraction) = text.split_once(mark).map_or((&*text, None), |(whole, rest)| (whole, Some(rest)));
        let groups: Vec<&str> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'']).collect();
        let first = groups[0].trim_start_matches(['-', '+']);
        let is_group = |group: &&str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        let is_grouped = (1..=3).contains(&first.len()) && !first.starts_with('0') && groups[1..].iter().all(is_group);
        let fraction = fraction.map(|digits| format!(".{digits}")).unwrap_or_default();
        (groups.len() == 1 || is_grouped).then(|| (groups.concat() + &fraction).into())
    }
}

#[test]
fn only_a_number_with_one_reading_shows_the_mark() {
    use DecimalMark::{Comma, Point};
    let shown = ["1.5", "0.125", "1,234.5", "1,5", "-0,125", "1.234.567", "1.234", "1,234", "12", "a,b"];
    let expected =
        [Some(Point), Some(Point), Some(Point), Some(Comma), Some(Comma), Some(Comma), None, None, None, None];
    assert_eq!(shown.map(DecimalMark::shown_by), expected);
    assert_eq!(Comma.plain("\u{2212}1\u{a0}234,5e3").unwrap(), "-1234.5e3");
}
