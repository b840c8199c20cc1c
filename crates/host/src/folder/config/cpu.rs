//! The defaults that follow from the CPU.

use std::sync::LazyLock;

use cll_pki::PrivateKey;
use cll_proto::Cipher;

/// How many handshakes one core verifies in a second. Each has two signatures.
static VERIFICATION_RATE: LazyLock<Option<u32>> = LazyLock::new(|| {
    let key = PrivateKey::from_ed25519_seed(&[0; 32]).ok()?;
    let (message, signature) = ([0; 512], key.sign(&[0; 512]).ok()?);
    let time = |_| {
        let start = cll_linux::thread_cpu_time();
        key.public_key()
            .verifies(&message, &signature)
            .then(|| cll_linux::thread_cpu_time() - start)
    };
    Some((0.5 / (0..5).filter_map(time).min()?.as_secs_f64()) as u32)
});

pub(super) fn adapt(protocol: &mut cll_proto::Config, is_cipher_set: bool) {
    protocol.verification_rate = VERIFICATION_RATE.unwrap_or(protocol.verification_rate);
    choose_cipher(protocol, is_cipher_set, cll_linux::has_aes_instructions());
}

/// A sender chooses its cipher among those that the receiver accepts, and all accept ChaCha20.
fn choose_cipher(protocol: &mut cll_proto::Config, is_cipher_set: bool, has_aes: bool) {
    if !is_cipher_set && !has_aes {
        (protocol.cipher, protocol.insists_on_cipher) = (Cipher::ChaCha20Poly1305, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_aes_instructions_it_is_chacha20_unless_the_config_says_otherwise() {
        let chosen = |(is_set, has_aes)| {
            let mut protocol = cll_proto::Config::default();
            choose_cipher(&mut protocol, is_set, has_aes);
            (protocol.cipher, protocol.insists_on_cipher)
        };
        assert_eq!(chosen((false, false)), (Cipher::ChaCha20Poly1305, true));
        assert_eq!([(true, false), (false, true)].map(chosen), [(Cipher::Aes256Gcm, false); 2]);
        assert!(VERIFICATION_RATE.is_some_and(|rate| rate > 0));
    }
}
