//! The devices under their real confinement. Each test runs itself again, in namespaces that `node.sh` makes.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

use virtiofsd::fuse::{ATTR_SUBMOUNT, Opcode, OpenIn};
use vm_memory::ByteValued;
use vmm_sys_util::tempdir::TempDir;

use super::driver::Driver;
use super::fs::{Client, ROOT};
use super::{MOMENT, block, eventually, hostile, net, vsock, within};
use crate::virtio::FileSystem;
use crate::{confine, ending};

const INSIDE: &str = "SKERRY_TEST_INSIDE";

/// Returns the exit status and the stderr of `body`.
fn in_namespaces(body: fn()) -> (Option<i32>, String) {
    if std::env::var_os(INSIDE).is_some() {
        body();
        ending::exit(Ok(()));
    }
    let folder = TempDir::new_with_prefix(std::env::temp_dir().join("node")).unwrap();
    let output = Command::new("unshare")
        .args(["--map-root-user", "--mount", "bash", "-c", include_str!("node.sh"), "node.sh"])
        .args([folder.as_path(), &std::env::current_exe().unwrap()])
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env(INSIDE, "1")
        .output()
        .expect("cannot run unshare; install util-linux");
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into())
}

fn passes_in_namespaces(body: fn()) {
    let (status, errors) = in_namespaces(body);
    assert_eq!(status, Some(0), "{errors}");
}

/// Confines this process as `main` does, and mounts the share.
fn confined() -> Client {
    let share = confine::enter(Path::new("share")).unwrap();
    let mut client = Client(Driver::new(|memory| FileSystem::new(memory, share).unwrap()));
    confine::filter_system_calls().unwrap();
    println!("confined");
    client.mount();
    client
}

#[test]
fn every_device_works_under_the_filter() {
    passes_in_namespaces(|| {
        let (mut disk, mut link, mut guest) = (block::driver(), net::Link::new(), vsock::Guest::new());
        let stream = guest.dial(vsock::GREETING);
        let mut client = confined();
        disk.start();
        block::round_trip(&mut disk);
        link.driver.start();
        link.round_trip();
        guest.start();
        guest.round_trip(stream);
        let volume = client.node("volume");
        client.use_file(volume);
    });
}

#[test]
fn later_mounts_arrive_and_read_only_ones_hold() {
    passes_in_namespaces(|| {
        let mut client = confined();
        let file = eventually(|| client.look_up(ROOT, "late/file").ok()).nodeid;
        assert_eq!(client.read(file), b"text\n");
        let late = client.look_up(ROOT, "late").unwrap();
        assert_eq!(late.attr.flags, ATTR_SUBMOUNT);
        client.make_folder(late.nodeid, "folder").unwrap();

        let sealed = client.node("sealed/file");
        assert_eq!(client.open(sealed, libc::O_WRONLY), Err(libc::EROFS));
        assert_eq!(client.make_folder(ROOT, "folder"), Err(libc::EROFS));
    });
}

#[test]
fn the_guest_reaches_only_plain_files_of_the_share() {
    passes_in_namespaces(|| {
        let mut client = confined();
        for path in ["../outside", "volume/absolute/outside", "volume/relative/outside", "/proc/self/fd"] {
            assert_eq!(client.look_up(ROOT, path).err(), Some(libc::ENOENT), "{path}");
            assert!(client.call(Opcode::Unlink, ROOT, &[path.as_bytes(), b"\0"]).is_err(), "{path}");
        }
        assert_eq!(client.node(".."), ROOT);
        let volume = client.node("volume");
        client.use_file(volume);
        for special in ["volume/fifo", "volume/absolute"] {
            let node = client.node(special);
            assert_eq!(client.open(node, libc::O_RDWR), Err(libc::EBADF), "{special}");
        }
    });
}

#[test]
fn few_capabilities_remain_and_proc_leads_nowhere() {
    passes_in_namespaces(|| {
        let status = File::open("/proc/thread-self/status").unwrap();
        let descriptors = confine::enter(Path::new("share")).unwrap().own_descriptors;
        confine::filter_system_calls().unwrap();
        println!("confined");
        let status = std::io::read_to_string(status).unwrap();
        for line in
            ["CapPrm:\t00000000800000db", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"]
        {
            assert!(status.contains(line), "{line} is not in {status}");
        }
        let error = virtiofsd::oslib::openat(&descriptors, c"../status", libc::O_PATH, None).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::ENOENT));
    });
}

#[test]
fn a_blocked_request_holds_up_no_other() {
    passes_in_namespaces(|| {
        // Opening a leased file for writing blocks until the lease ends.
        let leased = File::open("share/volume/file").unwrap();
        // SAFETY: neither call touches memory.
        unsafe {
            libc::signal(libc::SIGIO, libc::SIG_IGN);
            assert_eq!(libc::fcntl(leased.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK), 0);
        }
        let mut client = confined();
        let (blocked, other) = (client.node("volume/file"), client.node("sealed/file"));
        let request = OpenIn { flags: libc::O_WRONLY as u32, ..OpenIn::default() };
        client.send(Opcode::Open as u32, blocked, &[request.as_slice()]);
        assert_eq!(client.read(other), b"text\n");
        assert!(within(MOMENT, || client.poll()).is_none());
        drop(leased);
        client.receive().unwrap();
    });
}

#[test]
fn the_file_system_survives_random_rings_and_requests() {
    passes_in_namespaces(|| {
        let mut client = confined();
        hostile::abuse(&mut client.0);
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            client.mount();
            let (volume, file) = (client.node("volume"), client.node("volume/file"));
            let body: Vec<_> =
                (0..random.u8(..128)).map(|_| random.u8(..) * u8::from(random.u8(..4) == 0)).collect();
            client.send(random.u32(..52), random.choice([0, ROOT, volume, file]).unwrap(), &[&body]);
            eventually(|| (client.poll().is_some() || client.0.is_broken()).then_some(()));
        }
        client.mount();
        let file = client.node("sealed/file");
        assert_eq!(client.read(file), b"text\n");
    });
}

#[test]
fn a_forbidden_call_is_named() {
    let (status, errors) = in_namespaces(|| {
        confined();
        std::os::unix::net::UnixStream::pair().unwrap();
    });
    assert_eq!(status, Some(1));
    assert!(
        errors.starts_with("devices: the seccomp filter forbids") && errors.contains("(socketpair)\n"),
        "{errors}"
    );
}
