//! `tacit postgres`.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tacit_db::Db;
use tacit_files::{ROOT, Tree, WriteBack};
use tacit_fuse::{Mount, MountPoint};
use tokio::runtime::{Builder, Handle};
use tokio::task::spawn_blocking;

use crate::exit::{Exit, usage};
use crate::files::Files;
use crate::mounting;
use crate::options::{Store, is_beyond_loopback};
use crate::postgres::account::Account;
use crate::postgres::data::{DataDirectory, FOLDER};
use crate::postgres::installation::Installations;
use crate::postgres::launcher::Launch;
use crate::postgres::password::Password;
use crate::postgres::process::Processes;
use crate::postgres::settings::{self, Setting};
use crate::schedule::Schedule;
use crate::served::{self, Defaults, OpenArgs};
use crate::stop::Stop;
use crate::terminal::say;

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// How often to try a port that is in use. After a crash, the last PostgreSQL may take a moment to end.
const PORT_TRIES: u32 = 40;
/// How long a shutdown waits for a store that makes no progress.
const STORE_WAIT_TO_STOP: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(
    after_help = "The first password of the role postgres is TACIT_POSTGRES_PASSWORD. Without \
                        that it is random, and printed once."
)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// Where to listen. Without --setting ssl=on it must be a loopback address. Port 0 picks a free port.
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:5432")]
    listen: String,
    /// A setting of PostgreSQL's, such as work_mem=16MB. Repeat it for more.
    #[arg(short = 'c', long, value_name = "NAME=VALUE")]
    setting: Vec<Setting>,
    /// The folder of the programs postgres and initdb [default: found on the PATH, or in the
    /// distribution's usual place].
    #[arg(long, value_name = "DIR")]
    postgres_bin: Option<PathBuf>,
    /// The user whom root runs PostgreSQL as [default: postgres, or else nobody].
    #[arg(long, value_name = "USER")]
    run_as: Option<String>,
    /// Give the role postgres a new password, in the same way as its first.
    #[arg(long)]
    reset_password: bool,
    /// Follow the server that has the store, and start PostgreSQL when that dies.
    #[arg(long)]
    standby: bool,
    #[command(flatten)]
    schedule: Schedule,
    #[command(flatten)]
    opening: OpenArgs,
}

/// All that is checked first, so that a server that cannot run neither makes nor fences a store.
struct Server<'a> {
    args: &'a Args,
    account: Account,
    installations: Installations,
    password: Password,
    address: SocketAddr,
}

pub fn run(args: &Args) -> Result<()> {
    args.opening.check()?;
    let server = Server::new(args)?;
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let mut stop = runtime.block_on(async { Stop::listen() })?;
    // A block is half of PostgreSQL's page. Most commits change only one half, and padding costs less.
    let usual = Defaults { stands_by: args.standby, ..mounting::defaults() };
    let Some(db) = args.opening.open(&args.store, &usual, &runtime, &mut stop)? else {
        return Ok(());
    };
    if args.standby {
        say("Standing by: PostgreSQL starts once the store has no other live server.");
    }
    // With no timer, what a query that only reads leaves behind waits for the next commit.
    let files = Files::own(&db, WriteBack::ForDatabase);
    let served = runtime.block_on(files.beside(&args.schedule, server.serve(&db, &files, stop)));
    let served = served::close(&db, served);
    runtime.shutdown_background();
    served
}

/// The address that PostgreSQL will bind.
fn free_address(listen: &str) -> Result<SocketAddr> {
    for _ in 0..PORT_TRIES {
        match TcpListener::bind(listen).and_then(|it| it.local_addr()) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => std::thread::sleep(LOOK_EVERY),
            bound => return bound.with_context(|| format!("cannot listen on {listen}")),
        }
    }
    bail!(
        "cannot listen on {listen}, which is in use, perhaps by the machine's own PostgreSQL. Give \
         --listen another port"
    )
}

/// Waits until a signal comes, or fails once the engine has stopped by itself.
async fn until_stopped(db: &Db, stop: &mut Stop) -> Result<()> {
    let engine = db.clone();
    let ended = stop.unless(spawn_blocking(move || engine.wait())).await;
    Ok(ended.transpose()?.transpose().map(drop)?)
}

impl<'a> Server<'a> {
    fn new(args: &'a Args) -> Result<Self> {
        ensure!(
            !is_beyond_loopback(&args.listen) || settings::has_tls(&args.setting),
            usage(format!(
                "cannot listen on {} without TLS, since the network could read every query. Give \
                 --setting ssl=on, with ssl_cert_file and ssl_key_file",
                args.listen
            ))
        );
        let account = Account::choose(args.run_as.as_deref())?;
        let installations = Installations::find(args.postgres_bin.as_deref(), &account)?;
        tacit_fuse::check_access()
            .context("cannot mount, which needs /dev/fuse and fusermount3")?;
        let (password, address) = (Password::choose()?, free_address(&args.listen)?);
        Ok(Self { args, account, installations, password, address })
    }

