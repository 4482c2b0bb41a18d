//! Names in which `*` stands for any text.

/// Whether `name` is `parts` in order, with any text between each two.
pub fn matches_with_wildcards<'a>(
    mut parts: impl DoubleEndedIterator<Item = &'a str>,
    name: &str,
) -> bool {
    let start = parts.next().unwrap_or_default();
    let Some(end) = parts.next_back() else {
        return start == name;
    };
    let between = name
        .strip_prefix(start)
        .and_then(|rest| rest.strip_suffix(end));
    between
        .and_then(|between| parts.try_fold(between, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_any_text_and_nothing_else_does() {
        let matches =
            |(wanted, name): (&str, &str)| matches_with_wildcards(wanted.split('*'), name);
        let matching = [
            ("a.b", "a.b"),
            ("*", ""),
            ("a*", "a"),
            ("*.dlq", "x.dlq"),
            ("a*b*c", "a-b-b-c"),
            ("**", "x"),
        ];
        assert_eq!(matching.map(matches), [true; 6]);
        let others = [
            ("a.b", "a-b"),
            ("a", "ab"),
            ("a*a", "a"),
            ("a*b*c", "ac"),
            ("*b*a*", "ab"),
        ];
        assert_eq!(others.map(matches), [false; 5]);
    }
}
