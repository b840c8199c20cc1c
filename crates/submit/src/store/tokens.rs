//! Who an upload is from: the roster's tokens, and those that were made by name for one assignment.

use std::collections::HashSet;

use super::Store;
use crate::{Name, error::Result, roster::Person, token};

impl Store {
    pub(crate) fn set_token(&self, author: &Name, token: &str) -> Result {
        let values = (author.as_str(), token::digest(token).0);
        self.database.execute("REPLACE INTO tokens VALUES (?, ?, 0)", values)
    }

    /// The names that have a token in this store, each with whether the token is revoked.
    pub(crate) fn named_tokens(&self) -> Result<Vec<(String, bool)>> {
        self.database.rows("SELECT author, revoked FROM tokens", [], |row| row.try_into())
    }

    /// Revokes the person's tokens in this store, and says whether there was one. The rows stay,
    /// so that revoking the last token does not open the assignment to everyone.
    pub(crate) fn revoke_tokens(&self, person: &Person) -> Result<bool> {
        let (class, mut found) = (self.class_list()?, false);
        for (name, _) in self.named_tokens()? {
            if class.resolve("", &name) == *person || name == person.name {
                self.database.execute("UPDATE tokens SET revoked = 1 WHERE author = ?", [name])?;
                found = true;
            }
        }
        Ok(found)
    }

    pub(crate) fn remove_tokens(&self) -> Result {
        self.database.execute("DELETE FROM tokens", [])
    }

    pub(crate) fn needs_tokens(&self) -> Result<bool> {
        let has_own = self.database.value::<i64>("SELECT 1 FROM tokens LIMIT 1", [])?.is_some();
        Ok(has_own || !self.class_list()?.is_empty())
    }

    pub(crate) fn token_holder(&self, token: &str) -> Result<Option<Person>> {
        let class = self.class_list()?;
        if let Some(student) = class.with_token(token) {
            return Ok(Some(student.into()));
        }
        let sql = "SELECT author FROM tokens WHERE sha256 = ? AND NOT revoked";
        let name = self.database.value::<String>(sql, [token::digest(token).0])?;
        let has_left = |person: &Person| {
            person.id.as_deref().and_then(|id| class.with_id(id)).is_some_and(|it| !it.enrolled)
        };
        Ok(name.map(|name| class.resolve("", &name)).filter(|person| !has_left(person)))
    }

    /// The person for a name that came without a token. A name that differs from a known one only
    /// in case is that name.
    pub(crate) fn person_named(&self, name: &Name) -> Result<Person> {
        let sql = "SELECT author FROM submissions UNION SELECT author FROM adjustments
                   UNION SELECT author FROM members";
        let mut known: Vec<String> = self.database.rows(sql, [], |row| row.get(0))?;
        let lower_case = name.as_str().to_lowercase();
        known.retain(|known| known.to_lowercase() == lower_case);
        let usual = known.first().filter(|_| !known.iter().any(|it| it == name.as_str()));
        Ok(Person { id: None, name: usual.cloned().unwrap_or_else(|| name.to_string()) })
    }

    /// The enrolled students, the holders of tokens, the members of groups and the authors so far.
    pub(crate) fn people(&self) -> Result<Vec<Person>> {
        let class = self.class_list()?;
        let sql =
            "SELECT student, author FROM submissions UNION SELECT student, author FROM members
                   UNION SELECT '', author FROM tokens WHERE NOT revoked";
        let stored: Vec<(String, String)> = self.database.rows(sql, [], |row| row.try_into())?;
        let stored = stored.iter().map(|(id, name)| class.resolve(id, name));
        let people: HashSet<_> = class.enrolled().map(Person::from).chain(stored).collect();
        let (mut people, mut compare) = (Vec::from_iter(people), crate::name::alphabetical());
        people.sort_by(|a, b| {
            compare(class.sort_name(a), class.sort_name(b)).then_with(|| a.id.cmp(&b.id))
        });
        Ok(people)
    }
}