    async fn serve(&self, db: &Db, files: &Files, mut stop: Stop) -> Result<()> {
        let prepare = async {
            files.until_taken_over().await;
            db.set_store_wait(Duration::MAX);
            let tree = files.tree().await?;
            anyhow::Ok((tree, self.plan(&DataDirectory(tree)).await?))
        };
        let (tree, launch) = tokio::select! {
            prepared = prepare => prepared?,
            stopped = until_stopped(db, &mut stop) => return stopped,
        };
        // While a file is open, nobody can revert to a snapshot.
        let _open = tree.open_file(ROOT)?;
        let mut processes = Processes::start(launch.command(self.mount(tree).await?)?)?;
        let mut is_ready = false;
        let announce = async {
            self.announce(&DataDirectory(tree), launch.password.is_some()).await?;
            is_ready = true;
            std::future::pending().await
        };
        let mut ended = tokio::select! {
            status = processes.ended() => Ok(Some(status?)),
            stopped = until_stopped(db, &mut stop) => stopped.map(|()| None),
            failed = announce => failed,
        };
        db.set_store_wait(STORE_WAIT_TO_STOP);
        if is_ready && matches!(ended, Ok(None)) {
            say("Stopping PostgreSQL. A second signal stops it at once, and loses no commit.");
            processes.shut_down();
            ended = tokio::select! {
                status = processes.ended() => Ok(Some(status?)),
                stopped = until_stopped(db, &mut stop) => {
                    db.set_store_wait(Duration::ZERO);
                    stopped.map(|()| None)
                }
            };
        }
        let output = processes.end().await;
        // This stores the last lines of the log. Every commit is stored already.
        let closed = tree.close().await;
        let log = format!("`tacit mount STORE DIR -o uid=$(id -u)` shows its log in {FOLDER}/log");
        let ended = ended?;
        closed.context("PostgreSQL has stopped. Every acknowledged commit is in the store")?;
        match ended.filter(|status| !status.success()) {
            None => Ok(()),
            Some(status) if is_ready => {
                bail!(
                    "PostgreSQL ended with {status}. Every acknowledged commit is in the store. {log}"
                )
            }
            Some(_) => {
                let cause = DataDirectory(tree).cause_of_failed_start().await.unwrap_or(output);
                bail!("PostgreSQL did not start. {log}. It said:\n{cause}")
            }
        }
    }

    async fn plan(&self, data: &DataDirectory<'_>) -> Result<Launch> {
        let version = data.version().await?;
        ensure!(
            version.is_some() || self.args.opening.may_create(),
            Exit::Absent.because("the store has no PostgreSQL database. Give --create to make one")
        );
        let installation = self.installations.for_database(version)?;
        let (bin, major, creates) =
            (installation.bin.clone(), installation.major, version.is_none());
        let sets_password = creates || self.args.reset_password || data.needs_password().await?;
        data.forget_last_server().await?;
        let verb = if creates { "Making a database with" } else { "Starting" };
        say(format_args!(
            "{verb} PostgreSQL {major} from {}, as {}.",
            bin.display(),
            self.account.name
        ));
        Ok(Launch {
            account: self.account.clone(),
            bin,
            major,
            creates,
            password: sets_password.then(|| self.password.text.clone()),
            arguments: settings::arguments(&self.args.setting, self.address),
        })
    }

    /// The top folder of a mount that no path leads to. The kernel removes it with its last user, so no
    /// crash leaves it behind, and no indexer or backup program copies from it.
    async fn mount(&self, tree: &Tree) -> Result<OwnedFd> {
        let mut options = tacit_fuse::Options::default();
        // The user's number may differ from machine to machine.
        options.owner =
            tacit_fuse::Owner { uid: Some(self.account.uid), gid: Some(self.account.gid) };
        if !self.account.is_caller() {
            options.add("allow_other").map_err(usage)?;
        }
        let (tree, runtime) = (tree.clone(), Handle::current());
        let mount = move || {
            let private =
                tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
            // If detaching failed, removing all that is in the folder would delete the database.
            let (point, private) = (private.path().join("mount"), private.keep());
            std::fs::create_dir(&point)?;
            let mount = Mount::new(tree, MountPoint::new(&point)?, &options, runtime);
            let top = mount.and_then(Mount::detach);
            std::fs::remove_dir(point).and_then(|()| std::fs::remove_dir(private)).ok();
            top
        };
        spawn_blocking(mount).await?.context("cannot mount, which needs /dev/fuse and fusermount3")
    }

    /// Waits until PostgreSQL is ready, and prints how to reach it.
    async fn announce(&self, data: &DataDirectory<'_>, has_new_password: bool) -> Result<()> {
        while !data.is_ready().await? {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        let mut user = String::from("postgres");
        if has_new_password {
            data.keep_password().await?;
        }
        if has_new_password && self.password.is_random {
            say("This password is printed only once. --reset-password makes another.");
            user = format!("{user}:{}", self.password.text);
        }
        // Nobody need be reading.
        writeln!(io::stdout(), "postgresql://{user}@{}/postgres", self.address).ok();
        say(format_args!("Ready for PostgreSQL clients on {}", self.address));
        Ok(())
    }
}
