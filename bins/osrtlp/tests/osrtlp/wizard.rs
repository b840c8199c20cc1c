//! The wizard, as a student uses it.

use std::os::unix::fs::PermissionsExt;

use super::{browser::Browser, *};

fn open(desk: &Desk, browser: &Browser<'_>) -> Process {
    let gui = desk.start("osrtlp gui --allow-sleep");
    browser.open(&gui.line_after("running: "));
    gui
}

/// Chooses `file`, and starts on it as `author`.
fn start(browser: &Browser<'_>, file: &str, author: &str) {
    browser.shows("Choose your finished document");
    browser.choose("#document", file);
    browser.shows("Chosen: ");
    browser.enter("#author", author);
    browser.press("#start");
}

/// Opens the wizard and solves for `essay.txt` until there is some credit.
fn solving(desk: &Desk, browser: &Browser<'_>) -> Process {
    let gui = open(desk, browser);
    browser.choose("#puzzle", "course/puzzle.pem");
    start(browser, "essay.txt", "Ada");
    browser.until("/[1-9]/.test(document.getElementById('credit').innerText)");
    gui
}

fn set_server(browser: &Browser<'_>, url: &str, token: &str) {
    browser.enter("#url", url);
    browser.enter("#token", token);
    browser.press("#upload");
}

/// The content and the squarings of the only submission.
fn handed_in(desk: &Desk) -> (String, u64) {
    let stored = desk.json("osrtlp list --dir course --json", 0);
    assert_eq!(stored.as_array().unwrap().len(), 1, "{stored}");
    let path = format!("course/store/documents/{}", stored[0]["sha256"].as_str().unwrap());
    (desk.read(&path), stored[0]["squarings"].as_u64().unwrap())
}

#[test]
fn the_destination_outlasts_a_stop_another_document_and_a_restart() {
    let (desk, address) = (Desk::with_course(3600, SLOW, ""), vacant_address());
    let (browser, will_upload) = (Browser::new(&desk), format!("Will upload to http://{address}/"));
    let mut gui = solving(&desk, &browser);
    browser.shows("Not uploading");
    browser.lacks("On time");
    browser.screenshot("wizard-not-uploading");
    set_server(&browser, &format!("http://{address}"), "");
    browser.shows(&will_upload);

    browser.press("#stop");
    browser.shows("Not uploading while stopped");
    desk.ok("osrtlp verify osrtlp-work/*/essay.txt --dir course");
    browser.screenshot("wizard-stopped");
    browser.press("#resume");
    browser.shows("The upload will be retried");

    desk.write("final.txt", "Final.");
    browser.press("#other-document");
    start(&browser, "final.txt", "Ada");
    browser.shows("File\nfinal.txt");
    browser.shows("The upload will be retried");

    gui.kill();
    browser.shows("nothing is being solved or uploaded");
    browser.lacks("Will upload");
    let _gui = open(&desk, &browser);
    browser.shows(&will_upload);
    browser.shows("if this keeps running");
    browser.screenshot("wizard-solving");
    let _server = desk.serve_at(&address, "");
    browser.shows("Handed in On time");
    assert_eq!(handed_in(&desk).0, "Final.");
}

#[test]
fn a_corrected_file_of_the_same_name_is_asked_about() {
    let (desk, address) = (Desk::with_course(3600, SLOW, ""), vacant_address());
    let browser = Browser::new(&desk);
    let _gui = solving(&desk, &browser);
    set_server(&browser, &format!("http://{address}"), "");
    desk.write("essay.txt", "Corrected, and longer.");
    for (answer, file) in [("#keep", "essay.txt, 10 bytes"), ("#replace", "essay.txt, 22 bytes")] {
        browser.press("#other-document");
        start(&browser, "essay.txt", "Ada");
        browser.shows("Which do you want to hand in?");
        browser.screenshot("wizard-question");
        browser.press(answer);
        browser.shows("Where to hand in");
        browser.shows(&format!("File\n{file}"));
    }
    let _server = desk.serve_at(&address, "");
    browser.shows("Handed in On time");
    assert_eq!(handed_in(&desk).0, "Corrected, and longer.");
}

#[test]
fn a_refusal_is_prominent_and_only_the_current_one_is_shown() {
    let desk = Desk::with_course(3600, SLOW, "");
    let tokens = desk.json("osrtlp token --dir course Ada Eve --json", 0);
    let [ada, eve] = ["Ada", "Eve"].map(|name| tokens[name].as_str().unwrap());
    let ((_server, url), browser) = (desk.serve("--max-size 5"), Browser::new(&desk));
    let _gui = solving(&desk, &browser);
    for (url, token, cause) in [
        (url.clone(), &"0".repeat(32)[..], "the token is missing or wrong"),
        (url.clone(), eve, "the token is for \"Eve\""),
        (format!("{url}/other"), ada, "no such page"),
        (url.clone(), ada, "the server takes 5"),
    ] {
        set_server(&browser, &url, token);
        let alarms = "[...document.querySelectorAll('#remarks .bad')]";
        browser.until(&format!(
            "{alarms}.map((it) => it.innerText.includes({cause:?})).join() === 'true'"
        ));
        browser.shows("Upload refused");
        browser.until("!document.querySelector('.good')");
        browser.screenshot("wizard-refused");
    }
}

