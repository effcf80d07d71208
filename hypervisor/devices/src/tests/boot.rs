//! What a kernel finds in its memory.

use skerry_abi::guest::{GUEST_HIGH_MEMORY, GUEST_WINDOW, GUEST_WINDOW_SIZE};

use super::{file_with, memory};
use crate::boot::{self, Machine};

fn machine() -> Machine {
    Machine { memory: memory(&[(0, 64 << 20), (GUEST_HIGH_MEMORY, 2 << 20)]), cores: 17, slots: 4 }
}

fn count(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).filter(|window| *window == part).count()
}

#[test]
fn a_bad_kernel_or_a_long_command_line_is_refused() {
    let error = |append: &str| boot::load(&machine(), file_with(&[7; 4096]), append).unwrap_err().to_string();
    assert!(error("").starts_with("it is not"));
    assert!(error(&" x".repeat(1024)).contains("shorten --append"));
}

#[test]
fn the_device_tree_has_every_core_and_device() {
    let tree = boot::arch::device_tree::build(&machine(), "quiet").unwrap();
    assert_eq!([&b"cpu@"[..], b"cpu@100\0", b"virtio,mmio\0"].map(|part| count(&tree, part)), [17, 1, 4]);
    assert_eq!(count(&tree, b"skerry,bridge\0"), 1);
    assert_eq!(
        count(&tree, [0, 64 << 20, GUEST_HIGH_MEMORY, 2 << 20].map(u64::to_be_bytes).as_flattened()),
        1
    );
    assert_eq!(count(&tree, [0, 11, 1].map(u32::to_be_bytes).as_flattened()), 1);
}

/// The verifier's tests accept this very file. `UPDATE_FIXTURES=1` writes it anew.
#[test]
fn a_secure_guest_gets_the_tree_that_the_verifier_expects() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../../rootfs/report/testdata/guest.dtb");
    let machine = Machine {
        memory: memory(&[(0, 64 << 20), (GUEST_WINDOW, GUEST_WINDOW_SIZE as _)]),
        cores: 2,
        slots: 4,
    };
    let tree = boot::arch::device_tree::build(&machine, "quiet").unwrap();
    if std::env::var_os("UPDATE_FIXTURES").is_some() {
        std::fs::write(fixture, &tree).unwrap();
    }
    assert_eq!(tree, std::fs::read(fixture).unwrap());
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use linux_loader::bootparam::{boot_params, setup_header};
    use vm_memory::{ByteValued, Bytes, GuestAddress};

    use super::*;

    fn kernel(init_size: u32) -> std::fs::File {
        let header = u32::from_le_bytes(*b"HdrS");
        let hdr = setup_header {
            setup_sects: 7,
            header,
            version: 0x20f,
            loadflags: 1,
            init_size,
            ..Default::default()
        };
        file_with(&[boot_params { hdr, ..Default::default() }.as_slice(), b"code"].concat())
    }

    fn bytes(machine: &Machine, address: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        machine.memory.read_slice(&mut bytes, GuestAddress(address)).unwrap();
        bytes
    }

    /// Follows the address at `pointer` to a sound table.
    fn table(machine: &Machine, pointer: &[u8], signature: &[u8]) -> Vec<u8> {
        let address = u64::from_le_bytes(pointer[..8].try_into().unwrap());
        let table = bytes(
            machine,
            address,
            machine.memory.read_obj::<u32>(GuestAddress(address + 4)).unwrap() as usize,
        );
        assert_eq!(
            (&table[..4], table.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte))),
            (signature, 0)
        );
        table
    }

    #[test]
    fn the_boot_parameters_lead_to_everything() {
        let machine = machine();
        let start = boot::load(&machine, kernel(1 << 20), " extra").unwrap();
        assert_eq!(bytes(&machine, start.entry, 4), b"code");
        let parameters: boot_params = machine.memory.read_obj(GuestAddress(start.argument)).unwrap();
        assert_eq!(count(&bytes(&machine, parameters.hdr.cmd_line_ptr.into(), 2048), b" extra\0"), 1);
        assert_eq!(bytes(&machine, parameters.hdr.setup_data + 8, 8), [9, 0, 0, 0, 32, 0, 0, 0]);
        let map = parameters.e820_table.into_iter().take(parameters.e820_entries.into());
        let usable: Vec<_> =
            map.filter(|entry| entry.type_ == 1).map(|entry| (entry.addr, entry.size)).collect();
        assert_eq!(usable, [(0, 640 << 10), (1 << 20, 63 << 20), (GUEST_HIGH_MEMORY, 2 << 20)]);

        let rsdp = bytes(&machine, parameters.acpi_rsdp_addr, 36);
        let xsdt = table(&machine, &rsdp[24..], b"XSDT");
        let (fadt, madt) = (table(&machine, &xsdt[36..], b"FACP"), table(&machine, &xsdt[44..], b"APIC"));
        let (has_pic, entries) = (madt[40] & 1, madt.len() - 44);
        assert_eq!((has_pic, entries), (0, 17 * 8 + 12));
        let dsdt = table(&machine, &fadt[140..], b"DSDT");
        assert_eq!([&b"LNRO0005"[..], b"SKRY0001", b"_S5_"].map(|part| count(&dsdt, part)), [4, 1, 1]);
        let edge_triggered_pin_11 = [0x89, 6, 0, 3, 1, 11, 0, 0, 0];
        assert_eq!(count(&dsdt, &edge_triggered_pin_11), 1);
    }

    #[test]
    fn a_kernel_that_does_not_fit_is_refused() {
        let error = boot::load(&machine(), kernel(64 << 20), "").unwrap_err();
        assert!(error.to_string().contains("needs 80 MiB"), "{error}");
    }
}
