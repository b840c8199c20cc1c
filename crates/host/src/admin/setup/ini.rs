//! The sections and keys of NetworkManager's and systemd-networkd's files.

use std::fmt;

/// A section may occur more than once, and so may a key. Comments are not kept.
#[derive(Debug, Clone, Default)]
pub(super) struct Ini(Vec<Section>);

#[derive(Debug, Clone)]
struct Section {
    name: String,
    entries: Vec<(String, String)>,
}

impl Ini {
    /// Skips any line that is neither a heading nor an entry, as systemd does.
    pub(super) fn parse(text: &str) -> Self {
        let mut sections = Vec::new();
        for line in text.lines().map(str::trim_start).filter(|line| !line.starts_with(['#', ';'])) {
            let heading = line.trim_end().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            if let Some(name) = heading {
                sections.push(Section { name: name.to_owned(), entries: Vec::new() });
            } else if let (Some((key, value)), Some(section)) =
                (line.split_once('='), sections.last_mut())
            {
                // A space at the end of a value may be part of a password.
                section.entries.push((key.trim_end().to_owned(), value.trim_start().to_owned()));
            }
        }
        Self(sections)
    }

    /// The keys and values of every section called `name`.
    pub(super) fn entries<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let sections = self.0.iter().filter(move |section| section.name == name);
        sections.flat_map(|section| &section.entries).map(|(key, value)| (&**key, value.trim_end()))
    }

    /// The last value of `key`, which is the one that counts.
    pub(super) fn get<'a>(&'a self, section: &'a str, key: &str) -> Option<&'a str> {
        self.entries(section).filter(|entry| entry.0 == key).map(|entry| entry.1).last()
    }

    pub(super) fn set(&mut self, section: &str, key: &str, value: impl ToString) {
        self.remove(section, key);
        let entry = (key.to_owned(), value.to_string());
        match self.0.iter_mut().find(|found| found.name == section) {
            Some(found) => found.entries.push(entry),
            None => self.0.push(Section { name: section.to_owned(), entries: vec![entry] }),
        }
    }

    pub(super) fn remove(&mut self, section: &str, key: &str) {
        for found in self.0.iter_mut().filter(|found| found.name == section) {
            found.entries.retain(|entry| entry.0 != key);
        }
    }

    /// Moves the entries that `is_chosen` selects, by section and key, to a file of their own.
    pub(super) fn split_off(&mut self, is_chosen: impl Fn(&str, &str) -> bool) -> Self {
        let split = |Section { name, entries }: &mut Section| Section {
            entries: entries.extract_if(.., |entry| is_chosen(name, &entry.0)).collect(),
            name: name.clone(),
        };
        Self(self.0.iter_mut().map(split).collect())
    }

    pub(super) fn map_values(&mut self, change: impl Fn(&str) -> String) {
        let entries = self.0.iter_mut().flat_map(|section| &mut section.entries);
        entries.for_each(|entry| entry.1 = change(&entry.1));
    }
}

impl fmt::Display for Ini {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for section in self.0.iter().filter(|section| !section.entries.is_empty()) {
            writeln!(f, "\n[{}]", section.name)?;
            section.entries.iter().try_for_each(|(key, value)| writeln!(f, "{key}={value}"))?;
        }
        Ok(())
    }
}
