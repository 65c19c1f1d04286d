//! Reads `places.txt`, whose head gives the format.

use std::sync::LazyLock;

use super::location::Location;
use super::{Use, glob};
use crate::risk::Level;

const MAX_PATHS_IN_A_LINE: usize = 1000;

pub static PLACES: LazyLock<Vec<Group>> =
    LazyLock::new(|| parse(include_str!("places.txt")).unwrap_or_else(|cause| panic!("places.txt: {cause}")));

pub struct Group {
    pub level: Level,
    /// With `{}` for the path.
    pub reason: &'static str,
    uses: Vec<Use>,
    paths: Vec<Vec<String>>,
    exceptions: Vec<Vec<String>>,
}

/// The highest group that holds it.
pub fn find(how: Use, location: &Location) -> Option<&'static Group> {
    PLACES.iter().find(|group| group.uses.contains(&how) && group.holds(how, location))
}

impl Group {
    fn holds(&self, how: Use, location: &Location) -> bool {
        let surely = |rules: &[Vec<String>]| rules.iter().any(|rule| glob::covers(rule, &location.names));
        let perhaps = |rules: &[Vec<String>]| rules.iter().any(|rule| glob::overlaps(rule, &location.names));
        match self.level {
            Level::Critical if how != Use::Mention => perhaps(&self.paths) && !surely(&self.exceptions),
            Level::Critical | Level::High => surely(&self.paths) && !surely(&self.exceptions),
            Level::Medium | Level::Low => {
                (location.certain || how == Use::Look) && surely(&self.paths) && !perhaps(&self.exceptions)
            }
        }
    }
}

fn parse(text: &'static str) -> Result<Vec<Group>, String> {
    let mut groups: Vec<Group> = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some((head, reason)) = line.strip_prefix('[').and_then(|line| line.split_once("] ")) {
            let mut words = head.split_whitespace();
            let level = words.next().unwrap_or_default().parse()?;
            let uses = words.map(str::parse).collect::<Result<_, _>>()?;
            groups.push(Group { level, reason, uses, paths: Vec::new(), exceptions: Vec::new() });
            continue;
        }
        let group = groups.last_mut().ok_or("expected [level use…] and a reason")?;
        let list = if line.starts_with('!') { &mut group.exceptions } else { &mut group.paths };
        for path in glob::expand_braces(line.trim_start_matches('!'), MAX_PATHS_IN_A_LINE) {
            if path.contains(|c: char| c.is_uppercase() || "{}\\".contains(c)) {
                return Err(format!("{path} has a capital, a backslash or a stray brace"));
            }
            list.push(glob::names(&path));
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.level));
    Ok(groups)
}
