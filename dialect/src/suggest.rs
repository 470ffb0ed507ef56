//! Near names, for errors about one that does not exist.

/// The known names that are closest to `unknown`, if any are close.
fn nearest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    const MAX_NAME_LEN: usize = 200;
    if unknown.len() > MAX_NAME_LEN {
        return Vec::new();
    }
    let lowercase = unknown.to_lowercase();
    let allowed = (last_part(unknown).len() / 3).clamp(1, 3);
    let of_similar_length = known.into_iter().filter(|name| name.len().abs_diff(unknown.len()) <= allowed);
    let distance = |name: &'a str| (strsim::osa_distance(&lowercase, &name.to_lowercase()), name);
    let mut near: Vec<_> = of_similar_length.map(distance).filter(|found| found.0 <= allowed).collect();
    near.sort_unstable();
    near.dedup();
    near.iter().take_while(|found| found.0 == near[0].0).map(|found| found.1).collect()
}

fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// `; did you mean 'a' or 'b'?`, or nothing if no known name is close.
pub fn hint<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = nearest(unknown, known).iter().take(3).map(|name| format!("'{name}'")).collect();
    if names.is_empty() { String::new() } else { format!("; did you mean {}?", names.join(" or ")) }
}

/// The name that `unknown` is a misspelling of, if that is certain enough to change a file.
///
/// Names that are very short, or that differ in their numbers, are usually meant to differ.
pub fn correction<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MIN_NAME_LEN: usize = 3;
    let [only] = nearest(unknown, known)[..] else { return None };
    let digits = |name: &str| name.chars().filter(char::is_ascii_digit).collect::<String>();
    let is_long_enough = last_part(only).len() >= MIN_NAME_LEN;
    (only != unknown && is_long_enough && digits(only) == digits(unknown)).then_some(only)
}

#[test]
fn only_a_certain_name_is_a_correction() {
    let known = ["total", "c1", "x", "left", "lift", "tf.AddV2"];
    assert_eq!(correction("totl", known), Some("total"));
    assert_eq!(correction("tf.addv2", known), Some("tf.AddV2"));
    for unknown in ["c2", "y", "loft", "tf.AddV3", "total"] {
        assert_eq!(correction(unknown, known), None, "{unknown}");
    }
}
