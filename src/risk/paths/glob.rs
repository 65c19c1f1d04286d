//! Compares paths that may both hold wildcards: `?` and `*` within a name, and the name `**` for any number of names.

pub const ANY_DEPTH: &str = "**";

/// Whether some path matches both.
pub fn overlaps(one: &[String], other: &[String]) -> bool {
    meet(
        one,
        other,
        |name| name == ANY_DEPTH,
        true,
        |one, other| {
            meet(one.as_bytes(), other.as_bytes(), |c| *c == b'*', true, |a, b| a == b || *a == b'?' || *b == b'?')
        },
    )
}

/// Whether every path that matches `path` matches `rule`. It may wrongly say no, and never wrongly says yes.
pub fn covers(rule: &[String], path: &[String]) -> bool {
    // Most rules fail here, before anything is allocated.
    if rule.iter().any(|name| !name.contains(['*', '?']) && !path.contains(name)) {
        return false;
    }
    meet(
        rule,
        path,
        |name| name == ANY_DEPTH,
        false,
        |rule, name| meet(rule.as_bytes(), name.as_bytes(), |c| *c == b'*', false, |a, b| a == b || *a == b'?'),
    )
}

/// Walks both in step, in time bounded by the product of their lengths. A star on the left swallows anything. One on
/// the right does so if `mutual`, and otherwise has to be swallowed.
fn meet<T>(left: &[T], right: &[T], is_star: impl Fn(&T) -> bool, mutual: bool, same: impl Fn(&T, &T) -> bool) -> bool {
    let head = left.iter().zip(right).take_while(|(a, b)| !is_star(a) && !is_star(b));
    let Some(shared) = head.map(|(a, b)| same(a, b).then_some(1)).sum::<Option<usize>>() else { return false };
    let (left, right) = (&left[shared..], &right[shared..]);
    // `reached[j]`: the left so far can be matched with the first `j` of the right.
    let mut reached = vec![false; right.len() + 1];
    reached[0] = true;
    for a in left.iter().map(Some).chain([None]) {
        let swallows = a.is_some_and(&is_star);
        for (j, b) in right.iter().enumerate() {
            reached[j + 1] |= reached[j] && (swallows || mutual && is_star(b));
        }
        let Some(a) = a.filter(|_| !swallows) else { continue };
        for j in (0..=right.len()).rev() {
            let swallowed = reached[j] && mutual && right.get(j).is_some_and(&is_star);
            reached[j] = swallowed || j > 0 && reached[j - 1] && !is_star(&right[j - 1]) && same(a, &right[j - 1]);
        }
    }
    reached[right.len()]
}

/// `a{b,c}` as `ab` and `ac`. Braces beyond `limit` results stay as they are.
pub fn expand_braces(text: &str, limit: usize) -> Vec<String> {
    let (mut done, mut open) = (Vec::new(), vec![text.to_owned()]);
    while let Some(text) = open.pop() {
        let group = text.split_once('}').and_then(|(head, after)| Some((head.rsplit_once('{')?, after)));
        let fits =
            |choices: &str| choices.contains(',') && done.len() + open.len() + choices.split(',').count() <= limit;
        match group.filter(|((_, choices), _)| fits(choices)) {
            Some(((before, choices), after)) => {
                open.extend(choices.split(',').map(|choice| format!("{before}{choice}{after}")));
            }
            None => done.push(text),
        }
    }
    done
}

/// The names in a path as the rules write it. The first is its root: `/`, `~` or a drive.
pub fn names(path: &str) -> Vec<String> {
    let root = path.starts_with('/').then_some("/");
    root.into_iter().chain(path.split('/').filter(|name| !name.is_empty())).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(alphabet: &str, longest: usize) -> Vec<String> {
        let mut all = vec![String::new()];
        for _ in 0..longest {
            let longer = all.iter().flat_map(|word| alphabet.chars().map(move |c| format!("{c}{word}")));
            all = longer.chain([String::new()]).collect();
        }
        all
    }

    #[test]
    fn every_short_pair_of_patterns_agrees_with_a_regex() {
        let files = words("ab", 5);
        let matched = |pattern: String| {
            let regex = regex_lite::Regex::new(&format!("^{}$", pattern.replace('?', ".").replace('*', ".*"))).unwrap();
            ([pattern], files.iter().map(|file| regex.is_match(file)).collect::<Vec<_>>())
        };
        let patterns: Vec<_> = words("ab?*", 3).into_iter().filter(|word| word != ANY_DEPTH).map(matched).collect();
        for (rule, by_rule) in &patterns {
            for (path, by_path) in &patterns {
                let both = || by_rule.iter().zip(by_path);
                assert_eq!(overlaps(rule, path), both().any(|(a, b)| *a && *b), "{rule:?} {path:?}");
                assert!(!covers(rule, path) || both().all(|(a, b)| *a || !*b), "{rule:?} {path:?}");
            }
            assert!(covers(rule, rule));
        }
    }
}
