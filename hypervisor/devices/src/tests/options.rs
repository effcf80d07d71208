use crate::options::{Options, TapOption};

const REQUIRED: &str = "--guest 3 --vsock 4 --kernel k --root r --share s";

fn parse(line: &str) -> Result<Options, String> {
    Options::parse(line.split_whitespace().map(String::from)).map_err(|error| error.to_string())
}

#[test]
fn taps_keep_their_order() {
    let options =
        parse(&format!("{REQUIRED} --tap 6,02:00:00:00:0a:ff,9000 --tap 5,2:0:0:0:0:1,68")).unwrap();
    let first = TapOption { fd: 6, mac: [2, 0, 0, 0, 10, 255], mtu: 9000 };
    assert_eq!(options.taps, [first, TapOption { fd: 5, mac: [2, 0, 0, 0, 0, 1], mtu: 68 }]);
}

#[test]
fn each_mistake_is_named() {
    let many_taps: String = (5..18).map(|fd| format!(" --tap {fd},2:0:0:0:0:1,1500")).collect();
    for (extra, message) in [
        ("--append", "--append lacks a value"),
        ("--colour red", "unknown option --colour"),
        ("--tap 5", "FD,MAC,MTU"),
        ("--tap 4,2:0:0:0:0:1,1500", "no other option names"),
        ("--tap 2,2:0:0:0:0:1,1500", "above 2"),
        ("--tap 5,2:0:0:0:0,1500", "not a MAC address"),
        ("--tap 5,2:0:0:0:0:1,65536", "the MTU must be"),
        (&many_taps, "12 network interfaces"),
    ] {
        let error = parse(&format!("{REQUIRED} {extra}")).unwrap_err();
        assert!(error.contains(message), "{extra}: {error}");
    }
    assert!(parse("--guest 3").unwrap_err().starts_with("--kernel is missing"));
}
