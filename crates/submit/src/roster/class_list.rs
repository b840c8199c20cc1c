//! The students of a roster, and how a name or an id leads to one of them.

use std::{
    collections::HashMap,
    fmt,
    hash::{Hash, Hasher},
};

use crate::{
    disk::Digest,
    error::{Result, invalid},
    name, token,
};

#[derive(Debug, Clone)]
pub(crate) struct Student {
    pub(crate) id: String,
    pub(crate) name: String,
    /// The family name first, where the class list says which that is.
    pub(crate) sort_name: String,
    pub(crate) email: String,
    /// `None` once it is revoked.
    pub(crate) token: Option<String>,
    /// False for a student who has left, and whose work is kept.
    pub(crate) enrolled: bool,
}

/// An author: a student of the roster, who is known by id, or else someone known by name alone.
#[derive(Debug, Clone, Eq)]
pub(crate) struct Person {
    pub(crate) id: Option<String>,
    pub(crate) name: String,
}

/// One state of a roster. It is empty for a course without one.
#[derive(Debug, Default)]
pub(crate) struct ClassList {
    pub(crate) students: Vec<Student>,
    by_id: HashMap<String, usize>,
    by_name: HashMap<String, Vec<usize>>,
    by_token: HashMap<Digest, usize>,
}

/// Ids ignore case, and the leading zeros that a spreadsheet drops.
pub(super) fn id_key(id: &str) -> String {
    id.trim().trim_start_matches('0').to_lowercase()
}

impl ClassList {
    pub(super) fn new(students: Vec<Student>) -> Self {
        let mut list = Self::default();
        for (index, student) in students.iter().enumerate() {
            list.by_id.insert(id_key(&student.id), index);
            list.by_name.entry(name::match_key(&student.name)).or_default().push(index);
            list.by_token.extend(student.token.as_deref().map(|it| (token::digest(it), index)));
        }
        Self { students, ..list }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.students.is_empty()
    }

    pub(crate) fn with_id(&self, id: &str) -> Option<&Student> {
        self.by_id.get(&id_key(id)).map(|&index| &self.students[index])
    }

    pub(crate) fn with_token(&self, token: &str) -> Option<&Student> {
        self.by_token.get(&token::digest(token)).map(|&index| &self.students[index])
    }

    /// The students with exactly this name, or else those with another spelling of it.
    fn named(&self, name: &str) -> Vec<&Student> {
        if self.is_empty() {
            return Vec::new();
        }
        let indices = self.by_name.get(&name::match_key(name)).into_iter().flatten();
        let mut students: Vec<_> = indices.map(|&index| &self.students[index]).collect();
        if students.iter().any(|student| student.name == name) {
            students.retain(|student| student.name == name);
        }
        students
    }

    /// The person that a stored row is about. A row from before the roster has an empty `id`, and
    /// belongs to the only student of its name.
    pub(crate) fn resolve(&self, id: &str, name: &str) -> Person {
        let id = Some(id).filter(|id| !id.is_empty());
        let student = match id {
            Some(id) => self.with_id(id),
            None => Some(self.named(name)).filter(|found| found.len() == 1).map(|found| found[0]),
        };
        student
            .map_or_else(|| Person { id: id.map(str::to_owned), name: name.into() }, Person::from)
    }

    /// The person whom an instructor means by an id, a name or `Name (id)`. A name that is not on
    /// the roster gives a person without an id.
    pub(crate) fn identify(&self, text: &str) -> Result<Person> {
        let id = text.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')).map(|(_, id)| id);
        if let Some(student) = self.with_id(text).or_else(|| self.with_id(id?)) {
            return Ok(student.into());
        }
        match self.named(text).as_slice() {
            [] => Ok(Person { id: None, name: text.parse::<name::Name>()?.to_string() }),
            [student] => Ok((*student).into()),
            several => {
                let ids: Vec<_> = several.iter().map(|student| student.id.as_str()).collect();
                let (count, ids) = (ids.len(), ids.join(", "));
                Err(invalid(format!("{count} students are named \"{text}\"; give an id: {ids}")))
            }
        }
    }

    pub(crate) fn enrolled(&self) -> impl Iterator<Item = &Student> {
        self.students.iter().filter(|student| student.enrolled)
    }

    /// The text that `person` is sorted by.
    pub(crate) fn sort_name<'a>(&'a self, person: &'a Person) -> &'a str {
        let student = person.id.as_deref().and_then(|id| self.with_id(id));
        student.map_or(&person.name, |student| &student.sort_name)
    }
}

impl Person {
    /// The id as the store keeps it.
    pub(crate) fn id_or_empty(&self) -> &str {
        self.id.as_deref().unwrap_or_default()
    }

    /// Whether `name` may stand for this person in a proof, a form or a sheet.
    pub(crate) fn goes_by(&self, name: &str) -> bool {
        name::is_same_name(&self.name, name) || self.id.as_deref().map(id_key) == Some(id_key(name))
    }

    /// Up to three of `people` whose name or id is most like `text`, with the best similarity.
    pub(crate) fn nearest(text: &str, people: &[Self]) -> (String, f64) {
        let score = |person: &Self| {
            name::similarity(text, &person.name).max(name::similarity(text, person.id_or_empty()))
        };
        let mut scored: Vec<_> = people.iter().map(|person| (score(person), person)).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let names: Vec<_> = scored.iter().take(3).map(|(_, it)| format!("\"{it}\"")).collect();
        (names.join(", "), scored.first().map_or(0.0, |(score, _)| *score))
    }

    fn key(&self) -> (bool, &str) {
        (self.id.is_some(), self.id.as_deref().unwrap_or(&self.name))
    }
}

impl From<&Student> for Person {
    fn from(student: &Student) -> Self {
        Self { id: Some(student.id.clone()), name: student.name.clone() }
    }
}

impl PartialEq for Person {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Hash for Person {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Display for Person {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => write!(f, "{} ({id})", self.name),
            None => f.write_str(&self.name),
        }
    }
}
