//! A database whose manifest a test edits, with each edit checked against what `plan` printed for it.

use std::collections::BTreeSet;
use std::ops::Deref;

use anyhow::ensure;
use holdfast_testkit::postgres::{Database, Member, Recording, Via, manifest};
use holdfast_testkit::{Lab, Output, wait_for};
use k8s_openapi::api::events::v1::Event;
use serde_json::{Value, json};

const STEP_EVENTS: [&str; 9] = [
    "AddMember",
    "CreateStatefulSet",
    "DeleteClaim",
    "DeleteStatefulSet",
    "GrowVolume",
    "Reload",
    "RemoveMember",
    "Restart",
    "Switchover",
];

pub struct Subject<'a> {
    database: Database<'a>,
    pub manifest: Value,
}

impl<'a> Deref for Subject<'a> {
    type Target = Database<'a>;

    fn deref(&self) -> &Database<'a> {
        &self.database
    }
}

impl<'a> Subject<'a> {
    /// Not yet applied.
    pub fn new(lab: &'a Lab, name: &str, spec: Value) -> Self {
        Self { database: Database::named(lab, name), manifest: manifest(name, spec) }
    }

    /// A synchronous database called `db`, with `db-0` as its primary and clients writing to it.
    pub async fn start(lab: &'a Lab, mut spec: Value) -> (Self, Recording) {
        spec["streamingMode"] = "Synchronous".into();
        let mut subject = Self::new(lab, "db", spec);
        subject.change(json!({})).await;
        // Other tests' pods can make the scheduler put two members together. Their move must not fall into this test.
        if subject.manifest["spec"]["storage"]["storageClassName"].is_null() {
            wait_for("the members to be on nodes of their own", async || {
                let members = subject.members().await?;
                let nodes: BTreeSet<_> = members.iter().map(|member| &member.node).collect();
                ensure!(nodes.len() == members.len().min(3) && members.iter().all(|member| member.ready), "{nodes:?}");
                Ok(())
            })
            .await;
            subject.wait_ready().await;
        }
        if subject.primary().await.name != "db-0" {
            lab.holdfast(&["switchover", "db", "--to", "0"]).await.success();
            subject.wait_ready().await;
        }
        let recording = subject.record(Via::Sockets).await;
        (subject, recording)
    }

    /// The manifest with a JSON merge patch laid over its spec.
    pub fn edited(&self, spec: Value) -> Value {
        let mut manifest = self.manifest.clone();
        json_patch::merge(&mut manifest["spec"], &spec);
        manifest
    }

    pub async fn plan(&self, document: &Value, format: &str) -> Output {
        self.lab.holdfast_with_input(&["plan", "-o", format, "-f", "-"], &document.to_string()).await
    }

    /// Edits the spec and sees the change through. Returns its steps in brief.
    pub async fn change(&mut self, spec: Value) -> String {
        self.manifest = self.edited(spec);
        self.roll_out(&self.manifest).await
    }

    /// Applies a database or a Secret, and checks that the steps taken are those that `plan` printed.
    pub async fn roll_out(&self, document: &Value) -> String {
        let plan: Value = serde_json::from_str(&self.plan(document, "json").await.success()).expect("JSON");
        assert_eq!(plan["items"][0]["name"], *self.name, "{plan}");
        let steps = plan["items"][0]["steps"].as_array().expect("a list of steps");
        let planned: Vec<_> = steps.iter().map(|step| (text(&step["action"]), text(&step["message"]))).collect();
        let earlier = self.steps().await.len();
        self.lab.apply(&document.to_string()).await;
        self.wait_steps(earlier + planned.len()).await;
        self.wait_ready().await;
        // Only `plan` has both manifests, and so can name the fields that cause a restart.
        let comparable = |steps: &[(String, String)]| -> Vec<String> {
            let step = |(action, message): &(String, String)| {
                let compared = message.split_once(':').filter(|_| action == "Restart").map_or(&**message, |it| it.0);
                format!("{action} {compared}")
            };
            steps.iter().map(step).collect()
        };
        assert_eq!(
            comparable(&self.steps().await[earlier..]),
            comparable(&planned),
            "the steps taken, and those planned"
        );

        let brief = steps.iter().map(|step| {
            let members = step["members"].as_array().expect("a list of members").iter().map(text);
            let ordinals: String = members.map(|name| name.rsplit('-').next().unwrap().to_owned()).collect();
            format!("{} {ordinals}", text(&step["action"])).trim_end().to_owned()
        });
        brief.collect::<Vec<_>>().join(", ")
    }

    /// The reason and note of each step's event, oldest first.
    pub async fn steps(&self) -> Vec<(String, String)> {
        let mut events = self.lab.api::<Event>().list(&Default::default()).await.expect("the events").items;
        events.retain(|event| {
            let about = event.regarding.as_ref().map(|it| (it.kind.as_deref(), it.name.as_deref()));
            about == Some((Some("Postgres"), Some(&self.name)))
                && STEP_EVENTS.contains(&event.reason.as_deref().unwrap_or_default())
        });
        events.sort_by_key(|event| event.event_time.clone());
        events.into_iter().map(|event| (event.reason.unwrap(), event.note.unwrap_or_default())).collect()
    }

    /// What the steps after the first `earlier` did, without their reasons.
    pub async fn steps_after(&self, earlier: usize) -> Vec<String> {
        self.steps().await[earlier..].iter().map(|(_, note)| note.split(':').next().unwrap().to_owned()).collect()
    }

    pub async fn wait_steps(&self, count: usize) {
        wait_for(&format!("step {count} of {}", self.name), async || {
            let steps = self.steps().await;
            ensure!(steps.len() >= count, "the steps are {steps:?}, and the status is {}", self.get().await?["status"]);
            Ok(())
        })
        .await;
    }

    /// Waits until the status says that the database is stalled, in these words among others.
    pub async fn wait_stalled(&self, words: &str) -> String {
        wait_for(&format!("{} to stall with {words:?}", self.name), async || {
            let status = self.get().await?["status"].take();
            let conditions = status["conditions"].as_array().into_iter().flatten();
            let mut stalled = conditions.filter(|it| it["type"] == "Stalled" && it["status"] == "True");
            let said = stalled.next().map(|it| format!("{}: {}", text(&it["reason"]), text(&it["message"])));
            said.filter(|said| said.contains(words)).ok_or_else(|| anyhow::anyhow!("the status is {status}"))
        })
        .await
    }

    /// Each member's answer to a query.
    pub async fn ask_all(&self, sql: &str) -> Vec<String> {
        let mut answers = Vec::new();
        for member in self.members().await.expect("the pods") {
            answers.push(member.sql(sql).await.expect("an answer"));
        }
        answers
    }

    pub async fn pod(&self, name: &str) -> Member {
        self.member(name).await.expect("the pod exists")
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn settings(user_conf: &str) -> Value {
    json!({"configuration": {"inline": {"user.conf": user_conf}}})
}

pub fn memory(request: &str) -> Value {
    let resources = json!({"requests": {"cpu": "50m", "memory": request}});
    json!({"podTemplate": {"spec": {"containers": [{"name": "postgres", "resources": resources}]}}})
}

pub fn size(request: &str) -> Value {
    json!({"storage": {"resources": {"requests": {"storage": request}}}})
}

pub fn both(mut one: Value, other: Value) -> Value {
    json_patch::merge(&mut one, &other);
    one
}
