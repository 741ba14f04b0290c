//! The servers' images, which are packed when a test first needs them.

use serde_json::json;
use tokio::sync::OnceCell;

use crate::{Lab, run};

/// A root file system in `$1`, with the program `$2` as `asd`.
const PACK: &str = r#"
mkdir -p "$1"/{bin,etc,opt/aerospike,usr/bin} && chmod 755 "$1"
cp /bin/busybox "$1/bin/" && chroot "$1" /bin/busybox --install -s /bin
strip -o "$1/usr/bin/asd" "$2" && chmod 755 "$1/usr/bin/asd"
echo 'hosts: files dns' >"$1/etc/nsswitch.conf"
{ ldd "$2" 2>/dev/null || true; } | { grep -oP '\s\K/(usr/)?lib\S*(?= \()' || true; } | xargs -r cp --dereference --parents -t "$1"
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    /// The Community server in `AEROSPIKE_SERVER`, and an older one in `AEROSPIKE_OLD_SERVER`.
    Real,
    /// The stand-in, as Community Edition.
    StandIn,
    /// The stand-in, as Enterprise Edition.
    Enterprise,
    /// The stand-in, as Federal Edition.
    Federal,
}

#[derive(Clone, Debug)]
pub struct Images {
    pub image: String,
    /// What the server says that its version is.
    pub build: String,
}

impl Server {
    pub async fn current(self, lab: &Lab) -> &'static Images {
        self.image(lab, false).await
    }

    pub async fn older(self, lab: &Lab) -> &'static Images {
        self.image(lab, true).await
    }

    async fn image(self, lab: &Lab, older: bool) -> &'static Images {
        static LOADED: [OnceCell<Images>; 8] = [const { OnceCell::const_new() }; 8];
        LOADED[self as usize * 2 + usize::from(older)].get_or_init(|| self.load(lab, older)).await
    }

    async fn load(self, lab: &Lab, older: bool) -> Images {
        let (program, build) = if self == Self::Real {
            let variable = if older { "AEROSPIKE_OLD_SERVER" } else { "AEROSPIKE_SERVER" };
            let program = std::env::var(variable).unwrap_or_else(|_| panic!("set {variable} to the path of an asd"));
            let version = run(&[&program, "--version"], "").await.success();
            (program, version.rsplit(' ').next().unwrap_or_default().to_owned())
        } else {
            (format!("{}/aerospike", Lab::binaries()), if older { "8.1.1.0" } else { "8.1.2.0" }.to_owned())
        };
        let (name, edition) = match self {
            Self::Real => ("aerospike-server", "community"),
            Self::StandIn => ("aerospike-stand-in", "community"),
            Self::Enterprise => ("aerospike-stand-in-enterprise", "enterprise"),
            Self::Federal => ("aerospike-stand-in-federal", "federal"),
        };
        let (image, rootfs) = (format!("lab.local/{name}:{build}"), Lab::dir().join(format!("{name}-{build}")));
        let rootfs = rootfs.to_str().expect("a plain path");
        run(&["bash", "-euc", PACK, "-", rootfs, &program], "").await.success();
        let env =
            ["PATH=/usr/bin:/bin".into(), format!("STAND_IN_EDITION={edition}"), format!("STAND_IN_BUILD={build}")];
        lab.control(&["load-folder", rootfs, &image, &json!({"Cmd": ["asd"], "Env": env}).to_string()]).await.success();
        Images { image, build }
    }
}
