//! The helpers that `mount` and `umount` run for a line of `/etc/fstab`, or for a mount unit of systemd.
//!
//! The first starts `tacit mount` in the background, and ends once that has mounted or failed.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;

use crate::exit::Exit;
use crate::{mounting, terminal};

/// What `mount` takes for a mount that has failed.
const FAILED: u8 = 32;
const TRIES: u32 = 6;
const PAUSE: Duration = Duration::from_secs(2);
/// The options that are for `mount` or systemd, or that change nothing here.
const IGNORED: [&str; 14] = [
    "_netdev",
    "nofail",
    "auto",
    "noauto",
    "user",
    "nouser",
    "users",
    "owner",
    "group",
    "comment",
    "atime",
    "relatime",
    "nodiratime",
    "lazytime",
];

/// Mounts a store in the background. Each option is one of `tacit mount -o`, a flag of `tacit mount`
/// without its dashes, home=DIR for TACIT_HOME, or env.NAME=VALUE.
#[derive(Parser)]
#[command(name = "mount.tacit")]
struct Line {
    store: String,
    directory: PathBuf,
    /// Options, joined with commas.
    #[arg(short, value_delimiter = ',')]
    options: Vec<String>,
    /// Do nothing.
    #[arg(short)]
    fake: bool,
    /// What `mount` may pass on. It changes nothing.
    #[arg(short, short_aliases = ['n', 'v'], action = clap::ArgAction::Count, hide = true)]
    sloppy: u8,
    #[arg(short, hide = true)]
    type_name: Option<String>,
}

/// Does a helper's work, if this program was run under the name of one.
pub fn run_if_invoked(root: impl FnOnce() -> clap::Command) -> Option<ExitCode> {
    let program = PathBuf::from(std::env::args_os().next()?);
    let done = match program.file_name()?.to_str()? {
        "mount.tacit" | "mount.fuse.tacit" => mount(&Line::parse(), &root()),
        "umount.fuse.tacit" => unmount(),
        _ => return None,
    };
    Some(if done.inspect_err(terminal::fail).unwrap_or(false) {
        ExitCode::SUCCESS
    } else {
        FAILED.into()
    })
}

impl Line {
    /// The arguments and the variables of `tacit mount`.
    fn translate(&self, root: &clap::Command) -> (Vec<OsString>, Vec<(&str, &str)>) {
        let own = root.find_subcommand("mount").into_iter().flat_map(clap::Command::get_arguments);
        let flags: Vec<_> =
            own.chain(root.get_arguments()).filter_map(clap::Arg::get_long).collect();
        let (mut words, mut variables) = (vec![OsString::from("mount")], Vec::new());
        // `mount -a` knows by this name that it is mounted already.
        words
            .extend((!self.store.contains(',')).then(|| format!("-ofsname={}", self.store).into()));
        let mut last_flag = None;
        for option in &self.options {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let flag = name.replace('_', "-");
            match name.strip_prefix("env.") {
                Some(variable) => variables.push((variable, value)),
                None if name == "home" => variables.push(("TACIT_HOME", value)),
                None if IGNORED.contains(&name) || name.to_ascii_lowercase().starts_with("x-") => {}
                None if flags.contains(&&*flag) => {
                    words.push(format!("--{flag}{}", &option[name.len()..]).into());
                    last_flag = Some(flag);
                }
                // As in snapshots=24hourly,14daily.
                None if let Some(flag) = &last_flag
                    && name.starts_with(|it: char| it.is_ascii_digit()) =>
                {
                    words.push(format!("--{flag}={option}").into());
                }
                None => words.push(format!("--mount-options={option}").into()),
            }
        }
        words.extend(["--".into(), (&self.store).into(), (&self.directory).into()]);
        (words, variables)
    }
}

/// Returns whether it has mounted. The server of an earlier mount ends a little after `umount` does.
fn mount(line: &Line, root: &clap::Command) -> Result<bool> {
    for left in (0..TRIES).rev().filter(|_| !line.fake) {
        match start(line, root)? {
            None => break,
            Some(ended) if left == 0 || ended.code() != Some(Exit::InUse as i32) => {
                return Ok(false);
            }
            Some(_) => terminal::say("Trying again, in case that server is stopping."),
        }
        std::thread::sleep(PAUSE);
    }
    Ok(true)
}

/// Stores the buffered calls first, since the machine may lose its network or its power right afterwards.
fn unmount() -> Result<bool> {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let is_hasty = words.iter().any(|it| it == "-l" || it == "-f");
    // If the server is gone or cannot store them, it is unmounted all the same.
    let opened = words.first().filter(|_| !is_hasty).and_then(|it| File::open(it).ok());
    if let Some(Err(error)) = opened.map(|directory| directory.sync_all()) {
        terminal::warn(format_args!("the last calls may not be stored: {error}"));
    }
    Err(Command::new("umount").arg("--internal-only").args(words).exec())
        .context("cannot run umount")
}

/// Shows what the server says until it has mounted, or returns how it ended. The rest goes to syslog.
fn start(line: &Line, root: &clap::Command) -> Result<Option<ExitStatus>> {
    let ((words, variables), mut server) =
        (line.translate(root), Command::new(std::env::current_exe()?));
    server.arg0("tacit").args(words).envs(variables).process_group(0);
    let mut server =
        server.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let (mut log, mut said) = (server.stderr.take().context("it has no output")?, Vec::new());
    // A buffer would take lines that are for the log.
    let mut byte = [0];
    while log.read(&mut byte)? == 1 {
        said.push(byte[0]);
        if byte == *b"\n" {
            std::io::stderr().write_all(&said).ok();
            if memchr::memmem::find(&said, mounting::READY.as_bytes()).is_some() {
                let mut logger = Command::new("logger");
                logger.args(["-t", "tacit"]).stdin(log).stdout(Stdio::null()).stderr(Stdio::null());
                if let Err(error) = logger.process_group(0).spawn() {
                    terminal::warn(format_args!(
                        "its messages are lost, since `logger` cannot run: {error}"
                    ));
                }
                return Ok(None);
            }
            said.clear();
        }
    }
    Ok(Some(server.wait()?))
}
