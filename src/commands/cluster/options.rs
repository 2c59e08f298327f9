//! Arguments that the cluster's commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::value_parser;
use tacit_cluster::{Config, Error, Folder, Location, Owner, Pace, Settings};

use crate::exit::{Exit, usage};
use crate::options::{Store, parse_count, parse_duration, parse_size};
use crate::redis_port::{Listen, RedisPort};
use crate::terminal::{self, count, say};

/// How long a stopping node lets a snapshot go on. Its log has the data.
const GRACE: Duration = Duration::from_secs(5);

#[derive(clap::Args, Default)]
pub struct Threads {
    /// The threads that sort and merge [default: one for each core].
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Threads {
    /// Runs `work` on a runtime of its own.
    pub fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if let Some(threads) = self.threads {
            rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global()?;
        }
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(work);
        runtime.shutdown_timeout(GRACE);
        result
    }
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Kind {
    /// Work starts a burst of padded bundles. The hosts learn when, and the work's size class.
    #[default]
    Burst,
    /// Keys are sent as they come. The hosts learn how many there are, and when.
    OnDemand,
}

#[derive(clap::Args)]
pub struct Pacing {
    /// When a gateway sends, which decides what the network and the hosts learn.
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pace: Kind,
}

impl Pacing {
    pub fn pace(&self) -> Pace {
        match self.pace {
            Kind::Burst => Pace::Burst,
            Kind::OnDemand => Pace::OnDemand,
        }
    }

    /// Says what `observers` learn at this pace.
    pub fn announce(&self, observers: &str) {
        say(match self.pace {
            Kind::Burst => format!(
                "Pace: burst. {observers} can tell when work starts, and roughly how long and how \
                 heavy it is. All short work looks the same."
            ),
            Kind::OnDemand => format!(
                "Pace: on demand. {observers} can tell exactly how many keys are asked for, and when."
            ),
        });
    }
}

#[derive(clap::Args)]
pub struct Port {
    #[command(flatten)]
    listen: Listen,
    /// How soon a pipeline that may write is answered, if only with an error. Keep it below the
    /// clients' time-out [default: as for `tacit serve`].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    reply_limit: Option<Duration>,
}

impl Port {
    pub fn bind(&self, store: &Location) -> Result<RedisPort> {
        self.listen.bind(store, |it| it.reply_limit = self.reply_limit.unwrap_or(it.reply_limit))
    }
}

#[derive(clap::Args)]
pub struct Dir {
    /// The folder with cluster.toml and the certificates.
    #[arg(long, value_name = "DIR", default_value = "tacit-cluster")]
    dir: PathBuf,
}

impl Dir {
    pub fn folder(&self) -> Folder {
        Folder(self.dir.clone())
    }

    pub fn config(&self) -> Result<Config> {
        let path = self.folder().config_path();
        let advice = "Name the folder that `tacit cluster init` wrote with --dir";
        ensure!(
            path.try_exists().unwrap_or(true),
            usage(format_args!("there is no {}. {advice}", path.display()))
        );
        Ok(self.folder().config().map_err(usage)?)
    }

    /// The config, which must be that of the owner's cluster.
    pub fn config_of(&self, owner: &Owner) -> Result<Config> {
        let (config, path) = (self.config()?, self.folder().config_path());
        let (path, store) = (path.display(), owner.location());
        ensure!(owner.owns(&config), "{path} is for another cluster than {store}");
        Ok(config)
    }
}

impl Store {
    /// The cluster in this store, or `None` if there never was a store here.
    pub fn cluster_if_any(&self) -> Result<Option<Owner>> {
        match Owner::open(self.location.clone(), crate::globals::home()?) {
            Err(Error::Log(tacit_log::Error::NoStore(_))) => Ok(None),
            opened => Ok(Some(opened?)),
        }
    }

    pub fn cluster(&self) -> Result<Owner> {
        self.cluster_if_any()?.ok_or_else(|| self.no_cluster())
    }

    pub fn no_cluster(&self) -> anyhow::Error {
        let location = &self.location;
        let advice = format!(
            "there is no cluster at {location}. Make one with `tacit cluster init`, or with --create \
             on `tacit cluster dev` or `import`"
        );
        Exit::Absent.because(advice).into()
    }

    pub fn new_cluster(&self, settings: Settings) -> Result<Owner> {
        let owner = Owner::create(self.location.clone(), crate::globals::home()?, settings)?;
        say(format_args!("Made a cluster at {}: {}.", self.location, describe(&settings)));
        terminal::say_where_the_key_is(&owner.key_path());
        Ok(owner)
    }
}

pub fn describe(settings: &Settings) -> String {
    let (records, shards) =
        (count(settings.records, "record"), count(settings.shards as u64, "shard"));
    format!(
        "room for {records} of up to {}, in {shards}",
        count(settings.value_size as u64, "byte")
    )
}

pub fn parse_value_size(text: &str) -> Result<usize, String> {
    parse_size(text).map(|bytes| bytes.try_into().unwrap_or(usize::MAX))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sizes")]
pub struct Sizes {
    /// The number of shards [default: 2].
    #[arg(long, value_name = "COUNT")]
    pub shards: Option<usize>,
    /// How many records must fit. Each epoch passes over all of this room [default: 100000].
    #[arg(long, value_name = "COUNT", value_parser = parse_count)]
    pub records: Option<u64>,
    /// The longest value, up to 16KiB. Every record takes this much, for good [default: 160].
    #[arg(long, value_name = "SIZE", value_parser = parse_value_size)]
    pub value_size: Option<usize>,
}

impl Sizes {
    /// These sizes, and those of `usual` for the rest.
    pub fn or(&self, usual: Settings) -> Settings {
        Settings {
            records: self.records.unwrap_or(usual.records),
            value_size: self.value_size.unwrap_or(usual.value_size),
            shards: self.shards.unwrap_or(usual.shards),
        }
    }

    /// Describes a cluster that was made earlier, and warns if it has other sizes than these.
    pub fn announce(&self, owner: &Owner) -> Result<Settings> {
        let actual = owner.layout()?.settings;
        say(format_args!("Opened the cluster at {}: {}.", owner.location(), describe(&actual)));
        if self.or(actual) != actual {
            terminal::warn(
                "the cluster already exists, and keeps its sizes. `tacit cluster reshard` changes \
                 --shards and --records",
            );
        }
        Ok(actual)
    }
}
