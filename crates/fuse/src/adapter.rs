//! The kernel's requests as calls on the file system. None waits for another, so they share epochs.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use fuser::{
    BsdFileFlags, FallocateFlags, FileHandle, Filesystem, FopenFlags, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyLock, ReplyLseek, ReplyOpen,
    ReplyStatfs, ReplyWrite, ReplyXattr, Request, RequestId, TimeOrNow, WriteFlags, XattrFlags,
};
use rustix::fs::OFlags;
use tacit_files::{
    ACCESS_ACL, Changes, Entry, Errno, Inode, Kind, Lock, MAX_NAME_BYTES, NewFile, Rename, Result,
    SetXattr, Time, Usage,
};

use crate::convert::{self, data, done, errno, sized};
use crate::killed::Caller;
use crate::locks::{Asked, type_of};
use crate::state::State;
use crate::user::User;

const MAX_WRITE: u32 = 1 << 20;
/// The read-ahead and write-back requests that may be in flight.
const BACKGROUND: u16 = 256;
const STATFS_UNIT: u64 = 1024;
/// The kernel asks only for this and for `SEEK_DATA`.
const SEEK_HOLE: i32 = 4;

pub struct Adapter(pub Arc<State>);

impl Adapter {
    fn make(
        &self,
        request: &Request,
        dir: INodeNo,
        name: &OsStr,
        new: NewFile,
        contents: &[u8],
        reply: ReplyEntry,
    ) {
        let (name, contents) = (name.as_bytes().to_vec(), contents.to_vec());
        self.0.start_for(Caller::changing(request), |state| async move {
            let made = state.fs.make(dir.0, name.clone(), new, contents).await;
            state.invalidate_if_unsure(&made, &[(dir, Some(&name))]);
            state.entry(reply, made);
        });
    }

    fn remove(
        &self,
        request: &Request,
        dir: INodeNo,
        name: &OsStr,
        is_directory: bool,
        reply: ReplyEmpty,
    ) {
        let name = name.as_bytes().to_vec();
        self.0.start_for(Caller::changing(request), |state| async move {
            let removed = state.fs.remove(dir.0, name.clone(), is_directory).await;
            state.invalidate_if_unsure(&removed, &[(dir, Some(&name))]);
            state.removed(reply, removed);
        });
    }

    fn set_lock(
        &self,
        (request, file): (&Request, FileHandle),
        (ino, owner, is_flock): (INodeNo, LockOwner, bool),
        (asked, waits): (Asked, bool),
        reply: ReplyEmpty,
    ) {
        let owner = (ino.0, tacit_files::LockOwner { id: owner.0, is_flock });
        let id = (request.request_id(), file);
        let set = move |state: Arc<State>| async move {
            let Some(locks) = &state.locks else { return reply.error(fuser::Errno::ENOSYS) };
            done(reply, locks.set(&state, id, owner, asked, waits).await);
        };
        // Unlocking waits for the store. A lock that a killed program took would never be dropped.
        match asked.2 == type_of(None) {
            true => self.0.start_for(Caller::of(request), set),
            false => self.0.start(set),
        }
    }

    fn set_xattr(
        &self,
        request: &Request,
        ino: INodeNo,
        name: &OsStr,
        value: Option<&[u8]>,
        how: SetXattr,
        reply: ReplyEmpty,
    ) {
        // Nothing would enforce another kind of access control list.
        let name = name.as_bytes().to_vec();
        if name.starts_with(b"system.") && !name.starts_with(b"system.posix_acl_") {
            return reply.error(fuser::Errno::EOPNOTSUPP);
        }
        let (value, user) = (value.map(<[u8]>::to_vec), User::of(request));
        self.0.start_for(Caller::changing(request), |state| async move {
            let set = async {
                if name == ACCESS_ACL && value.is_some() {
                    user.drop_foreign_setgid(&state.fs, ino.0).await?;
                }
                state.fs.set_xattr(ino.0, name, value, how).await
            };
            let set = set.await;
            state.invalidate_if_unsure(&set, &[(ino, None)]);
            done(reply, set);
        });
    }
}

