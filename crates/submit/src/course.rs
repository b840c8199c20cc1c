//! The institution's folder for one assignment.

use std::{
    fs,
    path::{Path, PathBuf},
};

use cll_pki::{
    KeyType, PrivateKey, Template,
    files::{self, NewFile},
};
use cll_puzzles::timelock::{self, OpenEndedPrivateKey, Proving};

use crate::{
    Name, Puzzle, Report, Setup, Time, disk,
    envelope::Envelope,
    error::{InFile, Result, invalid},
    proof::{self, Proof, Work},
    roster,
    store::{Adjustment, Store},
    term,
    terms::{Keys, Rules, Terms, YEAR},
    token,
};

pub(crate) const PUZZLE: &str = "puzzle.pem";
const TIME_LOCK_KEY: &str = "puzzle.key";
const RECEIPT_KEY: &str = "receipt.key";
pub(crate) const ADMIN_TOKEN: &str = "admin.token";

#[derive(Debug)]
enum PrivateKeys {
    OpenEnded(OpenEndedPrivateKey),
    Fixed(Vec<timelock::PrivateKey<Proving>>),
}

/// An assignment with its private keys, its extensions and what was handed in.
#[derive(Debug)]
pub struct Course {
    pub(crate) folder: PathBuf,
    puzzle: Puzzle,
    private_keys: PrivateKeys,
}

impl Course {
    /// Makes the keys and the puzzle, and writes them into `folder`. Replaces nothing.
    pub fn create(folder: &Path, setup: &Setup) -> Result<Self> {
        Self::create_at(folder, setup, Time::now())
    }

    pub(crate) fn create_at(folder: &Path, setup: &Setup, now: Time) -> Result<Self> {
        let rules = Rules { deadline: setup.deadline, max_late: setup.max_late, rate: setup.rate };
        let life = rules.checked()?.closes().since(now) + YEAR;
        let (authority, authorities) = setup.find_authority(now, life)?;
        let (keys, time_lock_keys) = setup.generate_keys()?;
        let terms = Terms { issued: now, rules, keys }.to_der()?;
        let signer = PrivateKey::generate(KeyType::Ed25519)?;
        let template = Template::assignment(setup.name.as_str(), terms);
        let certificate = authority.issue(&template, signer.public_key(), now.system(), life)?;
        let mut puzzle = Puzzle::from_pem(&(certificate.to_pem() + &authorities))?;
        if let Some(url) = &setup.server {
            puzzle = puzzle.with_server(url, &signer)?;
        }
        let puzzle = puzzle.to_pem();

        let (signer, authority_key) = (signer.to_pem(), authority.key().to_pem());
        let admin_token = token::generate()? + "\n";
        let mut new = vec![
            NewFile::public(PUZZLE, &puzzle),
            NewFile::secret(TIME_LOCK_KEY, &time_lock_keys),
            NewFile::secret(RECEIPT_KEY, &signer),
            NewFile::secret(ADMIN_TOKEN, &admin_token),
        ];
        if setup.authority.is_none() {
            new.push(NewFile::public("ca.crt", &authorities));
            new.push(NewFile::secret("ca.key", &authority_key));
        }
        fs::create_dir_all(folder).in_file(folder)?;
        disk::protect_secrets_in(folder)?;
        files::create_all(folder, &new)?;
        files::sync_parent(&folder.join(PUZZLE)).in_file(folder)?;
        let term = folder.join("..");
        if term.join(ADMIN_TOKEN).exists() || term.join(roster::FILE).exists() {
            for name in [".", PUZZLE, TIME_LOCK_KEY, RECEIPT_KEY, ADMIN_TOKEN] {
                disk::give_to_owner_of(&term, &folder.join(name));
            }
        }
        Self::open(folder)
    }

    /// Reads a folder that [`Self::create`] wrote.
    pub fn open(folder: &Path) -> Result<Self> {
        if let (false, Ok([first, ..])) =
            (folder.join(PUZZLE).exists(), term::assignment_folders(folder).as_deref())
        {
            let cause =
                format!("it holds a whole term; name one assignment, such as {}", first.display());
            return Err(invalid(cause)).in_file(folder);
        }
        let puzzle = Puzzle::load(&folder.join(PUZZLE), None)?;
        let private_keys = disk::load(&folder.join(TIME_LOCK_KEY), |text| {
            let blocks = Envelope::KEY.open_all(text)?;
            let private_keys = match &puzzle.terms.keys {
                Keys::OpenEnded(public) => OpenEndedPrivateKey::from_bytes(&blocks[0])
                    .ok()
                    .filter(|key| key.public_key() == public)
                    .map(PrivateKeys::OpenEnded),
                Keys::Fixed(public) => {
                    let find = |public| {
                        let keys = blocks.iter().map(|key| timelock::PrivateKey::from_bytes(key));
                        keys.flatten().find(|key| key.public_key() == public)
                    };
                    public.iter().map(find).collect::<Option<_>>().map(PrivateKeys::Fixed)
                }
            };
            private_keys
                .ok_or_else(|| invalid("not the key of the puzzle.pem beside it; restore both"))
        })?;
        Ok(Self { folder: folder.to_owned(), puzzle, private_keys })
    }

    /// The assignment's public file.
    pub fn puzzle(&self) -> &Puzzle {
        &self.puzzle
    }

    /// Every version that the server has received, judged by the deadlines as they are now.
    pub fn submissions(&self) -> Result<Vec<Report>> {
        Store::open_existing(self)?.map_or(Ok(Vec::new()), |store| store.reports())
    }

    /// Moves the deadline of one author, or of all. `None` takes such a change back.
    ///
    /// An author's own deadline counts only where it is later than everyone's.
    pub fn set_deadline(&self, author: Option<&Name>, deadline: Option<Time>) -> Result {
        let store = Store::open(self)?;
        let class = store.class_list()?;
        let person = author.map(|author| class.identify(author.as_str())).transpose()?;
        store.adjust(person.as_ref(), |old| Adjustment { deadline, ..old })
    }

    /// Makes a token for `author`, in place of any earlier one. From the first token on, the
    /// server takes no upload without one.
    pub fn issue_token(&self, author: &Name) -> Result<String> {
        let token = token::generate()?;
        Store::open(self)?.set_token(author, &token).map(|()| token)
    }

    /// The key that signs receipts and the server's address.
    pub(crate) fn receipt_key(&self) -> Result<PrivateKey> {
        let path = self.folder.join(RECEIPT_KEY);
        let key = PrivateKey::load(&path)?;
        if key.public_key() != self.puzzle.certificate.public_key() {
            return Err(invalid("not the key of the puzzle.pem beside it; restore both"))
                .in_file(&path);
        }
        Ok(key)
    }

    /// The squarings that `proof` proves for its own claim.
    pub(crate) fn check(&self, proof: &Proof) -> Result<u64> {
        proof.claim.check_puzzle(&self.puzzle)?;
        let binding = self.puzzle.binding(&proof.claim.author, proof.claim.sha256);
        let verified = match (&self.private_keys, &proof.work) {
            (PrivateKeys::OpenEnded(key), Work::OpenEnded(work)) => key.verify(&binding, work),
            (PrivateKeys::Fixed(keys), Work::Chain(chain)) => chain.verify(keys, &binding),
            _ => Err(cll_puzzles::Error::UnknownKey),
        };
        verified.map_err(proof::refusal)
    }
}
