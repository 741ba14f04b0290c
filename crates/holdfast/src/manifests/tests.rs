mod kubectl;

use serde_json::json;

use super::search::Origin;
use super::text::MAX_FILE_MIB;
use super::*;

const CLEAN: &str = "apiVersion: v1\nkind: Thing\nmode: 420\nnote: |\n  é\n";

fn entries(bytes: &[u8]) -> Vec<Entry> {
    let mut all = Vec::new();
    entries::of("-".as_ref(), &Origin::Named, &Text::decode(bytes), &mut |entry| all.push(entry));
    all
}

fn read(bytes: &[u8]) -> Result<Vec<Value>> {
    let object = |entry: Entry| match entry.content {
        Content::Object(object) => Ok(object),
        Content::Unreadable(cause) | Content::Unrendered(cause) => Err(anyhow!(cause)),
    };
    entries(bytes).into_iter().map(object).collect()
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
        assert_eq!(read(&bytes).unwrap_or_else(|error| panic!("{case}: {error}")), vec![want.clone(); count], "{case}");
    }
}

#[test]
fn an_unreadable_file_gets_its_cause() {
    let laughs: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    for (bytes, want) in [
        (b"k\0i\0n\0d\0".to_vec(), "save it as UTF-8"),
        (b"metadata: {name: a}\nmetadata: {name: b}".to_vec(), "line 2: a second metadata"),
        (b"# a\n---\n\n--- b".to_vec(), "line 4: only a comment may follow"),
        (b"a: !!int secret".to_vec(), "line 1: the value does not fit its tag"),
        (b"a: &a [*a]".to_vec(), "not valid YAML"),
        (format!("a: &a {0}1{1}\nb: {0}*a{1}", "[".repeat(99), "]".repeat(99)).into_bytes(), "nested more than"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(99)).into_bytes(), "expand to too much"),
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
fn what_kubectl_passes_over_gets_a_warning_with_its_line() {
    for (rest, want) in [
        (&b"mode: 1\n"[..], "line 8: the key \"mode\" is also on line 5"),
        (b"<<: {mode: 1}\n", "line 8: this merge replaces \"mode\" of line 5"),
        (b"name: caf\xe9\n", "line 8: is not UTF-8"),
        (b"...\nmore: 1\n", "line 9: kubectl ignores all from here"),
        (b"---\n{\"apiVersion\": \"v1\", \"kind\": \"A\", \"a\": 1,\n\"a\": 2}", "line 10: the key \"a\" is also"),
    ] {
        let entries = entries(&[b"# first\n---\n", CLEAN.as_bytes(), rest].concat());
        let warnings: Vec<_> = entries.iter().flat_map(|entry| &entry.warnings).map(ToString::to_string).collect();
        assert!(warnings.len() == 1 && warnings[0].starts_with(want), "{warnings:?} lacks {want:?}");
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

/// The bytes that are allocated stand in for time, which a test cannot measure reliably.
#[test]
fn reading_and_validating_cost_no_more_than_the_input_grows() {
    const POSTGRES: &str = "apiVersion: kubedb.com/v1\nkind: Postgres\nmetadata: {name: a}\nspec:\n  version: '17.4'\n";
    let variables = format!("{POSTGRES}  podTemplate:\n   spec:\n    containers:\n    - name: postgres\n      env:\n");
    for (head, repeated) in [
        ("", format!("{POSTGRES}---\n").as_str()),
        ("", "kind: Postgres\nspec: [\n---\n"),
        ("", "{\"apiVersion\": \"v1\", \"kind\": \"Secret\"}\n"),
        (POSTGRES, "  replicas: 1\n"),
        (POSTGRES, "  unknown@: 1\n"),
        (&variables, "      - {name: A@, value: 1}\n"),
        (&variables, "      - {name: A@, value: []}\n"),
    ] {
        let [small, large] = [100, 400].map(|count| {
            let body: String = (0..count).map(|index| repeated.replace('@', &index.to_string())).collect();
            allocation_counter::measure(|| {
                for Entry { path, content, .. } in entries(format!("{head}{body}").as_bytes()) {
                    if let Content::Object(object) = content {
                        crate::validation::validate(&Manifest { path, object }, &Default::default());
                    }
                }
            })
        });
        assert!(large.bytes_total < 5 * small.bytes_total && large.bytes_max < 5 * small.bytes_max, "{repeated}");
    }
}

#[test]
fn a_file_past_the_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (extra, fits) in [(0, true), (1, false)] {
        file.as_file().set_len((MAX_FILE_MIB << 20) as u64 + extra).unwrap();
        let error = Files::from(vec![file.path().into()]).read().remove(0).unwrap_err();
        assert_eq!(!format!("{error:#}").contains("is larger than"), fits);
    }
}
