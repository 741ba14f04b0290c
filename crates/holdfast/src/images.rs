//! The flags that choose images, which `run` and `images` share.

use holdfast_members::Images;
use holdfast_postgres::validate::Version;

#[derive(clap::Args)]
#[group(id = "image_flags")]
pub struct Flags {
    /// The image that database pods copy the agent from [default: $AGENT_IMAGE, or holdfast:VERSION]
    #[arg(long, value_name = "IMAGE", env = "HOLDFAST_AGENT_IMAGE", value_parser = parse_image)]
    agent_image: Option<String>,
    /// A registry or mirror that replaces docker.io and quay.io for the databases' images
    #[arg(long, value_name = "HOST[/PATH]", value_parser = parse_image)]
    image_registry: Option<String>,
    /// Pin one spec.version to a digest (17.4=sha256:...) or to another image; repeatable
    #[arg(long, value_name = "VERSION=IMAGE", value_parser = parse_postgres_image)]
    postgres_image: Vec<(String, String)>,
    /// The same for one version of mongod (8.0.23=sha256:...); repeatable
    #[arg(long, value_name = "VERSION=IMAGE", value_parser = parse_mongodb_image)]
    mongodb_image: Vec<(String, String)>,
    /// The repository of Ops Manager's image, whose tag is spec.version
    #[arg(long, value_name = "REPOSITORY", env = "OPS_MANAGER_IMAGE_REPOSITORY", value_parser = parse_repository)]
    ops_manager_image: Option<String>,
}

impl Flags {
    pub fn settings(&self) -> anyhow::Result<Images> {
        Ok(Images {
            agent: self.agent_image()?,
            registry: self.image_registry.clone(),
            overrides: self.postgres_image.iter().cloned().collect(),
            mongodb: self.mongodb_image.iter().cloned().collect(),
            ops_manager: self.ops_manager_image.clone(),
            pull_secrets: Vec::new(),
        })
    }

    fn agent_image(&self) -> anyhow::Result<String> {
        let inherited = std::env::var("AGENT_IMAGE").ok().filter(|image| !image.trim().is_empty());
        let image = match (&self.agent_image, inherited) {
            (Some(image), _) => return Ok(image.clone()),
            (None, None) => return Ok(concat!("holdfast:", env!("CARGO_PKG_VERSION")).into()),
            (None, Some(image)) => parse_image(&image).map_err(|remedy| anyhow::anyhow!("AGENT_IMAGE: {remedy}"))?,
        };
        // The original operator has a variable of this name too.
        let is_mongodbs = image.rsplit('/').next().is_some_and(|name| name.starts_with("mongodb-agent"));
        anyhow::ensure!(
            !is_mongodbs,
            "AGENT_IMAGE: {image} is MongoDB's agent; name an image of Holdfast, or unset it"
        );
        Ok(image)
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

fn parse_postgres_image(pair: &str) -> Result<(String, String), String> {
    parse_pin(pair, |version| Ok(version.parse::<Version>().map_err(|error| error.message)?.to_string()))
}

fn parse_mongodb_image(pair: &str) -> Result<(String, String), String> {
    let parse = str::parse::<holdfast_mongodb::version::Version>;
    parse_pin(pair, |version| Ok(parse(version).map_err(|error| error.to_string())?.to_string()))
}

fn parse_pin(pair: &str, parse_version: impl Fn(&str) -> Result<String, String>) -> Result<(String, String), String> {
    let (version, image) = pair.split_once('=').ok_or("write VERSION=IMAGE or VERSION=sha256:DIGEST")?;
    let (version, image) = (parse_version(version)?, parse_image(image)?);
    if image.strip_prefix("sha256:").is_some_and(|hex| hex.len() != 64 || !hex.bytes().all(|c| c.is_ascii_hexdigit())) {
        return Err("a sha256 digest has 64 hexadecimal digits".into());
    }
    Ok((version, image))
}

#[cfg(test)]
mod tests {
    use super::*;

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
