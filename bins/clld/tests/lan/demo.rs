use crate::*;

#[test]
fn the_demo_shows_both_outcomes_with_no_other_program_and_leaves_nothing() {
    let office = Office::new();
    let before = network_state(&office.alice);
    let output = office.alice.sh(&format!("env PATH= {CLLD} demo"));
    let (plain, protected) = output.split_once("With clld").unwrap();
    assert_eq!([plain.matches("SUCCEEDS").count(), protected.matches("FAILS").count()], [2, 2]);
    assert!(!protected.contains("0x080") && protected.contains("Mbit/s"), "{output}");
    assert_eq!(network_state(&office.alice), before);
    assert!(!std::path::Path::new("/tmp/Alice").exists());
}
