//! Key files as people save them.

use std::fs;

use cll_gate::keys;
use cll_puzzles::ModulusSize;

#[test]
fn a_list_reads_however_it_was_saved_and_a_fault_names_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let key = keys::create_client(folder.path(), ModulusSize::Bits2048).unwrap();
    let [public, private] = ["client.pub", "client.key"]
        .map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    let (line, list) = (public.trim(), folder.path().join("list"));
    let load = |bytes: &[u8]| {
        fs::write(&list, bytes).unwrap();
        keys::load_clients(&list).map_err(|error| error.to_string())
    };

    let text = format!("\u{feff}# staff\r\n\r\n  {line}\talice\r\n\u{feff}{line} # again\r{line}");
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(load(bytes), Ok(vec![key.verifying_key().clone(); 3]));
    }
    for (text, problem) in [
        (format!("{line}\n{}", &line[..100]), "list: line 2 is damaged"),
        (format!("{line} alice{line}"), "list: line 1 has two entries"),
        (private.clone(), "list: line 1 does not start with cll-gate-public-1; use a client.pub"),
    ] {
        let error = load(text.as_bytes()).unwrap_err();
        assert!(error.contains(problem) && !error.contains(&private[30..60]), "{error}");
    }
    fs::write(&list, "").unwrap();
    assert!(keys::load_secrets(&list).is_err() && keys::load_client_key(&list).is_err());
}
