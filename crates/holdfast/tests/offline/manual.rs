//! The manual's links, and the pages that other files name, must exist.

use std::fs;
use std::path::{Path, PathBuf};

use crate::repository;

/// The folders whose files may name a page, as in a comment or an error message.
const SOURCE_FOLDERS: [&str; 7] = ["charts", "crates", "examples", "integrations", "lab", "scripts", "tools"];

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// A page's lines outside its code blocks.
fn prose(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("```").step_by(2).flat_map(str::lines).map(str::to_owned).collect()
}

/// The targets of a page's links within the repository.
fn links(page: &Path) -> Vec<String> {
    let text = prose(page).join("\n");
    let targets = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    targets.filter(|target| !target.contains("://")).map(str::to_owned).collect()
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase();
    title.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}

fn resolves(page: &Path, link: &str) -> bool {
    let (path, fragment) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    let has_anchor = || prose(&target).iter().any(|line| line.starts_with('#') && anchor(line) == fragment);
    target.exists() && (fragment.is_empty() || has_anchor())
}

/// The paths of pages in a text, each with its anchor if it has one.
fn named_pages(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"/-_.#".contains(c));
    words
        .filter(|word| word.starts_with("docs/") && word.contains(".md"))
        .map(|word| word.trim_end_matches('.'))
        .collect()
}

#[test]
fn every_link_resolves() {
    let mut pages = files_under(&repository().join("docs"));
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| repository().join(name)));
    let mut broken = Vec::new();
    for page in &pages {
        let targets = links(page).into_iter().filter(|link| !resolves(page, link));
        broken.extend(targets.map(|link| format!("{}: {link}", page.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_page_or_anchor_does_not_resolve() {
    let index = repository().join("docs/README.md");
    for (link, want) in [
        ("guides/runbook.md#holdfastdatabasedown", true),
        ("#guides", true),
        ("guides/runbook.md#absent", false),
        ("guides/absent.md", false),
    ] {
        assert_eq!(resolves(&index, link), want, "{link}");
    }
}

#[test]
fn the_index_lists_every_page() {
    let index = repository().join("docs/README.md");
    let listed: Vec<_> = links(&index).iter().map(|link| index.with_file_name(link)).collect();
    let mut unlisted = files_under(&repository().join("docs"));
    unlisted.retain(|page| *page != index && !listed.contains(page));
    assert!(unlisted.is_empty(), "{unlisted:#?}");
}

#[test]
fn every_page_that_the_source_names_exists() {
    let readme = repository().join("README.md");
    let mut named = Vec::new();
    for file in SOURCE_FOLDERS.iter().flat_map(|folder| files_under(&repository().join(folder))) {
        let bytes = fs::read(&file).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        named.extend(named_pages(&text).into_iter().map(|page| (file.clone(), page.to_owned())));
    }
    assert!(!named.is_empty(), "the search finds no page at all");
    named.retain(|(_, page)| !resolves(&readme, page));
    assert!(named.is_empty(), "{named:#?}");
}
