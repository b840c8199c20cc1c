//! Decides which proof belongs to which document, since an LMS renames both.

use std::collections::HashMap;

use super::{arrival_sheet::SheetRow, inbox::Inbox};
use crate::{name, proof};

/// For each document, the indices of its proofs.
///
/// A proof goes to the document with its hash. Where several documents have that hash, it goes to
/// the one that it most clearly came with, so that a copy does not borrow it. A proof that fits no
/// document goes to the one that it came with, whose report then says what is wrong.
pub(super) fn pair(
    inbox: &Inbox,
    document_rows: &[Option<&SheetRow>],
    proof_rows: &[Option<&SheetRow>],
) -> Vec<Vec<usize>> {
    let folder = |path: &'_ str| path.rsplit_once('/').map(|(folder, _)| folder.to_owned());
    let author = |row: Option<&SheetRow>| Some(name::match_key(row?.author.as_ref()?.as_str()));
    let (mut by_hash, mut by_path, mut by_author) =
        (HashMap::new(), HashMap::new(), HashMap::new());
    for (index, document) in inbox.documents.iter().enumerate() {
        by_path.insert(document.path.as_str(), index);
        if let Ok(content) = &document.content {
            by_hash.entry(content.sha256).or_insert_with(Vec::new).push(index);
        }
        if let Some(author) = author(document_rows[index]) {
            by_author.entry(author).or_insert(index);
        }
    }

    let mut proofs_of = vec![Vec::new(); inbox.documents.len()];
    for (index, (proof, &row)) in inbox.proofs.iter().zip(proof_rows).enumerate() {
        let claim = proof.content.as_ref().ok().map(|proof| &proof.claim);
        let beside = proof.path.strip_suffix(proof::SUFFIX).and_then(|it| by_path.get(it)).copied();
        let (sender, claimed) = (author(row), claim.map(|it| name::match_key(it.author.as_str())));
        let closeness = |&document: &usize| {
            let owner = author(document_rows[document]);
            (
                sender.is_some() && sender == owner,
                beside == Some(document),
                folder(&proof.path) == folder(&inbox.documents[document].path),
                owner == claimed,
            )
        };
        match claim.and_then(|claim| by_hash.get(&claim.sha256)) {
            Some(fitting) => {
                let best = fitting.iter().map(closeness).max();
                for document in fitting.iter().filter(|it| Some(closeness(it)) == best) {
                    proofs_of[*document].push(index);
                }
            }
            None => {
                let same_sender = || by_author.get(sender.as_ref()?).copied();
                beside.or_else(same_sender).into_iter().for_each(|it| proofs_of[it].push(index));
            }
        }
    }
    proofs_of
}
