use ed25519_dalek::{Signature, SigningKey};
use sha2::{Digest, Sha256};
use skerry_abi::guest::{GUEST_ARM64_KERNEL, GUEST_ARM64_TREE};

use super::secure::*;
use super::*;
use crate::vcpu::{Exit, Vcpu};

/// Returns x1 to x13 as bytes.
fn attest(node: &Node, vcpu: &mut Vcpu, function: u64, byte: u8) -> Vec<u8> {
    let word = u64::from_le_bytes([byte; 8]);
    assert_eq!(node.hypercall(vcpu, &[function, word, word, word, word]), Exit::Served);
    vcpu.registers.x[1..14].iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[test]
fn a_signature_covers_the_kernel_the_tree_the_register_and_the_guests_digest() {
    let node = Node::protected();
    let guest = node.secure_guest(BLOCK, CORES[1]);
    // The kernel's last byte, and the one after it.
    node.machine().fill(guest.block + GUEST_ARM64_KERNEL + LARGE + 7, &[1, 2]);
    let mut kernel = KERNEL.to_vec();
    kernel.resize(LARGE as usize + 7, 0);
    kernel.push(1);
    let (kernel, tree) = (Sha256::digest(kernel), Sha256::digest(TREE));
    let (key, flags) =
        (SigningKey::from_bytes(&PLATFORM_KEY).verifying_key(), REPORT_DEVELOPMENT_KEY.to_le_bytes());

    let mut vcpu = node.launch(&guest);
    assert_eq!(
        attest(&node, &mut vcpu, SECURE_DESCRIBE, 0),
        [&kernel[..], &tree, key.as_bytes(), &flags].concat()
    );
    attest(&node, &mut vcpu, SECURE_EXTEND, 7);
    let register = Sha256::digest([[0; 32], [7; 32]].as_flattened());
    let signed = attest(&node, &mut vcpu, SECURE_SIGN, 9);
    assert_eq!(signed[..32], register[..]);
    let message = [&b"SKERRYR1"[..], &flags, &kernel, &tree, &register, &[9; 32]].concat();
    key.verify_strict(&message, &Signature::from_slice(&signed[32..96]).unwrap()).unwrap();

    let mut neighbour = node.launch(&node.secure_guest(BLOCK + BLOCK_SIZE, CORES[2]));
    assert_eq!(attest(&node, &mut neighbour, SECURE_SIGN, 9)[..32], [0; 32]);
}

#[test]
fn a_guest_whose_headers_lie_never_starts() {
    for (address, size) in
        [(GUEST_ARM64_TREE + 5, 0x21), (GUEST_ARM64_KERNEL + 18, 0x41), (GUEST_ARM64_KERNEL + 23, 0xff)]
    {
        let node = Node::protected();
        let guest = node.secure_guest(BLOCK, CORES[1]);
        node.machine().fill(guest.block + address, &[size]);
        assert_eq!(node.ask(guest.core, &[MONITOR_LAUNCH]).0, refused(MONITOR_INVALID));
        assert_eq!(node.vcpu(guest.core, 0).err(), Some(MONITOR_DENIED));
    }
}

#[test]
fn only_a_secure_guest_gets_a_signature() {
    let node = Node::protected();
    assert_eq!(node.results(&[SECURE_SIGN]), [u64::MAX, 0, 0, 0]);
    let core = node.start(node.enclave(BLOCK), CORES[1], BLOCK);
    node.ask(core, &[MONITOR_MAP_GUEST, 0, BLOCK]);
    assert!(matches!(node.hypercall(&mut node.vcpu(core, 0).unwrap(), &[SECURE_SIGN]), Exit::Shown(_)));
    assert_eq!(node.trap(core, trap(SMC, 0), &[SECURE_SIGN]), Outcome::PowerOff);
}
