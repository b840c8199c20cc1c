//! Listing, replacing and revoking the students' tokens.

use serde::Serialize;

use super::Term;
use crate::{
    Name,
    error::{Result, invalid},
    name,
    report::{escape_formulas, write_csv},
    roster::{ClassList, Person, Roster},
    store::Store,
    token,
};

/// A student of the roster, or someone who was given a token by name.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct TokenHolder {
    /// The id on the roster.
    pub id: Option<String>,
    /// The holder's name.
    pub name: String,
    /// The address on the roster.
    pub email: Option<String>,
    /// The token, unless it is revoked or was made by name: only the hash of such a token is kept.
    pub token: Option<String>,
    /// Whether the token is revoked.
    pub revoked: bool,
}

impl TokenHolder {
    /// The holders with a header row, for a mail merge.
    pub fn to_csv(holders: &[Self]) -> String {
        let text = |text: &Option<String>| text.as_deref().map(escape_formulas);
        let rows = holders.iter().map(|it| {
            (text(&it.id), escape_formulas(&it.name), text(&it.email), &it.token, it.revoked)
        });
        write_csv("id,name,email,token,revoked", rows)
    }
}

impl std::fmt::Debug for TokenHolder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TokenHolder").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Term {
    fn stores(&self) -> Result<Vec<Store>> {
        self.assignments()?.iter().filter_map(|it| Store::open_existing(it).transpose()).collect()
    }

    /// The enrolled students in alphabetical order, and then the holders of tokens made by name.
    pub fn tokens(&self) -> Result<Vec<TokenHolder>> {
        let (class, mut compare) = (Roster::of(&self.folder).class_list()?, name::alphabetical());
        let mut students = Vec::from_iter(class.enrolled().cloned());
        students.sort_by(|a, b| compare(&a.sort_name, &b.sort_name).then_with(|| a.id.cmp(&b.id)));
        let mut named = Vec::new();
        for store in self.stores()? {
            named.extend(store.named_tokens()?);
        }
        named.sort_by(|a, b| compare(&a.0, &b.0).then(a.1.cmp(&b.1)));
        named.dedup();
        let students = students.into_iter().map(|student| TokenHolder {
            id: Some(student.id),
            name: student.name,
            email: Some(student.email).filter(|email| !email.is_empty()),
            revoked: student.token.is_none(),
            token: student.token,
        });
        let by_name =
            |(name, revoked)| TokenHolder { id: None, name, email: None, token: None, revoked };
        Ok(students.chain(named.into_iter().map(by_name)).collect())
    }

    /// Makes a token in place of any earlier one: for a student of the roster, by id or name, or
    /// without a roster for any name. From the first token on, every upload needs one.
    pub fn issue_token(&self, author: &Name) -> Result<String> {
        let (roster, token) = (Roster::of(&self.folder), token::generate()?);
        let class = roster.class_list()?;
        let person = class.identify(author.as_str())?;
        match &person.id {
            Some(id) => {
                self.revoke_named_tokens(&person)?;
                roster.set_token(id, Some(&token))?;
            }
            None if !class.is_empty() => return Err(self.unknown(&class, &person)?),
            None if self.is_one_assignment() => {
                Store::open(&self.some_assignments()?[0])?.set_token(author, &token)?;
            }
            None => {
                let cause = "a term's tokens belong to its roster; run `osrtlp roster` first";
                return Err(invalid(cause));
            }
        }
        Ok(token)
    }

    /// Revokes the token of a student, who is given by id or name. Returns `Name (id)`.
    pub fn revoke_token(&self, author: &Name) -> Result<String> {
        let roster = Roster::of(&self.folder);
        let class = roster.class_list()?;
        let person = class.identify(author.as_str())?;
        match (self.revoke_named_tokens(&person)?, &person.id) {
            (_, Some(id)) => roster.set_token(id, None)?,
            (true, None) => {}
            (false, None) => return Err(self.unknown(&class, &person)?),
        }
        Ok(person.to_string())
    }

    /// Deletes the tokens that were made by name. Without a roster, uploads then need no token.
    pub fn remove_named_tokens(&self) -> Result {
        self.stores()?.iter().try_for_each(Store::remove_tokens)
    }

    fn revoke_named_tokens(&self, person: &Person) -> Result<bool> {
        self.stores()?.iter().try_fold(false, |any, store| Ok(store.revoke_tokens(person)? || any))
    }

    fn unknown(&self, class: &ClassList, stranger: &Person) -> Result<crate::Error> {
        let holders = self.tokens()?.into_iter().map(|it| Person { id: it.id, name: it.name });
        let (nearest, _) = Person::nearest(&stranger.name, &Vec::from_iter(holders));
        let what = if class.is_empty() { "has no token" } else { "is not on the roster" };
        let hint = if nearest.is_empty() { "" } else { "; the nearest names are " };
        Ok(invalid(format!("\"{stranger}\" {what}{hint}{nearest}")))
    }
}
