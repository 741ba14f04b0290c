//! Label and field selectors.

/// `value_of` looks a label or a field up.
pub fn matches<'a>(selector: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
    let mut in_set = false;
    let ends_requirement = move |character| {
        in_set = character == '(' || in_set && character != ')';
        character == ',' && !in_set
    };
    let is_among = |key: &str, values: &str| {
        let mut values = values.trim_matches(['=', '(', ')', ' ']).split(',');
        values.any(|value| value_of(key.trim()) == Some(value.trim()))
    };
    selector.split(ends_requirement).filter(|requirement| !requirement.is_empty()).all(|requirement| {
        let split = |operators: [&str; 2]| operators.into_iter().find_map(|operator| requirement.split_once(operator));
        match (split(["!=", " notin "]), split(["=", " in "]), requirement.strip_prefix('!')) {
            (Some((key, values)), ..) => !is_among(key, values),
            (_, Some((key, values)), _) => is_among(key, values),
            (.., Some(key)) => value_of(key).is_none(),
            _ => value_of(requirement).is_some(),
        }
    })
}
