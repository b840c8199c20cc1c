//! Class lists, as spreadsheets and learning management systems export them.

use super::*;
use crate::{Sheet, Term, error::Result};

/// Each student as `id name email`, in the roster's order.
fn import(content: &[u8], adjust: impl FnOnce(&mut Sheet)) -> Result<Vec<String>> {
    let folder = TempDir::new().unwrap();
    let (term, mut sheet) = (Term::new(folder.path()), Sheet::new(&folder.path().join("list.csv")));
    std::fs::write(&sheet.path, content).unwrap();
    adjust(&mut sheet);
    let outcome = term.import_roster(&sheet, false);
    let holders = term.tokens().unwrap();
    assert_eq!(outcome.is_err(), holders.is_empty(), "a fault changes nothing");
    let line = |it: crate::TokenHolder| {
        format!("{} {} {}", it.id.unwrap(), it.name, it.email.unwrap_or_default())
    };
    outcome.map(|_| holders.into_iter().map(line).map(|it| it.trim().to_owned()).collect())
}

#[test]
fn the_exports_of_each_lms_are_read() {
    for (content, expected) in [
        (
            "Student,ID,SIS User ID,SIS Login ID,Section,Essay (12)\n\
             \"    Points Possible\",,,,,10.00\n\"Lovelace, Ada\",71,1001,al1,A,\n\
             \"Lovelace, Ada\",71,1001,al1,B,\n\"Student, Test\",99,,0c1f,A,\n",
            "1001 Lovelace, Ada",
        ),
        (
            "\"First name\",\"Last name\",\"ID number\",\"Email address\",Groups\n\
             Ada,Lovelace,1001,ada@example.edu,\"A, B\"\n",
            "1001 Ada Lovelace ada@example.edu",
        ),
        (
            "First name,Surname,ID number,Email address\nAda,Lovelace,,a@b.c\n",
            "a@b.c Ada Lovelace a@b.c",
        ),
        (
            "Last Name\tFirst Name\tUsername\tStudent ID\nLovelace\tAda\tal1\t1001\n",
            "1001 Ada Lovelace",
        ),
        (
            "OrgDefinedId,Last Name,First Name,End-of-Line Indicator\n#1001,Lovelace,Ada,#\n",
            "1001 Ada Lovelace",
        ),
        (
            "\u{feff}sep=;\rClass list;;\r;;\r;Matrikelnummer;Name;Vorname\r;1001.0;Li;Zoë\r;;\r",
            "1001 Zoë Li",
        ),
        ("id,name,first name\n=\"007\",Ada Lovelace,Ada\nid,name,first name\n", "007 Ada Lovelace"),
    ] {
        assert_eq!(import(content.as_bytes(), |_| {}).unwrap(), [expected], "{content}");
    }
}

#[test]
fn students_are_sorted_as_a_reader_expects() {
    let content = "id,name\n1,Zoe\n2,émile\n3,Øystein\n4,Ada\n5,Fay\n6,Łukasz\n7,Pia\n";
    let sorted = ["4 Ada", "2 émile", "5 Fay", "6 Łukasz", "3 Øystein", "7 Pia", "1 Zoe"];
    assert_eq!(import(content.as_bytes(), |_| {}).unwrap(), sorted);
}

#[test]
fn what_would_be_misread_is_refused_with_its_line() {
    for (content, reason) in [
        ("Ada,1\nEve,2\n", "it needs a header row"),
        ("id,name\n", "no row has an id"),
        ("id,name\n1,Ada\n\n1,Eve\n", "line 4: the id 1 is also that of \"Ada\" in line 2"),
        ("id,name\n1,Ada\n,Eve\n", "line 3: \"Eve\" has nothing under \"id\""),
        ("id,name\n1,Lovelace, Ada\n", "line 2: it has more cells than the header"),
        ("id,name\n1,\"Ada\n2,Eve\n", "line 2: a double quote is never closed"),
        ("id,name\n1.23457E+11,Ada\n", "rounded by a spreadsheet"),
    ] {
        assert_refused(import(content.as_bytes(), |_| {}), reason);
    }
}

#[test]
fn an_encoding_and_an_id_column_can_be_named() {
    let legacy = b"Nr,id,name\n7,1,Zo\xeb\n";
    assert_refused(import(legacy, |_| {}), "--encoding windows-1252");
    let named = |sheet: &mut Sheet| {
        (sheet.encoding, sheet.id_column) = (Some("windows-1252".into()), Some("nr".into()));
    };
    assert_eq!(import(legacy, named).unwrap(), ["7 Zoë"]);
    let utf16 =
        Vec::from_iter("\u{feff}id\tname\r\n1\tZoë".encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(import(&utf16, |_| {}).unwrap(), ["1 Zoë"]);
}
