//! Encryption and signature verification that are slow on purpose.

use num_bigint::BigUint;
use zeroize::Zeroizing;

use super::{Encryption, PrivateKey, PublicKey, Signing, Solver, oaep};
use crate::arith::secret;
use crate::hash::{self, Domain};
use crate::{Error, random};

impl PublicKey<Encryption> {
    /// Starts encrypting `message` with RSA-OAEP and SHA-256. It may be up to 66 bytes shorter than
    /// the modulus, which is 190 bytes at 2048 bits. The ciphertext is as wide as the modulus.
    ///
    /// The padding is random, so a checkpoint fits only this solver and its clones. The solver
    /// holds the message unwiped and does not run in constant time.
    ///
    /// ```
    /// use cll_puzzles::timelock::{Encryption, PrivateKey};
    /// use cll_puzzles::{Control, ModulusSize};
    ///
    /// let key = PrivateKey::<Encryption>::generate(ModulusSize::Bits2048, 20_000)?;
    /// let ciphertext = key.public_key().encryptor(b"a session key")?.solve(&Control::new())?;
    /// assert_eq!(*key.decrypt(&ciphertext)?, b"a session key");
    /// # Ok::<(), cll_puzzles::Error>(())
    /// ```
    pub fn encryptor(&self, message: &[u8]) -> Result<Solver<Vec<u8>>, Error> {
        let padded = oaep::encode(message, &random::array()?, self.size().bytes())?;
        Ok(self.solver(BigUint::from_bytes_be(&padded), Ok))
    }
}

impl PrivateKey<Encryption> {
    /// Decrypts the output of [`PublicKey::encryptor`], in milliseconds.
    pub fn decrypt(&self, ciphertext: &[u8]) -> Result<Zeroizing<Vec<u8>>, Error> {
        let ciphertext = self.public_key().modulus.decode("ciphertext", ciphertext)?;
        oaep::decode(&mut secret::to_bytes(&self.apply(&ciphertext)))
    }
}

impl PrivateKey<Signing> {
    /// Signs a full-domain hash of `message`, in milliseconds. The signature is as wide as the
    /// modulus.
    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        secret::to_bytes(&self.apply(&self.public_key().hash(message))).to_vec()
    }
}

impl PublicKey<Signing> {
    /// Starts checking `signature`. **Only a successful [`Solver::solve`] shows that it is right.**
    ///
    /// ```
    /// use cll_puzzles::timelock::{PrivateKey, Signing};
    /// use cll_puzzles::{Control, ModulusSize};
    ///
    /// let deputy = PrivateKey::<Signing>::generate(ModulusSize::Bits2048, 20_000)?;
    /// let signature = deputy.sign(b"a contract");
    /// deputy.public_key().verifier(b"a contract", &signature)?.solve(&Control::new())?;
    /// # Ok::<(), cll_puzzles::Error>(())
    /// ```
    pub fn verifier(&self, message: &[u8], signature: &[u8]) -> Result<Solver<()>, Error> {
        let signature = self.modulus.decode("signature", signature)?;
        // The solver would take a zero for a fault of its own.
        if signature == BigUint::ZERO {
            return Err(Error::BadSignature);
        }
        let expected = self.modulus.encode(&self.hash(message));
        Ok(self.solver(signature, move |found| {
            (found == expected).then_some(()).ok_or(Error::BadSignature)
        }))
    }

    fn hash(&self, message: &[u8]) -> BigUint {
        let seed = hash::digest(Domain::DelayedSignature, &[&self.id().0, message]);
        self.modulus.full_domain_hash(&seed)
    }
}
