//! The flags that choose images, which `run` and `images` share.

use clap::{Arg, ArgAction, ArgMatches, Command};
use holdfast_reconciler::Images;
use holdfast_reconciler::commands::{ImageFlag, ImageValue};

use crate::engine::ENGINES;

#[derive(clap::Args)]
#[group(id = "image_flags")]
pub struct Flags {
    /// The image that database pods copy the agent from [default: $AGENT_IMAGE, or holdfast:VERSION]
    #[arg(long, value_name = "IMAGE", env = "HOLDFAST_AGENT_IMAGE", value_parser = parse_image)]
    agent_image: Option<String>,
    /// The image of MongoDB's own agent, for a database that names an Ops Manager project. Without a tag, that follows
    /// from Ops Manager's version [default: $AGENT_IMAGE, if that is one]
    #[arg(long, value_name = "IMAGE", env = "MONGODB_AGENT_IMAGE", value_parser = parse_image)]
    mongodb_agent_image: Option<String>,
    /// A registry or mirror that replaces docker.io, ghcr.io and quay.io for the databases' images
    #[arg(long, value_name = "HOST[/PATH]", value_parser = parse_image)]
    image_registry: Option<String>,
    #[command(flatten)]
    engines: EngineFlags,
}

/// What the engines' own flags set.
struct EngineFlags(Images);

fn engine_flags() -> impl Iterator<Item = ImageFlag> {
    ENGINES.iter().filter_map(|engine| engine.profile().image_flag)
}

impl clap::Args for EngineFlags {
    fn augment_args(command: Command) -> Command {
        command.args(engine_flags().map(|ImageFlag { name, help, value }| {
            let flag = Arg::new(name).long(name).help(help);
            match value {
                ImageValue::Pin { parse_version, .. } => {
                    let parse = move |pair: &str| parse_pin(pair, parse_version);
                    flag.value_name("VERSION=IMAGE").action(ArgAction::Append).value_parser(parse)
                }
                ImageValue::Repository { env, .. } => {
                    flag.value_name("REPOSITORY").env(env).value_parser(parse_repository)
                }
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for EngineFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(Images::default());
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for ImageFlag { name, value, .. } in engine_flags() {
            match value {
                ImageValue::Pin { pins, .. } => {
                    pins(&mut self.0).extend(matches.get_many::<(String, String)>(name).into_iter().flatten().cloned());
                }
                ImageValue::Repository { repository, .. } => *repository(&mut self.0) = matches.get_one(name).cloned(),
            }
        }
        Ok(())
    }
}

impl Flags {
    pub fn settings(&self) -> anyhow::Result<Images> {
        let inherited = std::env::var("AGENT_IMAGE").ok().filter(|image| !image.trim().is_empty());
        let inherited = inherited.map(|image| parse_image(&image)).transpose();
        let inherited = inherited.map_err(|remedy| anyhow::anyhow!("AGENT_IMAGE: {remedy}"))?;
        // MongoDB's own operator has a variable of this name too.
        let is_mongodbs =
            |image: &String| image.rsplit('/').next().is_some_and(|name| name.starts_with("mongodb-agent"));
        let ours = self.agent_image.clone().or(inherited.clone().filter(|image| !is_mongodbs(image)));
        Ok(Images {
            agent: ours.unwrap_or_else(|| concat!("holdfast:", env!("CARGO_PKG_VERSION")).into()),
            mongodb_agent: self.mongodb_agent_image.clone().or(inherited.filter(is_mongodbs)),
            registry: self.image_registry.clone(),
            ..self.engines.0.clone()
        })
    }
}

fn parse_image(image: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    let is_valid = |image: &str| !image.is_empty() && !image.contains("//") && image.chars().all(is_allowed);
    let image = image.trim_start().trim_end_matches(|c: char| c == '/' || c.is_whitespace());
    is_valid(image)
        .then(|| image.into())
        .ok_or("write it like registry.example.com/path, with no scheme or spaces".into())
}

fn parse_repository(repository: &str) -> Result<String, String> {
    let repository = parse_image(repository)?;
    let has_tag = repository.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    if has_tag { Err("leave out the tag, which is each resource's spec.version".into()) } else { Ok(repository) }
}

fn parse_pin(pair: &str, parse_version: fn(&str) -> Result<String, String>) -> Result<(String, String), String> {
    let (version, image) = pair.split_once('=').ok_or("write VERSION=IMAGE or VERSION=sha256:DIGEST")?;
    let version = parse_version(version)?;
    let image = parse_image(image)?;
    if image.strip_prefix("sha256:").is_some_and(|hex| hex.len() != 64 || !hex.bytes().all(|c| c.is_ascii_hexdigit())) {
        return Err("a sha256 digest has 64 hexadecimal digits".into());
    }
    Ok((version, image))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_postgres_image(pair: &str) -> Result<(String, String), String> {
        let flag = engine_flags().find(|flag| flag.name == "postgres-image").unwrap();
        let ImageValue::Pin { parse_version, .. } = flag.value else { panic!("it takes a pin") };
        parse_pin(pair, parse_version)
    }

    #[test]
    fn spaces_around_an_image_change_nothing() {
        assert_eq!(parse_image(" mirror.example/ "), Ok("mirror.example".into()));
        assert_eq!(parse_postgres_image("17.4= sha256:12"), Err("a sha256 digest has 64 hexadecimal digits".into()));
    }

    #[test]
    fn a_fuzzed_pin_reads_the_same_again() {
        let digest = format!("17.4-alpine=sha256:{}", "0".repeat(64));
        holdfast_test_support::fuzz_text(&[&*digest, "17.4=registry.example.com:5000/pg:17"], |text| {
            let Ok((version, image)) = parse_postgres_image(text) else { return false };
            assert_eq!(parse_postgres_image(&format!("{version}={image}")), Ok((version, image)));
            true
        });
    }
}
