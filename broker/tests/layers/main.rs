//! Holds the source to the layers of docs/architecture.md: imports point down, and never in a circle.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use imports::{Crate, Module};

/// From the top. Those in one row do not know each other.
const LAYERS: [&[&str]; 11] = [
    &["cli"],
    &["server"],
    &["frontends"],
    &["admin"],
    &["session"],
    &["engine"],
    &["store", "cluster"],
    &["queue", "routing"],
    &["catalog"],
    &["memory", "seams"],
    &["protocol"],
];

/// The layers that are crates of their own. The others are the modules of `broker/src`.
const CRATES: [(&str, &str); 8] = [
    ("store", "store/src"),
    ("cluster", "../cluster/src"),
    ("queue", "queue/src"),
    ("routing", "routing/src"),
    ("catalog", "../cluster/catalog/src"),
    ("memory", "memory/src"),
    ("seams", "../cluster/seams/src"),
    ("protocol", "../protocol/src"),
];

fn depth(layer: &str) -> usize {
    let row = LAYERS.iter().position(|row| row.contains(&layer));
    row.unwrap_or_else(|| panic!("{layer} is in no layer"))
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let mut upward = BTreeSet::new();
    for (module, used) in Crate::read(Path::new("src")).uses() {
        for other in used
            .iter()
            .filter(|other| !module.is_empty() && !other.is_empty())
        {
            if depth(&other[0]) < depth(&module[0]) {
                upward.insert(format!("{} uses {}", module.join("::"), other.join("::")));
            }
        }
    }
    for (layer, folder) in CRATES {
        let source = Crate::read(Path::new(folder));
        for other in source
            .roots()
            .filter_map(|(_, root)| root.strip_prefix("postern_"))
        {
            if depth(other) <= depth(layer) {
                upward.insert(format!("{layer} uses {other}"));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn no_file_uses_one_that_uses_it() {
    let mut circles = Vec::new();
    for (name, folder) in CRATES.into_iter().chain([("postern", "src")]) {
        let uses = Crate::read(Path::new(folder)).uses();
        let found: BTreeSet<_> = uses
            .keys()
            .filter_map(|module| shortest_circle(&uses, module))
            .collect();
        for circle in found {
            let steps: Vec<_> = circle
                .iter()
                .map(|module| format!("{name}/{}", module.join("/")))
                .collect();
            circles.push(steps.join(" > "));
        }
    }
    assert!(circles.is_empty(), "{circles:#?}");
}

/// It starts at its least module, so that each circle has one form.
fn shortest_circle(
    uses: &BTreeMap<Module, BTreeSet<Module>>,
    start: &Module,
) -> Option<Vec<Module>> {
    let mut paths = std::collections::VecDeque::from([vec![start.clone()]]);
    let mut seen = BTreeSet::new();
    while let Some(mut path) = paths.pop_front() {
        let next = &uses[path.last()?];
        if next.contains(start) {
            let least = (0..path.len()).min_by_key(|index| &path[*index])?;
            path.rotate_left(least);
            return Some(path);
        }
        for module in next.iter().filter(|module| seen.insert(*module)) {
            paths.push_back([&path[..], std::slice::from_ref(module)].concat());
        }
    }
    None
}
