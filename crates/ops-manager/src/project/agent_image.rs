//! The image of MongoDB's agent that goes with a release of Ops Manager.

use holdfast_reconciler::Images;

/// The first release of Ops Manager that has each agent, oldest first.
const AGENTS: [([u32; 3], &str); 31] = [
    ([6, 0, 27], "12.0.35.7911-1"),
    ([7, 0, 12], "107.0.12.8669-1"),
    ([7, 0, 13], "107.0.13.8702-1"),
    ([7, 0, 15], "107.0.15.8741-1"),
    ([7, 0, 17], "107.0.17.8771-1"),
    ([7, 0, 18], "107.0.18.8784-1"),
    ([7, 0, 19], "107.0.19.8805-1"),
    ([7, 0, 20], "107.0.20.8807-1"),
    ([7, 0, 21], "107.0.21.8817-1"),
    ([7, 0, 22], "107.0.22.8828-1"),
    ([7, 0, 23], "107.0.23.8833-1"),
    ([8, 0, 1], "108.0.1.8718-1"),
    ([8, 0, 2], "108.0.2.8729-1"),
    ([8, 0, 3], "108.0.3.8758-1"),
    ([8, 0, 4], "108.0.4.8770-1"),
    ([8, 0, 6], "108.0.6.8796-1"),
    ([8, 0, 7], "108.0.7.8810-1"),
    ([8, 0, 11], "108.0.11.8830-1"),
    ([8, 0, 12], "108.0.12.8846-1"),
    ([8, 0, 13], "108.0.13.8870-1"),
    ([8, 0, 15], "108.0.15.8888-1"),
    ([8, 0, 16], "108.0.16.8895-1"),
    ([8, 0, 18], "108.0.18.8921-1"),
    ([8, 0, 19], "108.0.19.8941-1"),
    ([8, 0, 20], "108.0.20.8953-1"),
    ([8, 0, 21], "108.0.21.8972-1"),
    ([8, 0, 22], "108.0.22.8983-1"),
    ([8, 0, 23], "108.0.23.8997-1"),
    ([8, 0, 24], "108.0.24.9016-1"),
    ([8, 0, 25], "108.0.25.9029-1"),
    ([8, 0, 26], "108.0.26.9062-1"),
];
/// Its versions are dates, as in `v20260101`.
const CLOUD_MANAGER: &str = "13.56.0.11153-1";

pub fn choose(images: &Images, ops_manager: &str) -> String {
    let has_tag = |image: &str| image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    match images.mongodb_agent.as_deref() {
        Some(image) if has_tag(image) => image.into(),
        Some(repository) => format!("{repository}:{}", tag(ops_manager)),
        None => images.published("quay.io", "mongodb/mongodb-agent", tag(ops_manager), None),
    }
}

/// The latest agent that is no newer than this Ops Manager, or else the oldest of its major release.
fn tag(ops_manager: &str) -> &'static str {
    if ops_manager.starts_with('v') {
        return CLOUD_MANAGER;
    }
    let numbers: Vec<u32> = ops_manager.split(['.', '-']).take(3).map_while(|part| part.parse().ok()).collect();
    let mut of_major = AGENTS.iter().filter(|(release, _)| Some(&release[0]) == numbers.first());
    let found = of_major.clone().rfind(|(release, _)| release[..] <= numbers[..]).or(of_major.next());
    found.unwrap_or(&AGENTS[AGENTS.len() - 1]).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_follows_ops_manager_unless_the_operator_names_a_tag() {
        for (given, version, want) in [
            (None, "8.0.5.500.20250301T0000Z", "quay.io/mongodb/mongodb-agent:108.0.4.8770-1"),
            (None, "7.0.1", "quay.io/mongodb/mongodb-agent:107.0.12.8669-1"),
            (None, "", "quay.io/mongodb/mongodb-agent:108.0.26.9062-1"),
            (Some("mirror:5000/agent"), "v20260101", "mirror:5000/agent:13.56.0.11153-1"),
            (Some("mirror/agent:1"), "8.0.5", "mirror/agent:1"),
        ] {
            assert_eq!(choose(&Images { mongodb_agent: given.map(String::from), ..Images::default() }, version), want);
        }
    }
}
