//! Solutions of fixed-time keys, each of which depends on the one before.

use num_bigint::BigUint;

use super::{PrivateKey, Proving, PublicKey, Solver};
use crate::arith::secret;
use crate::error::within;
use crate::hash::{self, Domain};
use crate::modulus::{read_sized, write_sized};
use crate::wire::{Kind, Reader, Writer};
use crate::{Binding, Error, KeyId};

/// One solved puzzle of a [`Chain`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    key_id: KeyId,
    value: Vec<u8>,
}

impl Link {
    /// The key that it was solved for.
    pub fn key_id(&self) -> KeyId {
        self.key_id
    }
}

/// Proves the sum of the times of its keys. A single puzzle is a chain of one link.
///
/// ```
/// use cll_puzzles::timelock::{Chain, PrivateKey};
/// use cll_puzzles::{Binding, Control, ModulusSize};
///
/// let keys = [
///     PrivateKey::generate(ModulusSize::Bits2048, 40_000)?,
///     PrivateKey::generate(ModulusSize::Bits2048, 5_000)?,
/// ];
/// let binding = Binding::new(&[b"Essay 1", b"Alice", b"the document's SHA-256"]);
///
/// let mut chain = Chain::new();
/// for key in [&keys[0], &keys[1], &keys[1]] {
///     let link = chain.solver(key.public_key(), &binding).solve(&Control::new())?;
///     chain.push(link)?;
/// }
/// assert_eq!(chain.verify(&keys, &binding)?, 50_000);
/// # Ok::<(), cll_puzzles::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chain {
    links: Vec<Link>,
}

impl Chain {
    /// The most links in a chain.
    pub const MAX_LINKS: usize = 1024;

    /// A chain that proves nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its links, from the first.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// Starts on the next link, which any of the verifier's keys may be chosen for.
    pub fn solver(&self, key: &PublicKey<Proving>, binding: &Binding) -> Solver<Link> {
        let key_id = key.id();
        key.solver(input(&self.links, key, binding), move |value| Ok(Link { key_id, value }))
    }

    /// Appends the output of [`Self::solver`].
    pub fn push(&mut self, link: Link) -> Result<(), Error> {
        check_len(self.links.len() + 1)?;
        // A squaring's time depends on the width, so a sum over several would mean nothing.
        if self.links.first().is_some_and(|first| first.value.len() != link.value.len()) {
            return Err(Error::Malformed { what: "chain", reason: "its moduli differ in width" });
        }
        self.links.push(link);
        Ok(())
    }

    /// Checks that every link was solved in turn for `binding`, and returns their squarings.
    ///
    /// Each link costs a few milliseconds at most, and the first wrong one ends the check.
    pub fn verify(&self, keys: &[PrivateKey<Proving>], binding: &Binding) -> Result<u64, Error> {
        let ids: Vec<_> = keys.iter().map(|key| key.public_key().id()).collect();
        let parse = |link: &Link| {
            let key =
                &keys[ids.iter().position(|id| *id == link.key_id).ok_or(Error::UnknownKey)?];
            // With c + n accepted for c, one solution would yield many inputs for the next link.
            Ok((key, key.public_key().modulus.decode("time-lock link", &link.value)?))
        };
        let parsed = self.links.iter().map(parse).collect::<Result<Vec<_>, Error>>()?;
        parsed.iter().enumerate().try_fold(0u64, |total, (position, (key, value))| {
            let input = input(&self.links[..position], key.public_key(), binding);
            if !secret::equals(&key.apply(value), &input) {
                return Err(Error::WrongSolution);
            }
            Ok(total.saturating_add(key.public_key().squarings()))
        })
    }

    /// Encodes it, in 4 bytes and 34 more than the modulus for each link.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Kind::Chain);
        writer.u16(self.links.len() as u16);
        for link in &self.links {
            write_sized(writer.bytes(&link.key_id.0), &link.value);
        }
        writer.finish()
    }

    /// Decodes exactly what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Reader::parse(Kind::Chain, bytes, |reader| {
            let mut chain = Self::new();
            for _ in 0..check_len(reader.u16()?.into())? {
                let key_id = KeyId(reader.array()?);
                chain.push(Link { key_id, value: read_sized(reader)?.to_vec() })?;
            }
            Ok(chain)
        })
    }
}

fn check_len(links: usize) -> Result<usize, Error> {
    within("the number of links", links, 0..=Chain::MAX_LINKS)
}

/// The number that the link after `earlier` must encrypt.
fn input(earlier: &[Link], key: &PublicKey<Proving>, binding: &Binding) -> BigUint {
    let position = (earlier.len() as u64).to_be_bytes();
    let previous = earlier.last().map_or(&[][..], |link| &link.value);
    let seed = hash::digest(Domain::Link, &[&key.id().0, &binding.0, &position, previous]);
    key.modulus.full_domain_hash(&seed)
}
