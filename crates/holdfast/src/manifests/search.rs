//! Finding the files under a directory, and telling which of them are input for Helm or Kustomize.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::documents;
use super::text::Text;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Debug)]
pub enum Origin {
    /// The user named this very file.
    Named,
    Found,
    /// Found among the templates of the chart in this directory.
    Chart(PathBuf),
    /// Found, and a patch of the kustomization in this directory.
    Patch(PathBuf),
}

#[derive(Default)]
struct Search {
    files: Vec<(PathBuf, io::Result<Origin>)>,
    /// By the patch's canonical path.
    patches: HashMap<PathBuf, PathBuf>,
}

/// The file at `path`, or those under it in order. A directory that cannot be listed has an error in its place.
pub fn files(path: &Path) -> Vec<(PathBuf, io::Result<Origin>)> {
    if !path.is_dir() {
        return vec![(path.into(), Ok(Origin::Named))];
    }
    let mut search = Search::default();
    search.visit(path, None);
    if !search.patches.is_empty() {
        for (path, origin) in &mut search.files {
            if let Some(directory) = path.canonicalize().ok().and_then(|path| search.patches.get(&path)) {
                *origin = Ok(Origin::Patch(directory.clone()));
            }
        }
    }
    search.files
}

impl Search {
    /// Leaves out hidden entries, and links to directories, which could form a cycle.
    fn visit(&mut self, directory: &Path, chart: Option<&Path>) {
        let mut entries = match fs::read_dir(directory).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => entries,
            Err(error) => return self.files.push((directory.into(), Err(error))),
        };
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let has_extension =
                path.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it.eq_ignore_ascii_case(known)));
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                let is_chart = entry.file_name() == "templates" && directory.join("Chart.yaml").is_file();
                self.visit(&path, if is_chart { Some(directory) } else { chart });
            } else if path.file_stem().is_some_and(|it| it.eq_ignore_ascii_case("kustomization")) && path.is_file() {
                self.add_patches(directory, &path);
            } else if has_extension && path.is_file() {
                self.files.push((path, Ok(chart.map_or(Origin::Found, |chart| Origin::Chart(chart.into())))));
            }
        }
    }

    fn add_patches(&mut self, directory: &Path, kustomization: &Path) {
        let Ok(text) = Text::read(kustomization) else { return };
        for document in documents::split(&text.content).filter_map(|part| part.document.ok()) {
            let lists = ["patches", "patchesStrategicMerge", "patchesJson6902"].map(|key| &document.value[key]);
            let patches = lists.into_iter().filter_map(|list| list.as_array()).flatten();
            let names = patches.filter_map(|patch| patch.get("path").unwrap_or(patch).as_str());
            let paths = names.filter_map(|name| directory.join(name).canonicalize().ok());
            self.patches.extend(paths.map(|path| (path, directory.into())));
        }
    }
}
