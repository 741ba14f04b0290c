//! The user's rules for `pg_hba.conf`.
//!
//! A server that cannot parse one line keeps its old file, or does not start. So only a subset that every version takes
//! is accepted, and it is written out afresh.

use std::net::IpAddr;

use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_subdomain;

/// Their key, in the Secret and in `inline`.
pub const HBA_KEY: &str = "user_hba.conf";
const METHODS: [&str; 6] = ["scram-sha-256", "md5", "password", "cert", "reject", "trust"];
const LONGEST_NAME: usize = 63;
/// Postgres 13 reads lines of up to 8 KiB.
const LONGEST_RULE: usize = 4096;

/// The names between commas, each with whether it is in quotes.
type Field = Vec<(String, bool)>;

/// `has_ca` says that the server can check a client's certificate.
pub fn rules(field: &str, text: &str, has_ca: bool, findings: &mut Findings) -> Vec<String> {
    let mut rules = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let place = format!("{field}[{HBA_KEY}]");
        match split(line).and_then(|fields| rule(&fields, has_ca)) {
            Ok(Rule::Blank) => {}
            Ok(Rule::Local) => findings.ignore(place, format!("line {number}: the pod's own socket admits everybody")),
            Ok(Rule::Host(rule)) => rules.push(rule),
            Err(cause) => findings.refuse(place, format!("line {number}: {cause}")),
        }
    }
    rules
}

enum Rule {
    Blank,
    Local,
    Host(String),
}

fn split(line: &str) -> Result<Vec<Field>, String> {
    let (mut fields, mut continues): (Vec<Field>, _) = (Vec::new(), false);
    let mut rest = line.trim_start();
    while !rest.is_empty() && !rest.starts_with('#') {
        let mut is_inside = false;
        let ends = |c: char| {
            is_inside ^= c == '"';
            !is_inside && (c.is_whitespace() || c == ',' || c == '#')
        };
        let (word, after) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
        let name = match word.strip_prefix('"').and_then(|word| word.strip_suffix('"')) {
            Some(inner) if !inner.replace("\"\"", "").contains('"') => (inner.replace("\"\"", "\""), true),
            // An option's value may be in quotes, and may be a password.
            _ if word.contains('=') => (word.replace('"', ""), false),
            _ if word.contains('"') => return Err("a quote is misplaced; put each name wholly in quotes".into()),
            _ => (word.into(), false),
        };
        match fields.last_mut().filter(|_| continues) {
            Some(field) => field.push(name),
            None => fields.push(vec![name]),
        }
        continues = after.starts_with(',');
        rest = after.strip_prefix(',').unwrap_or(after).trim_start();
    }
    Ok(fields)
}

fn rule(fields: &[Field], has_ca: bool) -> Result<Rule, String> {
    const SHAPE: &str = "write it as TYPE DATABASE USER ADDRESS METHOD, on one line";
    let word = |index: usize| match fields.get(index).map(Vec::as_slice) {
        Some([(word, _)]) => Ok(word.as_str()),
        _ => Err(format!("a field is missing or has several values; {SHAPE}")),
    };
    if fields.is_empty() {
        return Ok(Rule::Blank);
    }
    if word(fields.len() - 1) == Ok("\\") {
        return Err(format!("it is continued on the next line; {SHAPE}"));
    }
    let kind = match word(0)? {
        "local" => return Ok(Rule::Local),
        kind @ ("host" | "hostssl" | "hostnossl") => kind,
        _ => return Err("its type is unknown; use host, hostssl or hostnossl".into()),
    };
    let (address, method_at) = match word(3)?.parse::<IpAddr>() {
        Ok(address) => (with_mask(address, word(4)?)?, 5),
        Err(_) => (address(word(3)?)?, 4),
    };
    let method = word(method_at)?;
    if !METHODS.contains(&method) {
        return Err(format!("its method is not supported; use one of {}", METHODS.join(", ")));
    }
    let option = match fields.len() - method_at {
        1 => "",
        2 if word(method_at + 1)? == "clientcert=verify-full" => " clientcert=verify-full",
        2 if word(method_at + 1)? == "clientcert=verify-ca" && method != "cert" => " clientcert=verify-ca",
        _ => return Err("its option is not supported; use clientcert=verify-ca or clientcert=verify-full".into()),
    };
    if (method == "cert" || !option.is_empty()) && (kind != "hostssl" || !has_ca) {
        return Err("it checks a certificate; use the type hostssl, and set spec.tls".into());
    }
    let rule = format!("{kind} {} {} {address} {method}{option}", names(&fields[1])?, names(&fields[2])?);
    if rule.len() > LONGEST_RULE { Err("it is too long; split it into several".into()) } else { Ok(Rule::Host(rule)) }
}

