//! Checks that modules import in one direction, both between files and between the top-level folders of a crate.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module or an item, as the names that lead to it from the root of its crate.
type ItemPath = Vec<String>;
type Graph = BTreeMap<ItemPath, BTreeSet<ItemPath>>;

#[derive(Default)]
struct Module {
    imports: Vec<ItemPath>,
    /// The target of each `pub use`, by its name. Passing an item on is not a dependency.
    exports: BTreeMap<String, ItemPath>,
}

#[test]
fn modules_import_in_one_direction() {
    let mut circles = Vec::new();
    for root in ["src", "crates/kernels/src", "crates/cluster/src", "crates/python/src"] {
        let files = import_graph(&Path::new(env!("CARGO_MANIFEST_DIR")).join(root));
        let mut folders = Graph::new();
        for (module, imported) in files.iter().filter(|(module, _)| !module.is_empty()) {
            let others = imported.iter().filter(|other| !other.is_empty() && other[0] != module[0]);
            folders.entry(module[..1].to_vec()).or_default().extend(others.map(|other| other[..1].to_vec()));
        }
        for graph in [&files, &folders] {
            circles.extend(mutual_imports(graph).into_iter().map(|circle| format!("{root}: {circle}")));
        }
    }
    assert!(circles.is_empty(), "these imports lead back to the module that makes them:\n{}", circles.join("\n"));
}

#[test]
fn a_circle_through_a_re_export_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let sources =
        [("lib.rs", "mod a; mod b; pub use a::A;"), ("a.rs", "use super::b::{self, B};"), ("b.rs", "use crate::A;")];
    sources.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    assert_eq!(mutual_imports(&import_graph(folder.path())), ["a -> b", "b -> a"]);
}

fn import_graph(root: &Path) -> Graph {
    let mut modules = BTreeMap::new();
    for file in glob::glob(&format!("{}/**/*.rs", root.display())).unwrap().map(Result::unwrap) {
        let relative = file.strip_prefix(root).unwrap().with_extension("");
        let names = relative.iter().map(|name| name.to_str().unwrap().to_owned());
        let path: ItemPath = names.filter(|name| !["mod", "lib"].contains(&name.as_str())).collect();
        modules.insert(path.clone(), parse(&path, &std::fs::read_to_string(file).unwrap()));
    }
    let imported_by = |path: &ItemPath| {
        let homes = modules[path].imports.iter().map(|item| defining_module(&modules, item));
        homes.filter(|home| home != path).collect()
    };
    modules.keys().map(|path| (path.clone(), imported_by(path))).collect()
}

fn defining_module(modules: &BTreeMap<ItemPath, Module>, item: &[String]) -> ItemPath {
    let depth = (0..=item.len()).rfind(|&depth| modules.contains_key(&item[..depth])).unwrap_or(0);
    match item.get(depth).and_then(|name| modules.get(&item[..depth])?.exports.get(name)) {
        Some(target) if target[..] != item[..=depth] => {
            defining_module(modules, &[target, &item[depth + 1..]].concat())
        }
        _ => item[..depth].to_vec(),
    }
}

/// Finds the paths in a file's code that start at `crate`, at `super` or at one of its child modules.
fn parse(path: &ItemPath, source: &str) -> Module {
    let code = source.split("#[cfg(test)]").next().unwrap();
    let token = regex::Regex::new(r#"//.*|'"'|"(?:[^"\\]|\\(?s:.))*"|\w+|::|\S"#).unwrap();
    let tokens: Vec<_> = token.find_iter(code).map(|found| found.as_str()).collect();
    let children: Vec<_> =
        tokens.array_windows().filter_map(|&[a, name, b]| ([a, b] == ["mod", ";"]).then_some(name)).collect();
    let mut module = Module::default();
    for start in 0..tokens.len().saturating_sub(1) {
        let (before, mut rest) = tokens.split_at(start);
        let is_ours = ["crate", "super"].contains(&rest[0]) || children.contains(&rest[0]);
        if !is_ours || rest[1] != "::" || before.ends_with(&["::"]) {
            continue;
        }
        let items = parse_tree(path.clone(), &mut rest);
        if before.ends_with(&["pub", "use"]) || before.ends_with(&[")", "use"]) {
            module.exports.extend(items.into_iter().map(|item| (item[item.len() - 1].clone(), item)));
        } else {
            module.imports.extend(items);
        }
    }
    module
}

/// Expands a path such as `super::a::{b, c::D}`, and moves `tokens` past it.
fn parse_tree(mut prefix: ItemPath, tokens: &mut &[&str]) -> Vec<ItemPath> {
    loop {
        match *tokens.split_off_first().unwrap() {
            "{" => {
                let mut items = Vec::new();
                while tokens[0] != "}" {
                    items.extend(parse_tree(prefix.clone(), tokens));
                    let alias_and_comma = tokens.iter().take_while(|token| ![",", "}"].contains(token)).count();
                    *tokens = &tokens[alias_and_comma..];
                    *tokens = tokens.strip_prefix(&[","]).unwrap_or(tokens);
                }
                *tokens = &tokens[1..];
                return items;
            }
            "crate" => prefix.clear(),
            "super" => drop(prefix.pop()),
            "self" => {}
            name => prefix.push(name.to_owned()),
        }
        let Some(rest) = tokens.strip_prefix(&["::"]) else { return vec![prefix] };
        *tokens = rest;
    }
}

/// Lists each import whose target imports its source again, directly or not.
fn mutual_imports(graph: &Graph) -> Vec<String> {
    let reaches = |from: &ItemPath, goal: &ItemPath| {
        let mut seen = BTreeSet::new();
        let mut pending = vec![from];
        while let Some(module) = pending.pop() {
            pending.extend(graph.get(module).into_iter().flatten().filter(|&next| seen.insert(next)));
        }
        seen.contains(goal)
    };
    let imports = graph.iter().flat_map(|(source, targets)| targets.iter().map(move |target| (source, target)));
    let mutual = imports.filter(|(source, target)| reaches(target, source));
    mutual.map(|(source, target)| format!("{} -> {}", source.join("::"), target.join("::"))).collect()
}
