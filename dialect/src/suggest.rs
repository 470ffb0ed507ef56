//! Near names, for errors about one that does not exist.

/// `; did you mean 'a' or 'b'?`, or nothing if no known name is close.
pub fn hint<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_NAME_LEN: usize = 200;
    if unknown.len() > MAX_NAME_LEN {
        return String::new();
    }
    let last_part = unknown.rsplit('.').next().unwrap_or(unknown);
    let (lowercase, allowed) = (unknown.to_lowercase(), (last_part.len() / 3).clamp(1, 3));
    let distance = |name: &'a str| (strsim::osa_distance(&lowercase, &name.to_lowercase()), name);
    let mut near: Vec<_> = known.into_iter().map(distance).filter(|found| found.0 <= allowed).collect();
    near.sort_unstable();
    let names: Vec<_> =
        near.iter().take_while(|found| found.0 == near[0].0).take(3).map(|found| format!("'{}'", found.1)).collect();
    if names.is_empty() { String::new() } else { format!("; did you mean {}?", names.join(" or ")) }
}
