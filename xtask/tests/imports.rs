//! The modules of `weft-transport` and of the engine do not import each other in a cycle.
//!
//! The check is between siblings, at every depth, and a module answers for all that is inside it.
//! Any path counts, in a `use` or in code, and is followed through re-exports. A module may name
//! what its parent defines, as a file that holds some of a type's methods does. Tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;
use syn::Item;

type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    paths: Vec<Segments>,
    /// What each `use` brings into scope.
    imports: BTreeMap<String, Segments>,
}

/// By their paths from the crate's root.
#[derive(Default)]
struct Modules(BTreeMap<Segments, Module>);

impl Modules {
    fn of_crate(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../crates/{name}/src"));
        let mut modules = Self::default();
        modules.add(&[], parse(&folder.join("lib.rs")), &folder);
        modules
    }

    /// `folder` holds the files of the module's children.
    fn add(&mut self, name: &[String], items: Vec<Item>, folder: &Path) {
        let mut module = Module::default();
        for item in items.into_iter().filter(|item| !is_test(item)) {
            if let Item::Mod(child) = item {
                let folder = folder.join(child.ident.to_string());
                let files = [folder.with_extension("rs"), folder.join("mod.rs")];
                let items = match child.content {
                    Some((_, items)) => items,
                    None => {
                        parse(files.iter().find(|file| file.exists()).expect("a module's file"))
                    }
                };
                self.add(&[name, &[child.ident.to_string()]].concat(), items, &folder);
                continue;
            }
            if let Item::Use(import) = &item {
                bind(&import.tree, &[], &mut module.imports);
                continue;
            }
            scan(item.to_token_stream(), &[], &mut module.paths);
        }
        module.paths.extend(module.imports.values().cloned());
        self.0.insert(name.to_vec(), module);
    }

    /// The module that defines what `path` means in the module `from`.
    fn resolve(&self, from: &[String], path: &[String]) -> Segments {
        let [first, rest @ ..] = path else { return from.to_vec() };
        let child = [from, &path[..1]].concat();
        match first.as_str() {
            "crate" => self.resolve(&[], rest),
            "super" => self.resolve(&from[..from.len() - 1], rest),
            "self" => self.resolve(from, rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            _ => match self.0[from].imports.get(first).filter(|import| import[0] != *first) {
                Some(import) => self.resolve(from, &[import, rest].concat()),
                None => from.to_vec(),
            },
        }
    }

    /// Each import between the siblings below `top` that is part of a cycle.
    fn cycles(&self, top: &[&str]) -> Vec<String> {
        let top: Segments = top.iter().map(|&name| name.to_owned()).collect();
        assert!(self.0.contains_key(&top), "there is no module {top:?}");
        let mut edges = BTreeSet::new();
        for (name, module) in &self.0 {
            for target in module.paths.iter().map(|path| self.resolve(name, path)) {
                let shared = name.iter().zip(&target).take_while(|(a, b)| a == b).count();
                if name[..shared].starts_with(&top) && shared < name.len().min(target.len()) {
                    edges.insert((name[..=shared].join("::"), target[..=shared].join("::")));
                }
            }
        }
        let in_cycles = edges.iter().filter(|(from, to)| reaches(&edges, to, from));
        in_cycles.map(|(from, to)| format!("{from} -> {to}")).collect()
    }
}

fn parse(file: &Path) -> Vec<Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap().items
}

fn is_test(item: &Item) -> bool {
    let attributes = match item {
        Item::Mod(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => return false,
    };
    attributes.iter().any(|it| it.meta.to_token_stream().to_string() == "cfg (test)")
}

fn bind(tree: &syn::UseTree, prefix: &[String], imports: &mut BTreeMap<String, Segments>) {
    let path = |last: &syn::Ident| [prefix, &[last.to_string()]].concat();
    let (name, path) = match tree {
        syn::UseTree::Path(it) => return bind(&it.tree, &path(&it.ident), imports),
        syn::UseTree::Group(it) => return it.items.iter().for_each(|it| bind(it, prefix, imports)),
        syn::UseTree::Name(it) if it.ident == "self" => {
            (prefix[prefix.len() - 1].clone(), prefix.to_vec())
        }
        syn::UseTree::Name(it) => (it.ident.to_string(), path(&it.ident)),
        syn::UseTree::Rename(it) => (it.rename.to_string(), path(&it.ident)),
        syn::UseTree::Glob(_) => (format!("{}::*", prefix.join("::")), prefix.to_vec()),
    };
    imports.insert(name, path);
}

/// Collects the paths among `tokens`. Unlike a syntax tree, tokens show the inside of macros.
fn scan(tokens: TokenStream, prefix: &[String], paths: &mut Vec<Segments>) {
    let (mut path, mut colons) = (Segments::new(), 0);
    let end = |path: &mut Segments, paths: &mut Vec<Segments>| {
        paths.extend(Some(std::mem::take(path)).filter(|path| path.len() > 1));
    };
    for token in tokens {
        let is_joined = colons == 2;
        match token {
            TokenTree::Punct(it) if it.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Ident(it) if is_joined => path.push(it.to_string()),
            TokenTree::Ident(it) => {
                end(&mut path, paths);
                path = [prefix, &[it.to_string()]].concat();
            }
            TokenTree::Group(it) => {
                let is_use_list = is_joined && it.delimiter() == Delimiter::Brace;
                scan(it.stream(), if is_use_list { &path } else { &[] }, paths);
                end(&mut path, paths);
            }
            _ => end(&mut path, paths),
        }
        colons = 0;
    }
    end(&mut path, paths);
}

fn reaches(edges: &BTreeSet<(String, String)>, start: &str, goal: &str) -> bool {
    let (mut seen, mut stack) = (BTreeSet::new(), vec![start]);
    while let Some(module) = stack.pop() {
        if seen.insert(module) {
            stack.extend(edges.iter().filter(|(from, _)| from == module).map(|(_, to)| &**to));
        }
    }
    seen.contains(goal)
}

#[test]
fn the_transports_and_the_engine_have_no_import_cycle() {
    let mut cycles = Modules::of_crate("weft-transport").cycles(&[]);
    cycles.extend(Modules::of_crate("weft-core").cycles(&["engine"]));
    assert!(cycles.is_empty(), "these imports form cycles: {cycles:#?}");
}

#[test]
fn a_cycle_is_found_however_it_is_written() {
    let cycles = |in_b: &str| {
        let source = format!(
            "pub use a::A; struct Top; mod a {{ use crate::b::B; }} mod b {{ {in_b} }} mod c {{}}"
        );
        let mut modules = Modules::default();
        modules.add(&[], syn::parse_file(&source).unwrap().items, Path::new(""));
        modules.cycles(&[])
    };
    for in_b in [
        "use super::a::A;",
        "use crate::{c, a::{self as other}};",
        "use crate::A;",
        "use crate::a::*;",
        "fn f() { use crate::{c, A}; }",
        "fn f() { dbg!(crate::a::f()); }",
        "mod inner { struct S(super::super::A); }",
    ] {
        assert_eq!(cycles(in_b), ["a -> b", "b -> a"], "{in_b}");
    }
    for in_b in ["use super::Top;", "use crate::c::C;", "#[cfg(test)] mod tests { use crate::A; }"]
    {
        assert!(cycles(in_b).is_empty(), "{in_b}");
    }
}
