//! The reader against kubectl itself.

use std::io::Write;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::read;

const HEAD: &str = "apiVersion: v1\nkind: Thing\nmetadata: {name: a, annotations: {}}\n";
const JSON_HEAD: &str = r#"{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a", "annotations": {}}"#;

/// The objects that kubectl finds in a file, or its complaint.
fn kubectl(bytes: &[u8]) -> Result<Vec<Value>, String> {
    // `--local` contacts no server. If it did, it would reach only this socket.
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let home = tempfile::tempdir().unwrap();
    let mut child = Command::new(std::env::var_os("HOLDFAST_TEST_KUBECTL").expect("HOLDFAST_TEST_KUBECTL"))
        .arg(format!("--server=http://{}", socket.local_addr().unwrap()))
        .args(["annotate", "--local", "--filename=-", "--output=json", "absent-"])
        .env_clear()
        .env("HOME", home.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(bytes));
        child.wait_with_output().unwrap()
    });
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect())
}

/// `$` stands for the start of an object in YAML, and `%` for the same in JSON.
fn file(text: &str) -> Vec<u8> {
    text.replace('$', HEAD).replace('%', JSON_HEAD).into_bytes()
}

#[test]
#[ignore = "needs kubectl: make test"]
fn what_kubectl_reads_is_read_the_same() {
    let texts = [
        // Scalars and keys.
        "$x: [y, n, Yes, NO, on, Off, yEs, tRue, ~, Null, nULL, '', =, <<, 'true', \"1\"]",
        "$x: [0644, 08, 0o17, 0x1F, 0X1f, 0x, 0b11, -0b1, +1, -0, 1_000, _1, +-1, 0x+1, -9223372036854775808]",
        "$x: [17.10, 3.0, 1., .5, -.5, ._5, 1_0.5, 1e3, 1E-2, 1e999, 1e, 1.2.3, inf, -inf, +nan, ., 1Gi, 500m]",
        "$x: [2020-01-01, 2020-01-01T00:00:00Z, '1:30']\nz: 1:30",
        "$x: [!!str 1, !!int '1', !!float 1, !own 1, ! 1, !!binary aGk=, !!null '', !!bool 'yes', !own {a: 1}]",
        "$x: {on: 1, 1.10: 2, 0x10: 3, 2020-01-01: 4, 'no': 5}\n? long\n: 6",
        "$a: \"\\x41\\u00e9\\t\\\n  b\"\nb: 'it''s\n\n  so'\nc: one\n  two # three",
        "$a: |+\n  x\n\nb: >-\n  x\n  y\n\n   z\nc: |2\n    x\nd: |\n  no line feed",
        // Repeated keys, anchors and merges.
        "$x: {a: 1}\nx: {b: 2}\nkind: Thing",
        "$a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nc: {p: 0, <<: *a, q: 3}\nd: {<<: [*a, *b]}\ne: {'<<': *a}",
        "$a: &a 1\nb: &a 2\nc: *a\nd: {*a : 3}\ne: &e\nf: *e",
        // Layout that the YAML specification does not allow, or barely.
        "$x:\t1\nz: [\t1]",
        "$s:\n  x: [\n1,\n2]\n  z: 'a\nb'",
        "$x: \"é\"#c\nz: [a]#c",
        "$x: [a, b,]\nz: {a, b: }",
        // Documents.
        "---\n# only a comment\n--- # note\n$---#note\n$---\n---\nnull\n---",
        "$...\n---\n$...\nignored: 1",
        "  apiVersion: v1\n  kind: Thing\n  metadata: {name: a, annotations: {}}\nignored: 1",
        "{apiVersion: v1, kind: Thing, metadata: {name: a, annotations: {}}}\n---\n$",
        // JSON.
        "%, \"x\": [1.0, 1e2, \"\\/\\ud83d\\ude00\"], \"z\": 1, \"z\": 2}",
        "%}%}\n\n\t%}",
        "%}\n---\n$",
        "%, \"x\": [1,], # comment\n}",
        // Lists.
        "apiVersion: v1\nkind: List\nitems:\n- %}\n- %}",
        "apiVersion: v1\nkind: ThingList\nitems:\n- metadata: {name: a, annotations: {}}",
        "apiVersion: v1\nkind: List\nitems:\n---\n$",
        "$items: [%}]",
    ];
    let mut files: Vec<_> = texts.map(file).into();
    let marked = format!("\u{feff}{HEAD}x: é\n");
    files.extend([
        file(&format!("$x:\n{}  a: 1", "  # note\n".repeat(1000))),
        file(&format!("$a: &a {{b: 1}}\nx: [{}]", "{<<: *a},".repeat(20_000))),
        file(&format!("$x: {}1{}", "[".repeat(100), "]".repeat(100))),
        format!("{HEAD}x: |\n  a\n---\n{HEAD}").replace('\n', "\r\n").into(),
        format!("{marked}---\n{marked}").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [HEAD.as_bytes(), b"# caf\xe9\nx: caf\xe9"].concat(),
    ]);
    let mut differences = Vec::new();
    for bytes in files {
        let (theirs, ours) = (kubectl(&bytes), read(&bytes).map_err(|error| error.to_string()));
        if theirs != ours {
            let [text, theirs, ours] = [bytes.escape_ascii().to_string(), format!("{theirs:?}"), format!("{ours:?}")];
            differences.push(format!("{text:.300}\n  kubectl: {theirs:.900}\n  ours: {ours:.900}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "needs kubectl: make test"]
fn what_kubectl_cannot_read_is_refused() {
    for text in [
        "--- !tag\n$",
        "$-----\n$",
        "$x: .inf",
        "$x: {~: 1}",
        "$x: {{ .Values.x }}",
        "$x: !!int a",
        "$x: {<<: 1}",
        "$x: a: b",
        "$x:\n\ta: 1",
        "$x: a\u{1b}b",
        "$x: \"\\q\"",
        "$a: &a 1\n---\n$b: *a",
        "{}\n---\n$",
        "%}\n%",
        "apiVersion: v1\nmetadata: {name: a}",
    ] {
        let bytes = file(text);
        assert_eq!((kubectl(&bytes).is_err(), read(&bytes).is_err()), (true, true), "{text}");
    }
}
