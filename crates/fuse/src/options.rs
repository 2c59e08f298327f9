//! The options of `-o`.

use fuser::{Config, MountOption, SessionACL};

/// Each option, and the one that it undoes.
const FLAGS: [[(&str, MountOption); 2]; 5] = [
    [("ro", MountOption::RO), ("rw", MountOption::RW)],
    [("suid", MountOption::Suid), ("nosuid", MountOption::NoSuid)],
    [("dev", MountOption::Dev), ("nodev", MountOption::NoDev)],
    [("exec", MountOption::Exec), ("noexec", MountOption::NoExec)],
    [("sync", MountOption::Sync), ("async", MountOption::Async)],
];

/// The user and the group that every file is shown to have, in place of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Owner {
    /// The user's number.
    pub uid: Option<u32>,
    /// The group's number.
    pub gid: Option<u32>,
}

fn id(number: &str) -> Result<Option<u32>, String> {
    number.parse().map(Some).map_err(|_| "uid and gid take a number, such as uid=1000".into())
}

/// How to mount. Of two options that disagree, the later counts.
#[derive(Clone, Debug, Default)]
pub struct Options {
    flags: Vec<MountOption>,
    users: SessionACL,
    name: Option<String>,
    /// Whether calls return before they are durable.
    pub writeback: bool,
    /// Whose the files seem to be.
    pub owner: Owner,
}

impl Options {
    /// Adds one option.
    pub fn add(&mut self, option: &str) -> Result<(), String> {
        let option = option.trim();
        let mut flags = FLAGS.into_iter().flat_map(|[a, b]| [(a.clone(), b.1.clone()), (b, a.1)]);
        if let Some(((_, flag), opposite)) = flags.find(|((name, _), _)| *name == option) {
            self.flags.retain(|held| *held != flag && *held != opposite);
            self.flags.push(flag);
            return Ok(());
        }
        match option {
            // A mount is always so.
            "" | "defaults" | "default_permissions" | "noatime" | "acl" => {}
            // Without write-back it is so too, and the later counts.
            "dirsync" => self.writeback = false,
            "writeback" => self.writeback = true,
            "allow_other" => self.users = SessionACL::All,
            "allow_root" => self.users = SessionACL::RootAndOwner,
            "auto_unmount" => self.flags.push(MountOption::AutoUnmount),
            _ if let Some(name) = option.strip_prefix("fsname=") => self.name = Some(name.into()),
            _ if let Some(number) = option.strip_prefix("uid=") => self.owner.uid = id(number)?,
            _ if let Some(number) = option.strip_prefix("gid=") => self.owner.gid = id(number)?,
            _ => {
                return Err(format!(
                    "there is no mount option {option:?}. There are ro, rw, writeback, allow_other, \
                     allow_root, auto_unmount, fsname=NAME, uid=N, gid=N, sync, async, and suid, dev and exec with or without no"
                ));
            }
        }
        Ok(())
    }

    /// Whether the kernel lets every user in, and the others are turned away one request at a time.
    pub(crate) fn admits_only_root(&self) -> bool {
        self.users == SessionACL::RootAndOwner
    }

    pub(crate) fn config(&self) -> Config {
        let mut config = Config::default();
        config.mount_options = vec![
            MountOption::FSName(self.name.clone().unwrap_or("tacit".into())),
            // `MountOption::Subtype` does not reach the kernel when root mounts.
            #[cfg(target_os = "linux")]
            MountOption::CUSTOM("subtype=tacit".into()),
            MountOption::DefaultPermissions,
            MountOption::NoAtime,
        ];
        config.mount_options.extend(self.flags.iter().cloned());
        config.acl = self.users;
        config
    }
}
