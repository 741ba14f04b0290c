//! Reading manifests from files, as kubectl would and as editors and shells save them.

mod kind_match;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use kube::core::ApiResource;
use serde_json::Value;

pub use self::kind_match::KindMatch;

const MAX_FILE_MIB: usize = 32;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(clap::Args)]
pub struct Files {
    /// YAML or JSON files, directories to search for them, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., required = true)]
    paths: Vec<PathBuf>,
}

/// One object with a `kind` and an `apiVersion`.
#[derive(Debug)]
pub struct Manifest {
    pub path: PathBuf,
    pub object: Value,
}

impl Manifest {
    pub fn kind_match(&self, to: &ApiResource) -> Option<KindMatch> {
        kind_match::of(self.api_version(), self.kind(), to)
    }

    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    pub fn api_version(&self) -> &str {
        self.object["apiVersion"].as_str().unwrap_or_default()
    }
}

impl From<Vec<PathBuf>> for Files {
    fn from(paths: Vec<PathBuf>) -> Self {
        Self { paths }
    }
}

impl Files {
    /// Every object in order, with Lists unpacked. An unreadable file or object gives an error in its place.
    pub fn read(&self) -> Vec<Result<Manifest>> {
        let mut manifests = Vec::new();
        for path in &self.paths {
            visit(path, &mut manifests);
        }
        manifests
    }
}

fn visit(path: &Path, manifests: &mut Vec<Result<Manifest>>) {
    let named = |error: anyhow::Error| error.context(path.display().to_string());
    if path.is_dir() {
        match entries(path) {
            Ok(entries) => entries.iter().for_each(|entry| visit(entry, manifests)),
            Err(error) => manifests.push(Err(named(error))),
        }
        return;
    }
    let objects = contents(path).and_then(|bytes| parse(&bytes)).unwrap_or_else(|error| vec![Err(error)]);
    let manifest = |object| Manifest { path: path.into(), object };
    manifests.extend(objects.into_iter().map(|object| object.map(manifest).map_err(named)));
}

/// Leaves out hidden entries, Kustomize's list of the others, and links to directories, which could form a cycle.
fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let path = entry.path();
        let is_manifest =
            path.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it.eq_ignore_ascii_case(known)));
        let is_index = path.file_stem().is_some_and(|it| it == "kustomization");
        let is_wanted = entry.file_type()?.is_dir() || (is_manifest && !is_index && !path.is_dir());
        if is_wanted && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    const LIMIT: usize = MAX_FILE_MIB << 20;
    let source: Box<dyn Read> = if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= LIMIT, "is larger than {MAX_FILE_MIB} MiB; split it");
    Ok(bytes)
}

fn parse(bytes: &[u8]) -> Result<Vec<Result<Value>>> {
    let mut objects = Vec::new();
    for (index, document) in documents(&text(bytes)?)?.into_iter().enumerate() {
        unpack(document, index + 1, &mut objects);
    }
    Ok(objects)
}

/// `decode` follows a byte order mark, as in the UTF-16 that PowerShell writes. Joined files have more of them.
fn text(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed && !text.contains('\0'), "is not UTF-8 text; save it as UTF-8");
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}

fn documents(text: &str) -> Result<Vec<Value>> {
    // One JSON value after another, as jq prints them, is not YAML.
    if let Ok(stream @ [_, _, ..]) =
        serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>().as_deref()
    {
        return Ok(stream.to_vec());
    }
    let mut options = serde_saphyr::Options::default();
    // Kubernetes reads YAML 1.1, where a file mode of 0644 is octal.
    options.legacy_octal_numbers = true;
    // A snippet could show a Secret's data.
    options.with_snippet = false;
    // The file's size bounds these. The limits on depth and on expanding aliases stay.
    if let Some(budget) = &mut options.budget {
        budget.max_documents = usize::MAX;
        budget.max_events = usize::MAX;
        budget.max_nodes = usize::MAX;
    }
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        anyhow!("is not valid YAML or JSON: {cause}{}", hint(text, &error).unwrap_or_default())
    })
}

fn hint(text: &str, error: &serde_saphyr::Error) -> Option<String> {
    if matches!(error, serde_saphyr::Error::DuplicateMappingKey { .. }) {
        return Some("; remove one, or put --- between two objects".into());
    }
    let line_with = |part| text.lines().position(|line| line.contains(part)).map(|index| index + 1);
    // Text copied from a web page has them, and nobody can see them.
    let space = line_with("\u{a0}").map(|line| format!("; note the no-break space on line {line}"));
    space.or_else(|| line_with("{{").map(|line| format!("; if line {line} is a template, render it first")))
}

