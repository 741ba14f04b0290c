use holdfast_protocol::Sensitive;
use holdfast_protocol::backup::{Backups, Restore};

use super::*;

/// A history with one empty copy, which lived from `first` to `last`.
async fn live(bucket: &Bucket, name: &str, (first, last): (i64, i64), origin: Origin) -> History {
    let history = History::of(bucket.clone(), "db", name, None);
    let (head, copy) = (head(&[(1, 0)], 0, last), copy(1, 0, 0, first));
    history.put_record(ORIGIN, &Origin { engine: "postgres".into(), created: at(first), ..origin }).await.unwrap();
    history.put_record(&head.name(), &head).await.unwrap();
    history.put_record(&in_base_backup(&copy.id, MANIFEST), &copy).await.unwrap();
    history
}

fn asking(from: Option<&str>, to: Option<i64>) -> Backups {
    let restore = Restore { from: from.map(Into::into), to: to.map(|second| at(second).to_string()) };
    Backups { path: "db".into(), restore, ..Backups::default() }
}

async fn chosen(bucket: &Bucket, backups: &Backups) -> String {
    match choose(bucket, "postgres", backups).await {
        Ok(choice) => choice.map_or("empty".into(), |(history, _)| history.id),
        Err(error) => format!("{error:#}"),
    }
}

#[tokio::test]
async fn only_a_database_that_asks_for_nothing_and_has_no_backup_starts_empty() {
    let bucket = Bucket::in_memory();
    assert_eq!(chosen(&bucket, &asking(None, None)).await, "empty");
    for backups in [asking(Some("db"), None), asking(None, Some(5)), asking(Some("db@0123456789abcdef"), None)] {
        assert!(chosen(&bucket, &backups).await.contains("holds no backup"));
    }
    let history = live(&bucket, "a", (100, 200), Origin::default()).await;
    assert_eq!(chosen(&bucket, &asking(None, None)).await, history.id);
    assert!(choose(&bucket, "mongodb", &asking(None, None)).await.is_err());
    for name in [in_base_backup("at-100", MANIFEST), "heads/0000000000000001".into(), ORIGIN.into()] {
        bucket.put(&history.locate(&name), b"rubbish".into()).await.unwrap();
        let answer = chosen(&bucket, &asking(None, None)).await;
        assert!(answer.contains("is corrupt") && answer.contains(&history.locate("")), "{name}: {answer}");
    }
}

#[tokio::test]
async fn a_later_incarnation_takes_the_place_of_one_that_had_ended_and_of_no_other() {
    let bucket = Bucket::in_memory();
    let first = live(&bucket, "a", (100, 200), Origin::default()).await;
    let second = live(&bucket, "b", (300, 900), Origin::default()).await;
    assert_eq!(chosen(&bucket, &asking(None, None)).await, second.id);
    assert_eq!(chosen(&bucket, &asking(None, Some(150))).await, first.id);
    assert!(chosen(&bucket, &asking(None, Some(250))).await.contains("no history will do"));
    let rival = live(&bucket, "c", (400, 950), Origin::default()).await;
    for backups in [asking(None, None), asking(None, Some(500))] {
        let answer = chosen(&bucket, &backups).await;
        assert!(answer.contains("name one") && answer.contains(&second.id) && answer.contains(&rival.id), "{answer}");
    }
    assert_eq!(chosen(&bucket, &asking(Some(&format!("db@{}", rival.id)), None)).await, rival.id);
}

#[tokio::test]
async fn a_restore_that_was_left_in_git_does_not_undo_what_came_after_it() {
    let bucket = Bucket::in_memory();
    let named = format!("db@{}", live(&bucket, "a", (100, 200), Origin::default()).await.id);
    for backups in [asking(None, Some(150)), asking(Some(&named), None)] {
        live(&bucket, "b", (300, 900), Origin { restore: backups.restore.clone(), ..Origin::default() }).await;
        assert!(chosen(&bucket, &backups).await.contains("this restore was done"));
    }
}

#[tokio::test]
async fn an_incarnation_that_never_got_its_base_backup_is_not_passed_over_in_silence() {
    let bucket = Bucket::in_memory();
    live(&bucket, "b", (300, 900), Origin::default()).await.delete_base_backup("at-300").await.unwrap();
    assert!(chosen(&bucket, &asking(None, None)).await.contains("no base backup"));
    let first = live(&bucket, "a", (100, 200), Origin::default()).await;
    assert!(chosen(&bucket, &asking(None, None)).await.contains("name one"));
    assert_eq!(chosen(&bucket, &asking(None, Some(150))).await, first.id);
    let last = live(&bucket, "c", (1000, 2000), Origin::default()).await;
    assert_eq!(chosen(&bucket, &asking(None, None)).await, last.id);
    bucket.put(&last.locate(ORIGIN), b"rubbish".into()).await.unwrap();
    assert_eq!(chosen(&bucket, &asking(Some(&format!("db@{}", first.id)), None)).await, first.id);
}

#[tokio::test]
async fn a_survey_folds_the_log_and_a_plan_names_its_objects() {
    let bucket = Bucket::in_memory();
    let (history, head) = (live(&bucket, "a", (100, 200), Origin::default()).await, head(&[(1, 0)], 50, 200));
    let chunks: Vec<Chunk> = (0..50).map(|start| chunk(1, start, start + 1, 100 + start as i64)).collect();
    for chunk in &chunks {
        history.put(&chunk.name(), vec![0]).await.unwrap();
    }
    history.put_record(&head.name(), &head).await.unwrap();
    assert_eq!(history.catalog().await.unwrap().chunks, [chunk(1, 0, 50, 149)]);
    let (_, plan) = choose(&bucket, "postgres", &asking(None, Some(120))).await.unwrap().unwrap();
    assert_eq!(plan.steps.iter().map(|step| step.chunk).collect::<Vec<_>>(), chunks[..=20]);
}

#[tokio::test]
async fn an_encrypted_history_needs_its_own_key() {
    let (bucket, right) = (Bucket::in_memory(), Sensitive::new("right"));
    let history =
        live(&bucket, "a", (100, 200), Origin { key_id: Some(Key::new(&right).id()), ..Origin::default() }).await;
    for key in [None, Some(Sensitive::new("wrong"))] {
        assert!(chosen(&bucket, &Backups { key, ..asking(None, None) }).await.contains("encryption.secretName"));
    }
    assert_eq!(chosen(&bucket, &Backups { key: Some(right), ..asking(None, None) }).await, history.id);
}
