//! Does what `takeover-check` and the guides tell a user to do.

use serde_json::{Value, json};

use crate::{Lab, run};

const GUIDES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/guides");

impl Lab {
    /// Runs every command that `takeover-check` lists for a database, and returns the topics of the steps.
    pub async fn take_over(&self, database: &str) -> Vec<String> {
        println!("{}", self.holdfast(&["takeover-check", database]).await.success());
        let reports = self.holdfast(&["takeover-check", database, "-o", "json"]).await.success();
        let reports: Value = serde_json::from_str(&reports).expect("JSON");
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let mut topics = Vec::new();
        for step in list(&reports["items"]).iter().flat_map(|report| list(&report["steps"])) {
            for command in list(&step["commands"]) {
                self.shell(command.as_str().expect("a line")).await;
            }
            topics.push(step["topic"].as_str().expect("a topic").to_owned());
        }
        topics
    }

    /// Runs the first block of shell after these words in a guide, with `NAME` and `NS` set.
    pub async fn follow_guide(&self, page: &str, words: &str, database: &str) {
        let text = std::fs::read_to_string(format!("{GUIDES}/{page}")).expect("the guide");
        let block = text.split_once(words).and_then(|(_, rest)| rest.split_once("```sh")?.1.split_once("```"));
        let (block, _) = block.expect("the words, and then a block");
        self.shell(&format!("NAME={database} NS={}\n{block}", self.namespace)).await;
    }

    /// In the lab's folder, where the steps save their files.
    pub async fn shell(&self, script: &str) -> String {
        let folder = format!("--chdir={}", Self::dir().display());
        run(&["env", &folder, "bash", "-eo", "pipefail", "-c", script], "").await.success()
    }

    /// The owner references that a controller gives the children of this object.
    pub async fn owned_by(&self, kind: &str, name: &str) -> Value {
        let owner = self.object(kind, name).await.expect("the owner");
        json!([{
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": owner["metadata"]["uid"],
            "controller": true, "blockOwnerDeletion": true,
        }])
    }

    /// One for each of these objects, such as `service/db`.
    pub async fn uids(&self, objects: &[&str]) -> String {
        self.kubectl(&[&["get", "-ojsonpath={range .items[*]}{.metadata.uid} {end}"], objects].concat()).await.success()
    }
}
