//! Default settings that follow the container's resources and the manifest's `tuning`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use holdfast_protocol::tuning::{
    CPU_REQUEST_VARIABLE, MEMORY_LIMIT_VARIABLE, MEMORY_REQUEST_VARIABLE, Profile, StorageKind, Tuning,
};

use super::settings::{Managed, name_in};

// Amounts of memory are in the server's kB.
const MB: u64 = 1024;
const GB: u64 = 1024 * MB;
/// Its quarter is the `shared_buffers` that initdb gives.
const STOCK_MEMORY: u64 = 512 * MB;
const STOCK_WORKERS: u64 = 8;
const PRELOAD: &str = "shared_preload_libraries";
/// initdb writes these whatever the machine, so they are nobody's choice.
const STOCK_LINES: [&str; 2] = ["shared_buffers = 128MB", "max_connections = 100"];

type Settings = Vec<(&'static str, String)>;

#[derive(Clone, Copy, Debug, Default)]
struct Container {
    /// Zero if it requests none.
    memory: u64,
    cpus: u64,
    has_statement_statistics: bool,
}

static CONTAINER: LazyLock<Container> = LazyLock::new(|| {
    let number = |variable| std::env::var(variable).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    Container {
        memory: usable_memory(number(MEMORY_REQUEST_VARIABLE) / 1024, number(MEMORY_LIMIT_VARIABLE) / 1024),
        cpus: number(CPU_REQUEST_VARIABLE),
        has_statement_statistics: has_module("pg_stat_statements.so"),
    }
});

pub fn file(tuning: Option<Tuning>, managed: &Managed) -> String {
    // An init script may edit the data directory's file and restart the server, with no chance for us to give way.
    if managed.private {
        return String::new();
    }
    let stored = std::fs::read(Path::new(managed.data).join("postgresql.conf")).unwrap_or_default();
    text(*CONTAINER, tuning.unwrap_or_default(), &String::from_utf8_lossy(&stored))
}

/// What the data directory's own file chooses stays in force: an image or an init script may have put it there.
fn text(container: Container, tuning: Tuning, stored: &str) -> String {
    let is_stock = |line: &&str| STOCK_LINES.contains(&line.split('#').next().unwrap_or_default().trim());
    let mut chosen: BTreeSet<String> = stored.lines().filter(|line| !is_stock(line)).filter_map(name_in).collect();
    // A file that it includes may preload a library which the data needs.
    if chosen.iter().any(|name| name.starts_with("include")) {
        chosen.insert(PRELOAD.into());
    }
    let all = [memory(container, tuning), workload(container, tuning), storage(tuning), statistics(container)];
    let ours = all.into_iter().flatten().filter(|(name, _)| !chosen.contains(*name));
    ours.map(|(name, value)| format!("{name} = '{value}'\n")).collect()
}

/// Only the request is certain. A token request under a larger limit still gets the server's stock size.
fn usable_memory(request: u64, limit: u64) -> u64 {
    if request == 0 { 0 } else { request.max(limit.min(STOCK_MEMORY)) }
}

/// Images keep the server's modules in one of a few places beside its programs.
fn has_module(file: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let server = std::env::split_paths(&path).find_map(|folder| folder.join("postgres").canonicalize().ok());
    let prefix = server.as_deref().and_then(|server| server.parent()?.parent());
    let folders = ["lib", "lib/postgresql", "lib64/pgsql"];
    prefix.is_some_and(|prefix| folders.iter().any(|folder| prefix.join(folder).join(file).exists()))
}

fn kilobytes(amount: u64) -> String {
    format!("{amount}kB")
}

fn max_connections(tuning: Tuning) -> u64 {
    let usual = match tuning.profile {
        Some(Profile::Web) => 200,
        Some(Profile::Oltp) => 300,
        _ => 100,
    };
    tuning.max_connections.map_or(usual, u64::from)
}

fn memory(Container { memory, cpus, .. }: Container, tuning: Tuning) -> Settings {
    if memory == 0 {
        return Vec::new();
    }
    let (buffers, cache) = match tuning.profile {
        Some(Profile::Desktop) => (memory / 16, memory / 4),
        _ => (memory / 4, memory / 4 * 3),
    };
    let maintenance = memory / if tuning.profile == Some(Profile::Warehouse) { 8 } else { 16 };
    let mut settings = vec![
        ("shared_buffers", kilobytes(buffers.max(8 * MB))),
        ("effective_cache_size", kilobytes(cache.max(8 * MB))),
        // The server takes less than 2 GB on some platforms.
        ("maintenance_work_mem", kilobytes(maintenance.clamp(16 * MB, 2 * GB - MB))),
    ];
    if let Some(profile) = tuning.profile {
        // How many sorts and hashes one backend is taken to run at once.
        let operations = match profile {
            Profile::Web | Profile::Oltp => 3,
            Profile::Warehouse | Profile::Mixed => 6,
            Profile::Desktop => 18,
        };
        let backends = max_connections(tuning) + cpus.max(STOCK_WORKERS);
        settings.push(("work_mem", kilobytes(((memory - buffers) / backends / operations).clamp(64, GB))));
    }
    settings
}

fn workload(Container { cpus, .. }: Container, tuning: Tuning) -> Settings {
    let Some(profile) = tuning.profile else { return Vec::new() };
    let mut counts = vec![("max_connections", max_connections(tuning))];
    if profile == Profile::Warehouse {
        counts.push(("default_statistics_target", 500));
    }
    if cpus >= 4 {
        let (cpus, half) = (cpus.min(1024), cpus.min(1024).div_ceil(2));
        counts.extend([
            ("max_worker_processes", cpus.max(STOCK_WORKERS)),
            ("max_parallel_workers", cpus),
            ("max_parallel_workers_per_gather", if profile == Profile::Warehouse { half } else { half.min(4) }),
            ("max_parallel_maintenance_workers", half.min(4)),
        ]);
    }
    let counts = counts.into_iter().map(|(name, count)| (name, count.to_string()));
    counts.chain([("checkpoint_completion_target", "0.9".into())]).collect()
}

fn storage(tuning: Tuning) -> Settings {
    let (cost, concurrency) = match tuning.storage {
        None => return Vec::new(),
        Some(StorageKind::Hdd) => ("4", "2"),
        Some(StorageKind::Ssd) => ("1.1", "200"),
        Some(StorageKind::San) => ("1.1", "300"),
    };
    vec![("random_page_cost", cost.into()), ("effective_io_concurrency", concurrency.into())]
}

fn statistics(container: Container) -> Settings {
    // Utility statements are kept as they were typed, and some hold passwords.
    let settings = [(PRELOAD, "pg_stat_statements".into()), ("pg_stat_statements.track_utility", "off".into())];
    settings.into_iter().filter(|_| container.has_statement_statistics).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const INITDB: &str = "max_connections = 100\t\t# (change requires restart)\nshared_buffers = 128MB\t# min 128kB\n\
                          #work_mem = 4MB\n";

    fn container(memory: u64, cpus: u64) -> Container {
        Container { memory, cpus, has_statement_statistics: true }
    }

    #[test]
    fn memory_follows_the_container_with_no_tuning() {
        assert_eq!(
            text(container(64 * GB, 16), Tuning::default(), INITDB),
            "shared_buffers = '16777216kB'\neffective_cache_size = '50331648kB'\nmaintenance_work_mem = '2096128kB'\n\
             shared_preload_libraries = 'pg_stat_statements'\npg_stat_statements.track_utility = 'off'\n"
        );
        assert_eq!(text(Container::default(), Tuning::default(), INITDB), "");
    }

    #[test]
    fn only_a_limit_takes_a_server_below_its_stock_size() {
        let cases = [(2 * GB, 8 * GB), (64 * MB, 8 * GB), (64 * MB, 256 * MB), (0, 8 * GB)];
        assert_eq!(cases.map(|(request, limit)| usable_memory(request, limit)), [2 * GB, 512 * MB, 256 * MB, 0]);
    }

    #[test]
    fn a_profile_gives_the_values_in_kubedbs_manual() {
        let tuning =
            Tuning { profile: Some(Profile::Web), storage: Some(StorageKind::Ssd), max_connections: Some(200) };
        let text = text(container(2 * GB, 2), tuning, INITDB);
        for want in [
            "max_connections = '200'",
            "shared_buffers = '524288kB'",
            "effective_cache_size = '1572864kB'",
            "maintenance_work_mem = '131072kB'",
            "work_mem = '2520kB'",
            "random_page_cost = '1.1'",
            "effective_io_concurrency = '200'",
        ] {
            assert!(text.lines().any(|line| line == want), "{want} is not in {text}");
        }
        assert!(!text.contains("parallel"), "{text}");
    }

    #[test]
    fn only_a_warehouse_gives_one_query_more_than_four_workers() {
        for (profile, want) in [(Profile::Warehouse, 8), (Profile::Oltp, 4)] {
            let text = text(container(GB, 16), Tuning { profile: Some(profile), ..Tuning::default() }, "");
            assert!(text.contains(&format!("max_parallel_workers_per_gather = '{want}'")), "{text}");
        }
    }

    #[test]
    fn what_an_image_or_a_script_has_chosen_stays() {
        for (added, kept) in [
            ("shared_preload_libraries = 'timescaledb'", PRELOAD),
            ("include_dir 'conf.d'", PRELOAD),
            ("Shared_Buffers=3GB", "shared_buffers"),
        ] {
            let text = text(container(GB, 1), Tuning::default(), &format!("{INITDB}{added}\n"));
            assert!(!text.contains(kept) && text.contains("effective_cache_size"), "{added}: {text}");
        }
    }

    #[test]
    fn a_fuzzed_file_only_takes_lines_away() {
        let all = text(container(GB, 1), Tuning::default(), "");
        holdfast_test_support::fuzz_text(&[format!("{INITDB}shared_buffers 1GB\ninclude x")], |stored| {
            let text = text(container(GB, 1), Tuning::default(), stored);
            assert!(text.lines().all(|line| all.contains(line)));
            text != all
        });
    }
}