#[test]
fn saved_work_is_found_by_its_content_and_handed_in_work_stays_on_time() {
    let desk = Desk::with_course(3600, SLOW, "");
    let ((server, url), browser) = (desk.serve(""), Browser::new(&desk));
    let gui = solving(&desk, &browser);
    browser.press("#stop");
    browser.shows("Stopped");
    let verify = "osrtlp verify osrtlp-work/*/essay.txt --dir course --json";
    let credit = desk.json(verify, 0)["squarings"].as_u64().unwrap();
    drop(gui);

    let gui = open(&desk, &browser);
    desk.ok("cp essay.txt 'essay (1).txt'");
    browser.press("#other-document");
    browser.shows("essay.txt by Ada");
    browser.screenshot("wizard-document");
    start(&browser, "essay (1).txt", "Eve");
    browser.shows("You began on this document as “Ada”");
    browser.press("#keep");
    browser.press("#other-document");
    start(&browser, "essay (1).txt", "ADA");
    browser.shows("Where to hand in");
    set_server(&browser, &url, "");
    browser.shows("Handed in On time");
    assert!(handed_in(&desk).1 >= credit);
    assert_eq!(desk.ok("find osrtlp-work -name '*.work' | wc -l").trim(), "1");

    drop((gui, server));
    let _gui = open(&desk, &browser);
    browser.shows("Handed in On time");
    browser.press("#other-document");
    start(&browser, "essay (1).txt", "ada");
    browser.shows("Handed in On time");
    browser.lacks("Late");
}

#[test]
fn it_shows_the_file_and_the_name_saves_the_receipt_and_keeps_the_case_of_paths() {
    let address = vacant_address();
    let desk = Desk::with_course(3600, SLOW, &format!("--server http://{address}"));
    let browser = Browser::new(&desk);
    let mut gui = open(&desk, &browser);
    browser.choose("#puzzle", "course/ca.crt");
    browser.shows("use the assignment's puzzle.pem");
    browser.choose("#puzzle", "course/puzzle.pem");
    browser.shows(&format!("Will upload to http://{address}/"));
    desk.write("notes.txt", "Notes.");
    start(&browser, "essay.txt\nnotes.txt", "Ada Lovelace");
    browser.shows("File\nessay.zip");
    browser.shows("Name\nAda Lovelace");
    browser.shows("if this keeps running");
    browser.download("#save-proof", "essay.zip.osr");
    browser.download("#save-frozen", "essay.zip");
    desk.ok("osrtlp verify downloads/essay.zip --dir course");
    assert_eq!(desk.ok("unzip -p downloads/essay.zip"), "Finished.\nNotes.");
    browser.until("getComputedStyle(document.querySelector('.notice'), '::first-letter').textTransform === 'none'");

    let _server = desk.serve_at(&address, "");
    browser.shows("Handed in On time");
    browser.screenshot("wizard-receipt");
    browser.download("#save-receipt", "essay.zip.receipt");
    desk.ok("cd downloads; osrtlp receipt essay.zip.receipt --trust ../course/ca.crt --document essay.zip");

    desk.write("project/src/main.c", "int main;");
    browser.press("#other-document");
    browser.choose("#folder", "project");
    browser.shows("Chosen: project.zip");
    browser.press("#start");
    browser.until("/Handed in On time[^]*project.zip/.test(document.body.innerText)");
    assert_eq!(desk.ok("unzip -Z1 osrtlp-work/*/project.zip"), "project/src/main.c\n");
    browser.press("#quit");
    gui.ends_with(0);
}

#[test]
fn a_double_click_opens_the_wizard_and_a_second_one_finds_the_first() {
    let desk = Desk::new();
    desk.write("bin/xdg-open", "#!/bin/sh\necho \"$1\" >> \"$HOME/opened\"\n");
    desk.ok("chmod +x bin/xdg-open; : > opened");
    let first = desk.start("env DISPLAY=:99 osrtlp");
    let link = first.line_after("running: ");
    desk.says("DISPLAY=:99 osrtlp", 0, "running already");
    let opened =
        wait_for("two pages", || Some(desk.read("opened")).filter(|it| it.lines().count() == 2));
    for page in opened.lines() {
        assert!(desk.read(page).contains(&link) && !page.contains('#'));
        assert_eq!(fs::metadata(page).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let browser = Browser::new(&desk);
    browser.open(&format!("file://{}", opened.lines().next().unwrap()));
    browser.shows("Choose the puzzle");
}