fn unpack(mut document: Value, number: usize, objects: &mut Vec<Result<Value>>) {
    if document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
        && let Some(items) = document.get_mut("items")
    {
        document = items.take();
    }
    match document {
        Value::Null => {}
        Value::Array(items) => items.into_iter().for_each(|item| unpack(item, number, objects)),
        object if object["kind"].is_string() && object["apiVersion"].is_string() => objects.push(Ok(object)),
        _ => objects.push(Err(anyhow!("document {number} is not a Kubernetes object; it needs apiVersion and kind"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const CLEAN: &str = "apiVersion: v1\nkind: Thing\nmode: 420\nnote: |\n  é\n";

    fn read(bytes: &[u8]) -> Result<Vec<Value>> {
        parse(bytes)?.into_iter().collect()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let want = json!({"apiVersion": "v1", "kind": "Thing", "mode": 420, "note": "é\n"});
        let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(unit).collect();
        for (case, bytes, count) in [
            ("clean", CLEAN.into(), 1),
            ("byte order mark", format!("\u{feff}{CLEAN}").into_bytes(), 1),
            ("CRLF", CLEAN.replace('\n', "\r\n").into(), 1),
            ("UTF-16 LE", utf16(u16::to_le_bytes), 1),
            ("UTF-16 BE", utf16(u16::to_be_bytes), 1),
            ("octal", CLEAN.replace("420", "0644").into(), 1),
            ("empty documents", format!("---\n# note\n---\n{CLEAN}---\n").into(), 1),
            ("joined files", format!("\u{feff}{CLEAN}---\n\u{feff}{CLEAN}").into(), 2),
            ("many documents", format!("{CLEAN}---\n").repeat(2000).into(), 2000),
            ("JSON with tabs", format!("{want:#}").replace("  ", "\t").into(), 1),
            ("JSON stream", format!("{want}\n{want}").into(), 2),
            ("List", json!({"apiVersion": "v1", "kind": "List", "items": [want, want]}).to_string().into(), 2),
            ("empty", Vec::new(), 0),
        ] {
            assert_eq!(
                read(&bytes).unwrap_or_else(|error| panic!("{case}: {error}")),
                vec![want.clone(); count],
                "{case}"
            );
        }
    }

    #[test]
    fn an_unreadable_file_gets_its_cause() {
        let laughs: String =
            (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
        for (bytes, want) in [
            (b"kind: \xe9".to_vec(), "save it as UTF-8"),
            (b"kind: A\nkind: B".to_vec(), "put --- between two objects"),
            (b"kind: A\nsize: {{ .Values.n }}".to_vec(), "if line 2 is a template"),
            (b"a:\n\tb: 1".to_vec(), "line 2"),
            ("a:\u{a0}1\nb: 2".into(), "no-break space on line 1"),
            (b"just words".to_vec(), "document 1 is not a Kubernetes object"),
            (format!("a0: &a0 x\n{laughs}").into_bytes(), "not valid YAML"),
            ("[".repeat(100_000).into_bytes(), "not valid YAML"),
        ] {
            let error = read(&bytes).unwrap_err().to_string();
            assert!(error.contains(want), "{error:?} lacks {want:?}");
        }
    }

    #[test]
    fn a_fuzzed_file_is_refused_or_reads_the_same_as_json() {
        let list = "kind: List\nitems:\n- &a {apiVersion: kubedb.com/v1, kind: Postgres, x: [1.5, ~]}\n- <<: *a\n---\n";
        let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let samples = [CLEAN.as_bytes(), list.as_bytes(), &utf16, br#"{"apiVersion": "v1", "kind": "A"} []"#];
        holdfast_test_support::fuzz_within(32 << 20, &samples, |bytes| {
            let Ok(objects) = read(bytes) else { return false };
            // JSON does not keep every digit of a huge number.
            let again = read(format!("{} []", json!(objects)).as_bytes()).unwrap();
            assert!(
                again.iter().map(|it| [&it["kind"], &it["note"]].map(Value::as_str)).eq(objects.iter().map(|it| [
                    &it["kind"],
                    &it["note"]
                ]
                .map(Value::as_str)))
            );
            true
        });
    }

    #[test]
    fn a_file_past_the_limit_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (extra, fits) in [(0, true), (1, false)] {
            file.as_file().set_len((MAX_FILE_MIB << 20) as u64 + extra).unwrap();
            assert_eq!(contents(file.path()).is_ok(), fits);
        }
    }
}
