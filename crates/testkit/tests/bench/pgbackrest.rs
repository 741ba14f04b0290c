//! A Postgres server beside the lab's control plane, which pgBackRest backs up to the lab's S3 server.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::ensure;
use holdfast_testkit::backups::{ACCESS_KEY, Bucket};
use holdfast_testkit::{Lab, Output, run, wait_for};

/// Debian's pgBackRest knows no Postgres after 15.
pub fn postgres_folder() -> String {
    format!("{}/postgres/13", std::env::var("LAB_TOOLS").expect("the lab sets LAB_TOOLS"))
}

pub struct PgBackRest {
    dir: PathBuf,
}

impl PgBackRest {
    /// It compresses as Holdfast does, in as many processes as Holdfast has parts in flight.
    pub async fn start() -> Self {
        let this = Self { dir: Lab::dir().join("pgbackrest") };
        let (dir, authority, secret) = (this.dir.display(), Lab::dir().join("ca.crt"), Bucket::secret_key());
        let settings = format!(
            "[global]\nrepo1-type=s3\nrepo1-path=/pgbackrest\nrepo1-s3-bucket=backups\nrepo1-s3-region=us-east-1\n\
             repo1-s3-endpoint=s3.default.svc\nrepo1-storage-port=8334\nrepo1-s3-uri-style=path\n\
             repo1-storage-ca-file={}\nrepo1-s3-key={ACCESS_KEY}\nrepo1-s3-key-secret={secret}\nrepo1-bundle=y\n\
             repo1-retention-full=99\ncompress-type=zst\ncompress-level=3\nprocess-max=3\nstart-fast=y\n\
             lock-path={dir}\nspool-path={dir}\nlog-level-file=off\n\
             [db]\npg1-path={dir}/data\npg1-socket-path={dir}\npg1-user=postgres\n",
            authority.display()
        );
        std::fs::create_dir(&this.dir).unwrap();
        std::fs::write(this.dir.join("conf"), settings).unwrap();
        run(&["chown", "-R", "nobody", &dir.to_string()], "").await.success();
        this.shell("initdb --data-checksums -U postgres -D data").await.success();
        this.start_server().await;
        this.sql("alter system set archive_command = 'true'; select pg_reload_conf()").await;
        this
    }

    pub async fn sql(&self, sql: &str) -> String {
        self.shell_with("psql -h $PWD -U postgres -XqtA -v ON_ERROR_STOP=1", sql).await.success()
    }

    /// Called once the data is loaded, so that the load's log is not archived.
    pub async fn begin_archiving(&self) {
        self.sql("select pg_switch_wal(); checkpoint").await;
        wait_for("the load's log to be dropped", async || {
            ensure!(self.sql("select count(*) from pg_ls_archive_statusdir() where name like '%.ready'").await == "0");
            Ok(())
        })
        .await;
        self.shell("pgbackrest stanza-create").await.success();
        self.sql("alter system set archive_command = 'pgbackrest archive-push %p'; select pg_reload_conf()").await;
    }

    pub async fn backup(&self) -> Duration {
        let began = Instant::now();
        self.shell("pgbackrest backup --type=full").await.success();
        began.elapsed()
    }

    /// Until the server takes writes.
    pub async fn restore(&self) -> Duration {
        self.remove().await;
        let began = Instant::now();
        self.shell("pgbackrest restore").await.success();
        self.start_server().await;
        began.elapsed()
    }

    pub async fn remove(&self) {
        self.shell("pg_ctl stop -D data -m immediate && rm -r data && sync").await.success();
    }

    async fn start_server(&self) {
        let start = "pg_ctl start -D data -l log -o \"-k $PWD -c listen_addresses= -c archive_mode=on -c hot_standby=off\" && \
                     until pg_isready -qh $PWD -U postgres; do pg_ctl status -D data || exit; sleep 0.05; done";
        self.shell(start).await.success();
    }

    async fn shell(&self, script: &str) -> Output {
        self.shell_with(script, "").await
    }

    async fn shell_with(&self, script: &str, input: &str) -> Output {
        let setting = r#"cd "$1" && export PATH=$2/bin:/usr/bin:/bin PGBACKREST_CONFIG=$1/conf PGBACKREST_STANZA=db"#;
        let (script, dir) = (format!("{setting} && {script}"), self.dir.display().to_string());
        let nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"];
        run(&[&nobody[..], &["sh", "-c", &script, "sh", &dir, &postgres_folder()]].concat(), input).await
    }
}
