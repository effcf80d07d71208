//! What a secure guest can prove about itself, and its entropy. Both rest on the platform's key.

use core::array::from_fn;
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use ed25519_dalek::{Signer, SigningKey};
use hkdf::Hkdf;
use sha2::{Digest as _, Sha256};
use skerry_abi::guest::{GUEST_ARM64_KERNEL, GUEST_ARM64_TREE};
use skerry_abi::monitor::*;

use crate::arch::Hardware;
use crate::enclaves::{Refusal, require};
use crate::monitor::{Monitor, State};
use crate::tables::LARGE_PAGE_SIZE;

pub type Digest = [u8; 32];

/// No real kernel comes near this, and it bounds the time of a launch.
const MAX_KERNEL_SIZE: u64 = 256 << 20;

pub struct Keys {
    signing: SigningKey,
    flags: u64,
    entropy: Hkdf<Sha256>,
    draws: AtomicU64,
}

fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    from_fn(|word| u64::from_le_bytes(from_fn(|byte| bytes[8 * word + byte])))
}

impl Keys {
    /// The node may know `seed`, which only has to differ from boot to boot.
    pub fn new(secret: &[u8; 32], seed: &[u8], development: bool) -> Self {
        Self {
            signing: SigningKey::from_bytes(secret),
            flags: if development { REPORT_DEVELOPMENT_KEY } else { 0 },
            entropy: Hkdf::new(Some(seed), secret),
            draws: AtomicU64::new(0),
        }
    }

    pub(crate) fn random(&self) -> [u64; 3] {
        let (draw, mut bytes) = (self.draws.fetch_add(1, Relaxed), [0; 24]);
        self.entropy.expand(&draw.to_le_bytes(), &mut bytes).expect("HKDF gives up to 8160 bytes");
        words(&bytes)
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Measurements {
    kernel: Digest,
    tree: Digest,
    register: Digest,
}

impl<H: Hardware> Monitor<H> {
    pub(crate) fn keys(&self) -> &Keys {
        self.config.keys.as_ref().expect("no guest is secure without keys")
    }

    pub(crate) fn launch(&self, vmid: u8) -> Result<(), Refusal> {
        {
            let enclaves = &mut self.state.lock().enclaves;
            let secure = enclaves.secure(vmid.into())?;
            require(!secure.sealed, MONITOR_DENIED)?;
            secure.sealed = true;
        }
        // The headers give the sizes, and are measured themselves. A kernel's size includes its BSS.
        let (mut tree_header, mut kernel_header) = ([0; 8], [0; 24]);
        self.hardware.copy(self.locate(vmid, GUEST_ARM64_TREE)?, &mut tree_header);
        self.hardware.copy(self.locate(vmid, GUEST_ARM64_KERNEL)?, &mut kernel_header);
        let tree_size = u64::from_be_bytes(tree_header) & u64::from(u32::MAX);
        let [_, _, kernel_size] = words(&kernel_header);
        require(tree_size <= GUEST_ARM64_KERNEL - GUEST_ARM64_TREE, MONITOR_INVALID)?;
        require(kernel_size <= MAX_KERNEL_SIZE, MONITOR_INVALID)?;

        let tree = self.measure(vmid, GUEST_ARM64_TREE..GUEST_ARM64_TREE + tree_size)?;
        let kernel = self.measure(vmid, GUEST_ARM64_KERNEL..GUEST_ARM64_KERNEL + kernel_size)?;
        self.with_secure(vmid, |secure| {
            secure.measurements = Measurements { kernel, tree, register: Digest::default() };
            secure.power.want(0, GUEST_ARM64_KERNEL, GUEST_ARM64_TREE);
        });
        Ok(())
    }

    /// The large page that was donated at a guest's address.
    fn locate(&self, vmid: u8, address: u64) -> Result<u64, Refusal> {
        let State { enclaves, pool, .. } = &mut *self.state.lock();
        let found = enclaves.find_running(vmid.into())?.guest()?.tables.next_held(pool, address);
        found.filter(|&(at, _)| at == address).map(|(_, target)| target).ok_or(Refusal(MONITOR_INVALID))
    }

    /// This is slow, so it holds no lock. No page is reclaimed while the caller's core is in the enclave.
    #[inline(never)]
    fn measure(&self, vmid: u8, range: Range<u64>) -> Result<Digest, Refusal> {
        let (mut hash, mut buffer) = (Sha256::new(), [0; 2048]);
        for address in range.clone().step_by(LARGE_PAGE_SIZE as usize) {
            let (page, size) = (self.locate(vmid, address)?, (range.end - address).min(LARGE_PAGE_SIZE));
            for offset in (0..size).step_by(buffer.len()) {
                self.hardware.copy(page + offset, &mut buffer);
                hash.update(&buffer[..buffer.len().min((size - offset) as usize)]);
            }
        }
        Ok(hash.finalize().into())
    }

    /// Serves a `SECURE_` call, and returns x0 to x13. Its large frame stays off the stack of other calls.
    #[inline(never)]
    pub(crate) fn attest(&self, vmid: u8, function: u64, argument: [u64; 4]) -> [u64; 14] {
        let (keys, digest) = (self.keys(), argument.map(u64::to_le_bytes));
        let Measurements { kernel, tree, register } = self.with_secure(vmid, |secure| {
            let register = &mut secure.measurements.register;
            if function == SECURE_EXTEND {
                *register =
                    Sha256::new_with_prefix(*register).chain_update(digest.as_flattened()).finalize().into();
            }
            secure.measurements
        });
        let mut results = [0; 14];
        if function == SECURE_DESCRIBE {
            let parts = [kernel, tree, keys.signing.verifying_key().to_bytes()];
            results[1..13].copy_from_slice(&words::<12>(parts.as_flattened()));
            results[13] = keys.flags;
        } else if function == SECURE_SIGN {
            let mut message = [0; 144];
            message[..16].copy_from_slice([REPORT_MAGIC, keys.flags].map(u64::to_le_bytes).as_flattened());
            message[16..112].copy_from_slice([kernel, tree, register].as_flattened());
            message[112..].copy_from_slice(digest.as_flattened());
            results[1..5].copy_from_slice(&words::<4>(&register));
            results[5..13].copy_from_slice(&words::<8>(&keys.signing.sign(&message).to_bytes()));
        }
        results
    }
}