fn names(field: &Field) -> Result<String, String> {
    let name = |(name, is_quoted): &(String, bool)| {
        if name.is_empty() || name.len() > LONGEST_NAME + 1 || name.contains(char::is_control) {
            Err("a name is empty or too long; correct it".into())
        } else if name.starts_with('/') || (!is_quoted && name.starts_with('@')) {
            Err("patterns and files are not supported; list the names".to_owned())
        } else if !is_quoted && name.contains(|c: char| c.is_whitespace() || ",#'‘’“”".contains(c)) {
            Err("a name has a space or a sign that needs quotes; put it wholly in straight double quotes".to_owned())
        } else {
            // Quotes would take the meaning from a keyword, or from the plus before a group.
            Ok(if *is_quoted { format!("\"{}\"", name.replace('"', "\"\"")) } else { name.clone() })
        }
    };
    Ok(field.iter().map(name).collect::<Result<Vec<_>, String>>()?.join(","))
}

fn address(text: &str) -> Result<String, String> {
    let (host, bits) = text.split_once('/').unwrap_or((text, ""));
    match (host.parse::<IpAddr>(), bits.parse::<u8>()) {
        (Ok(address), Ok(bits)) if bits <= if address.is_ipv4() { 32 } else { 128 } => Ok(format!("{address}/{bits}")),
        _ if is_host_name(text) => Ok(text.into()),
        _ => Err("its address is not valid; use all, a range such as 10.0.0.0/8, or a host name".into()),
    }
}

/// The C library takes `10.1` and `0x7f` for addresses, after which the server would expect a mask.
fn is_host_name(text: &str) -> bool {
    let ends_in_word = text.rsplit('.').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_alphabetic()));
    ends_in_word && is_dns_subdomain(&text.strip_prefix('.').unwrap_or(text).to_ascii_lowercase())
}

fn with_mask(address: IpAddr, mask: &str) -> Result<String, String> {
    match mask.parse::<IpAddr>() {
        Ok(mask) if mask.is_ipv4() == address.is_ipv4() => Ok(format!("{address} {mask}")),
        _ => Err(format!(
            "its address has no mask; write it like {address}/{}",
            if address.is_ipv4() { 32 } else { 128 }
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let mut findings = Findings::default();
        let rules = rules("f", text, true, &mut findings);
        let findings = findings.errors.iter().chain(&findings.ignored).map(ToString::to_string);
        rules.into_iter().chain(findings).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_rule_is_written_afresh_or_its_fault_is_named() {
        for (text, want) in [
            ("host\tshop, \"a \"\"b\"  +staff 10.0.0.0/8 md5 # why", r#"host shop,"a ""b" +staff 10.0.0.0/8 md5"#),
            ("hostssl all all 10.0.0.0 255.0.0.0 cert", "hostssl all all 10.0.0.0 255.0.0.0 cert"),
            ("# none\n\nhost all all .example.com reject", "host all all .example.com reject"),
            ("local all all peer", "line 1: the pod's own socket"),
            ("\nhost all all 10.0.0.1 md5", "line 2: its address has no mask"),
            ("host all all 10.0.0.0/33 md5", "address is not valid"),
            ("host all all 10.1 md5", "address is not valid"),
            ("host all all all scram", "method is not supported"),
            ("host all all all ldap ldapbindpasswd=\"hunter2\"", "method is not supported"),
            ("host all all all cert", "use the type hostssl"),
            ("host all @admins all md5", "files are not supported"),
            ("host all all all", "a field is missing"),
            ("host \"all all all md5", "a quote is misplaced"),
            ("host db=\"my db\" all all md5", "straight double quotes"),
            ("host 'shop' all all reject", "straight double quotes"),
            ("host all all all \\", "continued on the next line"),
            ("include other.conf", "its type is unknown"),
        ] {
            let got = read(text);
            assert!(got.contains(want) && !got.contains("hunter2"), "{text}: {got}");
        }
    }

    #[test]
    fn a_fuzzed_rule_reads_the_same_again() {
        holdfast_test_support::fuzz_text(&["hostssl a,\"b\"\" c\" +d ::1/128 md5 clientcert=verify-ca # e"], |text| {
            let first = rules("f", text, true, &mut Findings::default());
            assert_eq!(rules("f", &first.join("\n"), true, &mut Findings::default()), first);
            !first.is_empty()
        });
    }
}