/// The kernel leaves the umask to the file system, since a default access control list overrides it.
fn new_file(kind: Kind, (mode, umask): (u32, u32), Owner { uid, gid }: Owner) -> NewFile {
    let mode = u64::from(kind.as_raw_mode()) as u32 | mode & 0o7777;
    NewFile { mode, uid, gid, device: 0, umask }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // A kernel that has less than this works all the same.
        config.set_max_write(MAX_WRITE).ok();
        config.set_max_background(BACKGROUND).ok();
        let mut wanted = InitFlags::FUSE_PARALLEL_DIROPS | InitFlags::FUSE_CACHE_SYMLINKS;
        wanted |= InitFlags::FUSE_POSIX_ACL | InitFlags::FUSE_DONT_MASK;
        // The kernel keeps no name of a shared store, so a listing could spare it no lookup.
        wanted.set(InitFlags::FUSE_DO_READDIRPLUS, !self.0.fs.is_shared());
        if config.capabilities().contains(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP) {
            wanted |= InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP | InitFlags::FUSE_ASYNC_DIO;
            self.0.may_bypass_cache.store(true, Ordering::Relaxed);
        }
        config.add_capabilities(wanted & config.capabilities()).ok();
        if self.0.locks.is_some() {
            let locks = InitFlags::FUSE_POSIX_LOCKS | InitFlags::FUSE_FLOCK_LOCKS;
            let refusal =
                |_| io::Error::other("this kernel cannot share locks with other machines");
            config.add_capabilities(locks).map_err(refusal)?;
        }
        Ok(())
    }

    /// A signal cuts short only the wait for a lock. For a fatal one, see [`crate::killed`].
    fn interrupt(&self, _: &Request, id: RequestId) -> std::result::Result<(), fuser::Errno> {
        self.0.locks.as_ref().map(|locks| locks.interrupt(id)).ok_or(fuser::Errno::ENOSYS)
    }

    fn lookup(&self, request: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let name = name.as_bytes().to_vec();
        self.0.start_for(Caller::of(request), |state| async move {
            let found = state.fs.look_up(dir.0, name.clone()).await;
            state.note_name(&name, &found);
            match found {
                // With inode 0, the kernel remembers that there is no such name.
                Err(error) if error.errno() == Errno::NOENT => {
                    state.entry(reply, Ok(Entry { ino: 0, inode: Inode::default() }));
                }
                found => state.entry(reply, found),
            }
        });
    }

    fn forget(&self, _: &Request, ino: INodeNo, count: u64) {
        let _inside = self.0.runtime.enter();
        self.0.forget(ino.0, count);
        self.0.locks.iter().for_each(|locks| locks.forget(ino.0, count));
    }

    fn getattr(&self, request: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.0.start_for(Caller::of(request), |state| async move {
            state.attributes(reply, ino, state.fs.attributes(ino.0).await)
        });
    }

    fn setattr(
        &self,
        request: &Request,
        ino: INodeNo,
        permissions: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let at = Time::now();
        let [accessed, modified] =
            [accessed, modified].map(|time| time.map(|time| convert::time(time, at)));
        let changes = Changes { permissions, uid, gid, accessed, modified, at };
        self.0.start_for(Caller::changing(request), |state| async move {
            let changed = state.fs.change(ino.0, changes, size).await;
            state.invalidate_if_unsure(&changed, &[(ino, None)]);
            state.attributes(reply, ino, changed);
        });
    }

    fn readlink(&self, request: &Request, ino: INodeNo, reply: ReplyData) {
        self.0.start_for(Caller::of(request), |state| async move {
            data(reply, state.fs.read(ino.0, 0, usize::MAX).await)
        });
    }

    fn mknod(
        &self,
        request: &Request,
        dir: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        device: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let new =
            NewFile { device, ..new_file(Kind::from_raw_mode(mode as _), (mode, umask), owner) };
        self.make(request, dir, name, new, b"", reply);
    }

    fn mkdir(
        &self,
        request: &Request,
        dir: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        self.make(request, dir, name, new_file(Kind::Directory, (mode, umask), owner), b"", reply);
    }

    fn symlink(
        &self,
        request: &Request,
        dir: INodeNo,
        name: &OsStr,
        target: &Path,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let new = new_file(Kind::Symlink, (0o777, 0), owner);
        self.make(request, dir, name, new, target.as_os_str().as_bytes(), reply);
    }

    fn create(
        &self,
        request: &Request,
        dir: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let (name, new) =
            (name.as_bytes().to_vec(), new_file(Kind::RegularFile, (mode, umask), owner));
        let is_exclusive = OFlags::from_bits_retain(flags as _).contains(OFlags::EXCL);
        self.0.start_for(Caller::changing(request), |state| async move {
            let made = state.fs.make(dir.0, name.clone(), new, Vec::new()).await;
            state.invalidate_if_unsure(&made, &[(dir, Some(&name))]);
            state.note_name(&name, &made);
            match made {
                // Another site came first. The kernel looks the name up again, and opens that file.
                Err(error) if error.errno() == Errno::EXIST && !is_exclusive => {
                    reply.error(fuser::Errno::ESTALE)
                }
                made => state.created(reply, made, OpenFlags(flags)),
            }
        });
    }

    fn tmpfile(
        &self,
        request: &Request,
        dir: INodeNo,
        mode: u32,
        umask: u32,
        flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let new = new_file(Kind::RegularFile, (mode, umask), owner);
        self.0.start_for(Caller::changing(request), |state| async move {
            state.created(reply, state.fs.make_unnamed(dir.0, new).await, OpenFlags(flags));
        });
    }

    fn link(&self, request: &Request, ino: INodeNo, dir: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let name = name.as_bytes().to_vec();
        self.0.start_for(Caller::changing(request), |state| async move {
            let linked = state.fs.link(ino.0, dir.0, name.clone()).await;
            state.invalidate_if_unsure(&linked, &[(dir, Some(&name)), (ino, None)]);
            state.entry(reply, linked);
        });
    }

    fn unlink(&self, request: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, dir, name, false, reply);
    }

    fn rmdir(&self, request: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, dir, name, true, reply);
    }

    fn rename(
        &self,
        request: &Request,
        from: INodeNo,
        old: &OsStr,
        to: INodeNo,
        new: &OsStr,
        flags: RenameFlags,
        whiteout: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        #[cfg(target_os = "linux")]
        let flags = flags - RenameFlags::RENAME_WHITEOUT;
        let whiteout = whiteout.map(|Owner { uid, gid }| (uid, gid));
        let how = match flags {
            _ if flags.is_empty() => Rename::Replace,
            #[cfg(target_os = "linux")]
            RenameFlags::RENAME_NOREPLACE => Rename::Refuse,
            #[cfg(target_os = "linux")]
            RenameFlags::RENAME_EXCHANGE => Rename::Exchange,
            _ => return reply.error(fuser::Errno::EINVAL),
        };
        let [old, new] = [old, new].map(|name| name.as_bytes().to_vec());
        self.0.start_for(Caller::changing(request), |state| async move {
            let ends = ((from.0, old.clone()), (to.0, new.clone()));
            let renamed = state.fs.rename(ends.0, ends.1, how, whiteout).await;
            state.invalidate_if_unsure(&renamed, &[(from, Some(&old)), (to, Some(&new))]);
            state.removed(reply, renamed);
        });
    }

    fn open(&self, _: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        match self.0.open(ino.0, flags) {
            Ok((file, flags)) => reply.opened(file, flags),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn read(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        start: u64,
        len: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        self.0.start_for(Caller::of(request), |state| async move {
            data(reply, state.fs.read(ino.0, start, len as usize).await)
        });
    }

    fn write(
        &self,
        request: &Request,
        ino: INodeNo,
        file: FileHandle,
        start: u64,
        bytes: &[u8],
        _: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let (len, bytes, flags) =
            (bytes.len() as u32, bytes.to_vec(), OFlags::from_bits_retain(flags.0 as _));
        self.0.start_for(Caller::changing(request), |state| async move {
            let written = async {
                let open = state.files.get(file)?;
                open.split_pages.lock().note_write(start);
                let file = &open.handle;
                file.write(start, bytes, flags.contains(OFlags::APPEND)).await?;
                if flags.intersects(OFlags::SYNC) { file.sync().await } else { Ok(()) }
            };
            let written = written.await;
            if state.killed.has_changes() {
                state.invalidate(&[(ino, None)]);
            }
            match written {
                Ok(()) => reply.written(len),
                Err(error) => reply.error(errno(error)),
            }
        });
    }

    fn flush(
        &self,
        request: &Request,
        ino: INodeNo,
        file: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        self.0.start_for(Caller::of(request), |state| async move {
            let synced = match state.files.get(file) {
                Ok(file) if file.may_write() => file.handle.sync_for_close().await,
                file => file.map(drop),
            };
            if let Some(locks) = &state.locks {
                locks.close(&state, ino.0, owner.0).await;
            }
            done(reply, synced);
        });
    }

    fn fsync(&self, request: &Request, _: INodeNo, file: FileHandle, _: bool, reply: ReplyEmpty) {
        self.0.start_for(Caller::of(request), |state| async move {
            done(reply, async { state.files.get(file)?.handle.sync().await }.await);
        });
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        file: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let closed = self.0.files.remove(file);
        self.0.start(|state| async move {
            if let Some(locks) = &state.locks {
                locks.close_for_good(&state, file).await;
            }
            // A mapping's pages arrive after the close, and a later fsync must find them under way.
            if let Some(file) = closed.filter(|file| file.may_write()) {
                state.drop_split_pages(&file);
                file.handle.sync_for_close().await.ok();
            }
            reply.ok();
        });
    }

    fn getlk(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        kind: i32,
        pid: u32,
        reply: ReplyLock,
    ) {
        let (id, owner) =
            (request.request_id(), tacit_files::LockOwner { id: owner.0, is_flock: false });
        self.0.start(|state| async move {
            let Some(locks) = &state.locks else { return reply.error(fuser::Errno::ENOSYS) };
            match locks.test(id, (ino.0, owner), (first, last, kind, pid)).await {
                Ok(Some(Lock { bytes, mode, pid, .. })) => {
                    reply.locked(bytes.start, bytes.end - 1, type_of(mode), pid);
                }
                Ok(None) => reply.locked(first, last, type_of(None), 0),
                Err(error) => reply.error(errno(error)),
            }
        });
    }

    fn setlk(
        &self,
        request: &Request,
        ino: INodeNo,
        file: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        kind: i32,
        pid: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let asked = (first, last, kind, pid);
        self.set_lock((request, file), (ino, owner, false), (asked, waits), reply);
    }

    fn flock(
        &self,
        request: &Request,
        ino: INodeNo,
        file: FileHandle,
        owner: LockOwner,
        kind: i32,
        pid: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let asked = (0, u64::MAX, kind, pid);
        self.set_lock((request, file), (ino, owner, true), (asked, waits), reply);
    }

    fn fallocate(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        start: u64,
        len: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        let has = move |flag| FallocateFlags::from_bits_retain(mode).contains(flag);
        let (keeps_size, punches, zeroes) = (
            has(FallocateFlags::FALLOC_FL_KEEP_SIZE),
            has(FallocateFlags::FALLOC_FL_PUNCH_HOLE),
            has(FallocateFlags::FALLOC_FL_ZERO_RANGE),
        );
        // The kernel passes no other mode on.
        self.0.start_for(Caller::changing(request), |state| async move {
            let mut changed = Ok(());
            if punches || zeroes {
                changed = state.fs.punch(ino.0, start, len).await;
            }
            if !punches && changed.is_ok() {
                changed = state.fs.allocate(ino.0, start, len, keeps_size).await;
            }
            // A part may have been done.
            if changed.is_err() || state.killed.has_changes() {
                state.invalidate(&[(ino, None)]);
            }
            done(reply, changed);
        });
    }

    fn lseek(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        start: i64,
        whence: i32,
        reply: ReplyLseek,
    ) {
        let wants_hole = whence == SEEK_HOLE;
        self.0.start_for(Caller::of(request), |state| async move {
            if state.mappable().contains(&ino.0) {
                let state = Arc::clone(&state);
                tokio::task::spawn_blocking(move || state.write_back_pages(ino.0)).await.ok();
            }
            match state.fs.seek(ino.0, start.cast_unsigned(), wants_hole).await {
                Ok(place) => reply.offset(place.cast_signed()),
                Err(error) => reply.error(errno(error)),
            }
        });
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.opened(self.0.directories.add(Default::default()), FopenFlags::empty());
    }

    fn readdir(
        &self,
        request: &Request,
        dir: INodeNo,
        open: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        self.0.start_for(Caller::of(request), |state| async move {
            let filled = async {
                let listing = state.directories.get(open)?;
                let mut listing = listing.lock().await;
                let names = listing.from(&state.fs, dir.0, offset as usize).await?;
                Result::Ok(names.iter().zip(offset.saturating_add(1)..).any(|(listed, next)| {
                    let kind = convert::kind(Kind::from_raw_mode(listed.mode as _));
                    reply.add(INodeNo(listed.ino), next, kind, OsStr::from_bytes(&listed.name))
                }))
            };
            match filled.await {
                Ok(_) => reply.ok(),
                Err(error) => reply.error(errno(error)),
            }
        });
    }

    fn readdirplus(
        &self,
        request: &Request,
        dir: INodeNo,
        open: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        self.0.start_for(Caller::of(request), |state| async move {
            let filled = async {
                let listing = state.directories.get(open)?;
                listing.lock().await.fill(&state, dir.0, offset as usize, &mut reply).await
            };
            match filled.await {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(errno(error)),
            }
        });
    }

    fn releasedir(
        &self,
        _: &Request,
        _: INodeNo,
        open: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        let closed = self.0.directories.remove(open);
        self.0.start(|state| async move {
            if let Some(listing) = closed {
                listing.lock().await.release(&state.fs);
            }
            reply.ok();
        });
    }

    fn fsyncdir(&self, request: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.0.start_for(Caller::of(request), |state| async move {
            done(reply, state.fs.sync_names().await)
        });
    }

    fn statfs(&self, request: &Request, _: INodeNo, reply: ReplyStatfs) {
        self.0.start_for(Caller::of(request), |state| async move {
            let (unit, longest) = (STATFS_UNIT as u32, MAX_NAME_BYTES as u32);
            match state.fs.usage().await {
                Ok(Usage { bytes, free_bytes, files, free_files }) => {
                    let (all, free) = (bytes / STATFS_UNIT, free_bytes / STATFS_UNIT);
                    reply.statfs(all, free, free, files, free_files, unit, longest, unit);
                }
                Err(error) => reply.error(errno(error)),
            }
        });
    }

    fn setxattr(
        &self,
        request: &Request,
        ino: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _: u32,
        reply: ReplyEmpty,
    ) {
        let how = match XattrFlags::from_bits_truncate(flags) {
            flags if flags.contains(XattrFlags::XATTR_CREATE) => SetXattr::Create,
            flags if flags.contains(XattrFlags::XATTR_REPLACE) => SetXattr::Replace,
            _ => SetXattr::Either,
        };
        self.set_xattr(request, ino, name, Some(value), how, reply);
    }

    fn removexattr(&self, request: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.set_xattr(request, ino, name, None, SetXattr::Replace, reply);
    }

    fn getxattr(
        &self,
        request: &Request,
        ino: INodeNo,
        name: &OsStr,
        room: u32,
        reply: ReplyXattr,
    ) {
        let name = name.as_bytes().to_vec();
        self.0.start_for(Caller::of(request), |state| async move {
            sized(reply, room, state.fs.xattr(ino.0, name).await)
        });
    }

    fn listxattr(&self, request: &Request, ino: INodeNo, room: u32, reply: ReplyXattr) {
        let join = |names: Vec<Vec<u8>>| {
            names.iter().flat_map(|name| name.iter().chain(&[0])).copied().collect()
        };
        self.0.start_for(Caller::of(request), |state| async move {
            sized(reply, room, state.fs.xattrs(ino.0).await.map(join))
        });
    }
}
