//! The flags that `run` and `explain` share, so that both come to the same budgets.

use holdfast_budgets::Settings;
use holdfast_runtime::syntax::is_dns_subdomain;

use crate::flags::parse_namespace;

pub const FLAGS: [&str; 3] = ["--trusted-namespaces", "--literal-budgets", "--budget-workloads"];

#[derive(clap::Parser)]
pub struct Flags {
    /// The namespaces whose PDBPolicies may reach other namespaces, or * for all
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_trusted)]
    trusted_namespaces: Vec<String>,
    /// Keep a budget's figure even where it allows no eviction
    #[arg(long)]
    literal_budgets: bool,
    /// The CRDs of further workloads that get budgets, such as rollouts.argoproj.io. They need a scale subresource
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_crd)]
    budget_workloads: Vec<String>,
}

impl Flags {
    pub fn settings(&self) -> Settings {
        Settings {
            trusted: self.trusted_namespaces.clone(),
            literal: self.literal_budgets,
            workloads: self.budget_workloads.clone(),
        }
    }
}

fn parse_trusted(name: &str) -> Result<String, String> {
    if name.trim() == "*" { Ok("*".into()) } else { parse_namespace(name) }
}

fn parse_crd(name: &str) -> Result<String, &'static str> {
    let name = Some(name.trim()).filter(|name| name.contains('.') && is_dns_subdomain(name));
    name.map(String::from).ok_or("give a CRD's name, which is PLURAL.GROUP")
}
