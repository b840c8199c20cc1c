//! The instructor's commands for students, tokens and groups.

use std::process::ExitCode;

use cll_submit::{Course, Name, Term, TokenHolder};
use serde_json::to_string_pretty;

use crate::{
    Result,
    cli::{
        class::{Group, Roster, Token},
        institution::Format,
    },
    note, print, write_csv,
};

pub(crate) fn roster(Roster { dir, file, remove_absent, sheet, json }: Roster) -> Result {
    let term = Term::new(&dir);
    let import = term.import_roster(&sheet.for_file(&file), remove_absent)?;
    let dir = dir.display();
    if term.assignments().is_ok_and(|assignments| assignments.is_empty()) {
        note(format_args!("osrtlp: {dir} has no assignment yet; make one with `osrtlp init`"));
    }
    if !import.added.is_empty() {
        note(format_args!(
            "osrtlp: every upload needs a token; for a mail merge, run `osrtlp token --dir {dir} \
             --list --out tokens.csv`"
        ));
    }
    if json { print(to_string_pretty(&import)?) } else { print(import) }
}

pub(crate) fn token(Token { dir, authors, list, revoke, remove_named, format }: Token) -> Result {
    let term = Term::new(&dir);
    if list {
        return list_tokens(&term.tokens()?, &format);
    }
    if remove_named {
        term.remove_named_tokens()?;
        return print("The tokens that were made by name are deleted");
    }
    for author in &revoke {
        print(format_args!("Revoked the token of {}", term.revoke_token(author)?))?;
    }
    issue_tokens(&term, &authors, format.json)
}

fn issue_tokens(term: &Term, authors: &[Name], json: bool) -> Result {
    let mut tokens = serde_json::Map::new();
    for author in authors {
        if !tokens.contains_key(author.as_str()) {
            let token = term.issue_token(author)?;
            if !json {
                print(format_args!("{token}  {author}"))?;
            }
            tokens.insert(author.to_string(), token.into());
        }
    }
    if json { print(to_string_pretty(&tokens)?) } else { Ok(ExitCode::SUCCESS) }
}

fn list_tokens(holders: &[TokenHolder], format: &Format) -> Result {
    let line = |holder: &TokenHolder| {
        let absent = if holder.revoked { "(revoked)" } else { "(only its hash is kept)" };
        let id = holder.id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
        format!("{:32}  {}{id}", holder.token.as_deref().unwrap_or(absent), holder.name)
    };
    if format.json {
        print(to_string_pretty(holders)?)
    } else if format.csv || format.out.is_some() {
        write_csv(&TokenHolder::to_csv(holders), format.out.as_deref())
    } else if holders.is_empty() {
        print("There are no tokens, so anyone can upload under any name.")
    } else {
        print(Vec::from_iter(holders.iter().map(line)).join("\n"))
    }
}

pub(crate) fn group(Group { dir, name, members, from, sheet, json, .. }: Group) -> Result {
    let course = Course::open(&dir)?;
    match (name, from) {
        (Some(name), _) => course.set_group(&name, &members)?,
        (None, Some(file)) => course.import_groups(&sheet.for_file(&file))?,
        (None, None) => {}
    }
    let groups = course.groups()?;
    let lines = groups.iter().map(|(name, members)| format!("{name}: {}", members.join("; ")));
    match (json, groups.is_empty()) {
        (true, _) => print(to_string_pretty(&groups)?),
        (false, true) => print("There are no groups."),
        (false, false) => print(Vec::from_iter(lines).join("\n")),
    }
}
