//! Reads a crate's source, and works out which module uses which.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemMod, ItemUse, UseTree, Visibility};

/// A path from the crate's root, such as `["engine", "queue"]`.
pub type Module = Vec<String>;

/// What one file says. Code for tests is left out.
#[derive(Default)]
struct Source {
    children: BTreeSet<String>,
    defined: BTreeSet<String>,
    /// Each name that a `use` brings in, and its path.
    imported: BTreeMap<String, Vec<String>>,
    globs: Vec<Vec<String>>,
    /// The paths that its own code needs. To pass a name on is not to use it.
    used: Vec<Vec<String>>,
}

pub struct Crate(BTreeMap<Module, Source>);

impl Crate {
    pub fn read(folder: &Path) -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.add(folder, Vec::new());
        modules
    }

    fn add(&mut self, root: &Path, module: Module) {
        let stem = root.join(module.join("/"));
        let candidates = [
            stem.join("lib.rs"),
            stem.join("mod.rs"),
            stem.with_extension("rs"),
        ];
        let file = candidates.iter().find(|file| file.is_file()).unwrap();
        let mut source = Source::default();
        source.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
        for child in &source.children {
            self.add(root, [&module[..], std::slice::from_ref(child)].concat());
        }
        self.0.insert(module, source);
    }

    /// For each module, the other modules that define what it uses.
    pub fn uses(&self) -> BTreeMap<Module, BTreeSet<Module>> {
        let mut uses = BTreeMap::new();
        for (module, source) in &self.0 {
            let homes = source
                .used
                .iter()
                .filter_map(|path| self.home_of(module, path));
            uses.insert(
                module.clone(),
                homes.filter(|home| home != module).collect(),
            );
        }
        uses
    }

    /// For each module, the first segments of the paths that it uses. These include the other crates.
    pub fn roots(&self) -> impl Iterator<Item = (&Module, &str)> {
        self.0.iter().flat_map(|(module, source)| {
            let paths = source.used.iter().chain(source.imported.values());
            paths.map(move |path| (module, path[0].as_str()))
        })
    }

    /// Follows re-exports. `None` if the path leads out of the crate.
    fn home_of(&self, from: &[String], path: &[String]) -> Option<Module> {
        let source = &self.0[from];
        let Some((name, rest)) = path.split_first() else {
            return Some(from.to_vec());
        };
        match name.as_str() {
            "crate" => self.home_of(&[], rest),
            "self" => self.home_of(from, rest),
            "super" => self.home_of(from.split_last()?.1, rest),
            _ if source.children.contains(name) => {
                self.home_of(&[from, std::slice::from_ref(name)].concat(), rest)
            }
            _ if source.defined.contains(name) => Some(from.to_vec()),
            _ => match source.imported.get(name) {
                Some(target) if target[0] == *name => None,
                Some(target) => self.home_of(from, &[target, rest].concat()),
                None => {
                    let own = source
                        .globs
                        .iter()
                        .filter(|glob| source.children.contains(&glob[0]));
                    own.into_iter()
                        .find_map(|glob| self.home_of(from, &[glob, path].concat()))
                }
            },
        }
    }
}

impl Source {
    fn note_use(&mut self, mut path: Vec<String>, tree: &UseTree, is_private: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.note_use(path, &step.tree, is_private);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.note_use(path.clone(), tree, is_private);
                }
                return;
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        path.extend((name != "self").then(|| name.to_string()));
        let alias = if alias == "self" {
            path[path.len() - 1].clone()
        } else {
            alias.to_string()
        };
        self.used.extend(is_private.then(|| path.clone()));
        self.imported.insert(alias, path);
    }
}

impl Visit<'_> for Source {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            Item::Const(item) => Some(&item.ident),
            Item::Enum(item) => Some(&item.ident),
            Item::Fn(item) => Some(&item.sig.ident),
            Item::Macro(item) => item.ident.as_ref(),
            Item::Static(item) => Some(&item.ident),
            Item::Struct(item) => Some(&item.ident),
            Item::Trait(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            _ => None,
        };
        self.defined.extend(name.map(ToString::to_string));
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.content.is_none() && !item.attrs.iter().any(is_for_tests) {
            self.children.insert(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.note_use(
            Vec::new(),
            &item.tree,
            matches!(item.vis, Visibility::Inherited),
        );
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Vec<_> = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string())
            .collect();
        // A single word may be a variable that has a module's name.
        if segments.len() > 1 || segments[0].starts_with(char::is_uppercase) {
            self.used.push(segments);
        }
        visit::visit_path(self, path);
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg")
        && attribute
            .parse_args::<syn::Ident>()
            .is_ok_and(|word| word == "test")
}
